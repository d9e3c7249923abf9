//! CUDA's own things, as callbacks, records and counters all name them.

pub(crate) mod context;
pub(crate) mod cubin;
pub(crate) mod demangle;
pub(crate) mod dim;
pub(crate) mod handle;
pub(crate) mod ids;
pub(crate) mod memory;
pub(crate) mod time;
