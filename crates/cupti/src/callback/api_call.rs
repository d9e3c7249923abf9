//! Calls into the CUDA driver and runtime.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;

use cupti_sys::*;
use nvkit_core::text;

use crate::parameters::{self, Parameters};
use crate::{CallbackId, Context, DriverCallback as Driver, RuntimeCallback as Runtime};

nvkit_core::open_enum! {
    /// Which end of a call a callback marks.
    pub enum Site {
        Enter = CUPTI_API_ENTER "enter",
        Exit = CUPTI_API_EXIT "exit",
    }
}

/// A driver or runtime function is being entered or left, on this thread.
///
/// Strings are read only when asked for, and borrowed when they are valid UTF-8.
#[derive(Clone, Copy)]
pub struct ApiCall<'a> {
    domain: CUpti_CallbackDomain,
    number: u32,
    data: &'a CUpti_CallbackData,
}

impl<'a> ApiCall<'a> {
    /// # Safety
    ///
    /// `data` must be what CUPTI passed for this driver or runtime callback, and `'a` must end
    /// within it.
    #[inline]
    pub(crate) unsafe fn new(
        domain: CUpti_CallbackDomain,
        number: u32,
        data: &'a CUpti_CallbackData,
    ) -> Self {
        Self {
            domain,
            number,
            data,
        }
    }

    /// Which function this is.
    #[inline]
    pub fn id(&self) -> CallbackId {
        match self.domain {
            CUPTI_CB_DOMAIN_DRIVER_API => Driver(self.number).into(),
            _ => Runtime(self.number).into(),
        }
    }

    /// Whether the function is being entered or left.
    #[inline]
    pub fn site(&self) -> Site {
        self.data.callbackSite.0.into()
    }

    /// The function's name, such as "cuLaunchKernel".
    #[inline]
    pub fn function_name(&self) -> Cow<'a, str> {
        // SAFETY: valid during the callback. It is not `'static`: a runtime function's name lives
        // in the caller's copy of the runtime, which can be unloaded.
        unsafe { text::from_ptr(self.data.functionName) }.unwrap_or_default()
    }

    /// Whether the function launches one kernel. A graph launch does not count.
    #[inline]
    pub fn is_kernel_launch(&self) -> bool {
        matches!(
            self.id(),
            CallbackId::DriverApi(
                Driver::cuLaunchKernel
                    | Driver::cuLaunchKernel_ptsz
                    | Driver::cuLaunchKernelEx
                    | Driver::cuLaunchKernelEx_ptsz
                    | Driver::cuLaunchCooperativeKernel
                    | Driver::cuLaunchCooperativeKernel_ptsz
                    | Driver::cuLaunch
                    | Driver::cuLaunchGrid
                    | Driver::cuLaunchGridAsync
            ) | CallbackId::RuntimeApi(
                Runtime::cudaLaunchKernel_v7000
                    | Runtime::cudaLaunchKernel_ptsz_v7000
                    | Runtime::cudaLaunchKernelExC_v11060
                    | Runtime::cudaLaunchKernelExC_ptsz_v11060
                    | Runtime::cudaLaunchCooperativeKernel_v9000
                    | Runtime::cudaLaunchCooperativeKernel_ptsz_v9000
                    | Runtime::cudaLaunch_v3020
                    | Runtime::cudaLaunch_ptsz_v7000
            )
        )
    }

    /// The mangled name of the kernel, if this is a [launch](Self::is_kernel_launch) and CUPTI
    /// knows it. CUPTI 12.1 does not for `cuLaunchKernelEx`.
    #[inline]
    pub fn kernel_symbol(&self) -> Option<Cow<'a, str>> {
        if !self.is_kernel_launch() {
            // Here the field can be garbage that is not null.
            return None;
        }
        // SAFETY: for a launch, it is null or valid during the callback.
        unsafe { text::from_ptr(self.data.symbolName) }
    }

    /// The arguments, if this is a launch, a copy, a set, an allocation or a free.
    ///
    /// Copies of batches, the copies that are for arrays alone, and the runtime's in three
    /// dimensions have none. For those and all other functions, see [`raw::parameters`].
    ///
    /// [`raw::parameters`]: crate::raw::parameters
    pub fn parameters(&self) -> Option<Parameters> {
        let has_succeeded = self.return_status() == Some(0);
        // SAFETY: they are this call's, which is running.
        unsafe { parameters::decode(self.id(), self.data.functionParams, has_succeeded) }
    }

    /// The thread's current context. It can differ between enter and exit.
    #[inline]
    pub fn context(&self) -> Option<Context> {
        Context::new(self.data.context)
    }

    /// CUPTI's number for the current context. Unlike the handle, it is never reused.
    #[inline]
    pub fn context_id(&self) -> Option<u32> {
        self.context().map(|_| self.data.contextUid)
    }

    /// The number that this call's enter and exit share. So do the driver calls that a runtime
    /// call makes.
    #[inline]
    pub fn correlation_id(&self) -> u32 {
        self.data.correlationId
    }

    /// On exit, the function's `CUresult` or `cudaError_t`, in which zero is success.
    ///
    /// It is `None` on enter, and for the few runtime functions that return something else.
    #[inline]
    pub fn return_status(&self) -> Option<u32> {
        if self.site() != Site::Exit || !self.returns_status() {
            return None;
        }
        // SAFETY: on exit it is null, or points to the status that the function returns.
        unsafe { self.data.functionReturnValue.cast::<u32>().as_ref() }.copied()
    }

    /// A slot that belongs to this one call: what you set on enter, you get on exit.
    #[inline]
    pub fn correlation_data(&self) -> Option<&'a Cell<u64>> {
        // SAFETY: it is null, or a `u64` that only this thread uses during the callback.
        unsafe { self.data.correlationData.cast::<Cell<u64>>().as_ref() }
    }

    pub(crate) fn raw_parameters(&self) -> *const std::ffi::c_void {
        self.data.functionParams
    }

    fn returns_status(&self) -> bool {
        !matches!(
            self.id(),
            CallbackId::RuntimeApi(
                Runtime::cudaGetErrorName_v6050
                    | Runtime::cudaGetErrorString_v3020
                    | Runtime::cudaCreateChannelDesc_v3020
                    | Runtime::__cudaRegisterFatBinary_v13000
                    | Runtime::__cudaRegisterFatBinaryEnd_v13000
                    | Runtime::__cudaUnregisterFatBinary_v13000
                    | Runtime::__cudaRegisterVar_v13000
                    | Runtime::__cudaRegisterHostVar_v13000
                    | Runtime::__cudaRegisterFunction_v13000
                    | Runtime::__cudaRegisterManagedVar_v13000
                    | Runtime::__cudaRegisterUnifiedTable_v13000
                    | Runtime::__cudaInitModule_v13000
                    | Runtime::__cudaPushCallConfiguration_v13000
                    | Runtime::__cudaGetProcAddress_v13000
            )
        )
    }
}

impl fmt::Debug for ApiCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApiCall")
            .field("id", &self.id())
            .field("site", &self.site())
            .field("kernel_symbol", &self.kernel_symbol())
            .field("parameters", &self.parameters())
            .field("context_id", &self.context_id())
            .field("correlation_id", &self.correlation_id())
            .field("return_status", &self.return_status())
            .finish_non_exhaustive()
    }
}
