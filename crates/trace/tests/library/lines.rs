//! The lines that findings name, in modelled jobs whose calls are given the sample's stacks.

use std::collections::HashMap;

use nvkit_tests::timeline::Timeline;
use nvkit_tests::trace_file::LINES_SAMPLE;
use nvkit_trace::event::Stack;
use nvkit_trace::summary::FindingKind::{self, *};
use nvkit_trace::{Event, Events, Summary};

use crate::{analyse, assert_consistent};

/// The line of every launch, of every copy, of every wait, and of any other call.
const LAUNCH: u32 = 12;
const COPY: u32 = 13;
const WAIT: u32 = 14;
const OTHER: u32 = 15;

fn stacks_by_line() -> HashMap<u32, Stack> {
    let events = Events::new(LINES_SAMPLE, "sample").unwrap();
    let nodes = events.filter_map(|event| match event.unwrap() {
        Event::Work(work) => work.node_stack,
        _ => None,
    });
    nodes.map(|it| (it.line().line, it)).collect()
}

fn events(step: impl Fn(&mut Timeline)) -> Vec<Event> {
    let stacks = stacks_by_line();
    let stack = |name: &str| {
        let line = match name {
            "cudaMemcpyAsync" => COPY,
            "cudaStreamSynchronize" => WAIT,
            "cudaFree" => OTHER,
            _ if name.starts_with("copy") => COPY,
            _ => LAUNCH,
        };
        Some(stacks[&line].clone())
    };
    let mut events = Timeline::of_steps(20, |it, _| step(it)).events();
    for event in &mut events {
        match event {
            Event::Call(call) => call.stack = stack(&call.name),
            Event::Work(work) => work.stack = stack(&work.name),
            _ => {}
        }
    }
    events
}

/// The first finding names `line` first, and its lines have the time that it claims.
#[track_caller]
fn check(kind: FindingKind, line: u32, step: impl Fn(&mut Timeline)) -> Summary {
    let summary = analyse(&events(step));
    let (finding, steady) = (&summary.findings[0], &summary.traces[0].gpus[0].steady);
    assert_eq!(
        (finding.kind, finding.lines[0].line),
        (kind, line),
        "{finding:?}"
    );
    let time = finding
        .lines
        .iter()
        .map(|it| it.gpu_ns + it.idle_ns)
        .sum::<u64>();
    assert!((time as f64 / steady.duration_ns as f64 / finding.share - 1.0).abs() < 0.06);
    assert_consistent(&summary);
    summary
}

fn launch_slowly(job: &mut Timeline) -> &mut Timeline {
    (0..100).fold(job, |it, _| it.away(20).kernel("small", 3))
}

#[test]
fn each_kind_of_finding_names_the_line_of_its_cause() {
    check(GpuBound, LAUNCH, |it| _ = it.kernels("a b", 5000));
    check(LaunchBound, LAUNCH, |it| {
        _ = launch_slowly(it).kernel("last", 3)
    });
    check(Copy, COPY, |it| {
        it.copy("HtoD (Pageable -> Device)", 1 << 26, 4000)
            .kernel("a", 1000);
    });
}

#[test]
fn the_launches_that_a_call_makes_late_count_for_that_calls_line() {
    check(Synchronization, WAIT, |it| {
        _ = launch_slowly(it).kernel("large", 5000).wait()
    });
    check(Allocation, OTHER, |it| {
        launch_slowly(it).kernel("large", 5000).wait_in("cudaFree");
    });
}

#[test]
fn a_finding_leaves_out_the_start_up_and_the_tables_do_not() {
    let summary = check(GpuBound, LAUNCH, |it| _ = it.kernels("a b", 5000));
    assert_eq!(summary.findings[0].lines[0].gpu_ns, 20 * 10_000_000);
    let work = summary.kernels.iter().chain(&summary.copies);
    let all = work.map(|it| it.time_ns).sum::<u64>();
    assert_eq!(summary.lines.iter().map(|it| it.gpu_ns).sum::<u64>(), all);
    assert_eq!(summary.stacks.iter().map(|it| it.time_ns).sum::<u64>(), all);
}

#[test]
fn the_order_of_arrival_changes_no_line() {
    let mut events = events(|it| _ = launch_slowly(it).kernel("large", 5000).item());
    let before = analyse(&events);
    let first = events.iter().position(|it| it.time().is_some()).unwrap();
    let last = events.iter().rposition(|it| it.time().is_some()).unwrap();
    events[first..last].chunks_mut(37).for_each(<[_]>::reverse);
    assert_eq!(analyse(&events), before);
}
