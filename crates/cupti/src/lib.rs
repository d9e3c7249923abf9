//! Watches the CUDA work of this process, through CUPTI.
//!
//! ```no_run
//! let cupti = cupti::Cupti::load()?;
//! let subscriber = cupti.subscribe(|event| {
//!     if let cupti::Event::Api(call) = event {
//!         println!("{:?} {}", call.site(), call.function_name());
//!     }
//! })?;
//! subscriber.enable_domain(cupti::Domain::DriverApi)?;
//! // Every CUDA driver call, from any thread and any library, now reaches the closure.
//! subscriber.unsubscribe()?;
//! # Ok::<(), cupti::Error>(())
//! ```
//!
//! CUPTI is loaded at run time, so one binary works with every 12.x and 13.x release.
//!
//! | To | Start at |
//! |---|---|
//! | run code inside CUDA's calls | [`Cupti::subscribe`] |
//! | get the times of kernels, copies and calls | [`activity`] |
//! | get the GPU time of each request of a server | [`Cupti::trace_scopes`] |
//! | get a value of your own back with a kernel's record | [`activity::Tagger`] |
//! | trace a program that is running, and leave it again | [`Cupti::subscribe_late`] |
//! | read the GPU's hardware counters | [`counters`] |

pub mod activity;
mod callback;
pub mod counters;
mod cuda;
mod error;
mod ffi;
mod generated;
mod library;
pub mod raw;
mod release;
mod status;
mod sync;

pub use nvkit_core::error::{CallError, MissingSymbol, OptionalExt};
pub use nvkit_core::library::{Attempt, LoadError};
pub use nvkit_core::text::NulError;
pub use nvkit_core::units::{Celsius, Megahertz, Milliwatts, Percent};
pub use nvkit_core::versions::{ComputeCapability, CudaVersion};

pub use crate::callback::api_call::{ApiCall, Site};
pub use crate::callback::event::{Event, NvtxCall, State, Synchronize};
pub use crate::callback::id::{
    CallbackId, Domain, DriverCallback, NvtxCallback, ResourceCallback, RuntimeCallback,
    StateCallback, SynchronizeCallback,
};
pub use crate::callback::parameters;
pub use crate::callback::resource::{GraphChange, Module, NodeKind, Resource, StreamAttribute};
pub use crate::callback::subscribe::SubscribeOptions;
pub use crate::callback::subscriber::Subscriber;
pub use crate::cuda::context::{ClockLock, LiveContext};
pub use crate::cuda::cubin::{Cubin, SourceLine};
pub use crate::cuda::demangle::demangle;
pub use crate::cuda::dim::Dim3;
pub use crate::cuda::handle::{Context, Graph, GraphExec, GraphNode, Stream};
pub use crate::cuda::time::{Span, Timestamp};
pub use crate::error::{Error, Result};
pub use crate::library::loaded::{Builder, Cupti};
pub use crate::library::support::VirtualizationMode;
pub use crate::status::Status;
