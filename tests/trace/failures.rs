//! When tracing cannot start or go on, the program runs, and the message names the cause.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nvkit_tests::traced::{Run, count, nvkit, text};

use crate::{Job, launcher, scripted, trace};

const NO_CUDA: &str = "No process started CUDA";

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
        (
            "init, fatal, sleep 300",
            "CUPTI ran out of host or device memory",
        ),
        (
            "nvtx, fork, init, join, wait",
            "forked after its parent had used NVTX",
        ),
    ] {
        let run = Run::default();
        if script.contains("fork") {
            let output = scripted(&run, "", script).output().unwrap();
            assert!(
                output.status.success() && text(&output)[1].contains(cause),
                "{output:?}"
            );
        } else {
            fails(&run, &mut scripted(&run, "", script), cause);
        }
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
fn with_no_nvml_only_the_counters_are_missing() {
    let run = Run::default();
    let mut command = run.command("");
    command.envs(
        launcher(&run, "")
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    command.env("NVKIT_NVML_LIBRARY", "/nowhere/nvml.so").args([
        crate::PROGRAM,
        "init",
        "play",
        "sleep 300",
    ]);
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
    run.put("run.pftrace", "old");
    assert_eq!(
        run.command("")
            .arg("./run.pftrace")
            .output()
            .unwrap()
            .status
            .code(),
        Some(126)
    );
    assert_eq!(fs::read(run.file()).unwrap(), b"old");
}

#[test]
fn bad_usage_is_refused() {
    for flags in [
        "",
        "--duration 0 true",
        "--delay=-1 true",
        "--delay nan true",
        "--api some true",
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
    let mut command = scripted(
        &run,
        "",
        "init, launch k 5, sleep 600, launch k 100000, say ran",
    );
    // The agent has to fit.
    let limit = libc::rlimit {
        rlim_cur: 3 << 19,
        rlim_max: 3 << 19,
    };
    // SAFETY: the call is safe between fork and exec.
    unsafe { command.pre_exec(move || Ok(_ = libc::setrlimit(libc::RLIMIT_FSIZE, &limit))) };
    let output = command.output().unwrap();
    let ([stdout, stderr], summary) = (text(&output), run.summary());
    assert!(output.status.success() && stdout == "ran\n", "{output:?}");
    assert!(
        stderr.contains("cannot write the trace: File too large") && stderr.contains(" 100005 "),
        "{stderr}"
    );
    assert!(summary.traces[0].is_truncated && (5..100_005).contains(&count(&summary.kernels)));

    fs::remove_file(run.file()).unwrap();
    std::os::unix::fs::symlink("/dev/full", run.file()).unwrap();
    let output = scripted(&run, "", "init, play, exit 6").output().unwrap();
    assert!(
        output.status.code() == Some(6) && text(&output)[1].contains("No space left"),
        "{output:?}"
    );
}
