//! What a trace holds, as its summary shows.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use nvkit_tests::traced::{Run, count, nvkit, text, total};

use crate::{scripted, trace};

#[test]
fn the_recorded_program_has_its_totals_under_each_release() {
    for version in [18, 22, 26, 130_001] {
        let (_, summary, _) = trace("", &format!("version {version}, init, play"));
        let kernels = Vec::from_iter(summary.kernels.iter().map(|it| (&*it.name, it.count)));
        assert_eq!(
            kernels,
            [
                ("cold", 4),
                ("hot", 4),
                ("scale", 6),
                ("tock()", 4),
                ("nothing", 2)
            ]
        );
        assert_eq!(
            total(&summary.copies, "copy host to device").bytes,
            Some(16 << 20)
        );
        let ranges = Vec::from_iter(summary.ranges.iter().map(|it| (&*it.name, it.count)));
        assert_eq!(
            ranges,
            [("step", 4), ("backward", 4), ("forward", 4), ("graph", 1)]
        );
        let all: u64 = summary
            .kernels
            .iter()
            .chain(&summary.copies)
            .map(|it| it.time_ns)
            .sum();
        assert_eq!(summary.ranges[0].time_ns + summary.ranges[3].time_ns, all);
        assert_eq!(summary.lost.total(), 0);
    }
}

#[test]
fn sim_with_no_command_plays_the_recording_and_report_says_the_same() {
    let run = Run::default();
    let output = run.command("--sim").output().unwrap();
    let [stdout, stderr] = text(&output);
    assert!(
        output.status.success() && stdout.is_empty() && stderr.starts_with("\nSimulated"),
        "{stderr}"
    );
    assert!(
        stderr.contains("85.9% of the 2.56 ms") && stderr.contains(" J over the whole trace"),
        "{stderr}"
    );
    let report = nvkit()
        .current_dir(run.path(""))
        .args(["report", "run.pftrace"])
        .output()
        .unwrap();
    assert_eq!(text(&report), [&stderr[1..], ""]);
}

#[test]
fn busy_time_counts_overlaps_once_and_the_longest_gaps_come_first() {
    let (_, summary, _) = trace(
        "",
        "init, kernel a 900 1000 1, kernel a 0 100 2, kernel b 50 200 3, kernel a 250 300 4",
    );
    let gpu = &summary.traces[0].gpus[0];
    assert_eq!((gpu.span_ns, gpu.busy_ns), (1_000_000, 350_000));
    assert_eq!(
        Vec::from_iter(gpu.idle_gaps.iter().map(|gap| gap.duration_ns)),
        [600_000, 50_000]
    );
    assert_eq!(
        gpu.idle_gaps[0].offset_ns - gpu.idle_gaps[1].offset_ns,
        100_000
    );
}

#[test]
fn a_range_has_the_time_of_the_work_that_its_thread_launched_in_any_order_of_records() {
    let script = "init, start 1 0 1 early, end 2 60 3, start 1 10 2 inner, \
                  kernel k 100 101 1, call 1 11 12 1, call 1 13 14 2, call 2 15 16 3, end 1 20 2, \
                  kernel k 110 114 3, kernel k 120 128 4, await cuptiActivityFlushAll 3, \
                  kernel k 102 104 2, call 1 31 32 4, start 1 30 3 handed, end 1 70 1";
    let (_, summary, _) = trace("", script);
    let times = ["early", "inner", "handed"].map(|name| total(&summary.ranges, name).time_ns);
    assert_eq!(times, [11_000, 3000, 8000]);
}

#[test]
fn a_range_of_the_null_domain_is_recorded_and_others_have_their_domains_name() {
    let (_, summary, _) = trace("", "nvtx, nvtx, push plain, push inner NCCL");
    let names = Vec::from_iter(summary.ranges.iter().map(|it| &it.name));
    assert_eq!(names, ["NCCL: inner", "plain"]);
}

#[test]
fn a_range_can_begin_before_cuda_and_end_on_another_thread() {
    let script = "nvtx, start_wide größe, init, work 3, end_elsewhere 1, end_elsewhere 1, work 4, \
                  pop, end_elsewhere 99";
    let (_, summary, _) = trace("", script);
    let ranges = Vec::from_iter(summary.ranges.iter().map(|it| (&*it.name, it.time_ns)));
    assert_eq!((ranges, summary.lost.total()), (vec![("größe", 3000)], 0));
}

#[test]
fn the_null_domain_and_no_domain_have_one_stack() {
    for [push, pop] in [["push", "plain_pop"], ["plain_push", "pop"]] {
        let script = format!(
            "nvtx, init, plain_push outer, {push} inner, work 1, {pop}, work 2, plain_pop, work 4"
        );
        let (_, summary, _) = trace("", &script);
        let times = ["inner", "outer"].map(|name| total(&summary.ranges, name).time_ns);
        assert_eq!(times, [1000, 3000]);
    }
}

#[test]
fn a_clock_that_counts_from_boot_gives_the_same_trace() {
    let script = "nvtx, init, play, plain_push range, work 5, plain_pop";
    let [usual, wsl] = ["", "wsl, "].map(|clock| trace("", &format!("{clock}{script}")).1);
    assert_eq!((count(&wsl.kernels), wsl.lost.total()), (21, 0));
    assert_eq!((&wsl.kernels, &wsl.ranges), (&usual.kernels, &usual.ranges));
    let trace = &wsl.traces[0];
    assert!(trace.gpus[0].idle_gaps[0].offset_ns < trace.duration_ns + 1_000_000_000);
    assert_ne!(trace.gpus[0].idle_gaps[0].offset_ns, 0);
}

#[test]
fn a_kernels_name_is_whole_up_to_64_kib() {
    let [long, endless] = [5000, 70_000].map(|length| "n".repeat(length));
    let script = format!("init, launch {long} 3, launch _Z5000{long}v 2, launch {endless} 1");
    let mut kernels = trace("", &script).1.kernels;
    kernels.sort_by_key(|kernel| kernel.count);
    let lengths = Vec::from_iter(kernels.iter().map(|kernel| kernel.name.len()));
    assert_eq!(lengths, [64 << 10, 5002, 5000]);
}

#[test]
fn two_contexts_with_one_stream_id_have_a_track_each() {
    let (run, ..) = trace("", "init, kernel a 0 10 1 1, kernel b 20 30 2 2");
    let packets = nvkit_tests::trace_file::parts(&std::fs::read(run.file()).unwrap()).1;
    let tracks = |name: &[u8]| packets.windows(name.len()).filter(|it| *it == name).count();
    assert_eq!(
        [&b"cuda:0 stream 0"[..], b"stream 0 of context 2"].map(tracks),
        [2, 1]
    );
}

#[test]
fn with_no_calls_the_time_of_a_range_is_unknown_and_not_zero() {
    let (_, summary, stderr) = trace("--api none", "init, play");
    assert!(
        summary.ranges.is_empty() && stderr.contains("NVTX ranges is unknown"),
        "{stderr}"
    );
}

#[test]
fn a_program_that_ends_before_its_window_is_said_to() {
    let (_, summary, stderr) = trace("--delay 1h", "init, play");
    assert!(summary.kernels.is_empty() && summary.ranges.is_empty());
    assert!(
        stderr.contains("ended before the window opened"),
        "{stderr}"
    );
}

#[test]
fn records_that_cannot_be_drawn_are_counted() {
    let script = "init, kernel good 1 2 1, kernel past -99000000 5 2, kernel future 5 99000000 3, \
                  start 1 9 1 backwards, end 1 8 1, kernel reversed 9 8 4, unfinished, drop 7";
    let (_, summary, stderr) = trace("", script);
    assert_eq!((count(&summary.kernels), summary.ranges.len()), (1, 0));
    let line = "Records lost: 7 dropped for want of room, 2 unfinished or with no times, \
                3 with impossible times\n";
    assert!(stderr.ends_with(line), "{stderr}");
}

#[test]
fn names_are_text_in_the_file_and_harmless_on_a_terminal() {
    let (run, name) = (Run::default(), b"a\x1b[2J\n\xff\xc2\x9b\xe2\x80\xae");
    let steps = [
        [b"launch ", &name[..], b" 1"].concat(),
        [b"start 1 0 1 ", &name[..]].concat(),
    ];
    let traced = scripted(&run, "", "init")
        .args(steps.iter().map(|it| OsStr::from_bytes(it)))
        .output();
    let [plain, json] = [&[][..], &["--json"]].map(|flags| {
        nvkit()
            .arg("report")
            .args(flags)
            .arg(run.file())
            .output()
            .unwrap()
    });
    for bytes in [&traced.unwrap().stderr, &plain.stdout, &json.stdout] {
        let shown = str::from_utf8(bytes).unwrap();
        assert!(
            shown.matches("[2J\\n\u{fffd}").count() == 2
                && !shown.contains(['\x1b', '\u{9b}', '\u{202e}']),
            "{shown}"
        );
    }
    let json: serde_json::Value = serde_json::from_slice(&json.stdout).unwrap();
    assert_eq!(json["kernels"][0]["name"], *String::from_utf8_lossy(name));
}
