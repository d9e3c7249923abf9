//! A live subscription: choosing its callbacks, and ending it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use cupti_sys::CUpti_SubscriberHandle;

use crate::callback::dispatch::internal::Handler;
use crate::callback::dispatch::{self, Registration};
use crate::callback::subscription::{Subscription, Target};
use crate::callback::teardown::Teardown;
use crate::ffi::slot::Slot;
use crate::{CallbackId, Cupti, Domain, Result, Status};

/// A subscription to CUPTI's callbacks, from [`Cupti::subscribe`].
///
/// Dropping it unsubscribes without waiting for the handler: if calls of it are under way, they
/// finish, and the last of them drops the handler and gives the subscription back.
///
/// Either way of ending takes about 10 ms while other threads are busy, to give them time to get
/// out of CUPTI.
#[must_use = "dropping a subscriber unsubscribes it"]
pub struct Subscriber {
    subscription: Arc<Subscription>,
    handler: Registration,
    /// The buffer hooks of its last shared session, which CUPTI keeps for as long as the handle.
    pub(crate) slot: Option<Slot>,
    shared: bool,
    subscribed: bool,
    /// Whether it is only there for this crate's listeners.
    pub(crate) is_ours: bool,
    /// Whether its end may be that of serialised PC sampling too.
    pub(crate) disturbs_sampling: bool,
    /// When it attached CUPTI, if it is known to have been the one that did.
    pub(crate) attached: Option<Instant>,
}

impl Subscriber {
    /// # Safety
    ///
    /// `handle` must be a live subscription of `cupti`, which this takes over.
    pub(crate) unsafe fn new(
        cupti: Cupti,
        handle: CUpti_SubscriberHandle,
        handler: Registration,
        shared: bool,
    ) -> Self {
        // SAFETY: the caller's promise, and it stops being a host before the handle is given up.
        let subscription = Arc::new(unsafe { Subscription::new(cupti, handle, &handler) });
        subscription.cupti.add_host(&subscription);
        Self {
            subscription,
            slot: None,
            handler,
            shared,
            subscribed: true,
            is_ours: false,
            disturbs_sampling: false,
            attached: None,
        }
    }

    /// Whether other subscribers may join this one.
    pub fn allows_multiple(&self) -> bool {
        self.shared
    }

    /// Fails if callbacks have stopped, because the handler panicked or CUPTI shut itself down.
    pub fn check(&self) -> Result<()> {
        self.handler.status.handler().and(self.check_library())
    }

    /// Enables every callback of every domain.
    #[doc(alias = "cuptiEnableAllDomains")]
    pub fn enable_all_domains(&self) -> Result<()> {
        self.switch(Target::All, true)
    }

    /// Disables every callback of every domain.
    pub fn disable_all_domains(&self) -> Result<()> {
        self.switch(Target::All, false)
    }

    /// Enables every callback of `domain`.
    #[doc(alias = "cuptiEnableDomain")]
    pub fn enable_domain(&self, domain: Domain) -> Result<()> {
        self.switch(Target::Domain(domain), true)
    }

    /// Disables every callback of `domain`.
    pub fn disable_domain(&self, domain: Domain) -> Result<()> {
        self.switch(Target::Domain(domain), false)
    }

    /// Enables one callback, such as [`DriverCallback::cuLaunchKernel`].
    ///
    /// [`DriverCallback::cuLaunchKernel`]: crate::DriverCallback::cuLaunchKernel
    #[doc(alias = "cuptiEnableCallback")]
    pub fn enable_callback(&self, id: impl Into<CallbackId>) -> Result<()> {
        self.switch(Target::Callback(id.into()), true)
    }

    /// Disables one callback.
    pub fn disable_callback(&self, id: impl Into<CallbackId>) -> Result<()> {
        self.switch(Target::Callback(id.into()), false)
    }

    /// Whether a callback is enabled.
    #[doc(alias = "cuptiGetCallbackState", alias = "callback_state")]
    pub fn is_callback_enabled(&self, id: impl Into<CallbackId>) -> Result<bool> {
        self.subscription.is_enabled(id.into())
    }

    /// The enabled callbacks of `domain`, in the order of their numbers.
    #[doc(alias = "cuptiGetEnabledCallbacks")]
    pub fn enabled_callbacks(&self, domain: Domain) -> Result<Vec<CallbackId>> {
        // Far more than any domain has. It bounds the work, whatever the library answers.
        const MOST: u32 = 1 << 14;
        let _turn = self.subscription.turn.lock();
        let mut enabled = Vec::new();
        // This asks about each: `cuptiGetEnabledCallbacks` came only with 13.2, and there it lists
        // the wrong ids. Numbers start at 1, and the first one refused is the end.
        for id in (1..MOST).map(|number| CallbackId::new(domain, number)) {
            match self.is_callback_enabled(id) {
                Ok(is_enabled) => enabled.extend(is_enabled.then_some(id)),
                Err(end) if id.number() > 1 && end.status() == Some(Status::InvalidParameter) => {
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(enabled)
    }

    /// Ends the subscription, and waits until the handler has returned on every thread and has
    /// been dropped. So do not hold a lock that it takes. From inside a handler, this is the
    /// same as a drop.
    ///
    /// It fails as [`check`](Self::check) does, or if CUPTI refuses. Even then the handler is
    /// never called again.
    #[doc(alias = "cuptiUnsubscribe")]
    pub fn unsubscribe(mut self) -> Result<()> {
        let left = self.leave(!dispatch::is_inside_handler());
        self.handler.status.handler().and(left)
    }

    pub(crate) fn handle(&self) -> CUpti_SubscriberHandle {
        self.subscription.handle
    }

    pub(crate) fn cupti(&self) -> &Cupti {
        &self.subscription.cupti
    }

    /// Fails if CUPTI has shut itself down, and freed the handle.
    #[inline]
    pub(crate) fn check_library(&self) -> Result<()> {
        self.subscription.watch.generation.check()
    }

    /// From now on, only `handler` gets the callbacks.
    pub(crate) fn replace_handler(&self, handler: Handler) {
        self.cupti().remove_host(&self.subscription);
        self.handler.status.internal.replace_handler(handler);
    }

    /// Enables callbacks for that handler, whatever has become of the user's.
    pub(super) fn enable_for_replacement(&self, target: Target) -> Result<()> {
        self.subscription.switch(target, true)
    }

    /// Ends a subscription that finalising has taken away, and waits for its handler.
    pub(crate) fn abandon(mut self) {
        self.subscribed = false;
        self.handler.join();
    }

    fn switch(&self, target: Target, on: bool) -> Result<()> {
        if on {
            self.check()?;
        }
        self.subscription.switch(target, on)
    }

    fn leave(&mut self, wait: bool) -> Result<()> {
        if !std::mem::take(&mut self.subscribed) {
            return Ok(());
        }
        self.cupti().remove_host(&self.subscription);
        let disturbances = &self.subscription.watch.generation.sampling_disturbances;
        disturbances.fetch_add(self.disturbs_sampling.into(), Relaxed);
        // If this fails, unsubscribing is still the best way to stop the callbacks.
        let _ = self.switch(Target::All, false);
        let teardown = Teardown {
            cupti: self.cupti().clone(),
            handle: self.handle(),
            watch: self.subscription.watch.clone(),
            slot: self.slot.take(),
        };
        let left = if wait {
            teardown.now(&self.handler)
        } else {
            teardown.when_idle(&self.handler);
            self.check_library()
        };
        if !self.is_ours {
            self.cupti().subscribe_for_listeners();
        }
        left
    }
}

impl fmt::Debug for Subscriber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscriber")
            .field("allows_multiple", &self.shared)
            .field("health", &self.check())
            .finish_non_exhaustive()
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        // `unsubscribe` is there for those who want the error.
        let _ = self.leave(false);
    }
}
