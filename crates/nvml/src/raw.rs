//! The escape hatch, for a function that has no safe method.
//!
//! ```no_run
//! use nvml::raw;
//!
//! let gpu = nvml::Nvml::init()?.device_by_index(0)?;
//! let mut cores = 0;
//! if let Some(get) = raw::api(gpu.nvml()).nvmlDeviceGetNumGpuCores {
//!     // SAFETY: the handle is live, and the function writes one integer.
//!     raw::check("nvmlDeviceGetNumGpuCores", unsafe { get(raw::handle(&gpu), &mut cores) })?;
//! }
//! # Ok::<(), nvml::Error>(())
//! ```

pub use nvml_sys as sys;

use crate::{Device, InitFlags, Nvml, Result};

/// The session's function table.
#[inline]
pub fn api(nvml: &Nvml) -> &sys::Api {
    nvml.api()
}

/// The device's C handle, which is valid while its session lives.
#[inline]
pub fn handle(device: &Device) -> sys::nvmlDevice_t {
    device.handle()
}

/// Turns the `status` that `function` returned into a `Result`.
#[inline]
pub fn check(function: &'static str, status: sys::nvmlReturn_t) -> Result<()> {
    nvkit_core::error::check(function, status.0)
}

/// Starts a session on a function table of your own, as the simulator does.
///
/// `keep_alive` is dropped after the session has shut down.
///
/// # Safety
///
/// Each entry must keep the contract of its NVML function, on any thread, for as long as
/// `keep_alive` lives.
pub unsafe fn init(api: sys::Api, keep_alive: impl Send + Sync + 'static) -> Result<Nvml> {
    // SAFETY: the caller's promise.
    unsafe { Nvml::start(api, InitFlags::empty(), None, Box::new(keep_alive)) }
}
