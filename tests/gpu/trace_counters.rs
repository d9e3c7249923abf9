//! `nvkit trace --counters` against Nsight Compute. It needs ncu, and python3 with PyTorch.

use std::process::Command;

use nvkit_tests::job::Job;
use nvkit_tests::traced::{Run, count, line_of, text, total, work};
use nvkit_trace::Summary;
use nvkit_trace::event::WorkKind;
use nvkit_trace::summary::{FindingKind, Verdict};

const SCRIPT: &str = include_str!("../workloads/limits.py");

/// In the order of their launches.
const KERNELS: [(&str, Verdict); 4] = [
    ("# bf16 product", Verdict::ComputeBound),
    ("# sum", Verdict::MemoryBound),
    ("# fp32 product", Verdict::ComputeBound),
    ("# one block", Verdict::TooSmall),
];

/// In the order of the fields of a `Usage`.
const METRICS: [&str; 4] = [
    "sm__cycles_active",
    "sm__pipe_tensor_cycles_active",
    "dram__throughput",
    "sm__inst_executed",
];

fn with_script<'a>(run: &Run, command: &'a mut Command, steps: &str) -> &'a mut Command {
    command.arg(run.put("limits.py", SCRIPT)).arg(steps)
}

fn trace(run: &Run, steps: &str) -> (Summary, String) {
    let output = with_script(run, run.command("--counters").arg("python3"), steps)
        .output()
        .unwrap();
    let [_, said] = text(&output);
    println!("{said}");
    assert!(output.status.success());
    (
        run.summary(),
        said.split_whitespace().collect::<Vec<_>>().join(" "),
    )
}

/// The percentages of each metric, for each kernel.
fn nsight_compute(run: &Run) -> [Vec<f64>; 4] {
    let metrics = METRICS.map(|it| format!("{it}.avg.pct_of_peak_sustained_elapsed"));
    let mut ncu = Command::new("ncu");
    ncu.args("--clock-control none --profile-from-start off --csv --metrics".split(' '));
    let output = with_script(run, ncu.arg(metrics.join(",")).arg("python3"), "1")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let [table, _] = text(&output);
    metrics.map(|metric| {
        let rows = table.lines().filter(|it| it.contains(&metric));
        rows.map(|it| it.rsplit('"').nth(1).unwrap().parse().unwrap())
            .collect()
    })
}

#[test]
#[ignore = "needs a GPU"]
fn verdicts_and_figures_agree_with_nsight_compute() {
    let run = Run::default();
    let ((summary, said), work) = (trace(&run, "1500"), work(&run));
    run.keep("limits");
    let theirs = nsight_compute(&run);
    assert!(
        theirs.iter().all(|it| it.len() == KERNELS.len()),
        "{theirs:?}"
    );
    for (place, (mark, verdict)) in KERNELS.into_iter().enumerate() {
        let line = Some(line_of(SCRIPT, mark));
        let mut kernels = work
            .iter()
            .filter(|it| matches!(it.kind, WorkKind::Kernel(_)));
        let kernel = kernels
            .find(|it| it.line().map(|it| it.line) == line)
            .unwrap();
        let counters = total(&summary.kernels, &kernel.name).counters.unwrap();
        let it = counters.usage;
        let ours = [
            it.sm_active,
            it.tensor_active,
            it.memory_bandwidth,
            it.instruction_rate,
        ];
        let pairs = (ours.iter().zip(&theirs)).map(|(a, b)| (100.0 * a.unwrap(), b[place]));
        println!("{mark}: {:.1?}", Vec::from_iter(pairs.clone()));
        assert!(
            pairs
                .into_iter()
                .all(|(ours, theirs)| (ours - theirs).abs() <= 10.0)
        );
        assert_eq!(counters.verdict, Some(verdict));
    }
    assert_eq!(summary.findings[0].kind, FindingKind::GpuBound);
    assert!(said.contains("leaves the tensor cores idle") && said.contains("is memory-bound"));
    let gpu = summary.traces[0].counters[0];
    assert_eq!((gpu.other_work_ns, gpu.other_processes), (0, 0));
}

#[test]
#[ignore = "needs a GPU"]
fn another_program_is_seen_from_outside_and_from_beside_it() {
    let (run, outside) = (Run::default(), Run::default());
    let other = Job::start(with_script(
        &outside,
        &mut Command::new("python3"),
        "for-ever",
    ));
    let mut capture =
        Job::spawn(&mut outside.command(&format!("--counters --pid {}", other.pid())));
    capture.await_notice("recording the GPUs' tracks alone");
    // That one holds the counters.
    let (refused, said) = trace(&run, "20");
    assert!(count(&refused.kernels) >= 80 && refused.traces[0].notes.len() == 1);
    assert!(said.contains("another program holds the GPU's counters"));
    println!("{}", capture.interrupt());
    assert!(outside.summary().traces[0].counters[0].usage.sm_active > Some(0.5));

    let (shared, said) = trace(&run, "100");
    other.signal_group(libc::SIGKILL);
    other.finish();
    let gpu = shared.traces[0].counters[0];
    assert!(
        gpu.other_work_ns > 0 && said.contains("not in this trace"),
        "{gpu:?}"
    );
    assert!(gpu.is_shared && shared.kernels.iter().all(|it| it.counters.is_none()));
}
