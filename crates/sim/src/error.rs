//! What can go wrong.

use std::io;
use std::path::PathBuf;

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a simulator could not be made, scripted or recorded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A script names a function that is not simulated.
    #[error("the simulator has no function {name:?}; use its exported C name")]
    #[non_exhaustive]
    UnknownFunction {
        /// The name that was given.
        name: String,
    },

    /// A script names a GPU that is not there.
    #[error("the simulated machine has no GPU {index}")]
    #[non_exhaustive]
    NoSuchGpu {
        /// The index that was given.
        index: u32,
    },

    /// A script has a query or an answer that its function could not have.
    #[error("cannot script {query}: {problem}")]
    #[non_exhaustive]
    Script {
        /// The query.
        query: String,
        /// What is wrong.
        problem: String,
    },

    /// Too many simulators of one library are alive.
    #[error("over {} simulators are alive at once; drop some", crate::slots::SLOTS)]
    TooManySimulators,

    /// A file could not be read.
    #[error("cannot read {}: {cause}", path.display())]
    #[non_exhaustive]
    Read {
        /// The file.
        path: PathBuf,
        /// Why not.
        cause: io::Error,
    },

    /// A capture is damaged, too large, or from a later release.
    #[error("{} {problem}", path.as_deref().unwrap_or("the capture".as_ref()).display())]
    #[non_exhaustive]
    Capture {
        /// Its file, if it came from one.
        path: Option<PathBuf>,
        /// What is wrong.
        problem: String,
    },

    /// The driver gave no answer to a call that a capture cannot do without.
    #[error("the driver gives no answer to {function}; see the kernel log")]
    #[non_exhaustive]
    Hung {
        /// The C function.
        function: &'static str,
    },

    /// A capture could not start its thread.
    #[error("cannot start a thread: {cause}")]
    #[non_exhaustive]
    Thread {
        /// The system's reason.
        cause: io::Error,
    },

    /// The library for a child process could not be built, or its files not written.
    #[error("cannot simulate NVML for a child process: {problem}")]
    #[non_exhaustive]
    Child {
        /// What is wrong.
        problem: String,
    },

    /// NVML failed while it was being recorded or scripted.
    #[cfg(feature = "nvml")]
    #[error(transparent)]
    Nvml(#[from] nvml::Error),

    /// The real CUPTI failed while it was being recorded.
    #[cfg(feature = "cupti")]
    #[error(transparent)]
    Cupti(#[from] cupti::Error),
}
