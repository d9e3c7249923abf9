//! Choosing the step among everything that recurs, and where its warm-up ends.

use std::cmp::Reverse;
use std::ops::Range;

use super::launch::{Anchor, Launch};
use super::nesting::is_inner_the_step;
use super::recurrence::{Recurrence, between, duration, median, weight};
use crate::analysis::spans::overlap;

/// A stream with less of the launches may repeat by chance, and one with more is as good as all.
const STREAM_PERCENTS: Range<usize> = 10..95;

/// The steps of `launches`, if they have any. `ends_run` says that the last step ends in them.
pub(super) fn find(launches: &[Launch], ends_run: bool) -> Option<Recurrence> {
    let all = Recurrence::all(launches).into_iter();
    let (marked, found): (Vec<_>, _) = all.partition(|it| it.rhythm.anchor.step().is_some());
    let found = best_repetition(found, launches, ends_run);
    let is_profilers = |it: &Recurrence| it.rhythm.anchor.step().is_some_and(|it| it.is_profilers);
    let score = |it: &Recurrence| {
        let (own, whole) = (marked_extent(it, launches), 0..launches.len() - 1);
        weight(&own, launches).share_of(weight(&whole, launches))
    };
    let marked = marked
        .into_iter()
        .min_by_key(|it| Reverse((is_profilers(it), score(it))));
    // A range may be of something else, such as the warm-up.
    let is_of_main_loop = |it: &Recurrence| {
        found.as_ref().is_none_or(|found| {
            let extent = found.extent();
            2 * overlap(&marked_extent(it, launches), &extent) >= extent.len()
                || score(it) > found.score(launches)
        })
    };
    marked
        .filter(|it| is_profilers(it) || is_of_main_loop(it))
        .or(found)
}

/// From the start of the first range to the end of the last.
fn marked_extent(marked: &Recurrence, launches: &[Launch]) -> Range<usize> {
    let (first, last) = (marked.places[0], marked.places[marked.places.len() - 1]);
    let bit = (marked.rhythm.anchor.step()).map_or(0, |it| Launch::step_bit(it.tag));
    let end = (last + 1..launches.len()).find(|&at| launches[at].ended_steps & bit != 0);
    first..end.unwrap_or(launches.len()) - 1
}

/// Streams that do not wait for each other drift apart, and then each repeats only by itself.
fn best_repetition(
    all: Vec<Recurrence>,
    launches: &[Launch],
    ends_run: bool,
) -> Option<Recurrence> {
    let (mut of_streams, of_all): (Vec<_>, _) = all
        .into_iter()
        .partition(|it| it.rhythm.anchor.stream().is_some());
    of_streams.retain(|it| {
        let own = it.steps.len() * it.rhythm.period as usize;
        STREAM_PERCENTS.contains(&(100 * own / it.coverage().max(1)))
    });
    let found = repetition(of_all, launches, ends_run);
    let score = found.as_ref().map_or(0, |it| it.score(launches));
    repetition(of_streams, launches, ends_run)
        .filter(|it| it.score(launches) > score + score / 4)
        .or(found)
}

fn repetition(mut all: Vec<Recurrence>, launches: &[Launch], ends_run: bool) -> Option<Recurrence> {
    // The loop that is most of the run, and those in it and around it.
    let main = all.iter().min_by_key(|it| Reverse(it.score(launches)))?;
    let (steps, coverage) = (main.steps.clone(), main.coverage());
    let stream = main.rhythm.anchor.stream();
    all.retain(|it| {
        let own = it.coverage();
        it.rhythm.anchor.stream() == stream
            && 3 * own >= coverage
            && 2 * it.coverage_in(&steps) >= own.min(coverage)
    });
    all.sort_by_key(|it| Reverse(it.rhythm.period));

    let mut step = None::<Recurrence>;
    while let Some(longest) = all.first().map(|it| it.rhythm.period) {
        let count = all
            .partition_point(|it| 4 * it.rhythm.period > 3 * longest)
            .max(1);
        let inner = best_anchor(all.drain(..count).collect(), launches, ends_run)?;
        if (step.as_ref()).is_none_or(|outer| is_inner_the_step(&inner, outer, launches)) {
            step = Some(inner);
        }
    }
    step.map(|it| it.with_first_step(launches))
}

/// Of the anchors of one loop, that which is nearest to the start of its body.
fn best_anchor(
    mut all: Vec<Recurrence>,
    launches: &[Launch],
    ends_run: bool,
) -> Option<Recurrence> {
    let most = all.iter().map(|it| it.steps.len()).max()?;
    all.retain(|it| it.steps.len() + 1 >= most);
    // A pause depends on the machine's speed, so it may not last.
    let is_sure = |it: &Recurrence| !matches!(it.rhythm.anchor, Anchor::AfterPause(_));
    if all.iter().any(is_sure) {
        all.retain(is_sure);
    }
    if ends_run {
        // The first in the last step.
        let last = all.iter().map(|it| it.extent().end).max()?;
        let lead = |it: &Recurrence| last - it.extent().end;
        all.retain(|it| it.steps.last().is_some_and(|step| lead(it) < step.len()));
        return all.into_iter().min_by_key(|it| Reverse(lead(it)));
    }
    // Between steps the host waits, or loads data.
    let delay = |it: &Recurrence| {
        let delays = it.steps.iter().map(|step| launches[step.end].delay);
        median(delays)
    };
    all.into_iter().min_by_key(|it| Reverse(delay(it)))
}

/// How many of the first steps are a warm-up.
pub(super) fn warm_up(steps: &Recurrence, launches: &[Launch]) -> usize {
    let (rhythm, all) = (steps.rhythm, Vec::from_iter(between(&steps.places)));
    let is_regular = |at: usize| {
        all.get(at)
            .is_none_or(|it| rhythm.is_regular(rhythm.anchor.length(it, launches)))
    };
    let first = (0..all.len())
        .find(|&at| is_regular(at) && is_regular(at + 1))
        .unwrap_or(0);
    let times = Vec::from_iter(all[first..].iter().map(|it| duration(it, launches)));
    let is_slow = |time: &u64| *time / 2 > rhythm.duration;
    let (early, later) = times.split_at((times.len() / 10).max(3).min(times.len()));
    // A stall that never comes again is a part of start-up, such as compiling.
    let longest_later = later.iter().copied().max().unwrap_or(0);
    let stall = early
        .iter()
        .rposition(|time| is_slow(time) && time / 4 > longest_later);
    let after_stall = stall.map_or(0, |at| at + 1);
    first
        + after_stall
        + early[after_stall..]
            .iter()
            .take_while(|it| is_slow(it))
            .count()
}
