//! What CUPTI can do with a GPU. A device is named by its number in CUDA.

use cupti_sys::*;
use nvkit_core::{call, open_enum};

use crate::ffi::shape::get;
use crate::library::driver::Driver;
use crate::{ComputeCapability, Cupti, Result};

impl Cupti {
    /// Whether this release can trace GPUs of that compute capability.
    #[doc(alias = "cuptiComputeCapabilitySupported")]
    pub fn supports_compute_capability(&self, capability: ComputeCapability) -> Result<bool> {
        self.require_driver()?;
        let (major, minor) = (
            capability.major.cast_signed(),
            capability.minor.cast_signed(),
        );
        // SAFETY: the function writes one integer.
        get(|to| unsafe {
            call!(
                self.api(),
                cuptiComputeCapabilitySupported(major, minor, to)
            )
        })
        .map(|is_supported| is_supported != 0)
    }

    /// Whether this release can trace that device. This starts CUDA.
    #[doc(alias = "cuptiDeviceSupported")]
    pub fn supports_device(&self, device: u32) -> Result<bool> {
        let device = self.device(device)?;
        // SAFETY: the device exists, and the function writes one integer.
        get(|to| unsafe { call!(self.api(), cuptiDeviceSupported(device, to)) })
            .map(|is_supported| is_supported != 0)
    }

    /// Whether a device is virtual. This starts CUDA.
    #[doc(alias = "cuptiDeviceVirtualizationMode")]
    pub fn virtualization_mode(&self, device: u32) -> Result<VirtualizationMode> {
        let device = self.device(device)?;
        // SAFETY: the device exists, and the function writes one integer.
        get(|to| unsafe { call!(self.api(), cuptiDeviceVirtualizationMode(device, to)) })
            .map(|mode| mode.0.into())
    }

    /// The UUID of a device's board, by which NVML knows it too. This starts CUDA.
    pub fn device_uuid(&self, device: u32) -> Result<[u8; 16]> {
        Driver::get()?.device_uuid(self.device(device)?)
    }

    /// The `CUdevice`, once the driver has vouched for the number.
    pub(crate) fn device(&self, number: u32) -> Result<CUdevice> {
        self.require_driver()?;
        Driver::get()?.device(number)
    }
}

open_enum! {
    /// Whether a GPU is virtual.
    pub enum VirtualizationMode {
        None = CUPTI_DEVICE_VIRTUALIZATION_MODE_NONE "bare metal",
        PassThrough = CUPTI_DEVICE_VIRTUALIZATION_MODE_PASS_THROUGH "passed through",
        Vgpu = CUPTI_DEVICE_VIRTUALIZATION_MODE_VIRTUAL_GPU "virtual GPU",
    }
}
