//! The life of activity sessions on a real GPU: stopping, falling behind, forking and detaching.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::Instant;
use std::{process, thread};

use cupti::activity::{Field, Kind, Options, Record, Value, set_timestamp_source};
use cupti::{Cupti, Error, OptionalExt, RuntimeCallback};
use nvkit_tests::child::alone;
use nvkit_tests::program::{new_stream, prepare, run, step, take_turn};
use nvkit_tests::records::{WORK, collector, options, tally, trace};
use nvkit_tests::usage::descriptors_and_threads;

/// How many kernels a session of its own finds when `launches` are made.
fn count_kernels(cupti: &Cupti, launches: u64) -> u64 {
    let describe = |record: Record<'_>| record.span();
    trace(cupti, &options(&WORK), describe, |_| {
        run("storm", launches, 0)
    })
    .len() as u64
}

#[test]
#[ignore = "needs a GPU"]
fn a_hundred_sessions_each_get_their_own_records_and_leak_nothing() {
    alone(|| {
        let (cupti, _turn) = take_turn();
        let (_, cuda) = prepare(&cupti);
        let held = || {
            // SAFETY: it takes nothing.
            let heap = unsafe { libc::mallinfo2() };
            let [descriptors, threads] = descriptors_and_threads(process::id());
            let others = [threads, descriptors, cuda.mem_get_info().unwrap().0];
            (heap.uordblks + heap.hblkhd, others)
        };
        let cycle = |n: u64| {
            assert_eq!(count_kernels(&cupti, 1000 + n), 1000 + n);
            // These must reach no session.
            run("storm", 10, 0);
        };
        // CUPTI makes its threads and its buffers on the GPU in the first few.
        (0..10).for_each(cycle);
        let before = held();
        (0..100).for_each(cycle);
        let after = held();
        println!("heap bytes, and threads, files and free GPU memory: {before:?}, then {after:?}");
        assert_eq!(before.1, after.1);
        // Under 13.5 it grows by next to nothing, and under 13.0 by about 110 bytes a session.
        assert!(after.0.saturating_sub(before.0) < 32 << 10);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_stuck_consumer_loses_a_counted_share_and_holds_nothing_up() {
    let (cupti, _turn) = take_turn();
    prepare(&cupti);
    let (release, gate) = mpsc::channel::<()>();
    let options = options(&[Kind::Kernel]).buffers(2).buffer_size(64 << 10);
    let session = cupti.trace(&options, move |_| _ = gate.recv()).unwrap();
    run("storm", 200_000, 0);
    drop(release);
    let totals = session.stop().unwrap();
    println!("{totals:?}");
    assert_eq!(totals.delivered + totals.lost(), 200_000);
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_that_has_not_ended_is_marked_or_waited_for() {
    let (cupti, _turn) = take_turn();
    prepare(&cupti);
    let describe = |record: Record<'_>| Some((record.is_complete(), record.span()));
    let records = trace(&cupti, &options(&WORK), describe, |_| {
        run("start_spin", 300_000_000, 0)
    });
    run("synchronize", 0, 0);
    println!("{records:?}");
    let [(is_complete, span)] = records[..] else {
        panic!("{records:?}")
    };
    assert_eq!(
        is_complete,
        span.is_some_and(|span| span.duration().as_millis() >= 299)
    );
    assert_eq!(count_kernels(&cupti, 7), 7);
}

#[test]
#[ignore = "needs a GPU"]
fn single_functions_and_contexts_can_be_chosen_and_leave_no_trace() {
    let (cupti, _turn) = take_turn();
    let (context, _) = prepare(&cupti);
    let describe = |record: Record<'_>| match record {
        Record::Call(call) => Some(call.function()?.to_string()),
        _ => Some(record.kind().to_string()),
    };
    let mut expected = vec![("kernel".to_owned(), 5)];
    let seen = trace(&cupti, &Options::new(), describe, |session| {
        session.enable_in(&context, Kind::Kernel).unwrap();
        run("storm", 5, 0);
        session.disable_in(&context, Kind::Kernel).unwrap();
        if session
            .enable_call(RuntimeCallback::cudaLaunchKernel_v7000)
            .optional()
            .unwrap()
            .is_some()
        {
            expected.insert(0, ("cudaLaunchKernel_v7000".into(), 3));
        }
        run("storm", 3, 0);
    });
    assert_eq!(Vec::from_iter(tally(seen)), expected);

    let next = trace(&cupti, &options(&[Kind::Kernel]), describe, |_| {
        run("storm", 2, 0)
    });
    assert_eq!(next, ["kernel"; 2]);
    let next = trace(&cupti, &options(&[Kind::RuntimeCall]), describe, |_| {
        run("storm", 1, 0)
    });
    assert!(
        next.iter().any(|it| it == "cudaLaunchKernel_v7000"),
        "{next:?}"
    );
}

#[test]
#[ignore = "needs a GPU"]
fn a_forked_child_finds_the_session_inert() {
    let (cupti, _turn) = take_turn();
    prepare(&cupti);
    let session = cupti.trace(&options(&WORK), |_| {}).unwrap();
    run("storm", 100, 0);
    // SAFETY: the child calls only the session, which is what is being tested, and then exits.
    let status = unsafe {
        let child = libc::fork();
        if child == 0 {
            let is_inert =
                session.flush() == Err(Error::Forked) && session.stop() == Err(Error::Forked);
            libc::_exit(i32::from(!is_inert));
        }
        let mut status = -1;
        libc::waitpid(child, &mut status, 0);
        status
    };
    run("storm", 100, 0);
    assert_eq!((status, session.stop().unwrap().delivered), (0, 200));
}

fn check_timestamp_source(trace: impl Fn(&Cupti) -> Vec<cupti::Span>) {
    let (cupti, _turn) = take_turn();
    let start = Instant::now();
    let now = move || 1000 + start.elapsed().as_nanos() as u64;
    set_timestamp_source(now).unwrap();
    assert_eq!(set_timestamp_source(|| 0), Err(Error::TimestampSourceSet));
    prepare(&cupti);
    for _ in 0..3 {
        let (before, spans, after) = (now(), trace(&cupti), now());
        let is_right = |span: &cupti::Span| {
            let micros = span.duration().as_micros();
            before < span.start.0 && span.end.0 < after && (990..1050).contains(&micros)
        };
        assert!(
            spans.len() == 2 && spans.iter().all(is_right),
            "{before} {spans:?} {after}"
        );
    }
}

fn spin_twice() {
    (0..2).for_each(|_| run("start_spin", 1_000_000, 0));
    run("synchronize", 0, 0);
}

#[test]
#[ignore = "needs a GPU"]
fn a_timestamp_source_times_every_session() {
    let spans = |cupti: &_| {
        trace(
            cupti,
            &options(&WORK),
            |record| record.span(),
            |_| spin_twice(),
        )
    };
    alone(|| check_timestamp_source(spans));
}

#[test]
#[ignore = "needs a GPU"]
fn detaching_is_safe_before_cuda_and_under_load_and_can_be_undone() {
    alone(|| {
        let (cupti, _turn) = take_turn();
        // SAFETY: no other thread calls CUPTI, and nothing else in the process uses it.
        let detach = || unsafe { cupti.detach() };
        detach().unwrap();
        prepare(&cupti);
        let session = cupti.trace(&Options::new(), |_| {}).unwrap();
        assert!(matches!(detach(), Err(Error::SubscriptionHeld { .. })));
        assert_ne!(cupti.is_attached(), Ok(false));
        drop(session);

        for _ in 0..5 {
            // The other threads would starve a launch on the default stream of the driver's lock.
            let (done, own) = (&AtomicBool::new(false), step("new_stream", 0, 0));
            let result = thread::scope(|scope| {
                for stream in (0..4).map(|_| step("new_stream", 0, 0)) {
                    scope.spawn(move || {
                        while !done.load(Relaxed) {
                            run("storm", 100, stream);
                        }
                    });
                }
                let traced = cupti.trace(&options(&WORK), |_| {}).and_then(|session| {
                    run("storm", 1000, own);
                    session.stop()
                });
                let result = traced.and_then(|_| detach());
                done.store(true, Relaxed);
                result
            });
            result.unwrap();
            assert_eq!(count_kernels(&cupti, 123), 123);
        }
    });
}

/// Whether this release has shared sessions. If it has none, it must say so.
fn can_share(cupti: &Cupti) -> bool {
    let is_new = cupti.api_version().unwrap() >= 130_300;
    assert!(
        is_new
            || matches!(
                cupti.trace_shared(&Options::new(), |_| {}),
                Err(Error::TooOld { .. })
            )
    );
    is_new
}

#[test]
#[ignore = "needs a GPU"]
fn two_shared_sessions_get_their_own_kinds_and_fields() {
    alone(|| {
        let (cupti, _turn) = take_turn();
        if !can_share(&cupti) {
            return;
        }
        drop(cupti.trace(&Options::new(), |_| {}).unwrap());
        assert_eq!(
            cupti.trace_shared(&Options::new(), |_| {}).map(drop),
            Err(Error::SharingClosed)
        );
        // SAFETY: no other thread calls CUPTI, and nothing else in the process uses it.
        unsafe { cupti.detach() }.unwrap();

        let (typed, copies) = collector(nvkit_tests::records::work);
        let (selected, kernels) = collector(|record| {
            let Record::Selected(it) = record else {
                panic!("{record:?}")
            };
            let number = |field| it.get(field).and_then(Value::to_u64).unwrap();
            assert!(number(Field::KERNEL_START) < number(Field::KERNEL_END));
            assert_eq!(it.get(Field::KERNEL_GRID_Y), None);
            let name = it.get(Field::KERNEL_NAME)?.as_str()?;
            Some(format!(
                "{name} {} {}",
                number(Field::KERNEL_GRID_X),
                number(Field::KERNEL_STREAM_ID)
            ))
        });
        let fields = [
            Field::KERNEL_GRID_X,
            Field::KERNEL_NAME,
            Field::KERNEL_START,
            Field::KERNEL_END,
            Field::KERNEL_STREAM_ID,
        ];
        let first = cupti
            .trace_shared(&options(&[Kind::Memcpy]), typed)
            .unwrap();
        let second = cupti
            .trace_shared(&Options::new().select(Kind::Kernel, &fields), selected)
            .unwrap();
        prepare(&cupti);
        let (stream, id) = new_stream(&cupti);
        run("lane", stream, 2);
        assert_eq!(
            [first.stop(), second.stop()].map(|totals| totals.unwrap().lost()),
            [0, 0]
        );
        assert_eq!(
            Vec::from_iter(tally(kernels)),
            [(format!("nothing 3 {id}"), 5002)]
        );
        let expected =
            ["device to host 2002", "host to device 1002"].map(|it| (format!("{it} on {id}"), 1));
        assert_eq!(Vec::from_iter(tally(copies)), expected);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_timestamp_source_times_shared_sessions_too() {
    let spans = |cupti: &Cupti| {
        let (consumer, spans) = collector(|record| record.span());
        let session = cupti.trace_shared(&options(&WORK), consumer).unwrap();
        spin_twice();
        session.stop().unwrap();
        spans.iter().collect()
    };
    alone(|| {
        if can_share(&Cupti::load().unwrap()) {
            check_timestamp_source(spans);
        }
    });
}
