//! Taking the subscription, in whichever way this release allows.

use std::ffi::CStr;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use cupti_sys::*;
use nvkit_core::{call, text};

use crate::callback::dispatch::{Registration, trampoline};
use crate::callback::teardown;
use crate::ffi::shape::size_through;
use crate::release::SHARING;
use crate::{Cupti, Error, Event, Result, Status, Subscriber};

/// Options for [`Cupti::subscribe_with`].
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct SubscribeOptions {
    name: Option<String>,
    pub(super) allow_multiple: bool,
    /// Whether to use the older function, as an exclusive session does. In 13.5 the newer one
    /// leaks 74 KiB, and the older one rules out sharing until CUPTI is detached.
    pub(super) is_plain: bool,
}

impl SubscribeOptions {
    /// No name, and no other subscribers.
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn plain() -> Self {
        Self {
            is_plain: true,
            ..Self::default()
        }
    }

    /// The name that another tool is told when it finds the subscription taken. CUPTI keeps 53
    /// bytes of it, and CUPTI 12 has no use for it.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Lets other subscribers that also allow it run beside this one.
    ///
    /// That needs CUPTI 13.3. On older releases the subscription is exclusive all the same, which
    /// [`Subscriber::allows_multiple`] shows.
    pub fn allow_multiple(mut self, allow: bool) -> Self {
        self.allow_multiple = allow;
        self
    }
}

impl Cupti {
    /// Subscribes `handler` to callbacks. None arrives until the [`Subscriber`] enables it.
    ///
    /// The handler runs inside CUDA's calls, on the thread that makes them, so on many threads at
    /// once. It should be quick, and must not call CUDA, which can deadlock. It may use its own
    /// subscriber, and even end it.
    ///
    /// If it panics, it is not called again, and [`Subscriber::check`] and
    /// [`Subscriber::unsubscribe`] return the panic's message.
    ///
    /// A handler cannot mutate its captures without a lock or an atomic:
    ///
    /// ```compile_fail,E0594
    /// # let cupti = cupti::Cupti::load().unwrap();
    /// let mut calls = 0;
    /// cupti.subscribe(move |_| calls += 1);
    /// ```
    ///
    /// Nor can it keep what an event borrows:
    ///
    /// ```compile_fail,E0521
    /// # let cupti = cupti::Cupti::load().unwrap();
    /// let names = std::sync::Mutex::new(Vec::new());
    /// cupti.subscribe(move |event| {
    ///     if let cupti::Event::Api(call) = event {
    ///         names.lock().unwrap().push(call.function_name());
    ///     }
    /// });
    /// ```
    #[doc(alias = "cuptiSubscribe")]
    pub fn subscribe(
        &self,
        handler: impl Fn(Event<'_>) + Send + Sync + 'static,
    ) -> Result<Subscriber> {
        self.subscribe_with(&SubscribeOptions::new(), handler)
    }

    /// As [`subscribe`](Self::subscribe), with options.
    #[doc(alias = "cuptiSubscribe_v2")]
    pub fn subscribe_with(
        &self,
        options: &SubscribeOptions,
        handler: impl Fn(Event<'_>) + Send + Sync + 'static,
    ) -> Result<Subscriber> {
        self.make_room(|| self.subscribe_directly(options, handler))
    }

    /// As [`subscribe_with`](Self::subscribe_with), with no regard for this crate's listeners.
    pub(crate) fn subscribe_directly(
        &self,
        options: &SubscribeOptions,
        handler: impl Fn(Event<'_>) + Send + Sync + 'static,
    ) -> Result<Subscriber> {
        self.register(options, Registration::new(self, handler)?)
    }

    fn register(&self, options: &SubscribeOptions, handler: Registration) -> Result<Subscriber> {
        let name = options
            .name
            .as_deref()
            .map(|name| text::to_c("subscriber name", name));
        let name = name.transpose()?;
        self.require_driver()?;

        let can_share = self.api().cuptiSubscribe_v2.is_some() && self.api_version()? >= SHARING;
        let shared = options.allow_multiple && can_share;
        let options = &SubscribeOptions {
            is_plain: options.is_plain || (can_share && !shared && self.needs_plain_subscription()),
            ..options.clone()
        };
        teardown::await_deferred();
        let handle = self.take_subscription(options, name.as_deref(), can_share, &handler)?;
        self.generation().is_attached.store(true, Relaxed);
        // SAFETY: the handle is this library's, and nobody else has it.
        let mut subscriber = unsafe { Subscriber::new(self.clone(), handle, handler, shared) };
        subscriber.disturbs_sampling = can_share && !options.is_plain;
        Ok(subscriber)
    }

    fn take_subscription(
        &self,
        options: &SubscribeOptions,
        name: Option<&CStr>,
        can_share: bool,
        handler: &Registration,
    ) -> Result<CUpti_SubscriberHandle> {
        let shared = options.allow_multiple && can_share;
        let mut holder = [0; CUPTI_OLD_SUBSCRIBER_NAME_MIN_LEN as usize];
        let mut params = CUpti_SubscriberParams {
            // A release refuses a size that it does not know, and with the older size 13.5 lets
            // other subscribers in.
            structSize: if can_share {
                size_through!(CUpti_SubscriberParams, padding)
            } else {
                size_through!(CUpti_SubscriberParams, oldSubscriberSize)
            },
            subscriberName: name.map_or(ptr::null(), CStr::as_ptr),
            oldSubscriberName: holder.as_mut_ptr(),
            oldSubscriberSize: holder.len(),
            allowMultipleSubscribers: shared.into(),
            ..Default::default()
        };
        let (api, key, mut handle) = (self.api(), handler.userdata(), ptr::null_mut());
        let is_held =
            |error: &Error| error.status() == Some(Status::MultipleSubscribersNotSupported);
        let has_options = api.cuptiSubscribe_v2.is_some();
        // SAFETY: each writes one handle. The second also copies the name, and writes no more of
        // `holder` than its size. The trampoline and its key are harmless at any later time.
        let result = unsafe {
            let plain = || call!(api, cuptiSubscribe(&mut handle, Some(trampoline), key));
            match (options.is_plain || !has_options).then(plain) {
                // Only the second names the holder.
                Some(result) if !(has_options && result.as_ref().is_err_and(is_held)) => {
                    result.inspect(|()| *self.generation().is_exclusive.lock() = true)
                }
                _ => call!(
                    api,
                    cuptiSubscribe_v2(&mut handle, Some(trampoline), key, &mut params)
                ),
            }
        };
        match result {
            Ok(()) => Ok(handle),
            Err(error) if is_held(&error) && shared && *self.generation().is_exclusive.lock() => {
                Err(Error::SharingClosed)
            }
            Err(error) if is_held(&error) => {
                let holder = text::from_buffer(&holder);
                let holder = holder.strip_prefix("CUPTI for ").unwrap_or(&holder);
                let is_named = !matches!(holder, "" | "<not provided>");
                Err(Error::SubscriptionHeld {
                    holder: is_named.then(|| holder.to_owned()),
                })
            }
            Err(error) => Err(error),
        }
    }
}
