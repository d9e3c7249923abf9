//! The GPU's hardware counters.
//!
//! ```no_run
//! # fn run_kernels() {}
//! # fn example(context: cupti::LiveContext) -> Result<(), cupti::Error> {
//! let metrics = ["dram__bytes_read.sum", "smsp__inst_executed.sum"];
//! let values = context.measure(&metrics, run_kernels)?;
//! println!("{:?} bytes", values.get("dram__bytes_read.sum"));
//! # Ok(()) }
//! ```
//!
//! | Question | In one call | Step by step | From |
//! |---|---|---|---|
//! | Which metrics are there? | | [`Catalog`] | 12.6 |
//! | What did this work cost? | [`measure`], [`measure_kernels`] | [`RangeProfiler`] | 12.6 |
//! | What did the GPU do, when? | [`sample_metrics`] | [`PmSampler`] | 12.6 |
//! | Where do kernels wait, and why? | [`sample_instructions`] | [`PcSampler`] | 12.0 |
//! | How often did each instruction run? | [`count_instructions`] | [`SassProfiler`] | 12.2 |
//! | How do I run work twice on the same data? | | [`Checkpoint`] | 12.0 |
//!
//! A GPU serves one of these at a time. Unless an administrator has allowed otherwise, only root
//! may read counters; others get [`Status::InsufficientPrivileges`], whose text says what to do.
//!
//! [`measure`]: crate::LiveContext::measure
//! [`measure_kernels`]: crate::LiveContext::measure_kernels
//! [`sample_metrics`]: crate::LiveContext::sample_metrics
//! [`sample_instructions`]: crate::LiveContext::sample_instructions
//! [`count_instructions`]: crate::LiveContext::count_instructions
//! [`Status::InsufficientPrivileges`]: crate::Status::InsufficientPrivileges

mod catalog;
mod checkpoint;
mod claim;
mod device;
mod host;
mod pc;
mod pc_buffer;
mod pc_collector;
mod pc_samples;
mod pm;
mod range;
mod sass;
mod suggest;
mod values;

pub use self::catalog::{Catalog, Metric, MetricKind, Scope};
pub use self::checkpoint::{Checkpoint, CheckpointOptions};
pub use self::device::{Feature, Support, SupportLevel};
pub use self::host::Collector;
pub use self::pc::{PcOptions, PcSampler};
pub use self::pc_samples::{InstructionSamples, PcSamples};
pub use self::pm::{Interval, PmOptions, PmSampler, Sample, Samples};
pub use self::range::{Kernels, Named, Pass, Progress, Range, RangeOptions, RangeProfiler, Report};
pub use self::sass::{InstructionCounts, SassMetric, SassProfiler};
pub use self::values::{Instruction, Values};

/// Marks a sampler that is set up, and is not collecting.
#[derive(Debug)]
pub enum Stopped {}

/// Marks one that is collecting.
#[derive(Debug)]
pub enum Running {}
