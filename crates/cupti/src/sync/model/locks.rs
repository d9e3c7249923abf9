//! Loom's locks, with the methods of parking_lot's.
//!
//! Loom's lock decides who goes next. The data is in a real one, for which nobody ever waits.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use super::atomic::let_time_pass;
use super::pool::{Id, Pool};

loom::lazy_static! {
    static ref MUTEXES: Pool<loom::sync::Mutex<()>> = Pool::new(6);
    static ref RW_LOCKS: Pool<loom::sync::RwLock<()>> = Pool::new(2);
    static ref CONDVARS: Pool<loom::sync::Condvar> = Pool::new(2);
}

pub(super) fn prepare() {
    let _ = (&*MUTEXES, &*RW_LOCKS, &*CONDVARS);
}

/// The guard of the data, and that of loom's lock.
pub(crate) struct Guard<D, L> {
    data: D,
    lock: L,
}

impl<D: Deref, L> Deref for Guard<D, L> {
    type Target = D::Target;

    fn deref(&self) -> &D::Target {
        &self.data
    }
}

impl<D: DerefMut, L> DerefMut for Guard<D, L> {
    fn deref_mut(&mut self) -> &mut D::Target {
        &mut self.data
    }
}

#[derive(Default)]
pub(crate) struct Mutex<T>(Id, parking_lot::Mutex<T>);

/// With loom's mutex itself, to take it again after a wait.
type MutexGuard<'a, T> = Guard<
    parking_lot::MutexGuard<'a, T>,
    (
        &'a loom::sync::Mutex<()>,
        Option<loom::sync::MutexGuard<'a, ()>>,
    ),
>;

impl<T> Mutex<T> {
    pub(crate) const fn new(data: T) -> Self {
        Self(Id::new(), parking_lot::Mutex::new(data))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        let mutex = MUTEXES.get(&self.0);
        let lock = (mutex, mutex.lock().ok());
        let data = self.1.try_lock().unwrap();
        Guard { data, lock }
    }
}

pub(crate) struct RwLock<T>(Id, parking_lot::RwLock<T>);

impl<T> RwLock<T> {
    pub(crate) const fn new(data: T) -> Self {
        Self(Id::new(), parking_lot::RwLock::new(data))
    }

    /// There is no `read`, since in loom a waiting writer never keeps a reader out.
    pub(crate) fn read_recursive(&self) -> impl Deref<Target = T> {
        let lock = RW_LOCKS.get(&self.0).read().unwrap();
        let data = self.1.try_read().unwrap();
        Guard { data, lock }
    }

    pub(crate) fn write(&self) -> impl DerefMut<Target = T> {
        let lock = RW_LOCKS.get(&self.0).write().unwrap();
        let data = self.1.try_write().unwrap();
        Guard { data, lock }
    }
}

pub(crate) struct Condvar(Id);

pub(crate) struct WaitTimeoutResult(bool);

impl WaitTimeoutResult {
    pub(crate) fn timed_out(&self) -> bool {
        self.0
    }
}

impl Condvar {
    pub(crate) const fn new() -> Self {
        Self(Id::new())
    }

    pub(crate) fn notify_all(&self) {
        CONDVARS.get(&self.0).notify_all();
    }

    pub(crate) fn wait_while<T>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        mut condition: impl FnMut(&mut T) -> bool,
    ) {
        while condition(guard) {
            let (data, (_, lock)) = (&mut guard.data, &mut guard.lock);
            let wait = || CONDVARS.get(&self.0).wait(lock.take().unwrap());
            *lock = parking_lot::MutexGuard::unlocked(data, wait).ok();
        }
    }

    /// Loom has no timeouts. This one ends after any number of the other threads' steps.
    pub(crate) fn wait_while_for<T>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        mut condition: impl FnMut(&mut T) -> bool,
        _: Duration,
    ) -> WaitTimeoutResult {
        if condition(guard) {
            let (data, (mutex, lock)) = (&mut guard.data, &mut guard.lock);
            parking_lot::MutexGuard::unlocked(data, || {
                drop(lock.take());
                let_time_pass();
                loom::thread::yield_now();
                *lock = mutex.lock().ok();
            });
        }
        WaitTimeoutResult(condition(guard))
    }
}
