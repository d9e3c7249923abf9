//! Waiting for faults and changes, such as Xid errors. Linux only.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use nvml::events::EventTypes;
//!
//! let nvml = nvml::Nvml::init()?;
//! let mut events = nvml.create_event_set()?;
//! events.register(&nvml.device_by_index(0)?, EventTypes::CRITICAL_XID_ERROR)?;
//! for event in events.iter(Duration::from_secs(60)) {
//!     if let Some(xid) = event?.xid {
//!         println!("{xid}"); // Xid 79: the GPU has left the bus
//!     }
//! }
//! # Ok::<(), nvml::Error>(())
//! ```

mod error_records;
mod operational;
mod set;
mod system;
mod xid;

use std::time::Instant;

pub use self::error_records::*;
pub use self::operational::*;
pub use self::set::*;
pub use self::system::*;
pub use self::xid::*;
use crate::prelude::*;

/// Repeats a wait that takes milliseconds until it succeeds or `timeout` has passed. NVML also
/// says "timeout" when a signal interrupts it.
fn wait<T>(timeout: Duration, mut once: impl FnMut(u32) -> Result<T>) -> Result<Option<T>> {
    let start = Instant::now();
    loop {
        let left = timeout.saturating_sub(start.elapsed());
        // The driver hands the number to `poll`, which takes it as signed.
        let milliseconds = left.as_micros().div_ceil(1000).min(i32::MAX as u128);
        match once(milliseconds as u32) {
            Err(error) if !error.is(Status::Timeout) => return Err(error),
            Err(_) if start.elapsed() >= timeout => return Ok(None),
            Err(_) => {}
            Ok(event) => return Ok(Some(event)),
        }
    }
}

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
#[derive(Debug)]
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
