//! Which of a thread's calls and NVTX ranges nest.
//!
//! Its calls come in order, and so do its ranges' ends, so the latest moment and a stack tell. One
//! that does not nest is such as a range that ends on another thread. No range begins or ends
//! inside a call.

use std::ops::Range;

#[derive(Default)]
pub(super) struct Thread {
    pub(super) name: String,
    /// Whether the name is the program's.
    pub(super) is_name_given: bool,
    pub(super) works_for: Option<u32>,
    pub(super) calls: LatestMoment,
}

#[derive(Default)]
pub(super) struct RangeStack {
    /// The ids of the open ranges that can still nest, innermost last.
    open: Vec<u32>,
    latest: LatestMoment,
}

/// The latest moment of anything that nests.
#[derive(Default)]
pub(super) struct LatestMoment(u64);

impl RangeStack {
    /// Returns how many it lies in.
    pub(super) fn open(&mut self, id: u32, start: u64) -> usize {
        let depth = self.open.len();
        if self.latest.advance(start..start) {
            self.open.push(id);
        }
        depth
    }

    /// Returns whether the range nests.
    pub(super) fn close(&mut self, id: u32, end: u64, is_on_this_thread: bool) -> bool {
        let Some(depth) = self.open.iter().rposition(|&open| open == id) else {
            return false;
        };
        self.open.remove(depth);
        is_on_this_thread && depth == self.open.len() && self.latest.advance(end..end)
    }
}

impl LatestMoment {
    /// Returns whether all else that nests comes before `times`.
    pub(super) fn advance(&mut self, times: Range<u64>) -> bool {
        // Events come as they end, and so those of one moment would nest wrongly.
        let is_later = times.start > self.0;
        if is_later {
            self.0 = times.end;
        }
        is_later
    }
}
