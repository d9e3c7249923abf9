//! Starting NVML, and shutting it down exactly once.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use nvkit_core::call;
use nvml_sys::*;

use super::simulator::Simulator;
use super::{HostFiles, Numbering, SkippedLibrary, search};
use crate::error::Fallback;
use crate::ffi::declare::flags;
use crate::{Error, Result};

/// A running NVML session.
///
/// Clones are cheap and share the session, as does every [`Device`](crate::Device). The last of
/// them to be dropped shuts it down. Starting one takes tens of milliseconds, so keep it.
#[derive(Clone)]
pub struct Nvml(Arc<Session>);

struct Session {
    api: Api,
    origin: Origin,
    /// NVML counts starts and shutdowns for the whole process, so an extra shutdown would end
    /// someone else's session.
    running: bool,
    field_numbering: OnceLock<Numbering>,
    _keep_alive: AssertUnwindSafe<Box<dyn Send + Sync>>,
}

/// Where a session's library is from.
pub(crate) struct Origin {
    pub(crate) path: Option<PathBuf>,
    pub(crate) skipped: Vec<SkippedLibrary>,
    pub(crate) host: HostFiles,
    pub(crate) is_simulated: bool,
}

impl Nvml {
    /// Finds NVML and starts it.
    ///
    /// The library is the file that `NVKIT_NVML_LIBRARY` names, if that is set. Otherwise the
    /// system's loader is asked, and then the usual install folders are searched. A copy that does
    /// not start, such as the CUDA toolkit's stub, is skipped for one that does.
    ///
    /// On a target that cannot use NVML, such as macOS, a 32-bit one or static musl, the error is
    /// an [`Error::Load`] that says why.
    ///
    /// This wakes a laptop's GPU, which [`init_if_awake`](Self::init_if_awake) does not.
    ///
    /// In a test that has installed a simulator of `nvkit-sim`, it starts that instead.
    ///
    /// Calls `nvmlInit_v2` or `nvmlInitWithFlags`.
    #[doc(alias = "nvmlInit")]
    #[doc(alias = "nvmlInit_v2")]
    #[doc(alias = "nvmlInitWithFlags")]
    pub fn init() -> Result<Self> {
        Self::builder().init()
    }

    /// Options for starting NVML.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Whether its answers come from a simulator, and not from a driver.
    pub fn is_simulated(&self) -> bool {
        self.0.origin.is_simulated
    }

    /// The file that NVML was loaded from. A simulator within the program has none.
    pub fn library_path(&self) -> Option<&Path> {
        self.0.origin.path.as_deref()
    }

    /// The copies of NVML that came before the one in use, and did not start.
    pub fn skipped_libraries(&self) -> &[SkippedLibrary] {
        &self.0.origin.skipped
    }

    /// What the operating system says of this session's machine.
    pub fn host_files(&self) -> &HostFiles {
        &self.0.origin.host
    }

    /// Gives up this handle, as dropping it would, but reports a failure to shut down.
    ///
    /// If clones or devices remain they keep working, and the last of them shuts NVML down.
    ///
    /// Calls `nvmlShutdown`.
    #[doc(alias = "nvmlShutdown")]
    pub fn shutdown(self) -> Result<()> {
        Arc::into_inner(self.0).map_or(Ok(()), |mut session| session.shut_down())
    }

    /// # Safety
    ///
    /// `api` must implement NVML for as long as `keep_alive` lives.
    pub(crate) unsafe fn start(
        api: Api,
        flags: InitFlags,
        origin: Origin,
        keep_alive: Box<dyn Send + Sync>,
    ) -> Result<Self> {
        nvkit_core::library::check_layouts("NVML")?;
        // SAFETY: these take no pointers, and NVML is thread-safe.
        let started = unsafe {
            let with_flags = || call!(api, nvmlInitWithFlags(flags.bits()));
            if flags.is_empty() {
                call!(api, nvmlInit_v2()).or_try(with_flags)
            } else {
                with_flags()
            }
        };
        match (started, &origin.path) {
            (Ok(()), _) => Ok(Self(Arc::new(Session {
                api,
                origin,
                running: true,
                field_numbering: OnceLock::new(),
                _keep_alive: AssertUnwindSafe(keep_alive),
            }))),
            (Err(Error::Call(call)), Some(path)) => Err(Error::Init {
                library: path.as_path().into(),
                call,
            }),
            (Err(error), _) => Err(error),
        }
    }

    #[inline]
    pub(crate) fn api(&self) -> &Api {
        &self.0.api
    }

    /// Lets `methods!` treat a session as it does the handles that hold one.
    #[inline]
    pub(crate) fn nvml(&self) -> &Self {
        self
    }

    /// A number that sessions share if each can use the other's handles.
    pub(crate) fn library_id(&self) -> usize {
        let own = Arc::as_ptr(&self.0).addr();
        (self.api().nvmlShutdown).map_or(own, |function| function as usize)
    }

    pub(crate) fn field_numbering(&self) -> &OnceLock<Numbering> {
        &self.0.field_numbering
    }
}

impl fmt::Debug for Nvml {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Nvml")
            .field("library_path", &self.0.origin.path)
            .field("is_simulated", &self.is_simulated())
            .finish_non_exhaustive()
    }
}

impl Simulator {
    /// Starts a session on it.
    pub fn init(self, flags: InitFlags) -> Result<Nvml> {
        let origin = Origin {
            path: None,
            skipped: Vec::new(),
            host: self.host,
            is_simulated: true,
        };
        // SAFETY: the promise of `Simulator::new`.
        unsafe { Nvml::start(self.api, flags, origin, Box::new(self.keep_alive)) }
    }
}

impl Session {
    fn shut_down(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.running) {
            return Ok(());
        }
        // SAFETY: no handle to this session is left to be used afterwards.
        unsafe { call!(self.api, nvmlShutdown()) }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // `Nvml::shutdown` is there for those who want the error.
        let _ = self.shut_down();
    }
}

flags! {
    /// Ways to start NVML.
    pub struct InitFlags: u32 {
        /// Succeed even if the machine has no GPU.
        NO_GPUS = NVML_INIT_FLAG_NO_GPUS;
        /// Leave the GPUs unattached.
        NO_ATTACH = NVML_INIT_FLAG_NO_ATTACH;
        /// Attach the GPUs although an earlier session in this process left them out.
        FORCE_INIT = NVML_INIT_FLAG_FORCE_INIT;
    }
}

/// Options for starting NVML, from [`Nvml::builder`].
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Builder {
    path: Option<PathBuf>,
    flags: InitFlags,
}

impl Builder {
    /// Loads this file and no other. Its code will run, so it must be a library that you trust.
    ///
    /// A simulator that a test has installed comes before it.
    pub fn lib_path(mut self, path: impl Into<PathBuf>) -> Self {
        self.path = Some(path.into());
        self
    }

    /// Starts NVML with these flags.
    #[doc(alias = "nvmlInitWithFlags")]
    pub fn flags(mut self, flags: InitFlags) -> Self {
        self.flags = flags;
        self
    }

    /// Loads NVML and starts it.
    pub fn init(self) -> Result<Nvml> {
        if let Some(simulator) = Simulator::installed() {
            // The variant that the caller would get of a real library.
            return simulator?.init(self.flags).map_err(|error| match error {
                Error::Call(call) => Error::Init {
                    library: Path::new("a simulated NVML").into(),
                    call,
                },
                error => error,
            });
        }
        search::start_first(self.path.as_deref(), |library, skipped| {
            let origin = Origin {
                path: Some(library.path().into()),
                skipped: skipped.into(),
                host: HostFiles::of_system(),
                is_simulated: !library.symbol(c"nvkitSimulated").is_null(),
            };
            // SAFETY: the library is NVML, and is never unloaded.
            unsafe {
                let api = Api::load(|name| library.symbol(name));
                Nvml::start(api, self.flags, origin, Box::new(()))
            }
        })
    }
}
