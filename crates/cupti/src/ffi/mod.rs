//! The plumbing that every subject stands on: call shapes, C's heap, forks and hooks' slots.

pub(crate) mod fork;
pub(crate) mod heap;
pub(crate) mod shape;
pub(crate) mod slot;
pub(crate) mod thread;
