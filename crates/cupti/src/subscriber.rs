//! A live subscription: choosing its callbacks, and ending it.

use std::sync::atomic::Ordering::Relaxed;

use cupti_sys::*;
use nvkit_core::call;
use parking_lot::ReentrantMutex;

use crate::dispatch::{FATAL, Registration};
use crate::{CallbackId, Cupti, Domain, Result, Status};

/// A subscription to CUPTI's callbacks, from [`Cupti::subscribe`].
///
/// Dropping it unsubscribes without waiting: a call of the handler that is under way on another
/// thread finishes, and the last such call drops the handler.
#[derive(Debug)]
#[must_use = "dropping a subscriber unsubscribes it"]
pub struct Subscriber {
    cupti: Cupti,
    handle: CUpti_SubscriberHandle,
    /// CUPTI leaves it to us to keep calls on one handle apart. Such a call could itself report a
    /// problem to the handler, which may make another.
    turn: ReentrantMutex<()>,
    handler: Registration,
    shared: bool,
    subscribed: bool,
}

// SAFETY: the handle belongs to no thread, and calls on it take turns.
unsafe impl Send for Subscriber {}
// SAFETY: as for `Send`.
unsafe impl Sync for Subscriber {}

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
        let subscriber = Self {
            cupti,
            handle,
            turn: ReentrantMutex::new(()),
            handler,
            shared,
            subscribed: true,
        };
        subscriber.watch_for_fatal_error();
        subscriber
    }

    /// Whether other subscribers may join this one.
    pub fn allows_multiple(&self) -> bool {
        self.shared
    }

    /// Fails if callbacks have stopped, because the handler panicked or CUPTI shut itself down.
    pub fn check(&self) -> Result<()> {
        let health = &self.handler.health;
        health.handler().and(health.library())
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
        let id = id.into();
        let ((domain, number), mut state) = (id.to_sys(), 0);
        // SAFETY: the function checks the id, and writes one integer.
        self.with_handle(|api, handle| unsafe {
            call!(
                api,
                cuptiGetCallbackState(&mut state, handle, domain, number)
            )
        })?;
        Ok(state != 0 && self.is_users(id))
    }

    /// The enabled callbacks of `domain`, in the order of their numbers.
    #[doc(alias = "cuptiGetEnabledCallbacks")]
    pub fn enabled_callbacks(&self, domain: Domain) -> Result<Vec<CallbackId>> {
        // Far more than any domain has. It bounds the work, whatever the library answers.
        const MOST: u32 = 1 << 14;
        let id = |number| CallbackId::new(domain, number);
        self.with_handle(|api, handle| {
            if api.cuptiGetEnabledCallbacks.is_some() {
                let mut numbers = vec![0; MOST as usize];
                let (mut bytes, mut count) = (MOST * size_of::<u32>() as u32, 0);
                let (domain, to) = (domain.to_sys(), numbers.as_mut_ptr());
                // SAFETY: the function writes a count, and up to `bytes` bytes of ids.
                unsafe {
                    call!(
                        api,
                        cuptiGetEnabledCallbacks(handle, domain, to, &mut bytes, &mut count)
                    )
                }?;
                numbers.truncate(count as usize);
                return Ok(numbers
                    .into_iter()
                    .map(id)
                    .filter(|&id| self.is_users(id))
                    .collect());
            }
            // Before 13.2, ask about each. Numbers start at 1, and the first one refused is the end.
            let mut enabled = Vec::new();
            for number in 1..MOST {
                match self.is_callback_enabled(id(number)) {
                    Ok(is_enabled) => enabled.extend(is_enabled.then(|| id(number))),
                    Err(end) if number > 1 && end.status() == Some(Status::InvalidParameter) => {
                        break;
                    }
                    Err(error) => return Err(error),
                }
            }
            Ok(enabled)
        })
    }

    /// Ends the subscription, and waits until the handler has returned on every thread and has
    /// been dropped. So do not hold a lock that it takes. From inside a handler, this does not
    /// wait.
    ///
    /// It fails as [`check`](Self::check) does, or if CUPTI refuses. Even then the handler is
    /// never called again.
    #[doc(alias = "cuptiUnsubscribe")]
    pub fn unsubscribe(mut self) -> Result<()> {
        let left = self.leave();
        self.handler.join();
        self.handler.health.handler().and(left)
    }

    pub(crate) fn handle(&self) -> CUpti_SubscriberHandle {
        self.handle
    }

    /// Every use of the handle passes through here.
    fn with_handle<T>(
        &self,
        run: impl FnOnce(&Api, CUpti_SubscriberHandle) -> Result<T>,
    ) -> Result<T> {
        let _turn = self.turn.lock();
        self.handler.health.library()?;
        run(self.cupti.api(), self.handle)
    }

    fn switch(&self, target: Target, on: bool) -> Result<()> {
        if on {
            self.check()?;
        }
        self.with_handle(|api, handle| {
            // SAFETY: the handle is live, and it is our turn.
            unsafe { target.switch(api, handle, on) }?;
            if matches!(
                target,
                Target::All | Target::Domain(Domain::State) | Target::Callback(FATAL)
            ) {
                self.handler.health.wants_fatal.store(on, Relaxed);
                self.watch_for_fatal_error();
            }
            Ok(())
        })
    }

    /// After a fatal error CUPTI frees the handle, and 13.5 crashes if it is used again.
    fn watch_for_fatal_error(&self) {
        // A release that refuses this has no state domain, and never shuts itself down.
        // SAFETY: the handle is live, and it is our turn.
        let _ = self.with_handle(|api, handle| unsafe {
            Target::Callback(FATAL).switch(api, handle, true)
        });
    }

    /// Whether an enabled callback is enabled for the user, and not only for us.
    fn is_users(&self, id: CallbackId) -> bool {
        id != FATAL || self.handler.health.wants_fatal.load(Relaxed)
    }

    fn leave(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.subscribed) {
            return Ok(());
        }
        // SAFETY: the handle is live, and is not used again.
        self.with_handle(|api, handle| unsafe { call!(api, cuptiUnsubscribe(handle)) })
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        // `unsubscribe` is there for those who want the error.
        let _ = self.leave();
    }
}

/// What can be enabled or disabled.
#[derive(Clone, Copy)]
enum Target {
    All,
    Domain(Domain),
    Callback(CallbackId),
}

impl Target {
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
