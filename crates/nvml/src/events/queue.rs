//! Waiting on a set of events, in ways that can be woken or cancelled.
//!
//! Only a signal ends NVML's own wait early, and a library has none to spare. So a wait that may
//! have to end early is a series of short ones. For a future, a thread makes them.

use std::future::poll_fn;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};
use std::{fmt, mem};

use parking_lot::{Mutex, MutexGuard};

use crate::thread::spawn;
use crate::{Result, Status};

/// The longest wait in the driver, when something may have to end it.
const SLICE: Duration = Duration::from_millis(50);

/// One of the driver's sets, which is freed when this is dropped.
pub(super) trait Source: Send + 'static {
    type Event: Send;

    /// Takes the next event, or fails with [`Status::Timeout`], as it also does after a signal.
    fn next(&mut self, milliseconds: u32) -> Result<Self::Event>;
}

/// Ends a wait for events from another thread, as a program must when it shuts down.
///
/// It comes from [`EventSet::waker`](super::EventSet::waker) or
/// [`SystemEventSet::waker`](super::SystemEventSet::waker). It does not keep the set alive.
///
/// ```
/// use std::thread;
/// use std::time::Duration;
///
/// use nvml::events::EventTypes;
///
/// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
/// let mut events = gpu.nvml().create_event_set()?;
/// events.register(&gpu, EventTypes::CRITICAL_XID_ERROR)?;
/// let waker = events.waker();
/// let listener = thread::spawn(move || {
///     for event in events.iter(Duration::MAX) {
///         println!("{event:?}");
///     }
/// });
///
/// waker.wake(); // The loop ends.
/// listener.join().unwrap();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct EventWaker(Weak<Mutex<Waiting>>);

impl EventWaker {
    /// Makes the wait that is under way return `None`, within 50 ms. If there is none, or it is
    /// just returning an event, the next wait returns `None` at once.
    ///
    /// Several calls before that count as one. No event is lost: those that are queued stay for
    /// later waits. If the set has been dropped, it does nothing.
    pub fn wake(&self) {
        let Some(waiting) = self.0.upgrade() else {
            return;
        };
        let mut waiting = waiting.lock();
        waiting.is_woken = true;
        finish_request(waiting);
    }
}

/// Who is waiting. Its lock is never held while the driver or an executor runs.
#[derive(Debug, Default)]
struct Waiting {
    is_woken: bool,
    /// What a pending future has asked of the thread.
    request: Option<(Deadline, Waker)>,
    has_thread: bool,
}

/// Tells the pending future, if there is one, that it has its result.
fn finish_request(mut waiting: MutexGuard<'_, Waiting>) {
    let request = waiting.request.take();
    drop(waiting);
    if let Some((_, task)) = request {
        task.wake();
    }
}

/// The locks are taken in the order of these fields.
struct Shared<S: Source> {
    source: Mutex<S>,
    waiting: Arc<Mutex<Waiting>>,
    /// What the thread has taken from the driver, until a wait returns it. It is stored before
    /// `source` is unlocked, so that no later event can pass it.
    taken: Mutex<Option<Result<S::Event>>>,
}

/// A set, and the waits on it. Whichever of this and its thread ends last frees the set.
pub(super) struct Queue<S: Source>(Arc<Shared<S>>);

impl<S: Source> Queue<S> {
    pub(super) fn new(source: S) -> Self {
        Self(Arc::new(Shared {
            source: Mutex::new(source),
            waiting: Arc::default(),
            taken: Mutex::new(None),
        }))
    }

    /// After a future was cancelled, this waits for the thread to leave the driver.
    pub(super) fn source(&mut self) -> MutexGuard<'_, S> {
        self.0.cancel();
        self.0.source.lock()
    }

    pub(super) fn waker(&self) -> EventWaker {
        EventWaker(Arc::downgrade(&self.0.waiting))
    }

    pub(super) fn wait(&mut self, timeout: Duration) -> Result<Option<S::Event>> {
        let (shared, deadline) = (&*self.0, Deadline::after(timeout));
        // No first waker can be made during this call, and with none the thread can sleep through.
        let longest = match Arc::weak_count(&shared.waiting) {
            0 => Duration::MAX,
            _ => SLICE,
        };
        shared.cancel();
        let mut source = shared.source.lock();
        let mut has_timed_out = false;
        loop {
            if let Some(result) = shared.result(&mut shared.waiting.lock()) {
                return result;
            }
            if has_timed_out {
                return Ok(None);
            }
            if let Some(event) = next(&mut *source, deadline.left().min(longest)) {
                return event.map(Some);
            }
            has_timed_out = deadline.left().is_zero();
        }
    }

    pub(super) async fn wait_async(&mut self, timeout: Duration) -> Result<Option<S::Event>> {
        struct CancelOnDrop<'a, S: Source>(&'a Shared<S>);
        impl<S: Source> Drop for CancelOnDrop<'_, S> {
            fn drop(&mut self) {
                self.0.cancel();
            }
        }

        let _cancel = CancelOnDrop(&self.0);
        let (deadline, mut has_asked) = (Deadline::after(timeout), false);
        poll_fn(|context| self.poll(context, deadline, mem::replace(&mut has_asked, true))).await
    }

    fn poll(
        &self,
        context: &Context<'_>,
        deadline: Deadline,
        has_asked: bool,
    ) -> Poll<Result<Option<S::Event>>> {
        let task = context.waker().clone();
        let mut waiting = self.0.waiting.lock();
        if let Some(result) = self.0.result(&mut waiting) {
            return Poll::Ready(result);
        }
        if has_asked && waiting.request.is_none() {
            return Poll::Ready(Ok(None));
        }
        if !waiting.has_thread {
            let shared = self.0.clone();
            spawn("nvml events".into(), move || shared.serve())?;
            waiting.has_thread = true;
        }
        let _earlier = waiting.request.replace((deadline, task));
        drop(waiting);
        Poll::Pending
    }
}

impl<S: Source> Shared<S> {
    /// What a wait can return without the driver. A wake comes first, or a flood of events could
    /// keep a program from shutting down.
    fn result(&self, waiting: &mut Waiting) -> Option<Result<Option<S::Event>>> {
        if mem::take(&mut waiting.is_woken) {
            return Some(Ok(None));
        }
        self.taken.lock().take().map(|event| event.map(Some))
    }

    /// A future that was leaked has not done this itself, so every other use of the set does.
    fn cancel(&self) {
        let _request = self.waiting.lock().request.take();
    }

    /// The thread, which runs for as long as a future is pending.
    fn serve(&self) {
        loop {
            let mut source = self.source.lock();
            let mut waiting = self.waiting.lock();
            let Some((deadline, _)) = waiting.request else {
                waiting.has_thread = false;
                return;
            };
            drop(waiting);
            let event = next(&mut *source, deadline.left().min(SLICE));

            // Another future may have taken the place of the one that asked.
            let waiting = self.waiting.lock();
            let is_same = matches!(waiting.request, Some((its, _)) if its == deadline);
            if event.is_some() || (is_same && deadline.left().is_zero()) {
                *self.taken.lock() = event;
                drop(source);
                finish_request(waiting);
            }
        }
    }
}

impl<S: Source> Drop for Queue<S> {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl<S: Source> fmt::Debug for Queue<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").finish_non_exhaustive()
    }
}

// None of a user's code runs under a lock, so a panic leaves nothing half changed.
impl<S: Source> UnwindSafe for Queue<S> {}
impl<S: Source> RefUnwindSafe for Queue<S> {}
impl UnwindSafe for EventWaker {}
impl RefUnwindSafe for EventWaker {}

/// One wait in the driver. It is `None` if nothing came.
fn next<S: Source>(source: &mut S, timeout: Duration) -> Option<Result<S::Event>> {
    // The driver hands the number to `poll`, which takes it as signed.
    let milliseconds = timeout.as_micros().div_ceil(1000).min(i32::MAX as u128);
    match source.next(milliseconds as u32) {
        Err(error) if error.is(Status::Timeout) => None,
        result => Some(result),
    }
}

/// Not an `Instant`, which has no room for `Duration::MAX`.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Deadline {
    start: Instant,
    timeout: Duration,
}

impl Deadline {
    fn after(timeout: Duration) -> Self {
        let start = Instant::now();
        Self { start, timeout }
    }

    fn left(self) -> Duration {
        self.timeout.saturating_sub(self.start.elapsed())
    }
}
