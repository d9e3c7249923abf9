//! The structured events of the newest drivers.

use super::Xid;
use crate::prelude::*;

/// A structured event. Its numbers are defined by the part of the driver that raised it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct OperationalEvent {
    /// The UUID of the GPU, or an empty string.
    pub uuid: String,
    /// The part of the driver that raised it.
    pub source_module: String,
    /// Which copy of that part.
    pub module_instance: u32,
    /// That part's code for what happened.
    pub code: u32,
    /// Its category.
    pub category: u32,
    /// How far it reaches.
    pub scope: u32,
    /// Who noticed it.
    pub originator: u32,
    /// The chiplet where it happened.
    pub chiplet: u32,
    /// How bad it is.
    pub severity: Severity,
    /// How much attention it deserves.
    pub log_level: LogLevel,
    /// What else is known of it.
    pub attributes: EventAttributes,
    /// When it happened.
    pub timestamp: Option<SystemTime>,
    /// Its number in the sequence of events.
    pub sequence: u64,
    /// A number that ties it to a trace.
    pub trace_id: u64,
    /// The events that were raised together with it.
    pub group: EventGroup,
    /// The data that came with it, or why that could not be read.
    pub contexts: Result<Vec<EventContext>>,
}

records! {
    /// Events that were raised together.
    pub struct EventGroup from raw: nvmlEventSetWait_v3_t {
        /// A number that they share.
        id: u64 = raw.groupCursor,
        /// How many there are.
        size: u8 = raw.groupSize,
        /// Which of them this is, from zero.
        index: u8 = raw.groupIndex,
        /// What is known of them all.
        attributes: GroupAttributes = raw.groupAttributes,
        /// The size of their [error record](Nvml::error_records), in bytes, or zero.
        error_record_size: u32 = raw.groupCperSize,
    }

    /// Data that came with an event.
    pub struct EventContext {
        /// The source's number for the kind of data.
        kind: u32,
        /// The version of its format.
        format_version: u16,
        /// The data.
        data: Vec<u8>,
        /// The Xid that it holds, if that is what it is.
        xid: Option<Xid>,
    }
}

impl OperationalEvent {
    /// # Safety
    ///
    /// `set` must be a live set of `api`, which no other thread is using.
    pub(super) unsafe fn read(api: &Api, set: nvmlEventSet_t, raw: &nvmlEventSetWait_v3_t) -> Self {
        Self {
            uuid: String::from_raw(raw.uuid),
            source_module: String::from_raw(raw.sourceModule),
            module_instance: raw.moduleInstance,
            code: raw.moduleEventCode,
            category: raw.categoryId,
            scope: raw.scope,
            originator: raw.originator,
            chiplet: raw.chipletId,
            severity: raw.severity.into(),
            log_level: raw.logLevel.into(),
            attributes: FromRaw::from_raw(raw.attributes),
            timestamp: (raw.timestampUsec != 0).then(|| time(raw.timestampUsec)),
            sequence: raw.instanceId,
            trace_id: raw.traceId,
            group: FromRaw::from_raw(*raw),
            // SAFETY: the caller's promise.
            contexts: unsafe { contexts(api, set) },
        }
    }
}

/// # Safety
///
/// As for [`OperationalEvent::read`].
unsafe fn contexts(api: &Api, set: nvmlEventSet_t) -> Result<Vec<EventContext>> {
    let mut all = nvmlEventSetGetContextCount_v1_t::default();
    // SAFETY: the function writes one struct.
    unsafe { call!(api, nvmlEventSetGetContextCount_v1(set, &mut all)) }?;
    let count = shape::plausible("nvmlEventSetGetContextCount_v1", all.count)?;
    let read = |index| {
        let mut info = nvmlEventSetGetContextInfo_v1_t {
            index,
            ..Default::default()
        };
        // SAFETY: the function fills in one struct.
        unsafe { call!(api, nvmlEventSetGetContextInfo_v1(set, &mut info)) }?;
        let data = shape::list("nvmlEventSetGetContextData_v1", 256, |size, to: *mut u8| {
            let mut query = nvmlEventSetGetContextData_v1_t {
                data: to.cast(),
                index,
                dataSize: *size,
            };
            // SAFETY: the function fills in the struct, and up to its size in bytes.
            let result = unsafe { call!(api, nvmlEventSetGetContextData_v1(set, &mut query)) };
            *size = query.dataSize;
            result
        })?;
        let mut legacy =
            nvmlEventSetGetGpuOperationalEventContextLegacyXid_v1_t { index, xidCode: 0 };
        let is_xid = info.nvmlGpuOperationalEventContextType
            == NVML_GPU_OPERATIONAL_EVENT_CONTEXT_TYPE_LEGACY_XID.0;
        if is_xid {
            // SAFETY: the function fills in one struct.
            unsafe {
                call!(
                    api,
                    nvmlEventSetGetGpuOperationalEventContextLegacyXid_v1(set, &mut legacy)
                )
            }?;
        }
        Ok(EventContext {
            kind: info.sourceEventContextType,
            format_version: info.dataFormatVersion,
            data,
            xid: is_xid.then_some(Xid(legacy.xidCode.into())),
        })
    };
    (0..count).map(read).collect()
}

flags! {
    /// What is known of an event.
    pub struct EventAttributes: u32 {
        /// The damage may have spread.
        UNCONTAINED = NVML_OPERATIONAL_EVENT_ATTR_UNCONTAINED;
        /// The fault has had no effect yet.
        LATENT = NVML_OPERATIONAL_EVENT_ATTR_LATENT;
        /// It began elsewhere.
        PROPAGATED = NVML_OPERATIONAL_EVENT_ATTR_PROPAGATED;
        /// A component was reset.
        COMPONENT_RESET = NVML_OPERATIONAL_EVENT_ATTR_COMPONENT_RESET;
        /// A count passed its threshold.
        THRESHOLD_EXCEEDED = NVML_OPERATIONAL_EVENT_ATTR_THRESHOLD_EXCEEDED;
        /// It is the main event of its group.
        PRIMARY = NVML_OPERATIONAL_EVENT_ATTR_PRIMARY;
        /// Other events were lost.
        OVERFLOW = NVML_OPERATIONAL_EVENT_ATTR_OVERFLOW;
    }

    /// What is known of a group of events.
    pub struct GroupAttributes: u32 {
        /// The GPU has recovered.
        RECOVERED = NVML_OPERATIONAL_EVENT_GROUP_ATTR_RECOVERED;
        /// They tell of an earlier error.
        PREVIOUS_ERROR = NVML_OPERATIONAL_EVENT_GROUP_ATTR_PREVERR;
        /// They were injected for a test.
        SIMULATED = NVML_OPERATIONAL_EVENT_GROUP_ATTR_SIMULATED;
    }
}

enums! {
    /// How much attention an event deserves, from the least to the most.
    pub enum LogLevel: nvmlGpuOperationalEventLogLevel_t {
        /// As a threshold, it lets everything through.
        All = NVML_GPU_OPERATIONAL_EVENT_LOG_LEVEL_ALL "any",
        Telemetry = NVML_GPU_OPERATIONAL_EVENT_LOG_LEVEL_TELEMETRY "telemetry",
        Diagnostic = NVML_GPU_OPERATIONAL_EVENT_LOG_LEVEL_DIAG "diagnostic",
        Notice = NVML_GPU_OPERATIONAL_EVENT_LOG_LEVEL_NOTICE "notice",
        Warning = NVML_GPU_OPERATIONAL_EVENT_LOG_LEVEL_WARNING "warning",
        Error = NVML_GPU_OPERATIONAL_EVENT_LOG_LEVEL_ERROR "error",
    }

    /// How bad an event is, from the least to the most.
    pub enum Severity: nvmlOperationalEventSeverity_t {
        /// As a threshold, it lets everything through.
        All = NVML_OPERATIONAL_EVENT_SEVERITY_ALL "any",
        Informational = NVML_OPERATIONAL_EVENT_SEVERITY_INFORMATIONAL "informational",
        Corrected = NVML_OPERATIONAL_EVENT_SEVERITY_CORRECTED "corrected",
        Recoverable = NVML_OPERATIONAL_EVENT_SEVERITY_RECOVERABLE "recoverable",
        Fatal = NVML_OPERATIONAL_EVENT_SEVERITY_FATAL "fatal",
    }
}
