//! The result of one metric.

use crate::{CallError, Error, Status};

/// A metric's value, or why there is none.
pub type Reading<T> = Result<T, Missing>;

/// Why a snapshot has no value for a metric.
///
/// It is `Copy`, and so are most readings. For that its texts are `'static`: serde writes them,
/// and on reading puts general words in their place.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Missing {
    /// The metric was not picked.
    #[error("not requested")]
    NotRequested,
    /// A rate or a mean needs more time.
    #[error("not measured yet")]
    Pending,
    /// The device or the driver lacks it.
    #[error("not supported")]
    Unsupported,
    /// This user may not read it, as is usual for a GPU under MIG.
    #[error("permission denied")]
    Denied,
    /// The GPU has fallen off the bus.
    #[error("the GPU is lost")]
    Lost,
    /// A call into the driver has not returned.
    #[error("the driver does not answer")]
    Hung,
    /// The thread that would read the device could not be started, or has died.
    #[error("no thread to read the device")]
    NoThread,
    /// A function returned some other error.
    #[error("{function} failed: {status}")]
    #[non_exhaustive]
    Failed {
        /// The C function.
        #[cfg_attr(
            feature = "serde",
            serde(skip_deserializing, default = "some_function")
        )]
        function: &'static str,
        /// What it returned.
        status: Status,
    },
    /// A function's answer cannot be used.
    #[error("{function} {problem}")]
    #[non_exhaustive]
    BadAnswer {
        /// The C function.
        #[cfg_attr(
            feature = "serde",
            serde(skip_deserializing, default = "some_function")
        )]
        function: &'static str,
        /// What is wrong with the answer.
        #[cfg_attr(feature = "serde", serde(skip_deserializing, default = "some_problem"))]
        problem: &'static str,
    },
    /// The driver gave a value that no GPU could have.
    #[error("the driver gave an impossible value")]
    Impossible,
    /// The GPU is asleep, or is idle and is being left alone so that it can fall asleep.
    #[error("the GPU is asleep")]
    Asleep,
}

fn some_function() -> &'static str {
    "a function of NVML"
}

fn some_problem() -> &'static str {
    "gave no usable answer"
}

impl From<Error> for Missing {
    #[cold]
    fn from(error: Error) -> Self {
        match error {
            _ if error.is_unsupported() => Self::Unsupported,
            Error::Call(CallError {
                function, status, ..
            }) => match status {
                Status::NoPermission => Self::Denied,
                Status::GpuLost => Self::Lost,
                _ => Self::Failed { function, status },
            },
            Error::BadAnswer { function, problem } => Self::BadAnswer { function, problem },
            _ => Self::BadAnswer {
                function: some_function(),
                problem: some_problem(),
            },
        }
    }
}
