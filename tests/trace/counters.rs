//! `nvkit trace --counters`.

use std::process::Command;

use nvkit_sim::NvmlSim;
use nvkit_tests::job::Job;
use nvkit_tests::traced::{Run, count, text, total};
use nvkit_trace::Summary;
use nvkit_trace::summary::Verdict;

use crate::{await_file, launcher, scripted};

fn with_gpu(mut command: Command) -> Command {
    let nvml = NvmlSim::new().unwrap().init().unwrap();
    command.env(
        "COUNTERS_UUID",
        nvml.device_by_index(0).unwrap().uuid().unwrap(),
    );
    command
}

/// The summary, and its text in one line.
fn trace(script: &str) -> (Summary, String) {
    let run = Run::default();
    let output = with_gpu(scripted(&run, "--counters", script))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let words = Vec::from_iter(text(&output)[1].split_whitespace().map(String::from));
    (run.summary(), words.join(" "))
}

#[test]
fn a_long_kernel_gets_figures_and_advice_and_a_brief_one_gets_none() {
    let (summary, said) = trace("init, work 400000, launch brief 1, sleep 410");
    let counters = total(&summary.kernels, "work").counters.unwrap();
    assert_eq!(counters.verdict, Some(Verdict::MemoryBound));
    assert!((counters.usage.memory_bandwidth.unwrap() - 0.9).abs() < 0.01);
    assert_eq!(total(&summary.kernels, "brief").counters, None);
    for words in [
        "The first is memory-bound, at 90%",
        "too brief or not alone",
    ] {
        assert!(said.contains(words), "{said}");
    }
}

#[test]
fn samples_on_a_clock_that_counts_from_the_boot_meet_their_kernel() {
    let run = Run::default();
    let mut command = with_gpu(scripted(
        &run,
        "--counters",
        "wsl, init, work 20000, sleep 30",
    ));
    assert!(
        command
            .env("COUNTERS_WSL", "1")
            .output()
            .unwrap()
            .status
            .success()
    );
    assert!(run.summary().kernels[0].counters.unwrap().sampled_ns > 19_000_000);
}

/// The simulated GPU is as busy between the two kernels.
#[test]
fn work_that_is_not_in_the_trace_is_told_of_and_leaves_kernels_with_no_figures() {
    let (summary, said) = trace("init, work 5000, sleep 30, work 5000, sleep 10");
    assert!(summary.traces[0].counters[0].other_work_ns >= 20_000_000);
    assert_eq!(summary.kernels[0].counters, None);
    assert!(
        said.contains("ran work that is not in this trace"),
        "{said}"
    );
}

#[test]
fn without_counters_the_trace_goes_on_and_one_line_says_what_to_do() {
    for (status, advice) in [("35", "Run as root"), ("26", "pause DCGM's profiling")] {
        let run = Run::default();
        let mut command = with_gpu(scripted(&run, "--counters", "init, launch saxpy 3"));
        let output = command.env("COUNTERS_STATUS", status).output().unwrap();
        let summary = run.summary();
        assert!(output.status.success() && count(&summary.kernels) == 3);
        let [note] = &*summary.traces[0].notes else {
            panic!("{summary:?}");
        };
        assert!(note.contains(advice) && !note.contains('\n'), "{note}");
        assert!(summary.traces[0].counters.is_empty() && !summary.traces[0].has_failed);
    }
}

#[test]
fn a_process_that_does_not_stand_by_gets_the_tracks_alone() {
    let (run, job) = (Run::default(), Job::spawn(&mut Command::new("cat")));
    let command = || with_gpu(launcher(&run, &format!("--counters --pid {}", job.pid())));
    let refused = command().env("COUNTERS_STATUS", "35").output().unwrap();
    let said = &text(&refused)[1];
    assert!(refused.status.code() == Some(1) && !run.file().exists());
    assert!(
        said.contains("stands by") && said.contains("Run as root"),
        "{said}"
    );

    let mut capture = Job::spawn(&mut command());
    capture.await_notice("recording the GPUs' tracks alone");
    await_file(&run, |it| !it.traces[0].counters.is_empty());
    let said = capture.interrupt();
    assert!(
        said.contains("were 99% active") && !said.contains("No process was seen"),
        "{said}"
    );
    job.succeed();
}

#[test]
fn each_of_several_windows_has_its_own_counters() {
    let (run, job) = (Run::default(), Job::spawn(&mut Command::new("cat")));
    let flags = format!(
        "--counters --duration 100ms --every 200ms --pid {}",
        job.pid()
    );
    let capture = Job::spawn(&mut with_gpu(launcher(&run, &flags)));
    await_file(&run, |it| it.traces.len() > 2);
    capture.interrupt();
    let traces = run.summary().traces;
    assert!(
        traces[..2].iter().all(|it| it.counters.len() == 1),
        "{traces:?}"
    );
    job.succeed();
}
