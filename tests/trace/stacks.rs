//! Python's stacks, from real interpreters on the simulated driver.
//!
//! Each test runs under all those in `NVKIT_TEST_PYTHONS`, a list of paths, or else under `PYTHON`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use nvkit_tests::job::Job;
use nvkit_tests::traced::{Run, events, line_of, text, work};
use nvkit_trace::event::{Event, Stack, Work};
use nvkit_trace::summary::FindingKind;
use serde_json::Value;

use crate::{capture, launcher, report, runner};

const SCRIPT: &str = include_str!("lines.py");

const AUTOGRAD: &str = "import sys
def _engine_run_backward(tasks, describe):
    tasks.put(describe(sys._getframe())); tasks.join()
";

fn pythons() -> Vec<PathBuf> {
    let all = env::var_os("NVKIT_TEST_PYTHONS").or_else(|| env::var_os("PYTHON"));
    env::split_paths(&all.expect("set NVKIT_TEST_PYTHONS or PYTHON")).collect()
}

/// `command` with the interpreter, the script and its function.
fn with_script(run: &Run, mut command: Command, python: &Path, function: &str) -> Command {
    fs::create_dir_all(run.path("site-packages/torch/autograd")).unwrap();
    run.put("site-packages/torch/autograd/graph.py", AUTOGRAD);
    command
        .arg(python)
        .args(["-Wignore", "-B"])
        .arg(run.put("lines.py", SCRIPT))
        .arg(function)
        .env("PYTHONPATH", run.path("site-packages"))
        // What is freed is overwritten.
        .env("MALLOC_PERTURB_", "165");
    command
}

fn trace(python: &Path, flags: &str, function: &str) -> Run {
    let run = Run::default();
    let output = with_script(&run, launcher(&run, flags), python, function)
        .output()
        .unwrap();
    let said = &text(&output)[1];
    assert!(
        output.status.success() && !said.contains("Note:"),
        "{python:?}: {said}"
    );
    run
}

/// As the script names a kernel.
fn describe(stack: &Stack) -> String {
    let frames = stack.frames().map(|it| {
        let name = it.function.rsplit('.').next().unwrap();
        format!("{name}:{}", it.line)
    });
    Vec::from_iter(frames).join(" ")
}

/// There are `least` kernels or more, and each has the stack of its name.
fn check(function: &str, least: usize) {
    for python in pythons() {
        let work = work(&trace(&python, "", function));
        assert!(work.len() >= least, "{python:?} has {}", work.len());
        for it in work {
            let stack = it.node_stack.or(it.stack);
            assert_eq!(
                stack.as_ref().map(describe).as_deref(),
                Some(&*it.name),
                "{python:?}"
            );
        }
    }
}

macro_rules! checks {
    ($($test:ident: $function:literal, $least:literal;)+) => {$(
        #[test]
        #[ignore = "needs Python"]
        fn $test() {
            check($function, $least);
        }
    )+};
}

checks! {
    generators_coroutines_and_special_methods_have_their_frames: "language", 400;
    lines_are_right_all_through_a_long_function: "line_tables", 57;
    each_thread_has_its_own_stack: "threads", 2720;
    code_in_the_place_of_freed_code_has_its_own_name_and_line: "replaced", 300;
    a_fork_disturbs_neither_side: "forks", 10;
    a_backward_pass_goes_on_from_the_line_that_called_it: "backward", 81;
    a_graphs_kernels_have_their_captures_through_a_clone_and_an_update: "graphs", 4;
}

#[test]
#[ignore = "needs Python"]
fn a_deep_stack_keeps_its_innermost_frames() {
    for python in pythons() {
        let work = work(&trace(&python, "", "recursion"));
        let stacks = Vec::from_iter(work.iter().map(|it| describe(it.stack.as_ref().unwrap())));
        assert!(stacks.len() == 3 && stacks[0] == *work[0].name);
        for (stack, work) in stacks.iter().zip(&work).skip(1) {
            let kept = stack.strip_prefix("(outer frames left out):0").unwrap();
            assert!(work.name.ends_with(kept) && kept.matches(' ').count() == 256);
        }
    }
}

#[test]
#[ignore = "needs Python"]
fn the_interpreter_shuts_down_while_threads_launch() {
    for python in pythons() {
        let work = work(&trace(&python, "", "shutdown"));
        let in_loop = work.iter().filter(|it| it.name == "for ever");
        let lines = Vec::from_iter(in_loop.filter_map(Work::line).map(|it| it.line));
        let expected = line_of(SCRIPT, "cuda.launch_for_ever()");
        assert!(lines.iter().all(|&it| it == expected), "{python:?}");
        assert!(work.iter().any(|it| it.name == "late"));
    }
}

#[test]
#[ignore = "needs Python"]
fn idle_time_goes_to_the_lines_that_sleep_and_compute() {
    for python in pythons() {
        let summary = trace(&python, "", "idle").summary();
        let finding = &summary.findings[0];
        assert_eq!(finding.kind, FindingKind::HostWork);
        // How the time is shared out depends on how busy the machine is.
        let is_named = |function: &str, lines: std::ops::Range<u32>| {
            let mut all = finding.lines.iter();
            all.any(|it| it.function.starts_with(function) && lines.contains(&it.line))
        };
        let [sleep, spin] = ["# sleep", "# spin"].map(|it| line_of(SCRIPT, it));
        assert!(
            is_named("idle", sleep..sleep + 1),
            "{python:?}: {finding:?}"
        );
        assert!(is_named("spin", spin..spin + 2), "{python:?}: {finding:?}");

        let first = line_of(SCRIPT, "# first");
        let first = summary.lines.iter().find(|it| it.line == first).unwrap();
        assert_eq!((&*first.file, first.gpu_ns), ("lines.py", 12 * 200_000));
        let gpu = &summary.traces[0].gpus[0];
        let idle = summary.lines.iter().map(|it| it.idle_ns).sum::<u64>();
        assert_eq!(idle, gpu.span_ns - gpu.busy_ns);
    }
}

#[test]
#[ignore = "needs Python"]
fn samples_of_a_thread_whose_frames_come_and_go_are_stacks_that_it_had() {
    for python in pythons() {
        let samples = events(&trace(&python, "", "churn")).filter_map(|event| match event {
            Event::Sample(sample) => Some(describe(&sample.stack)),
            _ => None,
        });
        let samples = Vec::from_iter(samples.filter(|it| it.contains(" churn:")));
        assert!(!samples.is_empty());
        for (name, other) in [("left", "right"), ("right", "left")] {
            let call = format!(" churn:{} ", line_of(SCRIPT, &format!("# {name}")));
            for stack in samples.iter().filter(|it| it.contains(name)) {
                assert!(
                    stack.contains(&call) && !stack.contains(other),
                    "{python:?}: {stack}"
                );
            }
        }
    }
}

#[test]
#[ignore = "needs Python"]
fn copies_waits_and_allocations_have_stacks_with_any_choice_of_calls() {
    for flags in ["", "--api all"] {
        let lines = events(&trace(&pythons()[0], flags, "calls")).filter_map(|it| match it {
            Event::Call(call) => Some(call.stack?.line().line),
            _ => None,
        });
        assert_eq!(Vec::from_iter(lines), [line_of(SCRIPT, "# calls"); 4]);
    }
}

#[test]
#[ignore = "needs Python"]
fn a_capture_on_demand_has_lines_and_says_that_it_missed_a_graphs_capture() {
    for python in pythons() {
        let run = Run::default();
        let mut job = Job::spawn(&mut with_script(&run, runner(&run), &python, "serve"));
        job.take("turn");
        // The second has numbers of its own for the same stacks.
        for _ in 0..2 {
            let capture = capture(&run, job.pid(), "");
            job.take("turn");
            assert!(
                capture
                    .interrupt()
                    .contains("whose capture the trace did not see")
            );
            let (work, replay) = (work(&run), line_of(SCRIPT, "# replay"));
            assert_eq!(work.len(), 3);
            assert_eq!(describe(work[0].stack.as_ref().unwrap()), *work[0].name);
            assert!(work[1].node_stack.is_none() && work[1].line().unwrap().line == replay);
            let lines = run.summary().lines;
            let line = lines.iter().find(|it| it.line == replay).unwrap();
            assert_eq!([line.gpu_ns, line.replay_only_ns], [20_000; 2]);
            let has_stack = |it| matches!(it, Event::Call(call) if call.stack.is_some());
            assert_eq!(events(&run).map(has_stack).filter(|&it| it).count(), 6);
        }
        job.succeed();
    }
}

#[test]
#[ignore = "needs Python"]
fn a_file_has_no_folder_of_the_machines_and_can_have_no_stacks() {
    let python = &pythons()[0];
    let run = trace(python, "", "backward");
    let frames = work(&run).into_iter().flat_map(|it| it.stack);
    let mut files = Vec::from_iter(
        frames.flat_map(|it| Vec::from_iter(it.frames().map(|frame| frame.file.to_string()))),
    );
    files.sort();
    files.dedup();
    assert_eq!(
        files,
        ["lines.py", "threading.py", "torch/autograd/graph.py"]
    );

    for flags in ["--stacks none", "--api none"] {
        let run = trace(python, flags, "idle");
        assert!(run.summary().lines.is_empty());
        assert!(!format!("{:?}", Vec::from_iter(events(&run))).contains(" in idle"));
    }
}

#[test]
#[ignore = "needs Python"]
fn a_report_has_lines_in_its_text_its_json_and_its_flame_graph() {
    let run = trace(&pythons()[0], "", "idle");
    let first = format!("lines.py:{} in idle", line_of(SCRIPT, "# first"));
    let output = report(&run, "--flamegraph gpu.svg run.pftrace")
        .output()
        .unwrap();
    let [printed, said] = text(&output);
    assert!(output.status.success() && said.is_empty(), "{output:?}");
    let sleep = format!("at lines.py:{} in idle", line_of(SCRIPT, "# sleep"));
    assert!(
        printed.contains(&first) && printed.contains(&sleep),
        "{printed}"
    );
    let svg = fs::read_to_string(run.path("gpu.svg")).unwrap();
    assert!(
        svg.contains(&format!("<title>{first} (2,400 µs, 66.67%)")),
        "{svg}"
    );

    let json = report(&run, "--json run.pftrace").output().unwrap().stdout;
    let json = serde_json::from_slice::<Value>(&json).unwrap();
    for line in [&json["lines"][0], &json["findings"][0]["lines"][0]] {
        let keys = Vec::from_iter(line.as_object().unwrap().keys());
        assert_eq!(keys, ["file", "function", "gpu_ns", "idle_ns", "line"]);
    }
}

#[test]
#[ignore = "needs Python"]
fn diff_follows_a_line_that_an_edit_has_moved() {
    let (python, run) = (&pythons()[0], Run::default());
    let old = trace(python, "", "idle");
    let mut command = with_script(&run, launcher(&run, ""), python, "idle");
    run.put(
        "lines.py",
        "\n\n".to_owned() + &SCRIPT.replace("200)  # first", "300)"),
    );
    assert!(command.output().unwrap().status.success());
    let diff = nvkit_trace::Diff::new(&[old.summary()], &[run.summary()]).unwrap();
    let moved = format!("lines.py:{} in idle", line_of(SCRIPT, "# first") + 2);
    assert_eq!((diff.lines.len(), &diff.lines[0].name), (2, &moved));
    assert!(
        diff.lines[0]
            .ratio()
            .is_some_and(|it| (0.3..0.7).contains(&it))
    );
    let moved = format!("lines.py:{} in spin", line_of(SCRIPT, "# spin") + 2 + 1);
    let spin = diff.idle_lines.iter().find(|it| it.name == moved).unwrap();
    assert!(spin.old_ns > 0.0 && spin.new_ns > 0.0);
}

/// Each claims to be CPython, and has nonsense where its structs should be. Its symbols are not
/// global, as where a program loads Python by itself.
#[test]
#[ignore = "needs a C compiler"]
fn an_interpreter_that_is_not_as_expected_gives_one_line_and_no_crash() {
    for (version, code_size, why) in [
        ("3.9.18", 192, "it runs Python 3.9.18, and only"),
        ("3.14.0rc1", 208, "it runs Python 3.14.0rc1, and only"),
        ("3.12.3", 200, "is not laid out as"),
        ("3.12.3", 192, "is not laid out as"),
    ] {
        let run = Run::default();
        let source = format!(
            r#"#include <pthread.h>
            long PyCode_Type[] = {{[4] = {code_size}}}, PyBytes_Type[] = {{[4] = 33}};
            long PyUnicode_Type[] = {{[4] = 64}}, wild = 8, state[18] = {{[7] = (long)&wild}};
            const char *Py_GetVersion(void) {{ return "{version} (main)"; }}
            void *PyGILState_GetThisThreadState(void) {{
                state[17] = pthread_self();
                return state;
            }}
            int _Py_IsFinalizing(void) {{ return 0; }}"#
        );
        let mut compiler = Command::new("cc");
        compiler
            .args(["-shared", "-fPIC", "-o"])
            .arg(run.path("libpython3.so"));
        assert!(
            compiler
                .arg(run.put("python.c", source))
                .status()
                .unwrap()
                .success()
        );
        let mut command = crate::scripted(&run, "", "open ./libpython3.so, init, launch saxpy 3");
        let output = command.output().unwrap();
        let summary = run.summary();
        assert!(output.status.success() && summary.kernels[0].count == 3);
        let notes = &summary.traces[0].notes;
        assert!(notes.len() == 1 && notes[0].contains(why), "{notes:?}");
    }
}
