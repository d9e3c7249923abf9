//! From one process's messages to events.

use std::mem;
use std::ops::Range;

use nix::unistd::Pid;
use nvkit_agent::protocol::{self, Detail, Marker, Message, StackId, Step, Times};
use nvkit_core::time::now;
use nvkit_core::trace_names::is_autograd_thread;
use rustc_hash::FxHashMap;

use super::clock::Clock;
use super::launches::Launches;
use super::ranges::{End, Outlet, Ranges};
use super::stacks::Stacks;
use super::thread::Thread;
use super::thread_ids::ThreadIds;
use crate::capture::profilers;
use crate::capture::window::Window;
use crate::event::*;

/// By how much a time may lie outside the run. CUPTI's conversion of the GPU's times is rough.
const TIME_MARGIN: u64 = 5_000_000_000;

pub(in crate::capture) struct Translator {
    number: u32,
    pid: Pid,
    title: String,
    window: Window,
    has_calls: bool,
    clock: Clock,
    /// The times that a record can have.
    possible: Range<u64>,
    /// By the agent's numbers.
    names: Vec<Name>,
    stacks: Stacks,
    launches: Launches,
    /// The launches of the work with no times that has come since the window's end.
    late_untimed: Vec<u32>,
    /// The first context to have each device and stream id.
    contexts: FxHashMap<(u32, u32), u32>,
    /// By a stream's id, and those that each stream has been given so far.
    stream_names: FxHashMap<u32, String>,
    streams: FxHashMap<Stream, Option<String>>,
    thread_ids: ThreadIds,
    threads: FxHashMap<u32, Thread>,
    ranges: Ranges,
    /// Where the ranges that never end go to.
    latest: u64,
    loss: Loss,
    told_loss: Loss,
    unreadable_bytes: u64,
}

impl Translator {
    pub(in crate::capture) fn new(
        start: ProcessStart,
        window: Window,
        has_calls: bool,
        sink: &mut impl Sink,
    ) -> Self {
        let (number, pid) = (start.process, Pid::from_raw(start.pid.cast_signed()));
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
            possible: window.asked.saturating_sub(TIME_MARGIN)..0,
            names: Vec::new(),
            stacks: Stacks::of(pid),
            launches: Launches::default(),
            late_untimed: Vec::new(),
            contexts: FxHashMap::default(),
            stream_names: FxHashMap::default(),
            streams: FxHashMap::default(),
            thread_ids: ThreadIds::of(pid),
            threads: FxHashMap::default(),
            ranges: Ranges::default(),
            latest: 0,
            loss,
            told_loss: loss,
            unreadable_bytes: 0,
        }
    }

    /// Call this before each run of messages, with the window as it is now.
    pub(in crate::capture) fn begin_frame(&mut self, window: Window) {
        self.window = window;
        self.possible.end = now().saturating_add(TIME_MARGIN);
    }

    pub(in crate::capture) fn add(&mut self, message: Message<'_>, sink: &mut impl Sink) {
        match message {
            Message::Work(work) => self.work(work, sink),
            Message::Call(call) => self.call(call, sink),
            Message::Marker(marker) => self.marker(marker, sink),
            Message::Name(name) => self.names.push((*cupti::demangle(name)).into()),
            Message::Function { name, file } => self.stacks.add_function(name, file),
            Message::Stack {
                caller,
                function,
                line,
            } => self.stacks.add(caller, function, line),
            Message::Sample {
                thread,
                time,
                stack,
            } => _ = self.sample(thread, time, stack, sink),
            Message::NoStacks(why) => sink.take(Event::Note(format!(
                "{}: Python stacks are missing, since {why}",
                self.title
            ))),
            Message::ThreadName {
                thread,
                name,
                is_given,
            } => self.name_thread(thread, name, is_given, sink),
            Message::StreamName { id, name } => {
                self.stream_names.insert(id, name.into());
                let named = Vec::from_iter(self.streams.keys().copied().filter(|it| it.id == id));
                named
                    .into_iter()
                    .for_each(|stream| self.name_stream(stream, sink));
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
            Message::SubscriptionHeld(holder) => {
                let why = profilers::describe_holder(self.pid, holder);
                sink.failure(format!("{}: it is not traced: {why}", self.title));
            }
            Message::StaysAttached(why) => sink.take(Event::Note(format!(
                "{}: CUPTI stays attached and switched off, which slows launches a little, \
                 since {why}",
                self.title
            ))),
            Message::Flushed {
                lost,
                unreadable_bytes,
            } => {
                (self.loss.dropped, self.unreadable_bytes) = (lost, unreadable_bytes);
                self.latest = self.latest.max(self.window.now());
                self.launches.release(1, self.window.end, sink);
                // One from before the window counts only if it lasts into it.
                if self.window.contains(self.latest) {
                    self.ranges.announce(&self.window, sink);
                }
                self.tell_loss(sink);
            }
            Message::Hello { .. }
            | Message::Refused(_)
            | Message::Ready
            | Message::Triggered(_)
            | Message::TriggerEnded(_)
            | Message::End { .. } => {}
        }
    }

    /// Its name, rank and id.
    pub(in crate::capture) fn title(&self) -> &str {
        &self.title
    }

    /// Ends the ranges that are still open, at the last sign of life.
    pub(in crate::capture) fn finish(mut self, is_cut_off: bool, sink: &mut impl Sink) {
        // The innermost first, and each a moment apart, so that they nest.
        while let Some(id) = self.ranges.innermost() {
            self.latest = self.latest.saturating_add(1);
            let (window, loss, time) = (&self.window, &mut self.loss, self.latest);
            self.ranges.end(
                id,
                End { time, thread: None },
                Outlet { window, loss, sink },
            );
        }
        self.launches.release(u32::MAX, self.window.end, sink);
        let untimed = self
            .late_untimed
            .iter()
            .filter(|&&it| self.launches.may_be_in_window(it));
        self.loss.untimed += untimed.count() as u64;
        self.tell_loss(sink);
        if let bytes @ 1.. = self.unreadable_bytes {
            sink.failure(format!(
                "{}: CUPTI cannot read {bytes} bytes of its records",
                self.title
            ));
        }
        if is_cut_off {
            sink.take(Event::CutOff(self.number));
        }
    }

    fn tell_loss(&mut self, sink: &mut impl Sink) {
        if mem::replace(&mut self.told_loss, self.loss) != self.loss {
            sink.take(Event::Loss(self.loss));
        }
    }

    /// The times of an event, if there are any, and if they are possible. The others are counted.
    fn check(&mut self, times: Times) -> Option<Range<u64>> {
        // Where CUPTI's clock is another, the agent's own times may still count from 1970.
        let convert = |time| match self.possible.contains(&time) {
            true => time,
            false => self.clock.convert(time),
        };
        match times.map(|(start, end)| (convert(start), convert(end))) {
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

    fn stream(&mut self, stream: protocol::Stream, sink: &mut impl Sink) -> Stream {
        let protocol::Stream {
            device,
            context,
            id,
        } = stream;
        let first = *self.contexts.entry((device, id)).or_insert(context);
        let stream = Stream {
            process: self.number,
            device,
            id,
            context: Some(context).filter(|&it| it != first),
        };
        if !self.streams.contains_key(&stream) {
            self.name_stream(stream, sink);
        }
        stream
    }

    fn name_stream(&mut self, stream: Stream, sink: &mut impl Sink) {
        let name = self.stream_names.get(&stream.id).cloned();
        let old = self.streams.insert(stream, name.clone()).flatten();
        if let Some(name) = name.filter(|name| old.as_ref() != Some(name)) {
            sink.take(Event::StreamName(StreamName { stream, name }));
        }
    }

    fn name(&self, number: u32) -> Name {
        self.names
            .get(number as usize)
            .cloned()
            .unwrap_or_else(|| "".into())
    }

    fn name_thread(&mut self, id: u32, name: &str, is_given: bool, sink: &mut impl Sink) {
        let (process, pid, id) = (
            self.number,
            self.pid.as_raw().cast_unsigned(),
            self.thread_ids.here(id),
        );
        let thread = self.threads.entry(id).or_default();
        if thread.name != name && (is_given || !thread.is_name_given) {
            (thread.name, thread.is_name_given) = (name.into(), is_given);
            // PyTorch launches a backward pass from these, while the thread that asked for it
            // waits.
            let works_for = thread.works_for.or(is_autograd_thread(name).then_some(pid));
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
        if work.times.is_none() && self.has_calls && now() >= self.window.end {
            return self.late_untimed.push(work.correlation);
        }
        let Some(span) = self
            .check(work.times)
            .filter(|it| !self.window.is_early(it.end))
        else {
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
            stream: self.stream(work.stream, sink),
            name: self.name(work.name),
            span,
            kind,
            launch: self.has_calls.then_some(work.correlation),
            graph: work.graph,
            stack: self.stacks.get(work.stack),
            node_stack: self.stacks.get(work.node_stack),
        };
        self.launches.add_work(work, self.window.end, sink);
    }

    fn call(&mut self, call: protocol::Call, sink: &mut impl Sink) {
        let Some(span) = self
            .check(call.times)
            .filter(|it| !self.window.is_early(it.start))
        else {
            return;
        };
        let (thread, number) = (self.thread_ids.here(call.thread), call.correlation);
        let is_in_order = self
            .threads
            .entry(thread)
            .or_default()
            .calls
            .advance(span.clone());
        let call = Call {
            process: self.number,
            thread,
            name: self.name(call.name),
            // The ranges around it are cut at the end.
            is_nested: is_in_order && span.end < self.window.end,
            span,
            launch: call.starts_work.then_some(number),
            bytes: call.bytes,
            status: call.status,
            stack: self.stacks.get(call.stack),
        };
        self.launches.add_call(call, number, self.window.end, sink);
    }

    fn sample(
        &mut self,
        thread: u32,
        time: u64,
        stack: StackId,
        sink: &mut impl Sink,
    ) -> Option<()> {
        let time = self.check(Some((time, time)))?.start;
        if !self.window.contains(time) {
            return None;
        }
        sink.take(Event::Sample(Sample {
            process: self.number,
            thread: self.thread_ids.here(thread),
            time,
            stack: self.stacks.get(Some(stack))?,
        }));
        Some(())
    }

    fn marker(&mut self, marker: Marker<'_>, sink: &mut impl Sink) {
        let Marker { id, time, step, .. } = marker;
        let Some(Range { start: time, .. }) = self.check((time != 0).then_some((time, time)))
        else {
            return;
        };
        let (process, thread) = (self.number, self.thread_ids.here(marker.thread));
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
        let to = Outlet {
            window: &self.window,
            loss: &mut self.loss,
            sink,
        };
        match step {
            Step::Instant if self.window.contains(time) => to.sink.take(Event::Mark(mark())),
            Step::Instant => {}
            Step::Start | Step::Open => self.ranges.start(id, mark(), step == Step::Open, to),
            Step::End => self.ranges.end(
                id,
                End {
                    time,
                    thread: Some(thread),
                },
                to,
            ),
        }
    }
}

/// As NVML writes it.
fn uuid_text(kind: &str, uuid: [u8; 16]) -> Option<String> {
    let hex = format!("{:032x}", u128::from_be_bytes(uuid));
    let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|digits| &hex[digits]);
    (uuid != [0; 16]).then(|| format!("{kind}-{}", groups.join("-")))
}
