//! Totals by name.

use rustc_hash::FxHashMap;

use crate::event::Name;
use crate::summary::Total;
use crate::text::without_counters;

/// A program can give each range a name of its own. Beyond this many, those that differ only in
/// counters share a total, and beyond twice as many, all do.
const MOST_NAMES: usize = 100_000;
const OTHERS: &str = "(others)";

#[derive(Default)]
pub(super) struct Tally {
    places: FxHashMap<Name, usize>,
    totals: Vec<Total>,
    /// For the place of a range's name, that of the ranges of the name which a window cuts.
    cut_places: FxHashMap<usize, usize>,
}

impl Tally {
    /// Where the total of `name` is.
    pub(super) fn place(&mut self, name: &Name) -> usize {
        if let Some(&place) = self.places.get(name) {
            return place;
        }
        let mut name = match self.totals.len() {
            ..MOST_NAMES => name.clone(),
            _ => without_counters(name).as_str().into(),
        };
        if self.totals.len() >= 2 * MOST_NAMES && !self.places.contains_key(&name) {
            name = OTHERS.into();
        }
        *self.places.entry(name).or_insert_with_key(|name| {
            self.totals.push(Total::named(name));
            self.totals.len() - 1
        })
    }

    pub(super) fn name(&self, place: usize) -> &str {
        &self.totals[place].name
    }

    /// By their places.
    pub(super) fn totals(&self) -> &[Total] {
        &self.totals
    }

    pub(super) fn totals_mut(&mut self) -> &mut [Total] {
        &mut self.totals
    }

    pub(super) fn cut_place(&mut self, place: usize) -> usize {
        *self.cut_places.entry(place).or_insert_with(|| {
            self.totals.push(Total::named(&self.totals[place].name));
            self.totals.len() - 1
        })
    }

    /// Takes the totals of those.
    pub(super) fn take_cut(&mut self) -> Vec<Total> {
        let places = self.cut_places.values();
        let mut cut = Vec::from_iter(places.map(|&place| std::mem::take(&mut self.totals[place])));
        Total::sort(&mut cut);
        cut
    }

    pub(super) fn add(&mut self, place: usize, count: u64, time: u64, bytes: Option<u64>) {
        self.totals[place].add(count, time, bytes);
    }

    pub(super) fn finish(mut self) -> Vec<Total> {
        self.totals.retain(|total| total.count > 0);
        Total::sort(&mut self.totals);
        self.totals
    }
}

/// What each name of a tally says, so that its text is searched only once.
pub(super) struct Meanings<T>(Vec<Option<T>>);

impl<T> Default for Meanings<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Copy> Meanings<T> {
    pub(super) fn get(&mut self, place: usize, work_out: impl FnOnce() -> T) -> T {
        if self.0.len() <= place {
            self.0.resize(place + 1, None);
        }
        *self.0[place].get_or_insert_with(work_out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_beyond_the_limit_share_a_total_by_what_they_have_in_common() {
        let mut tally = Tally::default();
        for number in 0..MOST_NAMES + 50 {
            let place = tally.place(&format!("add, op_id = {number}").as_str().into());
            tally.add(place, 1, 1, None);
        }
        let first = tally.finish().remove(0);
        assert_eq!((&*first.name, first.count), ("add, op_id = #", 50));
    }
}
