//! `nvkit report`, on files that are whole, cut, damaged or foreign.

use std::fs::File;
use std::io::Write;
use std::process::Command;

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use nvkit_tests::traced::{Run, count, nvkit, text, total};
use nvkit_trace::{Error, Summary};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::Value;

use crate::report;

/// From an H200. It must stay readable for good.
pub(crate) const SAMPLE: &[u8] = include_bytes!("../samples/trace-1.pftrace");

fn read(bytes: &[u8]) -> Result<Summary, Error> {
    Summary::read(Run::default().put("file", bytes))
}

/// A field of a protocol buffer that has a length.
fn field(key: &[u8], contents: &[u8]) -> Vec<u8> {
    let (mut bytes, mut length) = (key.to_vec(), contents.len());
    while length >= 0x80 {
        bytes.push(length as u8 | 0x80);
        length >>= 7;
    }
    [&bytes[..], &[length as u8], contents].concat()
}

fn chunk(packets: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(packets).unwrap();
    field(&[0x0a], &field(&[0x92, 0x03], &encoder.finish().unwrap()))
}

/// A file's first packet, and all the others uncompressed.
pub(crate) fn parts(file: &[u8]) -> (&[u8], Vec<u8>) {
    fn split(bytes: &[u8], key: usize) -> (&[u8], &[u8]) {
        let digits = bytes[key..]
            .iter()
            .position(|byte| byte & 0x80 == 0)
            .unwrap()
            + 1;
        let length = bytes[key..][..digits]
            .iter()
            .rev()
            .fold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f));
        bytes[key + digits..].split_at(length)
    }
    let (mut rest, mut packets) = (
        split(file, 1).1,
        flate2::write::ZlibDecoder::new(Vec::new()),
    );
    let (header, mut all) = (&file[..file.len() - rest.len()], Vec::new());
    while !rest.is_empty() {
        let (packet, more) = split(rest, 1);
        packets.write_all(split(packet, 2).0).unwrap();
        all.extend(packets.reset(Vec::new()).unwrap());
        rest = more;
    }
    (header, all)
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

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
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
fn the_sample_of_version_1_has_its_stored_report() {
    let run = Run::default();
    run.put("trace-1.pftrace", SAMPLE);
    let output = nvkit()
        .current_dir(run.path(""))
        .args(["report", "--json", "trace-1.pftrace"])
        .output();
    let [now, then] = [
        &*output.unwrap().stdout,
        include_bytes!("../samples/trace-1.json"),
    ];
    assert_eq!(
        serde_json::from_slice::<Value>(now).unwrap(),
        serde_json::from_slice::<Value>(then).unwrap()
    );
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
fn a_file_that_is_cut_anywhere_is_read_up_to_there_and_marked() {
    let (header, whole, mut seen) = (parts(SAMPLE).0, read(SAMPLE).unwrap(), vec![0]);
    for length in 0..SAMPLE.len() {
        let Ok(summary) = read(&SAMPLE[..length]) else {
            assert!(length < header.len());
            continue;
        };
        assert!(summary.traces[0].is_truncated && count(&summary.kernels) >= seen[seen.len() - 1]);
        seen.push(count(&summary.kernels));
    }
    seen.dedup();
    assert_eq!(seen, Vec::from_iter(0..=count(&whole.kernels)));

    let run = Run::default();
    let output = nvkit()
        .arg("report")
        .arg(run.put("cut", &SAMPLE[..SAMPLE.len() - 9]))
        .output()
        .unwrap();
    assert!(output.status.success() && text(&output)[0].contains("The file is truncated"));
}

#[test]
fn a_changed_byte_or_a_tail_of_zeros_is_noticed() {
    let mut changed = SAMPLE.to_vec();
    changed[SAMPLE.len() - 20] ^= 1;
    let padded = read(&[SAMPLE, &[0; 4096]].concat()).unwrap();
    assert!(read(&changed).unwrap().traces[0].is_truncated && padded.traces[0].is_truncated);
    assert_eq!(total(&padded.ranges, "step").count, 5);
}

#[test]
fn what_is_no_trace_or_inflates_too_far_is_refused() {
    let (header, packets) = parts(SAMPLE);
    let version = header
        .windows(13)
        .position(|it| it == b"nvkit-trace\x10\x01")
        .unwrap()
        + 12;
    let mut newer = SAMPLE.to_vec();
    newer[version] = 2;
    let noise = Vec::from_iter((0..5_u32 << 20).map(|at| (at.wrapping_mul(at) >> 13) as u8 & 3));
    for (bytes, why) in [
        (vec![], "it is empty"),
        (b"{\"traceEvents\": []}".to_vec(), "does not begin as"),
        (b"\n\nplain text\n".to_vec(), "does not begin as"),
        (packets, "does not begin as"),
        (newer, "version 2, and this nvkit reads up to 1"),
        ([header, &chunk(&noise)].concat(), "over 4 MiB"),
        (
            [header, &chunk(&[0x0a, 0].repeat(1 << 20))].concat(),
            "over 100 times its size",
        ),
        (
            [header, &[0x0a, 0xff, 0xff, 0xff, 0xff, 0x7f]].concat(),
            "over 4 MiB",
        ),
    ] {
        let message = read(&bytes).unwrap_err().to_string();
        assert!(message.contains(why), "{message}");
    }
    for endless in ["/dev/zero", "/"] {
        assert!(Summary::read(endless).is_err());
    }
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
fn no_packets_make_the_reader_panic() {
    let (header, packets) = parts(SAMPLE);
    let edits = prop::collection::vec((0..packets.len(), prop_oneof![0..16_u8, any::<u8>()]), 1..8);
    let config = Config {
        rng_seed: RngSeed::Fixed(5),
        cases: 3000,
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&edits, |edits| {
        let mut packets = packets.clone();
        edits.into_iter().for_each(|(at, byte)| packets[at] = byte);
        let summary = read(&[header, &chunk(&packets)].concat()).unwrap();
        prop_assert!(
            summary.traces[0]
                .gpus
                .iter()
                .all(|gpu| gpu.busy_ns <= gpu.span_ns)
        );
        Ok(())
    });
    outcome.unwrap();
}
