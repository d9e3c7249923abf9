//! Finding a GPU.

use nvkit_core::{call, text};
use nvml_sys::*;

use crate::methods::methods;
use crate::{Nvml, Result, shape};

/// A GPU. It is cheap to clone, and keeps its session alive.
#[derive(Debug, Clone)]
pub struct Device {
    nvml: Nvml,
    handle: nvmlDevice_t,
}

// SAFETY: NVML is thread-safe, and its handles belong to no thread.
unsafe impl Send for Device {}
// SAFETY: as for `Send`.
unsafe impl Sync for Device {}

impl Device {
    /// The session that this device belongs to.
    #[inline]
    pub fn nvml(&self) -> &Nvml {
        &self.nvml
    }

    #[inline]
    pub(crate) fn api(&self) -> &Api {
        self.nvml.api()
    }

    #[inline]
    pub(crate) fn handle(&self) -> nvmlDevice_t {
        self.handle
    }
}

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    unsafe impl Nvml {
        /// The number of GPUs, including any that this user may not open.
        fn device_count() -> u32 = get nvmlDeviceGetCount_v2;
    }
}

impl Nvml {
    /// The GPU at `index`, which counts from zero.
    ///
    /// The order is not CUDA's, and can change with a reboot. To name a GPU, use its UUID.
    #[doc(alias = "nvmlDeviceGetHandleByIndex")]
    pub fn device_by_index(&self, index: u32) -> Result<Device> {
        // SAFETY: the function writes one handle.
        self.device(|out| unsafe { call!(self.api(), nvmlDeviceGetHandleByIndex_v2(index, out)) })
    }

    /// The GPU whose [`uuid`](Device::uuid) this is.
    #[doc(alias = "nvmlDeviceGetHandleByUUID")]
    pub fn device_by_uuid(&self, uuid: impl AsRef<str>) -> Result<Device> {
        let uuid = text::to_c("UUID", uuid.as_ref())?;
        // SAFETY: the function reads a C string, and writes one handle.
        self.device(|out| unsafe {
            call!(self.api(), nvmlDeviceGetHandleByUUID(uuid.as_ptr(), out))
        })
    }

    /// The GPU at a PCI address, such as `00000000:3B:00.0`.
    #[doc(alias = "nvmlDeviceGetHandleByPciBusId")]
    pub fn device_by_pci_bus_id(&self, bus_id: impl AsRef<str>) -> Result<Device> {
        let id = text::to_c("PCI bus id", bus_id.as_ref())?;
        // SAFETY: the function reads a C string, and writes one handle.
        self.device(|out| unsafe {
            call!(
                self.api(),
                nvmlDeviceGetHandleByPciBusId_v2(id.as_ptr(), out)
            )
        })
    }

    fn device(&self, call: impl FnOnce(*mut nvmlDevice_t) -> Result<()>) -> Result<Device> {
        shape::get(call).map(|handle| Device {
            nvml: self.clone(),
            handle,
        })
    }
}
