//! One link.

use crate::prelude::*;
use crate::{FieldId, FieldValue, OptionalExt, PciInfo};

/// One of a GPU's NVLinks.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct NvLink {
    device: Device,
    index: u32,
}

controllable!(NvLink, "this link");

impl Device {
    /// The link of this number, which counts from zero. Only its queries tell whether it exists.
    #[doc(alias = "link_wrapper_for")]
    pub fn nvlink(&self, index: u32) -> NvLink {
        let device = self.clone();
        NvLink { device, index }
    }

    /// Each link that this GPU has, connected or not. Most consumer cards have none.
    ///
    /// Calls `nvmlDeviceGetFieldValues`.
    #[doc(alias = "nvmlDeviceGetFieldValues")]
    pub fn nvlinks(&self) -> Result<Vec<NvLink>> {
        let count = self.field_count(FieldId::NVLINK_LINK_COUNT).optional()?;
        let count = count.unwrap_or(0).try_into().unwrap_or(u32::MAX);
        let count = shape::plausible(crate::device::fields::FUNCTION, count)?;
        Ok((0..count).map(|index| self.nvlink(index)).collect())
    }
}

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    unsafe impl NvLink {
        /// Whether the link is up.
        fn is_active(&self) -> bool = get nvmlDeviceGetNvLinkState(&self.device, self.index);
        /// The generation of the link.
        fn version(&self) -> NvLinkVersion
            = get nvmlDeviceGetNvLinkVersion(&self.device, self.index);
        /// Whether the link can do `capability`.
        fn has_capability(&self, capability: NvLinkCapability) -> bool
            = get nvmlDeviceGetNvLinkCapability(&self.device, self.index, capability);
        /// What is at the far end.
        fn remote_device_type(&self) -> RemoteDeviceType
            = get nvmlDeviceGetNvLinkRemoteDeviceType(&self.device, self.index);
        /// The number of errors of one kind. From Blackwell on, they are in fields instead.
        fn error_counter(&self, counter: ErrorCounter) -> u64
            = get nvmlDeviceGetNvLinkErrorCounter(&self.device, self.index, counter);
    }

    unsafe impl Control<'_, NvLink> {
        /// Sets the link's error counters back to zero.
        fn reset_error_counters(&self)
            = run nvmlDeviceResetNvLinkErrorCounters(&self.0.device, self.0.index);
    }
}

impl NvLink {
    /// The GPU at the near end.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The link's number on that GPU.
    pub fn index(&self) -> u32 {
        self.index
    }

    /// Where the far end is on the PCI bus.
    ///
    /// Calls `nvmlDeviceGetNvLinkRemotePciInfo_v2`.
    #[doc(alias = "nvmlDeviceGetNvLinkRemotePciInfo_v2")]
    pub fn remote_pci_info(&self) -> Result<PciInfo> {
        let (api, handle) = (self.device.api(), self.device.handle());
        // SAFETY: the function writes one struct.
        let info = shape::get(|to| unsafe {
            call!(
                api,
                nvmlDeviceGetNvLinkRemotePciInfo_v2(handle, self.index, to)
            )
        })?;
        // The driver leaves that field undefined.
        Ok(PciInfo {
            pci_sub_system_id: None,
            ..info
        })
    }

    /// The GPU at the far end, or `None` if the link leads to something else, such as a switch.
    pub fn remote_device(&self) -> Result<Option<Device>> {
        if self.remote_device_type()? != RemoteDeviceType::Gpu {
            return Ok(None);
        }
        let bus_id = self.remote_pci_info()?.bus_id;
        self.nvml().device_by_pci_bus_id(bus_id).map(Some)
    }

    /// Reads one of the `NVLINK` fields for this link.
    pub fn field_value(&self, id: FieldId) -> Result<FieldValue> {
        self.device.field_value(id.scoped(self.index))
    }

    /// The last few seconds of a counter, which the GPU samples every 100 ms. Rubin and later.
    ///
    /// Calls `nvmlDeviceGetNvLinkTelemetrySamples_v1`.
    #[doc(alias = "nvmlDeviceGetNvLinkTelemetrySamples_v1")]
    pub fn telemetry(&self, counter: TelemetryCounter) -> Result<Vec<u64>> {
        let function = "nvmlDeviceGetNvLinkTelemetrySamples_v1";
        let (api, handle) = (self.device.api(), self.device.handle());
        shape::probed_list(function, |count, to| {
            let mut request = nvmlNvlinkTelemetrySample_v1_t {
                linkId: self.index,
                sampleType: counter.into(),
                sampleCount: *count,
                samples: to,
                ..Default::default()
            };
            let mut batch = nvmlNvlinkTelemetrySamples_v1_t {
                telemetryCount: 1,
                telemetrySamples: &mut request,
            };
            // SAFETY: the function fills in the one request, and up to its count of samples.
            unsafe {
                call!(
                    api,
                    nvmlDeviceGetNvLinkTelemetrySamples_v1(handle, &mut batch)
                )
            }?;
            *count = request.sampleCount;
            check(function, request.nvmlReturn)
        })
    }

    fn nvml(&self) -> &Nvml {
        self.device.nvml()
    }
}

enums! {
    /// A generation of NVLink.
    pub enum NvLinkVersion: nvmlNvlinkVersion_t {
        Invalid = NVML_NVLINK_VERSION_INVALID "invalid",
        V1_0 = NVML_NVLINK_VERSION_1_0 "1.0",
        V2_0 = NVML_NVLINK_VERSION_2_0 "2.0",
        V2_2 = NVML_NVLINK_VERSION_2_2 "2.2",
        V3_0 = NVML_NVLINK_VERSION_3_0 "3.0",
        V3_1 = NVML_NVLINK_VERSION_3_1 "3.1",
        V4_0 = NVML_NVLINK_VERSION_4_0 "4.0",
        V5_0 = NVML_NVLINK_VERSION_5_0 "5.0",
        V6_0 = NVML_NVLINK_VERSION_6_0 "6.0",
    }

    /// Something that a link may be able to do.
    pub enum NvLinkCapability: nvmlNvLinkCapability_t {
        P2p = NVML_NVLINK_CAP_P2P_SUPPORTED "reach another GPU's memory",
        SystemMemory = NVML_NVLINK_CAP_SYSMEM_ACCESS "reach the host's memory",
        P2pAtomics = NVML_NVLINK_CAP_P2P_ATOMICS "atomics on another GPU",
        SystemMemoryAtomics = NVML_NVLINK_CAP_SYSMEM_ATOMICS "atomics on the host",
        SliBridge = NVML_NVLINK_CAP_SLI_BRIDGE "SLI",
        Valid = NVML_NVLINK_CAP_VALID "exist on this GPU",
    }

    /// What is at the far end of a link.
    pub enum RemoteDeviceType: nvmlIntNvLinkDeviceType_t {
        Gpu = NVML_NVLINK_DEVICE_TYPE_GPU "GPU",
        IbmNpu = NVML_NVLINK_DEVICE_TYPE_IBMNPU "POWER CPU",
        Switch = NVML_NVLINK_DEVICE_TYPE_SWITCH "switch",
        Unknown = NVML_NVLINK_DEVICE_TYPE_UNKNOWN "unknown",
    }

    /// A kind of error on a link.
    pub enum ErrorCounter: nvmlNvLinkErrorCounter_t {
        Replay = NVML_NVLINK_ERROR_DL_REPLAY "resends",
        Recovery = NVML_NVLINK_ERROR_DL_RECOVERY "recoveries",
        CrcFlit = NVML_NVLINK_ERROR_DL_CRC_FLIT "bad checksums in flow control",
        CrcData = NVML_NVLINK_ERROR_DL_CRC_DATA "bad checksums in data",
        EccData = NVML_NVLINK_ERROR_DL_ECC_DATA "ECC errors in data",
    }

    /// A counter that a link keeps a history of. Both count flits, overhead included.
    pub enum TelemetryCounter: nvmlNvlinkTelemetrySampleType_t {
        Sent = NVML_NVLINK_TELEMETRY_SAMPLE_TYPE_THROUGHPUT_RAW_TX "sent",
        Received = NVML_NVLINK_TELEMETRY_SAMPLE_TYPE_THROUGHPUT_RAW_RX "received",
    }
}
