//! The lines that a process's threads were seen at, while they were away from CUDA.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::analysis::line_sums::LineId;

/// The most that are kept of a thread, for a GPU which has yet to read them.
const MOST_SAMPLES: usize = 1 << 20;

/// Each thread's, with their times. One holds until the next, or until the thread's next call.
#[derive(Default)]
pub(crate) struct Samples(FxHashMap<u32, Vec<(u64, LineId)>>);

impl Samples {
    pub(crate) fn add(&mut self, thread: u32, time: u64, line: LineId) {
        let own = self.0.entry(thread).or_default();
        own.push((time, line));
        if own.len() > MOST_SAMPLES {
            own.drain(..MOST_SAMPLES / 4);
        }
    }

    pub(super) fn sort(&mut self) {
        (self.0.values_mut()).for_each(|own| own.sort_by_key(|it| it.0));
    }

    /// Keeps the last from before `time`, which may hold beyond it.
    pub(super) fn forget(&mut self, time: u64) {
        for own in self.0.values_mut() {
            own.drain(..own.partition_point(|it| it.0 < time).saturating_sub(1));
        }
    }

    /// The stretches of a thread's absence that reach beyond `from`, each with its line. The first
    /// sample stands for the time before it too.
    pub(crate) fn stretches(
        &self,
        thread: u32,
        absence: Range<u64>,
        from: u64,
    ) -> impl Iterator<Item = (Range<u64>, LineId)> {
        let all = self.0.get(&thread).map_or(&[][..], Vec::as_slice);
        let all = &all[..all.partition_point(|it| it.0 < absence.end)];
        let all = &all[all.partition_point(|it| it.0 < absence.start)..];
        let first = all.partition_point(|it| it.0 <= from).saturating_sub(1);
        (first..all.len()).map(move |at| {
            let start = if at == first { 0 } else { all[at].0 };
            (
                start..all.get(at + 1).map_or(u64::MAX, |it| it.0),
                all[at].1,
            )
        })
    }
}
