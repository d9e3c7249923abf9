//! Giving the subscription back without crashing the threads that are inside CUDA.
//!
//! The order is always: disable every callback, let the handler finish, let a
//! [grace period](crate::dispatch::grace) pass, and only then unsubscribe.

use std::time::Duration;

use cupti_sys::CUpti_SubscriberHandle;
use nvkit_core::call;
use parking_lot::{Condvar, Mutex};

use crate::dispatch::{self, Health, Registration, grace};
use crate::{Cupti, Result};

/// How many teardowns wait for a handler, or `None` if there has never been one.
static DEFERRED: Mutex<Option<usize>> = Mutex::new(None);
static FINISHED: Condvar = Condvar::new();

/// A subscription whose callbacks are disabled, and whose handle nobody else has.
pub(crate) struct Teardown {
    pub(crate) cupti: Cupti,
    pub(crate) handle: CUpti_SubscriberHandle,
}

// SAFETY: the handle belongs to no thread.
unsafe impl Send for Teardown {}

impl Teardown {
    /// Unsubscribes on this thread, once the handler has finished.
    pub(crate) fn now(self, handler: &Registration) -> Result<()> {
        handler.join();
        self.finish(&handler.health)
    }

    /// Unsubscribes at once if the handler is idle, and otherwise from its last running call.
    pub(crate) fn when_idle(self, handler: &Registration) {
        *DEFERRED.lock().get_or_insert(0) += 1;
        handler.close_then(Box::new(move |health| {
            // Nobody is left to hear of a failure.
            let _ = self.finish(health);
            *DEFERRED.lock().get_or_insert(1) -= 1;
            FINISHED.notify_all();
        }));
    }

    fn finish(self, health: &Health) -> Result<()> {
        health.library()?;
        grace::period();
        // SAFETY: the handle is live, no callback is using it, and it is not used again.
        unsafe { call!(self.cupti.api(), cuptiUnsubscribe(self.handle)) }
    }
}

/// Lets deferred teardowns finish before a new subscription, which they would refuse. The thread
/// that ran one must also be out of CUPTI's list before that gains an entry.
pub(crate) fn settle() {
    let mut deferred = DEFERRED.lock();
    if deferred.is_none() {
        return;
    }
    if !dispatch::is_inside_handler() {
        // Bounded, since the handler may be waiting for a lock that our caller holds.
        FINISHED.wait_while_for(
            &mut deferred,
            |count| *count > Some(0),
            Duration::from_secs(1),
        );
    }
    drop(deferred);
    grace::period();
}
