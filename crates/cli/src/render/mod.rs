//! Turning values into text, and writing that.

#[cfg(target_os = "linux")]
pub(crate) mod diff;
pub(crate) mod output;
pub(crate) mod prometheus;
#[cfg(target_os = "linux")]
pub(crate) mod summary;
pub(crate) mod terminal;
