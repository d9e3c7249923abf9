//! Drawing one process's messages.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::clock::Clock;
use super::demangle::demangle;
use super::output::{Output, event};
use super::streams::{Streams, Timed};
use super::thread::{Owner, Thread};
use crate::file::note::{self, Fact, Loss, OpenRange};
use crate::file::schema::{
    Category, Key, MOST_ARROWS, ProcessDescriptor, TrackDescriptor, TrackEvent, flow_id,
};
use crate::wire::{Api, Call, Marker, Message, Settings, Step, Times, now};

/// By how much a time may lie outside the run. CUPTI's conversion of the GPU's times is rough.
const LEEWAY: u64 = 5_000_000_000;

/// The most ranges that wait for their other end.
const MOST_WAITING: usize = 1 << 18;

pub(super) struct Process {
    owner: Owner,
    title: String,
    window: Range<u64>,
    clock: Clock,
    /// The times that a record can have.
    possible: Range<u64>,
    /// The interned number of each of the agent's names.
    names: Vec<u64>,
    streams: Streams,
    threads: FxHashMap<u32, Thread>,
    /// By id, which is the order of their starts.
    ranges: BTreeMap<u32, Started>,
    /// The ends that came before their starts, which are on other threads.
    early_ends: FxHashMap<u32, u64>,
    /// Where the ranges that never end are drawn to.
    latest: u64,
    loss: Loss,
    noted_loss: Loss,
}

struct Started {
    name: String,
    thread: u32,
    start: u64,
    is_noted: bool,
}

impl Process {
    /// `began` is when the program was started.
    pub(super) fn new(
        number: u32,
        note: note::Process,
        settings: &Settings,
        began: u64,
        output: &mut Output,
    ) -> Self {
        let (pid, rank) = (
            note.pid,
            note.rank
                .map_or_else(String::new, |rank| format!(" (rank {rank})")),
        );
        let process = ProcessDescriptor {
            pid,
            process_name: format!("{}{rank}", note.name),
        };
        let title = format!("{}, process {pid}", process.process_name);
        let track = TrackDescriptor {
            process: Some(process),
            ..Default::default()
        };
        let track = output.new_track(track, Some((number, Fact::Process(note))));
        let owner = Owner { number, pid, track };
        Self {
            owner,
            title,
            window: settings.window.clone(),
            clock: Clock::default(),
            possible: began.saturating_sub(LEEWAY)..0,
            names: Vec::new(),
            streams: Streams::new(owner, settings.api != Api::None),
            threads: FxHashMap::default(),
            ranges: BTreeMap::new(),
            early_ends: FxHashMap::default(),
            latest: 0,
            loss: Loss::default(),
            noted_loss: Loss::default(),
        }
    }

    /// Call this before each run of messages.
    pub(super) fn look_at_clock(&mut self) {
        self.possible.end = now().saturating_add(LEEWAY);
    }

    pub(super) fn add(&mut self, message: Message<'_>, output: &mut Output) {
        let number = self.owner.number;
        match message {
            // Work that was launched in the window is drawn, even if it ran after.
            Message::Work(work) => {
                if let Some(times) = self.check(work.times) {
                    let name_iid = self.name(work.name);
                    self.streams.add(
                        Timed {
                            work,
                            times,
                            name_iid,
                        },
                        output,
                    );
                }
            }
            Message::Call(call) => self.call(call, output),
            Message::Marker(marker) => self.marker(marker, output),
            Message::Name(name) => self.names.push(output.intern(&demangle(name))),
            Message::ThreadName { thread, name } => self.thread(thread).rename(name, output),
            Message::StreamName { stream, name } => self.streams.rename(stream, name, output),
            Message::Clock { cupti, system } => self.clock.compare(cupti, system),
            Message::Device {
                ordinal,
                uuid,
                mig_uuid,
                name,
            } => {
                let gpu = note::Gpu {
                    number: ordinal,
                    uuid: uuid_text("GPU", uuid),
                    mig_uuid: mig_uuid.and_then(|uuid| uuid_text("MIG", uuid)),
                    name: Some(name.into()),
                };
                output.note(number, Fact::Gpu(gpu));
            }
            Message::CudaStarted => output.note(number, Fact::CudaStarted(())),
            Message::Problem(text) => output.failure(format!("{}: {text}", self.title)),
            Message::Flushed { lost } => {
                self.loss.dropped = lost;
                self.latest = self.latest.max(now().min(self.window.end));
                self.catch_up(output);
            }
            Message::Hello { .. } | Message::End { .. } => {}
        }
    }

    /// Its name, rank and id.
    pub(super) fn title(&self) -> &str {
        &self.title
    }

    /// Draws the ranges that are still open, up to the last sign of life.
    pub(super) fn finish(mut self, is_cut_off: bool, output: &mut Output) {
        // The innermost first, and each a moment apart, so that they nest.
        while let Some((id, range)) = self.ranges.pop_last() {
            self.latest += 1;
            let thread = range.thread;
            self.close_range(id, range, (self.latest, thread), false, output);
        }
        // Twice in all, which leaves no work waiting.
        self.streams.release(output);
        self.catch_up(output);
        if is_cut_off {
            output.note(self.owner.number, Fact::CutOff(()));
        }
    }

    /// Writes what a file that is cut after this needs.
    fn catch_up(&mut self, output: &mut Output) {
        self.streams.release(output);
        for range in self.ranges.values_mut().filter(|range| !range.is_noted) {
            // One from before the window counts only if it lasts into it.
            if self.window.contains(&self.latest) {
                range.is_noted = true;
                let (thread, start) = (range.thread, range.start);
                let range = OpenRange {
                    thread,
                    start,
                    name: range.name.clone(),
                };
                output.note(self.owner.number, Fact::OpenRange(range));
            }
        }
        let noted = mem::replace(&mut self.noted_loss, self.loss);
        if noted != self.loss {
            output.note(self.owner.number, Fact::Loss(self.loss));
        }
        if let count @ 1.. = self.loss.dropped.saturating_sub(noted.dropped) {
            output.mark_problem(format!("{}: {count} records were dropped", self.title));
        }
    }

    /// The times to draw, if there are any, and if they are possible. The others are counted.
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

    fn shows(&self, times: &Range<u64>) -> bool {
        times.end >= self.window.start && times.start < self.window.end
    }

    fn thread(&mut self, id: u32) -> &mut Thread {
        self.threads
            .entry(id)
            .or_insert_with(|| Thread::new(self.owner, id))
    }

    fn name(&self, number: u32) -> u64 {
        self.names.get(number as usize).copied().unwrap_or(0)
    }

    fn call(&mut self, call: Call, output: &mut Output) {
        let Some(times) = self.check(call.times).filter(|times| self.shows(times)) else {
            return;
        };
        let work = self.streams.take(call.correlation);
        let arrows = work.len().clamp(call.starts_work.into(), MOST_ARROWS);
        let bytes = call.bytes.map(|bytes| Key::Bytes.number(bytes));
        let status = (call.status != 0).then(|| Key::Status.number(call.status));
        let event = TrackEvent {
            name_iid: self.name(call.name),
            flow_ids: (0..arrows)
                .map(|part| flow_id(self.owner.number, part, call.correlation))
                .collect(),
            debug_annotations: bytes.into_iter().chain(status).collect(),
            ..event(Category::Call)
        };
        let thread = self.thread(call.thread);
        let nests = thread.advance(times.clone());
        let track = thread.track_for(&times, nests, output);
        output.slice(track, times, event);
        for (part, work) in work.into_iter().enumerate() {
            self.streams.draw(work, Some(part), output);
        }
    }

    fn marker(&mut self, marker: Marker<'_>, output: &mut Output) {
        let Marker {
            id, thread, time, ..
        } = marker;
        let Some(Range { start: time, .. }) = self.check((time != 0).then_some((time, time)))
        else {
            return;
        };
        let name = || match marker.domain {
            Some(domain) => format!("{domain}: {}", marker.name),
            None => marker.name.into(),
        };
        match marker.step {
            Step::Instant if self.window.contains(&time) => {
                let (event, track) = (output.nvtx_event(name()), self.thread(thread).track(output));
                output.instant(track, time, event);
            }
            Step::Instant => {}
            Step::Start if time >= self.window.end => {}
            Step::Start if self.ranges.len() >= MOST_WAITING => self.loss.untimed += 1,
            Step::Start => {
                let range = Started {
                    name: name(),
                    thread,
                    start: time,
                    is_noted: false,
                };
                if let Some(end) = self.early_ends.remove(&id) {
                    return self.close_range(id, range, (end, 0), true, output);
                }
                self.thread(thread).open_range(id, time);
                self.ranges.insert(id, range);
            }
            Step::End => match self.ranges.remove(&id) {
                Some(range) => self.close_range(id, range, (time, thread), true, output),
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
        output: &mut Output,
    ) {
        let nests = self
            .thread(range.thread)
            .close_range(id, end, ended_by == range.thread);
        if end < range.start {
            self.loss.impossible += 1;
        } else if range.is_noted || self.shows(&(range.start..end)) {
            let times = range.start..end;
            self.latest = self.latest.max(end);
            let mut event = output.nvtx_event(range.name);
            event
                .debug_annotations
                .extend((!is_finished).then(|| Key::Unfinished.number(true)));
            let track = self.thread(range.thread).track_for(&times, nests, output);
            output.slice(track, times, event);
        }
    }
}

/// As NVML writes it.
fn uuid_text(kind: &str, uuid: [u8; 16]) -> Option<String> {
    let hex = format!("{:032x}", u128::from_be_bytes(uuid));
    let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|digits| &hex[digits]);
    (uuid != [0; 16]).then(|| format!("{kind}-{}", groups.join("-")))
}
