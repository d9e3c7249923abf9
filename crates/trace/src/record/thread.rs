//! A thread's track, on which calls and NVTX ranges nest.
//!
//! CUPTI delivers a thread's records in order, so a stack tells what nests. What does not, such as
//! a range that ends on another thread, goes on a track beside it.

use std::ops::Range;

use super::lanes::Lanes;
use super::output::Output;
use crate::file::note::{Fact, ThreadTrack};
use crate::file::schema::{ThreadDescriptor, TrackDescriptor};

/// Which process something belongs to.
#[derive(Clone, Copy)]
pub(super) struct Owner {
    /// Its number in the notes.
    pub(super) number: u32,
    pub(super) pid: u32,
    pub(super) track: u64,
}

pub(super) struct Thread {
    owner: Owner,
    id: u32,
    name: String,
    track: Option<u64>,
    /// The ids of the open ranges that can still nest, innermost last.
    stack: Vec<u32>,
    /// The latest moment on the track.
    clock: u64,
    beside: Lanes,
}

impl Thread {
    pub(super) fn new(owner: Owner, id: u32) -> Self {
        Self {
            owner,
            id,
            name: String::new(),
            track: None,
            stack: Vec::new(),
            clock: 0,
            beside: Lanes::default(),
        }
    }

    pub(super) fn rename(&mut self, name: &str, output: &mut Output) {
        self.name = name.into();
        if let Some(uuid) = self.track {
            output.describe(
                TrackDescriptor {
                    uuid,
                    ..self.descriptor()
                },
                None,
            );
        }
    }

    pub(super) fn open_range(&mut self, id: u32, start: u64) {
        if self.advance(start..start) {
            self.stack.push(id);
        }
    }

    /// Returns whether the range nests.
    pub(super) fn close_range(&mut self, id: u32, end: u64, is_on_this_thread: bool) -> bool {
        let Some(depth) = self.stack.iter().rposition(|&open| open == id) else {
            return false;
        };
        self.stack.remove(depth);
        is_on_this_thread && depth == self.stack.len() && self.advance(end..end)
    }

    /// Returns whether all else on the track comes before `times`.
    pub(super) fn advance(&mut self, times: Range<u64>) -> bool {
        // Slices are written as they end, and so those of one moment would nest wrongly.
        let is_later = times.start > self.clock;
        if is_later {
            self.clock = times.end;
        }
        is_later
    }

    pub(super) fn track(&mut self, output: &mut Output) -> u64 {
        let track = self
            .track
            .unwrap_or_else(|| output.new_track(self.descriptor(), self.fact()));
        *self.track.insert(track)
    }

    pub(super) fn track_for(
        &mut self,
        times: &Range<u64>,
        nests: bool,
        output: &mut Output,
    ) -> u64 {
        if nests {
            return self.track(output);
        }
        let (name, fact) = (
            format!("{} {} (overlapping)", self.name, self.id),
            self.fact(),
        );
        let track = TrackDescriptor {
            name,
            parent_uuid: self.owner.track,
            ..Default::default()
        };
        self.beside.place(times, || output.new_track(track, fact))
    }

    fn descriptor(&self) -> TrackDescriptor {
        let thread = ThreadDescriptor {
            pid: self.owner.pid,
            tid: self.id,
            thread_name: self.name.clone(),
        };
        TrackDescriptor {
            thread: Some(thread),
            ..Default::default()
        }
    }

    fn fact(&self) -> Option<(u32, Fact)> {
        // PyTorch launches a backward pass from these, while the thread that asked for it waits.
        let works_for = self
            .name
            .starts_with("pt_autograd")
            .then_some(self.owner.pid);
        Some((
            self.owner.number,
            Fact::ThreadTrack(ThreadTrack {
                thread: self.id,
                works_for,
            }),
        ))
    }
}
