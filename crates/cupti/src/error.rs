//! What can go wrong.

use nvkit_core::error::LibraryError;

use crate::{CallError, CudaVersion, LoadError, MissingSymbol, NulError, Status, release};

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

    /// A test has installed a simulator and dropped it, after which no real library is loaded.
    #[error(
        "no simulated CUPTI is installed, and this process has had one; keep what `install` \
         returns, and give tests of a real GPU a file of their own"
    )]
    NoSimulator,

    /// A function returned an error.
    #[error(transparent)]
    Call(#[from] CallError<Status>),

    /// A status that came from no call of this crate's, such as that of a
    /// [`State`](crate::State) event. It lets `?` pass one on.
    #[error(transparent)]
    Status(#[from] Status),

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

    /// CUPTI lets no subscribers share in a process that has had an exclusive session.
    #[error(
        "CUPTI allows no sharing once an exclusive session has run; stop that, and call `detach` \
         first"
    )]
    SharingClosed,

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

    /// CUPTI met a fatal error and shut itself down, which ended its subscriptions and profilers.
    #[error("CUPTI shut itself down after a fatal error ({status}); drop this, and start again")]
    #[non_exhaustive]
    Finalized {
        /// The fatal error.
        status: Status,
    },

    /// The loaded release is older than the feature.
    #[error("{subject} needs CUPTI {needs}, and the loaded one is {loaded}")]
    #[non_exhaustive]
    TooOld {
        /// What was asked for.
        subject: &'static str,
        /// The first release that has it.
        needs: CudaVersion,
        /// The loaded one.
        loaded: CudaVersion,
    },

    /// CUPTI refused one kind of activity, function, attribute or metric.
    #[error("{name}: {cause}")]
    #[non_exhaustive]
    Setting {
        /// Which one.
        name: String,
        /// The refusal.
        cause: Box<Error>,
    },

    /// The arguments make no sense, alone or together.
    #[error("{problem}")]
    #[non_exhaustive]
    BadArgument {
        /// What is wrong with them.
        problem: &'static str,
    },

    /// A session's consumer panicked, and has not been called since.
    #[error("the activity consumer panicked, and is no longer called: {message}")]
    #[non_exhaustive]
    ConsumerPanicked {
        /// The panic's message.
        message: String,
    },

    /// The session does not record what the operation needs.
    #[error("{subject} gives nothing unless the session records {needs}; enable that first")]
    #[non_exhaustive]
    NotRecorded {
        /// What was asked for.
        subject: &'static str,
        /// What is off.
        needs: &'static str,
    },

    /// A [scope's](crate::activity::Scope) usage would be too low.
    #[error(
        "the scope's GPU time is not known: {records} records were lost or had no times, as when \
         the consumer is slow, or the session stops before the work has ended"
    )]
    #[non_exhaustive]
    RecordsLost {
        /// How many. Those that were lost may have been of other scopes.
        records: u64,
    },

    /// The operation would deadlock here.
    #[error(
        "this cannot be done in a handler, a consumer or a timestamp source; use another thread"
    )]
    InsideHandler,

    /// This process is a forked child of one that was using CUPTI.
    #[error("CUPTI does not work in a forked child; start the child with exec")]
    Forked,

    /// The process has its timestamp source already.
    #[error("a timestamp source can be set only once in a process")]
    TimestampSourceSet,

    /// A thread would not start.
    #[error("cannot start a thread: {reason}")]
    #[non_exhaustive]
    Thread {
        /// The system's explanation.
        reason: String,
    },

    /// There is no memory for a buffer.
    #[error("cannot allocate {bytes} bytes for CUPTI's results; ask for fewer ranges or samples")]
    #[non_exhaustive]
    OutOfMemory {
        /// Its size.
        bytes: usize,
    },

    /// Something of this process stands in the way.
    #[error("CUPTI is in use by {by}; drop that first")]
    #[non_exhaustive]
    InUse {
        /// What it is.
        by: &'static str,
    },

    /// Detaching now would make the next launch of a graph fail, and with it the whole context.
    #[error(
        "CUPTI cannot be detached once tracing has been switched off after a graph ran, since that \
         would break the graph; end such a session with `Session::stop_and_detach`"
    )]
    DetachWouldBreakGraphs,

    /// [`Session::leave`](crate::activity::Session::leave) cannot tell that detaching is harmless.
    #[error("CUPTI cannot be detached safely: {reason}")]
    #[non_exhaustive]
    DetachUnsafe {
        /// Why not.
        reason: &'static str,
    },

    /// The GPU's work did not end in the time that the caller gave it.
    #[error(
        "the GPU's work has not ended, as when a kernel runs for good or waits for a later launch; \
         try again later"
    )]
    GpuBusy,

    /// Serialised kernels have gone unsampled. The next read has the samples from before that.
    #[error(
        "this CUPTI stopped sampling serialised kernels when a subscriber ended; keep subscribers \
         and shared sessions until the sampler is dropped"
    )]
    SamplingEnded,

    /// The chip has no metric of this name.
    #[error("{chip} has no metric `{name}`{}", nearest(suggestions))]
    #[non_exhaustive]
    UnknownMetric {
        /// The chip.
        chip: String,
        /// The name that was asked for.
        name: String,
        /// The nearest names that it has, best first.
        suggestions: Vec<String>,
    },

    /// This release knows no chip of this name.
    #[error("this CUPTI knows no chip `{name}`{}", nearest(suggestions))]
    #[non_exhaustive]
    UnknownChip {
        /// The name that was asked for.
        name: String,
        /// The nearest names that it knows, best first.
        suggestions: Vec<String>,
    },

    /// PM sampling has one pass, and the metrics do not fit in one.
    #[error("these metrics take {passes} passes, and PM sampling has one; sample fewer at a time")]
    #[non_exhaustive]
    TooManyPasses {
        /// How many they take.
        passes: usize,
    },

    /// CUPTI refuses a second [`SassProfiler`](crate::counters::SassProfiler) for a device.
    #[error(
        "CUPTI counts a device's SASS metrics once in a process; ask for all of them at once, or \
         run the program again"
    )]
    SassMetricsUsed,

    /// CUDA has no device of this number.
    #[error("CUDA has no device {number}; check CUDA_VISIBLE_DEVICES")]
    #[non_exhaustive]
    NoDevice {
        /// The number that was asked for.
        number: u32,
    },

    /// A function of the CUDA driver failed, perhaps because a kernel had.
    #[error("{function} failed with CUDA error {status}")]
    #[non_exhaustive]
    Cuda {
        /// The function.
        function: &'static str,
        /// Its `CUresult`.
        status: u32,
    },
}

fn nearest(names: &[String]) -> String {
    match names {
        [] => String::new(),
        _ => format!("; the nearest are {}", names.join(", ")),
    }
}

impl Error {
    /// The status that CUPTI gave, if that is what went wrong.
    pub fn status(&self) -> Option<Status> {
        match self {
            Self::Call(CallError { status, .. })
            | Self::Status(status)
            | Self::Finalized { status } => Some(*status),
            Self::SubscriptionHeld { .. } => Some(Status::MultipleSubscribersNotSupported),
            Self::Setting { cause, .. } => cause.status(),
            _ => None,
        }
    }

    /// Whether the device or the library lacks the feature, so that asking again is pointless.
    pub fn is_unsupported(&self) -> bool {
        use Status::*;
        match self {
            Self::MissingSymbol(_) | Self::TooOld { .. } => true,
            Self::Setting { cause, .. } => cause.is_unsupported(),
            Self::Call(CallError { status, .. }) | Self::Status(status) => matches!(
                status,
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

    /// Fails if a library of this `version` is older than what `subject` needs.
    pub(crate) fn require(subject: &'static str, needs: u32, version: u32) -> Result<()> {
        if version < needs {
            return Err(Self::TooOld {
                subject,
                needs: release::of(needs),
                loaded: release::of(version),
            });
        }
        Ok(())
    }

    /// Fails for a number that C may take for a negative one, and so not find too large.
    pub(crate) fn check_enum(number: u32) -> Result<()> {
        let problem = "that number is beyond the range of CUPTI's enums";
        (number.cast_signed() >= 0)
            .then_some(())
            .ok_or(Self::BadArgument { problem })
    }

    /// Says which setting the error is about.
    pub(crate) fn about(self, name: &str) -> Self {
        Self::Setting {
            name: name.into(),
            cause: Box::new(self),
        }
    }
}

impl LibraryError for Error {
    type Status = Status;

    fn is_unsupported(&self) -> bool {
        Self::is_unsupported(self)
    }
}

/// Turns the `status` that `function` returned into a `Result`.
pub fn check(function: &'static str, status: cupti_sys::CUptiResult) -> Result<()> {
    nvkit_core::error::check(function, status.0)
}
