//! The lines of Python behind real kernels. It needs python3 with PyTorch and Triton.

use nvkit_tests::job::Job;
use nvkit_tests::traced::{Run, line_of, nvkit, text, work};
use nvkit_trace::event::{Work, WorkKind};

const SCRIPT: &str = include_str!("../workloads/lines.py");

/// Runs one of the script's functions.
fn trace(function: &str) -> Run {
    let run = Run::default();
    let mut command = run.command("");
    command.arg("python3").arg(run.put("lines.py", SCRIPT));
    let output = command.arg(function).output().unwrap();
    println!("{}", text(&output)[1]);
    assert!(output.status.success());
    run.keep(&format!("lines-{function}"));
    run
}

fn kernels(run: &Run) -> Vec<Work> {
    let mut all = work(run);
    all.retain(|it| matches!(it.kind, WorkKind::Kernel(_)));
    all
}

#[track_caller]
fn line(work: &Work) -> u32 {
    let frame = work.line().unwrap_or_else(|| panic!("{work:?}"));
    assert_eq!(frame.file, "lines.py", "{work:?}");
    frame.line
}

fn ten_from(mark: &str) -> Vec<u32> {
    (line_of(SCRIPT, mark)..).take(10).collect()
}

/// Whether some frame is on the line with `mark`.
fn passes_through(work: &Work, mark: &str) -> bool {
    let (mut frames, line) = (
        work.stack.iter().flat_map(|it| it.frames()),
        line_of(SCRIPT, mark),
    );
    frames.any(|it| it.file == "lines.py" && it.line == line)
}

#[test]
#[ignore = "needs a GPU"]
fn each_kernel_of_a_graph_has_its_own_line_through_a_clone_and_an_update() {
    let mut nodes = kernels(&trace("graphs"));
    nodes.retain(|it| it.graph.is_some());
    let expected = [
        ten_from("# first of ten").repeat(6),
        ten_from("# first of ten more"),
    ];
    assert_eq!(Vec::from_iter(nodes.iter().map(line)), expected.concat());
    assert!(nodes[..50].iter().all(|it| passes_through(it, "# replay")));
}

#[test]
#[ignore = "needs a GPU"]
fn triton_and_compiled_kernels_have_the_users_lines() {
    let all = kernels(&trace("compiled"));
    let lines = |name| Vec::from_iter(all.iter().filter(|it| it.name == name).map(line));
    assert_eq!(lines("double"), [line_of(SCRIPT, "# triton"); 9]);

    let (body, mut counts) = (line_of(SCRIPT, "# body of fused"), [0; 2]);
    for kernel in all.iter().filter(|it| it.name.starts_with("triton_")) {
        // The compiled function is one call, which is on the line of its `def`, or in its body.
        if passes_through(kernel, "# compiled forward") {
            let call = line_of(SCRIPT, "# compiled forward");
            assert!([body - 1, body, call].contains(&line(kernel)), "{kernel:?}");
            counts[0] += 1;
        } else {
            assert_eq!(line(kernel), line_of(SCRIPT, "# compiled backward"));
            counts[1] += 1;
        }
    }
    assert!(counts[0] >= 9 && counts[1] >= 9, "{counts:?}");
    let frames = all
        .iter()
        .flat_map(|it| &it.stack)
        .flat_map(|it| it.frames());
    for file in frames.map(|it| &it.file) {
        assert!(
            !file.starts_with('/') && !file.contains("torchinductor_"),
            "{file}"
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn backward_passes_in_quick_succession_each_have_their_own_line() {
    let all = kernels(&trace("backward"));
    for (name, mark) in [
        ("cos_kernel", "# gradient of the sine"),
        ("tanh_backward", "# gradient of the tangent"),
    ] {
        let own = all.iter().filter(|it| it.name.contains(name));
        assert_eq!(Vec::from_iter(own.map(line)), [line_of(SCRIPT, mark); 500]);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn idle_time_goes_to_the_data_loader_the_collector_and_a_sleep() {
    let summary = trace("absences").summary();
    let mut lines = Vec::from_iter(summary.findings[0].lines.iter().map(|it| it.line));
    lines.sort();
    assert_eq!(
        lines,
        ["# loader", "# collector", "# sleep"].map(|it| line_of(SCRIPT, it))
    );
}

#[test]
#[ignore = "needs a GPU"]
fn on_demand_a_graph_from_before_the_window_has_only_its_replays_line() {
    let (run, mut command) = (Run::default(), nvkit());
    command
        .current_dir(run.path(""))
        .args(["run", "--dir=.", "python3"]);
    let mut job = Job::start(command.arg(run.put("lines.py", SCRIPT)).arg("serve"));
    for _ in 0..2 {
        let mut capture = Job::spawn(&mut run.command(&format!("--pid {}", job.pid())));
        capture.await_notice("recording");
        job.take("turn");
        let said = capture.interrupt();
        assert!(
            said.contains("whose capture the trace did not see"),
            "{said}"
        );

        let all = kernels(&run);
        assert_eq!(line(&all[0]), line_of(SCRIPT, "# eager"));
        let nodes = Vec::from_iter(all.iter().filter(|it| it.graph.is_some()));
        let expected = [
            vec![line_of(SCRIPT, "# old graph"); 10],
            ten_from("# first of ten more"),
        ];
        assert_eq!(
            Vec::from_iter(nodes.iter().map(|it| line(it))),
            expected.concat()
        );
        assert!(nodes[..10].iter().all(|it| it.node_stack.is_none()));
    }
    job.succeed();
}
