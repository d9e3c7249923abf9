//! Processes that outlive the program.

use std::io::Write;

use nvkit_tests::traced::{Run, count, text};

use crate::{Job, PROGRAM, await_kernels, launcher, scripted};

const WAITING: &str = "the program has ended; waiting for process";

/// A child that has launched 6 kernels, and launches one more when its input ends. Its parent ends
/// once it has begun.
fn outliving(run: &Run, flags: &str) -> Job {
    let child =
        "$0 init 'launch k 6' 'create started' 'say ready' read 'launch k 1' 'say survived'";
    let shell = format!("exec 3<&0; {child} <&3 & until [ -e started ]; do sleep 0.01; done");
    Job::start(launcher(run, flags).args(["sh", "-c", &shell, PROGRAM]))
}

#[test]
fn a_child_that_uses_cuda_is_waited_for_and_traced_to_its_end() {
    let run = Run::default();
    let mut job = outliving(&run, "");
    assert!(job.await_notice(WAITING).contains("still being traced"));
    let ([stdout, stderr], summary) = (text(&job.finish()), run.summary());
    assert_eq!((&*stdout, count(&summary.kernels)), ("survived\n", 7));
    assert!(
        summary.traces[0].problems.is_empty() && stderr.ends_with("lost: none\n"),
        "{stderr}"
    );
}

#[test]
fn ctrl_c_or_no_wait_finishes_the_file_which_says_that_the_child_was_cut() {
    for flags in ["", "--no-wait"] {
        let run = Run::default();
        let mut job = outliving(&run, flags);
        let input = job.0.stdin.take();
        if flags.is_empty() {
            job.await_notice(WAITING);
            job.signal_group(libc::SIGINT);
        }
        assert!(job.0.wait().unwrap().success());
        drop(input);
        let ([stdout, stderr], summary) = (text(&job.finish()), run.summary());
        assert_eq!((&*stdout, count(&summary.kernels)), ("survived\n", 6));
        let trace = &summary.traces[0];
        assert!(!trace.is_truncated && trace.processes[0].is_cut_off);
        assert!(
            trace.problems[0].contains("still running, and was cut"),
            "{trace:?}"
        );
        assert!(stderr.contains("Records lost: unknown"), "{stderr}");
    }
}

#[test]
fn a_child_that_starts_cuda_after_the_program_has_ended_is_traced() {
    let run = Run::default();
    let mut job = Job::start(&mut scripted(
        &run,
        "",
        "fork, say ready, read, init, play, read, join",
    ));
    assert!(job.await_notice(WAITING).contains("in case it starts CUDA"));
    job.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    await_kernels(&run, 20);
    assert!(job.finish().status.success() && !run.summary().traces[0].processes[0].is_cut_off);
}

#[test]
fn a_daemon_is_left_behind_and_named() {
    let run = Run::default();
    let mut job = Job::start(&mut scripted(&run, "", "fork, say ready, read, join"));
    let _input = job.0.stdin.take();
    assert!(job.0.wait().unwrap().success());
    let problems = run.summary().traces.remove(0).problems;
    assert!(
        problems[0].contains("outlived the trace untraced"),
        "{problems:?}"
    );
}

#[test]
fn a_child_that_has_used_cuda_and_become_a_daemon_is_left_behind_too() {
    let run = Run::default();
    let script = "fork, init, say ready, exec cat, join";
    let mut job = Job::start(&mut scripted(&run, "", script));
    let _input = job.0.stdin.take();
    assert!(job.0.wait().unwrap().success() && run.summary().traces[0].processes[0].is_cut_off);
}
