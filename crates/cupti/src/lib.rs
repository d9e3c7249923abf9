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
//! [`Cupti::subscribe`] says what a handler may do.

mod api_call;
mod dispatch;
mod driver;
mod error;
mod event;
mod generated;
mod handle;
mod id;
mod library;
pub mod raw;
mod session;
mod status;
mod subscribe;
mod subscriber;
mod teardown;

pub use nvkit_core::error::{CallError, MissingSymbol, OptionalExt};
pub use nvkit_core::library::{Attempt, LoadError};
pub use nvkit_core::text::NulError;

pub use crate::api_call::{ApiCall, Site};
pub use crate::error::{Error, Result};
pub use crate::event::{Event, NvtxCall, Resource, State, Synchronize};
pub use crate::handle::{Context, Stream};
pub use crate::id::{
    CallbackId, Domain, DriverCallback, NvtxCallback, ResourceCallback, RuntimeCallback,
    StateCallback, SynchronizeCallback,
};
pub use crate::session::{Builder, Cupti};
pub use crate::status::Status;
pub use crate::subscribe::SubscribeOptions;
pub use crate::subscriber::Subscriber;
