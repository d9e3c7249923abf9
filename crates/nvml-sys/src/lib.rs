//! Raw bindings to NVML, the NVIDIA Management Library. For a safe API, use `nvkit-nvml`.
//!
//! Nothing is linked: open the library as you like, and fill an [`Api`] from it.
//!
//! ```no_run
//! use nvml_sys::{Api, NVML_SUCCESS};
//!
//! // SAFETY: this is NVML, and it outlives the table.
//! unsafe {
//!     let library = libloading::Library::new("libnvidia-ml.so.1")?;
//!     let api = Api::load(|name| library.get(name).map_or(std::ptr::null(), |symbol| *symbol));
//!     let init = api.nvmlInit_v2.ok_or("the driver is too old")?;
//!     assert_eq!(init(), NVML_SUCCESS);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! - Names are the exported ones: `nvmlInit` is the original function, not `nvmlInit_v2`.
//! - Enums are integer newtypes, so a value from a newer driver is still a valid one.
//! - `Default` gives a zeroed struct, with its `version` set if the header has a macro for it.
//! - [`NVML_VALUE_NOT_AVAILABLE`] is all ones; cast it to the width of the field.
//! - It compiles for every target, but the table stays empty unless [`LAYOUTS_ARE_CHECKED`].

#![no_std]

#[allow(missing_docs, nonstandard_style)]
mod generated;

pub use generated::*;
