//! The time of one gap, by cause and by line.

use std::ops::Index;

use crate::analysis::line_sums::LineId;
use crate::summary::Cause;

#[derive(Default)]
pub(super) struct Shares {
    times: [u64; Cause::ALL.len()],
    /// The parts of those that have a line.
    pub(super) lines: Vec<(Cause, LineId, u64)>,
}

impl Shares {
    /// Keeps its memory.
    pub(super) fn clear(&mut self) {
        self.times = Default::default();
        self.lines.clear();
    }

    pub(super) fn add(&mut self, cause: Cause, line: Option<LineId>, time: u64) {
        self.times[cause as usize] += time;
        if let (Some(line), 1..) = (line, time) {
            self.lines.push((cause, line, time));
        }
    }

    pub(super) fn take(&mut self, cause: Cause) -> u64 {
        self.lines.retain(|it| it.0 != cause);
        std::mem::take(&mut self.times[cause as usize])
    }
}

impl Index<Cause> for Shares {
    type Output = u64;

    fn index(&self, cause: Cause) -> &u64 {
        &self.times[cause as usize]
    }
}
