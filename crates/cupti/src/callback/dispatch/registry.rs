//! Lends a value to callbacks by key, and frees it only once none of them is using it.
//!
//! CUPTI does not wait for running callbacks when a subscriber leaves, and after a failed
//! unsubscribe it can go on issuing new ones. So its `userdata` is a key that is never reused, and
//! a callback that comes too late finds nothing.
//!
//! Visitors count themselves, each on a cache line of its own, and the last to leave frees the
//! value. The models in `tests.rs` check that, but take one thing on trust. Leaving is a plain
//! store, which saves a locked instruction, so a visitor and the owner can miss each other while it
//! is in flight. The owner looks again after a millisecond, by when it has arrived. If it had not,
//! the value would be freed late or never, but not early.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::compiler_fence;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::line::{self, LINES};
use crate::sync::{AtomicPtr, AtomicUsize, Condvar, Mutex};

const SLOTS: usize = if cfg!(test) { 2 } else { 1024 };
const NO_KEY: usize = 0;

/// Names one registration, for ever: its slot, plus `SLOTS` times that slot's number of uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Key(pub(crate) usize);

pub(crate) struct Registry<T: 'static> {
    slots: [OnceLock<Box<Slot<T>>>; SLOTS],
}

struct Slot<T> {
    /// The key that may be visited.
    open: AtomicUsize,
    /// Points into `tenant`, so that a visit needs no lock.
    value: AtomicPtr<T>,
    visitors: [CacheLine; LINES],
    tenancy: Mutex<Tenancy<T>>,
    vacated: Condvar,
}

struct Tenancy<T> {
    /// The latest key given out.
    key: Key,
    tenant: Option<Arc<T>>,
    /// The latest key whose value has been let go of. It trails `key` while the slot is taken.
    released: Key,
}

/// Two cache lines wide, since they are fetched in pairs.
#[repr(align(128))]
struct CacheLine(AtomicUsize);

thread_local! {
    // It has no destructor, so it still works in the CUDA calls of an exiting thread.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

impl<T: Send + Sync> Registry<T> {
    pub(crate) const fn new() -> Self {
        Self {
            slots: [const { OnceLock::new() }; SLOTS],
        }
    }

    /// Opens `value` to visits, unless every slot is taken.
    pub(crate) fn register(&self, value: Arc<T>) -> Option<Key> {
        self.slots.iter().enumerate().find_map(|(index, slot)| {
            let slot = slot.get_or_init(|| Box::new(Slot::new(index)));
            let mut tenancy = slot.tenancy.lock();
            (tenancy.released == tenancy.key).then(|| {
                tenancy.key.0 += SLOTS;
                tenancy.tenant = Some(value.clone());
                slot.value.store(Arc::as_ptr(&value).cast_mut(), Relaxed);
                slot.open.store(tenancy.key.0, SeqCst);
                tenancy.key
            })
        })
    }

    /// Calls `visit` with the value of `key`, if that is still open. `visit` must not unwind.
    #[inline]
    pub(crate) fn visit(&self, key: Key, visit: impl FnOnce(&T)) {
        // A late callback turns back here, so that a stream of them cannot keep a slot busy.
        let is_open = |slot: &&Slot<T>| key.0 != NO_KEY && slot.open.load(SeqCst) == key.0;
        let Some(slot) = self.slot(key).filter(is_open) else {
            return;
        };
        let line = line::current();
        let visitors = &slot.visitors[line].0;
        let before = visitors.fetch_add(1, SeqCst);
        if is_open(&slot) {
            // SAFETY: the key was open after this visit was counted, so `value` is that key's,
            // and `release` leaves it alive until the count is taken back.
            inside(|| visit(unsafe { &*slot.value.load(Relaxed) }));
        }
        if line == line::SHARED {
            visitors.fetch_sub(1, SeqCst);
        } else {
            visitors.store(before, Release);
            compiler_fence(SeqCst);
        }
        if !is_open(&slot) {
            slot.release();
        }
    }

    /// Lets no more visits to `key` begin. Its value is dropped now, or by the last visitor.
    pub(crate) fn close(&self, key: Key) {
        if let Some(slot) = self.slot(key)
            && slot
                .open
                .compare_exchange(key.0, NO_KEY, SeqCst, SeqCst)
                .is_ok()
        {
            slot.release();
            if slot.wait_briefly(key) {
                slot.release();
            }
        }
    }

    /// Waits until the value of a closed `key` has been dropped. Never call this from inside a
    /// visit: it could be to wait for oneself, or for a thread that is waiting for us.
    pub(crate) fn wait(&self, key: Key) {
        while let Some(slot) = self.slot(key).filter(|slot| slot.wait_briefly(key)) {
            slot.release();
        }
    }

    #[inline]
    fn slot(&self, key: Key) -> Option<&Slot<T>> {
        self.slots[key.0 % SLOTS].get().map(|slot| &**slot)
    }
}

impl<T> Slot<T> {
    fn new(index: usize) -> Self {
        Self {
            open: AtomicUsize::new(NO_KEY),
            value: AtomicPtr::new(ptr::null_mut()),
            visitors: [const { CacheLine(AtomicUsize::new(0)) }; LINES],
            tenancy: Mutex::new(Tenancy {
                key: Key(index),
                tenant: None,
                released: Key(index),
            }),
            vacated: Condvar::new(),
        }
    }

    /// Gives the value of `key` a moment to be dropped, and returns whether it is still there.
    fn wait_briefly(&self, key: Key) -> bool {
        let is_there = |tenancy: &mut Tenancy<T>| tenancy.released.0 < key.0;
        let moment = Duration::from_millis(1);
        self.vacated
            .wait_while_for(&mut self.tenancy.lock(), is_there, moment)
            .timed_out()
    }

    /// Drops the tenant if its key is closed and nobody is inside.
    #[cold]
    fn release(&self) {
        // Of two visitors that leave together, the second to lock sees that the first has.
        let mut tenancy = self.tenancy.lock();
        let is_idle = self.open.load(SeqCst) == NO_KEY
            && self.visitors.iter().all(|line| line.0.load(SeqCst) == 0);
        let Some(tenant) = tenancy.tenant.take_if(|_| is_idle) else {
            return;
        };
        // Its destructor is the user's code, which may come back in here.
        drop(tenancy);
        inside(|| drop(tenant));

        let mut tenancy = self.tenancy.lock();
        tenancy.released = tenancy.key;
        self.vacated.notify_all();
    }
}

/// Runs the user's code, during which [`Registry::wait`] must not be called. It must not unwind.
#[inline]
pub(crate) fn inside(run: impl FnOnce()) {
    DEPTH.set(DEPTH.get() + 1);
    run();
    DEPTH.set(DEPTH.get() - 1);
}

/// Whether this thread is in a visit, or is dropping a value.
pub(crate) fn is_inside() -> bool {
    DEPTH.get() > 0
}
