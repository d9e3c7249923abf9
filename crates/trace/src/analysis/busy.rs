//! When a GPU had nothing to run, from work that arrives in any order.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

/// How many of the longest gaps a summary lists.
const LONGEST: usize = 5;

#[derive(Default)]
pub(super) struct Busy<const MOST_GAPS: usize = { 1 << 18 }> {
    span: Option<Range<u64>>,
    /// The end of each gap, by its start.
    gaps: BTreeMap<u64, u64>,
    /// To bound memory, old short gaps are kept only as sums, with the stretches that they lie in.
    folded: Vec<(Range<u64>, u64)>,
}

impl<const MOST_GAPS: usize> Busy<MOST_GAPS> {
    pub(super) fn add(&mut self, work: Range<u64>) {
        let span = self.span.get_or_insert(work.clone());
        let is_latest = work.start >= span.end;
        let around = [span.end..work.start, work.end..span.start];
        *span = span.start.min(work.start)..span.end.max(work.end);
        if !is_latest && !work.is_empty() {
            self.fill(&work);
        }
        around.into_iter().for_each(|gap| self.open(gap));
        if self.gaps.len() > MOST_GAPS {
            self.fold();
        }
    }

    /// Adds another's work. That is exact unless both have folded gaps, of which one's are lost.
    pub(super) fn merge(&mut self, mut other: Self) {
        if other.folded.len() > self.folded.len() {
            std::mem::swap(self, &mut other);
        }
        if let Some(Range { mut start, end }) = other.span {
            for (gap_start, gap_end) in other.gaps {
                self.add(start..gap_start);
                start = gap_end;
            }
            self.add(start..end);
        }
    }

    /// Has the span end at `end`, unless it begins after that. Returns whether it does.
    pub(super) fn end_at(&mut self, end: u64) -> bool {
        if self.span.as_ref().is_none_or(|span| span.start >= end) {
            return false;
        }
        self.add(end..end);
        self.gaps.split_off(&end);
        if let Some(mut last) = self.gaps.last_entry() {
            last.insert(end.min(*last.get()));
        }
        self.folded.retain(|(stretch, _)| stretch.start < end);
        self.span.iter_mut().for_each(|span| span.end = end);
        true
    }

    pub(super) fn end(&self) -> Option<u64> {
        self.span.as_ref().map(|span| span.end)
    }

    fn open(&mut self, gap: Range<u64>) {
        if !gap.is_empty() {
            self.gaps.insert(gap.start, gap.end);
        }
    }

    fn fill(&mut self, work: &Range<u64>) {
        while let Some((&start, &end)) = self.gaps.range(..work.end).next_back()
            && end > work.start
        {
            self.gaps.remove(&start);
            self.open(start..work.start);
            self.open(work.end..end);
        }
        // This is exact for the stretches that it covers whole, as a persistent kernel does.
        for (stretch, idle) in self
            .folded
            .iter_mut()
            .rev()
            .take_while(|it| it.0.end > work.start)
        {
            let covered = work
                .end
                .min(stretch.end)
                .saturating_sub(work.start.max(stretch.start));
            let length = stretch.end - stretch.start;
            *idle -= (u128::from(*idle) * u128::from(covered) / u128::from(length)) as u64;
        }
    }

    fn fold(&mut self) {
        let mut old = Vec::from_iter((0..MOST_GAPS / 2).map_while(|_| self.gaps.pop_first()));
        let stretch = self.folded.last().map_or(old[0].0, |it| it.0.end)..old[old.len() - 1].1;
        old.select_nth_unstable_by_key(LONGEST, |(start, end)| Reverse(end - start));
        self.gaps.extend(old.drain(..LONGEST));
        let idle = old.iter().map(|(start, end)| end - start).sum();
        match self.folded.last_mut() {
            Some((_, last)) if stretch.is_empty() => *last += idle,
            _ => self.folded.push((stretch, idle)),
        }
    }

    /// The time from the first work to the last, and how much of it was busy.
    pub(super) fn times(&self) -> Option<(u64, u64)> {
        let span = self.span.as_ref().map(|span| span.end - span.start)?;
        let gaps = self.gaps.iter().map(|(start, end)| end - start);
        let idle = gaps.chain(self.folded.iter().map(|it| it.1));
        Some((span, idle.fold(span, u64::saturating_sub)))
    }

    pub(super) fn longest_gaps(&self) -> Vec<Range<u64>> {
        let mut gaps = Vec::from_iter(self.gaps.iter().map(|(&start, &end)| start..end));
        let key = |gap: &Range<u64>| (Reverse(gap.end - gap.start), gap.start);
        if gaps.len() > LONGEST {
            gaps.select_nth_unstable_by_key(LONGEST, key);
            gaps.truncate(LONGEST);
        }
        gaps.sort_by_key(key);
        gaps
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn work_in_any_order_gives_the_union(work in vec((0..500_u64, 1..30_u64), 1..60)) {
            let (mut busy, mut cells) = (<Busy>::default(), [false; 530]);
            for &(start, length) in &work {
                busy.add(start..start + length);
                cells[start as usize..][..length as usize].fill(true);
            }
            let runs = Vec::from_iter(cells.chunk_by(|a, b| a == b));
            let inner = runs[1..runs.len() - 1].iter().filter(|run| !run[0]);
            let mut gaps = Vec::from_iter(inner.map(|run| run.len() as u64));
            let used = cells.iter().filter(|&&cell| cell).count() as u64;
            prop_assert_eq!(busy.times(), Some((used + gaps.iter().sum::<u64>(), used)));
            gaps.sort_by_key(|&length| Reverse(length));
            gaps.truncate(LONGEST);
            let longest = busy.longest_gaps().into_iter().map(|it| it.end - it.start);
            prop_assert_eq!(Vec::from_iter(longest), gaps);
        }
    }

    #[test]
    fn the_end_of_a_window_cuts_work_and_gaps_or_adds_a_gap() {
        let ended_at = |end| {
            let mut busy = <Busy>::default();
            [10..20, 30..40].into_iter().for_each(|work| busy.add(work));
            (busy.end_at(end), busy.times().unwrap())
        };
        let expected = [
            (false, (30, 20)),
            (true, (5, 5)),
            (true, (15, 10)),
            (true, (40, 20)),
        ];
        assert_eq!([5, 15, 25, 50].map(ended_at), expected);
    }

    #[test]
    fn folding_keeps_the_sum_and_the_longest_and_heeds_late_work() {
        let mut busy = Busy::<32>::default();
        busy.add(0..1);
        (100..1100).for_each(|index| busy.add(index * 10..index * 10 + 4));
        assert!(busy.gaps.len() <= 32);
        assert_eq!(
            (busy.times(), busy.longest_gaps()[0].clone()),
            (Some((10_994, 4001)), 1..1000)
        );
        busy.add(0..10_994);
        assert_eq!(
            (busy.times(), busy.longest_gaps()),
            (Some((10_994, 10_994)), vec![])
        );
    }
}
