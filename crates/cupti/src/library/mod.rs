//! The loaded library: finding it, what it supports, and what must be remembered about it.

pub(crate) mod backlog;
pub(crate) mod driver;
pub(crate) mod generation;
pub(crate) mod graphs;
pub(crate) mod loaded;
pub(crate) mod search;
pub(crate) mod support;
pub(crate) mod wait;
