//! The edges of a window, its triggers, and windows that repeat.

use nvkit_tests::traced::{Run, count, text, total};
use nvkit_trace::{Event, Events, Summary};

use crate::{Job, PROGRAM, await_file, capture, counts, launcher, report, runner, scripted};
use crate::{standing_by, trace};

const EARLIER_WORK: &str = "waiting for the GPU to finish the work from before";
const OWN_WORK: &str = "waiting for the GPU to finish the window's work";

#[test]
fn outside_a_launched_programs_window_cupti_is_not_attached() {
    let run = Run::default();
    let mut job = Job::spawn(&mut scripted(&run, "--delay 1h", "obey"));
    assert_eq!(job.take("nvtx, init, launch k 1, is_attached"), "false");
    job.succeed();

    let run = Run::default();
    let mut job = Job::spawn(&mut scripted(&run, "--delay 500ms --duration 2", "obey"));
    job.take("nvtx, init, push across, loop 1");
    job.await_notice("the window has ended");
    let summary = run.summary();
    assert!(!summary.traces[0].is_truncated && count(&summary.kernels) > 0);
    assert_eq!(summary.traces[0].duration_ns, 2_000_000_000);
    assert_eq!(job.take("is_attached"), "false");
    job.succeed();
}

#[test]
fn a_window_opens_once_the_work_from_before_has_ended() {
    // The second program uses graphs.
    for script in [
        "init, begin queued",
        "init, begin_capture, end_capture, begin queued",
    ] {
        let run = Run::default();
        let mut job = standing_by(&run, script);
        let mut capture = Job::spawn(&mut launcher(&run, &format!("--pid {}", job.pid())));
        capture.await_notice(EARLIER_WORK);
        job.take("launch unseen 1, finish");
        capture.await_notice("recording");
        job.take("launch seen 1");
        let said = capture.interrupt();
        assert!(said.contains("Note: the window opened"), "{said}");
        assert_eq!(counts(&run.summary().kernels), [("seen", 1)]);
        job.succeed();
    }
}

#[test]
fn a_later_window_waits_for_the_work_from_before_too() {
    let run = Run::default();
    let mut job = standing_by(&run, "init");
    capture(&run, job.pid(), "").interrupt();
    job.take("begin waiter");
    let mut capture = Job::spawn(&mut launcher(&run, &format!("--pid {}", job.pid())));
    capture.await_notice(EARLIER_WORK);
    job.take("finish");
    capture.await_notice("recording");
    capture.interrupt();
    job.succeed();
}

#[test]
fn giving_up_on_a_window_that_cannot_open_leaves_the_job_alone() {
    let run = Run::default();
    let mut job = standing_by(&run, "init, begin waiter");
    let mut capture = Job::spawn(&mut launcher(&run, &format!("--pid {}", job.pid())));
    capture.await_notice(EARLIER_WORK);
    capture.signal_group(libc::SIGINT);
    let output = capture.finish();
    assert!(
        output.status.code() == Some(1) && !run.file().exists(),
        "{output:?}"
    );
    assert_eq!(job.take("launch k 1, is_attached"), "false");
    job.succeed();
}

#[test]
fn an_empty_window_does_not_claim_that_the_gpu_was_idle() {
    let run = Run::default();
    let job = standing_by(&run, "init");
    let said = capture(&run, job.pid(), "--duration 50ms").succeed();
    assert!(said.contains("so the GPU may have been busy"), "{said}");
    job.succeed();
}

#[test]
fn a_window_has_energy_only_if_it_is_long_enough_for_the_drivers_counter() {
    let run = Run::default();
    let job = standing_by(&run, "init, loop 1");
    let has_energy = ["500ms", "1s"].map(|time| {
        capture(&run, job.pid(), &format!("--duration {time}")).succeed();
        run.summary().traces[0].gpus[0].energy_joules.is_some()
    });
    assert_eq!(has_energy, [false, true]);
    job.succeed();
}

/// A job, and its capture, which is waiting for a kernel that runs until `finish`.
fn close_during_a_kernel(run: &Run) -> (Job, Job) {
    let mut job = standing_by(run, "init");
    let mut capture = capture(run, job.pid(), "");
    job.take("begin waiter");
    capture.signal_group(libc::SIGINT);
    capture.await_notice(OWN_WORK);
    (job, capture)
}

#[test]
fn a_kernel_that_ends_long_after_the_window_has_its_times_and_fills_the_window() {
    let run = Run::default();
    let (mut job, capture) = close_during_a_kernel(&run);
    job.take("launch late 3, finish");
    capture.succeed();
    let summary = run.summary();
    assert_eq!(
        (counts(&summary.kernels), summary.lost.total()),
        (vec![("waiter", 1)], 0)
    );
    let gpu = &summary.traces[0].gpus[0];
    assert!(
        gpu.ends_with_window && gpu.busy_ns == gpu.span_ns,
        "{gpu:?}"
    );
    assert!(summary.kernels[0].time_ns > gpu.span_ns + 900_000_000);
    assert_eq!(job.take("is_attached"), "false");
    job.succeed();
}

#[test]
fn a_second_ctrl_c_gives_up_on_the_last_work_and_the_agent_leaves_once_that_ends() {
    let run = Run::default();
    let (mut job, capture) = close_during_a_kernel(&run);
    let said = capture.interrupt();
    assert!(said.contains("No GPU work ended in time"), "{said}");
    job.take("launch k 1, finish, await_attached false");
    job.succeed();
}

#[test]
fn either_edge_can_fall_inside_a_stream_capture() {
    let run = Run::default();
    let mut job = standing_by(&run, "nvtx, init, begin_capture, name_stream unsafe");
    let capture = capture(&run, job.pid(), "");
    job.take("end_capture, launch k 2, begin_capture");
    capture.interrupt();
    assert_eq!(count(&run.summary().kernels), 2);
    assert_eq!(job.take("end_capture, is_attached"), "false");
    job.succeed();
}

#[test]
fn ranges_that_an_edge_cuts_are_counted_apart_and_stay_inside_the_window() {
    let run = Run::default();
    let mut job = standing_by(&run, "nvtx, init, push epoch, push step");
    let capture = capture(&run, job.pid(), "");
    job.take("work 1, pop, push step, work 10, pop, push step, work 10, pop, push step, work 2");
    capture.interrupt();
    job.succeed();
    let summary = run.summary();
    let figures = |totals, name| {
        let total = total(totals, name);
        (total.count, total.time_ns)
    };
    assert_eq!(counts(&summary.ranges), [("step", 2)]);
    assert_eq!(figures(&summary.ranges, "step"), (2, 20_000));
    assert_eq!(figures(&summary.cut_ranges, "step"), (2, 3000));
    assert_eq!(figures(&summary.cut_ranges, "epoch"), (1, 23_000));

    let trace = &summary.traces[0];
    let window = trace.start_ns..=trace.start_ns + trace.duration_ns;
    let spans = Events::open(run.file())
        .unwrap()
        .filter_map(|event| match event.unwrap() {
            Event::Range(range) => Some(range.span),
            _ => None,
        });
    let inside = spans.filter(|span| window.contains(&span.start) && window.contains(&span.end));
    assert_eq!(inside.count(), 5);
}

#[test]
fn a_window_can_last_from_cuda_profiler_start_to_its_stop() {
    let script = "init, launch before 1, profiler_start, launch inside 2, profiler_stop, \
                  launch after 1, await_attached false";
    let (_, summary, _) = trace("--start-on cudaProfilerStart", script);
    assert_eq!(counts(&summary.kernels), [("inside", 2)]);
}

#[test]
fn a_window_can_last_for_the_next_range_of_a_name_and_costs_nothing_before() {
    for name in ["step", "step@lib", "nvtx:step"] {
        let run = Run::default();
        let mut job = standing_by(&run, "nvtx, init, push step lib");
        let flags = format!("--pid {} --start-on {name}", job.pid());
        let mut capture = Job::spawn(&mut launcher(&run, &flags));
        capture.await_notice("waiting for the NVTX range");
        let before = "pop lib, push other lib, launch before 1, pop lib, is_attached";
        assert_eq!(job.take(before), "false");
        job.take("push step lib, launch inside 2, pop lib, launch after 1");
        capture.succeed();
        let summary = run.summary();
        assert_eq!(counts(&summary.kernels), [("inside", 2)]);
        assert_eq!(counts(&summary.ranges), [("lib: step", 1)]);
        job.succeed();
    }
}

#[test]
fn a_trigger_in_one_process_starts_all() {
    let run = Run::default();
    let ranks = "$0 init 'loop 1' 'create ready' 'await_file end' & $0 obey; wait";
    let mut job = Job::spawn(runner(&run).args(["sh", "-c", ranks, PROGRAM]));
    job.take("nvtx, init, await_file ready");
    let flags = format!("--pid {} --start-on step", job.pid());
    let mut capture = Job::spawn(&mut launcher(&run, &flags));
    capture.await_notice("waiting for the NVTX range");
    job.take("push step");
    await_file(&run, |summary| !summary.kernels.is_empty());
    job.take("pop");
    capture.succeed();
    run.put("end", "");
    job.succeed();
}

#[test]
fn a_trigger_that_does_not_come_is_named() {
    let (_, summary, stderr) = trace("--start-on never", "nvtx, init, launch k 1");
    assert!(
        stderr.contains("the NVTX range `never` did not come"),
        "{stderr}"
    );
    assert!(summary.kernels.is_empty());
}

#[test]
fn windows_repeat_into_one_file_and_the_report_has_a_row_for_each() {
    let run = Run::default();
    let job = standing_by(&run, "init, loop 1");
    let capture = capture(&run, job.pid(), "--duration 100ms --every 200ms");
    let whole = |summary: &Summary| {
        let has_work = |it: &&nvkit_trace::summary::Trace| !it.is_truncated && !it.gpus.is_empty();
        summary.traces.iter().filter(has_work).count()
    };
    await_file(&run, |summary| whole(summary) >= 3);
    let said = capture.interrupt();
    job.succeed();
    let traces = run.summary().traces;
    assert!(
        traces
            .iter()
            .map(|it| it.window.unwrap())
            .eq(1..=traces.len() as u32)
    );
    assert!(traces.is_sorted_by(|a, b| a.start_ns + a.duration_ns < b.start_ns));
    let [shown, _] = text(&report(&run, "run.pftrace").output().unwrap());
    assert!(said.ends_with(&shown), "{said}{shown}");
    let rows = shown.lines().skip_while(|line| !line.starts_with("Window"));
    assert_eq!(
        rows.take_while(|line| !line.is_empty()).count(),
        traces.len() + 1
    );
}

#[test]
fn windows_end_with_the_room_in_the_file_or_with_the_program() {
    let run = Run::default();
    let job = standing_by(&run, "init");
    let said = capture(
        &run,
        job.pid(),
        "--duration 10ms --every 20ms --max-size 4kB",
    )
    .succeed();
    assert!(said.contains("has no room for another window"), "{said}");
    assert!(run.summary().traces.len() > 1 && run.file().metadata().unwrap().len() <= 4400);
    job.succeed();

    let run = Run::default();
    let mut job = Job::spawn(&mut scripted(&run, "--duration 50ms --every 100ms", "obey"));
    job.take("init, loop 1");
    await_file(&run, |summary| {
        summary
            .traces
            .iter()
            .filter(|it| !it.gpus.is_empty())
            .count()
            > 1
    });
    job.succeed();
    assert!(run.summary().traces.iter().all(|it| !it.is_truncated));
}

#[test]
fn a_note_that_holds_for_every_window_is_told_once() {
    let run = Run::default();
    let job = standing_by(&run, "init, profile");
    let said = capture(
        &run,
        job.pid(),
        "--duration 10ms --every 20ms --max-size 9kB",
    )
    .succeed();
    let lines = |start| {
        said.lines()
            .filter(move |it| it.starts_with(start) && it.contains("stays"))
    };
    assert_eq!(
        ["nvkit: ", "Note in window 1 and"].map(|it| lines(it).count()),
        [1, 1],
        "{said}"
    );
    job.succeed();
}
