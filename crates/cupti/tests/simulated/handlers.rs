//! The life of a handler: threads, nesting, its end, and its panics.

use std::cell::OnceCell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier, Mutex};
use std::thread;

use cupti::{DriverCallback, Error, Event, StateCallback, Status, Subscriber};
use nvkit_sim::{Call, CuptiSim};

/// A subscriber to everything, and the count of calls. The handler holds one reference to the
/// count, so `Arc::strong_count` shows whether it is still alive.
fn subscribe(
    sim: &CuptiSim,
    handler: impl Fn(u32) + Send + Sync + 'static,
) -> (Subscriber, Arc<AtomicU32>) {
    let calls = Arc::new(AtomicU32::new(0));
    let counter = calls.clone();
    let subscriber = sim
        .load()
        .subscribe(move |_| handler(counter.fetch_add(1, SeqCst)))
        .unwrap();
    subscriber.enable_all_domains().unwrap();
    (subscriber, calls)
}

fn is_alive(calls: &Arc<AtomicU32>) -> bool {
    Arc::strong_count(calls) == 2
}

/// Two callbacks.
fn call(sim: &CuptiSim) {
    sim.call(&Call::new(DriverCallback::cuInit));
}

/// A subscriber whose first callback meets the barrier twice: on its way in, and on its way out.
fn gated(sim: &CuptiSim) -> (Subscriber, Arc<AtomicU32>, Arc<Barrier>) {
    let gate = Arc::new(Barrier::new(2));
    let inner = gate.clone();
    let (subscriber, calls) = subscribe(sim, move |n| {
        if n == 0 {
            inner.wait();
            inner.wait();
        }
    });
    (subscriber, calls, gate)
}

#[test]
fn eight_threads_are_inside_the_handler_at_once_and_none_is_missed() {
    let sim = CuptiSim::new().unwrap();
    let all_inside = Barrier::new(8);
    let (subscriber, calls) = subscribe(&sim, move |n| {
        if n < 8 {
            all_inside.wait();
        }
    });
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..500).for_each(|_| call(&sim)));
        }
    });
    subscriber.unsubscribe().unwrap();
    assert_eq!(calls.load(SeqCst), 8 * 500 * 2);
}

#[test]
fn a_handler_can_be_entered_from_inside_itself() {
    let sim = CuptiSim::new().unwrap();
    let inner = sim.clone();
    let (_subscriber, calls) = subscribe(&sim, move |n| {
        if n < 3 {
            call(&inner);
        }
    });
    call(&sim);
    assert_eq!(calls.load(SeqCst), 8);
}

#[test]
fn a_drop_leaves_the_handler_and_the_subscription_to_the_callback_that_is_running() {
    let sim = CuptiSim::new().unwrap();
    let (subscriber, calls, gate) = gated(&sim);
    thread::scope(|scope| {
        scope.spawn(|| call(&sim));
        gate.wait();
        drop(subscriber);
        // CUPTI before 13.3 crashes if a subscriber is freed under a running callback.
        let before = (is_alive(&calls), sim.subscribers());
        gate.wait();
        assert_eq!(before, (true, 1));
        // This must wait for the callback, and not find the subscription taken.
        assert!(sim.load().subscribe(|_| {}).is_ok());
    });
    assert_eq!((is_alive(&calls), sim.subscribers()), (false, 0));
}

#[test]
fn unsubscribe_waits_for_the_callback_that_is_running() {
    let sim = CuptiSim::new().unwrap();
    let (subscriber, calls, gate) = gated(&sim);
    thread::scope(|scope| {
        scope.spawn(|| call(&sim));
        gate.wait();
        let leaver = scope.spawn(|| subscriber.unsubscribe().map(|()| is_alive(&calls)));
        while sim.calls("cuptiEnableAllDomains").unwrap() < 2 {
            thread::yield_now();
        }
        // Gives a wrong implementation time to finish. A right one cannot.
        thread::sleep(std::time::Duration::from_millis(20));
        let was_waiting = !leaver.is_finished() && is_alive(&calls) && sim.subscribers() == 1;
        gate.wait();
        assert!(was_waiting);
        assert_eq!(leaver.join().unwrap(), Ok(false));
    });
}

#[test]
fn after_a_failed_unsubscribe_late_callbacks_find_nothing_not_even_a_successor() {
    let sim = CuptiSim::new().unwrap();
    let (subscriber, calls) = subscribe(&sim, |_| {});
    for function in ["cuptiEnableAllDomains", "cuptiUnsubscribe"] {
        sim.fail(function, Status::Unknown).unwrap();
    }
    assert_eq!(
        subscriber.unsubscribe().unwrap_err().status(),
        Some(Status::Unknown)
    );
    assert_eq!(sim.subscribers(), 1, "the library goes on calling");

    let (_successor, successors_calls) = subscribe(&CuptiSim::new().unwrap(), |_| {});
    call(&sim);
    assert!(!is_alive(&calls));
    assert_eq!([calls.load(SeqCst), successors_calls.load(SeqCst)], [0, 0]);
}

#[test]
fn a_failed_subscribe_drops_the_handler() {
    let sim = CuptiSim::new().unwrap();
    sim.attach_other_tool("a debugger");
    let capture = Arc::new(AtomicU32::new(0));
    let inner = capture.clone();
    assert!(
        sim.load()
            .subscribe(move |_| inner.store(1, SeqCst))
            .is_err()
    );
    assert!(!is_alive(&capture));
}

#[test]
fn a_handler_can_use_and_end_its_own_subscription() {
    let endings: [fn(Subscriber); 2] = [drop, |subscriber| subscriber.unsubscribe().unwrap()];
    for end in endings {
        let sim = CuptiSim::new().unwrap();
        let own = Arc::new(Mutex::new(None::<(Subscriber, Arc<AtomicU32>)>));
        let inner = own.clone();
        let (subscriber, calls) = subscribe(&sim, move |_| {
            let mut own = inner.lock().unwrap();
            let (subscriber, calls) = own.take().unwrap();
            subscriber
                .disable_callback(DriverCallback::cuLaunch)
                .unwrap();
            end(subscriber);
            assert_eq!(
                Arc::strong_count(&calls),
                3,
                "the running handler is still whole"
            );
        });
        *own.lock().unwrap() = Some((subscriber, calls.clone()));
        call(&sim);
        assert!(!own.is_poisoned() && !is_alive(&calls));
        assert_eq!((calls.load(SeqCst), sim.subscribers()), (1, 0));
    }
}

#[test]
fn a_handler_cannot_swap_subscribers_under_its_own_callback() {
    let sim = CuptiSim::new().unwrap();
    let own = Arc::new(Mutex::new(None));
    let (inner, cupti) = (own.clone(), sim.load());
    let (subscriber, _) = subscribe(&sim, move |_| {
        let mut own = inner.lock().unwrap();
        drop(own.take());
        let next = cupti.subscribe(|_| {});
        assert!(matches!(next, Err(Error::SubscriptionHeld { .. })));
    });
    *own.lock().unwrap() = Some(subscriber);
    call(&sim);
    assert!(own.lock().unwrap().is_none() && sim.load().subscribe(|_| {}).is_ok());
}

#[test]
fn callbacks_arrive_while_a_thread_is_exiting() {
    struct CallsOnDrop(CuptiSim);
    impl Drop for CallsOnDrop {
        fn drop(&mut self) {
            call(&self.0);
        }
    }
    thread_local!(static LAST: OnceCell<CallsOnDrop> = const { OnceCell::new() });

    let sim = CuptiSim::new().unwrap();
    let (_subscriber, calls) = subscribe(&sim, |_| {});
    let thread = thread::spawn(move || {
        LAST.with(|last| _ = last.set(CallsOnDrop(sim.clone())));
        call(&sim);
    });
    thread.join().unwrap();
    assert_eq!(calls.load(SeqCst), 4);
}

fn panic_message(result: cupti::Result<()>) -> String {
    let Err(Error::HandlerPanicked { message, .. }) = result else {
        panic!("{result:?}")
    };
    message
}

#[test]
fn a_panic_stops_that_handler_and_reaches_its_owner() {
    let sim = CuptiSim::new().unwrap();
    let (subscriber, calls) = subscribe(&sim, |n| assert!(n != 2, "call {n}"));
    call(&sim);
    assert_eq!(subscriber.check(), Ok(()));
    call(&sim);
    call(&sim);
    assert_eq!(calls.load(SeqCst), 3);
    assert_eq!(panic_message(subscriber.check()), "call 2");
    assert_eq!(panic_message(subscriber.enable_all_domains()), "call 2");
    assert_eq!(panic_message(subscriber.unsubscribe()), "call 2");

    let (_next, calls) = subscribe(&sim, |_| {});
    call(&sim);
    assert_eq!(calls.load(SeqCst), 2);
}

#[test]
fn panics_in_destructors_are_contained_too() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("in a destructor");
        }
    }
    let sim = CuptiSim::new().unwrap();
    let (subscriber, _) = subscribe(&sim, |_| std::panic::panic_any(Bomb));
    call(&sim);
    assert_eq!(
        panic_message(subscriber.unsubscribe()),
        "the panic has no message"
    );

    let bomb = Bomb;
    let (subscriber, _) = subscribe(&sim, move |_| _ = std::hint::black_box(&bomb));
    assert_eq!(panic_message(subscriber.unsubscribe()), "in a destructor");
}

#[test]
fn after_a_fatal_error_the_dead_handle_is_never_used() {
    for is_enabled in [false, true] {
        let sim = CuptiSim::new().unwrap();
        let (sender, events) = std::sync::mpsc::channel();
        let subscriber = sim
            .load()
            .subscribe(move |event: Event<'_>| sender.send(event.id()).unwrap())
            .unwrap();
        subscriber.disable_all_domains().unwrap();
        if is_enabled {
            subscriber
                .enable_callback(StateCallback::FatalError)
                .unwrap();
        }
        sim.problem(StateCallback::FatalError, Status::Hardware, None);
        assert_eq!(events.try_iter().count(), usize::from(is_enabled));

        let results = [
            subscriber.check(),
            subscriber.enable_all_domains(),
            subscriber.disable_all_domains(),
            subscriber
                .is_callback_enabled(DriverCallback::cuInit)
                .map(drop),
            subscriber.unsubscribe(),
        ];
        for result in results {
            assert!(matches!(
                result,
                Err(Error::Finalized {
                    status: Status::Hardware,
                    ..
                })
            ));
        }
        assert_eq!(sim.breaches(), [""; 0]);
    }
}
