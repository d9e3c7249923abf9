//! What the fuzzers run, on the inputs that they start from and on those that once failed.

mod activity;
mod capture;

use std::fs;
use std::path::Path;

use nvkit_tests::catalog;

/// The most that `cargo xtask fuzz` lets an input have.
const MOST_BYTES: usize = 65536;

fn replay_kept(target: &str, run: impl Fn(&[u8])) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/kept");
    let files = Vec::from_iter(fs::read_dir(folder.join(target)).unwrap());
    assert!(!files.is_empty());
    for path in files.into_iter().map(|file| file.unwrap().path()) {
        println!("{}", path.display());
        run(&fs::read(path).unwrap());
    }
}

#[test]
fn the_kept_buffers_decode_to_what_was_written() {
    replay_kept("activity", activity::run);
}

#[test]
fn each_kind_of_each_release_decodes_to_what_was_written() {
    for release in 0..=nvkit_tests::decoding::VERSIONS.len() as u8 {
        for kind in 0..=cupti::raw::sys::CUPTI_ACTIVITY_KIND_COUNT.0 as u8 {
            activity::run(&[&[release, 0, kind, 0x11], &[kind; 1024][..]].concat());
        }
    }
}

#[test]
fn the_kept_captures_are_refused_or_replayed() {
    replay_kept("capture", |bytes| _ = capture::run(bytes));
}

#[test]
fn each_seed_fits_and_has_the_answers_that_its_queries_need() {
    for seed in capture::seeds(&capture::whole()) {
        let (label, text) = (&seed["scripted"][0], seed.to_string());
        // A made-up limit can refuse a setter's value.
        let may_fail = catalog::changes().any(|row| label == row.function);
        assert!(text.len() <= MOST_BYTES, "{label}");
        assert!(capture::run(text.as_bytes()) || may_fail, "{label}");
    }
}
