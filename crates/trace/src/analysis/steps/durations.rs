//! The spread of the steps' times, and the slow ones, in bounded memory.

use std::collections::BTreeMap;

use crate::summary::{SlowStep, SlowSteps, add};

/// Times that agree in this many leading bits are counted together.
const BITS: u32 = 8;

/// A step that is slow by less has only met the system's scheduler.
const LEAST_EXCESS: u64 = 1_000_000;

/// How many of the slowest are kept, and how many of those a summary lists.
const KEPT: usize = 64;
const LISTED: usize = 5;

#[derive(Default)]
pub(super) struct Durations {
    /// The count and the sum of each bucket.
    buckets: BTreeMap<u64, (u64, u64)>,
    /// Slowest first. Their offsets count from 1970.
    slowest: Vec<SlowStep>,
}

impl Durations {
    pub(super) fn add(&mut self, number: u64, start: u64, duration: u64, busy: u64) {
        let ignored = (u64::BITS - duration.leading_zeros()).saturating_sub(BITS);
        let (count, sum) = self
            .buckets
            .entry(duration >> ignored << ignored)
            .or_default();
        *count += 1;
        add(sum, duration);
        if (self.slowest.get(KEPT - 1)).is_none_or(|least| duration > least.duration_ns) {
            let at = self
                .slowest
                .partition_point(|it| it.duration_ns >= duration);
            self.slowest.insert(
                at,
                SlowStep {
                    number,
                    offset_ns: start,
                    duration_ns: duration,
                    busy_ns: busy,
                },
            );
            self.slowest.truncate(KEPT);
        }
    }

    pub(super) fn percentile(&self, percent: u64) -> Option<u64> {
        let mut below = self.buckets.values().map(|it| it.0).sum::<u64>() * percent / 100;
        self.buckets
            .values()
            .find_map(|&(count, sum)| match below.checked_sub(count) {
                Some(rest) => {
                    below = rest;
                    None
                }
                None => Some(sum / count),
            })
    }

    /// `origin` is what offsets count from.
    pub(super) fn slow_steps(&self, origin: u64) -> Option<SlowSteps> {
        let median = self.percentile(50)?;
        let is_slow = |duration: u64| duration / 2 > median && duration - median >= LEAST_EXCESS;
        let slow = || {
            self.buckets
                .values()
                .filter(|(count, sum)| is_slow(sum / count))
        };
        let step = |it: &SlowStep| SlowStep {
            offset_ns: it.offset_ns.saturating_sub(origin),
            ..*it
        };
        let mut slowest = Vec::from_iter(
            self.slowest
                .iter()
                .filter(|it| is_slow(it.duration_ns))
                .map(step),
        );
        let every = regularity(&slowest);
        slowest.truncate(LISTED);
        (slow().count() > 0 && !slowest.is_empty()).then(|| SlowSteps {
            count: slow().map(|it| it.0).sum(),
            excess_ns: slow()
                .map(|(count, sum)| sum - count * median)
                .fold(0, u64::saturating_add),
            every,
            slowest,
        })
    }
}

/// The distance that most of the slowest are a multiple of apart. They come slowest first.
fn regularity(slowest: &[SlowStep]) -> Option<u64> {
    // The machine's own hiccups are shorter than what is worth naming.
    let third = slowest.get(2)?.duration_ns;
    let alike = slowest.iter().filter(|it| it.duration_ns >= third / 2);
    let mut numbers = Vec::from_iter(alike.map(|it| it.number));
    numbers.sort_unstable();
    let distances = Vec::from_iter(numbers.windows(2).map(|pair| pair[1] - pair[0]));
    let fits = |every: &u64| distances.iter().filter(|it| *it % every == 0).count();
    // Small ones divide many by chance.
    let is_regular =
        |every: &u64| 4 * fits(every) >= 3 * distances.len() && (*every > 4 || fits(every) > 8);
    let candidates = distances
        .iter()
        .copied()
        .filter(|&it| it > 1)
        .filter(is_regular);
    candidates.max_by_key(|every| (fits(every), *every))
}
