//! The calls on a subscriber's handle, for its user and for this crate's listeners.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cupti_sys::*;
use nvkit_core::call;
use parking_lot::ReentrantMutex;

use crate::callback::dispatch::internal::Listener;
use crate::callback::dispatch::{FATAL, HandlerStatus, Registration};
use crate::library::generation::FatalErrorWatch;
use crate::{CallbackId, Cupti, Domain, Result};

pub(crate) struct Subscription {
    pub(crate) cupti: Cupti,
    pub(crate) handle: CUpti_SubscriberHandle,
    /// CUPTI leaves it to us to keep calls on one handle apart. Such a call could itself report a
    /// problem to the handler, which may make another.
    pub(crate) turn: ReentrantMutex<()>,
    pub(crate) watch: Arc<FatalErrorWatch>,
    status: Arc<HandlerStatus>,
}

// SAFETY: the handle belongs to no thread, and calls on it take turns.
unsafe impl Send for Subscription {}
// SAFETY: as for `Send`.
unsafe impl Sync for Subscription {}

impl Subscription {
    /// # Safety
    ///
    /// `handle` must be a subscription of `cupti`, and live whenever a method is called.
    pub(crate) unsafe fn new(
        cupti: Cupti,
        handle: CUpti_SubscriberHandle,
        handler: &Registration,
    ) -> Self {
        let subscription = Self {
            watch: Arc::new(FatalErrorWatch::new(handler.userdata(), cupti.generation())),
            cupti,
            handle,
            turn: ReentrantMutex::new(()),
            status: handler.status.clone(),
        };
        subscription.switch_own(FATAL, true);
        subscription
    }

    /// Whether the user has enabled a callback.
    pub(crate) fn is_enabled(&self, id: CallbackId) -> Result<bool> {
        let ((domain, number), mut state) = (id.to_sys(), 0);
        // SAFETY: the function checks the id, and writes one integer.
        self.with_handle(|api, handle| unsafe {
            call!(
                api,
                cuptiGetCallbackState(&mut state, handle, domain, number)
            )
        })?;
        let is_wanted = match (domain, number) == FATAL.to_sys() {
            true => self.status.wants_fatal.load(Relaxed),
            false => self.status.internal.is_wanted(id).unwrap_or(true),
        };
        Ok(state != 0 && is_wanted)
    }

    /// Switches callbacks for the user, and keeps those on that we need.
    pub(crate) fn switch(&self, target: Target, on: bool) -> Result<()> {
        self.with_handle(|api, handle| {
            // SAFETY: the handle is live, and it is our turn.
            unsafe { target.switch(api, handle, on) }?;
            if target.covers(FATAL) {
                self.status.wants_fatal.store(on, Relaxed);
                // After a fatal error CUPTI frees the handle, and 13.5 crashes if it is used again.
                self.switch_own(FATAL, true);
            }
            let internal = &self.status.internal;
            internal.set_wanted(|id| target.covers(id), on);
            let lost = internal
                .needed()
                .into_iter()
                .filter(|&id| !on && target.covers(id));
            lost.for_each(|id| self.switch_own(id, true));
            Ok(())
        })
    }

    /// Has the callbacks go to these too, in place of any earlier ones.
    pub(crate) fn set_listeners(&self, listeners: &[Arc<Listener>]) {
        let internal = &self.status.internal;
        let before = internal.needed();
        if before.is_empty() && listeners.is_empty() {
            return;
        }
        let _turn = self.turn.lock();
        internal.set_listeners(listeners);
        let needed = internal.needed();
        for &id in &needed {
            if internal.is_wanted(id).is_none() {
                internal.borrow(id, self.is_enabled(id).unwrap_or(false));
            }
            self.switch_own(id, true);
        }
        let is_unused =
            |id: &CallbackId| !needed.contains(id) && internal.is_wanted(*id) == Some(false);
        (before.into_iter().filter(is_unused)).for_each(|id| self.switch_own(id, false));
    }

    fn switch_own(&self, id: CallbackId, on: bool) {
        // A release that refuses a callback does not have it.
        // SAFETY: the handle is live, and it is our turn.
        let _ =
            self.with_handle(|api, handle| unsafe { Target::Callback(id).switch(api, handle, on) });
    }

    /// Until the teardown, every use of the handle passes through here.
    fn with_handle<T>(
        &self,
        run: impl FnOnce(&Api, CUpti_SubscriberHandle) -> Result<T>,
    ) -> Result<T> {
        let _turn = self.turn.lock();
        self.watch.generation.check()?;
        run(self.cupti.api(), self.handle)
    }
}

/// What can be enabled or disabled.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    All,
    Domain(Domain),
    Callback(CallbackId),
}

impl Target {
    /// It goes by the numbers, since those in an `Unrecognized` can be changed.
    fn covers(self, other: CallbackId) -> bool {
        match self {
            Self::All => true,
            Self::Domain(domain) => domain.to_sys() == other.to_sys().0,
            Self::Callback(id) => id.to_sys() == other.to_sys(),
        }
    }

    /// # Safety
    ///
    /// `handle` must be live, and in use on no other thread.
    unsafe fn switch(self, api: &Api, handle: CUpti_SubscriberHandle, on: bool) -> Result<()> {
        let on = on.into();
        // SAFETY: the caller's promise. CUPTI checks the domain and the number.
        unsafe {
            match self {
                Self::All => call!(api, cuptiEnableAllDomains(on, handle)),
                Self::Domain(domain) => call!(api, cuptiEnableDomain(on, handle, domain.to_sys())),
                Self::Callback(id) => {
                    let (domain, number) = id.to_sys();
                    call!(api, cuptiEnableCallback(on, handle, domain, number))
                }
            }
        }
    }
}
