//! Waiting for faults and changes, such as Xid errors. Linux only.
//!
//! ```
//! use std::time::Duration;
//!
//! use nvml::events::EventTypes;
//!
//! # let sim = nvkit_sim::NvmlSim::new()?;
//! # let gpu = sim.init()?.device_by_index(0)?;
//! let mut events = gpu.nvml().create_event_set()?;
//! events.register(&gpu, EventTypes::CRITICAL_XID_ERROR)?;
//! # sim.gpu(0)?.lose();
//! if let Some(event) = events.wait(Duration::from_secs(60))? {
//!     if let (Some(uuid), Some(xid)) = (event.uuid, event.xid) {
//!         println!("{uuid}: {xid}"); // GPU-…: Xid 79: the GPU has left the bus
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A timeout is `None`, and no error. An [`EventWaker`] ends a wait from another thread, and async
//! code has [`EventSet::wait_async`].
//!
//! Registering is [unsupported](crate::Error::is_unsupported) for a kind of event that the GPU
//! lacks, and under WSL. A wait can fail with [`Status::GpuLost`], which names no GPU: the one that
//! is lost then fails each question in that way.

mod error_records;
mod operational;
mod queue;
mod set;
mod system;
mod xid;

pub use self::error_records::*;
pub use self::operational::*;
pub use self::queue::EventWaker;
pub use self::set::*;
pub use self::system::*;
pub use self::xid::*;
use crate::prelude::*;

/// Yields events until a wait finds none. It ends after an error, which would only repeat.
fn until_quiet<T>(mut wait: impl FnMut() -> Result<Option<T>>) -> impl Iterator<Item = Result<T>> {
    let mut has_failed = false;
    std::iter::from_fn(move || {
        let next = (!has_failed).then(&mut wait)?.transpose()?;
        has_failed = next.is_err();
        Some(next)
    })
}

/// A set's handle, which a registration that fails with "unknown" leaves fit only to be freed.
struct SetHandle<H> {
    handle: H,
    fatal_error: Option<Error>,
}

impl<H: Copy> SetHandle<H> {
    fn new(handle: H) -> Self {
        let fatal_error = None;
        Self {
            handle,
            fatal_error,
        }
    }

    fn get(&self) -> Result<H> {
        self.fatal_error.clone().map_or(Ok(self.handle), Err)
    }

    fn register(&mut self, call: impl FnOnce(H) -> Result<()>) -> Result<()> {
        let result = call(self.get()?);
        self.fatal_error = result.clone().err().filter(|e| e.is(Status::Unknown));
        result
    }
}
