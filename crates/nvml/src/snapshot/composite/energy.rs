//! An energy counter that moves on every poll, without the driver's price.
//!
//! Reading the driver's takes milliseconds of CPU time, many times a whole poll. Reading it seldom
//! would put steps into `rate()`. So between readings this one advances by the measured power.

use std::time::{Duration, Instant};

use crate::snapshot::reading::{Missing, Reading};
use crate::{Millijoules, Milliwatts};

const READING_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct EnergyEstimate(Option<Latest>);

#[derive(Debug)]
struct Latest {
    read_at: Instant,
    read: Reading<Millijoules>,
    estimated_at: Instant,
    estimate: f64,
    /// Never less than before, which Prometheus would take for a reset.
    shown: f64,
}

impl EnergyEstimate {
    pub(super) fn advance(
        &mut self,
        now: Instant,
        power: Reading<Milliwatts>,
        read: impl FnOnce() -> Reading<Millijoules>,
    ) -> Reading<Millijoules> {
        let is_recent = |latest: &Latest| now - latest.read_at < READING_INTERVAL;
        let latest = match (&mut self.0, power) {
            (Some(latest), _) if is_recent(latest) && latest.read == Err(Missing::Unsupported) => {
                latest
            }
            (Some(latest), Ok(power)) if is_recent(latest) && latest.read.is_ok() => {
                latest.estimate += f64::from(power.0) * (now - latest.estimated_at).as_secs_f64();
                latest.estimated_at = now;
                latest
            }
            (earlier, _) => {
                let read = read();
                let was_reset =
                    |it: &Latest| matches!((read, it.read), (Ok(new), Ok(old)) if new < old);
                let floor = earlier
                    .take()
                    .filter(|it| !was_reset(it))
                    .map(|it| it.shown);
                earlier.insert(Latest {
                    read_at: now,
                    read,
                    estimated_at: now,
                    estimate: read.map_or(0.0, |energy| energy.0 as f64),
                    shown: floor.unwrap_or(0.0),
                })
            }
        };
        latest.shown = latest.shown.max(latest.estimate);
        latest.read.map(|_| Millijoules(latest.shown as u64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_the_power_between_readings_and_goes_back_only_with_the_driver() {
        let (mut energy, start) = (EnergyEstimate::default(), Instant::now());
        let mut at = |second, watts: Reading<u32>, driver: Option<Reading<u64>>| {
            let now = start + Duration::from_secs(second);
            let read = || {
                driver
                    .expect("it is not due")
                    .map(|joules| Millijoules(joules * 1000))
            };
            let power = watts.map(|watts| Milliwatts(watts * 1000));
            energy
                .advance(now, power, read)
                .map(|energy| energy.0 / 1000)
        };
        assert_eq!(at(0, Ok(100), Some(Ok(5000))), Ok(5000));
        assert_eq!(at(1, Ok(300), None), Ok(5300));
        assert_eq!(at(59, Ok(50), None), Ok(8200));
        // The estimate was too high, and waits for the driver to catch up.
        assert_eq!(at(60, Ok(100), Some(Ok(8050))), Ok(8200));
        assert_eq!(at(61, Ok(100), None), Ok(8200));
        assert_eq!(at(62, Ok(100), None), Ok(8250));
        assert_eq!(at(63, Err(Missing::Denied), Some(Ok(8300))), Ok(8300));
        assert_eq!(at(123, Ok(100), Some(Ok(20))), Ok(20));

        let (failed, lacking) = (Err(Missing::Denied), Err(Missing::Unsupported));
        assert_eq!(at(183, Ok(100), Some(failed)), failed);
        assert_eq!(at(184, Ok(100), Some(lacking)), lacking);
        assert_eq!(at(185, Ok(100), None), lacking);
    }
}
