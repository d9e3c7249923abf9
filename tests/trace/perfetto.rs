//! The timeline itself, read with the schema in Perfetto's Python package.
//!
//! `cargo xtask ci` runs these.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use nvkit_tests::reference::python;
use nvkit_tests::trace_file::LINES_SAMPLE;
use nvkit_tests::traced::{Run, text};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Job, await_file, await_kernels, capture, scripted, standing_by, trace};

#[derive(Debug, Deserialize)]
struct Timeline {
    tracks: Vec<String>,
    slices: Vec<Slice>,
    counters: BTreeMap<String, Vec<f64>>,
    /// Those of its tracks and its arrows.
    ids: BTreeSet<u64>,
    /// The clock of its times, and one moment on that and on others.
    clock: Option<String>,
    clocks: BTreeMap<String, u64>,
}

#[derive(Debug, Deserialize)]
struct Slice {
    name: String,
    category: String,
    track: String,
    lane: u64,
    duration: u64,
    parent: Option<String>,
    /// The slice at which its arrow starts.
    from: Option<usize>,
    /// The file, the line and the function of each frame, from the outside in.
    stack: Vec<(String, u32, String)>,
    args: Value,
}

impl Timeline {
    fn of(file: &Path) -> Self {
        let output = python()
            .args(["-c", include_str!("draw.py")])
            .arg(file)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", text(&output)[1]);
        serde_json::from_slice(&output.stdout).unwrap()
    }

    fn named(&self, name: &str) -> Vec<&Slice> {
        self.slices
            .iter()
            .filter(|slice| slice.name == name)
            .collect()
    }

    fn work(&self) -> impl Iterator<Item = &Slice> {
        self.slices
            .iter()
            .filter(|slice| slice.track.starts_with("cuda:"))
    }
}

#[test]
#[ignore = "needs Perfetto's Python package"]
fn the_recorded_program_has_its_tracks_details_and_arrows() {
    let (run, ..) = trace("", "init, play, sleep 500");
    let timeline = Timeline::of(&run.file());
    for track in [
        "simulated_program",
        "cuda:0 stream 13",
        "cuda:0 stream 14",
        "GPU 0 NVIDIA H100 80GB HBM3",
    ] {
        assert!(
            timeline.tracks.iter().any(|it| it == track),
            "{:?}",
            timeline.tracks
        );
    }
    let hot = timeline.named("hot")[0];
    assert_eq!(
        hot.args,
        json!({"grid": "264x1x1", "block": "256x1x1", "registers": 16, "shared_memory": 0})
    );
    assert_eq!(
        timeline.named("copy host to device")[0].args,
        json!({"bytes": 4 << 20})
    );
    assert_eq!(
        timeline.named("cudaMalloc")[0].args,
        json!({"bytes": 1 << 20})
    );
    assert_eq!(timeline.named("forward")[0].parent.as_deref(), Some("step"));
    assert_eq!(
        timeline.slices[hot.from.unwrap()].parent.as_deref(),
        Some("forward")
    );

    let mut arrows = BTreeMap::<_, u32>::new();
    for work in timeline.work() {
        *arrows
            .entry((&*timeline.slices[work.from.unwrap()].name, &*work.category))
            .or_default() += 1;
    }
    let expected = [
        (("cudaGraphLaunch", "copy"), 2),
        (("cudaGraphLaunch", "kernel"), 4),
        (("cudaGraphLaunch", "set"), 2),
        (("cudaLaunchKernel", "kernel"), 16),
        (("cudaMemcpyAsync", "copy"), 8),
        (("cudaMemsetAsync", "set"), 4),
    ];
    assert_eq!(arrows, expected.into());
    let first = ["power", "SM clock", "throttled"].map(|name| timeline.counters[name][0]);
    assert_eq!(first, [144.727, 1980.0, 0.0]);
}

#[test]
#[ignore = "needs Perfetto's Python package"]
fn steps_and_the_causes_of_idleness_are_tracks() {
    let step = |number: u32| {
        let (start, launch) = (number * 5000, number + 1);
        format!(
            ", call 1 {start} {} {launch}, kernel k {} {} {launch}",
            start + 5,
            start + 10,
            start + 1010
        )
    };
    let timeline = Timeline::of(
        &trace("", &format!("init{}", String::from_iter((0..6).map(step))))
            .0
            .file(),
    );
    let on = |track: &str| {
        let slices = timeline.slices.iter().filter(|it| it.track == track);
        Vec::from_iter(slices.map(|it| (&*it.name, it.duration / 1000, it.args.clone())))
    };
    let steps = (1..=6).map(|it| {
        (
            "step",
            if it < 6 { 5000 } else { 1000 },
            json!({"number": it}),
        )
    });
    assert_eq!(on("steps of cuda:0"), Vec::from_iter(steps));
    assert_eq!(
        on("idle time of cuda:0"),
        vec![("host work", 4000, json!({"idle_ns": 4_000_000})); 5]
    );
}

#[test]
#[ignore = "needs Perfetto's Python package"]
fn api_picks_the_calls() {
    for (flags, script, expected) in [
        ("--api none", "init", &[][..]),
        ("", "init", &["cuLaunchKernel"]),
        ("", "version 18, init", &["cuLaunchKernel"]),
        ("--api all", "init", &["cuCtxGetDevice", "cuLaunchKernel"]),
    ] {
        let timeline = Timeline::of(
            &trace(flags, &format!("{script}, query, launch k 1"))
                .0
                .file(),
        );
        let calls = timeline
            .slices
            .iter()
            .filter(|slice| slice.category == "call");
        assert_eq!(Vec::from_iter(calls.map(|call| &call.name)), expected);
        assert_eq!(timeline.work().count(), 1);
    }
}

#[test]
#[ignore = "needs Perfetto's Python package"]
fn slices_that_overlap_each_keep_their_length() {
    // Each is named for its length in microseconds.
    let script = "init, kernel 20 10 30 1, kernel 25 15 40 2, kernel 5 30 35 3, kernel 10 0 10 4, \
                  kernel 0 30 30 5, start 1 0 1 21, start 1 10 2 32, end 1 21 1, start 1 22 3 4, \
                  start 1 22 4 2, end 1 24 4, end 1 26 3, end 1 42 2, start 1 50 5 9, \
                  call 1 55 70 9, end 2 59 5, call 1 60 75 10, mark 1 80 6 0";
    let timeline = Timeline::of(&trace("", script).0.file());
    let recorded = || {
        timeline
            .slices
            .iter()
            .filter(|it| !it.track.contains(" of cuda:"))
    };
    assert_eq!(recorded().count(), 13);
    for slice in recorded() {
        assert_eq!(
            slice.duration,
            1000 * slice.name.parse().unwrap_or(15),
            "{slice:?}"
        );
    }
    let lanes = BTreeSet::from_iter(timeline.work().map(|slice| slice.lane));
    // The kernels of one flush are placed in order, and need two. A flush among them adds one.
    assert!((2..=3).contains(&lanes.len()));
    assert_eq!(timeline.named("4")[0].parent.as_deref(), Some("32"));
}

#[test]
#[ignore = "needs Perfetto's Python package"]
fn the_file_of_a_job_that_was_killed_whole_is_well_formed() {
    let run = Run::default();
    let job = Job::start(&mut scripted(
        &run,
        "",
        "init, start 1 0 99 open, play, say ready, read",
    ));
    await_kernels(&run, 20);
    job.signal_group(libc::SIGKILL);
    job.finish();
    assert_eq!(Timeline::of(&run.file()).named("cold").len(), 4);
}

#[test]
#[ignore = "needs Perfetto's Python package"]
fn each_piece_of_work_in_the_real_sample_has_an_arrow_from_its_call() {
    let run = Run::default();
    let timeline = Timeline::of(&run.put("sample", nvkit_tests::trace_file::SAMPLE));
    assert!(
        timeline
            .work()
            .all(|work| timeline.slices[work.from.unwrap()].category == "call")
    );
    assert_eq!(timeline.work().count(), 21);
}

#[test]
#[ignore = "needs Perfetto's Python package"]
fn a_file_can_be_aligned_with_a_system_trace_and_shares_no_id_with_another() {
    let since_boot = || {
        let text = std::fs::read_to_string("/proc/uptime").unwrap();
        text.split(' ').next().unwrap().parse::<f64>().unwrap()
    };
    let (before, start) = (since_boot(), nvkit_core::time::now());
    let [first, second] = [(); 2].map(|()| Timeline::of(&trace("", "init, play").0.file()));
    let boot = first.clocks["BUILTIN_CLOCK_BOOTTIME"] as f64 / 1e9;
    assert!((before..since_boot() + 0.01).contains(&boot));
    assert_eq!(first.clock.as_deref(), Some("BUILTIN_CLOCK_REALTIME"));
    assert!((start..nvkit_core::time::now()).contains(&first.clocks["BUILTIN_CLOCK_REALTIME"]));
    assert!(first.ids.len() > 30 && first.ids.is_disjoint(&second.ids));
}

#[test]
#[ignore = "needs Perfetto's Python package"]
fn repeated_windows_share_their_tracks_and_a_range_across_them_is_drawn_in_each() {
    let run = Run::default();
    let job = standing_by(&run, "nvtx, init, push epoch, loop 1");
    let capture = capture(&run, job.pid(), "--duration 200ms --every 300ms");
    let has_work = |it: &&nvkit_trace::summary::Trace| !it.gpus.is_empty();
    await_file(&run, |summary| {
        summary.traces.iter().filter(has_work).count() >= 3
    });
    capture.interrupt();
    job.succeed();
    let (timeline, summary) = (Timeline::of(&run.file()), run.summary());
    let tracks = |start| {
        timeline
            .tracks
            .iter()
            .filter(|it| it.starts_with(start))
            .count()
    };
    assert_eq!(["simulated_program", "GPU 0", "power"].map(tracks), [1; 3]);
    assert_eq!(
        timeline.named("tick").len() as u64,
        summary.kernels[0].count
    );
    let epochs = timeline.named("epoch");
    assert!(epochs.len() >= 3 && epochs.iter().all(|it| it.duration <= 200_000_000));
    assert!(epochs.iter().all(|it| it.args == json!({"cut": 1})));
}

#[test]
#[ignore = "needs Perfetto's Python package"]
fn stacks_are_on_the_slices_and_counters_have_tracks() {
    let run = Run::default();
    let timeline = Timeline::of(&run.put("sample", LINES_SAMPLE));
    let functions = |slice: &Slice| Vec::from_iter(slice.stack.iter().map(|it| it.2.clone()));
    let node = timeline
        .work()
        .find(|it| !it.args["graph"].is_null())
        .unwrap();
    let replay = &timeline.slices[node.from.unwrap()];
    assert_eq!(
        functions(replay),
        ["<module>", "graphs", "CUDAGraph.replay"]
    );
    let (outer, capture) = node.stack.split_at(replay.stack.len());
    assert!(outer == replay.stack && capture[0].2 == "(graph)");
    assert_eq!(
        capture.last(),
        Some(&("lines.py".into(), 12, "ten_kernels".into()))
    );
    assert!(
        timeline
            .slices
            .iter()
            .any(|it| it.category == "sample" && !it.stack.is_empty())
    );
    for track in ["SM activity", "tensor-core activity", "memory bandwidth"] {
        assert!(
            timeline.counters[track]
                .iter()
                .all(|it| (0.0..=100.0).contains(it))
        );
    }
}
