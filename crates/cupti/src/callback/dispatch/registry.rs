//! Lends a value to callbacks by key, and frees it only once none of them is using it.
//!
//! CUPTI does not wait for running callbacks when a subscriber leaves, and after a failed
//! unsubscribe it can go on issuing new ones. So its `userdata` is a key that is never reused, and
//! a callback that comes too late finds nothing.
//!
//! A visitor raises a counter and then reads the slot's key; the owner clears the key and then
//! reads the counters. All four are `SeqCst`, so either the visitor sees that the key is gone or
//! the owner sees the visitor. Each thread counts on a cache line of its own, so visits do not
//! contend.
//!
//! Whoever is last to leave frees the value. Leaving takes a plain store, which saves a second
//! locked instruction, but lets a visitor and the owner miss each other for the moment that the
//! store is in flight. That can only delay the freeing, and the owner looks again.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicUsize, compiler_fence, fence};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::line::{self, LINES};

const SLOTS: usize = 1024;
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
        // Of two visitors that leave together, one must see that the other has.
        fence(SeqCst);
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

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;
    use std::thread;

    use super::*;

    /// Raises its flag when dropped.
    struct DropFlag(Key, Arc<AtomicBool>);

    impl Drop for DropFlag {
        fn drop(&mut self) {
            self.1.store(true, SeqCst);
        }
    }

    #[test]
    fn a_reused_slot_is_closed_to_its_old_key() {
        let registry = Registry::new();
        let old = registry.register(Arc::new("old")).unwrap();
        registry.close(old);
        let new = registry.register(Arc::new("new")).unwrap();
        assert_eq!(old.0 % SLOTS, new.0 % SLOTS);

        registry.close(old);
        let mut seen = Vec::new();
        for key in [old, new, Key(NO_KEY)] {
            registry.visit(key, |value| seen.push(*value));
        }
        assert_eq!(seen, ["new"]);
    }

    #[test]
    fn a_full_registry_refuses_and_recovers() {
        let registry = Registry::new();
        let keys = Vec::from_iter(std::iter::from_fn(|| registry.register(Arc::new(()))));
        assert_eq!(keys.len(), SLOTS);
        registry.close(keys[7]);
        assert!(registry.register(Arc::new(())).is_some());
    }

    #[test]
    fn racing_visitors_never_meet_a_dropped_or_foreign_value() {
        let registry = Registry::<DropFlag>::new();
        let (current, done) = (AtomicUsize::new(NO_KEY), AtomicBool::new(false));
        let (visits, faults) = (AtomicUsize::new(0), AtomicUsize::new(0));
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    while !done.load(Relaxed) {
                        let key = Key(current.load(Relaxed));
                        registry.visit(key, |tenant| {
                            let dropped = tenant.1.clone();
                            visits.fetch_add(1, Relaxed);
                            thread::yield_now();
                            let is_fault = tenant.0 != key || dropped.load(SeqCst);
                            faults.fetch_add(is_fault.into(), Relaxed);
                        });
                        thread::yield_now();
                    }
                });
            }
            for round in 1..=2000 {
                let (key, dropped) = (Key(round * SLOTS), Arc::new(AtomicBool::new(false)));
                current.store(key.0, Relaxed);
                let before = visits.load(Relaxed);
                let given = registry.register(Arc::new(DropFlag(key, dropped.clone())));
                while given == Some(key) && visits.load(Relaxed) == before {
                    thread::yield_now();
                }
                registry.close(key);
                registry.wait(key);
                faults.fetch_add(
                    (given != Some(key) || !dropped.load(SeqCst)).into(),
                    Relaxed,
                );
            }
            done.store(true, Relaxed);
        });
        assert_eq!(faults.into_inner(), 0);
    }
}
