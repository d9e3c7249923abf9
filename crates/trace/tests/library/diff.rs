//! Comparing modelled runs.

use nvkit_tests::timeline::Timeline;
use nvkit_trace::diff::group_into_runs;
use nvkit_trace::{Diff, Summary};

fn job(steps: u64, attention: u64, away: u64) -> Timeline {
    Timeline::of_steps(steps, |it, _| {
        it.away(away)
            .kernel("gemm", 6000)
            .kernel("attention", attention)
            .wait();
    })
}

fn runs<const N: usize>(attentions: [u64; N]) -> [Summary; N] {
    attentions.map(|attention| job(20, attention, 0).summary())
}

#[test]
fn a_slower_kernel_is_named_whatever_the_number_of_steps() {
    let diff = Diff::new(&runs([4000]), &[job(35, 5000, 0).summary()]).unwrap();
    assert!((diff.gpu_time.ratio().unwrap() - 0.1).abs() < 1e-9);
    assert!(diff.gpu_time.exceeds(0.05) && !diff.gpu_time.exceeds(0.11));
    let [kernel, cause] = [&diff.kernels[0], &diff.causes[0]];
    assert_eq!(
        (&*kernel.name, kernel.change_ns, kernel.counts),
        ("attention", 1e6, Some([1.0; 2]))
    );
    assert_eq!((&*cause.name, cause.change_ns), ("compute", 1e6));
}

#[test]
fn a_slower_host_changes_only_the_whole_step() {
    let diff = Diff::new(&runs([4000]), &[job(20, 4000, 2000).summary()]).unwrap();
    assert!(!diff.gpu_time.exceeds(0.0) && diff.step_time.exceeds(0.15));
    assert_eq!(diff.causes[0].name, "idle for host work");
    let sum = diff.causes.iter().map(|it| it.change_ns).sum::<f64>();
    assert!((sum - diff.step_time.change_ns).abs() < 1.0);
}

#[test]
fn a_change_within_the_spread_of_several_runs_is_no_regression() {
    let exceeds =
        |old: &[Summary], new: &[Summary]| Diff::new(old, new).unwrap().gpu_time.exceeds(0.05);
    assert!(exceeds(&runs([4000]), &runs([4700])));
    assert!(!exceeds(&runs([3000, 4000, 5000]), &runs([4700])));
    assert!(exceeds(&runs([3950, 4000, 4050]), &runs([4700])));
}

#[test]
fn ranks_are_one_run_and_a_second_trace_of_a_rank_is_another() {
    let of = |rank, attention| {
        let mut it = job(5, attention, 0);
        it.rank = rank;
        it.summary()
    };
    let traces = [
        (Some(0), 10),
        (Some(1), 10),
        (Some(0), 20),
        (Some(1), 20),
        (None, 10),
        (None, 20),
        (None, 20),
    ];
    let runs = group_into_runs(traces.map(|(rank, attention)| of(rank, attention)));
    assert_eq!(
        Vec::from_iter(runs.iter().map(|it| it.traces.len())),
        [2, 2, 1, 1]
    );
}

#[test]
fn runs_that_cannot_be_compared_say_why() {
    let (once, empty) = (
        Timeline::default().kernel("a", 9).summary(),
        Timeline::default().summary(),
    );
    for (new, why) in [
        (vec![], "needs a run"),
        (vec![empty], "no GPU work"),
        (vec![once.clone()], "has none"),
    ] {
        let message = Diff::new(&runs([4000]), &new).unwrap_err().to_string();
        assert!(message.contains(why), "{message}");
    }
    let diff = Diff::new(&[once], &[Timeline::default().kernel("b", 18).summary()]).unwrap();
    assert_eq!(
        (
            diff.has_steps,
            diff.gpu_time.ratio(),
            diff.kernels[0].ratio()
        ),
        (false, Some(1.0), None)
    );
}
