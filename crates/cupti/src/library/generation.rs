//! One generation of the library: from its first use until finalising frees every handle.
//!
//! CUPTI finalises itself after a fatal error, and says so only to its subscribers. So each of
//! ours watches for that, and whatever holds a handle asks its [`Generation`] before using it.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};

use cupti_sys::{CUpti_ActivityKind, CUpti_StateData};
use parking_lot::Mutex;

use crate::{Error, Result, Status};

/// What we must remember until then, since the library will not tell.
#[derive(Debug, Default)]
pub(crate) struct Generation {
    fatal: OnceLock<Status>,
    /// Whether this crate has subscribed, which attaches it to CUDA.
    pub(crate) is_attached: AtomicBool,
    /// Whether it has the process's timestamp source.
    pub(crate) has_clock: Mutex<bool>,
    /// Whether it has had an exclusive session, after which it lets nobody share.
    pub(crate) is_exclusive: Mutex<bool>,
    /// The kinds of call of which it records single functions when asked.
    pub(crate) single_calls: Mutex<Vec<CUpti_ActivityKind>>,
    /// Whether it records kernels that no session wants, because switching them off would block.
    pub(crate) has_unwanted_kernels: AtomicBool,
    /// Whether a session may have traced a launch of a graph.
    pub(crate) has_traced_graph: AtomicBool,
    /// Whether tracing was switched off after that, so that finalising would break the graph.
    pub(crate) has_untraced_graph: AtomicBool,
    /// How many subscriptions have ended in the way that can end serialised PC sampling.
    pub(crate) sampling_disturbances: AtomicUsize,
}

impl Generation {
    /// Fails if a fatal error has ended it.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        let ended = |&status| Err(Error::Finalized { status });
        self.fatal.get().map_or(Ok(()), ended)
    }
}

/// By the subscription's `userdata`. It is apart from the handlers, which go earlier.
static WATCHES: Mutex<Vec<(usize, Arc<Generation>)>> = Mutex::new(Vec::new());

/// While this lives, a fatal error that reaches one subscription ends the generation.
pub(crate) struct FatalErrorWatch {
    userdata: usize,
    pub(crate) generation: Arc<Generation>,
}

impl FatalErrorWatch {
    pub(crate) fn new(userdata: *mut c_void, generation: Arc<Generation>) -> Self {
        let userdata = userdata.addr();
        WATCHES.lock().push((userdata, generation.clone()));
        Self {
            userdata,
            generation,
        }
    }

    /// # Safety
    ///
    /// `data` must be null, or the payload of a fatal error's callback that is running.
    #[cold]
    pub(crate) unsafe fn note_fatal(userdata: *mut c_void, data: *const c_void) {
        // SAFETY: the caller's promise. That callback sets this member.
        let status = unsafe {
            let data = data.cast::<CUpti_StateData>().as_ref();
            data.map(|data| data.__bindgen_anon_1.notification.result.0.into())
        };
        if let Some((_, generation)) = WATCHES.lock().iter().find(|it| it.0 == userdata.addr()) {
            generation
                .fatal
                .get_or_init(|| status.unwrap_or(Status::Unknown));
        }
    }
}

impl Drop for FatalErrorWatch {
    fn drop(&mut self) {
        WATCHES.lock().retain(|it| it.0 != self.userdata);
    }
}
