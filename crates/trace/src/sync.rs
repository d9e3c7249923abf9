//! Telling another thread that something has happened.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Something that happens once, and can be waited for.
#[derive(Default)]
pub(crate) struct Flag(Mutex<bool>, Condvar);

impl Flag {
    pub(crate) fn set(&self) {
        *self.0.lock() = true;
        self.1.notify_all();
    }

    pub(crate) fn is_set(&self) -> bool {
        *self.0.lock()
    }

    /// Returns whether it was set in time.
    pub(crate) fn wait(&self, time: Duration) -> bool {
        let mut is_set = self.0.lock();
        self.1.wait_while_for(&mut is_set, |is_set| !*is_set, time);
        *is_set
    }
}

/// A count of steps, by which another thread tells slow work from work that is stuck.
#[derive(Default)]
pub(crate) struct Progress(AtomicU64);

impl Progress {
    pub(crate) fn advance(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    pub(crate) fn steps(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
