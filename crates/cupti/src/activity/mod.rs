//! Activity tracing: a record, with its times, of each kernel, copy, call and marker.
//!
//! ```no_run
//! use cupti::activity::{Kind, Options, Record};
//!
//! let options = Options::new().enable(Kind::Kernel);
//! let session = cupti::Cupti::load()?.trace(&options, |batch| {
//!     for record in batch {
//!         if let Record::Kernel(kernel) = record {
//!             println!("{} took {:?}", kernel.name(), kernel.span().map(|span| span.duration()));
//!         }
//!     }
//! })?;
//! // Run CUDA work, and wait for it.
//! let totals = session.stop()?;
//! assert_eq!(totals.lost(), 0);
//! # Ok::<(), cupti::Error>(())
//! ```
//!
//! CUPTI fills buffers on the program's threads, and hands them back on a thread of its own. There
//! the session copies the strings out and queues the buffer, and never waits. The consumer runs on
//! a third thread, so it may be slow, and may call CUDA.

mod attribute;
mod batch;
mod buffer;
pub(crate) mod calls;
mod clock;
pub(crate) mod contents;
mod correlation;
pub(crate) mod decode;
pub(crate) mod field;
mod hooks;
mod kind;
mod leave;
mod options;
mod pipeline;
pub mod record;
mod scopes;
mod session;
mod single_calls;
mod start;
mod stop;
mod switch_off;
mod tags;
mod variant;

pub use self::attribute::{Attribute, AttributeValue};
pub use self::batch::{Batch, Records};
#[doc(alias = "cuptiActivityRegisterTimestampCallback")]
pub use self::clock::set_timestamp_source;
pub use self::correlation::Correlation;
pub(crate) use self::field::fields;
pub use self::field::{Field, Value};
pub use self::kind::Kind;
pub use self::leave::Departure;
pub use self::options::Options;
pub use self::pipeline::Totals;
pub use self::record::{ExternalKind, Record};
pub use self::scopes::{Scope, ScopedSession, Usage, WorkTotal};
pub use self::session::{Exclusive, Session, Shared, SharedSession};
pub use self::tags::{Tagged, Tagger, Tags};
