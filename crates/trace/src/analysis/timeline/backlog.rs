//! How far ahead of its GPU a host would be, if no call had held it up.

use crate::analysis::line_sums::LineId;
use crate::summary::{Cause, add};

/// A queue holds about this many launches, so a host can be no further ahead.
const QUEUE_DEPTH: u32 = 1024;

/// In the order that they are blamed in. A wait at the end of a step absorbs what the others cost,
/// so it is last.
pub(super) const BLOCKING: [Cause; 3] = [Cause::Allocation, Cause::Copies, Cause::Synchronization];

#[derive(Default)]
pub(super) struct Backlog {
    /// By cause.
    newer: [u64; Cause::ALL.len()],
    older: [u64; Cause::ALL.len()],
    /// The line of the latest call that made most of what there was.
    lines: [Option<LineId>; Cause::ALL.len()],
    /// Those since the newer were started.
    launches: u32,
}

impl Backlog {
    /// It counts only if `cause` is one that blocks.
    pub(super) fn add(&mut self, cause: Cause, line: Option<LineId>, time: u64) {
        let at = cause as usize;
        if BLOCKING.contains(&cause) {
            if time >= self.newer[at].saturating_add(self.older[at]) {
                self.lines[at] = line;
            }
            add(&mut self.newer[at], time);
        }
    }

    pub(super) fn line(&self, cause: Cause) -> Option<LineId> {
        self.lines[cause as usize]
    }

    /// Returns how much of `wanted` there was.
    pub(super) fn take(&mut self, cause: Cause, wanted: u64) -> u64 {
        [&mut self.older, &mut self.newer]
            .into_iter()
            .fold(0, |taken, times| {
                let more = times[cause as usize].min(wanted - taken);
                times[cause as usize] -= more;
                taken + more
            })
    }

    /// The host has had to wait for its GPU all the same, so other calls no longer hold it back.
    pub(super) fn keep_only(&mut self, cause: Cause) {
        for other in BLOCKING.into_iter().filter(|&it| it != cause) {
            self.take(other, u64::MAX);
        }
    }

    pub(super) fn count_launch(&mut self) {
        self.launches = (self.launches + 1) % QUEUE_DEPTH;
        if self.launches == 0 {
            self.older = std::mem::take(&mut self.newer);
        }
    }
}
