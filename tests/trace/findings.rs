//! The verdict that `nvkit trace` and `nvkit report` print.

use nvkit_tests::timeline::Timeline;
use nvkit_tests::traced::{Run, text};
use serde_json::Value;

use crate::{PROGRAM, launcher, report};

fn shown(run: &Run, arguments: &str) -> String {
    let output = report(run, arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    text(&output)[0].clone()
}

#[test]
fn the_first_lines_say_why_a_job_is_slow() {
    let (run, mut number) = (Run::default(), 0);
    let job = Timeline::of_steps(20, |it, _| {
        it.away(6000);
        for name in ["ns::fill<float>(float*)", "ns::fill<int>(\u{1b}int*)"] {
            number += 1;
            it.range(&format!("aten::fill_, op_id = {number}"), |it| {
                _ = it.kernel(name, 2000)
            });
        }
        it.wait();
    });
    run.put("job.json", job.json());
    let shown = shown(&run, "job.json");
    let start = "The GPU works 41% of the time. A step takes 10.0 ms (median of 20).\n\n  \
                 59%  The host is away from CUDA once a step";
    assert!(shown.starts_with(start), "{shown}");
    for row in [
        "  Steps      20, found by repetition. The median is 10.0 ms",
        "  Idle gaps  3.01 s at 0.0193 s (host work), 500 ms",
        "  fill<float>\n",
        "  fill<int>\n",
        "41  5.00 µs  cudaLaunchKernel\n",
        "40  2.00 ms  aten::fill_, op_id = #\n",
    ] {
        assert!(shown.contains(row), "{row} in {shown}");
    }
}

#[test]
fn the_json_has_the_findings_and_the_steady_state() {
    let run = Run::default();
    run.put(
        "job.json",
        Timeline::of_steps(20, |it, _| _ = it.kernels("a b", 1000).wait()).json(),
    );
    let json: Value = serde_json::from_str(&shown(&run, "--json job.json")).unwrap();
    let gpu = &json["traces"][0]["gpus"][0];
    assert_eq!(json["findings"][0]["kind"], "gpu_bound");
    assert_eq!(
        ["compute_ns", "exposed_communication_ns", "exposed_copy_ns"].map(|it| gpu[it].as_u64()),
        [40_050_000, 0, 28_000_000].map(Some)
    );
    assert_eq!(
        ["duration_ns", "busy_ns", "steps", "step_ns"].map(|it| gpu["steady"][it].as_u64()),
        [40_229_000, 40_000_000, 20, 2_012_000].map(Some)
    );
}

#[test]
fn work_that_does_not_repeat_and_a_profile_with_none_say_so() {
    let run = Run::default();
    run.put(
        "once.json",
        Timeline::default().kernels("a b c", 900).json(),
    );
    run.put(
        "none.json",
        Timeline::default()
            .range("ProfilerStep#1", |it| _ = it.away(9))
            .json(),
    );
    assert!(shown(&run, "once.json").contains("The work does not repeat, so all of it is judged."));
    assert!(shown(&run, "none.json").contains("It has no GPU work. If the job uses a GPU, add"));
}

#[test]
fn a_straggler_among_traced_ranks_is_named() {
    let script = |rank: u32| {
        let mut script = format!("init,device {}", rank + 1);
        for step in 0..10 {
            let (start, launch) = (step * 10_000, 2 * step + 1);
            let end = start + if rank == 1 { 9000 } else { 5000 };
            script += &format!(",kernel gemm {start} {end} {launch}");
            script += &format!(
                ",kernel ncclKernel_AllReduce {end} {} {}",
                start + 10_000,
                launch + 1
            );
        }
        format!("RANK={rank} SCRIPT='{script}' {PROGRAM} &")
    };
    let (run, job) = (Run::default(), [0, 1, 2].map(script).join(" ") + " wait");
    let output = launcher(&run, "")
        .args(["sh", "-c", &job])
        .output()
        .unwrap();
    let words = Vec::from_iter(text(&output)[1].split_whitespace()).join(" ");
    for part in [
        "The GPUs work 100% of the time.",
        "40% The others wait 4.00 ms a step in collectives for rank 1. It computes for 90.0% of \
         its time, against 50.0% of theirs, most of all in gemm.",
        "10% Collectives run with no compute beside them",
        "rank 1 90.0% 10.0% 0.0% 0.0% straggler rank 0 50.0% 50.0% 0.0% 0.0% 40.0 ms",
    ] {
        assert!(words.contains(part), "{part} in {words}");
    }
}
