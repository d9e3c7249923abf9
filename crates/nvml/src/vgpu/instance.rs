//! A running vGPU.

use super::{LicenseInfo, VgpuType};
use crate::prelude::*;
use crate::{AccountingStats, EncoderSession, FbcSession, SessionStats};

super::numbered! {
    /// A running vGPU. Once its machine stops, its methods fail with [`Status::NotFound`].
    VgpuInstance, vgpu_instance_by_id
}

controllable!(VgpuInstance, "this vGPU");

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    unsafe impl VgpuInstance {
        /// Its type.
        fn vgpu_type(&self) -> VgpuType = handle nvmlVgpuInstanceGetType(self);
        /// Its UUID.
        fn uuid(&self) -> String = text nvmlVgpuInstanceGetUUID(self);
        /// The UUID of its mediated device, under KVM.
        fn mdev_uuid(&self) -> String = text nvmlVgpuInstanceGetMdevUUID(self);
        /// Its PCI address inside the guest, which is all zeros until the guest's driver loads.
        fn guest_pci_bus_id(&self) -> String = sized_text nvmlVgpuInstanceGetGpuPciId(self);
        /// The version of the guest's driver, or "Not Available" until that loads.
        fn vm_driver_version(&self) -> String = text nvmlVgpuInstanceGetVmDriverVersion(self);
        /// The id of the MIG instance that backs it, if one does.
        fn gpu_instance_id(&self) -> Option<u32> = get nvmlVgpuInstanceGetGpuInstanceId(self);
        /// Where it lies in its GPU, if that runs vGPUs of different sizes.
        fn placement_id(&self) -> Option<u32> = get nvmlVgpuInstanceGetPlacementId(self);
        /// The memory that the guest is using, in bytes.
        fn framebuffer_usage(&self) -> u64 = get nvmlVgpuInstanceGetFbUsage(self);
        /// The size of its state apart from that memory, in bytes.
        fn runtime_state_size(&self) -> u64 = get nvmlVgpuInstanceGetRuntimeStateSize(self).size;
        /// The most frames a second that it draws.
        fn frame_rate_limit(&self) -> u32 = get nvmlVgpuInstanceGetFrameRateLimit(self);
        /// Whether its memory errors are detected and corrected.
        fn is_ecc_enabled(&self) -> bool = get nvmlVgpuInstanceGetEccMode(self);
        /// The state of its licence.
        fn license_info(&self) -> LicenseInfo = get nvmlVgpuInstanceGetLicenseInfo_v2(self);

        /// The share of the video encoder that it may use.
        fn encoder_capacity(&self) -> Percent = get nvmlVgpuInstanceGetEncoderCapacity(self);
        /// Its encoder sessions, summed up.
        fn encoder_stats(&self) -> SessionStats = triple nvmlVgpuInstanceGetEncoderStats(self);
        /// Each of its encoder sessions.
        fn encoder_sessions(&self) -> Vec<EncoderSession>
            = list nvmlVgpuInstanceGetEncoderSessions(self);
        /// Its capture sessions, summed up.
        fn fbc_stats(&self) -> SessionStats = get nvmlVgpuInstanceGetFBCStats(self);
        /// Each of its capture sessions.
        fn fbc_sessions(&self) -> Vec<FbcSession> = list nvmlVgpuInstanceGetFBCSessions(self);

        /// Whether the driver keeps totals for the guest's processes.
        fn is_accounting_enabled(&self) -> bool = get nvmlVgpuInstanceGetAccountingMode(self);
        /// The guest's processes that it has totals for.
        fn accounting_pids(&self) -> Vec<u32> = list nvmlVgpuInstanceGetAccountingPids(self);
        /// The totals of one of them.
        fn accounting_stats_for(&self, pid: u32) -> AccountingStats
            = get nvmlVgpuInstanceGetAccountingStats(self, pid);
    }

    unsafe impl Control<'_, VgpuInstance> {
        /// Sets the share of the video encoder that it may use.
        fn set_encoder_capacity(&self, capacity: Percent)
            = run nvmlVgpuInstanceSetEncoderCapacity(self.0, capacity),
            after ensure::percentage("encoder capacity", capacity);
        /// Forgets the totals of the guest's processes that have ended.
        fn clear_accounting_pids(&self) = run nvmlVgpuInstanceClearAccountingPids(self.0);
    }
}

impl VgpuInstance {
    /// The virtual machine that it belongs to.
    ///
    /// Calls `nvmlVgpuInstanceGetVmID`.
    #[doc(alias = "nvmlVgpuInstanceGetVmID")]
    pub fn vm_id(&self) -> Result<VmId> {
        let (api, mut kind) = (self.nvml.api(), nvmlVgpuVmIdType_t::default());
        // SAFETY: the function writes a string of up to that size, and one type.
        let id = shape::text(|to, size| unsafe {
            call!(api, nvmlVgpuInstanceGetVmID(self.id, to, size, &mut kind))
        })?;
        let kind = FromRaw::from_raw(kind);
        Ok(VmId { id, kind })
    }
}

from_raw! {
    |raw: nvmlVgpuPlacementId_t| -> Option<u32> {
        Some(raw.placementId).filter(|&id| id != NVML_INVALID_VGPU_PLACEMENT_ID)
    }
}

records! {
    /// The hypervisor's name for a virtual machine.
    pub struct VmId {
        /// The name.
        id: String,
        /// What kind of name it is.
        kind: VmIdKind,
    }
}

enums! {
    /// A way to name a virtual machine.
    pub enum VmIdKind: nvmlVgpuVmIdType_t {
        DomainId = NVML_VGPU_VM_ID_DOMAIN_ID "domain id",
        Uuid = NVML_VGPU_VM_ID_UUID "UUID",
    }
}
