//! Attaching to a program that is running, and leaving it again.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use cupti::activity::{Kind, Record, Session};
use cupti::{Cupti, Error, SubscribeOptions};
use nvkit_tests::records::options;

use crate::activity::MILLISECOND;
use crate::loaded;

/// The receiver gets whether each kernel has its times.
fn attach(cupti: &Cupti) -> (Session, Receiver<bool>) {
    let subscriber = cupti.subscribe_late(&SubscribeOptions::new(), |_| true, |_| {});
    let (sender, kernels) = mpsc::channel();
    let session = subscriber
        .unwrap()
        .trace(&options(&[Kind::Kernel]), move |batch| {
            for record in batch {
                if let Record::Kernel(kernel) = record {
                    sender.send(kernel.span().is_some()).unwrap();
                }
            }
        });
    (session.unwrap(), kernels)
}

#[test]
fn leaving_keeps_every_record_and_detaches_again_and_again() {
    for version in [22, 26, 130_001, 130_501] {
        let (sim, cupti) = loaded(version);
        for times in 1..=3 {
            let (session, kernels) = attach(&cupti);
            sim.launch(c"kernel", MILLISECOND);
            // SAFETY: the simulator has no other user.
            unsafe { session.leave(|_| true) }
                .unwrap()
                .detached
                .unwrap();
            assert_eq!(Vec::from_iter(kernels), [true]);
            assert_eq!(sim.calls("cuptiFinalize").unwrap(), times);
        }
        assert_eq!((sim.subscribers(), sim.breaches()), (0, vec![]));
    }
}

#[test]
fn leaving_stops_detaching_before_what_that_leaks_has_grown_large() {
    let (sim, cupti) = loaded(130_001);
    // SAFETY: the simulator has no other user.
    unsafe {
        (0..255).for_each(|_| cupti.detach().unwrap());
        let detaches = || attach(&cupti).0.leave(|_| true).unwrap().detached.is_ok();
        assert_eq!([detaches(), detaches(), detaches()], [true, false, false]);
    }
    assert_eq!(sim.calls("cuptiFinalize").unwrap(), 256);
}

#[test]
fn a_cupti_that_was_attached_before_is_only_switched_off() {
    let (sim, cupti) = loaded(130_001);
    cupti.subscribe(|_| {}).unwrap().unsubscribe().unwrap();
    // SAFETY: the simulator has no other user.
    let left = unsafe { attach(&cupti).0.leave(|_| true) }.unwrap();
    assert!(matches!(left.detached, Err(Error::DetachUnsafe { .. })));
    assert_eq!(sim.calls("cuptiFinalize").unwrap(), 0);
    assert_eq!(sim.subscribers(), 0);
}

#[test]
fn a_kernel_that_does_not_end_keeps_cupti_attached_and_the_launches_going() {
    let (sim, cupti) = loaded(130_001);
    let ((session, _kernels), _end) = (attach(&cupti), sim.stream().start_kernel(c"waiter"));
    assert!(matches!(
        session.wait_for_work(|_| false),
        Err(Error::GpuBusy)
    ));
    let has_launched = AtomicBool::new(false);
    thread::scope(|scope| {
        let mut launcher = None;
        let launch = || {
            sim.launch(c"other", MILLISECOND);
            has_launched.store(true, Relaxed);
        };
        let should_wait = |_| {
            launcher.get_or_insert_with(|| scope.spawn(launch));
            !has_launched.load(Relaxed)
        };
        // SAFETY: the simulator has no other user.
        let left = unsafe { session.leave(should_wait) }.unwrap();
        assert!(matches!(left.detached, Err(Error::GpuBusy)));
    });
    assert_eq!(sim.calls("cuptiFinalize").unwrap(), 0);
}

#[test]
fn leaving_waits_for_a_kernel_which_then_has_its_times() {
    let (sim, cupti) = loaded(130_001);
    let ((session, kernels), mut end) = (attach(&cupti), Some(sim.stream().start_kernel(c"long")));
    let should_wait = |_| {
        end.take().into_iter().for_each(|end| end());
        true
    };
    // SAFETY: the simulator has no other user.
    unsafe { session.leave(should_wait) }
        .unwrap()
        .detached
        .unwrap();
    assert_eq!(Vec::from_iter(kernels), [true]);
}
