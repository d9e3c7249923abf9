//! The parts add up to the whole, and the order of arrival changes nothing.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use nvkit_tests::timeline::{ALL_REDUCE, Timeline, steady};
use nvkit_trace::event::{Call, Work, WorkKind};
use nvkit_trace::summary::Cause;
use nvkit_trace::{Analysis, Event};
use proptest::prelude::*;

use crate::{analyse, assert_consistent, config};

/// Anything that a host can do, on any of three streams and two threads.
fn any_job() -> impl Strategy<Value = Timeline> {
    let actions = prop::collection::vec(
        (0..12_u8, 0..3_u32, prop_oneof![0..40_u64, 0..900_u64]),
        1..40,
    );
    (actions, 1..6).prop_map(|(actions, turns)| {
        let mut it = Timeline::default();
        for &(action, place, time) in actions.iter().cycle().take(turns as usize * actions.len()) {
            (it.stream, it.thread) = (place, 100 + place / 2);
            match action {
                0..3 => it.kernel(&action.to_string(), time),
                3 => it.kernel(ALL_REDUCE, time),
                4 => it.graph("a b", time),
                5 => it.copy("HtoD (Pageable -> Device)", time << 12, time),
                6 => it.copy("DtoH (Device -> Pinned)", time << 8, time),
                7 => it.wait(),
                8 => it.call("cudaMalloc", time),
                9 => it.range("step", |it| _ = it.kernel("c", time)),
                _ => it.away(time),
            };
        }
        it
    })
}

fn start_of(event: &Event) -> Option<u64> {
    match event {
        Event::Call(it) => Some(it.span.start),
        Event::Work(it) => Some(it.span.start),
        Event::Range(it) => Some(it.span.start),
        _ => None,
    }
}

/// Each event of the timeline comes as late as `delay` says for its index.
fn delayed(events: &[Event], delay: impl Fn(usize) -> u64) -> Vec<&Event> {
    let first = events
        .iter()
        .position(|it| start_of(it).is_some())
        .unwrap_or(0);
    let arrival = |&(index, event): &(usize, &Event)| match start_of(event) {
        Some(start) => start + delay(index),
        None if index < first => 0,
        None => u64::MAX,
    };
    let mut events = Vec::from_iter(events.iter().enumerate());
    events.sort_by_cached_key(arrival);
    events.into_iter().map(|it| it.1).collect()
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn each_microsecond_goes_to_one_part(job in any_job()) {
        let (events, mut cells) = (job.events(), BTreeMap::new());
        for event in &events {
            let Event::Work(work) = event else { continue };
            let part = match work.kind {
                WorkKind::Copy(_) => 2,
                _ => usize::from(work.name == ALL_REDUCE),
            };
            for cell in work.span.start / 1000..work.span.end / 1000 {
                let first = cells.entry(cell).or_insert(part);
                *first = part.min(*first);
            }
        }
        let (summary, mut expected) = (analyse(&events), [0; 3]);
        cells.into_values().for_each(|part| expected[part] += 1000);
        let parts = summary.traces[0].gpus.first().map(|it| it.parts.clone()).unwrap_or_default();
        let found = [parts.compute_ns, parts.exposed_communication_ns, parts.exposed_copy_ns];
        prop_assert_eq!(found, expected);
        assert_consistent(&summary);
    }

    #[test]
    fn any_order_gives_the_same_summary(
        job in any_job(),
        delays in prop::collection::vec(0..1_000_000_000_u64, 97),
    ) {
        let events = job.events();
        prop_assert_eq!(analyse(delayed(&events, |at| delays[at % 97])), analyse(&events));
    }
}

const STEPS: u64 = 7000;

/// Some 30 seconds and 300,000 pieces of work, which is more than is held back or searched at once.
static LONG_RUN: LazyLock<Vec<Event>> = LazyLock::new(|| {
    let mut step = Timeline::default();
    let start = step.now;
    (0..20).for_each(|_| _ = step.away(30).kernels("a b", 10));
    step.graph("c d", 700).item().away(1000);
    let (length, events) = (1000 * (step.now - start), step.events());
    let (body, edges): (Vec<_>, Vec<_>) = events.into_iter().partition(|it| start_of(it).is_some());
    let later = |number: u64, mut event: Event| {
        if let Event::Call(Call { span, launch, .. }) | Event::Work(Work { span, launch, .. }) =
            &mut event
        {
            *span = span.start + number * length..span.end + number * length;
            *launch = launch.map(|it| it + 100 * number as u32);
        }
        event
    };
    let steps = (0..STEPS).flat_map(|number| body.iter().map(move |it| later(number, it.clone())));
    let (opening, closing) = edges.split_at(edges.len() - 2);
    opening
        .iter()
        .cloned()
        .chain(steps)
        .chain(closing.iter().cloned())
        .collect()
});

#[test]
fn a_long_run_has_all_its_steps_in_any_order_within_the_horizon() {
    let summary = analyse(&*LONG_RUN);
    assert!(
        STEPS - steady(&summary).steps <= 1,
        "{:?}",
        steady(&summary)
    );
    assert_eq!(steady(&summary).busy_ns, steady(&summary).steps * 1_802_000);
    assert_consistent(&summary);
    // As threads' buffers do, runs of events come late together.
    let delay = |index: usize| (index as u64 / 50 * 7919 % 1000) * 1_000_000;
    assert_eq!(analyse(delayed(&LONG_RUN, delay)), summary);
}

#[test]
fn a_dozen_ranges_for_each_launch_cost_no_gap_its_cause() {
    let ranges = Timeline::default().range("operator", |_| {}).events();
    let Some(Event::Range(mut range)) = ranges.into_iter().find(|it| start_of(it).is_some()) else {
        panic!("it has a range");
    };
    let mut analysis = Analysis::default();
    for event in LONG_RUN.iter().take(500_000) {
        if let Event::Call(call) = event {
            range.span = call.span.clone();
            let range = Event::Range(range.clone());
            (0..12).for_each(|_| analysis.add(&range));
        }
        analysis.add(event);
    }
    let summary = analysis.finish("model");
    assert!(
        steady(&summary)
            .parts
            .idle
            .iter()
            .all(|it| it.cause != Cause::Unknown)
    );
    assert!(steady(&summary).steps.abs_diff(500_000 / 86) <= 1);
}

#[test]
fn a_kernel_that_runs_throughout_counts_although_it_comes_last() {
    let mut works = LONG_RUN.iter().filter_map(|it| {
        if let Event::Work(work) = it {
            Some(work)
        } else {
            None
        }
    });
    let mut persistent = works.next().unwrap().clone();
    (persistent.span.end, persistent.launch) = (works.next_back().unwrap().span.end, None);
    let summary = analyse(LONG_RUN.iter().chain([&Event::Work(persistent)]));
    let gpu = &summary.traces[0].gpus[0];
    assert_eq!(
        (gpu.parts.compute_ns, &gpu.idle_gaps),
        (gpu.span_ns, &vec![])
    );
    assert_consistent(&summary);
}
