//! What a reading can be. Drivers return success with values that no GPU could have.
//!
//! The bounds are far beyond today's hardware, so that a new GPU loses no reading.

use std::time::Instant;

use super::reading::{Missing, Reading};
use crate::prelude::*;
use crate::{
    Bar1MemoryInfo, MemoryInfo, PerformanceState, RemappedRows, ThrottleReasons, Utilization,
    UtilizationInfo,
};

/// Of a whole module, with its CPU.
const MOST_POWER: Milliwatts = Milliwatts(20_000_000);

/// Only small boards report no limit.
const MOST_POWER_WITH_NO_LIMIT: Milliwatts = Milliwatts(2_000_000);

/// A board can exceed its limit for a moment. Laptops have been seen to say 590 W.
const MOST_OVERSHOOT: f64 = 2.5;

/// No counter gets this far.
const COUNTER_END: u64 = 1 << 56;

pub(super) const MOST_BYTES: u64 = 1 << 46;
pub(super) const MOST_PCIE_BYTES_A_SECOND: u64 = 1 << 40;

#[inline]
pub(super) fn only<T>(reading: Reading<T>, is_possible: impl FnOnce(&T) -> bool) -> Reading<T> {
    match reading {
        Ok(value) if !is_possible(&value) => Err(Missing::Impossible),
        reading => reading,
    }
}

/// Under WSL, driver 555 gives bytes that are no text.
pub(super) fn text(text: &impl AsRef<str>) -> bool {
    let text = text.as_ref();
    text.matches(char::REPLACEMENT_CHARACTER).count() * 2 <= text.chars().count()
}

pub(super) fn share(share: &Percent) -> bool {
    share.0 <= 100
}

pub(super) fn utilization(it: &Utilization) -> bool {
    share(&it.gpu) && share(&it.memory)
}

pub(super) fn engine(it: &UtilizationInfo) -> bool {
    share(&it.utilization)
}

/// A fan can turn faster than its rated speed.
pub(super) fn fan_speed(speed: &Percent) -> bool {
    speed.0 <= 200
}

/// A GPM metric. Its counters are not read at one instant, so a share can be a little over.
pub(super) fn gpm(value: Result<f64>, unit: &str) -> Reading<f64> {
    match (value?, unit) {
        (110.0.., "%") => Err(Missing::Impossible),
        (share, "%") => Ok(share.min(100.0)),
        (value, _) => Ok(value),
    }
}

pub(super) fn memory(it: &MemoryInfo) -> bool {
    let largest = it.used.max(it.free).max(it.reserved.unwrap_or(0));
    (largest.max(1)..MOST_BYTES).contains(&it.total)
}

pub(super) fn bar1_memory(it: &Bar1MemoryInfo) -> bool {
    (it.used.max(it.free)..MOST_BYTES).contains(&it.total)
}

pub(super) fn temperature(it: &Celsius) -> bool {
    (-200..=200).contains(&it.0)
}

/// For what a board without it calls zero: a threshold, or the memory's sensor.
pub(super) fn optional_temperature(it: &Celsius) -> bool {
    it.0 != 0 && temperature(it)
}

pub(super) fn clock(it: &Megahertz) -> bool {
    it.0 <= 50_000
}

pub(super) fn performance_state(it: &PerformanceState) -> bool {
    PerformanceState::KNOWN.contains(it)
}

pub(super) fn throttle_reasons(it: &ThrottleReasons) -> bool {
    it.bits() as u32 != u32::MAX
}

pub(super) fn pcie_generation(it: &u32) -> bool {
    (1..=12).contains(it)
}

pub(super) fn pcie_width(it: &u32) -> bool {
    (1..=32).contains(it)
}

/// Not -1 in either width, nor near it.
pub(super) fn count(it: &(impl Into<u64> + Copy)) -> bool {
    let count: u64 = (*it).into();
    count != u64::from(u32::MAX) && count < COUNTER_END
}

pub(super) fn remapped_rows(it: &RemappedRows) -> bool {
    it.correctable.max(it.uncorrectable) < 1 << 20
}

pub(super) fn power_limit(it: &Milliwatts) -> bool {
    it.0 > 0 && module_power(it)
}

pub(super) fn module_power(it: &Milliwatts) -> bool {
    *it <= MOST_POWER
}

/// The most that this board can draw, whatever limit is set later.
pub(super) fn most_power(gpu: &Device) -> Milliwatts {
    let highest = gpu.power_management_limit_constraints().map(|it| *it.end());
    let limits = [highest, gpu.enforced_power_limit()].into_iter().flatten();
    let limit = limits.filter(power_limit).max();
    limit.map_or(MOST_POWER_WITH_NO_LIMIT, |it| {
        Milliwatts((f64::from(it.0) * MOST_OVERSHOOT) as u32)
    })
}

/// Tells an energy counter that has started again from one that gave a stray value. To `rate()`,
/// the return from a stray zero would be all the energy since the driver loaded.
#[derive(Debug, Default)]
pub(super) struct EnergyCheck {
    accepted: Option<(Instant, Millijoules)>,
    doubted: Option<(Instant, Millijoules)>,
}

impl EnergyCheck {
    /// A jump counts once the counter has gone on from there.
    pub(super) fn accepts(&mut self, now: Instant, energy: Millijoules) -> bool {
        let follows = |(then, earlier): (Instant, Millijoules), least: u64| {
            let most = u64::from(MOST_POWER.0) * ((now - then).as_secs() + 2);
            (energy.0.checked_sub(earlier.0)).is_some_and(|gain| (least..=most).contains(&gain))
        };
        let is_accepted = energy.0 < COUNTER_END
            && (self.accepted.is_none_or(|it| follows(it, 0))
                || self.doubted.is_some_and(|it| follows(it, 1)));
        match is_accepted {
            true => (self.accepted, self.doubted) = (Some((now, energy)), None),
            false => self.doubted = Some((now, energy)),
        }
        is_accepted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn energy_may_start_again_but_a_stray_value_is_left_out() {
        let (mut check, start) = (EnergyCheck::default(), Instant::now());
        let readings = [
            (u64::MAX, false),
            (5_000_000_000, true),
            (5_000_000_000, true),
            (0, false),
            (0, false),
            (5_000_900_000, true),
            (9_000_000_000, false),
            (5_001_500_000, true),
            // The driver is reloaded.
            (300_000, false),
            (600_000, true),
            (900_000, true),
        ];
        for (second, (energy, expected)) in (0..).zip(readings) {
            let now = start + Duration::from_secs(second);
            assert_eq!(
                check.accepts(now, Millijoules(energy)),
                expected,
                "{second}"
            );
        }
    }
}
