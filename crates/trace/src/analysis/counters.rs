//! Which samples of the hardware counters are one kernel's, and which are of other programs' work.
//!
//! A sample counts for a kernel only if nothing else ran in or near it, and that kernel ran for
//! nearly all of it, as one launch or as several in a row.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::gpus::DeviceKey;
use super::spans::overlap;
use super::timeline::WorkName;
use crate::event::{CounterSample, Usage};
use crate::summary::{GpuCounters, KernelCounters, Total, add};

/// The samples and the work are timed in different processes, which agree to within this.
const CLOCK_ERROR: u64 = 20_000;

/// A sample that is this far from all of the trace's work, and this busy, is of other work.
const OTHERS_DISTANCE: u64 = 200_000;
const OTHERS_LEAST_ACTIVE: f64 = 0.005;

/// The least share of a sample that its kernel must run for.
const LEAST_COVERAGE: f64 = 0.8;

/// A kernel has figures from this many samples, if they cover one part in so many of its time.
const LEAST_SAMPLES: u64 = 3;
const LEAST_SAMPLED_PART: u64 = 20;

/// When so many pieces or samples wait for the others, the older half is accounted for.
const MOST_WAITING: usize = 1 << 19;

#[derive(Default)]
pub(super) struct Counters {
    work: Vec<Run>,
    samples: Vec<CounterSample>,
    /// How much work was left by the last settling, and the time up to which that went.
    left: usize,
    settled: u64,
    /// By the places of their names.
    kernels: FxHashMap<usize, Mean>,
    gpus: BTreeMap<u32, GpuSums>,
}

struct Run {
    device: DeviceKey,
    span: Range<u64>,
    name: WorkName,
}

#[derive(Default)]
struct GpuSums {
    mean: Mean,
    /// Whether a sample has had work of the trace's.
    has_begun: bool,
    /// Other work from before the latest such sample, and from after it.
    others: u64,
    later_others: u64,
}

#[derive(Default)]
struct Mean {
    samples: u64,
    time: u64,
    /// Each share, times the length of its sample.
    sums: [Option<f64>; 4],
}

impl Counters {
    /// Both of these return whether it is time to [settle](Self::settle) some.
    pub(super) fn add_work(&mut self, device: DeviceKey, span: Range<u64>, name: WorkName) -> bool {
        // The samples of a very long kernel have been taken for other work.
        let missed = overlap(&span, &(0..self.settled));
        for gpu in self.gpus.values_mut().filter(|_| missed > 0) {
            let later = missed.min(gpu.later_others);
            gpu.later_others -= later;
            gpu.others = gpu.others.saturating_sub(missed - later);
        }
        self.work.push(Run { device, span, name });
        self.work.len() >= self.left + MOST_WAITING
    }

    pub(super) fn add_sample(&mut self, sample: &CounterSample) -> bool {
        let length = sample.span.end.saturating_sub(sample.span.start);
        let gpu = self.gpus.entry(sample.gpu).or_default();
        gpu.mean.add(sample, length);
        if length > 0 && sample.span.start >= self.settled {
            self.samples.push(sample.clone());
        }
        self.samples.len() >= MOST_WAITING
    }

    /// Accounts for the older half of what there is most of, or for all if it `is_last`.
    /// `gpu_of` gives NVML's index of a device.
    pub(super) fn settle(&mut self, is_last: bool, gpu_of: impl Fn(DeviceKey) -> Option<u32>) {
        self.work.sort_by_key(|it| it.span.start);
        self.samples.sort_by_key(|it| it.span.start);
        let limit = match self.samples.len() >= MOST_WAITING {
            _ if is_last => u64::MAX,
            true => self.samples[self.samples.len() / 2]
                .span
                .start
                .saturating_add(1),
            false => (self.work.get(self.work.len() / 2)).map_or(0, |it| it.span.start),
        };
        let due = &self.samples[..self.samples.partition_point(|it| it.span.start < limit)];
        let (mut places, mut by_gpu) =
            (FxHashMap::default(), BTreeMap::<_, (Vec<_>, Vec<_>)>::new());
        for run in &self.work {
            let gpu = *places
                .entry(run.device)
                .or_insert_with(|| gpu_of(run.device));
            by_gpu.entry(gpu).or_default().0.push(run);
        }
        (due.iter()).for_each(|it| by_gpu.entry(Some(it.gpu)).or_default().1.push(it));
        for (gpu, (work, samples)) in by_gpu {
            if let Some(gpu) = gpu.and_then(|it| self.gpus.get_mut(&it)) {
                join(&work, &samples, gpu, &mut self.kernels);
            }
        }
        self.samples.drain(..due.len());
        (self.work).retain(|it| it.span.end.saturating_add(OTHERS_DISTANCE) > limit);
        (self.left, self.settled) = (self.work.len(), self.settled.max(limit));
    }

    /// Those of the kernel at `place`, if the samples can tell.
    pub(super) fn of_kernel(&self, place: usize, total: &Total) -> Option<KernelCounters> {
        let mean = self.kernels.get(&place)?;
        (mean.samples >= LEAST_SAMPLES && mean.time >= total.time_ns / LEAST_SAMPLED_PART)
            .then(|| KernelCounters::new(mean.time, mean.usage()))
    }

    /// `other_processes` gives those of a GPU.
    pub(super) fn of_gpus(&self, other_processes: impl Fn(u32) -> u32) -> Vec<GpuCounters> {
        let describe = |(&gpu, sums): (&u32, &GpuSums)| GpuCounters {
            gpu,
            sampled_ns: sums.mean.time,
            usage: sums.mean.usage(),
            other_work_ns: sums.others,
            other_processes: other_processes(gpu),
        };
        self.gpus.iter().map(describe).collect()
    }
}

/// Both are of one GPU, and in the order of their starts.
fn join(
    work: &[&Run],
    samples: &[&CounterSample],
    gpu: &mut GpuSums,
    kernels: &mut FxHashMap<usize, Mean>,
) {
    // No GPU runs more at once, and a file that says otherwise must not take long.
    const MOST_NEAR: usize = 1 << 10;
    let widen = |span: &Range<u64>, by| span.start.saturating_sub(by)..span.end.saturating_add(by);
    let (mut coming, mut near) = (work.iter().peekable(), Vec::<&Run>::new());
    for sample in samples {
        let around = widen(&sample.span, OTHERS_DISTANCE);
        near.extend(std::iter::from_fn(|| {
            coming.next_if(|it| it.span.start < around.end)
        }));
        near.retain(|it| it.span.end > around.start);
        if near.is_empty() {
            let is_busy = sample.usage.sm_active >= Some(OTHERS_LEAST_ACTIVE) && gpu.has_begun;
            let length = sample.span.end - sample.span.start;
            add(&mut gpu.later_others, length * u64::from(is_busy));
            continue;
        }
        add(&mut gpu.others, std::mem::take(&mut gpu.later_others));
        gpu.has_begun = true;
        if near.len() > MOST_NEAR {
            near.sort_by_key(|it| std::cmp::Reverse(it.span.end));
            near.truncate(MOST_NEAR / 2);
            near.sort_by_key(|it| it.span.start);
            continue;
        }
        let reach = widen(&sample.span, CLOCK_ERROR);
        let inside = near.iter().filter(|it| overlap(&it.span, &reach) > 0);
        if let Some((name, time)) = sole_kernel(inside.copied(), &sample.span) {
            kernels.entry(name.place()).or_default().add(sample, time);
        }
    }
}

/// The one kernel that all of `work` is, and for how much of `sample` it ran.
fn sole_kernel<'a>(
    mut work: impl Iterator<Item = &'a Run>,
    sample: &Range<u64>,
) -> Option<(WorkName, u64)> {
    let first = work.next().filter(|it| it.name.is_kernel())?;
    let (mut time, mut end) = (overlap(&first.span, sample), first.span.end);
    for next in work {
        // The times of kernels that follow each other can overlap a little.
        if next.name.0 != first.name.0 || overlap(&next.span, &(0..end)) > CLOCK_ERROR {
            return None;
        }
        time += overlap(&(next.span.start.max(end)..next.span.end), sample);
        end = end.max(next.span.end);
    }
    (time as f64 >= LEAST_COVERAGE * (sample.end - sample.start) as f64)
        .then_some((first.name, time))
}

impl Mean {
    /// All that `sample` has counted is taken to have happened in `time`.
    fn add(&mut self, sample: &CounterSample, time: u64) {
        let length = sample.span.end.saturating_sub(sample.span.start) as f64;
        self.samples += 1;
        add(&mut self.time, time);
        for (sum, share) in self.sums.iter_mut().zip(sample.usage.shares()) {
            share.inspect(|share| *sum.get_or_insert(0.0) += share * length);
        }
    }

    fn usage(&self) -> Usage {
        let mean = |sum: f64| (sum / self.time.max(1) as f64).min(1.0);
        Usage::of(
            self.sums
                .map(|it| Some((mean(it?) * Usage::SCALE).round() / Usage::SCALE)),
        )
    }
}
