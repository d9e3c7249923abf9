//! Totals by name.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::event::Name;
use crate::summary::{Total, add};

/// A program can give each range a name of its own. Beyond this many, they share one total.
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
        if self.totals.len() >= MOST_NAMES && name != OTHERS {
            return self.place(&OTHERS.into());
        }
        self.places.insert(name.clone(), self.totals.len());
        self.totals.push(Total {
            name: name.to_string(),
            ..Total::default()
        });
        self.totals.len() - 1
    }

    pub(super) fn cut_place(&mut self, place: usize) -> usize {
        *self.cut_places.entry(place).or_insert_with(|| {
            let name = self.totals[place].name.clone();
            self.totals.push(Total {
                name,
                ..Total::default()
            });
            self.totals.len() - 1
        })
    }

    /// Takes the totals of those.
    pub(super) fn take_cut(&mut self) -> Vec<Total> {
        let places = self.cut_places.values();
        let mut cut = Vec::from_iter(places.map(|&place| std::mem::take(&mut self.totals[place])));
        sort(&mut cut);
        cut
    }

    pub(super) fn add(&mut self, place: usize, count: u64, time: u64, bytes: Option<u64>) {
        increase(&mut self.totals[place], count, time, bytes);
    }

    pub(super) fn finish(mut self) -> Vec<Total> {
        self.totals.retain(|total| total.count > 0);
        sort(&mut self.totals);
        self.totals
    }
}

pub(super) fn merge(totals: &mut Vec<Total>, others: Vec<Total>) {
    totals.extend(others);
    totals.sort_by(|a, b| a.name.cmp(&b.name));
    totals.dedup_by(|next, first| {
        let is_same = next.name == first.name;
        if is_same {
            increase(first, next.count, next.time_ns, next.bytes);
        }
        is_same
    });
    sort(totals);
}

fn increase(total: &mut Total, count: u64, time: u64, bytes: Option<u64>) {
    add(&mut total.count, count);
    add(&mut total.time_ns, time);
    if let Some(bytes) = bytes {
        add(total.bytes.get_or_insert(0), bytes);
    }
}

fn sort(totals: &mut [Total]) {
    totals.sort_by(|a, b| (Reverse(a.time_ns), &a.name).cmp(&(Reverse(b.time_ns), &b.name)));
}
