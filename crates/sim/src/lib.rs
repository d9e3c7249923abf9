//! NVML and CUPTI, simulated from a recording of a real GPU, with faults that a test can script.
//!
//! The simulator stands in for the C libraries, so the safe crates run the same `unsafe` code as
//! on a GPU. Each simulator has state of its own, so tests can run in parallel.
//!
//! ```
//! let sim = nvkit_sim::NvmlSim::with_gpus(8)?;
//! sim.gpu(3)?.lose();
//! let nvml = sim.init()?;
//!
//! assert!(nvml.device_by_index(0)?.name()?.starts_with("NVIDIA H"));
//! assert_eq!(nvml.device_by_index(3).unwrap_err().status(), Some(nvml::Status::GpuLost));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cupti;
mod error;
mod faults;
mod format;
mod nvml;
mod slots;

pub use crate::cupti::{Call, CuptiSim, SimExecutable, SimGraph, SimStream};
// They make the embedded recordings, which nothing else can load.
#[doc(hidden)]
pub use crate::cupti::{record_cupti, record_cupti_stream};
pub use crate::error::{Error, Result};
pub use crate::nvml::{
    Hang, Identifiers, ListQuirk, NvmlSim, Preset, SimGpu, capture, capture_with_notices,
};
