//! A trace's events, live and from its file.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use nvkit_sim::CuptiSim;
use nvkit_tests::trace_file::SAMPLE;
use nvkit_tests::wait::until;
use nvkit_trace::event::WorkKind;
use nvkit_trace::{Analysis, Event, Events, Options, Recorder, Summary};
use parking_lot::Mutex;

use crate::options;

fn read(bytes: &[u8]) -> Vec<Event> {
    Vec::from_iter(Events::new(bytes, "file").unwrap().map(Result::unwrap))
}

/// The events of the file, and the recorder's summary.
fn watch(options: &Options, work: impl FnOnce(&CuptiSim)) -> (Vec<Event>, Summary) {
    let (file, cupti) = (
        tempfile::NamedTempFile::new().unwrap(),
        CuptiSim::new().unwrap(),
    );
    let recorder = Recorder::create(file.path(), options).unwrap();
    let ((), summary) = recorder.watch(&cupti.load(), || work(&cupti));
    let events = Events::open(file.path()).unwrap().map(Result::unwrap);
    (events.collect(), summary)
}

fn is_kernel(event: &Event) -> bool {
    matches!(event, Event::Work(work) if matches!(work.kind, WorkKind::Kernel(_)))
}

#[test]
fn the_live_events_come_while_the_work_runs_and_are_those_of_the_file() {
    let live = Arc::<Mutex<Vec<Event>>>::default();
    let theirs = live.clone();
    let options = options()
        .label("a test")
        .on_event(move |event| theirs.lock().push(event.clone()));
    let (stored, _) = watch(&options, |cupti| {
        cupti.play_now().unwrap();
        cupti.launch(c"unfinished", None);
        cupti.drop_records(3);
        until("the kernels", || {
            live.lock().iter().filter(|it| is_kernel(it)).count() == 20
        });
    });
    let live = live.lock();
    for (live, stored) in live.iter().zip(&stored) {
        assert_eq!(live, stored);
    }
    assert_eq!(live.len(), stored.len());
    assert!(matches!(&stored[..], [Event::Start(_), .., Event::End]));
    assert!(
        stored
            .iter()
            .any(|it| matches!(it, Event::Loss(loss) if loss.dropped == 3))
    );
    assert!(
        stored
            .iter()
            .any(|it| matches!(it, Event::Reading(it) if it.name == "power"))
    );
}

#[test]
fn each_piece_of_work_in_the_sample_has_its_call_and_they_add_up_to_its_summary() {
    let (events, mut calls, mut times) = (read(SAMPLE), BTreeMap::new(), BTreeMap::new());
    for event in &events {
        if let Event::Call(call) = event {
            calls.insert(call.launch, call);
        }
    }
    for event in events.iter().filter(|it| is_kernel(it)) {
        let Event::Work(work) = event else { continue };
        let call = calls[&work.launch];
        assert!(
            call.name.contains("Launch") && call.span.start < work.span.start,
            "{call:?}"
        );
        *times.entry(&*work.name).or_default() += work.span.end - work.span.start;
    }
    let summary = Summary::read_each(SAMPLE, "file").unwrap().remove(0);
    let totals = summary.kernels.iter().map(|it| (&*it.name, it.time_ns));
    assert_eq!(times, BTreeMap::from_iter(totals));
}

#[test]
fn an_analysis_covers_the_events_that_it_is_given() {
    let mut analysis = Analysis::default();
    read(SAMPLE)
        .iter()
        .filter(|it| !is_kernel(it))
        .for_each(|it| analysis.add(it));
    let (part, whole) = (
        analysis.finish("file"),
        Summary::read_each(SAMPLE, "file").unwrap(),
    );
    assert!(part.kernels.is_empty() && !whole[0].kernels.is_empty());
    assert_eq!(part.copies, whole[0].copies);
}

#[test]
fn joined_traces_each_have_a_start_and_a_cut_one_ends_as_truncated() {
    let events = read(&[SAMPLE, &SAMPLE[..SAMPLE.len() / 2]].concat());
    let (whole, cut) = events.split_at(read(SAMPLE).len());
    assert!(matches!(whole, [Event::Start(_), .., Event::End]));
    assert!(matches!(cut, [Event::Start(_), .., Event::Truncated]));
}

#[test]
fn a_function_that_panics_is_called_no_more_and_costs_no_record() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let options = options().on_event(|_| assert!(CALLS.fetch_add(1, Relaxed) < 2));
    let (events, summary) = watch(&options, |cupti| {
        cupti.launch(c"kernel", Some(Duration::from_micros(5)));
    });
    assert_eq!((CALLS.load(Relaxed), summary.kernels[0].count), (3, 1));
    assert!(summary.traces[0].problems[0].contains("`on_event` function panicked"));
    assert_eq!(events.last(), Some(&Event::End));
}
