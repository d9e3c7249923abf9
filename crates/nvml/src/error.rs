//! What can go wrong.

use std::path::Path;

use nvkit_core::error::LibraryError;

use crate::{CallError, Field, LoadError, MissingSymbol, NulError, Status};

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an NVML operation failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The library was not found, or would not open.
    #[error(transparent)]
    Load(#[from] LoadError),

    /// The library opened, but could not start.
    #[error("found {}, but {call}", library.display())]
    #[non_exhaustive]
    Init {
        /// The file that was loaded.
        library: Box<Path>,
        /// How starting it failed.
        call: CallError<Status>,
    },

    /// A library's file was written to while this process had it loaded. Only a new process can
    /// use it.
    #[error("{} was overwritten while it was loaded; restart this program", library.display())]
    #[non_exhaustive]
    Overwritten {
        /// The file.
        library: Box<Path>,
    },

    /// NVML was not started, since that would wake the GPUs.
    #[error("every GPU is asleep")]
    #[non_exhaustive]
    Asleep {
        /// How many there are.
        gpu_count: u32,
    },

    /// A test has installed a simulator and dropped it, after which no real library is loaded.
    #[error(
        "no simulated NVML is installed, and this process has had one; keep what `install` \
         returns, and give tests of a real GPU a file of their own"
    )]
    NoSimulator,

    /// A function returned an error.
    #[error(transparent)]
    Call(#[from] CallError<Status>),

    /// This driver has no function for the operation.
    #[error(transparent)]
    MissingSymbol(#[from] MissingSymbol),

    /// A string argument holds a NUL.
    #[error(transparent)]
    Nul(#[from] NulError),

    /// An argument cannot be passed to NVML.
    #[error("the {argument} {problem}")]
    #[non_exhaustive]
    BadArgument {
        /// What the argument was for.
        argument: &'static str,
        /// What is wrong with it.
        problem: &'static str,
    },

    /// A setter was given a value that it can never take. The driver was not asked to set it.
    #[error("the {argument} {problem}")]
    #[non_exhaustive]
    OutOfRange {
        /// What the value was for.
        argument: &'static str,
        /// What it is, and what it must be.
        problem: Box<str>,
    },

    /// A CUDA ordinal cannot be matched to a device.
    #[error(transparent)]
    Ordinal(#[from] OrdinalError),

    /// The driver called a field an invalid argument, which is how an older one lacks it.
    #[error("this driver has no field {} with scope {}", field.id, field.scope)]
    #[non_exhaustive]
    UnknownField {
        /// What was asked for.
        field: Field,
    },

    /// A function succeeded, but gave NVML's marker for "not available" as its whole answer.
    #[error("{function} has no figure for this device")]
    #[non_exhaustive]
    NotAvailable {
        /// The C function.
        function: &'static str,
    },

    /// A function's answer cannot be used.
    #[error("{function} {problem}")]
    #[non_exhaustive]
    BadAnswer {
        /// The C function.
        function: &'static str,
        /// What is wrong with the answer.
        problem: &'static str,
    },

    /// A thread would not start.
    #[error("cannot start a thread: {reason}")]
    #[non_exhaustive]
    Thread {
        /// The system's reason.
        reason: std::io::ErrorKind,
    },
}

impl Error {
    /// The status that NVML returned, or has for a value that is out of range.
    pub fn status(&self) -> Option<Status> {
        match self {
            Self::Call(call) | Self::Init { call, .. } => Some(call.status),
            Self::UnknownField { .. } | Self::OutOfRange { .. } => Some(Status::InvalidArgument),
            _ => None,
        }
    }

    /// Whether the device or the driver lacks the feature, so that asking again is pointless.
    pub fn is_unsupported(&self) -> bool {
        match self {
            Self::MissingSymbol(_) | Self::NotAvailable { .. } | Self::UnknownField { .. } => true,
            Self::Call(call) => matches!(
                call.status,
                Status::NotSupported
                    | Status::FunctionNotFound
                    | Status::Deprecated
                    | Status::ArgumentVersionMismatch
            ),
            _ => false,
        }
    }

    pub(crate) fn is(&self, status: Status) -> bool {
        self.status() == Some(status)
    }

    /// Whether the name or the handle that a function was given stands for no device.
    pub(crate) fn is_no_such_device(&self) -> bool {
        self.is(Status::NotFound) || self.is(Status::InvalidArgument)
    }

    pub(crate) fn is_invalid_argument_of(&self, function: &str) -> bool {
        matches!(self, Self::Call(call) if call.function == function)
            && self.is(Status::InvalidArgument)
    }
}

/// Why a CUDA ordinal cannot be matched to a device.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OrdinalError {
    /// CUDA sees fewer devices.
    #[error("there is no CUDA device {ordinal}: CUDA sees {count}; check CUDA_VISIBLE_DEVICES")]
    #[non_exhaustive]
    OutOfRange {
        /// What was asked for.
        ordinal: u32,
        /// How many devices CUDA sees.
        count: usize,
    },

    /// The GPUs differ, so only CUDA knows which it takes to be the fastest.
    #[error(
        "CUDA's order of unlike GPUs cannot be known; set CUDA_DEVICE_ORDER=PCI_BUS_ID, or put \
         UUIDs in CUDA_VISIBLE_DEVICES"
    )]
    MixedGpus,

    /// MIG is on, and CUDA's choice among the instances varies with the driver.
    #[error("CUDA's order under MIG cannot be known; put one MIG UUID in CUDA_VISIBLE_DEVICES")]
    Mig,
}

/// Turns the `status` that `function` returned into a `Result`.
#[inline]
pub fn check(function: &'static str, status: nvml_sys::nvmlReturn_t) -> Result<()> {
    nvkit_core::error::check(function, status.0)
}

/// NVML says "not found" where a list of samples is merely empty.
pub(crate) fn empty_if_not_found<T>(list: Result<Vec<T>>) -> Result<Vec<T>> {
    match list {
        Err(error) if error.is(Status::NotFound) => Ok(Vec::new()),
        list => list,
    }
}

impl LibraryError for Error {
    type Status = Status;

    fn is_unsupported(&self) -> bool {
        Self::is_unsupported(self)
    }
}

/// Chains the functions that different drivers have for one job.
pub(crate) trait Fallback<T> {
    /// Tries `other` if this way is unsupported.
    fn or_try(self, other: impl FnOnce() -> Result<T>) -> Result<T>;

    /// As `or_try`, for a question. A driver can also have the newer function and fail in it, as
    /// under WSL. Asking again changes nothing, which is not so of a setter.
    fn or_ask(self, other: impl FnOnce() -> Result<T>) -> Result<T>;

    /// As `or_try`, where `older` calls `function` again with an older version of its struct.
    ///
    /// Old drivers call a version that they lack an invalid argument, so that is tried again too.
    /// An argument that really is wrong fails both times.
    fn or_older_struct(self, function: &str, older: impl FnOnce() -> Result<T>) -> Result<T>;
}

impl<T> Fallback<T> for Result<T> {
    #[inline]
    fn or_try(self, other: impl FnOnce() -> Result<T>) -> Result<T> {
        // Out of line, so that the usual path is no longer than a call with no fallback.
        #[cold]
        fn retry<T>(first: Error, other: impl FnOnce() -> Result<T>) -> Result<T> {
            if !first.is_unsupported() {
                return Err(first);
            }
            match other() {
                // The first error names the function that we would rather have used.
                Err(Error::MissingSymbol(_)) => Err(first),
                second => second,
            }
        }
        self.or_else(|first| retry(first, other))
    }

    #[inline]
    fn or_ask(self, other: impl FnOnce() -> Result<T>) -> Result<T> {
        #[cold]
        fn retry<T>(first: Error, other: impl FnOnce() -> Result<T>) -> Result<T> {
            match first.is(Status::Unknown) {
                true => other().or(Err(first)),
                false => Err(first).or_try(other),
            }
        }
        self.or_else(|first| retry(first, other))
    }

    fn or_older_struct(self, function: &str, older: impl FnOnce() -> Result<T>) -> Result<T> {
        match self {
            Err(first) if first.is_invalid_argument_of(function) => match older() {
                // The driver has dropped the older version, so it knew the newer one.
                Err(second) if second.is(Status::ArgumentVersionMismatch) => Err(first),
                second => second,
            },
            result => result.or_try(older),
        }
    }
}
