//! Putting work right after its call.
//!
//! CUPTI gives it just before, and a flush can come between the two. So it waits for the second.

use std::mem;

use rustc_hash::FxHashMap;

use crate::event::{Event, Sink, Work};

/// The most work that waits for its call, between two flushes.
const MOST_WAITING: usize = 1 << 18;

/// By the number of its launch.
#[derive(Default)]
pub(super) struct WaitingWork {
    new: FxHashMap<u32, Vec<Work>>,
    old: FxHashMap<u32, Vec<Work>>,
    new_count: usize,
}

impl WaitingWork {
    pub(super) fn add(&mut self, work: Work, sink: &mut impl Sink) {
        let Some(launch) = work.launch else {
            return sink.take(Event::Work(work));
        };
        self.new.entry(launch).or_default().push(work);
        self.new_count += 1;
        if self.new_count > MOST_WAITING {
            self.release(sink);
        }
    }

    /// The work that has been waiting for this call.
    pub(super) fn take(&mut self, launch: u32) -> Vec<Work> {
        let mut work = self.new.remove(&launch).unwrap_or_default();
        self.new_count -= work.len();
        work.extend(self.old.remove(&launch).into_iter().flatten());
        work
    }

    /// Lets go of what has waited since the last time. Its call came first, or has no record.
    pub(super) fn release(&mut self, sink: &mut impl Sink) {
        self.new_count = 0;
        let old = mem::replace(&mut self.old, mem::take(&mut self.new));
        let mut work = Vec::from_iter(old.into_values().flatten());
        work.sort_by_key(|work| work.span.start);
        work.into_iter()
            .for_each(|work| sink.take(Event::Work(work)));
    }
}
