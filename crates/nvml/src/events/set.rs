//! The events of devices.

use super::queue::{Queue, Source};
use super::{EventWaker, LogLevel, OperationalEvent, SetHandle, Severity, Xid, until_quiet};
use crate::PciAddress;
use crate::prelude::*;

/// A queue of the events of some devices, from [`Nvml::create_event_set`].
#[derive(Debug)]
pub struct EventSet(Queue<DriverSet>);

struct DriverSet {
    nvml: Nvml,
    set: SetHandle<nvmlEventSet_t>,
    gpus: Vec<Identity>,
    /// Whether the extended wait is needed, which only the newest drivers have.
    has_operational: bool,
}

// SAFETY: the set belongs to no thread.
unsafe impl Send for DriverSet {}

/// Which GPU a device is. It is read beforehand, since a GPU that is lost answers nothing.
#[derive(Clone, Default)]
struct Identity {
    device: Option<Device>,
    uuid: Option<String>,
    index: Option<u32>,
    pci_address: Option<PciAddress>,
}

impl Identity {
    fn read(device: &Device) -> Self {
        Self {
            device: Some(device.clone()),
            uuid: device.uuid().ok(),
            index: device.index().ok(),
            pci_address: device.pci_info().ok().map(|info| info.address()),
        }
    }
}

/// Something that happened to a device.
///
/// A GPU that is lost answers no question, so name it by `uuid`, `index` or `pci_address`. Those
/// were read when it was registered.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Event {
    /// The device, unless the driver cannot tell.
    pub device: Option<Device>,
    /// That device's UUID.
    pub uuid: Option<String>,
    /// Its index.
    pub index: Option<u32>,
    /// Its address, by which the kernel's log knows it.
    pub pci_address: Option<PciAddress>,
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
        #[doc(alias = "nvmlEventSetFree")]
        fn create_event_set(&self) -> EventSet = handle nvmlEventSetCreate();
    }

    /// # Events
    ///
    /// See [`events`](crate::events).
    unsafe impl Device {
        /// The events that this device can report.
        fn supported_event_types(&self) -> EventTypes = get nvmlDeviceGetSupportedEventTypes(self);
    }
}

impl FromHandle<Nvml, nvmlEventSet_t> for EventSet {
    fn from_handle(nvml: &Nvml, handle: nvmlEventSet_t) -> Self {
        Self(Queue::new(DriverSet {
            nvml: nvml.clone(),
            set: SetHandle::new(handle),
            gpus: Vec::new(),
            has_operational: false,
        }))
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
    #[doc(alias = "nvmlDeviceRegisterEvents")]
    pub fn register(&mut self, device: &Device, types: EventTypes) -> Result<()> {
        let mut this = self.0.source();
        let handle = device.handle_for(&this.nvml)?;
        // SAFETY: both handles are live, and belong to this library.
        this.register(Identity::read(device), |api, set| unsafe {
            call!(api, nvmlDeviceRegisterEvents(handle, types.bits(), set))
        })
    }

    /// Queues the structured events of `device` that reach both thresholds. One fault may then
    /// arrive twice: so, and as an Xid.
    ///
    /// Calls `nvmlEventSetRegisterGpuOperationalEvents_v1`.
    #[doc(alias = "nvmlEventSetRegisterGpuOperationalEvents_v1")]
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
        let mut this = self.0.source();
        // SAFETY: the set is live, and the function reads one struct.
        this.register(Identity::read(device), |api, set| unsafe {
            call!(
                api,
                nvmlEventSetRegisterGpuOperationalEvents_v1(set, &config)
            )
        })?;
        this.has_operational = true;
        Ok(())
    }

    /// The next event, or `None` once `timeout` has passed or a [`waker`](Self::waker) has ended
    /// the wait. `Duration::MAX` waits for ever.
    ///
    /// Calls `nvmlEventSetWait_v2`, or `nvmlEventSetWait_v3` if there are operational events.
    /// Their contexts come from `nvmlEventSetGetContextCount_v1`, `nvmlEventSetGetContextInfo_v1`,
    /// `nvmlEventSetGetContextData_v1` and `nvmlEventSetGetGpuOperationalEventContextLegacyXid_v1`.
    #[doc(alias = "nvmlEventSetWait_v2")]
    #[doc(alias = "nvmlEventSetWait_v3")]
    #[doc(alias = "nvmlEventSetGetContextCount_v1")]
    #[doc(alias = "nvmlEventSetGetContextInfo_v1")]
    #[doc(alias = "nvmlEventSetGetContextData_v1")]
    #[doc(alias = "nvmlEventSetGetGpuOperationalEventContextLegacyXid_v1")]
    pub fn wait(&mut self, timeout: Duration) -> Result<Option<Event>> {
        self.0.wait(timeout)
    }

    /// As [`wait`](Self::wait), for async code on any runtime.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use nvml::events::EventSet;
    ///
    /// async fn log_xids(mut events: EventSet) -> nvml::Result<()> {
    ///     while let Some(event) = events.wait_async(Duration::MAX).await? {
    ///         println!("{:?} on {:?}", event.xid, event.uuid);
    ///     }
    ///     Ok(())
    /// }
    /// # use std::task::{Context, Poll, Waker};
    /// # let events = nvkit_sim::NvmlSim::new()?.init()?.create_event_set()?;
    /// # events.waker().wake();
    /// # let poll = std::pin::pin!(log_xids(events)).poll(&mut Context::from_waker(Waker::noop()));
    /// # assert_eq!(poll, Poll::Ready(Ok(())));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// Dropping the future loses no event, so it can be a branch of a `select!`: what has come
    /// meanwhile goes to the next wait, of either kind.
    ///
    /// A thread waits in the driver while the future is pending, and leaves it within 50 ms of a
    /// drop. Until then `register` and `wait` block, and dropping the set leaves it to that thread
    /// to free. If the thread will not start, the result is [`Error::Thread`].
    pub async fn wait_async(&mut self, timeout: Duration) -> Result<Option<Event>> {
        self.0.wait_async(timeout).await
    }

    /// A handle with which another thread can end a wait of either kind.
    ///
    /// While there is one, a wait asks the driver 20 times a second, and does not sleep through.
    pub fn waker(&self) -> EventWaker {
        self.0.waker()
    }

    /// Blocks for one event after another. It ends when `timeout` passes with none, when it is
    /// woken, or after an error.
    pub fn iter(&mut self, timeout: Duration) -> impl Iterator<Item = Result<Event>> {
        until_quiet(move || self.wait(timeout))
    }
}

impl Source for DriverSet {
    type Event = Event;

    fn next(&mut self, milliseconds: u32) -> Result<Event> {
        let set = self.set.get()?;
        match self.has_operational {
            true => self.wait_extended(set, milliseconds),
            false => self.wait_plain(set, milliseconds),
        }
    }
}

impl DriverSet {
    fn register(
        &mut self,
        gpu: Identity,
        call: impl FnOnce(&Api, nvmlEventSet_t) -> Result<()>,
    ) -> Result<()> {
        self.set.register(|set| call(self.nvml.api(), set))?;
        if !self.gpus.iter().any(|known| known.device == gpu.device) {
            self.gpus.push(gpu);
        }
        Ok(())
    }

    fn by_handle(&self, handle: nvmlDevice_t) -> Identity {
        if handle.is_null() {
            return self.only_gpu();
        }
        let device = Some(Device::from_handle(&self.nvml, handle));
        let known = self.gpus.iter().find(|gpu| gpu.device == device);
        known.cloned().unwrap_or(Identity {
            device,
            ..Identity::default()
        })
    }

    fn by_uuid(&self, uuid: String) -> Identity {
        if uuid.is_empty() {
            return self.only_gpu();
        }
        let known = (self.gpus.iter()).find(|gpu| gpu.uuid.as_ref() == Some(&uuid));
        known.cloned().unwrap_or_else(|| Identity {
            device: self.nvml.device_by_uuid(&uuid).ok(),
            uuid: Some(uuid),
            ..Identity::default()
        })
    }

    /// A set gets the events of its own GPUs alone, so one with a single GPU needs no telling.
    fn only_gpu(&self) -> Identity {
        match &self.gpus[..] {
            [gpu] => gpu.clone(),
            _ => Identity::default(),
        }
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
        let gpu = self.by_handle(raw.device);
        let instances = [raw.gpuInstanceId, raw.computeInstanceId];
        Ok(Event::new(gpu, raw.eventType, raw.eventData, instances))
    }

    fn wait_extended(&self, set: nvmlEventSet_t, milliseconds: u32) -> Result<Event> {
        let mut raw = nvmlEventSetWait_v3_t {
            timeoutMs: milliseconds,
            ..Default::default()
        };
        // SAFETY: the set is live, and the function fills in one struct.
        unsafe { call!(self.nvml.api(), nvmlEventSetWait_v3(set, &mut raw)) }?;
        // The event has left the queue, so nothing from here on may lose it.
        let gpu = self.by_uuid(String::from_raw(raw.uuid));
        let instances = [raw.gpuInstanceId, raw.computeInstanceId];
        let mut event = Event::new(gpu, raw.eventType, raw.eventData, instances);
        if raw.dataType != NVML_EVENT_DATA_TYPE_NVML_EVENT.0 {
            // SAFETY: the set is live, and this is its latest event.
            let details = unsafe { OperationalEvent::read(self.nvml.api(), set, &raw) };
            event.xid = details.contexts.iter().flatten().find_map(|part| part.xid);
            event.operational = Some(Box::new(details));
        }
        Ok(event)
    }
}

impl Drop for DriverSet {
    fn drop(&mut self) {
        // SAFETY: nothing uses the set afterwards. If freeing fails, it leaks.
        let _ = unsafe { call!(self.nvml.api(), nvmlEventSetFree(self.set.handle)) };
    }
}

impl Event {
    fn new(gpu: Identity, event_type: u64, data: u64, instances: [u32; 2]) -> Self {
        let event_type = EventTypes::from_raw(event_type);
        let is_xid = event_type.contains(EventTypes::CRITICAL_XID_ERROR);
        let [gpu_instance_id, compute_instance_id] = instances.map(available);
        Self {
            device: gpu.device,
            uuid: gpu.uuid,
            index: gpu.index,
            pci_address: gpu.pci_address,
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
