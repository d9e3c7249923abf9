//! The loaded library, and what can be asked of it without subscribing.

use std::any::Any;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use cupti_sys::*;
use nvkit_core::call;
use nvkit_core::library::check_layouts;
use parking_lot::{Mutex, ReentrantMutex};

use super::driver::Driver;
use super::generation::Generation;
use super::search::SearchOptions;
use crate::ffi::fork;
use crate::ffi::shape::{self, constant};
use crate::ffi::slot::Slot;
use crate::{CudaVersion, Error, Result, Status, release};

/// Gives the simulator that is installed at the moment.
type Finder = fn() -> Option<Cupti>;

pub(crate) static FINDER: Mutex<Option<Finder>> = Mutex::new(None);

/// The CUPTI library. It is cheap to clone, and is never unloaded.
#[derive(Clone)]
pub struct Cupti(Arc<Loaded>);

struct Loaded {
    api: Api,
    path: Option<PathBuf>,
    is_simulated: bool,
    /// Whether there is a CUDA driver, and if not, why.
    driver: Result<()>,
    state: AssertUnwindSafe<State>,
    _keep_alive: AssertUnwindSafe<Box<dyn Send + Sync>>,
}

/// What we must remember of a library, since it will not tell.
#[derive(Default)]
pub(crate) struct State {
    generation: Mutex<Arc<Generation>>,
    /// How often it has been finalised.
    pub(crate) finalizings: AtomicU32,
    /// The buffer hooks that it has been given, and that no session is using.
    pub(crate) slots: Mutex<Vec<Slot>>,
    /// Their type belongs to the callbacks, which stand on this module.
    pub(crate) listeners: OnceLock<Box<dyn Any + Send + Sync>>,
    /// What holds its counters or their handles.
    pub(crate) claims: Mutex<Vec<Claim>>,
    /// The devices that have had their one SASS profiler.
    pub(crate) sass_devices: Mutex<Vec<u32>>,
    /// Held during a call of the counters' functions.
    pub(crate) turn: ReentrantMutex<()>,
}

/// One holder of CUPTI's handles.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Claim {
    pub(crate) user: &'static str,
    /// The device or context of which there can be only one such user, if that is so.
    pub(crate) place: Option<usize>,
}

impl Cupti {
    /// Finds CUPTI and loads it. This does not start CUDA.
    ///
    /// The library is the file that `NVKIT_CUPTI_LIBRARY` names, if that is set. Otherwise it is
    /// the copy that the process already has, or the first found by the system's loader, under
    /// `CUDA_HOME`, in the active Python environment, or in the toolkit's usual folder.
    ///
    /// Releases up to 13.1 load on a machine with no driver, and can give names and versions.
    /// Later ones do nothing there, or crash, and are refused with
    /// [`Error::NoDriver`](crate::Error::NoDriver). On a target that cannot use CUPTI, such as
    /// macOS, a 32-bit one or static musl, the error is [`Error::Load`](crate::Error::Load).
    ///
    /// In a test that has installed a simulator of `nvkit-sim`, it loads that instead.
    pub fn load() -> Result<Self> {
        Self::builder().load()
    }

    /// Options for loading CUPTI.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Whether its answers come from a simulator, and not from NVIDIA's library.
    pub fn is_simulated(&self) -> bool {
        self.0.is_simulated
    }

    /// The file that CUPTI was loaded from. A simulated library has none.
    pub fn library_path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// The library's API version: 18 to 28 for CUDA 12, then 130000 for 13.0, 130500 for 13.5,
    /// and so on, with the update in the last two digits.
    #[doc(alias = "cuptiGetVersion")]
    pub fn api_version(&self) -> Result<u32> {
        // SAFETY: the function writes one integer.
        shape::get(|to| unsafe { call!(self.api(), cuptiGetVersion(to)) })
    }

    /// The release of CUDA that the [`api_version`](Self::api_version) stands for. 12.1 has the
    /// version of 12.0, and is taken for that.
    pub fn cuda_version(&self) -> Result<CudaVersion> {
        self.api_version().map(release::of)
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

    /// # Safety
    ///
    /// `api` must implement CUPTI for as long as `keep_alive` lives.
    pub(crate) unsafe fn new(
        api: Api,
        path: Option<PathBuf>,
        is_simulated: bool,
        driver: Result<()>,
        keep_alive: Box<dyn Send + Sync>,
    ) -> Self {
        let (api, driver) = match check_layouts("CUPTI") {
            Ok(()) => (api, driver),
            Err(error) => (Api::default(), Err(error.into())),
        };
        Self(Arc::new(Loaded {
            api,
            path,
            is_simulated,
            driver,
            state: AssertUnwindSafe(State::default()),
            _keep_alive: AssertUnwindSafe(keep_alive),
        }))
    }

    pub(crate) fn api(&self) -> &Api {
        &self.0.api
    }

    pub(crate) fn state(&self) -> &State {
        &self.0.state
    }

    /// The present generation, which is a new one after a fatal error.
    pub(crate) fn generation(&self) -> Arc<Generation> {
        let mut generation = self.state().generation.lock();
        if generation.check().is_err() {
            *generation = Arc::default();
        }
        generation.clone()
    }

    /// Forgets what finalising has made the library forget.
    pub(crate) fn begin_new_generation(&self) {
        *self.state().generation.lock() = Arc::default();
        self.state().finalizings.fetch_add(1, Relaxed);
    }

    /// Runs a call of the counters' functions, of which the headers allow no two at once.
    pub(crate) fn with_turn<T>(&self, call: impl FnOnce(&Api) -> Result<T>) -> Result<T> {
        fork::check()?;
        let _turn = self.state().turn.lock();
        call(self.api())
    }

    /// Whether the two are one library.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The driver, if CUDA has started. A simulated library has none.
    pub(crate) fn started_driver(&self) -> Option<&'static Driver> {
        let driver = self.library_path().and_then(|_| Driver::get().ok());
        driver.filter(|driver| driver.has_started())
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
            .field("is_simulated", &self.is_simulated())
            .finish_non_exhaustive()
    }
}

/// Options for loading CUPTI, from [`Cupti::builder`].
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Builder {
    wanted: SearchOptions,
}

impl Builder {
    /// Loads this file and no other. Its code will run, so it must be a library that you trust.
    ///
    /// A simulator that a test has installed comes before it.
    pub fn lib_path(mut self, path: impl Into<PathBuf>) -> Self {
        self.wanted.path = Some(path.into());
        self
    }

    /// Uses the CUPTI that the program has, or would load. Set it in a profiler that is injected
    /// into other people's programs, since two copies in one process fight over the driver's hooks.
    ///
    /// A copy that is loaded then comes even before `NVKIT_CUPTI_LIBRARY`. One that was installed
    /// with the process's libcudart, or in its Python environment, comes before the system's.
    pub fn follow_program(mut self, follows: bool) -> Self {
        self.wanted.follows_program = follows;
        self
    }

    /// Loads CUPTI.
    pub fn load(self) -> Result<Cupti> {
        /// Each library has one state, however often it is loaded.
        static LOADED: Mutex<Vec<Cupti>> = Mutex::new(Vec::new());

        let finder = *FINDER.lock();
        if let Some(find) = finder {
            return find().ok_or(Error::NoSimulator);
        }
        let driver = Driver::get().map(|driver| driver.major_version);
        let library = self.wanted.open(driver.as_ref().ok().copied())?;
        // SAFETY: the library is CUPTI, and is never unloaded.
        let api = unsafe { Api::load(|name| library.symbol(name)) };

        // With no driver, 13.2 overflows the stack in any call, even the one for its version. So
        // it is known by a symbol that it was the first to have.
        let driver = driver.map(drop);
        if api.cuptiActivityEnable_v2.is_some() {
            driver.clone()?;
        }
        let mut loaded = LOADED.lock();
        // Not by its path, of which one library can have several.
        let address = |api: &Api| api.cuptiGetVersion.map(|function| function as usize);
        if let Some(known) = loaded.iter().find(|it| address(it.api()) == address(&api)) {
            return Ok(known.clone());
        }
        let path = Some(library.path().into());
        // SAFETY: as above.
        let cupti = unsafe { Cupti::new(api, path, false, driver, Box::new(())) };
        loaded.push(cupti.clone());
        Ok(cupti)
    }
}
