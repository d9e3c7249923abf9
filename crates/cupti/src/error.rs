//! What can go wrong.

use nvkit_core::error::LibraryError;

use crate::{CallError, LoadError, MissingSymbol, NulError, Status};

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a CUPTI operation failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The library was not found, or would not open.
    #[error(transparent)]
    Load(#[from] LoadError),

    /// The library is there, but the CUDA driver that it needs is not.
    #[error(
        "CUPTI needs the CUDA driver ({reason}); install the NVIDIA driver, or pass the GPU into \
         this container"
    )]
    #[non_exhaustive]
    NoDriver {
        /// What looking for the driver found.
        reason: String,
    },

    /// A function returned an error.
    #[error(transparent)]
    Call(#[from] CallError<Status>),

    /// This release has no function for the operation.
    #[error(transparent)]
    MissingSymbol(#[from] MissingSymbol),

    /// A string argument holds a NUL.
    #[error(transparent)]
    Nul(#[from] NulError),

    /// Another tool, or another [`Subscriber`](crate::Subscriber), holds the subscription.
    #[error(
        "{} holds this process's CUPTI subscription; end that first, or run without it",
        holder.as_deref().unwrap_or("another profiler or debugger")
    )]
    #[non_exhaustive]
    SubscriptionHeld {
        /// Its name, if CUPTI gave one, which releases from 13.0 can.
        holder: Option<String>,
    },

    /// The process has as many subscribers as this crate can keep apart.
    #[error("too many CUPTI subscribers are alive at once; drop some")]
    TooManySubscribers,

    /// The subscriber's handler panicked, and has not been called since.
    #[error("the CUPTI handler panicked, and is no longer called: {message}")]
    #[non_exhaustive]
    HandlerPanicked {
        /// The panic's message.
        message: String,
    },

    /// CUPTI met a fatal error and shut itself down, which ended the subscription.
    #[error("CUPTI shut itself down after a fatal error ({status}); subscribe again")]
    #[non_exhaustive]
    Finalized {
        /// The fatal error.
        status: Status,
    },
}

impl Error {
    /// The status that CUPTI gave, if that is what went wrong.
    pub fn status(&self) -> Option<Status> {
        match self {
            Self::Call(CallError { status, .. }) | Self::Finalized { status } => Some(*status),
            Self::SubscriptionHeld { .. } => Some(Status::MultipleSubscribersNotSupported),
            _ => None,
        }
    }

    /// Whether the device or the library lacks the feature, so that asking again is pointless.
    pub fn is_unsupported(&self) -> bool {
        use Status::*;
        match self {
            Self::MissingSymbol(_) => true,
            Self::Call(call) => matches!(
                call.status,
                NotSupported
                    | ApiNotImplemented
                    | LegacyProfilerNotSupported
                    | UmProfilingNotSupported
                    | UmProfilingNotSupportedOnDevice
                    | UmProfilingNotSupportedOnNonP2pDevices
                    | UmProfilingNotSupportedWithMps
                    | CdpTracingNotSupported
                    | VirtualizedDeviceNotSupported
                    | ConfidentialComputingNotSupported
                    | CmpDeviceNotSupported
                    | MigDeviceNotSupported
                    | SliDeviceNotSupported
                    | WslDeviceNotSupported
                    | HesTraceNotSupportedOnMps
            ),
            _ => false,
        }
    }
}

impl LibraryError for Error {
    type Status = Status;

    fn is_unsupported(&self) -> bool {
        Self::is_unsupported(self)
    }
}
