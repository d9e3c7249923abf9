//! `nvkit report`, on files that are whole, cut, damaged or foreign.

use std::fs::File;
use std::process::Command;

use nvkit_tests::timeline::Timeline;
use nvkit_tests::trace_file::{SAMPLE, field, gzip, parts};
use nvkit_tests::traced::{Run, count, nvkit, text};
use nvkit_trace::{Error, Summary};
use serde_json::Value;

use crate::report;

fn read(bytes: &[u8]) -> Result<Summary, Error> {
    Summary::read(Run::default().put("file", bytes))
}

/// The sample, as another run.
fn from_another_host() -> Vec<u8> {
    let host = read(SAMPLE).unwrap().traces.remove(0).host;
    let field = field(&[0x1a], host.as_bytes());
    let at = SAMPLE.windows(field.len()).position(|it| it == field);
    let mut other = SAMPLE.to_vec();
    other[at.unwrap() + 2] ^= 1;
    other
}

/// The kernels and the whole traces that a report finds, and its standard error.
#[track_caller]
fn reported(command: &mut Command) -> (u64, usize, String) {
    let output = command.arg("--json").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let json: Value = serde_json::from_slice(&output.stdout).unwrap();
    let [kernels, traces] = ["kernels", "traces"].map(|key| json[key].as_array().unwrap().iter());
    (
        kernels.map(|it| it["count"].as_u64().unwrap()).sum(),
        traces.filter(|it| it["is_truncated"] == false).count(),
        text(&output)[1].clone(),
    )
}

#[test]
fn a_gzipped_trace_is_read_and_another_compressor_is_named() {
    let (run, packed) = (Run::default(), gzip(SAMPLE));
    run.put("a.gz", &packed);
    assert_eq!(reported(&mut report(&run, "a.gz")), (11, 1, String::new()));
    assert!(read(&packed[..packed.len() - 30]).unwrap().traces[0].is_truncated);
    let message = read(b"\x28\xb5\x2f\xfd....").unwrap_err().to_string();
    assert!(
        message.ends_with("compressed with zstd; unpack it first"),
        "{message}"
    );
}

#[test]
fn a_dash_is_standard_input() {
    let run = Run::default();
    let input = File::open(run.put("a", SAMPLE)).unwrap();
    assert_eq!(
        reported(report(&run, "-").stdin(input)),
        (11, 1, String::new())
    );
}

#[test]
fn traces_that_were_joined_are_each_read() {
    let (run, joined) = (Run::default(), [SAMPLE, &from_another_host()].concat());
    run.put("both", &joined);
    assert_eq!(reported(&mut report(&run, "both")), (22, 2, String::new()));
    assert_eq!(
        count(&read(&[&joined, SAMPLE].concat()).unwrap().kernels),
        22
    );
}

#[test]
fn one_run_counts_once_under_any_name() {
    let run = Run::default();
    run.put("a", SAMPLE);
    run.put("copy.gz", gzip(SAMPLE));
    run.put("cut", &SAMPLE[..SAMPLE.len() / 2]);
    for files in ["a a", "a ./a", "a copy.gz", "cut a"] {
        let (kernels, whole, stderr) = reported(&mut report(&run, files));
        assert_eq!((kernels, whole), (11, 1));
        assert!(stderr.contains("holds the same run as a,"), "{stderr}");
    }
}

#[test]
fn a_file_that_is_cut_early_says_so_and_has_no_made_up_length() {
    let (run, header) = (Run::default(), parts(SAMPLE).0.len());
    for (length, code, words) in [
        (header / 2, 1, "cut short, before its first record"),
        (header + 5, 0, "before its first record"),
        (SAMPLE.len() / 2, 0, "it ends before the run did"),
    ] {
        run.put("cut", &SAMPLE[..length]);
        let output = report(&run, "cut").output().unwrap();
        let shown = text(&output).concat();
        assert!(
            output.status.code() == Some(code) && shown.contains(words),
            "{shown}"
        );
        assert!(
            !shown.contains(": 0 ns") && !shown.contains("lost: none"),
            "{shown}"
        );
    }
}

#[test]
fn the_samples_of_version_1_have_their_stored_reports() {
    let samples = concat!(env!("CARGO_MANIFEST_DIR"), "/samples");
    for name in ["trace-1", "trace-1-windows", "trace-1-lines"] {
        let output = (nvkit().current_dir(samples))
            .args(["report", "--json", &format!("{name}.pftrace")])
            .output();
        let stored = std::fs::read(format!("{samples}/{name}.json")).unwrap();
        let [now, then] = [output.unwrap().stdout, stored];
        let [now, then] = [now, then].map(|it| serde_json::from_slice(&it).unwrap());
        assert_eq!(with_fields_of(&now, &then), then);
        assert!(now["findings"][0]["share"].as_f64() > Some(0.0), "{now}");
    }
}

/// `now`, without the fields that have been added since `then`.
fn with_fields_of(now: &Value, then: &Value) -> Value {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => (now.iter())
            .filter_map(|(key, value)| Some((key.clone(), with_fields_of(value, then.get(key)?))))
            .collect(),
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => now
            .iter()
            .zip(then)
            .map(|(now, then)| with_fields_of(now, then))
            .collect(),
        _ => now.clone(),
    }
}

#[test]
fn several_files_add_up_and_a_bad_one_costs_only_itself() {
    let (run, one) = (Run::default(), read(SAMPLE).unwrap());
    let files = [
        run.put("a", SAMPLE),
        run.put("bad", "text"),
        run.put("b", from_another_host()),
    ];
    let output = nvkit()
        .args(["report", "--json"])
        .args(&files)
        .output()
        .unwrap();
    let both: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(output.status.code() == Some(1) && text(&output)[1].contains("bad: it does not begin"));
    assert_eq!(both["traces"].as_array().unwrap().len(), 2);
    assert_eq!(both["kernels"][0]["time_ns"], 2 * one.kernels[0].time_ns);
    assert_eq!(both["copies"][0]["bytes"], 2 * one.copies[0].bytes.unwrap());
    assert_eq!(both["ranges"].as_array().unwrap().len(), one.ranges.len());
}

#[test]
fn a_report_says_that_a_file_is_truncated() {
    let run = Run::default();
    let output = nvkit()
        .arg("report")
        .arg(run.put("cut", &SAMPLE[..SAMPLE.len() - 9]))
        .output()
        .unwrap();
    assert!(output.status.success() && text(&output)[0].contains("The file is truncated"));
}

#[test]
fn a_trace_that_compresses_beyond_that_limit_is_still_ours_to_read() {
    let name = "n".repeat(1000);
    let marks = String::from_iter(
        (0..600).map(|id| format!(", start 1 {id} {id} {name}{id}, end 1 {id} {id}")),
    );
    let (_, summary, _) = crate::trace("", &format!("init{marks}"));
    assert_eq!(summary.ranges.len(), 600);
}

#[test]
fn a_flame_graph_keeps_names_as_text_and_replaces_no_other_file() {
    let run = Run::default();
    let mut job = Timeline::default();
    job.kernel("a;b & c 7", 300).kernel("# \u{1b}\u{ffff}", 100);
    run.put("job.json", job.json());
    let draw = |path: &str| {
        report(&run, &format!("job.json --flamegraph {path}"))
            .output()
            .unwrap()
    };
    assert!(draw("a.svg").status.success());
    let svg = std::fs::read_to_string(run.path("a.svg"))
        .unwrap()
        .replace('\u{a0}', " ");
    assert!(
        svg.contains("<title>a,b &amp; c 7 (300 µs, 75.00%)") && svg.contains("(100 µs, 25.00%)")
    );
    assert!(!svg.contains(['\u{1b}', '\u{ffff}']));

    assert!(text(&draw("a.svg"))[1].contains("kept as") && run.path("a.svg.~1~").exists());
    let refused = draw("job.json");
    assert!(refused.status.code() == Some(1) && text(&refused)[1].contains("is no flame graph"));
    assert_eq!(
        std::fs::read_to_string(run.path("job.json")).unwrap(),
        job.json()
    );
}
