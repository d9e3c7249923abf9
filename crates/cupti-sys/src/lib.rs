//! Raw bindings to CUPTI, the CUDA Profiling Tools Interface. For a safe API, use `nvkit-cupti`.
//!
//! Nothing is linked: open the library as you like, and fill an [`Api`] from it.
//!
//! ```no_run
//! use cupti_sys::{Api, CUPTI_SUCCESS};
//!
//! // SAFETY: this is CUPTI, and it outlives the table.
//! unsafe {
//!     let library = libloading::Library::new("libcupti.so.13")?;
//!     let api = Api::load(|name| library.get(name).map_or(std::ptr::null(), |symbol| *symbol));
//!     let mut version = 0;
//!     let get_version = api.cuptiGetVersion.ok_or("this is not CUPTI")?;
//!     assert_eq!(get_version(&mut version), CUPTI_SUCCESS);
//!     std::mem::forget(library); // Unloading CUPTI can crash.
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! - Enums are integer newtypes, so a value from a newer library is still a valid one.
//! - `Default` gives a zeroed struct. Set `structSize` yourself: the `*_STRUCT_SIZE` constants
//!   are those of [`CUPTI_API_VERSION`], and an older library refuses a size it does not know.
//! - An activity record has the struct of the library that wrote it. [`RecordHistory`] says how
//!   much of the newest struct that is.
//! - The three `cuptiCheckpoint*` functions live in libcheckpoint, not in libcupti.
//! - CUPTI 13.2 crashes in its first call on a machine that has no CUDA driver.
//! - It compiles for every target, but the table stays empty unless [`LAYOUTS_ARE_CHECKED`].

#![no_std]

#[allow(missing_docs, nonstandard_style)]
mod generated;
mod history;

pub use generated::*;
pub use history::RecordHistory;
