//! The thread that reads one device, so that the caller can stop waiting for it.
//!
//! A call into the driver cannot be cancelled. So a device has one thread, and is not asked again
//! while that is stuck: not even by a later sampler, which would otherwise add a thread each time.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::reader::{Pass, Reader, Source};
use super::{Metrics, Missing, Reading, Snapshot};
use crate::thread::spawn;

/// A library, and the index or the handle of a device in it.
type Key = (usize, Result<u32, usize>);

/// The threads that were still stuck when their samplers were dropped.
static ABANDONED: Mutex<Vec<(Key, JoinHandle<()>)>> = Mutex::new(Vec::new());

#[derive(Debug)]
pub(super) struct Worker<T> {
    key: Key,
    metrics: Metrics,
    exchange: Arc<Exchange<T>>,
    thread: Option<JoinHandle<()>>,
    /// The constants to show while the device does not answer.
    known: Snapshot,
    /// Why this poll has not asked the thread.
    obstacle: Option<Missing>,
}

/// A pair of channels would do, but their hand-over takes twice as long, and is most of what a
/// poll adds to the driver's time.
#[derive(Debug)]
struct Exchange<T> {
    state: Mutex<ExchangeState<T>>,
    changed: Condvar,
}

#[derive(Debug)]
struct ExchangeState<T> {
    /// The reader, with its latest snapshot, except while the thread is using it.
    reader: Option<Box<Reader<T>>>,
    /// From a request until its answer.
    is_busy: bool,
    must_end: bool,
    has_ended: bool,
}

impl<T> Exchange<T> {
    /// Wakes the other side only once the lock is free, or it would go back to sleep on that.
    fn post(&self, change: impl FnOnce(&mut ExchangeState<T>)) {
        change(&mut self.state.lock());
        self.changed.notify_one();
    }

    fn wait_while(
        &self,
        most: Duration,
        is_early: impl Fn(&ExchangeState<T>) -> bool,
    ) -> MutexGuard<'_, ExchangeState<T>> {
        let is_early = |state: &mut ExchangeState<T>| is_early(state) && !state.has_ended;
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, is_early, most);
        state
    }

    /// All that the thread does.
    fn serve(&self) {
        struct End<'a, T>(&'a Exchange<T>);
        impl<T> Drop for End<'_, T> {
            fn drop(&mut self) {
                self.0.post(|state| state.has_ended = true);
            }
        }
        let _end = End(self);
        loop {
            let is_idle = |state: &mut ExchangeState<T>| !state.is_busy && !state.must_end;
            let mut state = self.state.lock();
            self.changed.wait_while(&mut state, is_idle);
            let (reader, must_end) = (state.reader.take(), state.must_end);
            drop(state);
            // The reader is dropped on this thread, since that calls the driver too.
            let (Some(mut reader), false) = (reader, must_end) else {
                return;
            };
            reader.read(Pass::Due);
            self.post(|state| (state.reader, state.is_busy) = (Some(reader), false));
        }
    }
}

impl<T> Worker<T> {
    pub(super) fn new(reader: Reader<T>) -> Self {
        Self {
            key: match &reader.source {
                Source::Index(nvml, index) => (nvml.library_id(), Ok(*index)),
                Source::Device(device) => (device.key().0, Err(device.key().1)),
            },
            metrics: reader.options.metrics,
            thread: None,
            known: reader.latest.clone(),
            obstacle: None,
            exchange: Arc::new(Exchange {
                state: Mutex::new(ExchangeState {
                    reader: Some(Box::new(reader)),
                    is_busy: false,
                    must_end: false,
                    has_ended: false,
                }),
                changed: Condvar::new(),
            }),
        }
    }

    pub(super) fn ask(&mut self)
    where
        T: Send + 'static,
    {
        self.obstacle = self.spawn().err();
        if self.obstacle.is_none() {
            self.exchange.post(|state| {
                // If it is busy, an earlier poll gave up on it.
                self.obstacle = state.is_busy.then_some(Missing::Hung);
                state.is_busy = true;
            });
        }
    }

    pub(super) fn answer(&mut self, start: Instant, deadline: Duration) -> (Snapshot, Reading<T>) {
        if self.obstacle.is_none() {
            let left = deadline.saturating_sub(start.elapsed());
            let state = &mut *self.exchange.wait_while(left, |state| state.is_busy);
            if let (Some(reader), false) = (&mut state.reader, state.is_busy) {
                self.known.keep_constants_of(&reader.latest);
                return reader.take();
            }
        }
        self.unanswered()
    }

    #[cold]
    fn unanswered(&self) -> (Snapshot, Reading<T>) {
        let why = match self.exchange.state.lock().has_ended {
            true => Missing::NoThread,
            false => self.obstacle.unwrap_or(Missing::Hung),
        };
        let mut snapshot = self.known.clone();
        snapshot.time = SystemTime::now();
        snapshot.mark_down(self.metrics, why);
        (snapshot, Err(why))
    }

    /// Tells the thread to end.
    pub(super) fn request_end(&mut self) {
        self.exchange.post(|state| state.must_end = true);
    }

    /// Waits for the thread to free what it holds, unless it is stuck.
    pub(super) fn finish(&mut self, start: Instant, deadline: Duration) {
        let Some(thread) = self.thread.take() else {
            return;
        };
        let left = deadline.saturating_sub(start.elapsed());
        if (self.exchange.wait_while(left, |state| !state.is_busy)).has_ended {
            // A panic there has been reported already.
            let _ = thread.join();
        } else {
            abandoned().push((self.key, thread));
        }
    }

    fn spawn(&mut self) -> Result<(), Missing>
    where
        T: Send + 'static,
    {
        if self.thread.is_none() {
            if abandoned().iter().any(|(key, _)| *key == self.key) {
                return Err(Missing::Hung);
            }
            let exchange = self.exchange.clone();
            let name = format!("nvml sampler {}", self.known.index);
            let thread = spawn(name, move || exchange.serve());
            self.thread = Some(thread.or(Err(Missing::NoThread))?);
        }
        Ok(())
    }
}

fn abandoned() -> MutexGuard<'static, Vec<(Key, JoinHandle<()>)>> {
    let mut threads = ABANDONED.lock();
    threads.retain(|(_, thread)| !thread.is_finished());
    threads
}
