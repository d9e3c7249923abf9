//! The loaded library, and what can be asked of it without subscribing.

use std::borrow::Cow;
use std::ffi::c_char;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, ptr, slice};

use cupti_sys::*;
use nvkit_core::{call, text};

use crate::{CallbackId, Domain, Error, Result, Status, driver, library};

/// The CUPTI library. It is cheap to clone, and is never unloaded.
#[derive(Clone)]
pub struct Cupti(Arc<Loaded>);

struct Loaded {
    api: Api,
    path: Option<PathBuf>,
    /// Whether there is a CUDA driver, and if not, why.
    driver: Result<()>,
    _keep_alive: AssertUnwindSafe<Box<dyn Send + Sync>>,
}

impl Cupti {
    /// Finds CUPTI and loads it. This does not start CUDA.
    ///
    /// The library is the file that `NVKIT_CUPTI_LIBRARY` names, if that is set. Otherwise it is
    /// the copy that the process already has, or the first found by the system's loader, under
    /// `CUDA_HOME`, in the active Python environment, or in the toolkit's usual folder.
    ///
    /// Releases up to 13.1 load on a machine with no driver, and can give names and versions.
    /// Later ones do nothing there, or crash, and are refused with [`Error::NoDriver`].
    pub fn load() -> Result<Self> {
        Self::builder().load()
    }

    /// Options for loading CUPTI.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The file that CUPTI was loaded from. A simulated library has none.
    pub fn library_path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// The library's API version: 18 to 28 for CUDA 12, then 130000 for 13.0, 130500 for 13.5,
    /// and so on, with the update in the last two digits.
    #[doc(alias = "cuptiGetVersion")]
    pub fn api_version(&self) -> Result<u32> {
        let mut version = 0;
        // SAFETY: the function writes one integer.
        unsafe { call!(self.api(), cuptiGetVersion(&mut version)) }.map(|()| version)
    }

    /// The library's name for `status`, which may be newer than this crate.
    #[doc(alias = "cuptiGetResultString")]
    pub fn result_string(&self, status: Status) -> Result<String> {
        let status = CUptiResult(status.into());
        // SAFETY: the function writes a pointer to a constant string.
        unsafe { constant(|out| call!(self.api(), cuptiGetResultString(status, out))) }
    }

    /// The library's description of `status`. It needs CUPTI 12.2.
    #[doc(alias = "cuptiGetErrorMessage")]
    pub fn error_message(&self, status: Status) -> Result<String> {
        let status = CUptiResult(status.into());
        // SAFETY: the function writes a pointer to a constant string.
        unsafe { constant(|out| call!(self.api(), cuptiGetErrorMessage(status, out))) }
    }

    /// The callback domains that this release has.
    #[doc(alias = "cuptiSupportedDomains")]
    pub fn supported_domains(&self) -> Result<Vec<Domain>> {
        self.require_driver()?;
        let (mut count, mut table) = (0, ptr::null_mut());
        // SAFETY: the function writes a count, and a pointer to a constant array of that many.
        let domains: &[CUpti_CallbackDomain] = unsafe {
            call!(self.api(), cuptiSupportedDomains(&mut count, &mut table))?;
            if table.is_null() {
                &[]
            } else {
                slice::from_raw_parts(table, count)
            }
        };
        Ok(domains.iter().map(|domain| domain.0.into()).collect())
    }

    /// The name of a callback in any domain.
    ///
    /// The library is asked first, as it may know newer functions than this crate. It has names
    /// for the driver and runtime only, so the others come from [`CallbackId::name`].
    #[doc(alias = "cuptiGetCallbackName")]
    pub fn callback_name(&self, id: impl Into<CallbackId>) -> Result<String> {
        let id = id.into();
        let (domain, number) = id.to_sys();
        // SAFETY: the function writes a pointer to a constant string.
        unsafe { constant(|out| call!(self.api(), cuptiGetCallbackName(domain, number, out))) }
            .or_else(|error| id.name().map(str::to_owned).ok_or(error))
    }

    /// # Safety
    ///
    /// `api` must implement CUPTI for as long as `keep_alive` lives.
    pub(crate) unsafe fn new(
        api: Api,
        path: Option<PathBuf>,
        driver: Result<()>,
        keep_alive: Box<dyn Send + Sync>,
    ) -> Self {
        Self(Arc::new(Loaded {
            api,
            path,
            driver,
            _keep_alive: AssertUnwindSafe(keep_alive),
        }))
    }

    pub(crate) fn api(&self) -> &Api {
        &self.0.api
    }

    /// CUPTI's own answer to a missing driver is "unknown error".
    pub(crate) fn require_driver(&self) -> Result<()> {
        self.0.driver.clone()
    }
}

impl fmt::Debug for Cupti {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cupti")
            .field("library_path", &self.0.path)
            .finish_non_exhaustive()
    }
}

/// Calls a function that returns a string by pointer.
///
/// # Safety
///
/// If `call` succeeds, it must leave null or a pointer to a C string that outlives this call.
unsafe fn constant(call: impl FnOnce(*mut *const c_char) -> Result<()>) -> Result<String> {
    let mut pointer = ptr::null();
    call(&mut pointer)?;
    // SAFETY: the caller's promise.
    Ok(unsafe { text::from_ptr(pointer) }
        .map(Cow::into_owned)
        .unwrap_or_default())
}

/// Options for loading CUPTI, from [`Cupti::builder`].
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Builder {
    path: Option<PathBuf>,
}

impl Builder {
    /// Loads this file and no other. Its code will run, so it must be a library that you trust.
    pub fn lib_path(mut self, path: impl Into<PathBuf>) -> Self {
        self.path = Some(path.into());
        self
    }

    /// Loads CUPTI.
    pub fn load(self) -> Result<Cupti> {
        let driver = driver::major_version().map_err(|reason| Error::NoDriver { reason });
        let library = library::open(self.path.as_deref(), driver.as_ref().ok().copied())?;
        // SAFETY: the library is CUPTI, and is never unloaded.
        let api = unsafe { Api::load(|name| library.symbol(name)) };

        // With no driver, 13.2 overflows the stack in any call, even the one for its version. So
        // it is known by a symbol that it was the first to have.
        let driver = driver.map(drop);
        if api.cuptiActivityEnable_v2.is_some() {
            driver.clone()?;
        }
        // SAFETY: as above.
        Ok(unsafe { Cupti::new(api, Some(library.path().into()), driver, Box::new(())) })
    }
}
