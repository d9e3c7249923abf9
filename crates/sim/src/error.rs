//! What can go wrong.

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a simulator could not be made, scripted or recorded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A script names a function that is not simulated.
    #[error("the simulator has no function {0:?}; use its exported C name")]
    UnknownFunction(String),

    /// A script names a GPU that is not there.
    #[error("the simulated machine has no GPU {0}")]
    NoSuchGpu(u32),

    /// A script gives an answer that its function could not return.
    #[error("that is no answer to {0}; see the recording for its form")]
    BadAnswer(String),

    /// Too many simulators of one library are alive.
    #[error("over {} simulators are alive at once; drop some", crate::slots::SLOTS)]
    TooManySimulators,

    /// A recording could not be read or written.
    #[error("bad recording: {0}")]
    Recording(String),

    /// The real NVML failed while it was being recorded.
    #[error(transparent)]
    Nvml(#[from] nvml::Error),

    /// The real CUPTI failed while it was being recorded.
    #[error(transparent)]
    Cupti(#[from] cupti::Error),
}
