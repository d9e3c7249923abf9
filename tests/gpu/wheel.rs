//! The bundle's wheel on a real job. It needs python3 with pip and PyTorch, and no network.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use nvkit_tests::traced::{Run, beside_us, count, text, total};

/// Returns the standard output of a command that must succeed.
#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] = text(&output);
    assert!(output.status.success(), "{command:?}: {stderr}");
    stdout
}

#[test]
#[ignore = "needs a GPU, and the wheel that `cargo xtask gpu-bundle` packs"]
fn the_installed_wheel_traces_pytorch() {
    let mut files = fs::read_dir(beside_us("wheel")).expect("run this from the bundle");
    let wheel = files.next().unwrap().unwrap().path();
    let run = Run::default();
    // Not a venv, which would hide the host's PyTorch.
    let install = "-m pip install --no-index --target".split(' ');
    let mut pip = Command::new("python3");
    output(pip.args(install).args([run.path("site"), wheel]));
    let in_folder = |program, args: &str| {
        let mut command = Command::new(program);
        output(command.current_dir(run.path("")).args(args.split(' ')))
    };
    let nvkit = |args| in_folder(run.path("site/bin/nvkit"), args);

    run.put("frameworks.py", include_str!("../workloads/frameworks.py"));
    nvkit("trace -o run.pftrace -- python3 frameworks.py pytorch");
    run.keep("wheel");
    let summary = run.summary();
    let trace = &summary.traces[0];
    assert!(
        !trace.is_truncated && trace.problems.is_empty(),
        "{trace:?}"
    );
    assert_eq!(summary.lost.total(), 0);
    assert_eq!(total(&summary.ranges, "step").count, 20);

    let profiled = in_folder("python3".into(), "frameworks.py profiled");
    let theirs: BTreeMap<String, u64> = serde_json::from_str(&profiled).unwrap();
    assert_eq!(count(&summary.kernels), theirs.values().sum::<u64>());

    let report = nvkit("report run.pftrace");
    println!("{report}");
    assert!(report.contains("The GPU works") && report.contains("frameworks.py:"));
}
