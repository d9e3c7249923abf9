//! When a capture starts and stops.

use std::ops::Range;
use std::time::Duration;

use nvkit_core::time::now;

/// In nanoseconds since 1970.
#[derive(Debug, Clone, Copy)]
pub(super) struct Window {
    /// When the program was started.
    pub(super) launched: u64,
    pub(super) start: u64,
    pub(super) end: u64,
}

impl Window {
    pub(super) fn from_now(delay: Duration, duration: Duration) -> Self {
        let after = |time: u64, span: Duration| {
            time.saturating_add(span.as_nanos().try_into().unwrap_or(u64::MAX))
        };
        let launched = now();
        let start = after(launched, delay);
        Self {
            launched,
            start,
            end: after(start, duration),
        }
    }

    pub(super) fn contains(&self, time: u64) -> bool {
        (self.start..self.end).contains(&time)
    }

    pub(super) fn overlaps(&self, span: &Range<u64>) -> bool {
        span.end >= self.start && span.start < self.end
    }

    /// The time now, or the end if that has passed.
    pub(super) fn now(&self) -> u64 {
        now().min(self.end)
    }

    /// How long after `time` the next start or stop is.
    pub(super) fn next_edge(&self, time: u64) -> Option<Duration> {
        let edge = [self.start, self.end].into_iter().find(|&edge| edge > time);
        edge.map(|edge| Duration::from_nanos(edge - time))
    }
}
