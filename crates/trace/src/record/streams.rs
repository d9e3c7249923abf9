//! A process's streams, and the work on them.

use std::mem;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::lanes::Lanes;
use super::output::{Output, event};
use super::thread::Owner;
use crate::file::note::Fact;
use crate::file::schema::{Category, Key, TrackDescriptor, TrackEvent, flow_id};
use crate::wire::{Detail, Work};

/// The most work that waits for its call, between two flushes.
const MOST_WAITING: usize = 1 << 18;

pub(super) struct Timed {
    pub(super) work: Work,
    pub(super) times: Range<u64>,
    pub(super) name_iid: u64,
}

pub(super) struct Streams {
    owner: Owner,
    has_calls: bool,
    /// By device and stream, with the program's name for it.
    tracks: FxHashMap<(u32, u32), (Option<String>, Lanes)>,
    /// Work comes just before its call, which must list the arrows to it. So it waits here, by its
    /// correlation id. A flush can come between the two, so it waits for the second.
    new: FxHashMap<u32, Vec<Timed>>,
    old: FxHashMap<u32, Vec<Timed>>,
    new_count: usize,
}

impl Streams {
    pub(super) fn new(owner: Owner, has_calls: bool) -> Self {
        let (tracks, new, old) = Default::default();
        Self {
            owner,
            has_calls,
            tracks,
            new,
            old,
            new_count: 0,
        }
    }

    pub(super) fn rename(&mut self, device: u32, stream: u32, name: &str, output: &mut Output) {
        let (own, lanes) = self.tracks.entry((device, stream)).or_default();
        *own = Some(name.into());
        for uuid in lanes.tracks() {
            let track = stream_track(self.owner, device, stream, own);
            output.describe(TrackDescriptor { uuid, ..track }, None);
        }
    }

    pub(super) fn add(&mut self, timed: Timed, output: &mut Output) {
        if !self.has_calls {
            return self.draw(timed, None, output);
        }
        self.new
            .entry(timed.work.correlation)
            .or_default()
            .push(timed);
        self.new_count += 1;
        if self.new_count > MOST_WAITING {
            self.release(output);
        }
    }

    /// The work that has been waiting for this call.
    pub(super) fn take(&mut self, correlation: u32) -> Vec<Timed> {
        let mut work = self.new.remove(&correlation).unwrap_or_default();
        self.new_count -= work.len();
        work.extend(self.old.remove(&correlation).into_iter().flatten());
        work
    }

    /// Draws the work that has waited since the last time. Its call came first, or has no record.
    pub(super) fn release(&mut self, output: &mut Output) {
        self.new_count = 0;
        let old = mem::replace(&mut self.old, mem::take(&mut self.new));
        let mut work = Vec::from_iter(old.into_values().flatten());
        work.sort_by_key(|timed| timed.times.start);
        work.into_iter()
            .for_each(|timed| self.draw(timed, Some(0), output));
    }

    /// `part` says which of its call's arrows ends at it.
    pub(super) fn draw(&mut self, timed: Timed, part: Option<usize>, output: &mut Output) {
        let Timed {
            work,
            times,
            name_iid,
        } = timed;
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
            name_iid,
            flow_ids: Vec::from_iter(
                part.map(|part| flow_id(self.owner.number, part, work.correlation)),
            ),
            debug_annotations,
            ..event(category)
        };
        let (name, lanes) = self.tracks.entry((work.device, work.stream)).or_default();
        let track = lanes.place(&times, || {
            let fact = (self.owner.number, Fact::StreamTrack(work.device));
            output.new_track(
                stream_track(self.owner, work.device, work.stream, name),
                Some(fact),
            )
        });
        output.slice(track, times, event);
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
