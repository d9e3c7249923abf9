//! Sampling the counters of one GPU.

use std::time::Duration;

use cupti::Cupti;
use cupti::counters::{Catalog, Collector, Interval, PmOptions, PmSampler, Running, Sample};
use nix::time::{ClockId, clock_gettime};
use nvkit_core::time::now;

use crate::event::{CounterSample, Usage};

/// About what a GPU's system clock makes, for those that can only count its cycles.
const CYCLES_A_MICROSECOND: u64 = 1400;

/// It holds several seconds.
const BUFFER_BYTES: usize = 128 << 20;

/// For each [share](Usage::shares), the ways to get it, best first. A way is a sum of metrics.
const METRICS: [&[&[&str]]; 4] = [
    &[&["sm__cycles_active"]],
    &[
        &["sm__pipe_tensor_cycles_active_realtime_v2"],
        &["sm__pipe_tensor_cycles_active_realtime"],
        &["sm__pipe_tensor_cycles_active"],
    ],
    &[&["dram__read_throughput", "dram__write_throughput"]],
    &[&["sm__inst_executed_realtime"], &["sm__inst_executed"]],
];
const OF_PEAK: &str = ".avg.pct_of_peak_sustained_elapsed";

pub(super) struct GpuSampler {
    /// NVML's.
    pub(super) index: u32,
    sampler: PmSampler<Running>,
    /// Those of each share.
    metrics: [Vec<String>; 4],
    interval: Duration,
    /// Whether samples have ever been lost.
    pub(super) has_overflowed: bool,
}

impl GpuSampler {
    pub(super) fn start(
        cupti: &Cupti,
        device: u32,
        index: u32,
        interval: Duration,
    ) -> cupti::Result<Self> {
        let metrics = choose(&Catalog::for_device(cupti, device, Collector::PmSampler)?);
        let start = |interval: Interval| {
            let options = PmOptions::new(interval).buffer_size(BUFFER_BYTES);
            PmSampler::new(cupti, device, &metrics.concat(), &options)?.start()
        };
        let chip = cupti.chip_name(device)?;
        let sampler = start(match chip.starts_with("TU") || chip == "GA100" {
            true => Interval::Cycles(interval.as_micros() as u64 * CYCLES_A_MICROSECOND),
            false => interval.into(),
        })?;
        Ok(Self {
            index,
            sampler,
            metrics,
            interval,
            has_overflowed: false,
        })
    }

    /// Those since the last time.
    pub(super) fn read(&mut self) -> cupti::Result<Vec<CounterSample>> {
        let read = self.sampler.read()?;
        self.has_overflowed |= read.has_overflowed;
        let samples = read.samples;
        let origin = samples.last().map_or(0, |it| origin_of(it.span.end.0));
        let mut samples = Vec::from_iter(samples.iter().filter_map(|it| self.convert(it, origin)));
        // Most of a run's idle time would otherwise be most of its file.
        samples.dedup_by(|next, first| {
            let is_idle = |it: &CounterSample| it.usage.shares().iter().all(|it| *it <= Some(0.0));
            let joins = is_idle(first) && is_idle(next) && first.span.end == next.span.start;
            if joins {
                first.span.end = next.span.end;
            }
            joins
        });
        Ok(samples)
    }

    /// The first of all is said to begin long before sampling did.
    fn convert(&self, sample: &Sample, origin: u64) -> Option<CounterSample> {
        let share = |metrics: &Vec<String>| {
            let percent = metrics
                .iter()
                .map(|it| sample.values.get(it))
                .sum::<Option<f64>>();
            Some(percent.filter(|it| it.is_finite() && !metrics.is_empty())? / 100.0)
        };
        (sample.span.duration() < 10 * self.interval).then(|| CounterSample {
            gpu: self.index,
            span: origin.saturating_add(sample.span.start.0)
                ..origin.saturating_add(sample.span.end.0),
            usage: Usage::rounded(self.metrics.each_ref().map(share)),
        })
    }
}

/// What a recent time of CUPTI's counts from. That is 1970, except under WSL, where it is the boot.
fn origin_of(recent: u64) -> u64 {
    let (now, since_boot) = (now(), clock_gettime(ClockId::CLOCK_MONOTONIC_RAW));
    let since_boot = since_boot.map_or(now, |it| Duration::from(it).as_nanos() as u64);
    match recent.abs_diff(since_boot) < recent.abs_diff(now) {
        true => now.saturating_sub(since_boot),
        false => 0,
    }
}

/// For each share, the first way that the chip has, and that fits in one pass with those before it.
fn choose(catalog: &Catalog) -> [Vec<String>; 4] {
    let mut all = Vec::new();
    METRICS.map(|ways| {
        let complete = |way: &&[&str]| Vec::from_iter(way.iter().map(|it| [it, OF_PEAK].concat()));
        let fits = |way: &Vec<String>| {
            catalog
                .passes(&[&*all, way].concat())
                .is_ok_and(|it| it == 1)
        };
        let way = ways.iter().map(complete).find(fits).unwrap_or_default();
        all.extend_from_slice(&way);
        way
    })
}
