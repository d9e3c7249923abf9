//! Work that came after its time had been accounted for, as a persistent kernel does.
//!
//! Only its extent and its sum are kept. That is exact where it covers a stretch whole.

use std::ops::Range;

use crate::analysis::spans::overlap;
use crate::summary::add;
use crate::summary::ledger::{Class, Ledger, scale};

#[derive(Default)]
pub(super) struct Late([Option<Extent>; Class::ALL.len()]);

/// The late work of one class.
pub(super) struct Extent {
    /// It ran for `time` of `span`.
    pub(super) span: Range<u64>,
    pub(super) time: u64,
    /// It went on until then, and that part was in time.
    pub(super) end: u64,
}

impl Extent {
    fn during(&self, span: &Range<u64>) -> u64 {
        let length = self.span.end - self.span.start;
        scale(overlap(&self.span, span), length.min(self.time), length)
    }
}

impl Late {
    pub(super) fn add(&mut self, class: Class, more: Extent) {
        match &mut self.0[class as usize] {
            Some(all) => {
                all.span = all.span.start.min(more.span.start)..all.span.end.max(more.span.end);
                all.end = all.end.max(more.end);
                add(&mut all.time, more.time);
            }
            none => *none = Some(more),
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        for (class, late) in Class::ALL.into_iter().zip(other.0) {
            late.into_iter().for_each(|it| self.add(class, it));
        }
    }

    /// `span`, with all of it.
    pub(super) fn widen(&self, span: Range<u64>) -> Range<u64> {
        let spans = self.0.iter().flatten().map(|it| &it.span);
        spans.fold(span, |all, it| all.start.min(it.start)..all.end.max(it.end))
    }

    /// Adds it to the ledger of `span`.
    pub(super) fn cover(&self, span: &Range<u64>, ledger: &mut Ledger) {
        for (class, late) in Class::ALL.into_iter().zip(&self.0) {
            if let Some(late) = late {
                let covered = overlap(&(late.span.end..late.end), span);
                ledger.cover(class, late.during(span), span.end - span.start - covered);
            }
        }
    }

    pub(super) fn fills_most_of(&self, gap: &Range<u64>) -> bool {
        self.0
            .iter()
            .flatten()
            .any(|it| it.during(gap) > (gap.end - gap.start) / 2)
    }
}
