//! Which of a thread's calls and NVTX ranges nest.
//!
//! CUPTI delivers a thread's records in order, so a stack tells. One that does not nest is such as
//! a range that ends on another thread.

use std::ops::Range;

#[derive(Default)]
pub(super) struct Thread {
    pub(super) name: String,
    pub(super) works_for: Option<u32>,
    /// The ids of the open ranges that can still nest, innermost last.
    stack: Vec<u32>,
    /// The latest moment of anything that nests.
    clock: u64,
}

impl Thread {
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

    /// Returns whether all else that nests comes before `times`.
    pub(super) fn advance(&mut self, times: Range<u64>) -> bool {
        // Events come as they end, and so those of one moment would nest wrongly.
        let is_later = times.start > self.clock;
        if is_later {
            self.clock = times.end;
        }
        is_later
    }
}
