//! The program keeps its streams, signals and exit code, and the trace outlives any end of it.

use std::fs;
use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;

use libc::{SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGSEGV, SIGSTOP, SIGTERM, SIGUSR1};
use nvkit_tests::traced::{Run, count, text, total};

use crate::{Job, PROGRAM, await_kernels, launcher, scripted, trace};

#[test]
fn it_keeps_its_input_its_output_and_its_exit_code() {
    let run = Run::default();
    let mut job = Job::start(&mut scripted(
        &run,
        "",
        "init, say ready, read, play, exit 3",
    ));
    job.0.stdin.as_mut().unwrap().write_all(b"typed\n").unwrap();
    let output = job.finish();
    assert_eq!(
        (output.status.code(), &*text(&output)[0]),
        (Some(3), "typed\n")
    );
    assert_eq!(count(&run.summary().kernels), 20);
}

#[test]
fn it_inherits_no_descriptor_and_no_change_of_signals() {
    let run = Run::default();
    let signals = &["grep", "^Sig[BI]", "/proc/self/status"][..];
    for (probe, ignored) in [
        (signals, &[][..]),
        (signals, &[SIGHUP, libc::SIGCHLD, libc::SIGPIPE]),
        (&["ls", "/proc/self/fd"], &[]),
    ] {
        let [bare, traced] = [Command::new("env"), launcher(&run, "")].map(|mut command| {
            // SAFETY: the call is safe between fork and exec.
            unsafe {
                command.pre_exec(move || {
                    for &signal in ignored {
                        libc::signal(signal, libc::SIG_IGN);
                    }
                    Ok(())
                })
            };
            let output = command.args(probe).output().unwrap();
            (output.status.code(), text(&output)[0].clone())
        });
        assert!(bare.0 == Some(0) && bare == traced, "{bare:?} {traced:?}");
    }
}

#[test]
fn a_signal_arrives_once_whether_sent_to_the_launcher_or_the_group() {
    for signal in [SIGINT, SIGTERM, SIGHUP, SIGUSR1] {
        for send in [Job::signal_launcher, Job::signal_group] {
            let (run, script) = (
                Run::default(),
                format!("init, catch {signal}, say ready, caught"),
            );
            let job = Job::start(&mut scripted(&run, "", &script));
            send(&job, signal);
            let output = job.finish();
            assert_eq!((output.status.code(), &*text(&output)[0]), (Some(0), "1\n"));
        }
    }
}

#[test]
fn ctrl_c_ends_both_by_that_signal_with_a_whole_file_and_a_summary() {
    let run = Run::default();
    let mut job = Job::start(&mut scripted(&run, "", "init, play, say ready, read"));
    await_kernels(&run, 20);
    job.signal_group(SIGINT);
    let _input = job.0.stdin.take();
    let output = job.finish();
    assert_eq!(output.status.signal(), Some(SIGINT));
    assert!(text(&output)[1].contains("4  52.9%  cold"), "{output:?}");
    assert!(!run.summary().traces[0].is_truncated);
}

#[test]
fn a_sudden_end_keeps_what_came_before_and_the_ranges_that_were_open() {
    for (end, code, signal) in [
        ("_exit 5", Some(5), None),
        ("raise 9", None, Some(SIGKILL)),
        ("raise 11", None, Some(SIGSEGV)),
    ] {
        let run = Run::default();
        let script = format!(
            "init, start 1 0 99 epoch, kernel k 3 9 1, call 1 1 2 1, say ready, read, {end}"
        );
        let job = Job::start(&mut scripted(&run, "", &script));
        await_kernels(&run, 1);
        let (output, summary) = (job.finish(), run.summary());
        assert_eq!(
            (output.status.code(), output.status.signal()),
            (code, signal)
        );
        assert!(summary.traces[0].processes[0].is_cut_off && !summary.traces[0].is_truncated);
        assert!(text(&output)[1].contains("its last moments may be missing"));
        assert!(text(&output)[1].contains("Records lost: unknown"));
        let epoch = total(&summary.ranges, "epoch");
        assert_eq!((epoch.count, epoch.time_ns), (1, 6000));
    }
}

#[test]
fn if_the_launcher_is_killed_the_program_goes_on_and_the_file_is_read_as_far_as_it_goes() {
    let run = Run::default();
    let script =
        "init, play, say ready, read, launch k 5000, sleep 300, launch k 5000, say survived";
    let mut job = Job::start(&mut scripted(&run, "", script));
    await_kernels(&run, 20);
    let input = job.0.stdin.take();
    job.signal_launcher(SIGKILL);
    job.0.wait().unwrap();
    drop(input);
    assert_eq!(text(&job.finish())[0], "survived\n");
    let summary = run.summary();
    assert!(summary.traces[0].is_truncated && count(&summary.kernels) == 20);
}

#[test]
fn a_stuck_launcher_holds_nothing_up_and_the_loss_is_counted() {
    const LAUNCHES: u64 = 150_000;
    let run = Run::default();
    let script = format!("init, say ready, read, launch k {LAUNCHES}, say done");
    let mut job = Job::start(&mut scripted(&run, "--api none", &script));
    job.signal_launcher(SIGSTOP);
    drop(job.0.stdin.take());
    std::io::Read::read_exact(job.0.stdout.as_mut().unwrap(), &mut [0; 5]).unwrap();
    job.signal_launcher(SIGCONT);
    let (output, summary) = (job.finish(), run.summary());
    assert!(summary.lost.dropped > 0 && text(&output)[1].contains("dropped for want of room"));
    assert_eq!(count(&summary.kernels) + summary.lost.dropped, LAUNCHES);
}

#[test]
fn children_land_in_one_file_under_their_ranks() {
    let run = Run::default();
    let job = "RANK=0 $0 init 'launch a 3' & \
               RANK=1 $0 fork init 'launch b 4' join init 'launch b 5' wait; wait";
    assert!(
        launcher(&run, "")
            .args(["sh", "-c", job, PROGRAM])
            .output()
            .unwrap()
            .status
            .success()
    );
    let summary = run.summary();
    let mut processes = Vec::from_iter(
        summary.traces[0]
            .processes
            .iter()
            .map(|it| (&*it.name, it.rank, it.kernels)),
    );
    processes.sort();
    assert_eq!(
        processes,
        [(0, 3), (1, 4), (1, 5)].map(|(rank, kernels)| ("simulated_program", Some(rank), kernels))
    );
    assert_eq!(summary.traces[0].gpus.len(), 1);
}

#[test]
fn a_child_that_is_forked_after_the_start_neither_repeats_records_nor_holds_up_the_end() {
    let (_, summary, _) = trace("", "init, launch k 3, fork, join, wait, launch k 4");
    assert_eq!(
        (summary.traces[0].processes.len(), count(&summary.kernels)),
        (1, 7)
    );

    // This one has the socket open, and lives until the launcher has ended.
    let run = Run::default();
    let mut job = Job::start(&mut scripted(
        &run,
        "",
        "init, fork, say ready, read, join, _exit 0",
    ));
    let input = job.0.stdin.take();
    assert!(job.0.wait().unwrap().success() && !run.summary().traces[0].is_truncated);
    drop(input);
}

#[test]
fn a_forked_childs_nvtx_stays_out_of_its_parents_trace() {
    let script = "init, nvtx, push parent, fork, pop, push child, join, wait, work 1, pop";
    let (_, summary, _) = trace("", script);
    let ranges = Vec::from_iter(summary.ranges.iter().map(|it| (&*it.name, it.time_ns)));
    assert_eq!(ranges, [("parent", 1000)]);
}

#[test]
fn a_child_that_is_forked_after_its_parent_has_used_nvtx_is_traced() {
    let (_, summary, _) = trace("", "nvtx, fork, init, push own, work 2, pop, join, wait");
    assert_eq!(total(&summary.ranges, "own").time_ns, 2000);
}

#[test]
fn work_in_an_exit_handler_from_before_cuda_started_is_recorded() {
    for script in ["work_at_exit, init", "nvtx, work_at_exit, init"] {
        let (_, summary, stderr) = trace("", &format!("{script}, launch k 2"));
        assert_eq!(
            (
                total(&summary.kernels, "at_exit").count,
                count(&summary.kernels)
            ),
            (1, 3)
        );
        assert!(stderr.ends_with("Records lost: none\n"), "{stderr}");
    }
}

#[test]
fn a_file_that_takes_the_agents_descriptor_gets_nothing_from_it() {
    let (run, summary, _) = trace(
        "",
        "init, await cuptiActivityFlushAll 1, close, create own, play, await_attached false",
    );
    assert_eq!(fs::read(run.path("own")).unwrap(), b"");
    assert!(summary.traces[0].processes[0].is_cut_off);
}

#[test]
fn the_agent_holds_the_subscription() {
    let output = scripted(&Run::default(), "", "init, subscribe")
        .output()
        .unwrap();
    assert_eq!(
        text(&output)[0],
        "Err(Some(MultipleSubscribersNotSupported))\n"
    );
}
