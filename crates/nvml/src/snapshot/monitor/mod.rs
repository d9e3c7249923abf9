//! Polling in the background, for as long as a program runs.
//!
//! Each GPU has a thread that polls it, and posts to the store. A look at the store marks what is
//! too old as hung, so finding a hang takes no watchdog and no wake-up.

mod handle;
mod history;
mod latest;
mod session;
mod shared;
mod store;
mod supervisor;
mod xid;

pub use self::handle::{Monitor, MonitorBuilder};
pub use self::latest::{DriverInfo, LatestReadings, MonitoredGpu, Problem, XidCount, XidErrors};
