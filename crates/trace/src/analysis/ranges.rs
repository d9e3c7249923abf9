//! The GPU time of one thread's NVTX ranges: that of the work that was launched inside each.
//!
//! Threads' records arrive out of step, so launches and ranges wait for each other a while.

use std::collections::BTreeMap;
use std::ops::Range;

use super::tally::Tally;

/// For how long they wait, in the trace's nanoseconds. Threads are a flush or two apart.
const REORDER_HORIZON: u64 = 4_000_000_000;

/// Fewer than this are not worth settling before the end.
const BATCH: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Ranges {
    /// When each launch was made, and for how long its work ran.
    launches: Vec<(u64, u64)>,
    /// Each with the place of its total.
    closed: Vec<(Range<u64>, usize)>,
    /// The ranges that have been announced and have not ended, by their start and place. Each has
    /// its count and its time so far, which goes to no total until it is known whether it is cut.
    open: BTreeMap<(u64, usize), (u64, u64)>,
    latest: u64,
    /// How many launches and ranges were left when they were last settled.
    left: usize,
}

impl Ranges {
    pub(super) fn launch(&mut self, time: u64, gpu_time: u64, tally: &mut Tally) {
        self.launches.push((time, gpu_time));
        self.advance(time, tally);
    }

    pub(super) fn open(&mut self, start: u64, place: usize) {
        self.open.entry((start, place)).or_default().0 += 1;
    }

    pub(super) fn close(
        &mut self,
        range: Range<u64>,
        place: usize,
        is_cut: bool,
        tally: &mut Tally,
    ) {
        let key = (range.start, place);
        let (count, time) = self.open.remove(&key).unwrap_or_default();
        if count > 1 {
            self.open.insert(key, (count - 1, time));
        }
        let place = if is_cut {
            tally.cut_place(place)
        } else {
            place
        };
        tally.add(place, 1, time, None);
        self.closed.push((range.clone(), place));
        self.advance(range.end, tally);
    }

    pub(super) fn finish(mut self, tally: &mut Tally) {
        self.settle(u64::MAX, tally);
        for ((_, place), (count, time)) in self.open {
            tally.add(place, count, time.saturating_mul(count), None);
        }
    }

    fn advance(&mut self, time: u64, tally: &mut Tally) {
        self.latest = self.latest.max(time);
        if self.launches.len() + self.closed.len() > self.left + BATCH.max(self.left / 2) {
            self.settle(self.latest.saturating_sub(REORDER_HORIZON), tally);
        }
    }

    /// Credits the launches before `limit` to their ranges, and forgets them.
    fn settle(&mut self, limit: u64, tally: &mut Tally) {
        // They are nearly in order, which this sort is quick at.
        self.launches.sort_by_key(|launch| launch.0);
        let count = self.launches.partition_point(|launch| launch.0 < limit);
        let (old, mut sum) = (&mut self.launches[..count], 0_u64);
        for (_, gpu_time) in &mut *old {
            sum = sum.saturating_add(*gpu_time);
            *gpu_time = sum;
        }
        let before = |time| {
            old[..old.partition_point(|launch| launch.0 < time)]
                .last()
                .map_or(0, |it| it.1)
        };
        for (range, place) in self.closed.iter().filter(|it| it.0.start < limit) {
            tally.add(*place, 0, before(range.end) - before(range.start), None);
        }
        for (&(start, _), (_, time)) in &mut self.open {
            *time = time.saturating_add(sum - before(start));
        }
        self.launches.drain(..count);
        self.closed.retain(|(range, _)| range.end > limit);
        self.left = self.launches.len() + self.closed.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_is_exact_in_bounded_memory() {
        const STEP: u64 = 1_000_000;
        let (mut ranges, mut tally) = (Ranges::default(), Tally::default());
        let [epoch, step, cut] = ["epoch", "step", "cut"].map(|name| tally.place(&name.into()));
        ranges.open(5 * STEP, epoch);
        for start in (0..200_000).map(|index| index * STEP) {
            if start == 150_000 * STEP {
                ranges.open(start, cut);
            }
            ranges.launch(start + 10, 3, &mut tally);
            ranges.close(start + 5..start + 20, step, false, &mut tally);
            ranges.launch(start + 30, 4, &mut tally);
            assert!(ranges.launches.len() < 2 * BATCH);
        }
        ranges.close(5 * STEP..199_999 * STEP, epoch, false, &mut tally);
        ranges.finish(&mut tally);
        let totals = Vec::from_iter(tally.finish().into_iter().map(|it| (it.count, it.time_ns)));
        assert_eq!(
            totals,
            [(1, 7 * 199_994), (200_000, 600_000), (1, 7 * 50_000)]
        );
    }
}
