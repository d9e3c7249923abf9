//! A GPU's membership of a fabric of NVSwitches.

use crate::prelude::*;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    unsafe impl Device {
        /// Whether this GPU has joined a fabric, which GPUs it can reach, and how well.
        fn fabric_info(&self) -> FabricInfo
            = get nvmlDeviceGetGpuFabricInfo_v5(self)
            or get nvmlDeviceGetGpuFabricInfo_v4(self)
            or get nvmlDeviceGetGpuFabricInfoV(self)
            or cast nvmlDeviceGetGpuFabricInfoV(self) with nvmlGpuFabricInfo_v2_t {}
            or get nvmlDeviceGetGpuFabricInfo(self);
    }
}

records! {
    /// A GPU's membership of a fabric. A field is `None` if the driver is too old to have it.
    pub struct FabricInfo {
        /// The cluster that it belongs to.
        cluster_uuid: [u8; 16],
        /// How far it has come in joining.
        state: FabricState,
        /// How joining ended, once it has.
        status: Option<Status>,
        /// Its cliques. GPUs that share a cluster and a clique can reach each other.
        cliques: Vec<Clique>,
        /// Each aspect of its health.
        health: Option<FabricHealth>,
        /// Its health in one word.
        health_summary: Option<HealthSummary>,
        /// What the fabric has enabled for it.
        capabilities: Option<FabricCapabilities>,
    }

    /// A group of GPUs that can reach each other in one way.
    pub struct Clique from raw: nvmlGpuFabricClique_v1_t {
        /// The way.
        kind: CliqueKind = raw.type_,
        /// The number that the fabric manager gave the group.
        id: u32 = raw.id,
    }

    /// The health of a GPU's place in a fabric. `None` is what the driver cannot tell.
    pub struct FabricHealth from mask: u32 {
        /// It has less bandwidth than it should.
        is_bandwidth_degraded: Option<bool> = truth(
            mask >> NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_DEGRADED_BW
        ),
        /// Its routes are being repaired.
        is_recovering_routes: Option<bool> = truth(
            mask >> NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_RECOVERY
        ),
        /// Its routes are broken.
        is_route_unhealthy: Option<bool> = truth(
            mask >> NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY
        ),
        /// It is recovering from an access that timed out.
        is_recovering_from_timeout: Option<bool> = truth(
            mask >> NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ACCESS_TIMEOUT_RECOVERY
        ),
        /// What is set up wrongly.
        misconfiguration: Misconfiguration
            = mask >> NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION
                & NVML_GPU_FABRIC_HEALTH_MASK_WIDTH_INCORRECT_CONFIGURATION,
        /// It belongs to a partition.
        has_partition: Option<bool> = truth(
            mask >> NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_PARTITION_ASSIGNED
        ),
        /// The global fabric manager is in touch.
        is_manager_connected: Option<bool> = truth(
            mask >> NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_GFM_STATE
        ),
        /// How much of the fabric it can use.
        access_capacity: AccessCapacity
            = mask >> NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ACCESS_CAPACITY
                & NVML_GPU_FABRIC_HEALTH_MASK_WIDTH_ACCESS_CAPACITY,
        /// The whole mask, with any parts that are newer than this crate.
        bits: u32 = mask,
    }
}

/// Reads the lowest two bits. Every yes-or-no part of the mask has the same codes.
fn truth(bits: u32) -> Option<bool> {
    match bits & NVML_GPU_FABRIC_HEALTH_MASK_WIDTH_DEGRADED_BW {
        NVML_GPU_FABRIC_HEALTH_MASK_DEGRADED_BW_TRUE => Some(true),
        NVML_GPU_FABRIC_HEALTH_MASK_DEGRADED_BW_FALSE => Some(false),
        _ => None,
    }
}

/// What every version of the struct has.
macro_rules! common {
    ($raw:ident, $cliques:expr) => {{
        let state = FabricState::from_raw($raw.state);
        FabricInfo {
            cluster_uuid: $raw.clusterUuid,
            state,
            status: (state == FabricState::Completed).then(|| $raw.status.0.into()),
            cliques: $cliques,
            health: None,
            health_summary: None,
            capabilities: None,
        }
    }};
}

/// The one clique of the older versions.
fn unicast(id: u32) -> Vec<Clique> {
    let kind = CliqueKind::UnicastPointer;
    vec![Clique { kind, id }]
}

from_raw! {
    |raw: nvmlGpuFabricInfo_t| -> FabricInfo { common!(raw, unicast(raw.cliqueId)) }
    |raw: nvmlGpuFabricInfo_v2_t| -> FabricInfo {
        Self {
            health: Some(FromRaw::from_raw(raw.healthMask)),
            ..common!(raw, unicast(raw.cliqueId))
        }
    }
    |raw: nvmlGpuFabricInfo_v3_t| -> FabricInfo {
        Self {
            health: Some(FromRaw::from_raw(raw.healthMask)),
            health_summary: Some(FromRaw::from_raw(raw.healthSummary)),
            ..common!(raw, unicast(raw.cliqueId))
        }
    }
    |raw: nvmlGpuFabricInfo_v4_t| -> FabricInfo {
        Self {
            health: Some(FromRaw::from_raw(raw.healthMask)),
            health_summary: Some(FromRaw::from_raw(raw.healthSummary)),
            ..common!(raw, first(&raw.cliques, raw.numCliques))
        }
    }
    |raw: nvmlGpuFabricInfo_v5_t| -> FabricInfo {
        Self {
            health: Some(FromRaw::from_raw(raw.healthMask)),
            health_summary: Some(FromRaw::from_raw(raw.healthSummary)),
            capabilities: Some(FromRaw::from_raw(raw.fabricCaps)),
            ..common!(raw, first(&raw.cliques, raw.numCliques))
        }
    }
}

flags! {
    /// What a fabric has enabled for a GPU.
    pub struct FabricCapabilities: u64 {
        /// It can send to itself.
        UNICAST_LOOPBACK = NVML_GPU_FABRIC_CAP_UC_LOOPBACK_ENABLED;
    }
}

enums! {
    /// How far a GPU has come in joining a fabric.
    pub enum FabricState: u32 {
        NotSupported = NVML_GPU_FABRIC_STATE_NOT_SUPPORTED "no fabric",
        NotStarted = NVML_GPU_FABRIC_STATE_NOT_STARTED "not started",
        InProgress = NVML_GPU_FABRIC_STATE_IN_PROGRESS "in progress",
        Completed = NVML_GPU_FABRIC_STATE_COMPLETED "completed",
    }

    /// A way for GPUs to reach each other.
    pub enum CliqueKind: u32 {
        UnicastPointer = NVML_GPU_FABRIC_CLIQUE_TYPE_UNICAST_POINTER "unicast, by pointer",
        MulticastPointer = NVML_GPU_FABRIC_CLIQUE_TYPE_MULTICAST_POINTER "multicast, by pointer",
        UnicastEndpoint = NVML_GPU_FABRIC_CLIQUE_TYPE_UNICAST_LOGICAL_ENDPOINT
            "unicast, by endpoint",
        MulticastEndpoint = NVML_GPU_FABRIC_CLIQUE_TYPE_MULTICAST_LOGICAL_ENDPOINT
            "multicast, by endpoint",
    }

    /// The health of a GPU's place in a fabric.
    pub enum HealthSummary: u32 {
        NotSupported = NVML_GPU_FABRIC_HEALTH_SUMMARY_NOT_SUPPORTED "not reported",
        Healthy = NVML_GPU_FABRIC_HEALTH_SUMMARY_HEALTHY "healthy",
        Unhealthy = NVML_GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY "unhealthy",
        LimitedCapacity = NVML_GPU_FABRIC_HEALTH_SUMMARY_LIMITED_CAPACITY "limited capacity",
    }

    /// How much of a fabric a GPU can use.
    pub enum AccessCapacity: u32 {
        NotSupported = NVML_GPU_FABRIC_HEALTH_MASK_ACCESS_CAPACITY_NOT_SUPPORTED "not reported",
        Full = NVML_GPU_FABRIC_HEALTH_MASK_ACCESS_CAPACITY_FULL "all",
        Limited = NVML_GPU_FABRIC_HEALTH_MASK_ACCESS_CAPACITY_LIMITED "a part",
        LinksDisabled = NVML_GPU_FABRIC_HEALTH_MASK_ACCESS_CAPACITY_LIMITED_ADMIN_DISABLED_LINKS
            "a part, as an administrator has turned links off",
    }

    /// What is set up wrongly in a fabric.
    pub enum Misconfiguration: u32 {
        NotSupported = NVML_GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_NOT_SUPPORTED
            "not reported",
        None = NVML_GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_NONE "nothing",
        SystemGuid = NVML_GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_INCORRECT_SYSGUID
            "the system's GUID",
        ChassisSerial = NVML_GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_INCORRECT_CHASSIS_SN
            "the chassis' serial number",
        NoPartition = NVML_GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_NO_PARTITION
            "there is no partition",
        TooFewLinks = NVML_GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_INSUFFICIENT_NVLINKS
            "there are too few links",
        Firmware = NVML_GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_INCOMPATIBLE_GPU_FW
            "the GPU's firmware",
        Location = NVML_GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_INVALID_LOCATION
            "the GPU's location",
        GpuState = NVML_GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_GPU_STATE_INVALID
            "the GPU's state",
        OutOfSync = NVML_GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_FABRIC_OUT_OF_SYNC
            "the fabric is out of step",
    }
}
