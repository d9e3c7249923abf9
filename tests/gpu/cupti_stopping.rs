//! Ending a session on a real GPU, in the ways that have harmed programs.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use cupti::activity::{Attribute, Kind, Record};
use cupti::{Cupti, Error};
use nvkit_tests::child::alone;
use nvkit_tests::program::{prepare, run, step, take_turn};
use nvkit_tests::records::{WORK, options, trace};

const TEN_SECONDS: u64 = 10_000_000_000;

fn kernel(record: Record<'_>) -> Option<(String, bool)> {
    match record {
        Record::Kernel(it) => Some((it.name().into(), record.is_complete())),
        _ => None,
    }
}

/// Runs `test` with a way to launch a graph of ten kernels, each of which must then have run.
fn with_graph(test: impl FnOnce(&Cupti, &mut dyn FnMut())) {
    alone(|| {
        let (cupti, _turn) = take_turn();
        prepare(&cupti);
        let stream = step("new_stream", 0, 0);
        let (graph, mut kernels) = (step("counting_graph", stream, 0), 0);
        test(&cupti, &mut || {
            run("replay", graph, stream);
            kernels += 10;
        });
        assert_eq!(step("read_counter", 0, 0), kernels);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_survives_a_stop_a_launch_and_an_attempt_to_detach() {
    with_graph(|cupti, replay| {
        assert_eq!(
            trace(cupti, &options(&WORK), kernel, |_| replay()).len(),
            10
        );
        replay();
        let expected = match cupti.api_version().unwrap() {
            130_000.. => Err(Error::DetachWouldBreakGraphs),
            _ => Ok(()),
        };
        // SAFETY: no other thread calls CUPTI, and nothing else in the process uses it.
        assert_eq!(unsafe { cupti.detach() }, expected);
        replay();

        let session = cupti.trace(&options(&WORK), |_| {}).unwrap();
        // SAFETY: as above.
        assert_eq!(unsafe { session.stop_and_detach() }.map(drop), expected);
        replay();
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_survives_stopping_and_detaching_at_once_beside_launching_threads() {
    with_graph(|cupti, replay| {
        for threads in [0, 3].repeat(8) {
            let done = &AtomicBool::new(false);
            let totals = thread::scope(|scope| {
                for stream in (0..threads).map(|_| step("new_stream", 0, 0)) {
                    scope.spawn(move || {
                        while !done.load(Relaxed) {
                            run("storm", 100, stream);
                        }
                    });
                }
                let totals = cupti.trace(&options(&WORK), |_| {}).and_then(|session| {
                    (0..3).for_each(|_| replay());
                    // SAFETY: no other thread calls CUPTI, and nothing else in the process uses it.
                    unsafe { session.stop_and_detach() }
                });
                done.store(true, Relaxed);
                totals.unwrap()
            });
            assert!(
                totals.lost() == 0 && (threads > 0 || totals.delivered == 30),
                "{totals:?}"
            );
            (0..3).for_each(|_| replay());
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_survives_a_shared_session_that_detaches_where_the_release_can_share() {
    with_graph(|cupti, replay| {
        for _ in 0..3 {
            let session = match cupti.trace_shared(&options(&WORK), |_| {}) {
                Err(Error::TooOld { .. }) => return,
                session => session.unwrap(),
            };
            replay();
            // SAFETY: no other thread calls CUPTI, and nothing else in the process uses it.
            assert_eq!(unsafe { session.stop_and_detach() }.unwrap().delivered, 10);
            replay();
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn no_start_flush_disable_or_stop_holds_up_a_kernel_that_waits_for_a_later_launch() {
    let (cupti, _turn) = take_turn();
    prepare(&cupti);
    let [first, second] = [(); 2].map(|()| step("new_stream", 0, 0));
    let seen = trace(&cupti, &options(&WORK), kernel, |session| {
        run("start_waiter", first, TEN_SECONDS);
        run("storm", 2, second);
        session.force_flush().unwrap();
        session.disable(Kind::Kernel).unwrap();
        session.enable(Kind::Kernel).unwrap();
    });
    trace(&cupti, &options(&WORK), kernel, |_| run("storm", 1, second));
    assert_eq!(step("release_waiter", second, 0), 1, "the kernel gave up");
    assert!(
        seen.len() == 3 && seen.contains(&("wait_for_flag".into(), false)),
        "{seen:?}"
    );
}

#[test]
#[ignore = "needs a GPU"]
fn kernels_that_are_disabled_or_not_asked_for_reach_no_session() {
    let (cupti, _turn) = take_turn();
    prepare(&cupti);
    let mut paused = options(&[Kind::Kernel]);
    if cupti.api_version().unwrap() >= 21 {
        paused = paused.attribute(Attribute::PER_THREAD_BUFFERS, true);
    }
    let seen = trace(&cupti, &paused, kernel, |session| {
        run("storm", 3, 0);
        session.disable(Kind::Kernel).unwrap();
        run("storm", 5000, 0);
        session.enable(Kind::Kernel).unwrap();
        run("storm", 4, 0);
    });
    assert_eq!(seen.len(), 7);
    for (kind, expected) in [(Kind::Memset, 0), (Kind::SerializedKernel, 6)] {
        let seen = trace(&cupti, &options(&[kind]), kernel, |_| run("storm", 6, 0));
        assert_eq!(seen.len(), expected);
    }
}
