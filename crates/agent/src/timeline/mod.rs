//! The host's side of a trace: NVTX's ranges and names, and the calls that we time ourselves.
//!
//! Between captures it keeps only what is open and what is named, and reads no clock. A thread
//! takes a lock of its own, which is contended only by a flush.

mod log;
mod trigger;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use parking_lot::{Mutex, MutexGuard, RwLock};

pub(crate) use self::log::Label;
use self::log::{Log, OpenRange};
pub(crate) use self::trigger::{Edge, TriggerWatch};
use crate::identity;
use crate::link::Link;
use crate::os::{PerProcess, has_ended, thread_id};
use crate::protocol::{Call, Frame, Message, Step};

/// The most names, and the most ranges that are started and not ended between captures.
const MOST_KEPT: usize = 4 << 10;
const MOST_STARTED_IN_CAPTURE: usize = 256 << 10;

static TIMELINE: PerProcess<Timeline> = PerProcess::new();

// It has no destructor, so that it still works in the program's exit handlers.
thread_local!(static OWN_LOG: Cell<Option<&'static Mutex<Log>>> = const { Cell::new(None) });

#[derive(Default)]
pub(crate) struct Timeline {
    /// Its lock comes before a log's.
    shared: Mutex<Shared>,
    last_id: AtomicU32,
    has_trigger: AtomicBool,
    trigger: RwLock<Option<(String, Arc<TriggerWatch>)>>,
    counts_from_boot: AtomicBool,
}

#[derive(Default)]
struct Shared {
    is_recording: bool,
    /// A new thread takes over that of one which has ended.
    logs: Vec<&'static Mutex<Log>>,
    /// The ranges that any thread can end, by their handles.
    started: BTreeMap<u64, OpenRange>,
    last_handle: u64,
    names: BTreeMap<Named, String>,
}

/// By its id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Named {
    Thread(u32),
    Stream(u32),
}

/// What the program's threads do.
impl Timeline {
    #[inline]
    pub(crate) fn get() -> &'static Self {
        TIMELINE.get()
    }

    /// For a forked child, which starts with nothing open.
    pub(crate) fn forget() {
        TIMELINE.forget();
        OWN_LOG.set(None);
    }

    #[inline]
    pub(crate) fn now(&self) -> u64 {
        match self.counts_from_boot.load(Relaxed) {
            true => since_boot(),
            false => nvkit_core::time::now(),
        }
    }

    pub(crate) fn push(&self, label: Label) -> i32 {
        let trigger = self.check_trigger(&label);
        let log = &mut *self.own_log().lock();
        let range = self.open(label, trigger, log);
        log.push(range)
    }

    pub(crate) fn pop(&self, domain: Option<&str>) -> Option<i32> {
        let mut log = self.own_log().lock();
        let (range, depth) = log.pop(domain)?;
        self.close(range, log);
        Some(depth)
    }

    pub(crate) fn start(&self, label: Label) -> u64 {
        let (trigger, log) = (self.check_trigger(&label), self.own_log());
        let shared = &mut *self.shared.lock();
        let range = self.open(label, trigger, &mut log.lock());
        let most = if shared.is_recording {
            MOST_STARTED_IN_CAPTURE
        } else {
            MOST_KEPT
        };
        while shared.started.len() >= most {
            shared.started.pop_first();
        }
        shared.last_handle += 1;
        shared.started.insert(shared.last_handle, range);
        shared.last_handle
    }

    pub(crate) fn end(&self, handle: u64) {
        let range = self.shared.lock().started.remove(&handle);
        range
            .into_iter()
            .for_each(|range| self.close(range, self.own_log().lock()));
    }

    pub(crate) fn mark(&self, label: impl FnOnce() -> Label) {
        let log = &mut *self.own_log().lock();
        if log.unsent.is_some() {
            log.write(&label().marker(Step::Instant, self.now(), 0, log.thread));
        }
    }

    pub(crate) fn name(&self, what: Named, name: String) {
        let (log, shared) = (self.own_log(), &mut *self.shared.lock());
        log.lock().write(&what.message(&name));
        if shared.names.len() >= MOST_KEPT {
            shared.names.pop_first();
        }
        shared.names.insert(what, name);
    }

    /// `call` is given the thread's id.
    #[inline]
    pub(crate) fn call(&self, call: impl FnOnce(u32) -> Call) {
        let log = &mut *self.own_log().lock();
        log.add_call(call(log.thread));
    }

    fn open(&self, label: Label, trigger: Option<Arc<TriggerWatch>>, log: &mut Log) -> OpenRange {
        let (thread, id) = (log.thread, log.unsent.is_some().then(|| self.new_id()));
        if let Some(id) = id {
            log.write(&label.marker(Step::Start, self.now(), id, thread));
        }
        OpenRange {
            label,
            thread,
            id,
            trigger,
        }
    }

    fn close(&self, range: OpenRange, mut log: MutexGuard<'_, Log>) {
        if let Some(id) = range.id {
            let thread = log.thread;
            log.write(&range.label.marker(Step::End, self.now(), id, thread));
        }
        drop(log);
        range.trigger.inspect(|trigger| trigger.end());
    }

    /// CUPTI numbers its ranges from 1, in a program that sends some to it.
    fn new_id(&self) -> u32 {
        self.last_id.fetch_add(1, Relaxed) | 1 << 31
    }

    /// If this range starts the capture, it waits for that.
    #[inline]
    fn check_trigger(&self, label: &Label) -> Option<Arc<TriggerWatch>> {
        let armed = self
            .has_trigger
            .load(Relaxed)
            .then(|| self.trigger.read())?;
        let (wanted, watch) = armed.as_ref()?;
        let watch = trigger::is_named(wanted, label.domain, &label.text).then(|| watch.clone())?;
        drop(armed);
        watch.start().then_some(watch)
    }

    #[inline]
    fn own_log(&self) -> &'static Mutex<Log> {
        OWN_LOG.get().unwrap_or_else(|| self.add_thread())
    }

    #[cold]
    fn add_thread(&self) -> &'static Mutex<Log> {
        let (shared, thread) = (&mut *self.shared.lock(), thread_id());
        let is_free = |log: &&Mutex<Log>| {
            let owner = log.lock().thread;
            owner == thread || has_ended(owner)
        };
        let own = shared
            .logs
            .iter()
            .copied()
            .find(is_free)
            .unwrap_or_else(|| {
                shared.logs.push(Box::leak(Box::default()));
                shared.logs[shared.logs.len() - 1]
            });
        let log = &mut *own.lock();
        (log.thread, log.is_introduced) = (thread, false);
        log.pushed.clear();
        if shared.is_recording {
            log.unsent.get_or_insert_default();
        }
        OWN_LOG.set(Some(own));
        own
    }
}

/// What a capture does.
impl Timeline {
    pub(crate) fn set_trigger(&self, trigger: Option<(String, Arc<TriggerWatch>)>) {
        self.has_trigger.store(trigger.is_some(), Relaxed);
        *self.trigger.write() = trigger;
    }

    /// Under WSL, CUPTI's clock counts from boot. Ranges must be on the same one as its calls.
    pub(crate) fn follow_clock(&self, cupti: u64) {
        let is_same = cupti.abs_diff(since_boot()) < 1_000_000_000;
        self.counts_from_boot.store(is_same, Relaxed);
    }

    /// Returns the first messages, which tell of all that is named and open.
    pub(crate) fn start_recording(&self) -> Frame {
        let (shared, mut frame) = (&mut *self.shared.lock(), Frame::default());
        shared.is_recording = true;
        for (what, name) in &shared.names {
            frame.push(&what.message(name));
        }
        let mut tell = |range: &mut OpenRange| {
            let id = *range.id.insert(self.new_id());
            frame.push(&range.label.marker(Step::Open, self.now(), id, range.thread));
        };
        shared.started.values_mut().for_each(&mut tell);
        for log in &shared.logs {
            let log = &mut *log.lock();
            (log.unsent, log.dropped, log.is_introduced) = (Some(Frame::default()), 0, false);
            if !has_ended(log.thread) {
                log.pushed.iter_mut().for_each(|(range, _)| tell(range));
            }
        }
        frame
    }

    /// Returns how many messages have been dropped in this capture.
    pub(crate) fn send(&self, link: &Link) -> u64 {
        let (logs, mut dropped) = (self.shared.lock().logs.clone(), 0);
        let (mut frame, mut calls) = (Frame::default(), Vec::new());
        for log in logs {
            let mut log = log.lock();
            dropped += log.dropped;
            let has_calls = !log.calls.is_empty();
            let Some(unsent) = log.unsent.as_mut().filter(|it| has_calls || it.size() > 0) else {
                continue;
            };
            mem::swap(unsent, &mut frame);
            // Copied, so that the thread keeps its memory and need not grow it again.
            calls.append(&mut log.calls);
            let (thread, is_known) = (log.thread, mem::replace(&mut log.is_introduced, true));
            drop(log);
            if !is_known {
                let mut name = Frame::default();
                identity::introduce_thread(thread, &mut name);
                link.send(&mut name);
            }
            (calls.drain(..)).for_each(|call| frame.push(&Message::Call(call)));
            link.send(&mut frame);
        }
        dropped
    }

    pub(crate) fn stop_recording(&self) {
        self.set_trigger(None);
        let shared = &mut *self.shared.lock();
        shared.is_recording = false;
        let forget = |range: &mut OpenRange| (range.id, range.trigger) = (None, None);
        shared.started.values_mut().for_each(forget);
        for log in &shared.logs {
            let log = &mut *log.lock();
            (log.unsent, log.calls, log.dropped) = (None, Vec::new(), 0);
            log.pushed.iter_mut().for_each(|(range, _)| forget(range));
        }
    }
}

impl Named {
    fn message(self, name: &str) -> Message<'_> {
        match self {
            Self::Thread(thread) => Message::ThreadName {
                thread,
                name,
                is_given: true,
            },
            Self::Stream(id) => Message::StreamName { id, name },
        }
    }
}

#[inline]
fn since_boot() -> u64 {
    clock_gettime(ClockId::CLOCK_MONOTONIC_RAW)
        .map_or(0, |time| Duration::from(time).as_nanos() as u64)
}
