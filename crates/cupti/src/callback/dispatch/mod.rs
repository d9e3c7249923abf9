//! From CUPTI's C callback to the user's handler.

pub(crate) mod grace;
pub(crate) mod internal;
mod line;
mod registry;

use std::any::Any;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use cupti_sys::{CUpti_CallbackDomain, CUpti_CallbackId};

use self::internal::InternalHandlers;
use self::registry::{Key, Registry};
pub(crate) use self::registry::{inside as as_handler, is_inside as is_inside_handler};
use crate::library::generation::FatalErrorWatch;
use crate::sync::Mutex;
use crate::{CallbackId, Cupti, Error, Event, Result, StateCallback};

/// The user's handler with the decoder compiled into it, so that an event is built in place and
/// what the handler ignores is never built.
trait Handler: Send + Sync {
    /// # Safety
    ///
    /// As for [`trampoline`].
    unsafe fn call(
        &self,
        cupti: &Cupti,
        domain: CUpti_CallbackDomain,
        number: u32,
        data: *const c_void,
    );
}

impl<F: Fn(Event<'_>) + Send + Sync> Handler for F {
    unsafe fn call(
        &self,
        cupti: &Cupti,
        domain: CUpti_CallbackDomain,
        number: u32,
        data: *const c_void,
    ) {
        // SAFETY: the caller's promise.
        unsafe { Event::deliver(cupti, domain, number, data, self) };
    }
}

static HANDLERS: Registry<Entry> = Registry::new();

/// The callback that we listen to even when the user does not, since it means that the
/// subscriber's handle is about to dangle.
pub(crate) const FATAL: CallbackId = CallbackId::State(StateCallback::FatalError);

/// What callbacks tell a subscriber's owner. It outlives the handler.
#[derive(Default)]
pub(crate) struct HandlerStatus {
    panic: OnceLock<String>,
    /// Whether the user enabled [`FATAL`].
    pub(crate) wants_fatal: AtomicBool,
    pub(crate) internal: InternalHandlers,
    /// Runs once the handler has been dropped.
    after_drop: Mutex<Option<AfterDrop>>,
}

type AfterDrop = Box<dyn FnOnce() + Send>;

impl HandlerStatus {
    pub(crate) fn panic(&self) -> Option<&str> {
        self.panic.get().map(String::as_str)
    }

    pub(crate) fn handler(&self) -> Result<()> {
        self.panic
            .get()
            .cloned()
            .map_or(Ok(()), |message| Err(Error::HandlerPanicked { message }))
    }

    /// Runs the user's code. A panic must neither unwind into C nor go unreported.
    #[inline]
    pub(crate) fn contain(&self, run: impl FnOnce()) {
        if let Err(payload) = catch_unwind(AssertUnwindSafe(run)) {
            self.record(payload);
        }
    }

    #[cold]
    fn record(&self, payload: Box<dyn Any + Send>) {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied());
        self.panic
            .get_or_init(|| text.unwrap_or("the panic has no message").to_owned());
        // Even dropping the payload can panic. So can dropping that panic's, unless it is text.
        if let Err(again) = catch_unwind(AssertUnwindSafe(|| drop(payload)))
            && !(again.is::<String>() || again.is::<&str>())
        {
            std::mem::forget(again);
        }
    }
}

struct Entry {
    cupti: Cupti,
    handler: Box<dyn Handler>,
    status: Arc<HandlerStatus>,
}

impl Drop for Entry {
    fn drop(&mut self) {
        // This can run inside a callback, and it runs the destructors of the user's captures.
        let handler = std::mem::replace(&mut self.handler, Box::new(|_: Event<'_>| {}));
        self.status.contain(|| drop(handler));
        let after_drop = self.status.after_drop.lock().take();
        if let Some(after_drop) = after_drop {
            after_drop();
        }
    }
}

/// A handler that callbacks can reach, until this is dropped.
pub(crate) struct Registration {
    key: Key,
    pub(crate) status: Arc<HandlerStatus>,
}

impl Registration {
    pub(crate) fn new(
        cupti: &Cupti,
        handler: impl Fn(Event<'_>) + Send + Sync + 'static,
    ) -> Result<Self> {
        let status = Arc::<HandlerStatus>::default();
        let entry = Arc::new(Entry {
            cupti: cupti.clone(),
            handler: Box::new(handler),
            status: status.clone(),
        });
        let key = HANDLERS.register(entry).ok_or(Error::TooManySubscribers)?;
        Ok(Self { key, status })
    }

    /// What CUPTI is to pass to [`trampoline`].
    pub(crate) fn userdata(&self) -> *mut c_void {
        std::ptr::without_provenance_mut(self.key.0)
    }

    /// Stops calls to the handler and waits until it is dropped. Not for inside a handler.
    pub(crate) fn join(&self) {
        HANDLERS.close(self.key);
        HANDLERS.wait(self.key);
    }

    /// Stops calls to the handler. Whichever thread drops it then runs `after_drop`.
    pub(crate) fn close_then(&self, after_drop: AfterDrop) {
        *self.status.after_drop.lock() = Some(after_drop);
        HANDLERS.close(self.key);
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        HANDLERS.close(self.key);
    }
}

/// The one function that CUPTI calls.
///
/// # Safety
///
/// `data` must be the payload of this domain and callback, valid until this returns.
pub(crate) unsafe extern "C" fn trampoline(
    userdata: *mut c_void,
    domain: CUpti_CallbackDomain,
    number: CUpti_CallbackId,
    data: *const c_void,
) {
    let is_fatal = (domain, number) == FATAL.to_sys();
    if is_fatal {
        // SAFETY: the caller's promise.
        unsafe { FatalErrorWatch::note_fatal(userdata, data) };
    }
    HANDLERS.visit(
        Key(userdata.addr()),
        |Entry {
             cupti,
             handler,
             status,
         }| {
            if is_fatal && !status.wants_fatal.load(Relaxed) {
                return;
            }
            if status.internal.is_used()
                // SAFETY: the caller's promise.
                && !unsafe { call_internal_handlers(cupti, status, domain, number, data) }
            {
                return;
            }
            if status.panic.get().is_none() {
                // SAFETY: the caller's promise.
                status.contain(|| unsafe { handler.call(cupti, domain, number, data) });
            }
        },
    );
}

/// Gives a callback to this crate's own handlers. Returns whether the user's is to get it too.
///
/// # Safety
///
/// As for [`trampoline`].
#[cold]
unsafe fn call_internal_handlers(
    cupti: &Cupti,
    status: &HandlerStatus,
    domain: CUpti_CallbackDomain,
    number: CUpti_CallbackId,
    data: *const c_void,
) -> bool {
    let id = CallbackId::new(domain.0.into(), number);
    status.internal.route(id, |handler| {
        // SAFETY: the caller's promise.
        status.contain(|| unsafe { Handler::call(handler, cupti, domain, number, data) });
    })
}

#[cfg(test)]
mod tests;
