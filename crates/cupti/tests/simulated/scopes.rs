//! Giving work to the scope that launched it.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::{Arc, Barrier, mpsc};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};
use std::{panic, thread};

use cupti::activity::{ExternalKind, Kind, Record, Scope, ScopedSession};
use cupti::{DriverCallback, Error, StateCallback, Status};
use nvkit_sim::CuptiSim;
use nvkit_tests::records::options;
use nvkit_tests::wait::until;

const MICROSECOND: Duration = Duration::from_micros(1);

fn start<T: Send + Sync + 'static>() -> (CuptiSim, ScopedSession<T>) {
    let (sim, cupti) = crate::loaded(130_001);
    (sim, cupti.trace_scopes(|_, _| {}).unwrap())
}

fn launch(sim: &CuptiSim, microseconds: u32) {
    sim.stream().launch(c"kernel", microseconds * MICROSECOND);
}

fn microseconds<T>(scope: &Scope<T>) -> u128 {
    scope.wait_for_usage().unwrap().time().as_micros()
}

fn await_flushes(sim: &CuptiSim) {
    let flushes = || sim.calls("cuptiActivityFlushAll").unwrap();
    let before = flushes();
    // The first of these may have begun already, and the last has yet to count.
    until("some flushes", || flushes() > before + 3);
}

fn on_another_thread<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    thread::scope(|threads| threads.spawn(work).join().unwrap())
}

fn block_on<F: Future>(future: F) -> F::Output {
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    runtime.unwrap().block_on(future)
}

fn poll<F: Future>(future: std::pin::Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

#[test]
fn each_kind_of_work_is_added_up_under_each_release() {
    for version in [18, 22, 26, 130_001, 130_501] {
        let (sim, cupti) = crate::loaded(version);
        let session = cupti.trace_scopes(|_, _| {}).unwrap();
        let (scope, stream) = (session.scope(()), sim.stream());
        scope.run(|| {
            stream.copy_to_device(64, MICROSECOND);
            stream.zero(64, 20 * MICROSECOND);
            // More than fits a buffer of the oldest release's.
            (0..100).for_each(|_| _ = stream.launch(c"_Z4tickPi", 3 * MICROSECOND));
            stream.launch(c"tock", 4000 * MICROSECOND);
            stream.copy_to_host(64, MICROSECOND);
        });
        let usage = scope.wait_for_usage().unwrap();
        let kernels = usage.kernels.iter().map(|(name, it)| (&**name, it));
        let all = kernels.chain([("copies", &usage.copies), ("sets", &usage.sets)]);
        assert_eq!(
            Vec::from_iter(all.map(|(name, it)| (name, it.count, it.time.as_micros()))),
            [
                ("tick(int*)", 100, 300),
                ("tock", 1, 4000),
                ("copies", 2, 2),
                ("sets", 1, 20)
            ]
        );
        assert_eq!(usage.time(), 4322 * MICROSECOND);
        assert_eq!(
            (session.stop().unwrap().delivered, sim.breaches()),
            (104, vec![])
        );
    }
}

#[test]
fn the_innermost_scope_gets_the_work_even_after_a_panic() {
    let (sim, session) = start();
    let [outer, inner] = [(); 2].map(|()| session.scope(()));
    outer.run(|| {
        launch(&sim, 1);
        let failing = panic::AssertUnwindSafe(|| {
            inner.run(|| {
                launch(&sim, 20);
                panic::resume_unwind(Box::new(()))
            })
        });
        assert!(panic::catch_unwind(failing).is_err());
        launch(&sim, 300);
        on_another_thread(|| launch(&sim, 4000));
    });
    launch(&sim, 50_000);
    assert_eq!([&outer, &inner].map(microseconds), [301, 20]);
}

#[test]
fn a_future_is_followed_across_threads_and_into_its_cancellation() {
    struct CleanUp<'a>(&'a CuptiSim);
    impl Drop for CleanUp<'_> {
        fn drop(&mut self) {
            launch(self.0, 300);
        }
    }
    let (sim, session) = start();
    let [own, other] = [(); 2].map(|()| session.scope(()));
    let mut future = Box::pin(own.run_async(async {
        let _clean_up = CleanUp(&sim);
        poll_fn(|_| {
            launch(&sim, 1);
            Poll::<()>::Pending
        })
        .await;
    }));
    for _ in 0..2 {
        let step = || {
            assert!(poll(future.as_mut()).is_pending());
            launch(&sim, 20);
        };
        on_another_thread(|| other.run(step));
    }
    other.run(|| drop(future));
    assert_eq!([&own, &other].map(microseconds), [302, 40]);
    assert!(poll(pin!(own.run_async(pending::<()>()))).is_pending());
}

#[test]
fn a_graph_is_billed_to_whoever_launches_it() {
    let (sim, session) = start();
    let [maker, user] = [(); 2].map(|()| session.scope(()));
    let executable = maker.run(|| {
        let mut graph = sim.graph();
        graph.capture(c"a", MICROSECOND);
        graph.capture(c"b", 20 * MICROSECOND);
        graph.instantiate()
    });
    user.run(|| (0..2).for_each(|_| executable.launch()));
    assert_eq!([&maker, &user].map(microseconds), [0, 42]);
}

#[test]
fn usage_waits_for_running_work_and_for_what_is_queued_behind_it() {
    let (sim, session) = start();
    let (scope, stream) = (session.scope(()), sim.stream());
    let end = scope.run(|| stream.start_kernel(c"long"));
    scope.run(|| stream.launch(c"next", MICROSECOND));
    let mut usage = pin!(scope.usage());
    await_flushes(&sim);
    assert!(poll(usage.as_mut()).is_pending());
    end();
    let kernels = block_on(usage).unwrap().kernels;
    assert_eq!(
        (kernels["long"].count, kernels["next"].time),
        (1, MICROSECOND)
    );
}

#[test]
fn a_kernel_from_before_a_scope_holds_its_usage_up_only_if_its_thread_launches_more() {
    let (sim, session) = start();
    let end = sim.stream().start_kernel(c"long");
    await_flushes(&sim);
    let [apart, behind] = [(); 2].map(|()| session.scope(()));
    on_another_thread(|| apart.run(|| launch(&sim, 5)));
    assert_eq!(microseconds(&apart), 5);

    behind.run(|| launch(&sim, 60));
    let mut usage = pin!(behind.usage());
    await_flushes(&sim);
    assert!(poll(usage.as_mut()).is_pending());
    end();
    assert_eq!(microseconds(&behind), 60);
}

#[test]
fn waiting_behind_a_long_kernel_does_not_use_the_buffers_up() {
    let ((sim, session), together) = (start(), Barrier::new(64));
    let (scope, slow) = (session.scope(()), sim.stream());
    let end = slow.start_kernel(c"long");
    let request = || {
        slow.launch(c"queued", MICROSECOND);
        // This has the session flush as often as it will.
        let (_waiting, mut launches) = (together.wait().is_leader().then(|| scope.usage()), 0);
        let start = Instant::now();
        while start.elapsed() < Duration::from_millis(500) {
            scope.run(|| sim.launch(c"kernel", Some(MICROSECOND)));
            launches += 1;
            thread::sleep(Duration::from_millis(1));
        }
        launches
    };
    let launches = thread::scope(|threads| {
        let threads = [(); 64].map(|()| threads.spawn(request));
        threads.into_iter().map(|it| it.join().unwrap()).sum()
    });
    end();
    assert_eq!(microseconds(&scope), launches);
}

#[test]
fn a_kernel_that_holds_most_buffers_for_long_is_given_up() {
    let (sim, session) = start();
    let ([stuck, behind], slow) = ([(); 2].map(|()| session.scope(())), sim.stream());
    let _end = stuck.run(|| slow.start_kernel(c"for good"));
    behind.run(|| launch(&sim, 5));
    let (stuck, behind) = (stuck.usage(), behind.usage());
    await_flushes(&sim);
    // Each thread has a buffer of its own.
    (0..850).for_each(|_| _ = on_another_thread(|| slow.launch(c"queued", MICROSECOND)));
    assert_eq!(block_on(behind).unwrap().time(), 5 * MICROSECOND);
    assert!(matches!(
        block_on(stuck),
        Err(Error::RecordsLost { records: 1, .. })
    ));
    assert_eq!(session.stop().unwrap().lost(), 0);
}

#[test]
fn a_dropped_scopes_records_have_its_value_which_is_then_dropped() {
    let ((sim, cupti), (sender, seen)) = (crate::loaded(130_001), mpsc::channel());
    let session = cupti.trace_scopes(move |record, value: Option<&Arc<u32>>| {
        if let Record::Kernel(it) = record {
            let name = it.demangled_name().into_owned();
            let seen = (it.correlation_id(), name, value.map(|it| **it));
            sender.send(seen).unwrap();
        }
    });
    let (session, value, stream) = (session.unwrap(), Arc::new(17), sim.stream());
    let scope = session.scope(value.clone());
    let own = scope.run(|| stream.launch(c"_Z3ownPi", MICROSECOND));
    let other = stream.launch(c"other", MICROSECOND);
    drop(scope);
    // With no flush of ours.
    assert_eq!(
        [(); 2].map(|()| seen.recv().unwrap()),
        [
            (own, "own(int*)".into(), Some(17)),
            (other, "other".into(), None)
        ]
    );
    until("the value's drop", || Arc::strong_count(&value) == 1);

    let kept = session.scope(value.clone());
    session.stop().unwrap();
    drop(kept);
    assert_eq!(Arc::strong_count(&value), 1);
}

#[test]
fn lost_records_fail_the_scopes_of_their_time_and_no_later_one() {
    let (sim, session) = start();
    let scope = session.scope(());
    scope.run(|| launch(&sim, 1));
    sim.drop_records(3);
    scope.run(|| launch(&sim, 1));
    let error = scope.wait_for_usage().unwrap_err();
    assert!(
        matches!(error, Error::RecordsLost { records: 3, .. }),
        "{error}"
    );

    let [untimed, whole] = [(); 2].map(|()| session.scope(()));
    untimed.run(|| sim.launch(c"kernel", None));
    whole.run(|| launch(&sim, 1));
    assert!(matches!(
        untimed.wait_for_usage(),
        Err(Error::RecordsLost { records: 1, .. })
    ));
    assert_eq!(microseconds(&whole), 1);
}

#[test]
fn stopping_answers_those_who_wait_and_those_who_ask_later() {
    let (sim, session) = start();
    let [done, cut] = [(); 2].map(|()| session.scope(()));
    done.run(|| launch(&sim, 5));
    let _end = cut.run(|| sim.stream().start_kernel(c"long"));
    let mut waiting = pin!(cut.usage());
    session.stop().unwrap();
    assert!(matches!(
        poll(waiting.as_mut()),
        Poll::Ready(Err(Error::RecordsLost { .. }))
    ));
    done.run(|| launch(&sim, 60));
    assert_eq!((microseconds(&done), sim.subscribers()), (5, 0));
}

#[test]
fn a_session_that_fails_says_why_to_each_scope() {
    let (sim, session) = start();
    let scope = session.scope(());
    sim.problem(StateCallback::FatalError, Status::OutOfMemory, None);
    assert!(matches!(
        scope.wait_for_usage(),
        Err(Error::Finalized { .. })
    ));
    assert!(matches!(session.stop(), Err(Error::Finalized { .. })));

    let session = sim.load().trace_scopes(|_, _| panic!("oops")).unwrap();
    let scope = session.scope(());
    scope.run(|| launch(&sim, 1));
    let error = scope.wait_for_usage().unwrap_err();
    assert!(error.to_string().ends_with("oops") && session.stop() == Err(error));
}

#[test]
fn neither_the_consumer_nor_a_values_drop_can_deadlock_the_session() {
    struct Request {
        _session: Arc<ScopedSession<Request>>,
        other: Option<Scope<Request>>,
    }
    let ((sim, cupti), (sender, errors)) = (crate::loaded(130_001), mpsc::channel());
    let session = cupti.trace_scopes(move |_, request: Option<&Request>| {
        let other = request.and_then(|it| it.other.as_ref()).unwrap();
        sender.send(other.wait_for_usage()).unwrap();
    });
    let session = Arc::new(session.unwrap());
    let scope = |other| {
        let _session = session.clone();
        session.scope(Request { _session, other })
    };
    scope(Some(scope(None))).run(|| launch(&sim, 1));
    drop(session);
    assert_eq!(Vec::from_iter(errors), [Err(Error::InsideHandler)]);
    until("the session's end", || sim.subscribers() == 0);
}

#[test]
fn many_threads_that_share_a_stream_each_get_their_own_work() {
    let ((sim, session), together) = (start(), Barrier::new(4));
    let request = |size: u32| {
        let scope = session.scope(size);
        scope.run(|| (0..size).for_each(|_| sim.launch(c"kernel", Some(size * MICROSECOND))));
        assert_eq!(microseconds(&scope), (size * size).into());
    };
    thread::scope(|threads| {
        for first in 0..4 {
            let (together, request) = (&together, &request);
            threads.spawn(move || {
                together.wait();
                (first..24).step_by(4).for_each(request);
            });
        }
    });
}

#[test]
fn correlating_names_the_records_that_are_off() {
    let (_sim, cupti) = crate::loaded(130_001);
    let session = cupti.trace(&options(&[Kind::Kernel]), |_| {}).unwrap();
    let correlate = || session.correlate(ExternalKind::Custom0, 1).map(drop);
    let message = || correlate().unwrap_err().to_string();
    assert!(message().contains("records `Kind::ExternalCorrelation`"));
    session.enable(Kind::ExternalCorrelation).unwrap();
    assert!(message().contains("`Kind::DriverCall`"));
    session.enable_call(DriverCallback::cuLaunchKernel).unwrap();
    assert_eq!(correlate(), Ok(()));
}

#[test]
fn a_status_can_be_passed_on_as_an_error() {
    let pass_on = |status: Status| -> cupti::Result<()> { Err(status)? };
    let error = pass_on(Status::NotSupported).unwrap_err();
    assert!(error.is_unsupported() && error.status() == Some(Status::NotSupported));
    assert_eq!(error.to_string(), Status::NotSupported.to_string());
}
