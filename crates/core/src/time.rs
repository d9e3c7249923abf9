//! Clocks, steady rates, and telling slow work from work that is stuck.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

/// Nanoseconds since 1970.
#[inline]
pub fn now() -> u64 {
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    time.as_nanos() as u64
}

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

/// A count of steps, by which another thread tells slow work from work that is stuck.
#[derive(Debug, Default)]
pub struct Progress(AtomicUsize);

impl Progress {
    /// Counts a step.
    pub fn advance(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    /// The steps so far. The count wraps, so compare two only for equality.
    pub fn steps(&self) -> usize {
        self.0.load(Relaxed)
    }
}
