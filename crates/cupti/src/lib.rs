//! Watch the CUDA work of this process, through CUPTI.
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
//! | read the GPU's hardware counters | [`counters`] |

pub mod activity;
mod api_call;
mod context;
pub mod counters;
mod cubin;
mod detach;
mod dim;
mod dispatch;
mod driver;
mod error;
mod event;
mod fork;
mod generated;
mod handle;
mod heap;
mod id;
mod library;
mod life;
mod listen;
pub mod parameters;
pub mod raw;
mod release;
mod resource;
mod session;
mod shape;
mod status;
mod subscribe;
mod subscriber;
mod subscription;
mod support;
mod teardown;
mod time;

pub use nvkit_core::error::{CallError, MissingSymbol, OptionalExt};
pub use nvkit_core::library::{Attempt, LoadError};
pub use nvkit_core::text::NulError;
pub use nvkit_core::units::{Celsius, Megahertz, Milliwatts, Percent};
pub use nvkit_core::versions::{ComputeCapability, CudaVersion};

pub use crate::api_call::{ApiCall, Site};
pub use crate::context::{ClockLock, LiveContext};
pub use crate::cubin::{Cubin, SourceLine};
pub use crate::dim::Dim3;
pub use crate::error::{Error, Result};
pub use crate::event::{Event, NvtxCall, State, Synchronize};
pub use crate::handle::{Context, Graph, GraphExec, GraphNode, Stream};
pub use crate::id::{
    CallbackId, Domain, DriverCallback, NvtxCallback, ResourceCallback, RuntimeCallback,
    StateCallback, SynchronizeCallback,
};
pub use crate::resource::{GraphChange, Module, NodeKind, Resource, StreamAttribute};
pub use crate::session::{Builder, Cupti};
use crate::shape::{array, request, size_through};
pub use crate::status::Status;
pub use crate::subscribe::SubscribeOptions;
pub use crate::subscriber::Subscriber;
pub use crate::support::VirtualizationMode;
pub use crate::time::{Span, Timestamp};
