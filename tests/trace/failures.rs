//! When tracing cannot start or go on, the program runs, and the message names the cause.

use std::fs;
use std::process::Command;

use nvkit_sim::{CuptiSim, NvmlSim};
use nvkit_tests::child::alone;
use nvkit_tests::trace_file::SAMPLE;
use nvkit_tests::traced::{Run, count, nvkit, text};
use nvkit_tests::usage::descriptors_and_threads;
use nvkit_trace::{Options, Recorder};

use crate::{Job, await_kernels, launcher, scripted, trace};

const NO_CUDA: &str = "No process was seen to start CUDA";

#[track_caller]
fn fails(run: &Run, command: &mut Command, cause: &str) {
    let output = command
        .args(["play", "say ran", "exit 4"])
        .output()
        .unwrap();
    let ([stdout, stderr], summary) = (text(&output), run.summary());
    assert_eq!((output.status.code(), &*stdout), (Some(4), "ran\n"));
    assert!(
        stderr.contains(cause) && !stderr.contains(NO_CUDA),
        "{stderr}"
    );
    assert!(summary.traces[0].has_failed && summary.kernels.is_empty());
    assert!(
        summary.traces[0]
            .problems
            .iter()
            .any(|problem| problem.contains(cause))
    );
}

#[test]
fn each_cause_is_named() {
    for (script, cause) in [
        ("rival, init", "another profiler or debugger holds"),
        ("fail cuptiSubscribe 2, init", "may be too old for this GPU"),
        (
            "nvtx, fail cuptiActivityEnable 27, init",
            "may be too old for this GPU",
        ),
        ("init, fatal", "CUPTI ran out of host or device memory"),
    ] {
        let run = Run::default();
        fails(&run, &mut scripted(&run, "", script), cause);
    }
}

#[test]
fn a_missing_libcupti_is_named() {
    let run = Run::default();
    let mut command = scripted(&run, "", "init");
    fails(
        &run,
        command.env("NVKIT_CUPTI_LIBRARY", "/nowhere/libcupti.so"),
        "cannot load CUPTI",
    );
}

#[test]
fn a_libcupti_that_the_program_has_wins_over_any_other() {
    let run = Run::default();
    let mut command = scripted(&run, "", "init, play");
    // A copy, since the loader would show a link under its target's name.
    let own = run.path("libcupti-0123abcd.so.13");
    fs::copy(run.path("lib/libcuda.so.1"), &own).unwrap();
    fs::remove_file(run.path("lib/libcuda.so.1")).unwrap();
    std::os::unix::fs::symlink(own, run.path("lib/libcuda.so.1")).unwrap();
    command
        .env("NVKIT_CUPTI_LIBRARY", run.path("lib/libcupti.so.13"))
        .output()
        .unwrap();
    assert_eq!(count(&run.summary().kernels), 20);
}

#[test]
fn another_injected_profiler_is_left_in_place() {
    let run = Run::default();
    let mut command = launcher(&run, "");
    command
        .env("CUDA_INJECTION64_PATH", "/theirs.so")
        .args(["printenv", "CUDA_INJECTION64_PATH"]);
    let [stdout, stderr] = text(&command.output().unwrap());
    assert!(
        stdout == "/theirs.so\n" && stderr.contains("another profiler is attached"),
        "{stderr}"
    );
}

#[test]
fn a_program_that_never_uses_cuda_is_no_failure() {
    for script in ["sleep 0", "nvtx"] {
        let (_, summary, stderr) = trace("", script);
        assert!(
            stderr.contains(NO_CUDA) && !summary.traces[0].has_failed,
            "{stderr}"
        );
    }
    let (_, _, stderr) = trace("", "init");
    assert!(
        stderr.contains("No GPU work was recorded") && !stderr.contains(NO_CUDA),
        "{stderr}"
    );
}

#[test]
fn sim_with_a_program_that_starts_no_cuda_says_how_to_trace_the_recording() {
    let advice = "to trace a recorded one, name none";
    assert!(trace("", "say hello").2.contains(advice));
    assert!(!trace("", "init").2.contains(advice));
}

#[test]
fn a_child_with_a_cleared_environment_is_not_said_to_have_left_cuda_alone() {
    let run = Run::default();
    let libraries = format!("LD_LIBRARY_PATH={}", run.path("lib").display());
    let mut command = launcher(&run, "");
    command.args(["env", "-i", &libraries, crate::PROGRAM, "init", "play"]);
    let [_, stderr] = text(&command.output().unwrap());
    assert!(
        stderr.contains(NO_CUDA) && stderr.contains("`env -i`"),
        "{stderr}"
    );
    assert!(!stderr.contains("nothing to trace"), "{stderr}");
}

/// How many kernels `watch` finds of the recorded program's 20, and whether it says that it failed.
fn watch(recorder: Recorder, cupti: &CuptiSim) -> (u64, bool) {
    let (_, summary) = recorder.watch(&cupti.load(), || cupti.play_now().unwrap());
    (count(&summary.kernels), summary.traces[0].has_failed)
}

#[test]
fn watching_leaks_no_descriptor_and_says_when_there_are_too_few() {
    alone(|| {
        let (cupti, nvml) = (CuptiSim::new().unwrap(), NvmlSim::new().unwrap());
        let options = Options::new().nvml(nvml.init().unwrap());
        let create = || Recorder::create("/dev/null", &options).unwrap();
        let open = || descriptors_and_threads(std::process::id())[0];
        let before = open();
        (0..3).for_each(|_| assert_eq!(watch(create(), &cupti), (20, false)));
        assert_eq!(open(), before);

        let limit = libc::rlimit {
            rlim_cur: 64,
            rlim_max: 64,
        };
        // SAFETY: it reads one struct.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
        let outcomes = Vec::from_iter((0..8).map(|spare| {
            let recorder = create();
            let mut hogs = Vec::from_iter(std::iter::from_fn(|| fs::File::open("/").ok()));
            hogs.truncate(hogs.len() - spare);
            watch(recorder, &cupti)
        }));
        assert!(
            outcomes
                .iter()
                .all(|&(kernels, failed)| failed || kernels == 20),
            "{outcomes:?}"
        );
        assert_eq!((outcomes[0], outcomes[7]), ((0, true), (20, false)));
    });
}

#[test]
fn with_no_nvml_only_the_counters_are_missing() {
    let run = Run::default();
    let mut command = run.command("");
    command.envs(
        launcher(&run, "")
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    command
        .env("NVKIT_NVML_LIBRARY", "/nowhere/nvml.so")
        .args([crate::PROGRAM, "init", "play"]);
    let ([_, stderr], summary) = (text(&command.output().unwrap()), run.summary());
    assert!(
        stderr.contains("power and clocks are missing: cannot load NVML"),
        "{stderr}"
    );
    assert_eq!(
        (
            count(&summary.kernels),
            summary.traces[0].gpus[0].throttled_ns
        ),
        (20, None)
    );
}

#[test]
fn an_unwritable_file_is_refused_before_the_program_starts() {
    let run = Run::default();
    let _writing = Job::start(&mut scripted(&run, "", "say ready, read"));
    for (file, cause) in [
        ("missing/x", "No such file"),
        ("lib", "Is a directory"),
        ("run.pftrace", "another trace"),
    ] {
        let output = nvkit()
            .args(["trace", "-o"])
            .arg(run.path(file))
            .args(["echo", "ran"])
            .output()
            .unwrap();
        let [stdout, stderr] = text(&output);
        assert_eq!((output.status.code(), &*stdout), (Some(1), ""));
        assert!(
            stderr.starts_with("nvkit: cannot write ") && stderr.contains(cause),
            "{stderr}"
        );
    }
    assert!(_writing.finish().status.success());
}

#[test]
fn a_program_that_cannot_start_has_the_shells_code_and_costs_no_file() {
    let run = Run::default();
    assert_eq!(
        run.command("")
            .arg("no-such-program")
            .output()
            .unwrap()
            .status
            .code(),
        Some(127)
    );
    assert!(!run.file().exists());
    run.put("run.pftrace", SAMPLE);
    assert_eq!(
        run.command("")
            .arg("./run.pftrace")
            .output()
            .unwrap()
            .status
            .code(),
        Some(126)
    );
    assert_eq!(fs::read(run.file()).unwrap(), SAMPLE);
    assert_eq!(fs::read_dir(run.path("")).unwrap().count(), 1);
}

#[test]
fn bad_usage_is_refused() {
    for flags in [
        "",
        "--duration 0 true",
        "--delay=-1 true",
        "--delay nan true",
        "--api some true",
        "--pid 1 true",
        "--pid 1 --all",
        "--pid=-1",
        "--all --every 1",
        "--all --every 1 --duration 1",
        "--all --max-size 1MB",
        "--all --start-on=",
    ] {
        let output = nvkit()
            .args(["trace", "-o", "/nowhere/x"])
            .args(flags.split_whitespace())
            .output();
        assert_eq!(output.unwrap().status.code(), Some(2), "{flags}");
    }
}

#[test]
fn on_a_full_disk_the_program_goes_on_and_the_summary_is_whole() {
    let run = Run::default();
    let script = "init, launch k 5, say ready, read, launch k 20000, say ran";
    let job = Job::start(&mut scripted(&run, "", script));
    await_kernels(&run, 5);
    let limit = libc::rlimit {
        rlim_cur: 100_000,
        rlim_max: 100_000,
    };
    let launcher = job.0.id().cast_signed();
    // SAFETY: it reads one struct, and the process is our child.
    let limited =
        unsafe { libc::prlimit(launcher, libc::RLIMIT_FSIZE, &limit, std::ptr::null_mut()) };
    assert_eq!(limited, 0);
    let output = job.finish();
    let ([stdout, stderr], summary) = (text(&output), run.summary());
    assert!(output.status.success() && stdout == "ran\n", "{output:?}");
    assert!(
        stderr.contains("cannot write the trace: File too large") && stderr.contains(" 20005 "),
        "{stderr}"
    );
    assert!(summary.traces[0].is_truncated && (5..20_005).contains(&count(&summary.kernels)));

    fs::remove_file(run.file()).unwrap();
    std::os::unix::fs::symlink("/dev/full", run.file()).unwrap();
    let output = scripted(&run, "", "init, play, exit 6").output().unwrap();
    assert!(
        output.status.code() == Some(6) && text(&output)[1].contains("No space left"),
        "{output:?}"
    );
}
