//! Multi-Instance GPU (MIG): one GPU split into several.
//!
//! A GPU is split into [`GpuInstance`]s, and each of those into [`ComputeInstance`]s. A compute
//! instance is also a MIG device: a [`Device`] like any other, which any user may query.
//!
//! ```
//! # let sim = nvkit_sim::NvmlSim::new()?;
//! # sim.gpu(0)?.split(&["3g.40gb", "1g.10gb"])?;
//! # let gpu = sim.init()?.device_by_index(0)?;
//! for part in gpu.mig_devices()? {
//!     println!("{}: {} MiB", part.uuid()?, part.memory_info()?.total >> 20);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Memory is in bytes, and an instance's size in slices of its GPU. A GPU with no MIG has no MIG
//! devices, and the rest is [unsupported](crate::Error::is_unsupported) there.
//!
//! The instances themselves need an administrator, and fail with [`Status::NoPermission`]
//! otherwise. Dropping one never destroys it.

mod instances;
pub(crate) mod lock;
mod profiles;

pub use self::instances::*;
pub use self::profiles::*;
use crate::prelude::*;
use crate::{ModeState, OptionalExt};

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    unsafe impl Device {
        /// Whether this GPU can be split.
        #[doc(alias = "mig_mode")]
        fn is_mig_enabled(&self) -> ModeState<bool> = pair nvmlDeviceGetMigMode(self);
        /// Whether this is a MIG device, and not a whole GPU.
        #[doc(alias = "mig_is_mig_device_handle")]
        fn is_mig_device(&self) -> bool = get nvmlDeviceIsMigDeviceHandle(self);
        /// The most MIG devices that this GPU can hold, which bounds their indices.
        #[doc(alias = "mig_device_count")]
        fn max_mig_device_count(&self) -> u32 = get nvmlDeviceGetMaxMigDeviceCount(self);
        /// The MIG device at `index`, or [`Status::NotFound`] if that place is empty.
        ///
        /// Once its instance is destroyed it fails, until another instance takes its place.
        fn mig_device_by_index(&self, index: u32) -> Device
            = handle nvmlDeviceGetMigDeviceHandleByIndex(self, index);
        /// The GPU that this MIG device is a part of.
        fn mig_parent_device(&self) -> Device
            = handle nvmlDeviceGetDeviceHandleFromMigDeviceHandle(self);
        /// The id of this MIG device's GPU instance.
        fn gpu_instance_id(&self) -> u32 = get nvmlDeviceGetGpuInstanceId(self);
        /// The id of this MIG device's compute instance, within its GPU instance.
        fn compute_instance_id(&self) -> u32 = get nvmlDeviceGetComputeInstanceId(self);
        /// What this MIG device is made of.
        fn attributes(&self) -> DeviceAttributes = get nvmlDeviceGetAttributes_v2(self);
    }
}

impl Device {
    /// Each MIG device of this GPU that opens. There are none if MIG is off or unsupported.
    ///
    /// It fails if there are some and none opens. [`mig_device_results`](Self::mig_device_results)
    /// tells which were left out.
    pub fn mig_devices(&self) -> Result<Vec<Device>> {
        let results = self.mig_device_results()?;
        match results.iter().any(Result::is_ok) {
            true => Ok(results.into_iter().flatten().collect()),
            false => results.into_iter().collect(),
        }
    }

    /// Each MIG device of this GPU, in order of index. One that fails hides no other.
    pub fn mig_device_results(&self) -> Result<Vec<Result<Device>>> {
        let most = self.max_mig_device_count().optional()?.unwrap_or(0);
        let indices = 0..shape::plausible("nvmlDeviceGetMaxMigDeviceCount", most)?;
        let is_empty = |error: &Error| error.is(Status::NotFound) || error.is_unsupported();
        let places = indices.map(|index| self.mig_device_by_index(index));
        Ok(Vec::from_iter(
            places.filter(|it| !it.as_ref().is_err_and(is_empty)),
        ))
    }

    /// The MIG device that has these two ids.
    pub(crate) fn mig_device_with(&self, gpu: u32, compute: u32) -> Result<Option<Device>> {
        for device in self.mig_devices()? {
            if device.gpu_instance_id()? == gpu && device.compute_instance_id()? == compute {
                return Ok(Some(device));
            }
        }
        Ok(None)
    }
}

impl Control<'_, Device> {
    /// Turns MIG on or off, which may reset the GPU and change its minor number.
    ///
    /// The outer result is whether the mode was accepted as pending. The inner one is whether it
    /// took effect at once: [`Status::InUse`] and [`Status::ResetRequired`] are why it may not.
    ///
    /// Calls `nvmlDeviceSetMigMode`.
    #[doc(alias = "nvmlDeviceSetMigMode")]
    pub fn set_mig_mode(&self, enabled: bool) -> Result<Result<()>> {
        let (api, handle) = (self.0.api(), self.0.handle());
        let mode = if enabled {
            NVML_DEVICE_MIG_ENABLE
        } else {
            NVML_DEVICE_MIG_DISABLE
        };
        // A reset takes the instances with it.
        let _alone = lock::alone(self.0);
        // SAFETY: the function writes one status.
        let status =
            shape::get(|to| unsafe { call!(api, nvmlDeviceSetMigMode(handle, mode, to)) })?;
        Ok(check("nvmlDeviceSetMigMode", status))
    }
}

records! {
    /// What a MIG device is made of.
    pub struct DeviceAttributes from raw: nvmlDeviceAttributes_t {
        /// Its own multiprocessors, and the engines that it shares within its GPU instance.
        engines: Engines = raw,
        /// The slices of its GPU instance.
        gpu_instance_slices: u32 = raw.gpuInstanceSliceCount,
        /// The slices of its compute instance.
        compute_instance_slices: u32 = raw.computeInstanceSliceCount,
        /// Its memory, in bytes.
        memory: u64 = mebibytes(raw.memorySizeMB),
    }
}
