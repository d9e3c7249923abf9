//! Why a GPU was idle, from what one process's launching threads were doing.
//!
//! Each moment of a gap goes to the call that was under way, or to the host's absence. A host that
//! has been held up also stays behind afterwards, where it would have been ahead of the GPU. So the
//! time of each blocking call is a backlog, and later launches that come too late use that up.

use std::ops::Range;

use super::backlog::{BLOCKING, Backlog};
use super::launchers::{Launchers, WAKING};
use super::shares::Shares;
use crate::analysis::host::{Caller, Log};
use crate::analysis::line_sums::LineId;
use crate::summary::Cause;
use crate::summary::ledger::{Count, Ledger};

/// Work reaches an idle GPU within this time of its call's end.
const LAUNCH_LATENCY: u64 = 10_000;

/// A GPU starts the next work of its queue within this time, unless something holds that back.
const LONGEST_SCHEDULING: u64 = 50_000;

#[derive(Default)]
pub(super) struct Causes {
    pub(super) launchers: Launchers,
    /// Whether the GPU has had any work of this process's.
    has_begun: bool,
    /// Those of the gap in hand.
    shares: Shares,
}

/// What is known of the work on both sides of a gap.
#[derive(Default)]
pub(super) struct Gap {
    /// When the call of the next work ended, if that is known.
    pub(super) launched: Option<u64>,
    /// That call, if it has a line.
    pub(super) caller: Option<Caller>,
    pub(super) precedes_readback: bool,
    pub(super) is_between_small_copies: bool,
    /// Whether launches wait for their kernels.
    pub(super) launches_block: bool,
    /// Whether the work before or after is a readback whose wait has no call.
    pub(super) has_unseen_wait: bool,
}

impl Gap {
    fn line(&self) -> Option<LineId> {
        self.caller.map(|it| it.line)
    }
}

impl Causes {
    /// Reads the log up to the end of `span`, which may be empty, and explains that.
    /// Calls are counted in `ledger`.
    pub(super) fn explain(
        &mut self,
        span: Range<u64>,
        gap: &Gap,
        log: &Log,
        ledger: &mut Ledger,
    ) -> &Shares {
        (self.launchers.launches_block, self.launchers.next) = (gap.launches_block, gap.caller);
        self.shares.clear();
        self.share_out(span, gap, log, ledger);
        // A host cannot be ahead of a GPU that has yet to be given work.
        if !std::mem::replace(&mut self.has_begun, true) {
            self.launchers.backlog = Backlog::default();
        }
        &self.shares
    }

    fn share_out(&mut self, span: Range<u64>, gap: &Gap, log: &Log, ledger: &mut Ledger) {
        let (Range { start, end }, line, shares) = (span, gap.line(), &mut self.shares);
        let Some(launched) = gap.launched.filter(|_| start >= log.known_from) else {
            self.launchers.follow(end..end, log, ledger, shares);
            return shares.add(Cause::Unknown, None, end - start);
        };
        let mut queued = launched.saturating_add(LAUNCH_LATENCY).clamp(start, end);
        if queued > start && end - queued <= LONGEST_SCHEDULING {
            queued = end;
        }
        let is_woken_late = gap.has_unseen_wait && end - start < WAKING.end;
        if is_woken_late {
            queued = start;
        }
        match line {
            Some(_) if gap.precedes_readback => self.launchers.wait_line = line,
            // JAX has other threads make the copy.
            None if gap.precedes_readback => self.launchers.note_unseen_wait(start..end, log),
            _ => {}
        }
        self.launchers.after_wait = 0;
        self.launchers.follow(start..queued, log, ledger, shares);
        self.launchers.follow(end..end, log, ledger, shares);
        let is_brief = end - queued <= LONGEST_SCHEDULING;
        let (cause, own_line) = match is_brief {
            _ if is_woken_late => (Cause::Synchronization, self.launchers.wait_line),
            true if gap.precedes_readback => (Cause::Synchronization, self.launchers.wait_line),
            true => (Cause::Scheduling, line),
            false => (Cause::Dependency, line),
        };
        shares.add(cause, own_line, end - queued);
        if gap.is_between_small_copies {
            // One copy in place of the two would have no such gap.
            for cause in [Cause::Launches, Cause::Synchronization, Cause::Scheduling] {
                let time = shares.take(cause);
                shares.add(Cause::Copies, line, time);
            }
        }
        self.blame_late_launches(gap);
        ledger[Count::Absences] += u64::from(self.shares[Cause::HostWork] > 0);
    }

    /// Moves the time of late launches to the calls that made them late.
    fn blame_late_launches(&mut self, gap: &Gap) {
        let (shares, backlog) = (&mut self.shares, &mut self.launchers.backlog);
        let late = shares.take(Cause::Launches);
        let away = shares[Cause::HostWork] + shares[Cause::Loading];
        let mut rest = late;
        for cause in BLOCKING {
            // An absence would have cost the host its lead too, and stays the cause of its gap.
            backlog.take(cause, away);
            let time = backlog.take(cause, rest);
            shares.add(cause, backlog.line(cause), time);
            rest -= time;
        }
        // The gaps on both sides of a wait are that wait's, however short it was itself.
        let beside_wait = match gap.precedes_readback {
            true => rest,
            false => rest.min(self.launchers.after_wait.saturating_sub(late - rest)),
        };
        shares.add(
            Cause::Synchronization,
            self.launchers.wait_line,
            beside_wait,
        );
        shares.add(Cause::Launches, gap.line(), rest - beside_wait);
    }
}
