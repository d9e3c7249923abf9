//! The types of vGPU, and where they fit.

use crate::Resolution;
use crate::mig::GpuInstance;
use crate::prelude::*;

super::numbered! {
    /// A type of vGPU, such as "NVIDIA A40-8Q".
    VgpuType, vgpu_type_by_id
}

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    unsafe impl VgpuType {
        /// Its name.
        fn name(&self) -> String = sized_text nvmlVgpuTypeGetName(self);
        /// Its class, such as "Quadro" or "Compute".
        fn class_name(&self) -> String = sized_text nvmlVgpuTypeGetClass(self);
        /// The licences that can run it, as "NAME,VERSION", with semicolons between.
        fn license(&self) -> String = text nvmlVgpuTypeGetLicense(self);
        /// The PCI ids that a guest sees.
        fn pci_ids(&self) -> VgpuPciIds = pair nvmlVgpuTypeGetDeviceID(self);
        /// Its memory, in bytes.
        fn framebuffer_size(&self) -> u64 = get nvmlVgpuTypeGetFramebufferSize(self);
        /// The part of its memory that the driver keeps, in bytes.
        fn framebuffer_reservation(&self) -> u64 = get nvmlVgpuTypeGetFbReservation(self);
        /// The memory that the GSP keeps for it, in bytes.
        fn gsp_heap_size(&self) -> u64 = get nvmlVgpuTypeGetGspHeapSize(self);
        /// The size of its BAR1 window, in bytes.
        fn bar1_size(&self) -> u64 = get nvmlVgpuTypeGetBAR1Info(self);
        /// The number of displays that it can drive.
        fn num_display_heads(&self) -> u32 = get nvmlVgpuTypeGetNumDisplayHeads(self);
        /// The largest picture on one of those, which count from zero.
        fn resolution(&self, display: u32) -> Resolution
            = pair nvmlVgpuTypeGetResolution(self, display);
        /// The most frames a second that it draws.
        fn frame_rate_limit(&self) -> u32 = get nvmlVgpuTypeGetFrameRateLimit(self);
        /// Whether it has a feature or a restriction.
        fn has_capability(&self, capability: VgpuCapability) -> bool
            = get nvmlVgpuTypeGetCapabilities(self, capability);
        /// The profile of the MIG instance that backs it, if one does.
        fn gpu_instance_profile_id(&self) -> Option<u32>
            = get nvmlVgpuTypeGetGpuInstanceProfileId(self);
        /// How many of it one virtual machine can have.
        fn max_instances_per_vm(&self) -> u32 = get nvmlVgpuTypeGetMaxInstancesPerVm(self);
        /// How many of it one MIG instance can run.
        fn max_instances_per_gpu_instance(&self) -> u32
            = get nvmlVgpuTypeGetMaxInstancesPerGpuInstance()
            with nvmlVgpuTypeMaxInstance_t { vgpuTypeId: self }.maxInstancePerGI;
    }

    unsafe impl Device {
        /// How many vGPUs of a type this GPU can run.
        fn max_vgpu_instances(&self, vgpu_type: &VgpuType) -> u32
            = get nvmlVgpuTypeGetMaxInstances(self, vgpu_type);
    }
}

/// Lists placements through a function that takes either version of its struct. The first version
/// has no mode, and lists those of the heterogeneous one.
macro_rules! placements {
    ($device:ident, $function:ident, $vgpu_type:ident, $mode:expr) => {{
        let (api, handle, id) = ($device.api(), $device.handle(), $vgpu_type.id());
        let mut new = nvmlVgpuPlacementList_v2_t {
            mode: $mode.into(),
            ..Default::default()
        };
        let ids = embedded_list!(
            api,
            $function(handle, id),
            new {
                count,
                placementIds
            }
        );
        match ids.map(|ids| VgpuPlacements {
            size: new.placementSize,
            ids,
        }) {
            list if $mode != PlacementMode::Heterogeneous => list,
            list => list.or_older_struct(stringify!($function), || {
                let mut old = nvmlVgpuPlacementList_v1_t::default();
                let ids = embedded_list!(
                    api,
                    $function(handle, id),
                    old {
                        count,
                        placementIds
                    }
                )?;
                Ok(VgpuPlacements {
                    size: old.placementSize,
                    ids,
                })
            }),
        }
    }};
}

impl Device {
    /// Where a vGPU of a type could lie in an empty GPU.
    ///
    /// Calls `nvmlDeviceGetVgpuTypeSupportedPlacements`.
    #[doc(alias = "nvmlDeviceGetVgpuTypeSupportedPlacements")]
    pub fn supported_vgpu_placements(
        &self,
        vgpu_type: &VgpuType,
        mode: PlacementMode,
    ) -> Result<VgpuPlacements> {
        // SAFETY: the function fills in the struct, and up to its count of ids.
        unsafe {
            placements!(
                self,
                nvmlDeviceGetVgpuTypeSupportedPlacements,
                vgpu_type,
                mode
            )
        }
    }

    /// Where a vGPU of a type can be started now.
    ///
    /// Calls `nvmlDeviceGetVgpuTypeCreatablePlacements`.
    #[doc(alias = "nvmlDeviceGetVgpuTypeCreatablePlacements")]
    pub fn creatable_vgpu_placements(&self, vgpu_type: &VgpuType) -> Result<VgpuPlacements> {
        let mode = PlacementMode::Heterogeneous;
        // SAFETY: the function fills in the struct, and up to its count of ids.
        unsafe {
            placements!(
                self,
                nvmlDeviceGetVgpuTypeCreatablePlacements,
                vgpu_type,
                mode
            )
        }
    }
}

impl GpuInstance {
    /// Where in this instance a vGPU of a type can be started now.
    ///
    /// Calls `nvmlGpuInstanceGetVgpuTypeCreatablePlacements`.
    #[doc(alias = "nvmlGpuInstanceGetVgpuTypeCreatablePlacements")]
    pub fn creatable_vgpu_placements(&self, vgpu_type: &VgpuType) -> Result<VgpuPlacements> {
        let this = self.pin()?;
        let mut query = nvmlVgpuCreatablePlacementInfo_t {
            vgpuTypeId: vgpu_type.id(),
            ..Default::default()
        };
        // SAFETY: the function fills in the struct, and up to its count of ids.
        let ids = unsafe {
            embedded_list!(
                self.nvml().api(),
                nvmlGpuInstanceGetVgpuTypeCreatablePlacements(this.get()),
                query {
                    count,
                    placementIds
                }
            )
        }?;
        let size = query.placementSize;
        Ok(VgpuPlacements { size, ids })
    }
}

records! {
    /// The PCI ids of a type of vGPU.
    pub struct VgpuPciIds from (device, subsystem): (u64, u64) {
        /// The device id, above the 16 bits of the vendor id.
        device_id: u64 = device,
        /// The subsystem's ids, laid out in the same way.
        subsystem_id: u64 = subsystem,
    }

    /// The places where a vGPU can lie.
    pub struct VgpuPlacements {
        /// The number of slots that it takes.
        size: u32,
        /// The id of each place.
        ids: Vec<u32>,
    }
}

from_raw! { |raw: nvmlVgpuTypeBar1Info_t| -> u64 { mebibytes(raw.bar1Size) } }

enums! {
    /// Whether the vGPUs of a GPU may differ in size.
    pub enum PlacementMode: u32 {
        Heterogeneous = NVML_VGPU_PGPU_HETEROGENEOUS_MODE "mixed sizes",
        Homogeneous = NVML_VGPU_PGPU_HOMOGENEOUS_MODE "one size",
    }

    /// A feature or a restriction of a type of vGPU.
    pub enum VgpuCapability: nvmlVgpuCapability_t {
        NvLinkP2p = NVML_VGPU_CAP_NVLINK_P2P "reaches other GPUs over NVLink",
        GpuDirect = NVML_VGPU_CAP_GPUDIRECT "GPUDirect",
        MultiVgpuExclusive = NVML_VGPU_CAP_MULTI_VGPU_EXCLUSIVE "shares no guest with another type",
        ExclusiveType = NVML_VGPU_CAP_EXCLUSIVE_TYPE "shares no GPU with another type",
        ExclusiveSize = NVML_VGPU_CAP_EXCLUSIVE_SIZE "shares no GPU with another size",
    }
}
