//! Ending a wait for events from another thread, and waiting from async code.

use std::pin::{Pin, pin};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

use nvkit_sim::NvmlSim;
use nvkit_tests::wait::{TIMEOUT, until};
use nvml::events::{Event, EventSet, EventTypes, SystemEventTypes};
use nvml::{Result, Status};
use parking_lot::Mutex;

use crate::machine;

const EVER: Duration = Duration::MAX;
const WAIT: &str = "nvmlEventSetWait_v2";

fn watch() -> (NvmlSim, EventSet) {
    let (sim, gpu) = machine();
    let mut set = gpu.nvml().create_event_set().unwrap();
    set.register(&gpu, EventTypes::CRITICAL_XID_ERROR).unwrap();
    (sim, set)
}

fn xid(result: Result<Option<Event>>) -> Option<u64> {
    result.unwrap().map(|event| event.data)
}

fn await_calls(sim: &NvmlSim, function: &str, count: u64) {
    until("the driver's wait", || {
        sim.calls(function).unwrap() >= count
    });
}

/// The least that an executor has. A wake that is lost fails the test.
struct Task(Waker, mpsc::Receiver<()>);

impl Task {
    fn new() -> Self {
        struct Notify(mpsc::Sender<()>);
        impl Wake for Notify {
            fn wake(self: Arc<Self>) {
                let _ = self.0.send(());
            }
        }
        let (sender, wakes) = mpsc::channel();
        Self(Arc::new(Notify(sender)).into(), wakes)
    }

    fn poll<F: Future>(&self, future: Pin<&mut F>) -> Poll<F::Output> {
        future.poll(&mut Context::from_waker(&self.0))
    }

    fn await_wake(&self) {
        self.1.recv_timeout(TIMEOUT).unwrap();
    }

    fn run<F: Future + Send>(&self, future: F) -> F::Output {
        let mut future = pin!(future);
        loop {
            match self.poll(future.as_mut()) {
                Poll::Ready(output) => return output,
                Poll::Pending => self.await_wake(),
            }
        }
    }
}

#[test]
fn a_waker_ends_a_wait_that_is_in_the_driver() {
    let (sim, mut set) = watch();
    let waker = set.waker();
    let waiter = thread::spawn(move || set.iter(EVER).count());
    await_calls(&sim, WAIT, 1);
    waker.wake();
    assert_eq!(waiter.join().unwrap(), 0);

    // It keeps nothing alive, and is harmless afterwards.
    assert_eq!((sim.allocations(), sim.sessions()), (0, 0));
    waker.wake();
    assert_eq!(sim.breaches(), [""; 0]);
}

#[test]
fn an_early_wake_ends_one_wait_ahead_of_the_events_and_loses_none() {
    let (sim, mut set) = watch();
    sim.gpu(0).unwrap().raise_xid(13);
    set.waker().wake();
    set.waker().wake();
    assert_eq!(xid(set.wait(EVER)), None);
    set.waker().wake();
    assert_eq!(xid(Task::new().run(set.wait_async(EVER))), None);
    assert_eq!(xid(set.wait(EVER)), Some(13));
}

#[test]
fn only_a_set_that_has_a_waker_divides_its_waits() {
    let (sim, mut set) = watch();
    assert_eq!(xid(set.wait(Duration::from_millis(120))), None);
    assert_eq!(sim.calls(WAIT).unwrap(), 1);

    let _waker = set.waker();
    let waiter = thread::spawn(move || set.wait(EVER));
    await_calls(&sim, WAIT, 4);
    sim.gpu(0).unwrap().raise_xid(31);
    assert_eq!(xid(waiter.join().unwrap()), Some(31));
}

#[test]
fn no_wake_is_lost_whenever_it_comes() {
    let (sim, mut set) = watch();
    // The driver then returns at once, so wakes fall on every part of a wait.
    sim.fail(WAIT, Status::Timeout).unwrap();
    let (waker, (sender, ended)) = (set.waker(), mpsc::channel());
    let waiter = thread::spawn(move || {
        for _ in 0..50 {
            sender.send(xid(set.wait(EVER))).unwrap();
            (sender.send(xid(Task::new().run(set.wait_async(EVER))))).unwrap();
        }
    });
    for _ in 0..100 {
        waker.wake();
        assert_eq!(ended.recv_timeout(TIMEOUT), Ok(None));
    }
    waiter.join().unwrap();
}

#[test]
fn a_future_wakes_the_task_that_polled_it_last() {
    let (sim, mut set) = watch();
    let (first, second) = (Task::new(), Task::new());
    let mut future = pin!(set.wait_async(EVER));
    assert!(first.poll(future.as_mut()).is_pending());
    assert!(second.poll(future.as_mut()).is_pending());
    sim.gpu(0).unwrap().raise_xid(31);
    second.await_wake();
    assert_eq!(second.poll(future).map(xid), Poll::Ready(Some(31)));
    assert!(first.1.try_recv().is_err());
}

#[test]
fn a_future_gives_timeouts_queued_events_and_errors_as_a_wait_does() {
    let ((sim, mut set), task) = (watch(), Task::new());
    let (start, timeout) = (Instant::now(), Duration::from_millis(70));
    assert_eq!(xid(task.run(set.wait_async(timeout))), None);
    assert!(start.elapsed() >= timeout);

    sim.gpu(0).unwrap().raise_xid(13);
    assert_eq!(xid(task.run(set.wait_async(Duration::ZERO))), Some(13));

    sim.fail(WAIT, Status::GpuLost).unwrap();
    let error = task.run(set.wait_async(EVER)).unwrap_err();
    assert_eq!(error.status(), Some(Status::GpuLost));
}

#[test]
fn an_event_that_was_taken_for_a_cancelled_future_comes_first() {
    let ((sim, mut set), task) = (watch(), Task::new());
    {
        let future = pin!(set.wait_async(EVER));
        assert!(task.poll(future).is_pending());
        sim.gpu(0).unwrap().raise_xid(1);
        sim.gpu(0).unwrap().raise_xid(2);
        task.await_wake();
    }
    let events = Vec::from_iter(set.iter(Duration::ZERO).map(|it| it.unwrap().data));
    assert_eq!(events, [1, 2]);
}

#[test]
fn events_keep_their_order_however_futures_are_cancelled() {
    let ((sim, mut set), mut seen) = (watch(), Vec::new());
    for number in 0..60 {
        let (task, raise) = (Task::new(), || sim.gpu(0).unwrap().raise_xid(number));
        let mut future = Box::pin(set.wait_async(EVER));
        let polled = task.poll(future.as_mut());
        if number % 2 == 0 {
            raise();
        }
        drop(future);
        if number % 2 == 1 {
            raise();
        }
        seen.extend(match (polled, number % 3) {
            (Poll::Ready(event), _) => xid(event),
            (_, 0) => xid(set.wait(EVER)),
            (_, 1) => xid(task.run(set.wait_async(EVER))),
            _ => None,
        });
    }
    seen.extend(set.iter(Duration::ZERO).map(|it| it.unwrap().data));
    assert_eq!(seen, Vec::from_iter(0..60));
}

#[test]
fn a_set_is_freed_only_once_its_thread_has_left_the_driver() {
    let (sim, mut set) = watch();
    let hang = sim.hang_in(WAIT).unwrap();
    {
        let future = pin!(set.wait_async(EVER));
        assert!(Task::new().poll(future).is_pending());
        await_calls(&sim, WAIT, 1);
    }
    drop(set);
    assert_eq!(sim.allocations(), 1);
    drop(hang);
    until("the session's end", || sim.sessions() == 0);
    assert_eq!((sim.allocations(), sim.breaches()), (0, vec![]));
}

#[test]
fn an_executor_may_drop_the_task_as_it_is_woken() {
    struct DropOnWake(Mutex<Option<Pin<Box<dyn Future<Output = ()> + Send>>>>);
    impl Wake for DropOnWake {
        fn wake(self: Arc<Self>) {
            *self.0.lock() = None;
        }
    }

    let (sim, mut set) = watch();
    let mut future = Box::pin(async move { drop(set.wait_async(EVER).await) });
    let task = Arc::new(DropOnWake(Mutex::new(None)));
    let waker = Waker::from(task.clone());
    assert!((future.as_mut().poll(&mut Context::from_waker(&waker))).is_pending());
    *task.0.lock() = Some(future);
    sim.gpu(0).unwrap().raise_xid(13);
    until("the session's end", || sim.sessions() == 0);
}

#[test]
fn the_machines_own_events_can_be_woken_and_awaited_too() {
    let (sim, gpu) = machine();
    let mut set = gpu.nvml().create_system_event_set().unwrap();
    set.register(SystemEventTypes::DRIVER_UNBIND).unwrap();
    let waker = set.waker();
    thread::scope(|scope| {
        let waiter = scope.spawn(|| set.wait(EVER));
        await_calls(&sim, "nvmlSystemEventSetWait", 1);
        waker.wake();
        assert_eq!(waiter.join().unwrap(), Ok(None));
    });
    sim.raise(SystemEventTypes::DRIVER_UNBIND, 7);
    let event = Task::new().run(set.wait_async(EVER));
    assert_eq!(event.unwrap().unwrap().gpu_id, 7);
}
