//! What the tests and benchmarks share.

pub mod allocations;
pub mod bench;
pub mod callbacks;
pub mod read_only;
pub mod workload;

/// Compiles the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/nvml.md")]
#[doc = include_str!("../../docs/cupti.md")]
#[doc = include_str!("../../docs/testing.md")]
pub struct Manual;
