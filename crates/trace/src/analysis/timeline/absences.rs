//! The lines that a host was at while it was away from CUDA.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::analysis::host::{Caller, Samples};
use crate::analysis::line_sums::LineId;
use crate::analysis::spans::overlap;

const MOST_REMEMBERED: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Absences {
    /// Of the calls that have lines: the latest, and when each thread's latest began.
    latest: Option<Caller>,
    called: FxHashMap<u32, u64>,
    /// The line that was last sampled between calls at two lines. A short absence is seldom
    /// sampled, and is taken to be like the last one that was.
    sampled: FxHashMap<[Option<LineId>; 2], LineId>,
}

impl Absences {
    pub(super) fn add_call(&mut self, caller: Caller, start: u64) {
        self.latest = Some(caller);
        self.called.insert(caller.thread, start);
    }

    /// Gives `each` the parts of `idle`, and their lines. The absence ends at `end`, with `next`.
    pub(super) fn share_out(
        &mut self,
        idle: Range<u64>,
        end: u64,
        next: Option<Caller>,
        samples: &Samples,
        mut each: impl FnMut(Option<LineId>, u64),
    ) {
        let between = [self.latest, next].map(|it| it.map(|it| it.line));
        // The GPU waited for the thread that called next.
        for Caller { thread, .. } in next.into_iter().chain(self.latest) {
            let absence = self.called.get(&thread).copied().unwrap_or(0)..end;
            let mut longest = None;
            for (span, line) in samples.stretches(thread, absence, idle.start) {
                let time = overlap(&span, &idle);
                each(Some(line), time);
                longest = longest
                    .filter(|&(most, _)| most >= time)
                    .or(Some((time, line)));
            }
            if let Some((_, line)) = longest {
                if self.sampled.len() == MOST_REMEMBERED {
                    self.sampled.clear();
                }
                self.sampled.insert(between, line);
                return;
            }
        }
        let like = self.sampled.get(&between).copied();
        each(like.or(between[1]).or(between[0]), idle.end - idle.start);
    }
}
