//! GPM's metrics and the traffic on the PCIe link, which are means over several polls.
//!
//! They cost more than the rest of a poll, and a longer span leaves less unseen between scrapes.

use std::time::{Duration, Instant};

use nvml::Device;
use nvml::gpm::GpmMetric;
use nvml::snapshot::{Metrics, PcieRates, Reading, Sampler};

use super::Args;
use super::page::Names;

pub(super) const GPM: [GpmMetric; 8] = [
    GpmMetric::GRAPHICS_UTIL,
    GpmMetric::SM_UTIL,
    GpmMetric::SM_OCCUPANCY,
    GpmMetric::ANY_TENSOR_UTIL,
    GpmMetric::DRAM_BW_UTIL,
    GpmMetric::FP64_UTIL,
    GpmMetric::FP32_UTIL,
    GpmMetric::FP16_UTIL,
];

/// A span is this many polls, or ends with the poll that is nearest to `LONGEST_SPAN`.
const POLLS: u32 = 5;
const LONGEST_SPAN: Duration = Duration::from_secs(5);

pub(super) type Gpm = Vec<(GpmMetric, Reading<f64>)>;

#[derive(Clone, Default)]
pub(super) struct Rates {
    pub(super) gpm: Gpm,
    pub(super) pcie: Option<PcieRates>,
}

pub(super) struct Meter {
    sampler: Sampler,
    pace: Pace,
    pub(super) latest: Rates,
}

impl Meter {
    pub(super) fn new(gpu: Device, args: &Args) -> Self {
        // It takes the driver 2 ms, and of a whole GPU it says what the utilisation says.
        let is_wanted =
            |it: &GpmMetric| *it != GpmMetric::GRAPHICS_UTIL || matches!(args.names, Names::Dcgm);
        let builder = Sampler::builder(Metrics::PCIE_RATES).deadline(None);
        Self {
            sampler: (builder.gpm_metrics(GPM.into_iter().filter(is_wanted))).devices([gpu]),
            pace: Pace::new(args.interval),
            latest: Rates::default(),
        }
    }

    /// Returns whether a span has ended.
    pub(super) fn advance(&mut self, now: Instant) -> bool {
        let is_due = self.pace.is_due(now);
        if is_due && let Some(snapshot) = self.sampler.poll().pop() {
            self.latest = Rates {
                pcie: snapshot.pcie_rates.ok(),
                gpm: snapshot.gpm,
            };
        }
        is_due
    }
}

/// It goes by the clock, so that nothing old is shown after a hang.
struct Pace {
    span: Duration,
    /// When the last two spans began.
    starts: [Option<Instant>; 2],
}

impl Pace {
    fn new(interval: Duration) -> Self {
        let span = interval.saturating_mul(POLLS).min(LONGEST_SPAN);
        Self {
            // A poll may come a little early.
            span: span.saturating_sub(interval / 2),
            starts: [None; 2],
        }
    }

    /// The first span is one poll, so that a new exporter soon has values.
    fn is_due(&mut self, now: Instant) -> bool {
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
