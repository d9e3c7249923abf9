//! From the steady time of a summary's GPUs to the verdict on its job.

mod evidence;
mod kernels;
mod lines;
mod ranks;
mod wording;

use self::evidence::{COPIES, Evidence};
use crate::summary::ledger::Class;
use crate::summary::{Cause, Finding, FindingKind, Summary};

/// A job is bound by its GPUs unless one other thing costs the first share of its time, or all of
/// them cost the second.
const WORTH_FIXING: f64 = 0.10;
const WORTH_FIXING_TOGETHER: f64 = 0.20;

/// The least share that is listed, for a job that is bound by its GPUs and for one that is not.
const LEAST_IF_HEALTHY: f64 = 0.05;
const LEAST: f64 = 0.02;

/// Sets the findings, the ranks and the straggler.
pub(super) fn judge(summary: &mut Summary) {
    let judged = summary.judged();
    let (ranks, straggler) = ranks::compare(&judged);
    // What holds the straggler up is told with it, and would count twice here.
    let is_other = |it: &&_| {
        straggler
            .as_ref()
            .is_none_or(|slow| !ranks::is_of(&ranks[slow.index], it))
    };
    let mut evidence = Evidence::of(judged.iter().filter(is_other), !ranks.is_empty());
    evidence.add_counters(&summary.kernels);
    let ledger = &evidence.ledger;

    let waiting = ranks
        .iter()
        .map(|it| it.wait_ns)
        .fold(0, u64::saturating_add);
    let copies = COPIES.map(|it| evidence.exposed(it));
    let costs: [(_, &[u64]); 8] = [
        (FindingKind::LaunchBound, &[ledger[Cause::Launches]]),
        (
            FindingKind::Synchronization,
            &[ledger[Cause::Synchronization], ledger[Class::Readback]],
        ),
        (
            FindingKind::Copy,
            &[&copies[..], &[ledger[Cause::Copies]]].concat(),
        ),
        (FindingKind::Allocation, &[ledger[Cause::Allocation]]),
        (
            FindingKind::HostWork,
            &[ledger[Cause::HostWork], ledger[Cause::Loading]],
        ),
        (FindingKind::Straggler, &[waiting]),
        (
            FindingKind::Communication,
            &[ledger[Class::Communication].saturating_sub(waiting)],
        ),
        (FindingKind::Throttling, &[evidence.throttling.cost]),
    ];
    let share_of = |times: &[u64]| {
        times
            .iter()
            .map(|&it| evidence.ledger.share(it))
            .sum::<f64>()
            .min(1.0)
    };
    let mut shares = Vec::from(costs.map(|(kind, times)| (kind, share_of(times))));
    shares.sort_by(|a, b| b.1.total_cmp(&a.1));

    let unexplained = share_of(&[ledger[Cause::Dependency], ledger[Cause::Unknown]]);
    let lost = unexplained + shares.iter().map(|it| it.1).sum::<f64>();
    let is_healthy = ledger.duration() > 0
        && shares[0].1.max(unexplained) < WORTH_FIXING
        && lost < WORTH_FIXING_TOGETHER;
    shares.retain(|it| it.1 >= if is_healthy { LEAST_IF_HEALTHY } else { LEAST });
    if is_healthy {
        shares.insert(0, (FindingKind::GpuBound, 1.0 - lost));
    }
    let finding = |(kind, share)| {
        let tracer_share = evidence.tracer_share(kind, share);
        let text = wording::text(kind, tracer_share, &evidence, straggler.as_ref());
        Finding {
            kind,
            share,
            tracer_share,
            text,
            lines: lines::of(kind, &evidence),
        }
    };
    summary.findings = shares.into_iter().map(finding).collect();
    (summary.ranks, summary.straggler) = (ranks, straggler);
}
