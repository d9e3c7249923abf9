//! When a capture starts and stops.

use std::time::Duration;

use nvkit_core::time::now;

/// In nanoseconds since 1970. An edge that is not known yet is `u64::MAX`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Window {
    /// When the agents were asked to start.
    pub(super) asked: u64,
    pub(super) start: u64,
    pub(super) end: u64,
    /// Whether the program may have been at work before the start.
    pub(super) is_mid_run: bool,
}

impl Window {
    pub(super) fn new(asked: u64, is_mid_run: bool) -> Self {
        let (start, end) = (u64::MAX, u64::MAX);
        Self {
            asked,
            start,
            end,
            is_mid_run,
        }
    }

    pub(super) fn open(&mut self, start: u64, duration: Duration) {
        (self.start, self.end) = (start, after(start, duration));
    }

    /// Brings the end forward.
    pub(super) fn close(&mut self, time: u64) {
        self.end = self.end.min(time.max(self.start));
    }

    pub(super) fn contains(&self, time: u64) -> bool {
        (self.start..self.end).contains(&time)
    }

    /// Whether `time` is before a start that cut the program's run.
    pub(super) fn is_early(&self, time: u64) -> bool {
        self.is_mid_run && time < self.start
    }

    /// The time now, or the end if that has passed.
    pub(super) fn now(&self) -> u64 {
        now().min(self.end)
    }
}

pub(super) fn after(time: u64, span: Duration) -> u64 {
    time.saturating_add(span.as_nanos().try_into().unwrap_or(u64::MAX))
}

/// Zero if it has passed.
pub(super) fn until(time: u64) -> Duration {
    Duration::from_nanos(time.saturating_sub(now()))
}
