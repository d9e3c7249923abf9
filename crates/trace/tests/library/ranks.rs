//! Collectives and stragglers, in modelled jobs of four ranks.

use nvkit_tests::timeline::{ALL_REDUCE, Timeline, first_finding};
use nvkit_trace::Summary;
use nvkit_trace::summary::FindingKind;

use crate::assert_consistent;

/// Each rank computes for 10 ms, after what `extra` has it do. The collective ends 3 ms after the
/// last has come to it.
fn job(extra: impl Fn(&mut Timeline, u32)) -> Summary {
    let mut ranks = [0, 1, 2, 3].map(|rank| {
        let mut it = Timeline::default();
        it.rank = Some(rank);
        it
    });
    for _ in 0..20 {
        for it in &mut ranks {
            extra(it, it.rank.unwrap());
            it.kernels("forward backward", 5000);
        }
        let end = ranks.iter().map(Timeline::end).max().unwrap() + 3000;
        ranks
            .iter_mut()
            .for_each(|it| _ = it.kernel(ALL_REDUCE, end - it.end()).wait());
    }
    let summary = Summary::merge_all(ranks.iter().map(Timeline::summary), |_, _| {
        panic!("no copy")
    });
    assert_consistent(&summary);
    summary
}

#[test]
fn equal_ranks_have_communication_and_no_straggler() {
    let summary = job(|_, _| {});
    let finding = first_finding(
        &summary,
        "3.00 ms a step. The most time goes to ncclDevKernel_AllReduce",
    );
    assert!((finding.share - 3.0 / 13.0).abs() < 0.005);
    assert_eq!(
        (finding.kind, summary.ranks.len(), &summary.straggler),
        (FindingKind::Communication, 4, &None)
    );
}

#[test]
fn a_rank_with_more_work_is_the_straggler_and_its_kernel_is_named() {
    let summary = job(|it, rank| _ = (rank == 2).then(|| it.kernel("ns::pad(int)", 7000)));
    let finding = first_finding(
        &summary,
        "wait 7.00 ms a step in collectives for rank 2. It computes",
    );
    assert!(finding.text.contains("most of all in pad.") && (finding.share - 0.35).abs() < 0.005);
    assert!((summary.findings[1].share - 0.15).abs() < 0.005);
    let waits = Vec::from_iter(
        summary
            .ranks
            .iter()
            .map(|it| (it.wait_ns + 500_000) / 1_000_000),
    );
    assert_eq!(
        (waits, summary.straggler.unwrap().rank),
        (vec![140, 140, 0, 140], Some(2))
    );
}

#[test]
fn a_rank_whose_host_is_slow_is_the_straggler() {
    let summary = job(|it, rank| _ = it.away(if rank == 1 { 7000 } else { 0 }));
    let finding = first_finding(&summary, "for rank 1. Its GPU is idle through host work");
    assert!(finding.kind == FindingKind::Straggler && (finding.share - 0.35).abs() < 0.02);
}

#[test]
fn a_collective_that_compute_hides_costs_nothing() {
    let job = Timeline::of_steps(20, |it, _| {
        it.kernel("forward", 5000).stream = 8;
        it.kernel(ALL_REDUCE, 8000).stream = 7;
        it.kernel("backward", 5000).wait();
    });
    assert_eq!(job.summary().findings.len(), 1);
    first_finding(&job.summary(), "GPU-bound");
}
