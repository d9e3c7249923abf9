//! The part of nvkit's tracer that runs inside a traced program. Linux only.
//!
//! It does the least that must happen there: it switches CUPTI on and off as a recorder tells it
//! to, and copies CUPTI's records to a socket. Use `nvkit-trace`, which is that recorder.
//!
//! [`protocol`] is what the two say to each other. [`entry_points!`] makes a shared library that
//! CUDA and NVTX load, and [`Agent`] runs in a process that traces itself.

#![cfg(target_os = "linux")]

mod agent;
mod calls;
mod encode;
mod identity;
#[doc(hidden)]
pub mod inject;
mod link;
pub mod protocol;

pub use crate::agent::Agent;
pub use crate::link::Link;
