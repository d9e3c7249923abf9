//! Turning steps and gaps into slices for the file, without making that much larger.

use std::ops::Range;

use crate::overlay::OverlayKind;
use crate::summary::Cause;

/// A slice that is shorter says no more than the kernels beside it do.
const SHORTEST: u64 = 20_000;

/// Gaps of one cause are one slice if no more than this lies between them.
const NEAR: u64 = 50_000;

pub(crate) type Slices = Vec<(Range<u64>, OverlayKind)>;

#[derive(Default)]
pub(super) struct Drawing {
    pub(super) is_on: bool,
    pub(super) slices: Slices,
    /// The gaps that a next one may join, and the idle time in them.
    gaps: Option<(Range<u64>, Cause, u64)>,
    steps_end: u64,
}

impl Drawing {
    pub(super) fn step(&mut self, number: u64, span: Range<u64>) {
        // Two loops may be followed at once, and a track holds one.
        if self.is_on && span.start >= self.steps_end && span.end - span.start >= SHORTEST {
            self.steps_end = span.end;
            self.slices.push((span, OverlayKind::Step(number)));
        }
    }

    pub(super) fn gap(&mut self, span: Range<u64>, cause: Cause) {
        let time = span.end - span.start;
        match &mut self.gaps {
            _ if !self.is_on || cause == Cause::Scheduling => {}
            Some((all, theirs, idle)) if *theirs == cause && span.start - all.end <= NEAR => {
                (all.end, *idle) = (span.end, *idle + time);
            }
            _ => {
                self.finish();
                self.gaps = Some((span, cause, time));
            }
        }
    }

    pub(super) fn finish(&mut self) {
        if let Some((span, cause, idle @ SHORTEST..)) = self.gaps.take() {
            self.slices.push((span, OverlayKind::Idle(cause, idle)));
        }
    }
}
