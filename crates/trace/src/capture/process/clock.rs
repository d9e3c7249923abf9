//! From a process's CUPTI's clock to the file's, which counts from 1970.
//!
//! They are one clock on Linux. Under WSL the first counts from boot, and the two drift apart.

/// Nearer than this, two clocks are taken to be one. Further, a change is a jump and not drift.
const SMALLEST_JUMP: u64 = 1_000_000_000;

/// Drift is let be up to this, and then made up over a thousand times as long. So records keep
/// their order, and a duration is never off by more than 0.1%.
const TOLERANCE: u64 = 1_000_000;
const CORRECTION_DIVISOR: u64 = 1000;

#[derive(Default)]
pub(super) struct Clock {
    /// Moments on both clocks, in order. Between two the conversion is linear, and beyond them the
    /// clocks run alike.
    points: Vec<(u64, u64)>,
}

impl Clock {
    /// Takes a reading of both. It changes the conversion only of later times.
    pub(super) fn compare(&mut self, cupti: u64, system: u64) {
        let converted = self.convert(cupti);
        let error = converted.abs_diff(system);
        match self.points.last() {
            None if error > SMALLEST_JUMP => self.points.push((cupti, system)),
            Some(_) if error > SMALLEST_JUMP => {
                self.points.retain(|point| point.0 < cupti);
                let after = (cupti.saturating_add(1), system);
                self.points.extend([(cupti, converted), after]);
            }
            Some(last) if error > TOLERANCE && last.0 < cupti => {
                let after =
                    [cupti, system].map(|time| time.saturating_add(error * CORRECTION_DIVISOR));
                self.points.extend([(cupti, converted), after.into()]);
            }
            _ => {}
        }
    }

    pub(super) fn convert(&self, time: u64) -> u64 {
        let next = self.points.partition_point(|point| point.0 <= time);
        let Some(from) = self.points.get(next.saturating_sub(1)) else {
            return time;
        };
        let since = |from: u64, to: u64| i128::from(to) - i128::from(from);
        let mut passed = since(from.0, time);
        if let Some(to) = self.points.get(next).filter(|_| next > 0) {
            passed = passed * since(from.1, to.1) / since(from.0, to.0);
        }
        (i128::from(from.1) + passed).try_into().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EPOCH: u64 = 1_800_000_000 * SMALLEST_JUMP;

    #[test]
    fn one_clock_is_left_exactly_as_it_is() {
        let mut clock = Clock::default();
        clock.compare(EPOCH, EPOCH + 5 * TOLERANCE);
        assert_eq!(clock.convert(EPOCH + 7), EPOCH + 7);
    }

    #[test]
    fn drift_and_jumps_are_followed_and_earlier_times_stay() {
        let mut clock = Clock::default();
        let system = |cupti: u64| EPOCH + cupti - cupti / 2500;
        for cupti in (1..100_000).map(|tick| tick * SMALLEST_JUMP / 10) {
            clock.compare(cupti, system(cupti));
            assert!(clock.convert(cupti).abs_diff(system(cupti)) < 2 * TOLERANCE);
            let duration = clock.convert(cupti + 1_000_000) - clock.convert(cupti);
            assert!(duration.abs_diff(1_000_000) <= 1001);
        }
        let (cupti, asleep) = (10_000 * SMALLEST_JUMP, 3600 * SMALLEST_JUMP);
        let before = clock.convert(cupti - 1);
        clock.compare(cupti, system(cupti) + asleep);
        assert!(clock.convert(cupti - 1).abs_diff(before) <= 1);
        assert_eq!(clock.convert(cupti + 1), system(cupti) + asleep);
    }
}
