//! What a signature does not reveal: each function's buffer protocol.
//!
//! With no rule, a value is an input, a `const` pointer is an input, any other pointer is one
//! output, and a `char *` is text whose size follows it. A function whose name is no question is a
//! change, and all its arguments are inputs.

use std::ffi::c_char;

use nvml::raw::sys::*;

use self::Code::*;
use self::Convention::*;
use self::Rule::*;
use super::layout::{Reflect, Type, structs};

/// The longest list for a function that is not told how much room there is. The safe crate always
/// has this much, whatever other answers have led it to expect.
pub(super) const MOST_UNBOUNDED: usize = 64;

/// How a function learns the size of a caller's array, and what it does with too small a one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Convention {
    /// It fails, and says how many entries there are.
    Counted,
    /// As `Counted`, but with no array or no room it succeeds.
    Probed,
    /// It fills what fits, and succeeds.
    Truncating,
    /// It is not told the size, and writes every entry.
    Unbounded,
    /// It fills the array with words of a mask.
    Mask,
    /// The size is in bytes, and it fills the array with "unknown".
    States,
    /// The size is in bytes, and the one struct runs on past its end.
    Blob,
    /// It fails unless the string and its NUL fit.
    Text,
    /// It cuts the string short.
    CutText,
    /// It is not told the size, and takes it to be this.
    FixedText(usize),
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Rule {
    /// These fields of its struct are inputs.
    Inputs(&'static str),
    /// These are outputs of a change.
    Outputs(&'static str),
    /// These do not choose the answer, and are no part of it.
    Ignores(&'static str),
    /// The name of its count, and those of its arrays.
    Array(Convention, &'static str, &'static str),
    /// The entries have a `timeStamp`, and it lists only those after `lastSeenTimeStamp`. A capture
    /// holds their ages in its place.
    History,
    /// It takes any of these versions of its struct, oldest first, and each has its own answer.
    Versions(&'static [&'static Type]),
    /// It gives the answers of another function.
    SameAs(&'static str),
    /// The status for what was not recorded, in place of "not supported".
    Otherwise(nvmlReturn_t),
    /// It has code of its own, and changes no GPU unless it has the rule `Changes`.
    Special(Code),
    Changes,
    /// Its answers are those of a GPU if the flag is set, with this many numbers as inputs.
    Stores(bool, usize, &'static Type),
    /// A capture does not ask it: it is secret or slow, or its inputs have no end.
    Unrecorded,
    /// Its answers hold the machine together, so they are never invented.
    Structural,
}

/// Which code a special function has.
#[derive(Debug, Clone, Copy)]
#[rustfmt::skip]
pub(super) enum Code {
    Init, Shutdown, FindByText, FindByUuid, FindByBus, Energy, FieldValues, ClearFieldValues,
    DrainState, SetDrainState, Telemetry, PrmCounters, EventsCreate, Free, EventsRegister,
    EventsRegisterSystem, EventsRegisterOperational, EventsWait, EventsWaitExtended,
    EventsWaitSystem, EventsContextCount, EventsContextInfo, EventsContextData, EventsContextXid,
    EventsErrorRecords, GpmAllocate, GpmSample, GpmMetrics, MigSetMode, MigCreate, MigDestroy,
}

/// The stored answer for one GPM metric.
#[repr(C)]
pub(super) struct GpmAnswer {
    pub(super) value: f64,
    pub(super) unit: [c_char; 32],
}

structs! { struct GpmAnswer { value: f64, unit: [c_char; 32], } }

const PROCESSES: Rule = Array(Counted, "infoCount", "infos");
const NOT_FOUND: Rule = Otherwise(NVML_ERROR_NOT_FOUND);
const NO_SUCH_INDEX: Rule = Otherwise(NVML_ERROR_INVALID_ARGUMENT);
const GPU_PROFILES: Rule = Versions(&[
    nvmlGpuInstanceProfileInfo_v2_t::TYPE,
    nvmlGpuInstanceProfileInfo_v3_t::TYPE,
]);

/// A row is some functions, less their `nvml`, and rules that they share.
#[rustfmt::skip]
pub(super) const RULES: &[(&str, &[Rule])] = &[
    ("Init Init_v2 InitWithFlags", &[Special(Init)]),
    ("Shutdown", &[Special(Shutdown)]),
    ("ErrorString", &[Unrecorded]),
    ("DeviceGetHandleByUUID DeviceGetHandleBySerial", &[Special(FindByText)]),
    ("DeviceGetHandleByUUIDV", &[Special(FindByUuid)]),
    ("DeviceGetHandleByPciBusId DeviceGetHandleByPciBusId_v2", &[Special(FindByBus)]),
    ("DeviceGetHandleByIndex_v2", &[NO_SUCH_INDEX, Structural]),
    ("DeviceGetCount_v2 SystemGetDriverVersion DeviceGetUUID DeviceGetPciInfo_v3", &[Structural]),
    ("SystemGetProcessName", &[Array(CutText, "length", "name"), NOT_FOUND]),
    ("SystemGetDriverBranch", &[Ignores("length")]),
    ("DeviceGetGspFirmwareVersion",
        &[Array(FixedText(NVML_GSP_FIRMWARE_VERSION_BUF_SIZE as usize), "", "version")]),
    ("DeviceGetPlatformInfo",
        &[Versions(&[nvmlPlatformInfo_v1_t::TYPE, nvmlPlatformInfo_v2_t::TYPE])]),
    ("DeviceValidateInforom DevicePerfMetricsGetSamples_v1", &[Unrecorded]),
    ("SystemGetHicVersion", &[Array(Counted, "hwbcCount", "hwbcEntries")]),
    ("UnitGetDevices", &[Array(Counted, "deviceCount", "devices")]),

    ("DeviceGetCount", &[SameAs("DeviceGetCount_v2")]),
    ("DeviceGetHandleByIndex", &[SameAs("DeviceGetHandleByIndex_v2")]),
    ("DeviceGetPciInfo DeviceGetPciInfo_v2", &[SameAs("DeviceGetPciInfo_v3")]),
    ("DeviceGetAttributes", &[SameAs("DeviceGetAttributes_v2")]),
    ("DeviceGetNvLinkRemotePciInfo", &[SameAs("DeviceGetNvLinkRemotePciInfo_v2")]),
    ("DeviceGetGridLicensableFeatures DeviceGetGridLicensableFeatures_v2 \
      DeviceGetGridLicensableFeatures_v3", &[SameAs("DeviceGetGridLicensableFeatures_v4")]),
    ("VgpuInstanceGetLicenseInfo", &[SameAs("VgpuInstanceGetLicenseInfo_v2")]),
    ("ComputeInstanceGetInfo", &[SameAs("ComputeInstanceGetInfo_v2")]),
    ("DeviceGetGpuInstancePossiblePlacements",
        &[SameAs("DeviceGetGpuInstancePossiblePlacements_v2")]),
    ("DeviceGetCurrentClocksThrottleReasons", &[SameAs("DeviceGetCurrentClocksEventReasons")]),

    ("DeviceGetTemperatureV", &[Inputs("sensorType")]),
    ("DeviceGetFanSpeedRPM", &[Inputs("fan")]),
    ("DeviceGetCoolerInfo", &[Inputs("index")]),
    ("DeviceGetClockOffsets", &[Inputs("type pstate")]),
    ("DeviceSetClockOffsets", &[Ignores("minClockOffsetMHz maxClockOffsetMHz")]),
    ("DeviceGetPowerMizerMode_v1", &[Ignores("mode")]),
    ("DeviceSetPowerMizerMode_v1", &[Ignores("currentMode supportedPowerMizerModes")]),
    ("DeviceGetSupportedMemoryClocks DeviceGetSupportedGraphicsClocks",
        &[Array(Counted, "count", "clocksMHz")]),
    ("DeviceGetSupportedPerformanceStates", &[Array(States, "size", "pstates")]),
    ("DeviceGetTotalEnergyConsumption",
        &[Special(Energy), Stores(true, 0, u64::TYPE), Structural]),
    ("DeviceGetSamples", &[Array(Truncating, "sampleCount", "samples"), History]),
    ("DeviceGetFieldValues",
        &[Special(FieldValues), Stores(true, 2, nvmlFieldValue_t::TYPE), Structural]),
    ("DeviceClearFieldValues", &[Special(ClearFieldValues), Changes]),

    ("DeviceGetMemoryLimits_v1", &[Inputs("nameSpace"), Unrecorded]),
    ("DeviceGetRetiredPages", &[Array(Counted, "pageCount", "addresses")]),
    ("DeviceGetRetiredPages_v2", &[Array(Counted, "pageCount", "addresses timestamps")]),
    ("DeviceGetSramUniqueUncorrectedEccErrorCounts", &[Array(Probed, "entryCount", "entries")]),

    ("DeviceGetComputeRunningProcesses DeviceGetComputeRunningProcesses_v3",
        &[PROCESSES, SameAs("DeviceGetComputeRunningProcesses_v2")]),
    ("DeviceGetGraphicsRunningProcesses DeviceGetGraphicsRunningProcesses_v3",
        &[PROCESSES, SameAs("DeviceGetGraphicsRunningProcesses_v2")]),
    ("DeviceGetMPSComputeRunningProcesses DeviceGetMPSComputeRunningProcesses_v3",
        &[PROCESSES, SameAs("DeviceGetMPSComputeRunningProcesses_v2")]),
    ("DeviceGetComputeRunningProcesses_v2 DeviceGetGraphicsRunningProcesses_v2 \
      DeviceGetMPSComputeRunningProcesses_v2", &[PROCESSES]),
    ("DeviceGetRunningProcessDetailList",
        &[Inputs("mode"), Array(Counted, "numProcArrayEntries", "procArray")]),
    ("DeviceGetProcessUtilization",
        &[Array(Counted, "processSamplesCount", "utilization"), History]),
    ("DeviceGetProcessesUtilizationInfo",
        &[Array(Counted, "processSamplesCount", "procUtilArray"), History]),
    ("DeviceGetAccountingPids VgpuInstanceGetAccountingPids", &[Array(Counted, "count", "pids")]),
    ("DeviceGetAccountingStats_v2", &[Inputs("pid")]),
    ("DeviceGetEncoderSessions", &[Array(Probed, "sessionCount", "sessionInfos")]),
    ("DeviceGetFBCSessions VgpuInstanceGetFBCSessions VgpuInstanceGetEncoderSessions",
        &[Array(Probed, "sessionCount", "sessionInfo")]),

    ("DeviceGetCpuAffinity DeviceGetCpuAffinityWithinScope",
        &[Array(Mask, "cpuSetSize", "cpuSet")]),
    ("DeviceGetMemoryAffinity", &[Array(Mask, "nodeSetSize", "nodeSet")]),
    ("SystemGetTopologyGpuSet DeviceGetTopologyNearestGpus",
        &[Array(Probed, "count", "deviceArray")]),
    ("DeviceQueryDrainState",
        &[Special(DrainState), Stores(true, 0, nvmlEnableState_t::TYPE)]),
    ("DeviceModifyDrainState", &[Special(SetDrainState), Changes]),
    ("DeviceModifyDrainState DeviceRemoveGpu DeviceRemoveGpu_v2 DeviceDiscoverGpus",
        &[Ignores("busIdLegacy pciDeviceId pciSubSystemId busId")]),

    ("DeviceGetNvLinkInfo", &[Versions(&[nvmlNvLinkInfo_v1_t::TYPE, nvmlNvLinkInfo_v2_t::TYPE])]),
    ("DeviceGetGpuFabricInfoV",
        &[Versions(&[nvmlGpuFabricInfo_v2_t::TYPE, nvmlGpuFabricInfo_v3_t::TYPE])]),
    ("DeviceSetNvlinkBwModeAsync_v1", &[Outputs("asyncPollTimeoutMs")]),
    ("DeviceLockNvlinkRemapTable_v1", &[Outputs("bRemapTableLocked bRemapTableLockDisabled")]),
    ("DeviceGetNvlinkNvlePrivateInfo_v1 DeviceGetNvlinkRemapTableInfo_v1", &[Unrecorded]),
    ("DeviceGetNvLinkTelemetrySamples_v1",
        &[Special(Telemetry), Stores(true, 2, <[u64; 32]>::TYPE)]),
    ("DeviceReadPRMCounters_v1",
        &[Special(PrmCounters), Stores(true, 2, nvmlPRMCounterValue_v1_t::TYPE)]),
    ("DeviceReadWritePRM_v1", &[Outputs("status")]),

    ("DeviceGetConfComputeGpuAttestationReport", &[Ignores("nonce"), Unrecorded]),
    ("DeviceGetConfComputeGpuCertificate", &[Unrecorded]),

    ("EventSetCreate SystemEventSetCreate", &[Special(EventsCreate)]),
    ("EventSetFree SystemEventSetFree GpmSampleFree", &[Special(Free)]),
    ("DeviceRegisterEvents", &[Special(EventsRegister)]),
    ("SystemRegisterEvents", &[Special(EventsRegisterSystem)]),
    ("EventSetRegisterGpuOperationalEvents_v1", &[Special(EventsRegisterOperational)]),
    ("EventSetWait EventSetWait_v2", &[Special(EventsWait)]),
    ("EventSetWait_v3", &[Special(EventsWaitExtended)]),
    ("SystemEventSetWait", &[Special(EventsWaitSystem)]),
    ("EventSetGetContextCount_v1", &[Special(EventsContextCount)]),
    ("EventSetGetContextInfo_v1", &[Special(EventsContextInfo)]),
    ("EventSetGetContextData_v1", &[Special(EventsContextData)]),
    ("EventSetGetGpuOperationalEventContextLegacyXid_v1", &[Special(EventsContextXid)]),
    ("DeviceGetSupportedEventTypes", &[Structural]),
    ("SystemGetCPER_v1",
        &[Special(EventsErrorRecords), Stores(false, 1, <[u8; 65536]>::TYPE), Structural]),

    ("GpmSampleAlloc", &[Special(GpmAllocate)]),
    ("GpmSampleGet GpmMigSampleGet", &[Special(GpmSample)]),
    ("GpmMetricsGet", &[Special(GpmMetrics), Stores(true, 1, GpmAnswer::TYPE)]),
    ("GpmQueryDeviceSupport", &[Structural]),

    ("DeviceSetMigMode", &[Special(MigSetMode), Changes, Outputs("activationStatus")]),
    ("DeviceCreateGpuInstance DeviceCreateGpuInstanceWithPlacement",
        &[Special(MigCreate), Changes, Outputs("gpuInstance")]),
    ("GpuInstanceCreateComputeInstance GpuInstanceCreateComputeInstanceWithPlacement",
        &[Special(MigCreate), Changes, Outputs("computeInstance")]),
    ("GpuInstanceDestroy ComputeInstanceDestroy", &[Special(MigDestroy), Changes]),
    ("DeviceGetGpuInstanceProfileInfoV DeviceGetGpuInstanceProfileInfoByIdV", &[GPU_PROFILES]),
    ("GpuInstanceGetComputeInstanceProfileInfoV", &[Versions(&[
        nvmlComputeInstanceProfileInfo_v2_t::TYPE,
        nvmlComputeInstanceProfileInfo_v3_t::TYPE,
    ])]),
    ("DeviceGetGpuInstancePossiblePlacements DeviceGetGpuInstancePossiblePlacements_v2 \
      GpuInstanceGetComputeInstancePossiblePlacements", &[Array(Unbounded, "count", "placements")]),
    ("DeviceGetGpuInstances", &[Array(Unbounded, "count", "gpuInstances")]),
    ("GpuInstanceGetComputeInstances", &[Array(Unbounded, "count", "computeInstances")]),
    ("DeviceGetGpuInstanceById GpuInstanceGetComputeInstanceById \
      DeviceGetMigDeviceHandleByIndex", &[NOT_FOUND, Structural]),
    ("DeviceGetMigMode DeviceGetMaxMigDeviceCount DeviceGetGpuInstanceProfileInfo \
      DeviceGetGpuInstanceProfileInfoV DeviceGetGpuInstanceProfileInfoByIdV \
      DeviceGetGpuInstancePossiblePlacements_v2 \
      GpuInstanceGetComputeInstanceProfileInfo GpuInstanceGetComputeInstanceProfileInfoV",
        &[Structural]),

    ("DeviceGetSupportedVgpus DeviceGetCreatableVgpus GpuInstanceGetCreatableVgpus",
        &[Array(Counted, "vgpuCount", "vgpuTypeIds")]),
    ("DeviceGetActiveVgpus GpuInstanceGetActiveVgpus",
        &[Array(Counted, "vgpuCount", "vgpuInstances")]),
    ("DeviceGetVgpuTypeSupportedPlacements DeviceGetVgpuTypeCreatablePlacements", &[
        Versions(&[nvmlVgpuPlacementList_v1_t::TYPE, nvmlVgpuPlacementList_v2_t::TYPE]),
        Inputs("mode"),
        Array(Counted, "count", "placementIds"),
    ]),
    ("GpuInstanceGetVgpuTypeCreatablePlacements",
        &[Inputs("vgpuTypeId"), Array(Counted, "count", "placementIds")]),
    ("VgpuTypeGetMaxInstancesPerGpuInstance", &[Inputs("vgpuTypeId")]),
    ("DeviceGetVgpuSchedulerState_v2 DeviceGetVgpuSchedulerLog_v2 \
      GpuInstanceGetVgpuSchedulerState GpuInstanceGetVgpuSchedulerState_v2 \
      GpuInstanceGetVgpuSchedulerLog GpuInstanceGetVgpuSchedulerLog_v2", &[Inputs("engineId")]),
    ("VgpuInstanceGetMetadata", &[Array(Blob, "bufferSize", "vgpuMetadata")]),
    ("DeviceGetVgpuMetadata", &[Array(Blob, "bufferSize", "pgpuMetadata")]),
    ("GetVgpuCompatibility", &[Ignores("vgpuMetadata pgpuMetadata"), Unrecorded]),
    ("DeviceGetVgpuUtilization",
        &[Array(Counted, "vgpuInstanceSamplesCount", "utilizationSamples"), History]),
    ("DeviceGetVgpuInstancesUtilizationInfo",
        &[Array(Counted, "vgpuInstanceCount", "vgpuUtilArray"), History]),
    ("DeviceGetVgpuProcessUtilization",
        &[Array(Counted, "vgpuProcessSamplesCount", "utilizationSamples"), History]),
    ("DeviceGetVgpuProcessesUtilizationInfo",
        &[Array(Counted, "vgpuProcessCount", "vgpuProcUtilArray"), History]),
];
