//! Virtual GPUs: one GPU shared among virtual machines.
//!
//! On a vGPU host, a GPU offers [`VgpuType`]s, and runs a [`VgpuInstance`] for each machine that
//! uses it. A guest has only [`Device::virtualization_mode`] and [`Device::licensable_features`].
//!
//! ```
//! # let sim = nvkit_sim::NvmlSim::new()?;
//! # sim.gpu(0)?.add_vgpu("NVIDIA H100-10C", 10 << 30);
//! # let gpu = sim.init()?.device_by_index(0)?;
//! for vgpu in gpu.active_vgpus()? {
//!     let (kind, bytes) = (vgpu.vgpu_type()?.name()?, vgpu.framebuffer_usage()?);
//!     println!("{} has a {kind}, and uses {} MiB", vgpu.vm_id()?.id, bytes >> 20);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Memory is in bytes. On a machine that is no vGPU host, the lists are
//! [unsupported](crate::Error::is_unsupported). A vGPU whose machine has stopped fails with
//! [`Status::NotFound`].

mod instance;
mod license;
mod migration;
mod scheduler;
mod types;
mod utilization;

pub use self::instance::*;
pub use self::license::*;
pub use self::migration::*;
pub use self::scheduler::*;
pub use self::types::*;
pub use self::utilization::*;
use crate::mig::GpuInstance;
use crate::prelude::*;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function, and
    // a pin lives until its call returns.
    unsafe impl Nvml {
        /// Whether the driver has a vGPU feature.
        fn has_vgpu_capability(&self, capability: DriverCapability) -> bool
            = get nvmlGetVgpuDriverCapabilities(capability);
    }

    unsafe impl Device {
        /// The part that this GPU plays in virtualisation.
        fn virtualization_mode(&self) -> VirtualizationMode
            = get nvmlDeviceGetVirtualizationMode(self);
        /// Whether the host shares this GPU through SR-IOV.
        #[doc(alias = "vgpu_host_mode")]
        fn host_vgpu_mode(&self) -> HostVgpuMode = get nvmlDeviceGetHostVgpuMode(self);
        /// A vGPU feature of this GPU: zero if it lacks it, and otherwise one or the feature's
        /// figure.
        #[doc(alias = "vgpu_capabilities")]
        fn vgpu_capability(&self, capability: DeviceCapability) -> u32
            = get nvmlDeviceGetVgpuCapabilities(self, capability);
        /// Whether vGPUs of different sizes may run together.
        fn is_vgpu_heterogeneous(&self) -> bool = get nvmlDeviceGetVgpuHeterogeneousMode(self).mode;
        /// The types of vGPU that this GPU has.
        #[doc(alias = "vgpu_supported_types")]
        fn supported_vgpus(&self) -> Vec<VgpuType> = handles nvmlDeviceGetSupportedVgpus(self);
        /// The types that can be started beside those that are running.
        #[doc(alias = "vgpu_creatable_types")]
        fn creatable_vgpus(&self) -> Vec<VgpuType> = handles nvmlDeviceGetCreatableVgpus(self);
        /// The vGPUs that are running.
        fn active_vgpus(&self) -> Vec<VgpuInstance> = handles nvmlDeviceGetActiveVgpus(self);
    }

    unsafe impl GpuInstance {
        /// Whether vGPUs of different sizes may run together in this instance.
        fn is_vgpu_heterogeneous(&self) -> bool
            = get nvmlGpuInstanceGetVgpuHeterogeneousMode(&self.pin()?).mode;
    }

    unsafe impl Control<'_, Device> {
        /// Sets the part that this GPU plays in virtualisation.
        fn set_virtualization_mode(&self, mode: VirtualizationMode)
            = run nvmlDeviceSetVirtualizationMode(self.0, mode),
            after ensure::reported(
                "virtualisation mode", &[mode], self.nvml(), self.0.virtualization_mode().map(Some),
            );
        /// Turns a vGPU feature on or off.
        fn set_vgpu_capability(&self, capability: DeviceCapability, enabled: bool)
            = run nvmlDeviceSetVgpuCapabilities(self.0, capability, enabled),
            after ensure::known("vGPU capability", capability);
        /// Lets vGPUs of different sizes run together, or not. None may be running.
        fn set_vgpu_heterogeneous(&self, enabled: bool)
            = send nvmlDeviceSetVgpuHeterogeneousMode(self.0)
            with nvmlVgpuHeterogeneousMode_t { mode: enabled };
        /// Stops the GPU's GSP firmware by force, which breaks every vGPU on it.
        fn force_gsp_unload(&self) = run nvmlDeviceVgpuForceGspUnload(self.0);
    }

    unsafe impl Control<'_, GpuInstance> {
        /// Lets vGPUs of different sizes run together in this instance, or not.
        fn set_vgpu_heterogeneous(&self, enabled: bool)
            = send nvmlGpuInstanceSetVgpuHeterogeneousMode(&self.0.pin()?)
            with nvmlVgpuHeterogeneousMode_t { mode: enabled };
    }
}

impl GpuInstance {
    /// The types of vGPU that can be started in this instance.
    ///
    /// Calls `nvmlGpuInstanceGetCreatableVgpus`.
    #[doc(alias = "nvmlGpuInstanceGetCreatableVgpus")]
    pub fn creatable_vgpus(&self) -> Result<Vec<VgpuType>> {
        let (this, mut query) = (self.pin()?, nvmlVgpuTypeIdInfo_t::default());
        // SAFETY: the function fills in the struct, and up to its count of ids.
        let ids = unsafe {
            embedded_list!(
                self.nvml().api(),
                nvmlGpuInstanceGetCreatableVgpus(this.get()),
                query {
                    vgpuCount,
                    vgpuTypeIds
                }
            )
        };
        Ok(shape::from_handles(self.nvml(), ids?))
    }

    /// The vGPUs that are running in this instance.
    ///
    /// Calls `nvmlGpuInstanceGetActiveVgpus`.
    #[doc(alias = "nvmlGpuInstanceGetActiveVgpus")]
    pub fn active_vgpus(&self) -> Result<Vec<VgpuInstance>> {
        let (this, mut query) = (self.pin()?, nvmlActiveVgpuInstanceInfo_t::default());
        // SAFETY: the function fills in the struct, and up to its count of ids.
        let ids = unsafe {
            embedded_list!(
                self.nvml().api(),
                nvmlGpuInstanceGetActiveVgpus(this.get()),
                query {
                    vgpuCount,
                    vgpuInstances
                }
            )
        };
        Ok(shape::from_handles(self.nvml(), ids?))
    }
}

/// Declares a handle that is a number, which the driver checks on every call.
macro_rules! numbered {
    ($(#[$meta:meta])* $name:ident, $by_id:ident) => {
        $(#[$meta])*
        #[derive(Debug, Clone)]
        pub struct $name {
            nvml: Nvml,
            id: u32,
        }

        impl $name {
            /// The driver's number for it.
            pub fn id(&self) -> u32 {
                self.id
            }

            pub(super) fn nvml(&self) -> &Nvml {
                &self.nvml
            }
        }

        impl Nvml {
            #[doc = concat!("The [`", stringify!($name), "`] of this number.")]
            /// Only its queries tell whether it exists.
            pub fn $by_id(&self, id: u32) -> $name {
                $name::from_handle(self, id)
            }
        }

        impl FromHandle<Nvml, u32> for $name {
            fn from_handle(nvml: &Nvml, id: u32) -> Self {
                Self { nvml: nvml.clone(), id }
            }
        }

        into_raw! { |handle: &$name| -> u32 { handle.id } }
    };
}
use numbered;

enums! {
    /// The part that a GPU plays in virtualisation.
    pub enum VirtualizationMode: nvmlGpuVirtualizationMode_t {
        None = NVML_GPU_VIRTUALIZATION_MODE_NONE "bare metal",
        /// This is a virtual machine that has the whole GPU.
        PassThrough = NVML_GPU_VIRTUALIZATION_MODE_PASSTHROUGH "pass-through",
        Vgpu = NVML_GPU_VIRTUALIZATION_MODE_VGPU "vGPU guest",
        HostVgpu = NVML_GPU_VIRTUALIZATION_MODE_HOST_VGPU "vGPU host",
        HostVsga = NVML_GPU_VIRTUALIZATION_MODE_HOST_VSGA "vSGA host",
    }

    /// How a host shares a GPU.
    pub enum HostVgpuMode: nvmlHostVgpuMode_t {
        NonSriov = NVML_HOST_VGPU_MODE_NON_SRIOV "in software",
        Sriov = NVML_HOST_VGPU_MODE_SRIOV "SR-IOV",
    }

    /// A vGPU feature of the driver.
    pub enum DriverCapability: nvmlVgpuDriverCapability_t {
        HeterogeneousMultiVgpu = NVML_VGPU_DRIVER_CAP_HETEROGENEOUS_MULTI_VGPU
            "unlike vGPUs in one guest",
        WarmUpdate = NVML_VGPU_DRIVER_CAP_WARM_UPDATE "updates while guests run",
    }

    /// A vGPU feature of a GPU.
    pub enum DeviceCapability: nvmlDeviceVgpuCapability_t {
        FractionalMultiVgpu = NVML_DEVICE_VGPU_CAP_FRACTIONAL_MULTI_VGPU
            "several partial vGPUs in one guest",
        HeterogeneousProfiles = NVML_DEVICE_VGPU_CAP_HETEROGENEOUS_TIMESLICE_PROFILES
            "vGPUs of different types together",
        HeterogeneousSizes = NVML_DEVICE_VGPU_CAP_HETEROGENEOUS_TIMESLICE_SIZES
            "vGPUs of different sizes together",
        /// In megabytes a second.
        ReadBandwidth = NVML_DEVICE_VGPU_CAP_READ_DEVICE_BUFFER_BW "speed of saving a vGPU",
        /// In megabytes a second.
        WriteBandwidth = NVML_DEVICE_VGPU_CAP_WRITE_DEVICE_BUFFER_BW "speed of restoring a vGPU",
        Streaming = NVML_DEVICE_VGPU_CAP_DEVICE_STREAMING "streamed migration",
        MiniQuarterGpu = NVML_DEVICE_VGPU_CAP_MINI_QUARTER_GPU "mini-quarter types",
        ComputeMediaEngineGpu = NVML_DEVICE_VGPU_CAP_COMPUTE_MEDIA_ENGINE_GPU
            "compute types with media engines",
        WarmUpdate = NVML_DEVICE_VGPU_CAP_WARM_UPDATE "updates while guests run",
        HomogeneousPlacements = NVML_DEVICE_VGPU_CAP_HOMOGENEOUS_PLACEMENTS
            "placements for vGPUs of one size",
        MigTimeslicingSupported = NVML_DEVICE_VGPU_CAP_MIG_TIMESLICING_SUPPORTED
            "several vGPUs in one MIG instance",
        MigTimeslicingEnabled = NVML_DEVICE_VGPU_CAP_MIG_TIMESLICING_ENABLED
            "reporting of several vGPUs in one MIG instance",
        UvmStun = NVML_DEVICE_VGPU_CAP_UVM_STUN "pausing of unified memory",
    }
}
