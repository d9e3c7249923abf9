//! The latest launches, in the order of their correlation ids.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

/// Of launches and nodes together. It is under a power of two, where a queue's memory doubles.
const MOST_VALUES: usize = 250_000;

/// Ids wrap round, so those that are much further apart than this have no order.
const WIDEST_SPAN: u32 = 1 << 30;

pub(super) struct Launch<T> {
    pub(super) correlation: u32,
    pub(super) value: Option<T>,
    pub(super) nodes: Option<Nodes<T>>,
}

/// Those of a graph as it was launched. Its records come later, when it may have been updated.
pub(super) struct Nodes<T> {
    pub(super) values: Arc<FxHashMap<u64, T>>,
    /// Whether no earlier launch shares them.
    pub(super) are_new: bool,
}

pub(super) struct Launches<T> {
    all: VecDeque<Launch<T>>,
    values: usize,
}

impl<T> Default for Launches<T> {
    fn default() -> Self {
        Self {
            all: VecDeque::new(),
            values: 0,
        }
    }
}

impl<T> Launch<T> {
    fn offset_from(&self, correlation: u32) -> i32 {
        self.correlation.wrapping_sub(correlation).cast_signed()
    }

    fn is_before(&self, correlation: u32) -> bool {
        self.offset_from(correlation) < 0
    }

    fn values(&self) -> usize {
        let new = self.nodes.as_ref().filter(|it| it.are_new);
        1 + new.map_or(0, |it| it.values.len().min(MOST_VALUES / 16))
    }
}

impl<T> Launches<T> {
    /// The driver's calls inside one of the runtime's have its id, and the first of them counts.
    #[inline]
    pub(super) fn add(&mut self, launch: Launch<T>) {
        let is_stale =
            |it: &Launch<T>| it.offset_from(launch.correlation).unsigned_abs() > WIDEST_SPAN;
        while self.all.front().is_some_and(is_stale) {
            self.remove(VecDeque::pop_front);
        }
        while self.all.back().is_some_and(is_stale) {
            self.remove(VecDeque::pop_back);
        }
        // Only another thread's latest can be later.
        let later = self.all.iter().rev();
        let later = later.take_while(|it| !it.is_before(launch.correlation));
        let place = self.all.len() - later.count();
        match self.all.get_mut(place) {
            Some(same) if same.correlation == launch.correlation => {
                self.values -= same.values();
                same.value = same.value.take().or(launch.value);
                same.nodes = same.nodes.take().or(launch.nodes);
                self.values += same.values();
            }
            _ => {
                self.values += launch.values();
                self.all.insert(place, launch);
            }
        }
        while self.values > MOST_VALUES {
            self.remove(VecDeque::pop_front);
        }
    }

    fn remove(&mut self, pop: fn(&mut VecDeque<Launch<T>>) -> Option<Launch<T>>) {
        self.values -= pop(&mut self.all).map_or(0, |it| it.values());
    }

    /// Leaves `other` empty.
    pub(super) fn append(&mut self, other: &mut Self) {
        other.values = 0;
        other.all.drain(..).for_each(|launch| self.add(launch));
    }

    pub(super) fn place_of(&self, correlation: u32) -> Option<usize> {
        let place = self.all.partition_point(|it| it.is_before(correlation));
        (self.get(place)?.correlation == correlation).then_some(place)
    }

    pub(super) fn get(&self, place: usize) -> Option<&Launch<T>> {
        self.all.get(place)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_are_found_out_of_order_and_across_the_wrap() {
        let (mut launches, first) = (Launches::default(), u32::MAX - 300_000);
        for number in 0..400_000 {
            let correlation = first.wrapping_add(number ^ 1);
            launches.add(Launch {
                correlation,
                value: Some(number ^ 1),
                nodes: None,
            });
        }
        let value = |number| {
            launches
                .get(launches.place_of(first.wrapping_add(number))?)?
                .value
        };
        assert!((400_000 - MOST_VALUES as u32..400_000).all(|it| value(it) == Some(it)));
        assert_eq!([value(0), value(400_000)], [None; 2]);
    }

    #[test]
    fn launches_that_are_rare_among_calls_are_found_after_many_wraps() {
        for gap in [1_000_003_u32, 1 << 30, 3 << 30 | 1] {
            let mut launches = Launches::default();
            for number in 0..20_000 {
                let correlation = gap.wrapping_mul(number);
                launches.add(Launch {
                    correlation,
                    value: Some(number),
                    nodes: None,
                });
                let found = launches
                    .place_of(correlation)
                    .and_then(|it| launches.get(it)?.value);
                assert_eq!(found, Some(number), "{gap}");
            }
        }
    }
}
