//! NVML and CUPTI, simulated from a recording of a real GPU, with faults that a test can script.
//!
//! The simulator stands in for the C libraries, so the safe crates run the same `unsafe` code as
//! on a GPU. Each simulator has state of its own, so tests can run in parallel.
//!
//! ```
//! use nvkit_sim::NvmlSim;
//!
//! let sim = NvmlSim::new()?;
//! let gpu = sim.init()?.device_by_index(0)?;
//! assert!(gpu.name()?.starts_with("NVIDIA H"));
//!
//! sim.gpu(0)?.lose();
//! assert_eq!(gpu.power_usage().unwrap_err().status(), Some(nvml::Status::GpuLost));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cupti;
mod error;
mod faults;
mod format;
mod nvml;
mod slots;

pub use crate::cupti::{Call, CuptiSim, record_cupti};
pub use crate::error::{Error, Result};
pub use crate::nvml::{ListQuirk, NvmlSim, SimGpu, record_nvml};
