//! The life of an activity session, with consumers and libraries that misbehave.

use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use cupti::activity::{
    Attribute, Batch, Field, Kind, Options, Record, Session, set_timestamp_source,
};
use cupti::{Cupti, DriverCallback, Error, StateCallback, Status};
use nvkit_sim::CuptiSim;
use nvkit_tests::child::alone;
use nvkit_tests::records::{WORK, collector, options, tally, trace};

use crate::activity::MILLISECOND;
use crate::loaded;

fn name(record: Record<'_>) -> Option<String> {
    let Record::Kernel(kernel) = record else {
        panic!("{record:?}")
    };
    Some(kernel.name().to_owned())
}

/// Fails unless a new session gets just its own record.
fn assert_clean(sim: &CuptiSim, cupti: &Cupti) {
    sim.launch(c"between", MILLISECOND);
    let names = trace(cupti, &options(&WORK), name, |_| {
        sim.launch(c"own", MILLISECOND)
    });
    assert_eq!(
        (names, sim.subscribers(), sim.breaches().len()),
        (vec!["own".to_owned()], 0, 0)
    );
}

#[test]
fn eight_threads_records_all_arrive_through_recycled_buffers() {
    let (sim, cupti) = loaded(130_001);
    let names = [c"0", c"1", c"2", c"3", c"4", c"5", c"6", c"7"];
    let options = options(&WORK).buffer_size(4096).buffers(3);
    let seen = tally(trace(&cupti, &options, name, |_| {
        thread::scope(|scope| {
            for name in names {
                scope.spawn(|| (0..300).for_each(|_| sim.launch(name, MILLISECOND)));
            }
        });
    }));
    assert_eq!(Vec::from_iter(seen.into_values()), [300; 8]);
    assert_clean(&sim, &cupti);
}

#[test]
fn a_stuck_consumer_bounds_memory_and_is_told_of_the_loss_and_no_buffer_is_refused() {
    let (sim, cupti) = loaded(26);
    let ((open, gate), (sender, losses)) = (mpsc::channel::<()>(), mpsc::channel());
    let options = options(&[Kind::Kernel, 77.into()])
        .buffer_size(64 << 10)
        .buffers(2);
    let record = [&77_u32.to_ne_bytes()[..], &[1; (32 << 10) - 4]].concat();
    // SAFETY: it has no pointer.
    let emit = || unsafe { sim.emit(&record) };
    emit();
    let session = cupti.trace(&options, move |batch| {
        let _ = gate.recv();
        sender.send(batch.lost()).unwrap();
    });
    (0..1000).for_each(|_| emit());
    sim.drop_records(5);
    drop(open);
    let session = session.unwrap();
    while session.totals().unwrap().delivered < 516 {
        thread::yield_now();
    }
    let totals = session.stop().unwrap();
    // Two records in each of two buffers and 256 spares, and the last two once there is room.
    assert_eq!(
        (totals.delivered, totals.discarded, totals.dropped),
        (518, 482, 5)
    );
    assert_eq!(
        (losses.iter().sum::<u64>(), sim.breaches().len()),
        (totals.lost(), 0)
    );
}

#[test]
fn buffers_that_cupti_kept_and_returns_at_once_all_reach_the_consumer() {
    let (sim, cupti) = loaded(18);
    let ((open, gate), (arrive, arrival)) = (mpsc::channel::<()>(), mpsc::channel());
    let options = options(&[77.into()]).buffer_size(64 << 10).buffers(2);
    let record = [&77_u32.to_ne_bytes()[..], &[1; (32 << 10) - 4]].concat();
    // SAFETY: it has no pointer.
    let emit = || unsafe { sim.emit(&record) };
    emit();
    let consumer = move |_: Batch<'_>| _ = (arrive.send(()), gate.recv());
    let session = cupti.trace(&options, consumer).unwrap();
    sim.hoard_buffers();
    (0..1000).for_each(|_| emit());
    thread::scope(|scope| {
        scope.spawn(|| session.flush().unwrap());
        arrival.recv().unwrap();
        // This waits until the flush has returned every buffer.
        emit();
        drop(open);
    });
    let totals = session.stop().unwrap();
    assert_eq!((totals.delivered, totals.lost()), (1001, 0));
}

#[test]
fn settings_last_for_the_session_and_the_subscription_can_outlast_it() {
    let (sim, cupti) = loaded(130_001);
    let read = |session: &Session| {
        let size = session.attribute(Attribute::DEVICE_BUFFER_SIZE).unwrap();
        (
            size,
            session.attribute(Attribute::SYSTEM_THREAD_IDS).unwrap(),
            session.enabled_kinds().unwrap(),
        )
    };
    let changed = options(&[Kind::Memset])
        .attribute(Attribute::DEVICE_BUFFER_SIZE, 1 << 33)
        .attribute(Attribute::SYSTEM_THREAD_IDS, true)
        .flush_period(Duration::from_secs(1));
    let first = cupti.trace(&changed, |_| {}).unwrap();
    assert_eq!(read(&first), (1 << 33, true, vec![Kind::Memset]));
    let (_, subscriber) = first.stop_keeping_subscriber().unwrap();
    assert_eq!(
        (
            sim.subscribers(),
            sim.calls("cuptiActivityFlushPeriod").unwrap()
        ),
        (1, 2)
    );
    assert_eq!(
        read(&subscriber.trace(&Options::new(), |_| {}).unwrap()),
        (0, false, vec![])
    );
    assert_eq!(sim.calls("cuptiFinalize").unwrap(), 0);
}

#[test]
fn a_start_that_fails_says_why_and_leaves_nothing_behind() {
    let (sim, cupti) = loaded(18);
    let kernels = || options(&WORK);
    for (options, expected) in [
        (kernels().buffers(0), "a session needs at least one buffer"),
        (
            kernels().buffer_size(usize::MAX),
            "an activity buffer must have from 4 KiB to 1 GiB",
        ),
        (
            kernels().select(Kind::Kernel, &[Field::KERNEL_END]),
            "only a shared session can",
        ),
        (
            kernels().enable(Kind::Decompression),
            "CUPTI_ACTIVITY_KIND_MEM_DECOMPRESS needs CUPTI 12.8, and the loaded one is 12.0",
        ),
        (
            kernels().enable(29.into()),
            "a kind of activity that CUPTI removed: ",
        ),
        (
            kernels().enable_call(DriverCallback::cuInit),
            "cuInit: the loaded library has no cuptiActivityEnableDriverApi",
        ),
        (
            kernels().attribute(Attribute::PER_THREAD_BUFFERS, true),
            "CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER: ",
        ),
    ] {
        let message = cupti.trace(&options, |_| {}).unwrap_err().to_string();
        assert!(message.starts_with(expected), "{message}");
        assert_clean(&sim, &cupti);
    }
    assert!(
        cupti
            .trace_shared(&kernels(), |_| {})
            .unwrap_err()
            .is_unsupported()
    );

    for function in [
        "cuptiActivityRegisterCallbacks",
        "cuptiActivityEnable",
        "cuptiActivitySetAttribute",
    ] {
        sim.fail(function, Status::OutOfMemory).unwrap();
        let error = cupti.trace(&kernels(), |_| {}).unwrap_err();
        assert!(
            error.status() == Some(Status::OutOfMemory) && error.to_string().contains(function)
        );
        sim.fail(function, Status::Success).unwrap();
        assert_clean(&sim, &cupti);
    }
}

#[test]
fn a_buffer_that_a_failed_stop_leaves_with_cupti_stays_alive_and_reaches_no_later_session() {
    let (sim, cupti) = loaded(130_001);
    let session = cupti.trace(&options(&WORK), |_| {}).unwrap();
    sim.launch(c"stranded", MILLISECOND);
    for function in ["cuptiActivityFlushAll", "cuptiActivityDisable"] {
        sim.fail(function, Status::Unknown).unwrap();
    }
    assert_eq!(session.stop().unwrap_err().status(), Some(Status::Unknown));
    for function in ["cuptiActivityFlushAll", "cuptiActivityDisable"] {
        sim.fail(function, Status::Success).unwrap();
    }
    // The kind is still enabled, so this writes to that buffer.
    assert_clean(&sim, &cupti);
}

#[test]
fn a_consumer_may_panic_flush_or_stop_its_own_session() {
    let (sim, cupti) = loaded(130_001);
    let session = cupti.trace(&options(&WORK), |_| panic!("meant")).unwrap();
    sim.launch(c"first", MILLISECOND);
    let expected = "the activity consumer panicked, and is no longer called: meant";
    assert_eq!(session.flush().unwrap_err().to_string(), expected);
    sim.launch(c"second", MILLISECOND);
    assert!(session.flush().is_err() && session.totals().unwrap().discarded == 1);
    assert_eq!(session.stop().unwrap_err().to_string(), expected);

    let (own, (sender, results)) = (Arc::new(Mutex::new(None::<Session>)), mpsc::channel());
    let inside = own.clone();
    let session = cupti.trace(&options(&WORK).buffer_size(4096), move |_| {
        if let Some(session) = inside.lock().unwrap().take() {
            sender.send((session.flush(), session.stop())).unwrap();
        }
    });
    *own.lock().unwrap() = session.ok();
    (0..20).for_each(|_| sim.launch(c"filler", MILLISECOND));
    assert_eq!(
        Vec::from_iter(results),
        [(Ok(()), Err(Error::InsideHandler))]
    );
    while sim.subscribers() > 0 {
        thread::yield_now();
    }
    assert_clean(&sim, &cupti);
}

#[test]
fn after_a_fatal_error_a_session_says_so_and_calls_cupti_no_more() {
    let (sim, cupti) = loaded(130_501);
    let (consumer, names) = collector(name);
    let session = cupti.trace_shared(&options(&WORK), consumer).unwrap();
    sim.launch(c"early", MILLISECOND);
    session.flush().unwrap();
    sim.problem(StateCallback::FatalError, Status::Hardware, None);
    for result in [
        session.enable(Kind::Jit),
        session.flush(),
        session.stop().map(drop),
    ] {
        assert!(matches!(
            result,
            Err(Error::Finalized {
                status: Status::Hardware,
                ..
            })
        ));
    }
    assert_eq!(Vec::from_iter(names), ["early"]);
    assert_clean(&sim, &cupti);
}

#[test]
fn a_timestamp_source_is_registered_once_for_each_attachment() {
    alone(|| {
        let (sim, cupti) = loaded(130_001);
        set_timestamp_source(|| 42).unwrap();
        assert_eq!(set_timestamp_source(|| 0), Err(Error::TimestampSourceSet));
        let start = |record: Record<'_>| Some(record.span()?.start.0);
        for attachments in 1..=2 {
            for _ in 0..3 {
                let starts = trace(&cupti, &options(&WORK), start, |session| {
                    sim.launch(c"timed", Some(Duration::ZERO));
                    // SAFETY: the simulator has no other user.
                    let detached = unsafe { cupti.detach() };
                    assert!(matches!(detached, Err(Error::SubscriptionHeld { .. })));
                    assert_eq!(session.timestamp().unwrap().0, 42);
                });
                assert_eq!(starts, [42]);
            }
            assert_eq!(
                sim.calls("cuptiActivityRegisterTimestampCallback").unwrap(),
                attachments
            );
            // SAFETY: as above.
            unsafe { cupti.detach() }.unwrap();
            assert_eq!(
                (sim.calls("cuptiFinalize").unwrap(), sim.breaches().len()),
                (attachments, 0)
            );
        }
    });
}

#[cfg(unix)]
#[track_caller]
fn assert_in_forked_child(holds: impl FnOnce() -> bool) {
    let (parent, mut status) = (std::process::id(), -1);
    // SAFETY: the only other threads are a session's, and the child ends without unwinding.
    let child = unsafe { libc::fork() };
    if std::process::id() != parent {
        let code = i32::from(!holds());
        // SAFETY: it takes an integer.
        unsafe { libc::_exit(code) };
    }
    // SAFETY: it writes one integer.
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!(status, 0);
}

#[test]
#[cfg(unix)]
fn a_forked_child_finds_the_session_inert() {
    alone(|| {
        let (sim, cupti) = loaded(130_001);
        let mut session = Some(cupti.trace(&options(&WORK), |_| {}).unwrap());
        sim.launch(c"parent", MILLISECOND);
        assert_in_forked_child(|| {
            let session = session.take().unwrap();
            sim.launch(c"child", MILLISECOND);
            let again = cupti.trace(&Options::new(), |_| {}).map(drop);
            let results = [
                session.flush(),
                session.enable(Kind::Jit),
                again,
                session.stop().map(drop),
            ];
            results == [const { Err(Error::Forked) }; 4]
        });
        assert_eq!(session.unwrap().stop().unwrap().delivered, 1);
    });
}

#[test]
#[cfg(unix)]
fn a_forked_child_can_make_a_scope_which_has_no_usage() {
    alone(|| {
        let (_sim, cupti) = loaded(130_001);
        let session = cupti.trace_scopes(|_, _| {}).unwrap();
        assert_in_forked_child(|| {
            let scope = session.scope(17);
            (scope.run(|| *scope.value()), scope.wait_for_usage()) == (17, Err(Error::Forked))
        });
    });
}

#[test]
fn sharing_after_an_exclusive_session_is_refused_with_the_remedy() {
    let (_sim, cupti) = loaded(130_501);
    let share = || cupti.trace_shared(&Options::new(), |_| {}).map(drop);
    share().unwrap();
    drop(cupti.trace(&Options::new(), |_| {}).unwrap());
    assert_eq!(share(), Err(Error::SharingClosed));
    // SAFETY: the simulator has no other user.
    unsafe { cupti.detach() }.unwrap();
    share().unwrap();
}
