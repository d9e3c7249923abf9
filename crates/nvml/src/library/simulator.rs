//! A simulator in the place of NVIDIA's library.

use std::fmt;
use std::sync::Arc;

use nvml_sys::Api;
use parking_lot::Mutex;

use super::files::HostFiles;
use crate::{Error, Result};

/// Gives the simulator that is installed at the moment.
type Finder = fn() -> Option<Simulator>;

static FINDER: Mutex<Option<Finder>> = Mutex::new(None);

/// A simulated NVML and its host. `nvkit-sim` makes these.
pub struct Simulator {
    pub(super) api: Api,
    pub(super) host: HostFiles,
    pub(super) keep_alive: Arc<dyn Send + Sync>,
}

impl Simulator {
    /// A simulator with these functions and files.
    ///
    /// # Safety
    ///
    /// As for [`raw::init`](crate::raw::init).
    pub unsafe fn new(api: Api, host: HostFiles, keep_alive: Arc<dyn Send + Sync>) -> Self {
        Self {
            api,
            host,
            keep_alive,
        }
    }

    /// Has every later start of NVML in this process ask `find`, and load no library.
    ///
    /// While that gives none, a start fails with [`Error::NoSimulator`]. There is no way back, so
    /// that a thread which outlives its test cannot reach a real GPU.
    pub fn redirect(find: fn() -> Option<Self>) {
        *FINDER.lock() = Some(find);
    }

    /// `None` unless the process has been redirected.
    pub(super) fn installed() -> Option<Result<Self>> {
        let find = (*FINDER.lock())?;
        Some(find().ok_or(Error::NoSimulator))
    }
}

impl HostFiles {
    /// Those of the machine that this runs on, or of the simulator that a test has installed.
    pub fn real() -> Self {
        match Simulator::installed() {
            None => Self::of_system(),
            Some(Ok(simulator)) => simulator.host,
            Some(Err(_)) => Self::new(()),
        }
    }
}

impl fmt::Debug for Simulator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulator").finish_non_exhaustive()
    }
}
