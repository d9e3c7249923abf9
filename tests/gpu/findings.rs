//! The findings and `nvkit diff` on real jobs with planted causes. It needs nvcc, and python3 with
//! PyTorch and JAX.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use nvkit_tests::program;
use nvkit_tests::timeline::steady;
use nvkit_tests::traced::{Run, line_of, nvkit, text};
use nvkit_trace::summary::Finding;
use nvkit_trace::summary::FindingKind::{self, *};
use nvkit_trace::{Diff, Summary};

static CPP_PROGRAM: LazyLock<PathBuf> =
    LazyLock::new(|| program::build("causes.cu", include_str!("../workloads/causes.cu"), "-O2"));

const SCRIPT: &str = include_str!("../workloads/causes.py");

struct Traced {
    run: Run,
    summary: Summary,
    /// What the job says of itself.
    steps: f64,
    step_seconds: f64,
}

/// `job` is a function of the Python workloads, or `cpp_` and a job of the other, and its words.
fn trace(job: &str) -> Traced {
    let run = Run::default();
    let mut command = run.command("");
    match job.strip_prefix("cpp_") {
        Some(job) => command.arg(&*CPP_PROGRAM).args(job.split(' ')),
        None => command
            .arg("python3")
            .arg(run.put("causes.py", SCRIPT))
            .args(job.split(' '))
            .env("XLA_PYTHON_CLIENT_PREALLOCATE", "false"),
    };
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let printed = Vec::from_iter(
        text(&output)[0]
            .split_whitespace()
            .map(|it| it.parse().unwrap()),
    );
    run.keep(&job.replace(' ', "-"));
    Traced {
        summary: run.summary(),
        run,
        steps: printed[0],
        step_seconds: printed[1],
    }
}

/// The first finding is of `kind`, the steps are counted, and removing a cause saves its share.
fn check(job: &str, kind: FindingKind) {
    let sick = trace(job);
    let (finding, steps) = (&sick.summary.findings[0], steady(&sick.summary).steps);
    println!(
        "{job}: {steps} of {} steps, {:?} {:.3}",
        sick.steps, finding.kind, finding.share
    );
    assert_eq!(finding.kind, kind, "{:#?}", sick.summary.findings);
    assert!((steps as f64 / sick.steps - 1.0).abs() <= 0.05);
    check_line(job, finding);
    if kind != GpuBound {
        let saved = 1.0 - trace(&format!("{job} fixed")).step_seconds / sick.step_seconds;
        println!("{job}: removing the cause saved {saved:.3}");
        assert!((1.0 / 1.5..=1.5).contains(&(saved / finding.share)));
    }
}

/// Its first line is the marked one or, where all the work is the cause, one that does the work.
fn check_line(job: &str, finding: &Finding) {
    if job.starts_with("cpp_") {
        return assert_eq!(finding.lines, []);
    }
    let first = &finding.lines[0];
    println!("{job}: {first}");
    assert_eq!(first.file, "causes.py");
    match finding.kind {
        GpuBound | LaunchBound => {
            let workers = ["Trainer.", "Decoder.", "JaxTrainer.", "small_graph."];
            assert!(workers.iter().any(|it| first.function.starts_with(it)));
        }
        _ => assert_eq!(first.line, line_of(SCRIPT, &format!("# {job}"))),
    }
}

macro_rules! jobs {
    ($($job:ident: $kind:ident,)+) => {$(
        #[test]
        #[ignore = "needs a GPU"]
        fn $job() {
            check(stringify!($job), $kind);
        }
    )+};
}

jobs! {
    cpp_healthy: GpuBound,
    cpp_streams: GpuBound,
    cpp_launches: LaunchBound,
    cpp_waits: Synchronization,
    cpp_blocking: Synchronization,
    cpp_copies: Copy,
    cpp_small_copies: Copy,
    cpp_allocations: Allocation,
    cpp_pool: Allocation,
    cpp_loading: HostWork,
    cpp_checkpoints: HostWork,
    training_healthy: GpuBound,
    training_launches: LaunchBound,
    training_waits: Synchronization,
    training_copies: Copy,
    training_allocations: Allocation,
    training_loading: HostWork,
    training_checkpoints: HostWork,
    tokens_healthy: GpuBound,
    tokens_launches: LaunchBound,
    tokens_waits: Synchronization,
    graphs_healthy: GpuBound,
    graphs_waits: Synchronization,
    graphs_loading: HostWork,
    jax_healthy: GpuBound,
    jax_short: GpuBound,
    jax_launches: LaunchBound,
    jax_waits: Synchronization,
    jax_blocking: Synchronization,
    jax_loading: HostWork,
}

#[test]
#[ignore = "needs a GPU"]
fn diff_catches_a_regression_and_names_its_kernel() {
    let [old, new] = ["cpp_healthy", "cpp_regressed"].map(trace);
    let mut diff = nvkit();
    diff.args(["diff", "--fail-above", "5%"])
        .args([old.run.file(), new.run.file()]);
    let output = diff.output().unwrap();
    println!("{}", text(&output).concat());
    assert!(
        output.status.code() == Some(1) && text(&output)[1].contains("most of all in diffuse,")
    );
}

/// Each is bound by its host, so its steps differ most from run to run.
#[test]
#[ignore = "needs a GPU"]
fn diff_passes_ten_pairs_of_identical_runs() {
    for job in ["cpp_launches", "tokens_launches"] {
        let runs = [(); 5].map(|()| [trace(job).summary]);
        let pairs = (0..5).flat_map(|old| (0..5).map(move |new| (old, new)));
        let diffs =
            Vec::from_iter(pairs.map(|(old, new)| Diff::new(&runs[old], &runs[new]).unwrap()));
        let most =
            |of: fn(&Diff) -> Option<f64>| 100.0 * diffs.iter().filter_map(of).fold(0.0, f64::max);
        let (gpu, step) = (
            most(|it| it.gpu_time.ratio()),
            most(|it| it.step_time.ratio()),
        );
        println!("{job}: the GPU time grew by {gpu:.2}% at most, and the step time by {step:.1}%");
        assert!(!diffs.iter().any(|it| it.gpu_time.exceeds(0.05)));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_file_of_torch_profilers_has_the_finding_of_our_own() {
    let run = Run::default();
    let script = run.put("causes.py", SCRIPT);
    let mut python = Command::new("python3");
    python
        .current_dir(run.path(""))
        .arg(script)
        .args(["graphs_waits", "profile"]);
    assert!(python.status().unwrap().success());
    let summary = Summary::read(run.path("profile.json")).unwrap();
    println!("{:#?}", summary.findings);
    assert_eq!(summary.findings[0].kind, Synchronization);
    assert!(
        steady(&summary).steps.abs_diff(10_000) <= 500 && summary.traces[0].problems.is_empty()
    );
}
