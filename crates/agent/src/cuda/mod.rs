//! The CUDA side of a capture.

mod callers;
pub(crate) mod driver;
mod encode;
mod functions;
mod library;
mod timer;
mod trace;

pub(crate) use self::library::{Failure, Library};
pub(crate) use self::trace::{CudaTrace, Moment, Plan};
