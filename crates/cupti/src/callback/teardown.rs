//! Giving the subscription back without crashing the threads that are inside CUDA.
//!
//! The order is always: disable every callback, let the handler finish, let a
//! [grace period](crate::callback::dispatch::grace) pass, and only then unsubscribe. The callback
//! for a fatal error stays on for as long as it can, since after one the handle must not be used.

use std::sync::Arc;
use std::time::Duration;

use cupti_sys::CUpti_SubscriberHandle;
use nvkit_core::call;
use parking_lot::{Condvar, Mutex};

use crate::callback::dispatch::{self, FATAL, Registration, grace};
use crate::ffi::slot::Slot;
use crate::library::generation::FatalErrorWatch;
use crate::release::SHARING;
use crate::{Cupti, Result};

/// How many teardowns wait for a handler, or `None` if there has never been one.
static DEFERRED: Mutex<Option<usize>> = Mutex::new(None);
static FINISHED: Condvar = Condvar::new();

/// A subscription whose callbacks are disabled, and whose handle nobody else has.
pub(crate) struct Teardown {
    pub(crate) cupti: Cupti,
    pub(crate) handle: CUpti_SubscriberHandle,
    pub(crate) watch: Arc<FatalErrorWatch>,
    /// The buffer hooks that CUPTI may call for it.
    pub(crate) slot: Option<Slot>,
}

// SAFETY: the handle belongs to no thread.
unsafe impl Send for Teardown {}

impl Teardown {
    /// Unsubscribes on this thread, once the handler has finished.
    pub(crate) fn now(self, handler: &Registration) -> Result<()> {
        handler.join();
        self.finish()
    }

    /// Unsubscribes at once if the handler is idle, and otherwise from its last running call.
    pub(crate) fn when_idle(self, handler: &Registration) {
        *DEFERRED.lock().get_or_insert(0) += 1;
        handler.close_then(Box::new(move || {
            // Nobody is left to hear of a failure.
            let _ = self.finish();
            *DEFERRED.lock().get_or_insert(1) -= 1;
            FINISHED.notify_all();
        }));
    }

    fn finish(mut self) -> Result<()> {
        let (api, generation, (domain, number)) =
            (self.cupti.api(), &self.watch.generation, FATAL.to_sys());
        generation.check()?;
        if self.cupti.api_version().unwrap_or(0) < SHARING {
            // Even this one would let a thread into the list of subscribers.
            // SAFETY: the handle is live, and nobody else has it.
            let _ = unsafe { call!(api, cuptiEnableCallback(0, self.handle, domain, number)) };
        }
        grace::period();
        generation.check()?;
        // SAFETY: the handle is live, no callback is using it, and it is not used again.
        let left = unsafe { call!(api, cuptiUnsubscribe(self.handle)) };
        if left.is_err() {
            // CUPTI may go on calling its hooks, so no other session must get them.
            std::mem::forget(self.slot.take());
        }
        left
    }
}

/// Lets deferred teardowns finish before a new subscription, which they would refuse. The thread
/// that ran one must also be out of CUPTI's list before that gains an entry.
pub(crate) fn await_deferred() {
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
