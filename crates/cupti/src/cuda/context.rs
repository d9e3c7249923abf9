//! A CUDA context that is known to be alive.

use std::ffi::c_void;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use cupti_sys::*;
use nvkit_core::call;

use super::ids;
use crate::ffi::shape::get;
use crate::library::driver::Driver;
use crate::{Context, Cupti, Error, Result};

/// A CUDA context, kept alive. It is cheap to clone.
///
/// It is the way in to the [counters](crate::counters), from any CUDA crate.
#[derive(Clone)]
pub struct LiveContext {
    cupti: Cupti,
    handle: Context,
    _owner: Arc<AssertUnwindSafe<Box<dyn Send + Sync>>>,
}

impl LiveContext {
    /// Wraps a `CUcontext`. `owner` is dropped after the last clone, and the last profiler.
    ///
    /// ```no_run
    /// let cuda = cudarc::driver::CudaContext::new(0)?;
    /// let cupti = cupti::Cupti::load()?;
    /// // SAFETY: the context lives as long as `cuda` does.
    /// let context = unsafe { cupti::LiveContext::from_raw(&cupti, cuda.cu_ctx().cast(), cuda) }?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Safety
    ///
    /// `context` must be null, or a context of the CUDA that `cupti` watches. It must be neither
    /// destroyed nor reset while `owner` lives.
    pub unsafe fn from_raw(
        cupti: &Cupti,
        context: *mut c_void,
        owner: impl Send + Sync + 'static,
    ) -> Result<Self> {
        let problem = "the CUDA context is null; make one first";
        let handle = Context::new(context).ok_or(Error::BadArgument { problem })?;
        cupti.require_driver()?;
        Ok(Self {
            cupti: cupti.clone(),
            handle,
            _owner: Arc::new(AssertUnwindSafe(Box::new(owner))),
        })
    }

    /// The library that watches it.
    pub fn cupti(&self) -> &Cupti {
        &self.cupti
    }

    /// Its identity, as callbacks give it.
    pub fn handle(&self) -> Context {
        self.handle
    }

    /// CUPTI's number for it, as records give it.
    pub fn id(&self) -> Result<u32> {
        // SAFETY: the context is live.
        unsafe { ids::context_id(&self.cupti, self.handle.as_ptr()) }
    }

    /// Its device, as CUDA numbers them.
    pub fn device_id(&self) -> Result<u32> {
        // SAFETY: the context is live.
        unsafe { ids::device_id(&self.cupti, self.handle.as_ptr()) }
    }

    /// Whether the GPU raises its clocks by itself, which makes measurements vary.
    #[doc(alias = "cuptiGetAutoBoostState")]
    pub fn is_auto_boosted(&self) -> Result<bool> {
        // SAFETY: the context is live, and the function writes one struct.
        get(|to| unsafe { call!(self.cupti.api(), cuptiGetAutoBoostState(self.raw(), to)) })
            .map(|state| state.enabled != 0)
    }

    /// Whether anyone has locked the GPU's clocks. It needs CUPTI 13.4.
    #[doc(alias = "cuptiClockControlGetStatus")]
    pub fn clock_lock(&self) -> Result<ClockLock> {
        // SAFETY: the context is live, and the function writes one integer.
        get(|to| unsafe { call!(self.cupti.api(), cuptiClockControlGetStatus(self.raw(), to)) })
            .map(|status| status.0.into())
    }

    pub(crate) fn raw(&self) -> CUcontext {
        self.handle.as_ptr().cast()
    }

    /// The handle, for a call into a library that need not be this context's.
    pub(crate) fn raw_for(&self, cupti: &Cupti) -> Result<CUcontext> {
        let problem = "the context belongs to another copy of CUPTI";
        self.cupti
            .is(cupti)
            .then(|| self.raw())
            .ok_or(Error::BadArgument { problem })
    }

    /// Runs `call` with this as the thread's current context, which the counters take for granted.
    pub(crate) fn as_current<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: the context is live.
        unsafe { Driver::get()?.with_context(self.raw(), call) }
    }

    /// Waits for all its work.
    pub(crate) fn synchronize(&self) -> Result<()> {
        self.as_current(|| Driver::get()?.synchronize())
    }
}

impl PartialEq for LiveContext {
    fn eq(&self, other: &Self) -> bool {
        self.handle == other.handle && self.cupti.is(&other.cupti)
    }
}

impl Eq for LiveContext {}

impl fmt::Debug for LiveContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LiveContext")
            .field(&self.handle.as_ptr())
            .finish()
    }
}

nvkit_core::open_enum! {
    /// How a GPU's clocks are held.
    pub enum ClockLock {
        Unlocked = CUPTI_CLOCK_CONTROL_STATUS_UNLOCKED "unlocked",
        Locked = CUPTI_CLOCK_CONTROL_STATUS_LOCKED "locked",
        Floor = CUPTI_CLOCK_CONTROL_STATUS_LOCKED_TO_FLOOR "held above a floor",
        BoostEnabled = CUPTI_CLOCK_CONTROL_STATUS_BOOST_ENABLED "boost enabled",
        BoostDisabled = CUPTI_CLOCK_CONTROL_STATUS_BOOST_DISABLED "boost disabled",
    }
}
