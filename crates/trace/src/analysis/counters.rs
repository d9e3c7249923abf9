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

/// A GPU takes turns between programs even within a kernel, so no kernel's figures are its own if
/// others fill one part in so many of the trace's gaps, and for this long.
const SHARED_PART: u64 = 20;
const SHARED_TIME: u64 = 1_000_000;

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
    /// The samples with none near, from before the latest that had some, and from after it.
    apart: Apart,
    later: Apart,
    /// By the places of their names.
    kernels: FxHashMap<usize, Mean>,
}

#[derive(Default)]
struct Apart {
    time: u64,
    /// The part of it in which the GPU was at work all the same.
    others: u64,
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
            let later = missed.min(gpu.later.others);
            gpu.later.others -= later;
            gpu.apart.others = gpu.apart.others.saturating_sub(missed - later);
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
        for sample in due {
            by_gpu.entry(Some(sample.gpu)).or_default().1.push(sample);
        }
        for (gpu, (work, samples)) in by_gpu {
            if let Some(gpu) = gpu.and_then(|it| self.gpus.get_mut(&it)) {
                join(&work, &samples, gpu);
            }
        }
        self.samples.drain(..due.len());
        (self.work).retain(|it| it.span.end.saturating_add(OTHERS_DISTANCE) > limit);
        (self.left, self.settled) = (self.work.len(), self.settled.max(limit));
    }

    /// Those of the kernel at `place`, if the samples can tell.
    pub(super) fn of_kernel(&self, place: usize, total: &Total) -> Option<KernelCounters> {
        let own = self.gpus.values().filter(|it| !it.is_shared());
        let means = own.filter_map(|it| it.kernels.get(&place));
        let enough = means.filter(|it| it.samples >= LEAST_SAMPLES);
        let all = enough.map(|it| KernelCounters::new(it.time, it.usage()));
        (all.reduce(KernelCounters::merge))
            .filter(|it| it.sampled_ns >= total.time_ns / LEAST_SAMPLED_PART)
    }

    /// `other_processes` gives those of a GPU.
    pub(super) fn of_gpus(&self, other_processes: impl Fn(u32) -> u32) -> Vec<GpuCounters> {
        let describe = |(&gpu, sums): (&u32, &GpuSums)| GpuCounters {
            gpu,
            sampled_ns: sums.mean.time,
            usage: sums.mean.usage(),
            other_work_ns: sums.apart.others,
            is_shared: sums.is_shared(),
            other_processes: other_processes(gpu),
        };
        self.gpus.iter().map(describe).collect()
    }
}

/// Both are of one GPU, and in the order of their starts.
fn join(work: &[&Run], samples: &[&CounterSample], gpu: &mut GpuSums) {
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
            let is_busy = sample.usage.sm_active >= Some(OTHERS_LEAST_ACTIVE);
            let length = (sample.span.end - sample.span.start) * u64::from(gpu.has_begun);
            add(&mut gpu.later.time, length);
            add(&mut gpu.later.others, length * u64::from(is_busy));
            continue;
        }
        let later = std::mem::take(&mut gpu.later);
        add(&mut gpu.apart.time, later.time);
        add(&mut gpu.apart.others, later.others);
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
            gpu.kernels
                .entry(name.place())
                .or_default()
                .add(sample, time);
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

impl GpuSums {
    fn is_shared(&self) -> bool {
        self.apart.others >= SHARED_TIME.max(self.apart.time / SHARED_PART)
    }
}

impl Mean {
    /// All that `sample` has counted is taken to have happened in `time`.
    fn add(&mut self, sample: &CounterSample, time: u64) {
        let length = sample.span.end.saturating_sub(sample.span.start) as f64;
        self.samples += 1;
        add(&mut self.time, time);
        for (sum, share) in self.sums.iter_mut().zip(sample.usage.shares()) {
            if let Some(share) = share {
                *sum.get_or_insert(0.0) += share * length;
            }
        }
    }

    fn usage(&self) -> Usage {
        Usage::rounded(self.sums.map(|sum| Some(sum? / self.time.max(1) as f64)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::Verdict;

    const SAMPLE: u64 = 200_000;

    /// Each kernel is its place and its span in microseconds. It has its place as the tenths of the
    /// memory's bandwidth, and all the multiprocessors. Those in `unseen` are another program's.
    fn measure(kernels: &[(usize, Range<u64>)], unseen: &[(usize, Range<u64>)]) -> Counters {
        let (mut counters, nanoseconds) = (Counters::default(), |it: &Range<u64>| {
            1000 * it.start..1000 * it.end
        });
        for (place, span) in kernels {
            counters.add_work((1, 0), nanoseconds(span), WorkName::new(*place, true));
        }
        for span in (0..200).map(|it| it * SAMPLE..(it + 1) * SAMPLE) {
            let mean = |of: fn(usize) -> f64| {
                let all = kernels.iter().chain(unseen);
                let parts = all.map(|it| of(it.0) * overlap(&nanoseconds(&it.1), &span) as f64);
                Some(parts.sum::<f64>() / SAMPLE as f64)
            };
            let usage = Usage::of([mean(|_| 1.0), None, mean(|it| it as f64 / 10.0), None]);
            counters.add_sample(&CounterSample {
                gpu: 0,
                span,
                usage,
            });
        }
        counters.settle(true, |_| Some(0));
        counters
    }

    fn bandwidth(counters: &Counters, place: usize) -> Option<f64> {
        counters
            .of_kernel(place, &Total::default())?
            .usage
            .memory_bandwidth
    }

    /// `count` launches of `length` each, that begin `distance` apart.
    fn row(
        place: usize,
        first: u64,
        count: u64,
        [length, distance]: [u64; 2],
    ) -> Vec<(usize, Range<u64>)> {
        let starts = (0..count).map(|it| first + it * distance);
        starts.map(|it| (place, it..it + length)).collect()
    }

    #[test]
    fn a_long_kernel_and_a_row_of_short_ones_have_their_own_figures() {
        let counters = measure(
            &[row(9, 70, 1, [1500, 0]), row(2, 1575, 100, [18, 20])].concat(),
            &[],
        );
        assert_eq!(
            [9, 2].map(|it| bandwidth(&counters, it)),
            [Some(0.9), Some(0.2)]
        );
        let verdict = |place| {
            counters
                .of_kernel(place, &Total::default())
                .unwrap()
                .verdict
        };
        assert_eq!([9, 2].map(verdict), [Some(Verdict::MemoryBound), None]);
    }

    #[test]
    fn kernels_that_alternate_overlap_or_are_sparse_have_none() {
        let kernels = [
            [row(1, 0, 50, [90, 200]), row(2, 100, 50, [90, 200])],
            [row(3, 11_000, 1, [5000, 0]), row(4, 11_000, 1, [5000, 0])],
            [row(5, 17_000, 2, [5000, 10]), row(6, 23_000, 50, [20, 100])],
        ];
        let counters = measure(&kernels.concat().concat(), &[]);
        assert!((1..=6).all(|it| bandwidth(&counters, it).is_none()));
    }

    #[test]
    fn a_few_samples_do_not_speak_for_a_kernels_whole_time() {
        let counters = measure(&row(9, 0, 1, [1000, 0]), &[]);
        let of = |time_ns| {
            counters.of_kernel(
                9,
                &Total {
                    time_ns,
                    ..Total::default()
                },
            )
        };
        assert!(of(2_000_000).is_some() && of(200_000_000).is_none());
    }

    #[test]
    fn other_work_between_the_traces_own_is_told_and_rules_figures_out() {
        let own = row(1, 5000, 2, [1000, 10_000]);
        let others =
            |first| measure(&own, &row(1, first, 1, [2000, 0])).of_gpus(|_| 0)[0].other_work_ns;
        assert_eq!([0, 8000, 20_000].map(others), [0, 2_000_000, 0]);
        let has_figures =
            |first| bandwidth(&measure(&own, &row(1, first, 1, [2000, 0])), 1).is_some();
        assert_eq!([0, 8000].map(has_figures), [true, false]);
    }
}
