//! Sums over time, which get coarser as a run gets longer.

use std::ops::{AddAssign, Range};

const MOST_PERIODS: usize = 4096;

/// The driver's readings come about this often.
const SHORTEST_PERIOD: u64 = 100_000_000;

#[derive(Default)]
pub(super) struct History<T> {
    /// They are in order.
    pub(super) periods: Vec<(Range<u64>, T)>,
    halvings: u32,
}

impl<T: AddAssign + Copy> History<T> {
    /// What comes out of order is added to the latest period.
    pub(super) fn add(&mut self, span: Range<u64>, value: T) {
        let length = SHORTEST_PERIOD.saturating_mul(1 << self.halvings.min(63));
        match self.periods.last_mut() {
            Some((last, sum)) if span.start < last.end.max(last.start.saturating_add(length)) => {
                last.end = last.end.max(span.end);
                *sum += value;
            }
            _ => self.periods.push((span, value)),
        }
        if self.periods.len() > MOST_PERIODS {
            self.halvings += 1;
            let join = |pair: &[(Range<u64>, T)]| {
                let (mut span, mut sum) = pair[0].clone();
                if let Some((next, value)) = pair.get(1) {
                    span.end = next.end;
                    sum += *value;
                }
                (span, sum)
            };
            self.periods = self.periods.chunks(2).map(join).collect();
        }
    }

    /// The periods that meet `span`.
    pub(super) fn during(&self, span: Range<u64>) -> impl Iterator<Item = &T> {
        let first = self.periods.partition_point(|it| it.0.end < span.start);
        let later = self.periods[first..].iter();
        later
            .take_while(move |it| it.0.start <= span.end)
            .map(|it| &it.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_its_sum_in_few_periods() {
        let mut history = History::<u64>::default();
        (0..100_000).for_each(|at| history.add(at * SHORTEST_PERIOD..at * SHORTEST_PERIOD, 1));
        assert!(history.periods.len() <= MOST_PERIODS);
        assert_eq!(history.during(0..u64::MAX).sum::<u64>(), 100_000);
        assert_eq!(history.during(0..0).sum::<u64>(), 32);
    }
}
