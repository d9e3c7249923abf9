//! Reading files that are cut, damaged or foreign.

use nvkit_tests::trace_file::{LINES_SAMPLE, SAMPLE, chunk, parts};
use nvkit_tests::traced::{count, total};
use nvkit_trace::{Error, Summary};
use proptest::prelude::*;
use proptest::test_runner::{TestRunner, contextualize_config};

use crate::{assert_consistent, config};

fn read(bytes: &[u8]) -> Result<Summary, Error> {
    Ok(Summary::read_each(bytes, "file")?.remove(0))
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
fn no_packets_make_the_reader_panic() {
    survives_edits(SAMPLE, 3000);
}

#[test]
fn no_stacks_or_counters_make_the_reader_panic() {
    survives_edits(LINES_SAMPLE, 500);
}

fn survives_edits(file: &[u8], cases: u32) {
    let (header, packets) = parts(file);
    let edits = prop::collection::vec((0..packets.len(), prop_oneof![0..16_u8, any::<u8>()]), 1..8);
    let outcome = TestRunner::new(contextualize_config(config(cases))).run(&edits, |edits| {
        let mut packets = packets.clone();
        edits.into_iter().for_each(|(at, byte)| packets[at] = byte);
        let summary = read(&[header, &chunk(&packets)].concat()).unwrap();
        assert_consistent(&summary);
        Ok(())
    });
    outcome.unwrap();
}
