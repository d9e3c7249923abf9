//! Spreading slices over tracks, since Perfetto mangles those that overlap on one.

use std::collections::VecDeque;
use std::ops::Range;

/// The slices that a lane remembers. Only one that is later than this many needs a new lane.
const REMEMBERED_SLICES: usize = 1 << 14;

/// The lanes that are tried, so that thousands of slices at once do not take quadratic time.
const TRIED_LANES: usize = 64;

/// Tracks on which no two slices overlap. Perfetto draws those of one name as one.
#[derive(Default)]
pub(super) struct Lanes {
    lanes: Vec<Lane>,
    /// Where the search goes on, beyond the first lanes.
    cursor: usize,
}

struct Lane {
    track: u64,
    /// In order. Nearly all arrive so.
    slices: VecDeque<Range<u64>>,
    /// What lies before this is forgotten.
    floor: u64,
}

impl Lanes {
    /// The track for a slice, which is from `new_track` if none has room.
    pub(super) fn place(&mut self, times: &Range<u64>, new_track: impl FnOnce() -> u64) -> u64 {
        let count = self.lanes.len();
        let beyond = count.saturating_sub(TRIED_LANES);
        let further =
            (0..beyond.min(TRIED_LANES)).map(|step| TRIED_LANES + (self.cursor + step) % beyond);
        let mut tried = (0..count.min(TRIED_LANES)).chain(further);
        let found = tried.find_map(|index| Some((index, self.lanes[index].room(times)?)));
        let (index, position) = found.unwrap_or_else(|| {
            self.lanes.push(Lane::new(new_track()));
            (count, 0)
        });
        self.cursor = index
            .checked_sub(TRIED_LANES)
            .map_or(self.cursor, |it| it + 1);
        let lane = &mut self.lanes[index];
        lane.slices.insert(position, times.clone());
        if lane.slices.len() > REMEMBERED_SLICES {
            lane.floor = lane.slices.pop_front().map_or(0, |slice| slice.end);
        }
        lane.track
    }

    /// Makes sure that there is a lane.
    pub(super) fn open(&mut self, new_track: impl FnOnce() -> u64) {
        if self.lanes.is_empty() {
            self.lanes.push(Lane::new(new_track()));
        }
    }

    pub(super) fn tracks(&self) -> impl Iterator<Item = u64> {
        self.lanes.iter().map(|lane| lane.track)
    }
}

impl Lane {
    fn new(track: u64) -> Self {
        Self {
            track,
            slices: VecDeque::new(),
            floor: 0,
        }
    }

    /// Where the slice fits, if it does. Events of one moment stay in the file's order. So a slice
    /// may begin as an earlier one ends, but not end as that begins.
    fn room(&self, times: &Range<u64>) -> Option<usize> {
        let is_before = |slice: &Range<u64>| slice.start <= times.end;
        let position = match self.slices.back() {
            Some(last) if is_before(last) => self.slices.len(),
            _ => self.slices.partition_point(is_before),
        };
        let free_from = position
            .checked_sub(1)
            .map_or(self.floor, |it| self.slices[it].end);
        (free_from <= times.start).then_some(position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(slices: impl IntoIterator<Item = Range<u64>>) -> Vec<u64> {
        let (mut lanes, mut tracks) = (Lanes::default(), 0..);
        slices
            .into_iter()
            .map(|times| lanes.place(&times, || tracks.next().unwrap()))
            .collect()
    }

    #[test]
    fn slices_share_a_lane_in_any_order_unless_they_meet() {
        let slices = [20..30, 30..40, 0..5, 25..35, 10..20, 0..100, 7..7, 40..41];
        assert_eq!(places(slices), [0, 0, 0, 1, 1, 2, 0, 0]);
    }

    #[test]
    fn a_slice_from_before_a_lanes_memory_gets_another() {
        let slices = (0..REMEMBERED_SLICES as u64 + 10).map(|index| index * 10..index * 10 + 5);
        assert_eq!(
            places(slices.chain(std::iter::once(12..13))).last(),
            Some(&1)
        );
    }

    #[test]
    fn many_lanes_are_used_again() {
        let waves = (0..3).flat_map(|wave| (0..1000).map(move |_| wave * 10..wave * 10 + 5));
        assert_eq!(places(waves).into_iter().max(), Some(999));
    }
}
