//! `nvkit diff`, on modelled runs.

use std::fs;

use nvkit_tests::timeline::Timeline;
use nvkit_tests::trace_file::{SAMPLE, gzip};
use nvkit_tests::traced::{Run, nvkit, text};
use serde_json::Value;

fn job(attention: u64, away: u64) -> String {
    let step = |it: &mut Timeline, _| {
        it.away(away)
            .kernel("gemm", 6000)
            .kernel("ns::attention<64>(\u{1b}[2J)", attention)
            .wait();
    };
    Timeline::of_steps(20, step).json()
}

fn files() -> Run {
    let run = Run::default();
    run.put("old", job(4000, 0));
    run.put("slower", gzip(job(5000, 0).as_bytes()));
    run.put("stalled", job(4000, 3000));
    run
}

/// Its exit code, standard output and standard error.
fn diff(run: &Run, arguments: &str) -> (i32, String, String) {
    let output = nvkit()
        .current_dir(run.path(""))
        .arg("diff")
        .args(arguments.split(' '))
        .output()
        .unwrap();
    let [stdout, stderr] = text(&output);
    (output.status.code().unwrap(), stdout, stderr)
}

#[test]
fn a_regression_fails_the_gate_and_its_kernel_is_named() {
    let run = files();
    let (code, shown, message) = diff(&run, "old slower --fail-above 5%");
    assert_eq!(
        (code, &*message),
        (
            1,
            "nvkit: the GPU time has grown by 10.0%, most of all in attention<64>, and the \
             limit is 5%\n"
        )
    );
    assert!(shown.starts_with("The GPU time of a step goes from 10.0 ms to 11.0 ms (+10.0%)."));
    assert!(
        shown.contains("Kernel\n+1.00 ms  4.00 ms  5.00 ms      1  attention<64>\n"),
        "{shown}"
    );
    for passing in [
        "old slower",
        "old slower --fail-above 11",
        "slower old --fail-above 0",
        "old old --fail-above 0%",
    ] {
        assert_eq!(diff(&run, passing).0, 0, "{passing}");
    }
    let json: Value = serde_json::from_str(&diff(&run, "--json old slower").1).unwrap();
    assert_eq!(json["kernels"][0]["change_ns"], 1e6);
}

#[test]
fn the_hosts_time_counts_only_if_the_gate_is_the_step_time() {
    let run = files();
    assert_eq!(diff(&run, "old stalled --fail-above 5%").0, 0);
    let (code, _, message) = diff(&run, "old stalled --fail-above 5% --gate step-time");
    assert!(
        code == 1 && message.contains("idle for host work"),
        "{message}"
    );
}

#[test]
fn a_side_may_be_several_files_or_a_folder() {
    let run = files();
    fs::create_dir(run.path("runs")).unwrap();
    for attention in [3000, 4000, 5000] {
        run.put(&format!("runs/{attention}.json"), job(attention, 0));
    }
    run.put("runs/notes.txt", "not a trace");
    let listed = "--old runs/3000.json runs/4000.json runs/5000.json --new slower --fail-above 5%";
    let (code, shown, _) = diff(&run, listed);
    assert!(
        code == 0 && shown.contains("of noise") && shown.contains("3 old and 1 new"),
        "{shown}"
    );
    assert_eq!(diff(&run, "runs slower").1, shown);
}

#[test]
fn a_file_of_ours_is_compared_too_and_one_that_cannot_be_is_no_pass() {
    let run = files();
    run.put("ours", SAMPLE);
    run.put("empty", Timeline::default().json());
    assert!(diff(&run, "ours ours").1.contains("(+0.0%)"));
    for (arguments, why) in [
        ("old missing", "cannot read missing"),
        ("old empty", "empty has no GPU work"),
        ("old .", "the folder has no"),
        ("old", "<NEW>"),
    ] {
        let (code, shown, message) = diff(&run, arguments);
        assert!(
            code == 2 && shown.is_empty() && message.contains(why),
            "{message}"
        );
    }
}
