//! Doing something at a steady rate.

use std::time::{Duration, Instant};

/// Ticks at a steady rate, and drops the ticks that it has missed.
#[derive(Debug)]
pub struct Ticker {
    period: Duration,
    last: Instant,
}

impl Ticker {
    /// The first tick is one `period` from now.
    pub fn new(period: Duration) -> Self {
        let last = Instant::now();
        Self { period, last }
    }

    /// The time from now to the next tick.
    pub fn until_next(&mut self) -> Duration {
        let left = self.period.saturating_sub(self.last.elapsed());
        self.last = Instant::now().checked_add(left).unwrap_or(self.last);
        left
    }
}
