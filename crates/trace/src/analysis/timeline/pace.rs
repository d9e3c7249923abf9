//! How long a host usually takes between calls, which tells its other work from launching.

use std::ops::Range;

/// A time outside CUDA is host work if it is this many times the usual one. It never is below the
/// range, and always is above, since no framework takes so long to dispatch.
const ABSENCE_FACTOR: u64 = 40;
const ABSENCE_LIMITS: Range<u64> = 100_000..1_000_000;

/// With under this percentage of quick calls, the host is slow at launching and not away.
const LEAST_QUICK: u64 = 40;

/// The weight of the latest call in a moving sum is one in this many.
const MEMORY: u64 = 64;

/// What a call counts for, so that rounding loses little.
const UNIT: u64 = 1024;

#[derive(Default)]
pub(super) struct Pace {
    /// The time outside CUDA since the latest launch or wait.
    outside: u64,
    /// Moving sums: of those calls, of the ones too quick to follow an absence, and of their times.
    calls: u64,
    quick_calls: u64,
    quick_time: u64,
}

impl Pace {
    pub(super) fn add_outside(&mut self, time: u64) {
        self.outside = self.outside.saturating_add(time);
    }

    pub(super) fn count_call(&mut self) {
        let outside = std::mem::take(&mut self.outside);
        let quick = u64::from(outside < ABSENCE_LIMITS.start);
        for (sum, more) in [
            (&mut self.calls, UNIT),
            (&mut self.quick_calls, quick * UNIT),
            (&mut self.quick_time, quick * outside),
        ] {
            *sum = *sum - *sum / MEMORY + more;
        }
    }

    pub(super) fn shortest_absence(&self) -> u64 {
        if 100 * self.quick_calls <= LEAST_QUICK * self.calls {
            return ABSENCE_LIMITS.end;
        }
        let usual = UNIT * self.quick_time / self.quick_calls;
        (ABSENCE_FACTOR * usual).clamp(ABSENCE_LIMITS.start, ABSENCE_LIMITS.end)
    }
}
