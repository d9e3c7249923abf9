//! Ask an NVIDIA GPU what it is doing, through NVML.
//!
//! ```
//! use std::time::Duration;
//!
//! # mod nvml {
//! #     pub use ::nvml::*;
//! #     pub struct Nvml;
//! #     impl Nvml {
//! #         pub fn init() -> Result<::nvml::Nvml> { nvkit_sim::NvmlSim::new().unwrap().init() }
//! #     }
//! # }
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
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! NVML is loaded at run time, so one binary works with every driver, and starts with none. Where
//! NVIDIA has replaced a function, a method uses whichever the driver has. A reading that the
//! device or the driver lacks is an error, which [`OptionalExt::optional`] turns into `None`.
//!
//! Most queries are methods of [`Device`], and everything that changes one is behind
//! [`Device::control`]. To watch GPUs, start with [`snapshot`].
//!
//! If you know a C function, search for its name, such as `nvmlDeviceGetPowerUsage`.
//!
//! The `serde` feature makes snapshots and other plain readings serialisable. An enum or a mask is
//! written as its number. From a format such as JSON or TOML, it is also read by name.

mod device;
mod ensure;
mod error;
pub mod events;
mod ffi;
mod field;
mod generated;
mod library;
pub mod mig;
pub mod nvlink;
mod prelude;
pub mod raw;
pub mod snapshot;
mod status;
mod system;
mod thread;
pub mod vgpu;

pub use nvkit_core::error::{CallError, MissingSymbol, OptionalExt};
pub use nvkit_core::library::{Attempt, LoadError};
pub use nvkit_core::text::NulError;
pub use nvkit_core::versions::{ComputeCapability, CudaVersion};

pub use crate::device::power::model as power_model;
pub use crate::device::*;
pub use crate::error::{Error, OrdinalError, Result};
pub use crate::ffi::units::*;
pub use crate::ffi::value::Value;
pub use crate::field::{Field, FieldId};
pub use crate::library::*;
pub use crate::status::Status;
pub use crate::system::*;
