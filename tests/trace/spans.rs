//! The spans of `tracing`, through the layer of NVIDIA's nvtx crate.

use std::env;

use nvkit_tests::traced::{Run, events, total};
use nvkit_trace::Event;

use crate::launcher;

#[test]
#[ignore = "needs tests/workloads/spans, which `cargo xtask ci` builds"]
fn spans_are_ranges_with_their_gpu_time_and_events_are_marks() {
    let (run, program) = (Run::default(), env::var_os("NVKIT_TEST_SPANS").unwrap());
    let output = launcher(&run, "").arg(program).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let ranges = run.summary().ranges;
    let figures = ["spans: request", "model: decode", "spans: polled"]
        .map(|name| total(&ranges, name))
        .map(|it| (it.count, it.time_ns));
    // The layer forgets a span at its first exit, as the manual says.
    assert_eq!(figures, [(2, 42_000), (2, 40_000), (1, 300_000)]);
    let is_reply = |it: &Event| matches!(it, Event::Mark(it) if it.name.ends_with("replied"));
    assert_eq!(events(&run).filter(is_reply).count(), 2);
}
