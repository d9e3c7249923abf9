//! Drawing one process's messages.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::demangle::demangle;
use super::lanes::Lanes;
use super::output::{Output, event};
use super::thread::{Owner, Thread};
use crate::file::note::{self, Fact, Loss, OpenRange};
use crate::file::schema::{Category, Key, ProcessDescriptor, TrackDescriptor, TrackEvent, flow_id};
use crate::wire::{Api, Call, Detail, Marker, Message, Settings, Step, Times, Work, now};

/// By how much a time may lie outside the run. CUPTI's conversion of the GPU's times is rough.
const LEEWAY: u64 = 5_000_000_000;

/// The most work that waits for its call, and ranges that wait for their other end.
const MOST_WAITING: usize = 1 << 18;

/// The most arrows that start at one call. Those to any further nodes of a graph form chains.
const MOST_ARROWS: usize = 1 << 16;

pub(super) struct Process {
    owner: Owner,
    title: String,
    has_calls: bool,
    window: Range<u64>,
    /// The times that a record can have.
    possible: Range<u64>,
    /// The interned number of each of the agent's names.
    names: Vec<u64>,
    streams: FxHashMap<(u32, u32), (Option<String>, Lanes)>,
    threads: FxHashMap<u32, Thread>,
    /// Work comes just before its call, which must list the arrows to it.
    waiting: Waiting,
    /// By id, which is the order of their starts.
    ranges: BTreeMap<u32, Started>,
    /// The ends that came before their starts, which are on other threads.
    early_ends: FxHashMap<u32, u64>,
    /// Where the ranges that never end are drawn to.
    latest: u64,
    loss: Loss,
    noted_loss: Loss,
}

type Timed = (Work, Range<u64>);

/// Work by its correlation id. A flush can come between it and its call, so it waits for two.
#[derive(Default)]
struct Waiting {
    old: FxHashMap<u32, Vec<Timed>>,
    new: FxHashMap<u32, Vec<Timed>>,
    /// About how much is in `new`.
    count: usize,
}

impl Waiting {
    fn take(&mut self, correlation: u32) -> Vec<Timed> {
        let mut work = self.new.remove(&correlation).unwrap_or_default();
        self.count = self.count.saturating_sub(work.len());
        work.extend(self.old.remove(&correlation).into_iter().flatten());
        work
    }

    /// Takes what has waited long enough.
    fn age(&mut self) -> Vec<Timed> {
        self.count = 0;
        let old = mem::replace(&mut self.old, mem::take(&mut self.new));
        let mut work = Vec::from_iter(old.into_values().flatten());
        work.sort_by_key(|(_, times)| times.start);
        work
    }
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
        Self {
            owner: Owner { number, pid, track },
            title,
            has_calls: settings.api != Api::None,
            window: settings.window.clone(),
            possible: began.saturating_sub(LEEWAY)..0,
            names: Vec::new(),
            streams: FxHashMap::default(),
            threads: FxHashMap::default(),
            waiting: Waiting::default(),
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
            Message::Work(work) => self.work(work, output),
            Message::Call(call) => self.call(call, output),
            Message::Marker(marker) => self.marker(marker, output),
            Message::Name(name) => self.names.push(output.intern(&demangle(name))),
            Message::ThreadName { thread, name } => self.thread(thread).rename(name, output),
            Message::StreamName {
                device,
                stream,
                name,
            } => {
                let (own, lanes) = self.streams.entry((device, stream)).or_default();
                *own = Some(name.into());
                for uuid in lanes.tracks() {
                    let track = stream_track(self.owner, device, stream, own);
                    output.describe(TrackDescriptor { uuid, ..track }, None);
                }
            }
            Message::Device {
                ordinal,
                uuid,
                name,
            } => {
                let gpu = note::Gpu {
                    number: ordinal,
                    uuid: uuid_text(uuid),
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
            Message::Hello { .. } | Message::End => {}
        }
    }

    /// Draws the ranges that are still open, up to the last sign of life.
    pub(super) fn finish(mut self, is_cut_off: bool, output: &mut Output) {
        // The innermost first, and each a moment apart, so that they nest.
        while let Some((id, range)) = self.ranges.pop_last() {
            self.latest += 1;
            let thread = range.thread;
            self.close_range(id, range, (self.latest, thread), false, output);
        }
        self.release_waiting(output);
        self.catch_up(output);
        if is_cut_off {
            output.note(self.owner.number, Fact::CutOff(()));
        }
    }

    /// Writes what a file that is cut after this needs.
    fn catch_up(&mut self, output: &mut Output) {
        self.release_waiting(output);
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
        match times {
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

    fn work(&mut self, work: Work, output: &mut Output) {
        // Work that was launched in the window is drawn, even if it ran after.
        let Some(times) = self.check(work.times) else {
            return;
        };
        if !self.has_calls {
            return self.draw_work(&work, times, None, output);
        }
        self.waiting
            .new
            .entry(work.correlation)
            .or_default()
            .push((work, times));
        self.waiting.count += 1;
        if self.waiting.count > MOST_WAITING {
            self.release_waiting(output);
        }
    }

    /// Draws the work whose call came before it, or has no record.
    fn release_waiting(&mut self, output: &mut Output) {
        for (work, times) in self.waiting.age() {
            self.draw_work(&work, times, Some(0), output);
        }
    }

    fn call(&mut self, call: Call, output: &mut Output) {
        let Some(times) = self.check(call.times).filter(|times| self.shows(times)) else {
            return;
        };
        let work = self.waiting.take(call.correlation);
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
        for (part, (work, times)) in work.into_iter().enumerate() {
            self.draw_work(&work, times, Some(part), output);
        }
    }

    fn draw_work(
        &mut self,
        work: &Work,
        times: Range<u64>,
        part: Option<usize>,
        output: &mut Output,
    ) {
        let (category, mut debug_annotations) = match work.detail {
            Detail::Kernel {
                grid,
                block,
                registers,
                shared_memory,
            } => (
                Category::Kernel,
                vec![
                    output.shape(Key::Grid, grid),
                    output.shape(Key::Block, block),
                    Key::Registers.number(registers),
                    Key::SharedMemory.number(shared_memory),
                ],
            ),
            Detail::Copy { bytes } => (Category::Copy, vec![Key::Bytes.number(bytes)]),
            Detail::Set { bytes } => (Category::Set, vec![Key::Bytes.number(bytes)]),
        };
        debug_annotations.extend(work.graph.map(|graph| Key::Graph.number(graph)));
        let event = TrackEvent {
            name_iid: self.name(work.name),
            flow_ids: Vec::from_iter(
                part.map(|part| flow_id(self.owner.number, part, work.correlation)),
            ),
            debug_annotations,
            ..event(category)
        };
        let (name, lanes) = self.streams.entry((work.device, work.stream)).or_default();
        let track = lanes.place(&times, || {
            let fact = (self.owner.number, Fact::StreamTrack(work.device));
            output.new_track(
                stream_track(self.owner, work.device, work.stream, name),
                Some(fact),
            )
        });
        output.slice(track, times, event);
    }

    fn marker(&mut self, marker: Marker<'_>, output: &mut Output) {
        let Marker {
            id, thread, time, ..
        } = marker;
        if self.check((time != 0).then_some((time, time))).is_none() {
            return;
        }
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

fn stream_track(owner: Owner, device: u32, stream: u32, name: &Option<String>) -> TrackDescriptor {
    let name = name
        .as_ref()
        .map_or_else(String::new, |name| format!(": {name}"));
    let name = format!("cuda:{device} stream {stream}{name}");
    TrackDescriptor {
        name,
        parent_uuid: owner.track,
        ..Default::default()
    }
}

/// As NVML writes it.
fn uuid_text(uuid: [u8; 16]) -> Option<String> {
    let hex = format!("{:032x}", u128::from_be_bytes(uuid));
    let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|digits| &hex[digits]);
    (uuid != [0; 16]).then(|| format!("GPU-{}", groups.join("-")))
}
