//! NVML and CUPTI, simulated from a recording of a real GPU, with faults that a test can script.
//!
//! The simulator stands in for the C libraries, so the safe crates run the same `unsafe` code as
//! on a GPU. Each simulator has state of its own, so tests can run in parallel.
//!
//! ```
//! # #[cfg(feature = "nvml")] {
//! use nvml::{Celsius, Nvml, Status, TemperatureSensor};
//!
//! let sim = nvkit_sim::NvmlSim::with_gpus(8)?;
//! sim.gpu(0)?.set_temperature(Celsius(91));
//! sim.gpu(3)?.lose();
//!
//! let _installed = sim.install();
//! let nvml = Nvml::init()?;
//! assert_eq!(nvml.device_by_index(0)?.temperature(TemperatureSensor::Gpu)?, Celsius(91));
//! assert_eq!(nvml.device_by_index(3).unwrap_err().status(), Some(Status::GpuLost));
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Feature | Gives | Default |
//! |---|---|---|
//! | `nvml` | `NvmlSim`, and captures | Yes |
//! | `cupti` | `CuptiSim` | Yes |
//! | `drop-in` | NVML's symbols, and `NvmlSim::child_environment` | No |

#![cfg(any(feature = "nvml", feature = "cupti"))]

#[cfg(feature = "cupti")]
mod cupti;
mod error;
mod faults;
// Only NVML's recordings are read from files.
#[cfg_attr(not(feature = "nvml"), expect(dead_code))]
mod format;
mod installed;
#[cfg(feature = "nvml")]
mod nvml;
mod slots;

#[cfg(feature = "cupti")]
pub use crate::cupti::{Call, CuptiSim, SimExecutable, SimGraph, SimStream};
// They make the embedded recordings, which nothing else can load.
#[cfg(feature = "cupti")]
#[doc(hidden)]
pub use crate::cupti::{record_cupti, record_cupti_stream};
pub use crate::error::{Error, Result};
pub use crate::installed::Installed;
#[cfg(feature = "nvml")]
pub use crate::nvml::{
    Hang, Identifiers, ListQuirk, NvmlSim, Preset, Process, Reading, RowRemapping, SimGpu, SimLink,
    SimVgpu, capture, capture_with_notices,
};
