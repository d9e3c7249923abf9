//! Ask an NVIDIA GPU what it is doing, through NVML.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! let nvml = nvml::Nvml::init()?;
//! println!("{} {}", nvml.driver_version()?, nvml.nvml_version()?);
//! for index in 0..nvml.device_count()? {
//!     let gpu: nvml::Device = nvml.device_by_index(index)?;
//!     println!("{} {} {} {}", gpu.name()?, gpu.uuid()?, gpu.brand()?, gpu.memory_info()?.used);
//!     let mean: Option<nvml::Milliwatts> = gpu.average_power_usage(Duration::from_secs(2))?;
//!     for process in gpu.running_compute_processes()? {
//!         let (pid, bytes): (u32, Option<u64>) = (process.pid, process.used_memory);
//!     }
//! }
//! # Ok::<(), nvml::Error>(())
//! ```
//!
//! NVML is loaded at run time, so one binary works with every driver, and starts with none. Where
//! NVIDIA has replaced a function, a method uses whichever the driver has. A reading that the
//! device or the driver lacks is an error, which [`OptionalExt::optional`] turns into `None`.

mod clocks;
mod convert;
mod device;
mod error;
mod identity;
mod library;
mod memory;
mod methods;
mod modes;
mod pcie;
mod power;
mod processes;
pub mod raw;
mod samples;
mod session;
mod shape;
mod status;
mod system;
mod thermal;
mod units;
mod utilization;
mod value;

pub use nvkit_core::error::{CallError, MissingSymbol, OptionalExt};
pub use nvkit_core::library::{Attempt, LoadError};
pub use nvkit_core::text::NulError;

pub use crate::clocks::{Clock, PerformanceState};
pub use crate::device::Device;
pub use crate::error::{Error, Result};
pub use crate::identity::Brand;
pub use crate::memory::{Bar1MemoryInfo, MemoryInfo};
pub use crate::modes::ComputeMode;
pub use crate::pcie::{PciInfo, PcieUtilCounter};
pub use crate::processes::ProcessInfo;
pub use crate::samples::{Sample, Sampling};
pub use crate::session::{Builder, InitFlags, Nvml};
pub use crate::status::Status;
pub use crate::system::CudaVersion;
pub use crate::thermal::{TemperatureSensor, TemperatureThreshold};
pub use crate::units::{Celsius, KilobytesPerSecond, Megahertz, Milliwatts, Percent};
pub use crate::utilization::{Utilization, UtilizationInfo};
pub use crate::value::Value;
