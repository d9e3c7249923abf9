//! How regularly each anchor recurs in a stretch of launches.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::launch::{Anchor, Launch, Role};
use super::weight::Weight;
use crate::analysis::spans::overlap;

/// So many launches after an anchor have to repeat too, which tells a loop from chance.
const CONFIRMING_LAUNCHES: usize = 6;

/// An anchor, and what a step is if that begins one.
#[derive(Clone, Copy)]
pub(super) struct Rhythm {
    pub(super) anchor: Anchor,
    /// The launches and the time of the median step.
    pub(super) period: u64,
    pub(super) duration: u64,
    /// Whether its steps only copy, or try kernels out. Such a loop can outweigh a short job.
    is_like_start_up: bool,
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

    /// The claim of steps of this weight to be the job's.
    pub(super) fn score(&self, weight: Weight, whole: Weight) -> u64 {
        weight.share_of(whole) / if self.is_like_start_up { 20 } else { 1 }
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
        // Of kernels, and of those that tune.
        let mut counts_before = vec![(0, 0)];
        for (index, launch) in launches.iter().enumerate() {
            let (kernels, tuning) = counts_before[index];
            counts_before.push((
                kernels + u32::from(launch.is_kernel),
                tuning + u32::from(launch.role == Role::Tuning),
            ));
            for anchor in launch.anchors() {
                let number = *numbers.entry(anchor).or_insert_with(|| {
                    all.push((anchor, Vec::new()));
                    all.len() - 1
                });
                all[number].1.push(index);
            }
        }
        let is_like_start_up = |it: Range<usize>| {
            let [start, end] = [it.start, it.end].map(|at| counts_before[at]);
            end.0 == start.0 || end.1 > start.1
        };
        let judge = |(anchor, places)| Self::judge(anchor, places, launches, is_like_start_up);
        all.into_iter().filter_map(judge).collect()
    }

    /// How a known rhythm goes on.
    pub(super) fn of(rhythm: Rhythm, launches: &[Launch]) -> Self {
        let places = (0..launches.len()).filter(|&at| launches[at].has(rhythm.anchor));
        Self::new(rhythm, places.collect(), launches)
    }

    fn new(rhythm: Rhythm, places: Vec<usize>, launches: &[Launch]) -> Self {
        let is_regular = |it: &Range<usize>| rhythm.is_regular(rhythm.anchor.length(it, launches));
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
        is_like_start_up: impl Fn(Range<usize>) -> bool,
    ) -> Option<Self> {
        let is_marked = anchor.step().is_some();
        if places.len() < 3 && !is_marked {
            return None;
        }
        let middle = places.len() / 2;
        let rhythm = Rhythm {
            anchor,
            period: median(between(&places).map(|it| anchor.length(&it, launches))),
            duration: median(between(&places).map(|it| duration(&it, launches))),
            is_like_start_up: !is_marked
                && is_like_start_up(places[middle - 1]..places[middle + 1]),
        };
        let it = Self::new(rhythm, places, launches);
        let opening = |step: &Range<usize>| {
            let step = &launches[step.clone()];
            let own = step.iter().filter(move |it| anchor.counts(&step[0], it));
            own.map(|it| it.symbol).take(CONFIRMING_LAUNCHES)
        };
        let repeats = || {
            it.steps
                .windows(2)
                .filter(|it| opening(&it[0]).eq(opening(&it[1])))
                .count()
        };
        let is_regular = 3 * it.steps.len() >= 2 * (it.places.len() - 1);
        match is_marked {
            true => Some(it),
            false => (is_regular && 2 * repeats() >= it.steps.len()).then(|| it.without_strays()),
        }
    }

    /// Start-up may have the anchor too, and a few times at the distance of a step, by chance.
    fn without_strays(mut self) -> Self {
        let is_set_apart = |&count: &usize| {
            let distance = self.steps[count].start - self.steps[count - 1].end;
            distance > 4 * count * self.steps[count].len()
        };
        if let Some(count) = (1..=self.steps.len() / 10).rfind(is_set_apart) {
            self.steps.drain(..count);
            self.places.retain(|&it| it >= self.steps[0].start);
        }
        self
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

    /// Those of them that are also in `others`, which are in order.
    pub(super) fn coverage_in(&self, others: &[Range<usize>]) -> usize {
        let common = |step: &Range<usize>| {
            let later = &others[others.partition_point(|it| it.end <= step.start)..];
            let met = later.iter().take_while(|it| it.start < step.end);
            met.map(|it| overlap(it, step)).sum::<usize>()
        };
        self.steps.iter().map(common).sum()
    }
}

pub(super) fn between(places: &[usize]) -> impl Iterator<Item = Range<usize>> {
    places.windows(2).map(|pair| pair[0]..pair[1])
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
