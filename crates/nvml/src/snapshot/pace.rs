//! When a monitor reads GPM and the PCIe rates.
//!
//! They cost more than the rest of a poll, and a longer span leaves less unseen between two looks.

use std::time::{Duration, Instant};

/// A span is this many polls, or ends with the poll that is nearest to `LONGEST_SPAN`.
const POLLS: u32 = 5;
const LONGEST_SPAN: Duration = Duration::from_secs(5);

/// It goes by the clock, so that nothing old is shown after a hang.
#[derive(Debug)]
pub(super) struct Pace {
    span: Duration,
    /// When the last two spans began.
    starts: [Option<Instant>; 2],
}

impl Pace {
    pub(super) fn new(interval: Duration) -> Self {
        let span = interval.saturating_mul(POLLS).min(LONGEST_SPAN);
        Self {
            // A poll may come a little early.
            span: span.saturating_sub(interval / 2),
            starts: [None; 2],
        }
    }

    /// The first span is one poll, so that a new monitor soon has values.
    pub(super) fn is_due(&mut self, now: Instant) -> bool {
        let is_due = !matches!(self.starts, [Some(_), Some(start)] if now - start < self.span);
        if is_due {
            self.starts = [self.starts[1], Some(now)];
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_is_five_polls_or_about_five_seconds_and_ends_with_a_hang() {
        let due = |interval, polls: &[u32]| {
            let (interval, start) = (Duration::from_millis(interval), Instant::now());
            let mut pace = Pace::new(interval);
            Vec::from_iter((polls.iter().copied()).filter(|&n| pace.is_due(start + interval * n)))
        };
        let steady = Vec::from_iter(0..12);
        assert_eq!(due(100, &steady), [0, 1, 6, 11]);
        assert_eq!(due(1000, &steady), [0, 1, 6, 11]);
        assert_eq!(due(2500, &steady), [0, 1, 3, 5, 7, 9, 11]);
        assert_eq!(due(15_000, &steady), steady);
        assert_eq!(due(1000, &[0, 1, 2, 60, 61]), [0, 1, 60]);
    }
}
