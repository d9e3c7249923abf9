//! The ids of a file's tracks. Its windows share them, so that Perfetto draws each track once.

use std::hash::{BuildHasher, RandomState};

use rustc_hash::FxHashMap;

use super::schema::TrackDescriptor;

/// They count from a random number of this many bits, so that those of two files do not meet. Each
/// event repeats one, and seven more bits would be a byte more.
const BITS: u32 = 41;

pub(crate) struct TrackIds {
    last: u64,
    /// The lanes of one track have the same identity. With their ids is how many this window uses.
    known: FxHashMap<Identity, (Vec<u64>, usize)>,
}

#[derive(PartialEq, Eq, Hash)]
struct Identity {
    parent: u64,
    name: String,
    process: Option<u32>,
    thread: Option<(u32, u32)>,
}

impl Default for TrackIds {
    fn default() -> Self {
        Self {
            last: RandomState::new().hash_one(()) >> (u64::BITS - BITS),
            known: FxHashMap::default(),
        }
    }
}

impl TrackIds {
    pub(super) fn begin_window(&mut self) {
        self.known.values_mut().for_each(|(_, used)| *used = 0);
    }

    /// One that this window has not used yet.
    pub(super) fn take(&mut self, track: &TrackDescriptor) -> u64 {
        let identity = Identity {
            parent: track.parent_uuid,
            name: track.name.clone(),
            process: track.process.as_ref().map(|it| it.pid),
            thread: track.thread.as_ref().map(|it| (it.pid, it.tid)),
        };
        let (ids, used) = self.known.entry(identity).or_default();
        if *used == ids.len() {
            self.last += 1;
            ids.push(self.last);
        }
        *used += 1;
        ids[*used - 1]
    }
}
