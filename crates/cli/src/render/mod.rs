//! Turning values into text, and writing that.

#[cfg(target_os = "linux")]
pub(crate) mod diff;
#[cfg(target_os = "linux")]
pub(crate) mod flamegraph;
pub(crate) mod health;
pub(crate) mod output;
pub(crate) mod prometheus;
#[cfg(target_os = "linux")]
pub(crate) mod summary;
pub(crate) mod terminal;
