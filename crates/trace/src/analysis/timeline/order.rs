//! Holding work back until it can be put in order.

use std::mem;

use rustc_hash::FxHashMap;

use super::causes::Gap;
use super::drawing::Slices;
use super::late::{Extent, Late};
use super::launches::Block;
use super::outcome::Outcome;
use super::sweep::Sweep;
use super::work::Piece;
use crate::analysis::host::{Action, Log};
use crate::analysis::steps::{Ending, Launch, WorkSums};
use crate::summary::ledger::Class;

/// Work waits until some that starts this much later has come, or this many pieces have. Threads'
/// records are a flush or two apart, and the end of a trace has all that waits still to do.
const HORIZON: u64 = 2_000_000_000;
const MOST_WAITING: usize = 1 << 19;

/// The pieces that are searched for steps at a time. It needs three steps to find them.
const BLOCK: usize = 1 << 17;

/// By process.
pub(crate) type Logs = FxHashMap<u32, Log>;

#[derive(Default)]
pub(crate) struct Timeline {
    waiting: Vec<Piece>,
    /// How many were left when they were last settled, and the start of the last that was.
    left: usize,
    settled: u64,
    /// The processes that have had work on it.
    processes: Vec<u32>,
    block: Block,
    sweep: Sweep,
    late: Late,
    work: WorkSums,
}

impl Timeline {
    pub(crate) fn new(is_drawn: bool) -> Self {
        let mut timeline = Self::default();
        timeline.sweep.drawing.is_on = is_drawn;
        timeline
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.processes.is_empty()
    }

    /// Returns whether it is time to [settle](Self::settle).
    pub(crate) fn add(&mut self, piece: Piece) -> bool {
        if let Err(at) = self.processes.binary_search(&piece.process) {
            self.processes.insert(at, piece.process);
        }
        self.work.add(piece.name.0 as usize, piece.sums());
        self.hold(piece);
        self.waiting.len() >= self.left + BLOCK
    }

    fn hold(&mut self, mut piece: Piece) {
        if piece.start < self.settled {
            let span = piece.start..piece.end.min(self.settled);
            let time = span.end - span.start;
            self.late.add(
                piece.class,
                Extent {
                    span,
                    time,
                    end: piece.end,
                },
            );
            piece.start = self.settled;
        }
        self.waiting
            .extend((piece.start <= piece.end).then_some(piece));
    }

    /// Adds the work of another device that has turned out to be the same GPU.
    pub(crate) fn merge(&mut self, mut other: Self) {
        if other.settled > self.settled {
            mem::swap(self, &mut other);
        }
        let unswept = other.block.work.iter().map(|it| it.piece);
        unswept
            .chain(other.waiting)
            .for_each(|piece| self.hold(piece));
        if let Some(span) = other.sweep.span {
            let ledger = other.sweep.ledger;
            for class in Class::ALL.into_iter().filter(|&it| ledger[it] > 0) {
                self.late.add(
                    class,
                    Extent {
                        span: span.clone(),
                        time: ledger[class],
                        end: span.end,
                    },
                );
            }
        }
        self.late.merge(other.late);
        self.work.merge(&other.work);
        self.processes.extend(other.processes);
        self.processes.sort_unstable();
        self.processes.dedup();
    }

    /// Accounts for the work that nothing can come before any more.
    pub(crate) fn settle(&mut self, logs: &mut Logs) {
        self.sort(logs);
        let latest = self.waiting.last().map_or(0, |it| it.start);
        let old = self
            .waiting
            .partition_point(|it| it.start < latest.saturating_sub(HORIZON));
        self.take(
            old.max(self.waiting.len().saturating_sub(MOST_WAITING)),
            logs,
        );
    }

    /// The time from which it still needs the log of `process`, if it does.
    pub(crate) fn needs(&self, process: u32) -> Option<u64> {
        self.processes.binary_search(&process).ok()?;
        let for_launches = self
            .block
            .cursors()
            .find(|it| it.0 == process)
            .map(|it| it.1.time);
        let for_gaps = self
            .sweep
            .causes
            .get(&process)
            .map(|it| it.launchers.cursor.time);
        // Work may be run in another order than it was launched in.
        Some(
            for_launches
                .min(for_gaps)
                .unwrap_or(0)
                .saturating_sub(HORIZON),
        )
    }

    pub(crate) fn processes(&self) -> &[u32] {
        &self.processes
    }

    pub(crate) fn take_slices(&mut self) -> Slices {
        mem::take(&mut self.sweep.drawing.slices)
    }

    fn sort(&mut self, logs: &mut Logs) {
        // They are nearly in order, which this sort is quick at.
        self.waiting.sort_by_key(Piece::order);
        self.processes
            .iter()
            .for_each(|it| logs.entry(*it).or_default().sort());
    }

    fn take(&mut self, count: usize, logs: &mut Logs) {
        let mut waiting = mem::take(&mut self.waiting);
        for piece in waiting.drain(..count) {
            self.settled = piece.start;
            self.block
                .add(piece, logs.entry(piece.process).or_default());
            if self.block.work.len() == BLOCK {
                self.search_block(logs);
            }
        }
        (self.left, self.waiting) = (waiting.len(), waiting);
    }

    /// Searches the block for steps, and sweeps as much of it as that allows.
    pub(crate) fn search_block(&mut self, logs: &mut Logs) {
        let launches = self.sweep.phases.survey(&self.block.launches, None);
        // However the work is spread over the launches, each search pays for some.
        let quarter = &self.block.work[..self.block.work.len() / 4];
        let least = quarter.iter().filter(|it| it.is_first).count();
        self.sweep_block(launches.max(least), logs);
    }

    /// Sweeps the work that comes before the launch of this index.
    fn sweep_block(&mut self, count: usize, logs: &mut Logs) {
        let (mut launches, mut swept) = (self.block.launches[..count].iter().enumerate(), 0);
        for work in &self.block.work {
            let launch = work.is_first.then(|| launches.next());
            if let Some(None) = launch {
                break;
            }
            self.sweep.add(
                work,
                launch.flatten(),
                logs.entry(work.piece.process).or_default(),
            );
            swept += 1;
        }
        self.block.remove_first(swept, count);
    }

    /// `stop` is the end of a window that the program outlasted. Work that was launched after that
    /// has no records, so no later time is judged. Nor is the time up to it, if work `is_missing`.
    pub(crate) fn finish(
        mut self,
        stop: Option<u64>,
        is_missing: bool,
        has_calls: bool,
        logs: &mut Logs,
    ) -> Option<(Outcome, Slices)> {
        let is_mid_run = stop.is_some();
        self.sort(logs);
        let swept = self.sweep.span.clone().map(|it| it.start..self.sweep.end);
        let unswept = self
            .block
            .work
            .iter()
            .map(|it| &it.piece)
            .chain(&self.waiting);
        let all = swept.into_iter().chain(unswept.map(|it| it.start..it.end));
        let extent = all.reduce(|all, it| all.start..all.end.max(it.end))?;
        let stop = stop.filter(|&stop| {
            extent.start.max(self.settled) < stop && (!is_missing || extent.end > stop)
        });
        let limit = stop.unwrap_or(u64::MAX);
        let inside = self
            .waiting
            .partition_point(|it| stop.is_none() || it.start < limit);
        self.take(inside, logs);

        let ending = Ending {
            is_mid_run,
            is_clipped: extent.end > limit,
            ended_steps: self.ended_steps(logs),
        };
        let count = self.sweep.phases.survey(&self.block.launches, Some(ending));
        self.sweep_block(count, logs);
        self.sweep.run_until(limit, Some(count));
        if let Some(stop) = stop {
            let log = logs.entry(self.sweep.process).or_default();
            let gap = Gap {
                launched: has_calls.then_some(stop),
                ..Gap::default()
            };
            self.sweep.idle_until(stop, &gap, log);
        }
        self.sweep.drawing.finish();
        let slices = self.take_slices();
        let outcome = Outcome::of(
            self.sweep,
            &self.late,
            stop.is_some(),
            self.work,
            self.processes,
        )?;
        Some((outcome, slices))
    }

    fn ended_steps(&self, logs: &mut Logs) -> u32 {
        let mut bits = 0;
        for (process, mut cursor) in self.block.cursors() {
            let rest = logs
                .entry(process)
                .or_default()
                .read(&mut cursor, u64::MAX)
                .iter();
            let ends = rest.filter(|it| it.action == Action::StepEnd);
            ends.for_each(|it| bits |= Launch::step_bit(it.tag));
        }
        bits
    }
}
