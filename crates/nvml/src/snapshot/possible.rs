//! What a reading can be. Drivers return success with values that no GPU could have.
//!
//! A snapshot's own readings have passed these tests. Use them for
//! [a reading of your own](super::SamplerBuilder::extra), or on what a [`Device`] gives:
//!
//! ```
//! use nvml::Clock;
//! use nvml::snapshot::{Missing, possible};
//!
//! # let sim = nvkit_sim::NvmlSim::new()?;
//! # sim.gpu(0)?.set("nvmlDeviceGetMaxClockInfo(1)", u32::MAX)?;
//! # let gpu = sim.init()?.device_by_index(0)?;
//! // This driver says 4294967295 MHz.
//! let highest = possible::only(gpu.max_clock_info(Clock::Sm)?, possible::clock);
//! assert_eq!(highest, Err(Missing::Impossible));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The bounds are far beyond today's hardware, so that a new GPU loses no reading. A later release
//! may move them.

use std::time::Instant;

use super::reading::{Missing, Reading};
use crate::prelude::*;
use crate::{
    Bar1MemoryInfo, ComputeCapability, MemoryInfo, PerformanceState, RemappedBanks, RemappedRows,
    SramEccErrors, ThrottleReasons, Utilization, UtilizationInfo,
};

/// Of a whole module, with its CPU.
const MOST_POWER: Milliwatts = Milliwatts(20_000_000);

/// Only small boards report no limit.
const MOST_POWER_WITH_NO_LIMIT: Milliwatts = Milliwatts(2_000_000);

/// A board can exceed its limit for a moment. Laptops have been seen to say 590 W.
const MOST_OVERSHOOT: f64 = 2.5;

/// No counter gets this far.
const COUNTER_END: u64 = 1 << 56;

pub(super) const MOST_PCIE_BYTES_A_SECOND: u64 = 1 << 40;

/// `value` if it passes the test, and otherwise [`Missing::Impossible`].
#[inline]
pub fn only<T>(value: T, is_possible: impl FnOnce(&T) -> bool) -> Reading<T> {
    Some(value).filter(is_possible).ok_or(Missing::Impossible)
}

/// At least half of it is text. Under WSL, driver 555 gives bytes that are none.
pub fn text(text: &impl AsRef<str>) -> bool {
    let text = text.as_ref();
    text.matches(char::REPLACEMENT_CHARACTER).count() * 2 <= text.chars().count()
}

/// Up to 100%.
pub fn share(share: &Percent) -> bool {
    share.0 <= 100
}

/// Up to 200%, since a fan can turn faster than its rated speed.
pub fn fan_speed(speed: &Percent) -> bool {
    speed.0 <= 200
}

/// An amount of memory below 64 TiB.
pub fn bytes(it: &u64) -> bool {
    *it < 1 << 46
}

/// Within 200 degrees of zero, and not -1, which is far more often a failed sensor than a frost.
pub fn temperature(it: &Celsius) -> bool {
    it.0 != -1 && temperature_margin(it)
}

/// Within 200 degrees of zero.
pub fn temperature_margin(it: &Celsius) -> bool {
    (-200..=200).contains(&it.0)
}

/// Up to 50 GHz.
pub fn clock(it: &Megahertz) -> bool {
    it.0 <= 50_000
}

/// Up to 20 kW, which leaves room for a whole module.
pub fn power(it: &Milliwatts) -> bool {
    *it <= MOST_POWER
}

/// A [`power`] that is not zero.
pub fn power_limit(it: &Milliwatts) -> bool {
    it.0 > 0 && power(it)
}

/// From 1 to 12.
pub fn pcie_generation(it: &u32) -> bool {
    (1..=12).contains(it)
}

/// Both parts are below 100.
pub fn compute_capability(it: &ComputeCapability) -> bool {
    it.major.max(it.minor) < 100
}

/// Not -1 in 32 bits, and below 2<sup>56</sup>.
pub fn count(it: &(impl Into<u64> + Copy)) -> bool {
    let count: u64 = (*it).into();
    count != u64::from(u32::MAX) && count < COUNTER_END
}

/// An enum's value. One that is only newer than this crate passes, and -1 in any width does not.
pub(super) fn code(it: &(impl Into<u32> + Copy)) -> bool {
    (*it).into() < u8::MAX.into()
}

pub(super) fn utilization(it: &Utilization) -> bool {
    share(&it.gpu) && share(&it.memory)
}

pub(super) fn engine(it: &UtilizationInfo) -> bool {
    share(&it.utilization)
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
    largest.max(1) <= it.total && bytes(&it.total)
}

pub(super) fn bar1_memory(it: &Bar1MemoryInfo) -> bool {
    it.used.max(it.free) <= it.total && bytes(&it.total)
}

/// A board with no such sensor says zero.
pub(super) fn memory_temperature(it: &Celsius) -> bool {
    it.0 != 0 && temperature(it)
}

pub(super) fn temperature_threshold(it: &Celsius) -> bool {
    it.0 > 0 && temperature(it)
}

pub(super) fn performance_state(it: &PerformanceState) -> bool {
    PerformanceState::KNOWN.contains(it)
}

pub(super) fn throttle_reasons(it: &ThrottleReasons) -> bool {
    it.bits() as u32 != u32::MAX
}

pub(super) fn pcie_width(it: &u32) -> bool {
    (1..=32).contains(it)
}

/// Of rows or banks of memory.
pub(super) fn replacements(it: &u32) -> bool {
    *it < 1 << 20
}

pub(super) fn remapped_rows(it: &RemappedRows) -> bool {
    [it.correctable, it.uncorrectable].iter().all(replacements)
}

pub(super) fn remapped_banks(it: &RemappedBanks) -> bool {
    let groups = it.groups_with_all_spares.max(it.groups_with_no_spare);
    [it.active, it.inactive, groups].iter().all(replacements)
}

pub(super) fn sram_errors(it: &SramEccErrors) -> bool {
    let counts = [
        it.corrected,
        it.uncorrected_parity,
        it.uncorrected_sec_ded,
        it.volatile_corrected,
        it.volatile_uncorrected_parity,
        it.volatile_uncorrected_sec_ded,
        it.uncorrected_in_l2,
        it.uncorrected_in_sm,
        it.uncorrected_in_pcie,
        it.uncorrected_in_microcontroller,
        it.uncorrected_elsewhere,
    ];
    counts.iter().all(count)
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
