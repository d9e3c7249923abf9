//! A process's streams, and the work on them.

use std::mem;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::lanes::Lanes;
use super::output::{Output, event};
use super::thread::Owner;
use crate::file::note::Fact;
use crate::file::schema::{Category, Key, TrackDescriptor, TrackEvent, flow_id};
use crate::wire::{Detail, Stream, Work};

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
    /// With the program's name for each.
    tracks: FxHashMap<Stream, (Option<String>, Lanes)>,
    /// The first context to have work on each device and stream id. Any other is named in its
    /// tracks, since Perfetto draws those of one name as one.
    contexts: FxHashMap<(u32, u32), u32>,
    /// Work comes just before its call, which must list the arrows to it. So it waits here, by its
    /// correlation id. A flush can come between the two, so it waits for the second.
    new: FxHashMap<u32, Vec<Timed>>,
    old: FxHashMap<u32, Vec<Timed>>,
    new_count: usize,
}

impl Streams {
    pub(super) fn new(owner: Owner, has_calls: bool) -> Self {
        let (tracks, contexts, new, old) = Default::default();
        Self {
            owner,
            has_calls,
            tracks,
            contexts,
            new,
            old,
            new_count: 0,
        }
    }

    pub(super) fn rename(&mut self, stream: Stream, name: &str, output: &mut Output) {
        let (own, lanes) = self.tracks.entry(stream).or_default();
        *own = Some(name.into());
        for uuid in lanes.tracks() {
            let track = stream_track(self.owner, stream, own, &mut self.contexts);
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
        let (name, lanes) = self.tracks.entry(work.stream).or_default();
        let track = lanes.place(&times, || {
            let fact = (self.owner.number, Fact::StreamTrack(work.stream.device));
            output.new_track(
                stream_track(self.owner, work.stream, name, &mut self.contexts),
                Some(fact),
            )
        });
        output.slice(track, times, event);
    }
}

fn stream_track(
    owner: Owner,
    stream: Stream,
    own_name: &Option<String>,
    contexts: &mut FxHashMap<(u32, u32), u32>,
) -> TrackDescriptor {
    let Stream {
        device,
        context,
        id,
    } = stream;
    let mut name = format!("cuda:{device} stream {id}");
    if *contexts.entry((device, id)).or_insert(context) != context {
        name += &format!(" of context {context}");
    }
    name.extend(own_name.iter().flat_map(|own| [": ", own]));
    TrackDescriptor {
        name,
        parent_uuid: owner.track,
        ..Default::default()
    }
}
