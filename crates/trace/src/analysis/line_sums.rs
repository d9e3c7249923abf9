//! Sums of time by line of Python.

use std::num::NonZeroU32;

use rustc_hash::FxHashMap;

use crate::summary::ledger::{Ledger, scale};
use crate::summary::{Cause, Cost, add};

/// A line's number in one analysis.
pub(crate) type LineId = NonZeroU32;

#[derive(Clone, Default)]
pub(crate) struct LineSums(pub(super) FxHashMap<(LineId, Cost), u64>);

impl LineSums {
    pub(super) fn add(&mut self, line: LineId, cost: Cost, time: u64) {
        add(self.0.entry((line, cost)).or_default(), time);
    }

    /// Leaves `other` empty.
    pub(super) fn append(&mut self, other: &mut Self) {
        // Draining takes as long as the map has room, and most steps are short.
        if !other.0.is_empty() {
            let room = 2 * other.0.len();
            (other.0.drain()).for_each(|((line, cost), time)| self.add(line, cost, time));
            other.0.shrink_to(room);
        }
    }

    /// Takes back the idle time that work which came late has turned out to cover.
    pub(super) fn limit_to(&mut self, ledger: &Ledger) {
        for cause in Cause::ALL {
            let is_it = |it: &(LineId, Cost)| it.1 == Cost::Idle(cause);
            let times = self.0.iter().filter(|it| is_it(it.0)).map(|it| *it.1);
            let all = times.fold(0, u64::saturating_add);
            for (_, time) in self.0.iter_mut().filter(|it| is_it(it.0)) {
                *time = scale(*time, ledger[cause].min(all), all);
            }
        }
        self.0.retain(|_, time| *time > 0);
    }
}
