//! From one process's messages to events.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;

use nvkit_agent::protocol::{self, Detail, Marker, Message, Step, Times};
use nvkit_core::time::now;
use rustc_hash::FxHashMap;

use super::clock::Clock;
use super::demangle::demangle;
use super::launches::WaitingWork;
use super::thread::Thread;
use crate::capture::window::Window;
use crate::event::*;

/// By how much a time may lie outside the run. CUPTI's conversion of the GPU's times is rough.
const TIME_MARGIN: u64 = 5_000_000_000;

/// The most ranges that wait for their other end.
const MOST_WAITING: usize = 1 << 18;

pub(in crate::capture) struct Translator {
    number: u32,
    pid: u32,
    title: String,
    window: Window,
    has_calls: bool,
    clock: Clock,
    /// The times that a record can have.
    possible: Range<u64>,
    /// By the agent's numbers.
    names: Vec<Name>,
    waiting: WaitingWork,
    /// The first context to have each device and stream id.
    contexts: FxHashMap<(u32, u32), u32>,
    stream_names: FxHashMap<Stream, String>,
    threads: FxHashMap<u32, Thread>,
    /// By id, which is the order of their starts.
    ranges: BTreeMap<u32, Started>,
    /// The ends that came before their starts, which are on other threads.
    early_ends: FxHashMap<u32, u64>,
    /// Where the ranges that never end go to.
    latest: u64,
    loss: Loss,
    told_loss: Loss,
}

struct Started {
    start: Mark,
    /// Whether it has had its [`Event::OpenRange`].
    is_announced: bool,
}

impl Translator {
    pub(in crate::capture) fn new(
        start: ProcessStart,
        window: Window,
        has_calls: bool,
        sink: &mut impl Sink,
    ) -> Self {
        let (number, pid) = (start.process, start.pid);
        let title = format!("{}, process {pid}", start.title());
        let loss = Loss {
            process: number,
            dropped: 0,
            untimed: 0,
            impossible: 0,
        };
        sink.take(Event::ProcessStart(start));
        Self {
            number,
            pid,
            title,
            window,
            has_calls,
            clock: Clock::default(),
            possible: window.launched.saturating_sub(TIME_MARGIN)..0,
            names: Vec::new(),
            waiting: WaitingWork::default(),
            contexts: FxHashMap::default(),
            stream_names: FxHashMap::default(),
            threads: FxHashMap::default(),
            ranges: BTreeMap::new(),
            early_ends: FxHashMap::default(),
            latest: 0,
            loss,
            told_loss: loss,
        }
    }

    /// Call this before each run of messages.
    pub(in crate::capture) fn look_at_clock(&mut self) {
        self.possible.end = now().saturating_add(TIME_MARGIN);
    }

    pub(in crate::capture) fn add(&mut self, message: Message<'_>, sink: &mut impl Sink) {
        match message {
            Message::Work(work) => self.work(work, sink),
            Message::Call(call) => self.call(call, sink),
            Message::Marker(marker) => self.marker(marker, sink),
            Message::Name(name) => self.names.push(demangle(name).as_str().into()),
            Message::ThreadName { thread, name } => self.name_thread(thread, name, sink),
            Message::StreamName { stream, name } => {
                let (stream, name) = (self.stream(stream), name.to_owned());
                if self.stream_names.insert(stream, name.clone()).as_ref() != Some(&name) {
                    sink.take(Event::StreamName(StreamName { stream, name }));
                }
            }
            Message::Clock { cupti, system } => self.clock.compare(cupti, system),
            Message::Device {
                ordinal,
                uuid,
                mig_uuid,
                name,
            } => sink.take(Event::Device(Device {
                process: self.number,
                ordinal,
                name: Some(name.into()),
                uuid: uuid_text("GPU", uuid),
                mig_uuid: mig_uuid.and_then(|uuid| uuid_text("MIG", uuid)),
            })),
            Message::CudaStarted => sink.take(Event::CudaStart(self.number)),
            Message::Problem(text) => sink.failure(format!("{}: {text}", self.title)),
            Message::Flushed { lost } => {
                self.loss.dropped = lost;
                self.latest = self.latest.max(self.window.now());
                self.catch_up(sink);
            }
            Message::Hello { .. } | Message::End { .. } => {}
        }
    }

    /// Its name, rank and id.
    pub(in crate::capture) fn title(&self) -> &str {
        &self.title
    }

    /// Ends the ranges that are still open, at the last sign of life.
    pub(in crate::capture) fn finish(mut self, is_cut_off: bool, sink: &mut impl Sink) {
        // The innermost first, and each a moment apart, so that they nest.
        while let Some((id, range)) = self.ranges.pop_last() {
            self.latest += 1;
            let thread = range.start.thread;
            self.close_range(id, range, (self.latest, thread), false, sink);
        }
        // Twice in all, which leaves no work waiting.
        self.waiting.release(sink);
        self.catch_up(sink);
        if is_cut_off {
            sink.take(Event::CutOff(self.number));
        }
    }

    /// Gives what a trace that is cut after this needs.
    fn catch_up(&mut self, sink: &mut impl Sink) {
        self.waiting.release(sink);
        for range in self.ranges.values_mut().filter(|range| !range.is_announced) {
            // One from before the window counts only if it lasts into it.
            if self.window.contains(self.latest) {
                range.is_announced = true;
                sink.take(Event::OpenRange(range.start.clone()));
            }
        }
        if mem::replace(&mut self.told_loss, self.loss) != self.loss {
            sink.take(Event::Loss(self.loss));
        }
    }

    /// The times of an event, if there are any, and if they are possible. The others are counted.
    fn check(&mut self, times: Times) -> Option<Range<u64>> {
        let convert = |(start, end)| (self.clock.convert(start), self.clock.convert(end));
        match times.map(convert) {
            Some((start, end))
                if start <= end
                    && self.possible.contains(&start)
                    && self.possible.contains(&end) =>
            {
                if start < self.window.end {
                    self.latest = self.latest.max(end);
                }
                return Some(start..end);
            }
            Some(_) => self.loss.impossible += 1,
            None => self.loss.untimed += 1,
        }
        None
    }

    fn thread(&mut self, id: u32) -> &mut Thread {
        self.threads.entry(id).or_default()
    }

    fn stream(&mut self, stream: protocol::Stream) -> Stream {
        let protocol::Stream {
            device,
            context,
            id,
        } = stream;
        let first = *self.contexts.entry((device, id)).or_insert(context);
        Stream {
            process: self.number,
            device,
            id,
            context: Some(context).filter(|&it| it != first),
        }
    }

    fn name(&self, number: u32) -> Name {
        self.names
            .get(number as usize)
            .cloned()
            .unwrap_or_else(|| "".into())
    }

    fn name_thread(&mut self, id: u32, name: &str, sink: &mut impl Sink) {
        let (process, pid, thread) = (self.number, self.pid, self.thread(id));
        if thread.name != name {
            thread.name = name.into();
            // PyTorch launches a backward pass from these, while the thread that asked for it
            // waits.
            let works_for = thread
                .works_for
                .or(name.starts_with("pt_autograd").then_some(pid));
            thread.works_for = works_for;
            sink.take(Event::ThreadName(ThreadName {
                process,
                thread: id,
                name: name.into(),
                works_for,
            }));
        }
    }

    /// Work that was launched in the window counts, even if it ran after.
    fn work(&mut self, work: protocol::Work, sink: &mut impl Sink) {
        let Some(span) = self.check(work.times) else {
            return;
        };
        let kind = match work.detail {
            Detail::Kernel {
                grid,
                block,
                registers,
                shared_memory,
            } => WorkKind::Kernel(Kernel {
                grid,
                block,
                registers: registers.into(),
                shared_memory,
            }),
            Detail::Copy { bytes } => WorkKind::Copy(bytes),
            Detail::Set { bytes } => WorkKind::Set(bytes),
        };
        let work = Work {
            stream: self.stream(work.stream),
            name: self.name(work.name),
            span,
            kind,
            launch: self.has_calls.then_some(work.correlation),
            graph: work.graph,
        };
        self.waiting.add(work, sink);
    }

    fn call(&mut self, call: protocol::Call, sink: &mut impl Sink) {
        let Some(span) = self.check(call.times).filter(|it| self.window.overlaps(it)) else {
            return;
        };
        let work = self.waiting.take(call.correlation);
        sink.take(Event::Call(Call {
            process: self.number,
            thread: call.thread,
            name: self.name(call.name),
            is_nested: self.thread(call.thread).advance(span.clone()),
            span,
            launch: (call.starts_work || !work.is_empty()).then_some(call.correlation),
            bytes: call.bytes,
            status: call.status,
        }));
        work.into_iter()
            .for_each(|work| sink.take(Event::Work(work)));
    }

    fn marker(&mut self, marker: Marker<'_>, sink: &mut impl Sink) {
        let (
            Marker {
                id, thread, time, ..
            },
            process,
        ) = (marker, self.number);
        let Some(Range { start: time, .. }) = self.check((time != 0).then_some((time, time)))
        else {
            return;
        };
        let mark = || {
            let name = match marker.domain {
                Some(domain) => format!("{domain}: {}", marker.name).as_str().into(),
                None => marker.name.into(),
            };
            Mark {
                process,
                thread,
                name,
                time,
            }
        };
        match marker.step {
            Step::Instant if self.window.contains(time) => sink.take(Event::Mark(mark())),
            Step::Instant => {}
            Step::Start if time >= self.window.end => {}
            Step::Start if self.ranges.len() >= MOST_WAITING => self.loss.untimed += 1,
            Step::Start => {
                let range = Started {
                    start: mark(),
                    is_announced: false,
                };
                if let Some(end) = self.early_ends.remove(&id) {
                    return self.close_range(id, range, (end, 0), true, sink);
                }
                self.thread(thread).open_range(id, time);
                self.ranges.insert(id, range);
            }
            Step::End => match self.ranges.remove(&id) {
                Some(range) => self.close_range(id, range, (time, thread), true, sink),
                None if self.early_ends.len() < MOST_WAITING => {
                    _ = self.early_ends.insert(id, time)
                }
                None => {}
            },
        }
    }

    fn close_range(
        &mut self,
        id: u32,
        range: Started,
        (end, ended_by): (u64, u32),
        is_finished: bool,
        sink: &mut impl Sink,
    ) {
        let Mark {
            process,
            thread,
            name,
            time,
        } = range.start;
        let (span, is_nested) = (
            time..end,
            self.thread(thread).close_range(id, end, ended_by == thread),
        );
        if end < time {
            self.loss.impossible += 1;
        } else if range.is_announced || self.window.overlaps(&span) {
            self.latest = self.latest.max(end);
            sink.take(Event::Range(NvtxRange {
                process,
                thread,
                name,
                span,
                is_finished,
                is_nested,
            }));
        }
    }
}

/// As NVML writes it.
fn uuid_text(kind: &str, uuid: [u8; 16]) -> Option<String> {
    let hex = format!("{:032x}", u128::from_be_bytes(uuid));
    let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|digits| &hex[digits]);
    (uuid != [0; 16]).then(|| format!("{kind}-{}", groups.join("-")))
}
