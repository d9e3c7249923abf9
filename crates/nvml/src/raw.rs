//! The escape hatch, for a deprecated function or a use that the safe methods do not foresee.
//!
//! ```
//! use nvml::raw;
//!
//! # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
//! let mut state = Default::default();
//! if let Some(get) = raw::api(gpu.nvml()).nvmlDeviceGetPowerState {
//!     // SAFETY: the handle is live, and the function writes one integer.
//!     raw::check("nvmlDeviceGetPowerState", unsafe { get(raw::handle(&gpu), &mut state) })?;
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub use nvml_sys as sys;

use crate::enclosure::Unit;
pub use crate::error::check;
use crate::ffi::convert::IntoRaw;
use crate::library::Origin;
pub use crate::library::files::Files;
pub use crate::library::simulator::Simulator;
pub use crate::mig::lock::InstanceGuard;
use crate::{Device, HostFiles, InitFlags, Nvml, Result};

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

/// The enclosure's C handle, which is valid while its session lives.
#[inline]
pub fn unit_handle(unit: &Unit) -> sys::nvmlUnit_t {
    unit.into_raw()
}

/// Starts a session on a function table of your own. Its host has no files.
///
/// `keep_alive` is dropped after the session has shut down.
///
/// # Safety
///
/// Each entry must keep the contract of its NVML function, on any thread, for as long as
/// `keep_alive` lives. Two tables that have the same `nvmlShutdown` are taken for one library, and
/// must accept each other's handles.
pub unsafe fn init(api: sys::Api, keep_alive: impl Send + Sync + 'static) -> Result<Nvml> {
    let origin = Origin {
        path: None,
        skipped: Vec::new(),
        host: HostFiles::new(()),
        is_simulated: false,
    };
    // SAFETY: the caller's promise.
    unsafe { Nvml::start(api, InitFlags::empty(), origin, Box::new(keep_alive)) }
}
