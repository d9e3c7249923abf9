//! Why a GPU was idle, from what one process's launching threads were doing.
//!
//! Each moment of a gap goes to the call that was under way, or to the host's absence. A host that
//! has been held up also stays behind afterwards, where it would have been ahead of the GPU. So the
//! time of each blocking call is a backlog, and later launches that come too late use that up.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::backlog::{BLOCKING, Backlog};
use crate::analysis::host::{Action, Cursor, Entry, Log};
use crate::analysis::spans::overlap;
use crate::summary::Cause;
use crate::summary::ledger::{Class, Count, Ledger};

/// Work reaches an idle GPU within this time of its call's end.
const LAUNCH_LATENCY: u64 = 10_000;

/// A GPU starts the next work of its queue within this time, unless something holds that back.
const LONGEST_SCHEDULING: u64 = 50_000;

/// A time between two calls is host work if it is this many times the usual time between launches.
/// It never is below the range, and always is above, since no framework takes so long to dispatch.
const ABSENCE_FACTOR: u64 = 30;
const ABSENCE_LIMITS: Range<u64> = 100_000..1_000_000;

/// A thread that waits without a call of CUDA's is woken by other threads, and is launching again
/// within this range of times.
const WAKING: Range<u64> = 100_000..1_000_000;

/// A host returns from a wait, uses its result and launches again within this time.
const RESTART: u64 = 50_000;

#[derive(Default)]
pub(super) struct Causes {
    pub(super) cursor: Cursor,
    /// The threads that have launched work on this GPU.
    launchers: FxHashSet<u32>,
    /// The end of the latest call, and what time in it counts as.
    busy_until: u64,
    current: Cause,
    has_asked_for_callback: bool,
    /// When the latest blocking copy ran.
    copy: Range<u64>,
    /// Whether some of the gap in hand was spent in a wait.
    has_waited: bool,
    backlog: Backlog,
    /// The time outside CUDA since the latest launch, and its moving average.
    outside: u64,
    usual_outside: u64,
}

/// A gap, which may be empty, and what is known of its ends.
pub(super) struct Gap {
    pub(super) span: Range<u64>,
    /// When the call of the next work ended, if that is known.
    pub(super) launched: Option<u64>,
    pub(super) precedes_readback: bool,
    /// Whether the work before or after is a readback whose wait has no call.
    pub(super) has_unseen_wait: bool,
}

/// The time of one gap, by [`Cause`].
#[derive(Default)]
pub(super) struct Shares(pub(super) [u64; Cause::ALL.len()]);

impl Shares {
    fn of(&mut self, cause: Cause) -> &mut u64 {
        &mut self.0[cause as usize]
    }
}

impl Causes {
    pub(super) fn add_launcher(&mut self, thread: u32) {
        self.launchers.insert(thread);
    }

    /// Reads the log up to the end of `gap`, and explains that. Calls are counted in `ledger`.
    pub(super) fn explain(&mut self, gap: &Gap, log: &Log, ledger: &mut Ledger) -> Shares {
        let (Range { start, end }, mut shares) = (gap.span.clone(), Shares::default());
        let Some(launched) = gap.launched.filter(|_| start >= log.known_from) else {
            self.follow(end..end, log, ledger, &mut shares);
            *shares.of(Cause::Unknown) = end - start;
            return shares;
        };
        let mut queued = launched.saturating_add(LAUNCH_LATENCY).clamp(start, end);
        if queued > start && end - queued <= LONGEST_SCHEDULING {
            queued = end;
        }
        let is_woken_late = gap.has_unseen_wait && end - start < WAKING.end;
        if is_woken_late {
            queued = start;
        }
        self.has_waited = false;
        self.follow(start..queued, log, ledger, &mut shares);
        self.follow(end..end, log, ledger, &mut shares);
        let is_brief = end - queued <= LONGEST_SCHEDULING;
        let cause = match is_brief {
            _ if is_woken_late => Cause::Synchronization,
            true if gap.precedes_readback => Cause::Synchronization,
            true => Cause::Scheduling,
            false => Cause::Dependency,
        };
        *shares.of(cause) += end - queued;
        self.blame_late_launches(gap, &mut shares);
        ledger[Count::Absences] += u64::from(*shares.of(Cause::HostWork) > 0);
        shares
    }

    /// Reads the calls that start before the end of `idle`, and shares that out among them.
    fn follow(&mut self, idle: Range<u64>, log: &Log, ledger: &mut Ledger, shares: &mut Shares) {
        self.in_call(0..self.busy_until, &idle, shares);
        for call in log.read(&mut self.cursor, idle.end) {
            let Some(cause) = self.cause_of(call, log) else {
                continue;
            };
            let outside = call.start.saturating_sub(self.busy_until);
            self.outside_cuda(self.busy_until..call.start, &idle, ledger, shares);
            self.count(call, outside, ledger);
            if let (Cause::Copies, Action::Copy { .. }) = (cause, call.action) {
                self.copy = log.transfer(call).map_or(0..0, |it| it.start..it.end);
            }
            // Where threads' calls overlap, the first has the time.
            let own = call.start.max(self.busy_until)..call.end;
            if own.start > own.end {
                continue;
            }
            (self.busy_until, self.current) = (own.end, cause);
            self.has_asked_for_callback = call.action == Action::Callback;
            // Without the copy, the GPU would not have had its time to spend either.
            self.backlog
                .add(cause, own.end - own.start - overlap(&own, &self.copy));
            self.in_call(own, &idle, shares);
        }
        self.outside_cuda(self.busy_until..idle.end, &idle, ledger, shares);
    }

    /// What time in `call` counts as, unless that has no bearing on the launches.
    fn cause_of(&self, call: &Entry, log: &Log) -> Option<Cause> {
        Some(match call.action {
            Action::StepStart { .. } | Action::StepEnd | Action::RangeStart => return None,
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
            _ if !self.launchers.contains(&call.thread) => return None,
            Action::Wait if self.current == Cause::Copies => Cause::Copies,
            Action::Wait => Cause::Synchronization,
            Action::Allocate => Cause::Allocation,
            Action::Load => Cause::Loading,
        })
    }

    fn count(&mut self, call: &Entry, outside: u64, ledger: &mut Ledger) {
        ledger[Count::Allocations] += u64::from(call.action == Action::Allocate);
        self.outside = self.outside.saturating_add(outside);
        if call.action == Action::Launch {
            let outside = std::mem::take(&mut self.outside);
            // Absences must not pass for the usual pace.
            if outside < ABSENCE_LIMITS.end / 2 {
                self.usual_outside = (63 * self.usual_outside + outside) / 64;
            }
            self.backlog.count_launch();
        }
    }

    fn in_call(&mut self, call: Range<u64>, idle: &Range<u64>, shares: &mut Shares) {
        let time = overlap(&call, idle);
        *shares.of(self.current) += time;
        self.has_waited |= time > 0 && self.current == Cause::Synchronization;
        self.backlog.take(self.current, time);
    }

    fn outside_cuda(
        &self,
        away: Range<u64>,
        idle: &Range<u64>,
        ledger: &mut Ledger,
        shares: &mut Shares,
    ) {
        let time @ 1.. = overlap(&away, idle) else {
            return;
        };
        let shortest_absence =
            (ABSENCE_FACTOR * self.usual_outside).clamp(ABSENCE_LIMITS.start, ABSENCE_LIMITS.end);
        // JAX waits so: it has the GPU call it back, and sleeps until then.
        let has_outwaited_gpu = idle.start.saturating_sub(away.start) >= WAKING.start;
        let cause = if self.has_asked_for_callback && has_outwaited_gpu && WAKING.contains(&time) {
            ledger[Count::Waits] += 1;
            Cause::Synchronization
        } else if away.end - away.start >= shortest_absence {
            Cause::HostWork
        } else {
            Cause::Launches
        };
        *shares.of(cause) += time;
    }

    /// Moves the time of late launches to the calls that made them late.
    fn blame_late_launches(&mut self, gap: &Gap, shares: &mut Shares) {
        let late = std::mem::take(shares.of(Cause::Launches));
        let mut rest = late;
        for cause in BLOCKING {
            // An absence would have cost the host its lead too, and stays the cause of its gap.
            self.backlog.take(cause, *shares.of(Cause::HostWork));
            let time = self.backlog.take(cause, rest);
            *shares.of(cause) += time;
            rest -= time;
        }
        // The gaps on both sides of a wait are that wait's, however short it was itself.
        let beside_wait = match (gap.precedes_readback, self.has_waited) {
            (true, _) => rest,
            (_, true) => rest.min(RESTART.saturating_sub(late - rest)),
            _ => 0,
        };
        *shares.of(Cause::Synchronization) += beside_wait;
        *shares.of(Cause::Launches) = rest - beside_wait;
    }
}
