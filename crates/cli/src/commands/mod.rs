//! One module for each subcommand: its arguments, and what it does with them.

pub(crate) mod capture;
pub(crate) mod diff;
pub(crate) mod doctor;
pub(crate) mod nvidia_smi;
pub(crate) mod overview;
pub(crate) mod query;
pub(crate) mod report;
pub(crate) mod serve;
#[cfg(target_os = "linux")]
pub(crate) mod standby;
#[cfg(target_os = "linux")]
pub(crate) mod trace;

#[cfg(not(target_os = "linux"))]
mod needs_linux;
#[cfg(not(target_os = "linux"))]
pub(crate) use needs_linux::{standby, trace};
