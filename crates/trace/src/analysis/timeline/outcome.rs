//! What a timeline comes to.

use std::ops::Range;

use super::late::Late;
use super::sweep::Sweep;
use crate::analysis::line_sums::LineSums;
use crate::analysis::steps::{Phase, WorkSums};
use crate::summary::Cause;
use crate::summary::ledger::Ledger;

pub(crate) struct Outcome {
    pub(crate) span: Range<u64>,
    pub(crate) ends_with_window: bool,
    pub(crate) ledger: Ledger,
    pub(crate) gaps: Vec<(Range<u64>, Cause)>,
    pub(crate) work: WorkSums,
    pub(crate) lines: LineSums,
    /// The steady state, and its ledger.
    pub(crate) steady: Option<(Phase, Ledger)>,
    pub(crate) processes: Vec<u32>,
}

impl Outcome {
    /// `None` if there was no work.
    pub(super) fn of(
        sweep: Sweep,
        late: &Late,
        ends_with_window: bool,
        work: WorkSums,
        processes: Vec<u32>,
    ) -> Option<Self> {
        let Sweep {
            span: swept,
            ledger: all,
            phases,
            mut gaps,
            mut lines,
            ..
        } = sweep;
        let swept = swept?;
        let mut span = late.widen(swept.clone());
        if ends_with_window {
            span.end = swept.end;
        }
        let mut phase = phases.main(&all);
        let (mut first, mut last) = ((swept.start, Ledger::default()), (swept.end, all));
        if let Some(phase) = &mut phase {
            first = (phase.first.time, phase.first.ledger);
            // A job that outlasts a window is not shutting down at its end.
            match ends_with_window && is_stalled(phase, &all) {
                true => phase.confirm_lines(),
                false => last = (phase.last.time, phase.last.ledger),
            }
        }
        let mut stretches = [
            (span.start..first.0, first.1),
            (first.0..last.0, &last.1 - &first.1),
            (last.0..span.end, &all - &last.1),
        ];
        stretches[0].1[Cause::Unknown] += swept.start - span.start;
        stretches[2].1[Cause::Unknown] += span.end - swept.end;
        let mut ledger = Ledger::default();
        for (span, own) in &mut stretches {
            late.cover(span, own);
            ledger += own;
        }
        gaps.retain(|gap| !late.fills_most_of(&gap.0));
        lines.limit_to(&ledger);
        if let Some(phase) = &mut phase {
            phase.lines.limit_to(&stretches[1].1);
        }
        let steady = phase.map(|phase| (phase, stretches[1].1));
        Some(Self {
            span,
            ends_with_window,
            ledger,
            gaps,
            work,
            lines,
            steady,
            processes,
        })
    }
}

/// Whether the time after the last step is that of several, without their work.
fn is_stalled(phase: &Phase, all: &Ledger) -> bool {
    let (steps, rest) = (
        &phase.last.ledger - &phase.first.ledger,
        all - &phase.last.ledger,
    );
    rest.duration() / 3 > steps.duration() / phase.steps
        && rest.busy() / 3 <= steps.busy() / phase.steps
}
