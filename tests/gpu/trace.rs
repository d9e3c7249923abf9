//! `nvkit trace` on real programs. It needs nvcc, and python3 with PyTorch, Triton and JAX.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;

use nvkit_tests::traced::{Run, count, text, total};
use nvkit_tests::{child, program};
use nvkit_trace::{Options, Recorder, Summary};

fn cpp_program() -> &'static Path {
    static PATH: LazyLock<std::path::PathBuf> = LazyLock::new(|| {
        program::build(
            "program.cu",
            include_str!("../workloads/program.cu"),
            "-O2 -ldl",
        )
    });
    &PATH
}

struct Traced {
    run: Run,
    status: ExitStatus,
    printed: String,
    summary: Summary,
}

fn trace(run: Run, mut command: Command) -> Traced {
    let output = command.output().unwrap();
    let ([stdout, stderr], summary) = (text(&output), run.summary());
    println!("{stderr}");
    let trace = &summary.traces[0];
    assert!(
        !trace.is_truncated && trace.problems.is_empty(),
        "{trace:?}"
    );
    assert_eq!((summary.lost.dropped, summary.lost.impossible), (0, 0));
    Traced {
        run,
        status: output.status,
        printed: stdout.trim().into(),
        summary,
    }
}

fn cpp(flags: &str, arguments: &str) -> Traced {
    let run = Run::default();
    let mut command = run.command(flags);
    command.arg(cpp_program()).args(arguments.split(' '));
    trace(run, command)
}

fn frameworks() -> Run {
    let run = Run::default();
    run.put("frameworks.py", include_str!("../workloads/frameworks.py"));
    run
}

fn python(launcher: &str, function: &str) -> Traced {
    let run = frameworks();
    let mut command = run.command("");
    command
        .args(launcher.split(' '))
        .args(["frameworks.py", function]);
    command.env("XLA_PYTHON_CLIENT_PREALLOCATE", "false");
    let traced = trace(run, command);
    assert!(traced.status.success() && traced.summary.lost.total() == 0);
    traced.run.keep(function);
    traced
}

fn storm(flags: &str, way: &str, launches: u64) {
    let Traced {
        run,
        status,
        printed,
        summary,
    } = cpp(flags, &format!("{way} {launches}"));
    assert!(status.success() && summary.lost.total() == 0);
    assert_eq!(printed, launches.to_string());
    assert_eq!(
        (
            count(&summary.kernels),
            total(&summary.kernels, "tick(int*)").count
        ),
        (launches, launches)
    );
    println!(
        "{} bytes a kernel",
        run.file().metadata().unwrap().len() / launches
    );
}

#[test]
#[ignore = "needs a GPU"]
fn cpp_a_storm_has_exactly_its_kernels() {
    ["", "--api all", "--api none"]
        .into_iter()
        .for_each(|flags| storm(flags, "storm", 350_000));
}

#[test]
#[ignore = "needs a GPU"]
fn ten_million_launches_lose_none() {
    storm("", "storm", 10_000_000);
}

#[test]
#[ignore = "needs a GPU"]
fn cpp_kernels_as_fast_as_graphs_run_them_lose_none() {
    storm("", "graphs", 3_000_000);
}

#[test]
#[ignore = "needs a GPU"]
fn cpp_known_work_has_its_counts_bytes_and_ranges() {
    let Traced {
        run,
        status,
        summary,
        ..
    } = cpp("", "known");
    run.keep("known");
    assert!(status.success() && summary.lost.total() == 0);
    let [plain, graphed] =
        [0, 1].map(|tag| total(&summary.kernels, &format!("demo::spin<{tag}>(long)")));
    let [copies, sets] = ["copy host to device", "set"].map(|name| total(&summary.copies, name));
    assert_eq!(
        (plain.count, graphed.count, count(&summary.kernels)),
        (5, 6, 11)
    );
    assert_eq!((copies.bytes, sets.bytes), (Some(40 << 20), Some(5 * 4096)));
    assert!(plain.time_ns >= 5_000_000 && graphed.time_ns >= 12_000_000);

    let in_steps = plain.time_ns + copies.time_ns + sets.time_ns;
    let ranges = ["known", "setup", "step", "graphs"].map(|name| total(&summary.ranges, name));
    let expected = [
        (1, in_steps + graphed.time_ns),
        (1, 0),
        (5, in_steps),
        (1, graphed.time_ns),
    ];
    assert_eq!(ranges.map(|range| (range.count, range.time_ns)), expected);

    let [gpu] = &summary.traces[0].gpus[..] else {
        panic!("{summary:?}")
    };
    let nvml = nvkit_tests::read_only::nvml().unwrap();
    assert_eq!(
        gpu.uuid,
        nvml.device_by_index(gpu.index).unwrap().uuid().ok()
    );
    assert!(gpu.energy_joules.is_some() && gpu.throttled_ns.is_some());
    // The graph's branches run side by side.
    assert!(gpu.busy_ns < in_steps + graphed.time_ns && gpu.busy_ns <= gpu.span_ns);
}

#[test]
#[ignore = "needs a GPU"]
fn cpp_any_death_costs_at_most_a_second_of_a_busy_gpu() {
    for end in ["exit", "_exit", "2", "9", "11"] {
        let Traced {
            status,
            printed,
            summary,
            ..
        } = cpp("", &format!("busy 2000 {end}"));
        assert_eq!(
            (status.code(), status.signal()),
            (end.ends_with("exit").then_some(7), end.parse().ok())
        );
        let missing = printed.parse::<u64>().unwrap() - count(&summary.kernels);
        println!("{end}: {missing} kernels of 10 ms are missing");
        assert_eq!(summary.traces[0].processes[0].is_cut_off, end != "exit");
        match end {
            "exit" => assert_eq!(missing, summary.lost.untimed),
            _ => assert!(missing <= 100),
        }
        assert_eq!(
            total(&summary.ranges, "busy").time_ns,
            summary.kernels[0].time_ns
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn cpp_a_window_has_only_its_part_of_the_run() {
    let Traced {
        summary, status, ..
    } = cpp("--delay 3 --duration 1", "busy 5500 exit");
    let (trace, kernels) = (&summary.traces[0], &summary.kernels[0]);
    assert_eq!(
        (
            status.code(),
            trace.duration_ns / 500_000_000,
            summary.lost.total()
        ),
        (Some(7), 2, 0)
    );
    assert!((20..130).contains(&kernels.count), "{kernels:?}");
    assert!(total(&summary.cut_ranges, "busy").time_ns > kernels.time_ns / 2);
    assert!(trace.gpus[0].name.is_some() && !trace.processes[0].is_cut_off);
}

#[test]
#[ignore = "needs a GPU"]
fn cpp_the_end_of_a_window_does_not_hold_up_a_kernel_that_waits_for_a_later_launch() {
    let Traced {
        printed, summary, ..
    } = cpp("--duration 3", "waiter 5000");
    assert_eq!((&*printed, summary.lost.total()), ("1", 0));
    // One is launched every 10 ms, also after the window.
    let (gpu, ticks) = (&summary.traces[0].gpus[0], count(&summary.kernels));
    assert!(ticks > 10 && gpu.span_ns < 3_000_000_000, "{ticks} {gpu:?}");
}

#[test]
#[ignore = "needs a GPU"]
fn cpp_the_null_domain_and_no_domain_have_one_stack() {
    let summary = cpp("", "null_domain").summary;
    let kernels = ["inner", "outer"].map(|name| total(&summary.ranges, name).time_ns / 990_000);
    assert_eq!((kernels, count(&summary.kernels)), ([1, 3], 7));
}

#[test]
#[ignore = "needs a GPU"]
fn cpp_an_early_exit_handler_is_traced_and_an_exit_under_load_is_clean() {
    let Traced {
        status,
        printed,
        summary,
        ..
    } = cpp("", "exit_under_load");
    assert!(
        status.success() && !summary.traces[0].processes[0].is_cut_off,
        "{status}"
    );
    // CUDA may have shut down by then, and then the handler's kernel does not run.
    let ran = 1 + printed.parse::<u64>().unwrap();
    assert_eq!(total(&summary.kernels, "demo::spin<1>(long)").count, ran);
    assert_eq!(total(&summary.ranges, "late").count, 1);
}

#[test]
#[ignore = "needs a GPU"]
fn a_child_that_is_still_importing_when_its_parent_ends_is_traced_to_its_end() {
    let run = Run::default();
    let mut command = run.command("");
    let work = "import torch; torch.zeros(1, device='cuda').add_(1).item()";
    command.args(["sh", "-c", "python3 -c \"$0\" & sleep 0.2", work]);
    assert_eq!(count(&trace(run, command).summary.kernels), 2);
}

#[test]
#[ignore = "needs a GPU"]
fn cpp_this_process_can_be_watched_once_cuda_has_started() {
    child::alone(|| {
        let (run, cupti) = (Run::default(), cupti::Cupti::load().unwrap());
        program::run("prepare", 0, 0);
        let recorder = Recorder::create(run.file(), &Options::new()).unwrap();
        let ((), summary) = recorder.watch(&cupti, || program::run("storm", 1000, 0));
        assert_eq!((count(&summary.kernels), summary.lost.total()), (1000, 0));
        assert!(summary.traces[0].gpus[0].uuid.is_some(), "{summary:?}");
    });
}

#[test]
#[ignore = "needs a GPU"]
fn pytorch_has_the_kernels_that_its_own_profiler_counts() {
    let run = frameworks();
    let profiled = Command::new("python3")
        .arg(run.path("frameworks.py"))
        .arg("profiled")
        .output();
    let theirs: BTreeMap<String, u64> = serde_json::from_slice(&profiled.unwrap().stdout).unwrap();
    let Traced { summary, .. } = python("python3", "pytorch");

    // The two demanglers spell some things differently, so a name counts up to its arguments.
    let by_stem = |kernels: &mut dyn Iterator<Item = (&String, u64)>| {
        let mut counts = BTreeMap::<String, Vec<u64>>::new();
        for (name, count) in kernels {
            let name = name.replace("(anonymous namespace)", "");
            let start = name.trim_start_matches("void ");
            counts
                .entry(start.split(['<', '(']).next().unwrap().into())
                .or_default()
                .push(count);
        }
        counts.values_mut().for_each(|counts| counts.sort());
        counts
    };
    assert_eq!(
        by_stem(&mut summary.kernels.iter().map(|it| (&it.name, it.count))),
        by_stem(&mut theirs.iter().map(|(name, &count)| (name, count)))
    );
    println!(
        "{} kernels of {} names",
        count(&summary.kernels),
        theirs.len()
    );

    let [step, parts @ ..] =
        ["step", "forward", "backward", "optimizer"].map(|it| total(&summary.ranges, it));
    assert_eq!(
        (step.count, step.time_ns),
        (20, parts.iter().map(|it| it.time_ns).sum())
    );
    assert!(parts[1].time_ns > parts[0].time_ns, "{parts:?}");
    let replayed = summary.kernels.iter().filter(|it| it.count == 7);
    assert_eq!(
        total(&summary.ranges, "replays").time_ns,
        replayed.map(|it| it.time_ns).sum::<u64>()
    );
}

#[test]
#[ignore = "needs a GPU"]
fn torch_profiler_inside_the_program_takes_nothing_away() {
    let [plain, profiled] = ["pytorch", "profiled"].map(|it| python("python3", it).summary);
    assert_eq!(count(&plain.kernels), count(&profiled.kernels));
}

#[test]
#[ignore = "needs a GPU"]
fn a_triton_kernel_is_traced() {
    let Traced {
        printed, summary, ..
    } = python("python3", "triton_kernel");
    assert_eq!(
        (&*printed, total(&summary.kernels, "double").count),
        ("512.0", 9)
    );
}

#[test]
#[ignore = "needs a GPU"]
fn jax_is_traced_with_one_libcupti() {
    let Traced {
        printed, summary, ..
    } = python("python3", "jax_function");
    let fused = summary.kernels.iter().find(|it| it.name.contains("add"));
    assert_eq!((&*printed, fused.map(|it| it.count)), ("1", Some(11)));
}

fn workers(summary: &Summary) -> Vec<(Option<u32>, u64)> {
    let busy = summary.traces[0]
        .processes
        .iter()
        .filter(|it| it.kernels > 0);
    let mut workers = Vec::from_iter(busy.map(|it| (it.rank, it.kernels)));
    workers.sort();
    workers
}

#[test]
#[ignore = "needs a GPU"]
fn the_ranks_of_a_job_land_in_one_file() {
    let torchrun = "torchrun --nproc-per-node=2 --master-addr=127.0.0.1 --master-port=29517";
    let Traced { summary, .. } = python(torchrun, "ranks");
    assert_eq!(workers(&summary), [(Some(0), 100), (Some(1), 101)]);
    assert_eq!(summary.traces[0].gpus.len(), 1);
}

#[test]
#[ignore = "needs a GPU"]
fn children_by_fork_and_by_spawn_land_in_one_file() {
    let Traced { summary, .. } = python("python3", "children");
    assert_eq!(workers(&summary), [(None, 30), (None, 40), (None, 50)]);
}
