//! Adding up the time of work that comes in order.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::causes::{Causes, Gap};
use super::drawing::Drawing;
use super::launches::Traced;
use crate::analysis::host::{Caller, Log};
use crate::analysis::line_sums::LineSums;
use crate::analysis::steps::{Launch, Phases};
use crate::summary::ledger::{Class, Count, Ledger};
use crate::summary::{Cause, Cost, add};

/// How many of the longest gaps a summary lists.
const LONGEST_GAPS: usize = 5;

#[derive(Default)]
pub(super) struct Sweep {
    /// What the ledger is of.
    pub(super) span: Option<Range<u64>>,
    pub(super) ledger: Ledger,
    pub(super) lines: LineSums,
    /// The end of the work so far of each class, and of all.
    ends: [u64; Class::ALL.len()],
    pub(super) end: u64,
    /// Longest first, each with its main cause.
    pub(super) gaps: Vec<(Range<u64>, Cause)>,
    pub(super) causes: FxHashMap<u32, Causes>,
    pub(super) phases: Phases,
    pub(super) drawing: Drawing,
    /// The latest work's process, and whether it was a readback whose wait has no call.
    pub(super) process: u32,
    has_unseen_wait: bool,
    was_small_copy: bool,
}

impl Sweep {
    /// `launch` is there, with its index in the block, if the work is its first.
    pub(super) fn add(&mut self, work: &Traced, launch: Option<(usize, &Launch)>, log: &Log) {
        let piece = &work.piece;
        self.span.get_or_insert(piece.start..piece.start);
        self.run_until(piece.start, launch.map(|it| it.0));
        self.process = piece.process;
        let is_readback = piece.class == Class::Readback;
        let is_small_copy = piece.class == Class::SmallCopy;
        let waits = self.ledger[Count::Waits];
        if let (Some(call), true) = (work.call, work.is_first) {
            self.causes
                .entry(piece.process)
                .or_default()
                .launchers
                .threads
                .insert(call.thread);
        }
        let gap = Gap {
            launched: work.call.map(|it| it.end),
            caller: work.call.and_then(|it| Caller::new(it.thread, it.line)),
            precedes_readback: is_readback,
            is_between_small_copies: self.was_small_copy && is_small_copy,
            launches_block: work.launches_block,
            has_unseen_wait: self.has_unseen_wait || work.is_awaited_unseen,
        };
        self.idle_until(piece.start, &gap, log);
        if let Some((index, launch)) = launch {
            // The gap may have counted it.
            self.ledger[Count::Waits] =
                self.ledger[Count::Waits].max(waits + u64::from(launch.follows_wait));
            let draw = |number, span| self.drawing.step(number, span);
            self.phases.pass(index, launch, &self.ledger, draw);
            self.ledger[Count::Launches] += 1;
            self.ledger[Count::GraphLaunches] += u64::from(launch.symbol.is_graph);
            self.ledger[Count::BlockingLaunches] += u64::from(work.launches_block);
        }
        self.ledger[Count::Pieces] += 1;
        if is_readback {
            self.ledger[Count::Readbacks] += 1;
            add(&mut self.ledger[Count::ReadbackBytes], piece.bytes);
        }
        if is_small_copy {
            self.ledger[Count::SmallCopies] += 1;
            add(&mut self.ledger[Count::SmallCopyBytes], piece.bytes);
        }
        (self.has_unseen_wait, self.was_small_copy) = (work.is_awaited_unseen, is_small_copy);
        let own_end = &mut self.ends[piece.class as usize];
        *own_end = piece.end.max(*own_end);
        self.end = self.end.max(piece.end);
        self.phases.add_work(piece.name.0 as usize, piece.sums());
        if let Some(line) = piece.line {
            let (cost, time) = (Cost::Work(piece.class), piece.end - piece.start);
            self.lines.add(line, cost, time);
            self.phases.add_line(line, cost, time);
        }
    }

    /// Adds the time of the work so far, up to `limit`. `next` is the index of the next launch.
    pub(super) fn run_until(&mut self, limit: u64, next: Option<usize>) {
        let Some(Range { end: position, .. }) = &mut self.span else {
            return;
        };
        let limit = limit.min(self.end);
        for (class, end) in Class::ALL.into_iter().zip(self.ends) {
            if *position >= limit {
                break;
            }
            let time = end.min(limit).saturating_sub(*position);
            self.ledger[class] += time;
            *position += time;
        }
        if let Some(index) = next {
            let draw = |number, span| self.drawing.step(number, span);
            self.phases.end_before(index, *position, &self.ledger, draw);
        }
    }

    /// Adds the gap from the work so far to `end`.
    pub(super) fn idle_until(&mut self, end: u64, gap: &Gap, log: &Log) {
        let Some(Range { end: position, .. }) = &mut self.span else {
            return;
        };
        let span = std::mem::replace(position, end)..end;
        let causes = self.causes.entry(self.process).or_default();
        let shares = causes.explain(span.clone(), gap, log, &mut self.ledger);
        if span.is_empty() {
            return;
        }
        for &(cause, line, time) in &shares.lines {
            self.lines.add(line, Cost::Idle(cause), time);
            self.phases.add_line(line, Cost::Idle(cause), time);
        }
        let mut main = (Cause::Unknown, 0);
        for (cause, time) in Cause::ALL.map(|it| (it, shares[it])) {
            self.ledger[cause] += time;
            if time > main.1 {
                main = (cause, time);
            }
        }
        self.drawing.gap(span.clone(), main.0);
        let length = |gap: &Range<u64>| gap.end - gap.start;
        if (self.gaps.get(LONGEST_GAPS - 1)).is_none_or(|least| length(&span) > length(&least.0)) {
            self.gaps.push((span, main.0));
            self.gaps.sort_by_key(|gap| Reverse(length(&gap.0)));
            self.gaps.truncate(LONGEST_GAPS);
        }
    }
}
