//! The escape hatch, for a function that has no safe method.

pub use cupti_sys as sys;

use crate::{Cupti, Result, Subscriber};

/// The library's function table.
///
/// Do not call `cuptiFinalize` while a [`Subscriber`] lives: its handle would dangle.
pub fn api(cupti: &Cupti) -> &sys::Api {
    cupti.api()
}

/// The subscriber's C handle.
///
/// CUPTI forbids two threads to enable or query a subscriber's callbacks at once, and calls made
/// with this handle do not take the lock that the safe methods do.
pub fn handle(subscriber: &Subscriber) -> sys::CUpti_SubscriberHandle {
    subscriber.handle()
}

/// Turns the `status` that `function` returned into a `Result`.
pub fn check(function: &'static str, status: sys::CUptiResult) -> Result<()> {
    nvkit_core::error::check(function, status.0)
}

/// Wraps a function table of your own, as the simulator does.
///
/// `keep_alive` is dropped after the last clone and the last subscriber.
///
/// # Safety
///
/// Each entry must keep the contract of its CUPTI function, on any thread, for as long as
/// `keep_alive` lives.
pub unsafe fn load(api: sys::Api, keep_alive: impl Send + Sync + 'static) -> Cupti {
    // SAFETY: the caller's promise.
    unsafe { Cupti::new(api, None, Ok(()), Box::new(keep_alive)) }
}
