//! The few functions of the CUDA driver that using CUPTI takes.

use std::ffi::{c_int, c_uint, c_void};
use std::sync::OnceLock;

use cupti_sys::CUcontext;
use nvkit_core::library::{Library, Search};

use crate::ffi::fork;
use crate::{Error, Result};

const FILE: &str = if cfg!(windows) {
    "nvcuda.dll"
} else {
    "libcuda.so.1"
};

const INVALID_DEVICE: u32 = 101;

pub(crate) struct Driver {
    pub(super) library: Library,
    /// Its major CUDA release.
    pub(crate) major_version: u32,
}

/// `cuda!(library, function(argument => Type))` calls it, in an `unsafe` block.
macro_rules! cuda {
    ($library:expr, $function:ident($($argument:expr => $ty:ty),*)) => {{
        let name = const { $crate::library::driver::c_name(concat!(stringify!($function), "\0")) };
        type Function = Option<unsafe extern "system" fn($($ty),*) -> u32>;
        let function = stringify!($function);
        match std::mem::transmute::<*const c_void, Function>($library.symbol(name)) {
            None => Err(nvkit_core::error::missing::<Error>(function)),
            Some(call) => match call($($argument),*) {
                0 => Ok(()),
                status => Err(Error::Cuda { function, status }),
            },
        }
    }};
}

pub(super) use cuda;

pub(super) const fn c_name(name: &str) -> &std::ffi::CStr {
    match std::ffi::CStr::from_bytes_with_nul(name.as_bytes()) {
        Ok(name) => name,
        Err(_) => panic!("a function's name has no NUL"),
    }
}

impl Driver {
    /// Opens the driver, without starting CUDA.
    ///
    /// Only the system's loader is asked, because that is where CUPTI looks.
    pub(crate) fn get() -> Result<&'static Self> {
        static DRIVER: OnceLock<Driver> = OnceLock::new();
        if let Some(driver) = DRIVER.get() {
            return Ok(driver);
        }
        let driver = Self::open().map_err(|reason| Error::NoDriver { reason })?;
        Ok(DRIVER.get_or_init(|| driver))
    }

    fn open() -> Result<Self, String> {
        let search = Search::new("the CUDA driver", c"cuDriverGetVersion", &[FILE]);
        let library = search.open(None).map_err(|error| match error.attempts() {
            [attempt] => format!("{FILE}: {}", attempt.reason),
            _ => error.to_string(),
        })?;

        let mut version = 0;
        // SAFETY: it writes one integer, and needs no `cuInit`.
        let result = unsafe { cuda!(library, cuDriverGetVersion(&mut version => *mut c_int)) };
        let status = match result {
            Ok(()) if version > 0 => {
                let major_version = version.cast_unsigned() / 1000;
                return Ok(Self {
                    library,
                    major_version,
                });
            }
            Err(Error::Cuda { status, .. }) => status,
            _ => 0,
        };
        let path = library.path().display();
        Err(format!(
            "{path} is a stub, or does not work: CUDA error {status}"
        ))
    }

    /// The `CUdevice` that has this number. It starts CUDA, if nothing has.
    pub(crate) fn device(&self, number: u32) -> Result<c_int> {
        let (mut device, ordinal) = (0, number.cast_signed());
        // SAFETY: they take integers, and the second writes one.
        let found = unsafe {
            cuda!(self.library, cuInit(0 => c_uint))?;
            cuda!(self.library, cuDeviceGet(&mut device => *mut c_int, ordinal => c_int))
        };
        match found {
            Err(Error::Cuda {
                status: INVALID_DEVICE,
                ..
            }) => Err(Error::NoDevice { number }),
            found => found.map(|()| device),
        }
    }

    pub(crate) fn device_uuid(&self, device: c_int) -> Result<[u8; 16]> {
        let mut uuid = [0; 16];
        // SAFETY: it writes 16 bytes.
        unsafe {
            cuda!(self.library, cuDeviceGetUuid(&mut uuid => *mut [u8; 16], device => c_int))
        }?;
        Ok(uuid)
    }

    /// Whether `cuInit` has run.
    pub(crate) fn has_started(&self) -> bool {
        // SAFETY: it writes one integer.
        unsafe { cuda!(self.library, cuDeviceGetCount(&mut 0 => *mut c_int)) }.is_ok()
    }

    /// A call that changes nothing, for the sake of its callbacks.
    pub(crate) fn call_for_callbacks(&self) -> Result<()> {
        let mut context = std::ptr::null_mut();
        // SAFETY: it writes one handle.
        unsafe { cuda!(self.library, cuCtxGetCurrent(&mut context => *mut CUcontext)) }
    }

    /// The same with a function that programs seldom call, so that few other threads are in its
    /// callbacks.
    pub(crate) fn make_rare_call(&self) -> Result<()> {
        // SAFETY: it writes one integer.
        unsafe { cuda!(self.library, cuDriverGetVersion(&mut 0 => *mut c_int)) }
    }

    /// Waits for the current context's work.
    pub(crate) fn synchronize(&self) -> Result<()> {
        // SAFETY: it takes nothing.
        unsafe { cuda!(self.library, cuCtxSynchronize()) }
    }

    /// # Safety
    ///
    /// `context` must be live.
    pub(crate) unsafe fn with_context<T>(
        &self,
        context: CUcontext,
        call: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        fork::check()?;
        // SAFETY: the caller's promise.
        unsafe { cuda!(self.library, cuCtxPushCurrent_v2(context => CUcontext)) }?;
        let (result, mut popped) = (call(), std::ptr::null_mut());
        // SAFETY: it writes one handle.
        let left =
            unsafe { cuda!(self.library, cuCtxPopCurrent_v2(&mut popped => *mut CUcontext)) };
        result.and_then(|value| left.map(|()| value))
    }
}
