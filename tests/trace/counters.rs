//! `nvkit trace --counters`.

use std::process::Command;

use nvkit_sim::NvmlSim;
use nvkit_tests::job::Job;
use nvkit_tests::traced::{Run, count, text, total};
use nvkit_trace::summary::Verdict;

use crate::{await_file, launcher, report, scripted};

fn with_gpu(mut command: Command) -> Command {
    let nvml = NvmlSim::new().unwrap().init().unwrap();
    command.env(
        "COUNTERS_UUID",
        nvml.device_by_index(0).unwrap().uuid().unwrap(),
    );
    command
}

#[test]
fn a_long_kernel_gets_figures_and_a_brief_one_gets_none() {
    let run = Run::default();
    let script = "init, launch brief 3, sleep 5, work 40000, sleep 45";
    let output = with_gpu(scripted(&run, "--counters", script))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let summary = run.summary();
    let counters = total(&summary.kernels, "work").counters.unwrap();
    assert_eq!(counters.verdict, Some(Verdict::MemoryBound));
    assert_eq!(counters.usage.memory_bandwidth, Some(0.9));
    assert_eq!(total(&summary.kernels, "brief").counters, None);
    // The simulated GPU is as busy between the two.
    assert!(summary.traces[0].counters[0].other_work_ns >= 4_000_000);

    let printed = text(&report(&run, "run.pftrace").output().unwrap())[0].replace('\n', " ");
    for words in [
        "memory-bound",
        "too brief or not alone",
        "not in this trace",
    ] {
        assert!(
            printed.contains(words) && text(&output)[1].replace('\n', " ").contains(words),
            "{printed}"
        );
    }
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
