//! What lowered clocks cost: the steps that ran throttled, against those that did not.

use std::ops::AddAssign;

use super::history::History;
use super::steps::StepSums;
use crate::summary::Throttling;

/// The driver's readings trail the work by up to this.
const READING_LAG: u64 = 200_000_000;

/// A board exceeds its power limit for a moment, so a shorter time is no measure of its speed.
const SHORTEST_REFERENCE: u64 = 1_000_000_000;

/// Counts of readings, and the sum of those of the SM clock.
#[derive(Clone, Copy, Default)]
pub(super) struct Clocks {
    pub(super) readings: u64,
    pub(super) throttled: u64,
    pub(super) for_heat: u64,
    pub(super) clock_readings: u64,
    pub(super) megahertz: f64,
}

impl AddAssign for Clocks {
    fn add_assign(&mut self, other: Self) {
        self.readings += other.readings;
        self.throttled += other.throttled;
        self.for_heat += other.for_heat;
        self.clock_readings += other.clock_readings;
        self.megahertz += other.megahertz;
    }
}

pub(super) fn throttling(steps: &History<StepSums>, clocks: &History<Clocks>) -> Throttling {
    let [mut free, mut held] = [(StepSums::default(), Clocks::default()); 2];
    for (span, sums) in &steps.periods {
        let mut then = Clocks::default();
        (clocks.during(span.start..span.end.saturating_add(READING_LAG)))
            .for_each(|it| then += *it);
        let side = match then.throttled {
            _ if then.readings == 0 => continue,
            0 => &mut free,
            throttled if 2 * throttled >= then.readings => &mut held,
            _ => continue,
        };
        side.0 += *sums;
        side.1 += then;
    }
    let clock =
        |it: Clocks| (it.clock_readings > 0).then(|| it.megahertz / it.clock_readings as f64);
    let clocks = clock(free.1).zip(clock(held.1));
    let mut cost = 0.0;
    if free.0.duration >= SHORTEST_REFERENCE && held.0.count > 0 {
        let excess = |of: fn(StepSums) -> u64| {
            of(held.0) as f64 - of(free.0) as f64 * held.0.count as f64 / free.0.count as f64
        };
        cost = excess(|it| it.duration).min(excess(|it| it.compute));
        // Heavier work is throttled more, and the clocks can explain only their own ratio.
        if let Some((free, held_clock)) = clocks {
            cost = cost.min(held.0.compute as f64 * (1.0 - held_clock / free));
        }
    }
    Throttling {
        time: held.0.duration,
        cost: cost as u64,
        is_for_heat: 2 * held.1.for_heat > held.1.throttled,
        clocks: clocks.map(Into::into),
    }
}
