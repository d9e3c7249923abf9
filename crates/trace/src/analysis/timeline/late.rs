//! Work that came after its time had been accounted for, as a persistent kernel does.
//!
//! Only its extent and its sum are kept. That is exact where it covers a stretch whole.

use std::ops::Range;

use crate::summary::add;
use crate::summary::ledger::{Class, Ledger, scale};

#[derive(Default)]
pub(super) struct Late([Option<(Range<u64>, u64)>; Class::ALL.len()]);

impl Late {
    /// Work of `class` ran for `time` of `span`.
    pub(super) fn add(&mut self, class: Class, span: Range<u64>, time: u64) {
        let (all, sum) = self.0[class as usize].get_or_insert((span.clone(), 0));
        *all = all.start.min(span.start)..all.end.max(span.end);
        add(sum, time);
    }

    pub(super) fn merge(&mut self, other: Self) {
        for (class, late) in Class::ALL.into_iter().zip(other.0) {
            late.into_iter()
                .for_each(|(span, time)| self.add(class, span, time));
        }
    }

    /// `span`, with all of it.
    pub(super) fn widen(&self, span: Range<u64>) -> Range<u64> {
        (self.0.iter().flatten()).fold(span, |all, (it, _)| {
            all.start.min(it.start)..all.end.max(it.end)
        })
    }

    /// For how much of `span` each class ran.
    fn during(&self, span: &Range<u64>) -> impl Iterator<Item = (Class, u64)> {
        Class::ALL
            .into_iter()
            .zip(&self.0)
            .filter_map(|(class, late)| {
                let (all, sum) = late.as_ref()?;
                let shared = all
                    .end
                    .min(span.end)
                    .saturating_sub(all.start.max(span.start));
                let length = all.end - all.start;
                Some((class, scale(shared, length.min(*sum), length)))
            })
    }

    /// Adds it to the ledger of `span`.
    pub(super) fn cover(&self, span: &Range<u64>, ledger: &mut Ledger) {
        self.during(span)
            .for_each(|(class, time)| ledger.cover(class, time));
    }

    pub(super) fn fills_most_of(&self, gap: &Range<u64>) -> bool {
        self.during(gap)
            .any(|(_, time)| time > (gap.end - gap.start) / 2)
    }
}
