//! What the tests and benchmarks share.

pub mod allocations;
pub mod bench;
pub mod buffers;
pub mod callbacks;
pub mod catalog;
pub mod child;
pub mod decoding;
#[cfg(doctest)]
mod forbidden;
pub mod frame;
#[cfg(feature = "programs")]
pub mod job;
#[cfg(feature = "programs")]
pub mod program;
pub mod read_only;
pub mod recorded;
pub mod records;
pub mod reference;
pub mod served;
#[cfg(feature = "programs")]
pub mod timeline;
pub mod trace_file;
#[cfg(feature = "programs")]
pub mod traced;
pub mod usage;
pub mod wait;
#[cfg(feature = "programs")]
pub mod workload;

/// Compiles the manual's examples, and runs those that need no GPU.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/guide/monitor.md")]
#[doc = include_str!("../../docs/guide/profile.md")]
#[doc = include_str!("../../docs/guide/test.md")]
#[doc = include_str!("../../docs/guide/trace.md")]
#[doc = include_str!("../../docs/activity.md")]
#[doc = include_str!("../../docs/counters.md")]
#[doc = include_str!("../../docs/cupti.md")]
#[doc = include_str!("../../docs/health.md")]
#[doc = include_str!("../../docs/migration.md")]
#[doc = include_str!("../../docs/nvml.md")]
#[doc = include_str!("../../docs/report.md")]
#[doc = include_str!("../../docs/running-jobs.md")]
#[doc = include_str!("../../docs/safety.md")]
#[doc = include_str!("../../docs/scopes.md")]
#[doc = include_str!("../../docs/simulator.md")]
#[doc = include_str!("../../docs/snapshots.md")]
#[doc = include_str!("../../docs/stacks.md")]
#[doc = include_str!("../../docs/trace.md")]
pub struct Manual;
