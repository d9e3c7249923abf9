//! `nvkit trace --pid` and `--all`: whatever happens, the job goes on.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use libc::{SIGCONT, SIGKILL, SIGSTOP};
use nvkit_tests::traced::{Run, count, total};
use nvkit_tests::usage::descriptors_and_threads;
use nvkit_tests::wait::until;
use nvkit_trace::{Event, Events};

use crate::{
    Job, PROGRAM, await_kernels, capture, counts, launcher, refusal, runner, scripted, standing_by,
};

/// Captures `script` in `job`, and returns what the command has said.
fn capture_steps(run: &Run, job: &mut Job, script: &str) -> String {
    let capture = capture(run, job.pid(), "");
    job.take(script);
    capture.interrupt()
}

#[test]
fn each_capture_has_its_own_work_and_leaves_cupti_to_others() {
    for version in [18, 26, 130_001] {
        let run = Run::default();
        let mut job = standing_by(&run, &format!("version {version}, nvtx, init"));
        for _ in 0..2 {
            job.take("push early, launch before 2, pop");
            capture_steps(&run, &mut job, "push step, work 5, launch k 3, pop");
            let summary = run.summary();
            assert_eq!(counts(&summary.kernels), [("k", 3), ("work", 1)]);
            assert_eq!(counts(&summary.ranges), [("step", 1)]);
            assert_eq!(total(&summary.ranges, "step").time_ns, 5000);
            let trace = &summary.traces[0];
            assert!(
                trace.problems.is_empty() && trace.notes.is_empty(),
                "{trace:?}"
            );
            assert!(trace.is_mid_run && !trace.processes[0].is_cut_off && !trace.is_truncated);
            assert_eq!(job.take("is_attached, breaches"), "false []");
        }
        assert_eq!(job.take("subscribe"), "Ok(())");
        job.succeed();
    }
}

#[test]
fn captures_in_a_row_beside_four_threads_leave_nothing_behind() {
    let run = Run::default();
    // The second is a program that uses graphs.
    for script in ["init, loop 4", "init, begin_capture, end_capture, loop 4"] {
        let mut job = standing_by(&run, script);
        let pid = job.pid();
        let held = || descriptors_and_threads(pid);
        let before = held();
        for _ in 0..10 {
            let capture = capture(&run, pid, "");
            job.take("launch own 1");
            capture.interrupt();
            let summary = run.summary();
            assert!(summary.traces[0].notes.is_empty(), "{summary:?}");
            assert_eq!(
                (total(&summary.kernels, "own").count, summary.lost.total()),
                (1, 0)
            );
        }
        until("the agent's threads to end", || held() == before);
        assert_eq!(job.take("is_attached, breaches"), "false []");
        job.succeed();
    }
}

#[test]
fn a_launch_is_timed_in_the_driver_unless_all_calls_are_asked_for() {
    let run = Run::default();
    let mut job = standing_by(&run, "init");
    for (flags, runtimes) in [
        ("", &["cudaDeviceSynchronize"][..]),
        ("--api all", &["cudaDeviceSynchronize", "cudaLaunchKernel"]),
    ] {
        let capture = capture(&run, job.pid(), flags);
        job.take("runtime_calls, launch k 1");
        capture.interrupt();
        assert_eq!(run.launches(), ["cuLaunchKernel"]);
        let calls = Events::open(run.file()).unwrap().filter_map(|it| match it {
            Ok(Event::Call(it)) if it.name.starts_with("cuda") => Some(it.name.to_string()),
            _ => None,
        });
        assert_eq!(Vec::from_iter(BTreeSet::from_iter(calls)), runtimes);
    }
    job.succeed();
}

#[test]
fn names_from_before_a_capture_are_in_it() {
    let run = Run::default();
    let mut job = standing_by(&run, "nvtx, init, name_stream copies, give_name main");
    capture_steps(&run, &mut job, "plain_mark here, work 1");
    let names = Events::open(run.file())
        .unwrap()
        .filter_map(|event| match event.unwrap() {
            Event::StreamName(it) => Some(it.name),
            Event::ThreadName(it) => Some(it.name),
            Event::Mark(it) => Some(it.name.to_string()),
            _ => None,
        });
    let mut names = Vec::from_iter(names);
    names.sort();
    assert_eq!(names, ["copies", "here", "main"]);
    job.succeed();
}

#[test]
fn the_descendants_of_a_process_are_traced_also_one_that_starts_cuda_meanwhile() {
    let run = Run::default();
    let ranks = "RANK=0 $0 init 'say ready' 'loop 1' 'await_file end' & \
                 RANK=1 $0 'await_file go' init 'loop 1' 'await_file end'; wait";
    let job = Job::start(runner(&run).args(["sh", "-c", ranks, PROGRAM]));
    let capture = capture(&run, job.pid(), "");
    run.put("go", "");
    crate::await_file(&run, |summary| {
        let busy = summary.traces[0]
            .processes
            .iter()
            .filter(|it| it.kernels > 0);
        Vec::from_iter(busy.map(|it| it.rank)) == [Some(0), Some(1)]
    });
    run.put("end", "");
    job.succeed();
    capture.succeed();
    let trace = run.summary().traces.remove(0);
    assert!(!trace.is_truncated && !trace.has_failed, "{trace:?}");
}

#[test]
fn a_process_that_cannot_be_traced_is_told_why() {
    let run = Run::default();
    let of = |job: &Job| refusal(&format!("--pid {}", job.pid()));
    let plain = Job::start(crate::simulated(&run, Command::new(PROGRAM)).args([
        "init",
        "say ready",
        "read",
    ]));
    assert!(of(&plain).contains("start the job with `nvkit run -- PROGRAM`"));
    plain.succeed();
    for (script, cause) in [
        ("nvtx", "has not started CUDA yet"),
        ("init, close", "it has closed the agent's socket"),
        ("init, rival", "another profiler or debugger holds"),
        (
            "init, fail cuptiActivityEnable 27",
            "may be too old for this GPU",
        ),
    ] {
        let mut job = standing_by(&run, script);
        let message = of(&job);
        assert!(message.contains(cause), "{message}");
        job.take("launch k 1");
        job.succeed();
    }
    assert!(refusal("--pid 4000000000").contains("there is no process 4000000000"));
}

#[test]
fn nsight_is_named_although_its_own_process_stands_by() {
    let run = Run::default();
    let copied = Command::new("cp")
        .arg(PROGRAM)
        .arg(run.path("nsys"))
        .status();
    assert!(copied.unwrap().success());
    let mut job = Job::spawn(runner(&run).args(["./nsys", "obey"]));
    job.take("init");
    assert!(refusal(&format!("--pid {}", job.pid())).contains("it is Nsight Systems"));
    job.succeed();
}

#[test]
fn a_second_request_is_refused_and_the_first_is_unharmed() {
    let run = Run::default();
    let mut job = standing_by(&run, "init");
    let first = capture(&run, job.pid(), "");
    assert!(refusal(&format!("--pid {}", job.pid())).contains("another capture of it"));
    job.take("launch k 3");
    first.interrupt();
    assert_eq!(count(&run.summary().kernels), 3);
    job.succeed();

    let mut whole = Job::spawn(&mut scripted(&run, "", "obey"));
    let pid = whole.take("init, pid");
    assert!(refusal(&format!("--pid {pid}")).contains("another capture of it"));
    whole.succeed();
}

#[test]
fn if_the_command_is_killed_the_agent_leaves_by_itself() {
    let run = Run::default();
    let mut job = standing_by(&run, "init");
    let killed = capture(&run, job.pid(), "");
    job.take("launch k 3");
    await_kernels(&run, 3);
    killed.signal_launcher(SIGKILL);
    killed.finish();
    job.take("await_attached false");
    assert!(run.summary().traces[0].is_truncated);

    capture_steps(&run, &mut job, "launch k 4");
    assert_eq!(count(&run.summary().kernels), 4);
    job.succeed();
}

#[test]
fn the_agent_ends_its_window_although_the_command_is_stopped() {
    let run = Run::default();
    let mut job = standing_by(&run, "init, loop 1");
    let stopped = capture(&run, job.pid(), "--duration 1");
    crate::await_file(&run, |summary| !summary.kernels.is_empty());
    stopped.signal_launcher(SIGSTOP);
    job.take("await_attached false");
    stopped.signal_launcher(SIGCONT);
    stopped.succeed();
    assert_eq!(run.summary().traces[0].duration_ns, 1_000_000_000);
    job.succeed();
}

#[test]
fn a_job_that_ends_during_a_capture_ends_that_with_a_whole_file() {
    for (end, is_cut_off) in [("exit 3", false), ("_exit 3", true)] {
        let run = Run::default();
        let mut job = standing_by(&run, "init");
        let capture = capture(&run, job.pid(), "");
        job.take("launch k 2");
        await_kernels(&run, 2);
        job.send(&format!("launch last 1, {end}"));
        capture.succeed();
        assert_eq!(job.finish().status.code(), Some(3));
        let summary = run.summary();
        let trace = &summary.traces[0];
        assert_eq!(
            (trace.is_truncated, trace.processes[0].is_cut_off),
            (false, is_cut_off)
        );
        assert!(is_cut_off || count(&summary.kernels) == 3);
    }
}

#[test]
fn a_child_that_is_forked_during_a_capture_neither_stands_by_nor_holds_it_up() {
    let run = Run::default();
    let mut job = standing_by(&run, "nvtx, init");
    let capture = capture(&run, job.pid(), "");
    let child = job.take("launch k 2, fork_to_wait end").parse().unwrap();
    until("the child to close the socket", || {
        !nvkit_trace::is_standing_by(child)
    });
    job.take("launch k 3");
    capture.interrupt();
    let summary = run.summary();
    assert_eq!(
        (summary.traces[0].processes.len(), count(&summary.kernels)),
        (1, 5)
    );
    run.put("end", "");
    assert_eq!(job.take("wait, is_attached"), "false");
    job.succeed();
}

#[test]
fn a_cupti_that_other_code_has_used_is_never_finalised() {
    let run = Run::default();
    let mut job = standing_by(&run, "init, profile");
    for _ in 0..2 {
        let said = capture_steps(&run, &mut job, "launch k 2");
        assert!(
            said.contains("CUPTI stays attached and switched off"),
            "{said}"
        );
        assert_eq!(counts(&run.summary().kernels), [("k", 2)]);
        assert_eq!(job.take("calls cuptiFinalize, subscribe"), "0 Ok(())");
    }
    job.succeed();
}

#[test]
fn staying_attached_lets_a_capture_begin_while_a_kernel_waits() {
    let run = Run::default();
    let mut job = Job::spawn(runner(&run).args(["--stay-attached", PROGRAM, "obey"]));
    assert_eq!(
        job.take("init, is_attached, subscribe, begin waiter"),
        "true Ok(())"
    );
    let capture = capture(&run, job.pid(), "");
    job.take("launch k 2, finish");
    capture.interrupt();
    assert_eq!(counts(&run.summary().kernels), [("k", 2)]);
    assert_eq!(job.take("calls cuptiFinalize"), "0");
    job.succeed();
}

#[test]
fn a_job_whose_agent_has_been_deleted_can_still_be_traced() {
    let run = Run::default();
    let mut job = standing_by(&run, "init");
    fs::remove_dir_all(run.path("nvkit")).unwrap();
    let mut capture = Job::spawn(&mut launcher(&run, &format!("-p {} --api all", job.pid())));
    capture.await_notice("recording 1 process.");
    job.take("launch k 2");
    capture.interrupt();
    assert_eq!(count(&run.summary().kernels), 2);
    job.succeed();
}
