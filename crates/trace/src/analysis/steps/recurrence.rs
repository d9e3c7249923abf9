//! How regularly each anchor recurs in a stretch of launches.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::launch::{Anchor, Launch};
use super::weight::Weight;

/// So many launches after an anchor have to repeat too, which tells a loop from chance.
const CONFIRMING_LAUNCHES: usize = 6;

/// An anchor, and what a step is if that begins one.
#[derive(Clone, Copy)]
pub(super) struct Rhythm {
    pub(super) anchor: Anchor,
    /// The launches and the time of the median step.
    pub(super) period: u64,
    pub(super) duration: u64,
    pub(super) has_kernels: bool,
}

impl Rhythm {
    /// Whether a step of this many launches is an ordinary one. The program's own steps all are.
    pub(super) fn is_regular(&self, launches: u64) -> bool {
        self.anchor.step().is_some() || launches.abs_diff(self.period) <= self.period / 4
    }

    /// What a regular step counts for. A long pause in one says nothing of the loop.
    pub(super) fn capped(&self, step: Weight) -> Weight {
        match self.anchor.step() {
            Some(_) => step,
            None => Weight {
                time: step.time.min(self.duration.saturating_mul(3)),
                ..step
            },
        }
    }

    /// The claim of steps of this weight to be the job's. Copies alone are likely to be start-up.
    pub(super) fn score(&self, weight: Weight, whole: Weight) -> u64 {
        weight.share_of(whole) / if self.has_kernels { 1 } else { 20 }
    }
}

pub(super) struct Recurrence {
    pub(super) rhythm: Rhythm,
    /// The indices of the launches that have the anchor.
    pub(super) places: Vec<usize>,
    /// The regular steps between those.
    pub(super) steps: Vec<Range<usize>>,
}

impl Recurrence {
    /// Each anchor that recurs regularly, and each range that marks steps, in order.
    pub(super) fn all(launches: &[Launch]) -> Vec<Self> {
        let (mut numbers, mut all) = (FxHashMap::default(), Vec::<(_, Vec<_>)>::new());
        let mut kernels_before = vec![0];
        for (index, launch) in launches.iter().enumerate() {
            kernels_before.push(kernels_before[index] + u32::from(launch.is_kernel));
            for anchor in launch.anchors() {
                let number = *numbers.entry(anchor).or_insert_with(|| {
                    all.push((anchor, Vec::new()));
                    all.len() - 1
                });
                all[number].1.push(index);
            }
        }
        let has_kernels = |it: Range<usize>| kernels_before[it.end] > kernels_before[it.start];
        let judge = |(anchor, places)| Self::judge(anchor, places, launches, has_kernels);
        all.into_iter().filter_map(judge).collect()
    }

    /// How a known rhythm goes on.
    pub(super) fn of(rhythm: Rhythm, launches: &[Launch]) -> Self {
        let places = (0..launches.len()).filter(|&at| launches[at].has(rhythm.anchor));
        Self::new(rhythm, places.collect(), launches)
    }

    fn new(rhythm: Rhythm, places: Vec<usize>, launches: &[Launch]) -> Self {
        let is_regular = |it: &Range<usize>| rhythm.is_regular(length(it, launches));
        let steps = Vec::from_iter(between(&places).filter(is_regular));
        Self {
            rhythm,
            places,
            steps,
        }
    }

    fn judge(
        anchor: Anchor,
        places: Vec<usize>,
        launches: &[Launch],
        has_kernels: impl Fn(Range<usize>) -> bool,
    ) -> Option<Self> {
        let is_marked = anchor.step().is_some();
        if places.len() < 3 && !is_marked {
            return None;
        }
        let middle = places.len() / 2;
        let rhythm = Rhythm {
            anchor,
            period: median(between(&places).map(|it| length(&it, launches))),
            duration: median(between(&places).map(|it| duration(&it, launches))),
            has_kernels: is_marked || has_kernels(places[middle - 1]..places[middle + 1]),
        };
        let it = Self::new(rhythm, places, launches);
        let opening = |step: &Range<usize>| {
            let process = launches[step.start].symbol.process;
            let symbols = launches[step.clone()].iter().map(|it| it.symbol);
            symbols
                .filter(move |it| it.process == process)
                .take(CONFIRMING_LAUNCHES)
        };
        let repeats = || {
            it.steps
                .windows(2)
                .filter(|it| opening(&it[0]).eq(opening(&it[1])))
                .count()
        };
        let is_regular = 3 * it.steps.len() >= 2 * (it.places.len() - 1);
        (is_marked || is_regular && 2 * repeats() >= it.steps.len()).then_some(it)
    }

    /// An anchor that depends on the step before it is missing from the first.
    pub(super) fn with_first_step(mut self, launches: &[Launch]) -> Self {
        let symbols = |it: Range<usize>| launches[it].iter().map(|it| it.symbol);
        if let Some(next) = self.steps.first().cloned()
            && let Some(start) = next.start.checked_sub(next.len())
            && symbols(start..next.start).eq(symbols(next.clone()))
        {
            self.places.retain(|it| !(start..next.start).contains(it));
            self.places
                .insert(self.places.partition_point(|&it| it < start), start);
            self.steps.insert(0, start..next.start);
        }
        self
    }

    pub(super) fn score(&self, launches: &[Launch]) -> u64 {
        let mut sum = Weight::default();
        self.steps
            .iter()
            .for_each(|it| sum += self.rhythm.capped(weight(it, launches)));
        self.rhythm
            .score(sum, weight(&(0..launches.len() - 1), launches))
    }

    /// From its first regular step to the end of its last.
    pub(super) fn extent(&self) -> Range<usize> {
        match (self.steps.first(), self.steps.last()) {
            (Some(first), Some(last)) => first.start..last.end,
            _ => 0..0,
        }
    }

    /// The launches in its regular steps.
    pub(super) fn coverage(&self) -> usize {
        self.steps.iter().map(Range::len).sum()
    }
}

pub(super) fn between(places: &[usize]) -> impl Iterator<Item = Range<usize>> {
    places.windows(2).map(|pair| pair[0]..pair[1])
}

/// The launches of its own process.
pub(super) fn length(step: &Range<usize>, launches: &[Launch]) -> u64 {
    launches[step.end].ordinal - launches[step.start].ordinal
}

pub(super) fn duration(step: &Range<usize>, launches: &[Launch]) -> u64 {
    launches[step.end].at.time - launches[step.start].at.time
}

pub(super) fn weight(step: &Range<usize>, launches: &[Launch]) -> Weight {
    launches[step.end].at.since(launches[step.start].at)
}

/// It is 0 for none.
pub(super) fn median(values: impl Iterator<Item = u64>) -> u64 {
    let mut values = Vec::from_iter(values);
    match values.len() {
        0 => 0,
        count => *values.select_nth_unstable((count - 1) / 2).1,
    }
}
