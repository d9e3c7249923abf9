//! Putting the summaries of several traces together.

use std::mem;

use super::findings::judge;
use crate::summary::{Line, StackTotal, Summary, Total, Trace};

impl Summary {
    /// Adds another's traces, such as from another node of the job. If they are all here already,
    /// nothing is added. The findings are then those of the whole.
    pub fn merge(&mut self, other: Self) {
        self.add(other);
        judge(self);
    }

    fn add(&mut self, other: Self) {
        if self.covers(&other) {
            return;
        }
        self.traces.extend(other.traces);
        for (own, theirs) in [
            (&mut self.kernels, other.kernels),
            (&mut self.copies, other.copies),
            (&mut self.calls, other.calls),
            (&mut self.ranges, other.ranges),
            (&mut self.cut_ranges, other.cut_ranges),
        ] {
            *own = Total::merge(own.drain(..).chain(theirs));
        }
        self.lines = Line::merge(self.lines.drain(..).chain(other.lines));
        self.stacks = StackTotal::merge(self.stacks.drain(..).chain(other.stacks));
        self.lost.add(other.lost);
    }

    /// Merges summaries of one trace each, as [`read_each`](Self::read_each) gives them.
    ///
    /// Of two copies of one run, the whole one or else the longer counts. `on_copy` is told of the
    /// one that is left out, and of the one that is kept.
    pub fn merge_all(
        runs: impl IntoIterator<Item = Self>,
        on_copy: impl FnMut(&Trace, &Trace),
    ) -> Self {
        let mut all = Self::default();
        Self::without_copies(runs, on_copy)
            .into_iter()
            .for_each(|run| all.add(run));
        judge(&mut all);
        all
    }

    pub(crate) fn without_copies(
        runs: impl IntoIterator<Item = Self>,
        mut on_copy: impl FnMut(&Trace, &Trace),
    ) -> Vec<Self> {
        let extent = |run: &Self| {
            run.traces
                .first()
                .map(|it| (!it.is_truncated, it.duration_ns))
        };
        let mut distinct = Vec::<Self>::new();
        for mut run in runs {
            let Some(kept) = distinct
                .iter_mut()
                .find(|it| it.covers(&run) && run.covers(it))
            else {
                distinct.push(run);
                continue;
            };
            if extent(&run) > extent(kept) {
                mem::swap(kept, &mut run);
            }
            on_copy(&run.traces[0], &kept.traces[0]);
        }
        distinct
    }

    fn covers(&self, other: &Self) -> bool {
        let is_here = |other: &Trace| self.traces.iter().any(|own| own.is_same_run(other));
        !other.traces.is_empty() && other.traces.iter().all(is_here)
    }
}
