//! The events of devices.

use super::{LogLevel, OperationalEvent, SetHandle, Severity, Xid, until_quiet, wait};
use crate::prelude::*;

/// A queue of the events of some devices, from [`Nvml::create_event_set`].
#[derive(Debug)]
pub struct EventSet {
    nvml: Nvml,
    set: SetHandle<nvmlEventSet_t>,
    /// Whether the extended wait is needed, which only the newest drivers have.
    has_operational: bool,
}

// SAFETY: the set belongs to no thread, and every use of it takes `&mut self`.
unsafe impl Send for EventSet {}
// SAFETY: as for `Send`.
unsafe impl Sync for EventSet {}

/// Something that happened to a device.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Event {
    /// The device, unless the driver cannot tell.
    pub device: Option<Device>,
    /// What happened. It is empty for an operational event.
    pub event_type: EventTypes,
    /// The code of a critical error.
    pub xid: Option<Xid>,
    /// The driver's own number, whose meaning depends on the type.
    pub data: u64,
    /// The GPU instance at fault, under MIG.
    pub gpu_instance_id: Option<u32>,
    /// The compute instance at fault, under MIG.
    pub compute_instance_id: Option<u32>,
    /// The details, for an event from [`EventSet::register_operational`].
    pub operational: Option<Box<OperationalEvent>>,
}

methods! {
    // SAFETY: each function writes one value.
    unsafe impl Nvml {
        /// An empty queue of events. Dropping it calls `nvmlEventSetFree`.
        fn create_event_set(&self) -> EventSet = handle nvmlEventSetCreate();
    }

    unsafe impl Device {
        /// The events that this device can report.
        fn supported_event_types(&self) -> EventTypes = get nvmlDeviceGetSupportedEventTypes(self);
    }
}

impl FromHandle<Nvml, nvmlEventSet_t> for EventSet {
    fn from_handle(nvml: &Nvml, handle: nvmlEventSet_t) -> Self {
        Self {
            nvml: nvml.clone(),
            set: SetHandle::new(handle),
            has_operational: false,
        }
    }
}

impl EventSet {
    /// Queues these events of `device` from now on.
    ///
    /// If the device lacks one of them, none is registered: take the intersection with
    /// [`Device::supported_event_types`]. After [`Status::Unknown`] the set is unusable, and says
    /// so again on every call.
    ///
    /// Calls `nvmlDeviceRegisterEvents`.
    #[doc(alias = "register_events")]
    pub fn register(&mut self, device: &Device, types: EventTypes) -> Result<()> {
        let (api, device) = (self.nvml.api(), device.handle_for(&self.nvml)?);
        // SAFETY: both handles are live, and belong to this library.
        self.set.register(|set| unsafe {
            call!(api, nvmlDeviceRegisterEvents(device, types.bits(), set))
        })
    }

    /// Queues the structured events of `device` that reach both thresholds. One fault may then
    /// arrive twice: so, and as an Xid.
    ///
    /// Calls `nvmlEventSetRegisterGpuOperationalEvents_v1`.
    pub fn register_operational(
        &mut self,
        device: &Device,
        level: LogLevel,
        severity: Severity,
    ) -> Result<()> {
        let config = nvmlGpuOperationalEventConfig_v1_t {
            uuid: to_text_array("UUID", &device.uuid()?)?,
            minLogLevel: level.into(),
            minSeverity: severity.into(),
        };
        let api = self.nvml.api();
        // SAFETY: the set is live, and the function reads one struct.
        self.set.register(|set| unsafe {
            call!(
                api,
                nvmlEventSetRegisterGpuOperationalEvents_v1(set, &config)
            )
        })?;
        self.has_operational = true;
        Ok(())
    }

    /// The next event, or `None` once `timeout` has passed. `Duration::MAX` waits for ever.
    ///
    /// Calls `nvmlEventSetWait_v2`, or `nvmlEventSetWait_v3` if there are operational events.
    /// Their contexts come from `nvmlEventSetGetContextCount_v1`, `nvmlEventSetGetContextInfo_v1`,
    /// `nvmlEventSetGetContextData_v1` and `nvmlEventSetGetGpuOperationalEventContextLegacyXid_v1`.
    pub fn wait(&mut self, timeout: Duration) -> Result<Option<Event>> {
        let set = self.set.get()?;
        wait(timeout, |milliseconds| match self.has_operational {
            true => self.wait_extended(set, milliseconds),
            false => self.wait_plain(set, milliseconds),
        })
    }

    /// Blocks for one event after another. It ends when `timeout` passes with none, or after an
    /// error.
    pub fn iter(&mut self, timeout: Duration) -> impl Iterator<Item = Result<Event>> {
        until_quiet(move || self.wait(timeout))
    }

    fn wait_plain(&self, set: nvmlEventSet_t, milliseconds: u32) -> Result<Event> {
        let mut raw = nvmlEventData_t::default();
        // SAFETY: the set is live, and the function writes one struct.
        unsafe {
            call!(
                self.nvml.api(),
                nvmlEventSetWait_v2(set, &mut raw, milliseconds)
            )
        }?;
        let device = (!raw.device.is_null()).then(|| Device::from_handle(&self.nvml, raw.device));
        let instances = [raw.gpuInstanceId, raw.computeInstanceId];
        Ok(Event::new(device, raw.eventType, raw.eventData, instances))
    }

    fn wait_extended(&self, set: nvmlEventSet_t, milliseconds: u32) -> Result<Event> {
        let mut raw = nvmlEventSetWait_v3_t {
            timeoutMs: milliseconds,
            ..Default::default()
        };
        // SAFETY: the set is live, and the function fills in one struct.
        unsafe { call!(self.nvml.api(), nvmlEventSetWait_v3(set, &mut raw)) }?;
        // The event has left the queue, so nothing from here on may lose it.
        let device = self.nvml.device_by_uuid(String::from_raw(raw.uuid)).ok();
        let instances = [raw.gpuInstanceId, raw.computeInstanceId];
        let mut event = Event::new(device, raw.eventType, raw.eventData, instances);
        if raw.dataType != NVML_EVENT_DATA_TYPE_NVML_EVENT.0 {
            // SAFETY: the set is live, and this is its latest event.
            let details = unsafe { OperationalEvent::read(self.nvml.api(), set, &raw) };
            event.xid = details.contexts.iter().flatten().find_map(|part| part.xid);
            event.operational = Some(Box::new(details));
        }
        Ok(event)
    }
}

impl Drop for EventSet {
    fn drop(&mut self) {
        // SAFETY: nothing uses the set afterwards. If freeing fails, it leaks.
        let _ = unsafe { call!(self.nvml.api(), nvmlEventSetFree(self.set.handle)) };
    }
}

impl Event {
    fn new(device: Option<Device>, event_type: u64, data: u64, instances: [u32; 2]) -> Self {
        let event_type = EventTypes::from_raw(event_type);
        let is_xid = event_type.contains(EventTypes::CRITICAL_XID_ERROR);
        let [gpu_instance_id, compute_instance_id] = instances.map(available);
        Self {
            device,
            event_type,
            xid: is_xid.then_some(Xid(data)),
            data,
            gpu_instance_id,
            compute_instance_id,
            operational: None,
        }
    }
}

flags! {
    /// Kinds of event.
    pub struct EventTypes: u64 {
        /// ECC corrected an error.
        SINGLE_BIT_ECC_ERROR = nvmlEventTypeSingleBitEccError;
        /// ECC found an error that it could not correct.
        DOUBLE_BIT_ECC_ERROR = nvmlEventTypeDoubleBitEccError;
        /// The P-state changed.
        PSTATE_CHANGE = nvmlEventTypePState;
        /// The driver logged an [`Xid`].
        CRITICAL_XID_ERROR = nvmlEventTypeXidCriticalError;
        /// A clock changed.
        CLOCK_CHANGE = nvmlEventTypeClock;
        /// The machine went from mains to battery, or back.
        POWER_SOURCE_CHANGE = nvmlEventTypePowerSourceChange;
        /// A MIG instance came or went.
        MIG_CONFIG_CHANGE = nvmlEventMigConfigChange;
        /// Corrected errors are coming in a flood.
        SINGLE_BIT_ECC_ERROR_STORM = nvmlEventTypeSingleBitEccErrorStorm;
        /// A part of the memory was set aside.
        DRAM_RETIREMENT = nvmlEventTypeDramRetirementEvent;
        /// A part of the memory could not be set aside.
        DRAM_RETIREMENT_FAILURE = nvmlEventTypeDramRetirementFailure;
        /// Corrupt data was used, and the damage was contained.
        NON_FATAL_POISON_ERROR = nvmlEventTypeNonFatalPoisonError;
        /// Corrupt data was used, and the damage was not contained.
        FATAL_POISON_ERROR = nvmlEventTypeFatalPoisonError;
        /// The GPU can no longer be used.
        GPU_UNAVAILABLE = nvmlEventTypeGpuUnavailableError;
        /// The GPU's [`recovery_action`](Device::recovery_action) changed.
        RECOVERY_ACTION = nvmlEventTypeGpuRecoveryAction;
    }
}
