//! Values that are attached to launches and nodes, and come back with their records.

use std::cell::Cell;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use cupti::activity::{Kind, Options, Record, Tagger};
use nvkit_sim::{CuptiSim, SimGraph};

type Seen = (String, Option<u32>, Option<u32>);

thread_local!(static VALUE: Cell<Option<u32>> = const { Cell::new(None) });

/// Each kernel's name, and the values of its launch and its node. No record comes before the end.
fn tagged(sim: &CuptiSim, work: impl FnOnce()) -> Vec<Seen> {
    let ((tagger, mut tags), (sender, seen)) = (Tagger::new(), mpsc::channel());
    let handler = move |event: cupti::Event<'_>| tagger.observe(&event, || VALUE.get());
    let subscriber = sim.load().subscribe(handler).unwrap();
    subscriber.enable_tagging().unwrap();
    let session = subscriber.trace(&Options::new().enable(Kind::Kernel), move |batch| {
        for record in batch {
            if let (Record::Kernel(kernel), it) = (record, tags.of(&record)) {
                let name = kernel.name().into();
                sender.send((name, it.launch, it.node)).unwrap();
            }
        }
    });
    work();
    session.unwrap().stop().unwrap();
    assert_eq!(sim.breaches(), [""; 0]);
    seen.try_iter().collect()
}

/// Its kernels `a` and `b` have `first` and the next number.
fn capture(sim: &CuptiSim, first: u32) -> SimGraph {
    let mut graph = sim.graph();
    for (kernel, value) in [(c"a", first), (c"b", first + 1)] {
        VALUE.set(Some(value));
        graph.capture(kernel, Duration::ZERO);
    }
    VALUE.set(Some(0));
    graph
}

fn nodes(seen: &[Seen]) -> Vec<Option<u32>> {
    seen.iter().map(|it| it.2).collect()
}

#[test]
fn each_threads_launches_have_their_own_values() {
    let sim = CuptiSim::new().unwrap();
    let launch = |thread: u32| {
        for number in 0..50 {
            let value = Some(100 * thread + number).filter(|it| it % 7 != 0);
            VALUE.set(value);
            let name = std::ffi::CString::new(format!("{value:?}")).unwrap();
            sim.launch(&name, Some(Duration::ZERO));
        }
    };
    let seen = tagged(&sim, || {
        thread::scope(|scope| (0..4).for_each(|it| _ = scope.spawn(move || launch(it))));
    });
    assert_eq!(seen.len(), 200);
    for (name, launch, node) in seen {
        assert_eq!((name, node), (format!("{launch:?}"), None));
    }
}

#[test]
fn a_node_keeps_its_value_through_cloning_and_after_its_graph_has_gone() {
    let sim = CuptiSim::new().unwrap();
    let seen = tagged(&sim, || {
        let executable = capture(&sim, 10).clone().instantiate();
        VALUE.set(Some(5));
        executable.launch();
    });
    let expected = [("a", 10), ("b", 11)].map(|it| (it.0.into(), Some(5), Some(it.1)));
    assert_eq!(seen, expected);
}

#[test]
fn an_update_changes_only_later_launches_and_a_failed_one_changes_none() {
    let sim = CuptiSim::new().unwrap();
    let seen = tagged(&sim, || {
        let mut executable = capture(&sim, 10).instantiate();
        executable.launch();
        assert!(executable.update(&capture(&sim, 20)));
        executable.launch();
        assert!(!executable.update(&sim.graph()));
        executable.launch();
    });
    assert_eq!(nodes(&seen), [10, 11, 20, 21, 20, 21].map(Some));
}

#[test]
fn a_graph_from_before_has_only_its_launchs_value() {
    let sim = CuptiSim::new().unwrap();
    let old = capture(&sim, 10);
    let executable = old.instantiate();
    let seen = tagged(&sim, || {
        executable.launch();
        old.instantiate().launch();
        let mut updated = capture(&sim, 20).instantiate();
        assert!(updated.update(&old));
        updated.launch();
    });
    assert!(seen.len() == 6 && seen.iter().all(|it| (it.1, it.2) == (Some(0), None)));
}

#[test]
fn the_values_of_destroyed_graphs_are_dropped() {
    let (sim, value) = (CuptiSim::new().unwrap(), Arc::new(()));
    let ((tagger, _tags), weak) = (Tagger::new(), Arc::downgrade(&value));
    let subscriber = sim.load().subscribe(move |event| {
        let is_node = matches!(event, cupti::Event::Resource(_));
        tagger.observe(&event, || weak.upgrade().filter(|_| is_node));
    });
    let subscriber = subscriber.unwrap();
    subscriber.enable_tagging().unwrap();
    let executable = capture(&sim, 0).instantiate();
    // Ours, and one for each of the two nodes.
    assert_eq!(Arc::strong_count(&value), 3);
    drop(executable);
    assert_eq!(Arc::strong_count(&value), 1);
}
