//! The part of nvkit's tracer that runs inside a traced program. Linux only.
//!
//! It does the least that must happen there. It stands by with no CUPTI loaded, attaches that when
//! a recorder asks, copies its records and Python's stacks to a socket, and detaches it again.
//! Use `nvkit-trace`, which is that recorder.
//!
//! [`protocol`] is what the two say to each other. [`entry_points!`] makes a shared library that
//! CUDA and NVTX load, and [`serve`] is for a process that traces itself.

#![cfg(target_os = "linux")]

mod agent;
mod capture;
mod cuda;
mod identity;
#[doc(hidden)]
pub mod inject;
mod link;
mod nvtx;
mod os;
pub mod protocol;
mod python;
mod standby;
mod timeline;

pub use crate::agent::serve;
