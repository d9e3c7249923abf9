//! What the threads that launch one process's work on a GPU are doing at each moment.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::absences::Absences;
use super::backlog::Backlog;
use super::pace::Pace;
use super::shares::Shares;
use crate::analysis::host::{Action, Caller, Cursor, Entry, Log};
use crate::analysis::line_sums::LineId;
use crate::analysis::spans::overlap;
use crate::summary::Cause;
use crate::summary::ledger::{Class, Count, Ledger};

/// A thread that waits without a call of CUDA's is woken by other threads, and is launching again
/// within this range of times.
pub(super) const WAKING: Range<u64> = 100_000..1_000_000;

/// A host returns from a wait, uses its result and launches again within this time.
const RESTART: u64 = 50_000;

/// A wait for a GPU that is idle already costs only what a framework takes to make a call.
const DISPATCH: u64 = 10_000;

#[derive(Default)]
pub(super) struct Launchers {
    pub(super) cursor: Cursor,
    pub(super) threads: FxHashSet<u32>,
    pub(super) backlog: Backlog,
    /// Whether launches wait for their kernels.
    pub(super) launches_block: bool,
    /// How much of the time between calls is due to a wait in the gap in hand.
    pub(super) after_wait: u64,
    /// The line that the host was last seen to wait at.
    pub(super) wait_line: Option<LineId>,
    /// The call that ends the gap in hand.
    pub(super) next: Option<Caller>,
    absences: Absences,
    /// The latest call: its end, its line, what time in it counts as, and what it did.
    busy_until: u64,
    line: Option<LineId>,
    current: Cause,
    action: Option<Action>,
    /// Whether the call before it allocated or freed.
    follows_allocation: bool,
    is_capturing: bool,
    /// When the latest blocking copy ran.
    copy: Range<u64>,
    pace: Pace,
}

impl Launchers {
    /// Reads the calls that start before the end of `idle`, and shares that out among them.
    pub(super) fn follow(
        &mut self,
        idle: Range<u64>,
        log: &Log,
        ledger: &mut Ledger,
        shares: &mut Shares,
    ) {
        self.in_call(0..self.busy_until, &idle, shares);
        for call in log.read(&mut self.cursor, idle.end) {
            let Some(cause) = self.cause_of(call, log) else {
                continue;
            };
            let outside = call.start.saturating_sub(self.busy_until);
            let caller = Caller::new(call.thread, call.line);
            self.outside_cuda(call.start, caller, &idle, log, ledger, shares);
            if let Some(caller) = caller {
                self.absences.add_call(caller, call.start);
            }
            self.count(call, outside, ledger);
            if let Action::Capture | Action::Load = call.action {
                self.is_capturing = call.action == Action::Capture;
            }
            if let (Cause::Copies, Action::Copy { .. }) = (cause, call.action) {
                self.copy = log.transfer(call).map_or(0..0, |it| it.start..it.end);
            }
            // Where threads' calls overlap, the first has the time.
            let own = call.start.max(self.busy_until)..call.end;
            if own.start > own.end {
                continue;
            }
            self.follows_allocation = self.current == Cause::Allocation;
            (self.busy_until, self.current) = (own.end, cause);
            (self.action, self.line) = (Some(call.action), call.line);
            if cause == Cause::Synchronization {
                self.wait_line = call.line.or(self.wait_line);
            }
            if cause == Cause::Synchronization && own.end - own.start > RESTART {
                self.backlog.keep_only(cause);
            }
            // Without the copy, the GPU would not have had its time to spend either.
            self.backlog.add(
                cause,
                call.line,
                own.end - own.start - overlap(&own, &self.copy),
            );
            self.in_call(own, &idle, shares);
        }
        self.outside_cuda(idle.end, self.next, &idle, log, ledger, shares);
    }

    /// What time in `call` counts as, unless that has no bearing on the launches.
    fn cause_of(&self, call: &Entry, log: &Log) -> Option<Cause> {
        Some(match call.action {
            Action::StepStart { .. } | Action::StepEnd | Action::RangeStart => return None,
            // A graph is uploaded by its first launch.
            Action::Launch if self.is_capturing || self.action == Some(Action::Load) => {
                Cause::Loading
            }
            Action::Launch if self.launches_block => Cause::Synchronization,
            Action::Launch | Action::Callback => Cause::Launches,
            Action::Copy { is_async } => {
                match log.transfer(call).map(|it| (it.class, it.is_pageable)) {
                    Some((Class::PageableCopy | Class::PinnedCopy, _)) => Cause::Copies,
                    Some((Class::Readback, is_pageable)) if is_pageable || !is_async => {
                        Cause::Synchronization
                    }
                    _ => Cause::Launches,
                }
            }
            _ if !self.threads.contains(&call.thread) => return None,
            Action::Wait if self.current == Cause::Copies => Cause::Copies,
            Action::Wait => Cause::Synchronization,
            Action::Allocate | Action::Free => Cause::Allocation,
            Action::Capture | Action::Load => Cause::Loading,
        })
    }

    fn count(&mut self, call: &Entry, outside: u64, ledger: &mut Ledger) {
        ledger[Count::Allocations] +=
            u64::from(matches!(call.action, Action::Allocate | Action::Free));
        self.pace.add_outside(outside);
        let is_launch = matches!(call.action, Action::Launch | Action::Copy { .. });
        if is_launch {
            self.backlog.count_launch();
        }
        if is_launch || call.action == Action::Wait {
            self.pace.count_call();
        }
    }

    fn in_call(&mut self, call: Range<u64>, idle: &Range<u64>, shares: &mut Shares) {
        let time = overlap(&call, idle);
        let is_wait = self.current == Cause::Synchronization;
        // A pool gives its memory back in the next wait, which then outlasts the GPU's work.
        let is_freeing = is_wait && self.follows_allocation && time > RESTART;
        let cause = if is_freeing {
            Cause::Allocation
        } else {
            self.current
        };
        shares.add(cause, self.line, time);
        if time > 0 && is_wait && !self.launches_block {
            let has_drained_queue = call.start <= idle.start;
            let cost = if has_drained_queue { RESTART } else { DISPATCH };
            self.after_wait = self.after_wait.max(cost);
        }
        self.backlog.take(self.current, time);
    }

    /// The time from the latest call up to `end`, when `next` is made.
    fn outside_cuda(
        &mut self,
        end: u64,
        next: Option<Caller>,
        idle: &Range<u64>,
        log: &Log,
        ledger: &mut Ledger,
        shares: &mut Shares,
    ) {
        let away = self.busy_until..end;
        let time @ 1.. = overlap(&away, idle) else {
            return;
        };
        // JAX waits so: it has the GPU call it back, and sleeps until then.
        let has_outwaited_gpu = idle.start.saturating_sub(away.start) >= WAKING.start;
        let has_asked_for_callback = self.action == Some(Action::Callback);
        let cause = if has_asked_for_callback && has_outwaited_gpu && WAKING.contains(&time) {
            ledger[Count::Waits] += 1;
            Cause::Synchronization
        } else if away.end - away.start >= self.pace.shortest_absence() {
            Cause::HostWork
        } else if self.is_capturing {
            Cause::Loading
        } else {
            Cause::Launches
        };
        if let Cause::Loading | Cause::Launches = cause {
            return shares.add(cause, next.map(|it| it.line), time);
        }
        let part = away.start.max(idle.start)..away.end.min(idle.end);
        let each = |line, time| shares.add(cause, line, time);
        self.absences.share_out(part, end, next, &log.samples, each);
    }

    /// The line that a thread waits at during `span`, if it makes no call of CUDA's to do that.
    pub(super) fn note_unseen_wait(&mut self, span: Range<u64>, log: &Log) {
        let (mut longest, end) = ((0, None), span.end);
        let each = |line, time| longest = longest.max((time, line));
        self.absences.share_out(span, end, None, &log.samples, each);
        self.wait_line = longest.1.or(self.wait_line);
    }
}
