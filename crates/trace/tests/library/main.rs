//! The crate on the simulator and on files. The workspace's `tests/trace` runs it in the command.
#![cfg(target_os = "linux")]

mod agents;
mod diff;
mod events;
mod files;
mod findings;
mod lines;
mod order;
mod profiler_files;
mod ranks;
mod steps;

use nvkit_sim::NvmlSim;
use nvkit_trace::{Analysis, Event, Options, Summary};
use proptest::test_runner::{Config, RngSeed};

/// The default options, on the recorded machine.
fn options() -> Options {
    Options::new().nvml(NvmlSim::new().unwrap().init().unwrap())
}

fn analyse<'a>(events: impl IntoIterator<Item = &'a Event>) -> Summary {
    let mut analysis = Analysis::default();
    events.into_iter().for_each(|event| analysis.add(event));
    analysis.finish("model")
}

/// The same `cases` each time. `PROPTEST_CASES` asks for more.
fn config(cases: u32) -> Config {
    Config {
        rng_seed: RngSeed::Fixed(5),
        cases,
        failure_persistence: None,
        ..Config::default()
    }
}

/// The parts of each GPU's time add up to the whole, and no finding claims more than there is.
#[track_caller]
fn assert_consistent(summary: &Summary) {
    for gpu in summary.traces.iter().flat_map(|trace| &trace.gpus) {
        let steady = &gpu.steady;
        for (parts, busy, whole) in [
            (&gpu.parts, gpu.busy_ns, gpu.span_ns),
            (&steady.parts, steady.busy_ns, steady.duration_ns),
        ] {
            assert_eq!(
                parts.compute_ns + parts.exposed_communication_ns + parts.exposed_copy_ns,
                busy
            );
            assert_eq!(
                busy + parts.idle.iter().map(|it| it.time_ns).sum::<u64>(),
                whole
            );
        }
        assert!(steady.duration_ns <= gpu.span_ns && steady.busy_ns <= gpu.busy_ns);
    }
    let gpus = summary.traces.iter().flat_map(|trace| &trace.gpus);
    let idle = gpus
        .map(|it| u128::from(it.span_ns - it.busy_ns))
        .sum::<u128>();
    assert!(
        summary
            .lines
            .iter()
            .map(|it| u128::from(it.idle_ns))
            .sum::<u128>()
            <= idle
    );
    let shares = Vec::from_iter(summary.findings.iter().map(|it| it.share));
    assert!(
        shares.is_sorted_by(|a, b| a >= b) && shares.iter().sum::<f64>() < 1.000_001,
        "{shares:?}"
    );
}
