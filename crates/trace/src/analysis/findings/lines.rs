//! The lines of Python behind a finding.

use super::evidence::{COPIES, Evidence};
use crate::summary::ledger::Class;
use crate::summary::{Cause, Cost, FindingKind, Line};

const MOST_LINES: usize = 5;

/// A line is named if it has this share of the time of them all.
const LEAST_SHARE: f64 = 0.05;

/// Each has only the time that counts for the finding.
pub(super) fn of(kind: FindingKind, evidence: &Evidence) -> Vec<Line> {
    use FindingKind as Kind;
    let counts = |cost: Cost| match (kind, cost) {
        (Kind::GpuBound | Kind::Throttling, Cost::Work(class)) => class == Class::Compute,
        (Kind::Communication | Kind::Straggler, Cost::Work(it)) => it == Class::Communication,
        (Kind::Synchronization, Cost::Work(class)) => class == Class::Readback,
        (Kind::Copy, Cost::Work(class)) => COPIES.contains(&class) && evidence.exposed(class) > 0,
        (Kind::LaunchBound, Cost::Idle(Cause::Launches))
        | (Kind::Synchronization, Cost::Idle(Cause::Synchronization))
        | (Kind::Copy, Cost::Idle(Cause::Copies))
        | (Kind::Allocation, Cost::Idle(Cause::Allocation))
        | (Kind::HostWork, Cost::Idle(Cause::HostWork | Cause::Loading)) => true,
        _ => false,
    };
    let own = evidence.lines.iter().filter(|it| counts(it.0));
    let mut lines = Line::merge(own.map(|it| it.1.clone()));
    let least = LEAST_SHARE * lines.iter().map(|it| it.time() as f64).sum::<f64>();
    let notable = lines.partition_point(|it| it.time() as f64 >= least);
    lines.truncate(notable.clamp(1, MOST_LINES));
    lines
}
