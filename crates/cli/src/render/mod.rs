//! Turning values into text, and writing that.

pub(crate) mod diff;
pub(crate) mod flamegraph;
pub(crate) mod health;
pub(crate) mod output;
pub(crate) mod prometheus;
pub(crate) mod summary;
pub(crate) mod terminal;
