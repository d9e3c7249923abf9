//! GPUs joining and leaving the driver.

use super::queue::{Queue, Source};
use super::{EventWaker, SetHandle, until_quiet};
use crate::prelude::*;

/// A queue of the machine's own events, from [`Nvml::create_system_event_set`].
#[derive(Debug)]
pub struct SystemEventSet(Queue<DriverSet>);

struct DriverSet {
    nvml: Nvml,
    set: SetHandle<nvmlSystemEventSet_t>,
}

// SAFETY: the set belongs to no thread.
unsafe impl Send for DriverSet {}

methods! {
    // SAFETY: the function fills in one struct.
    unsafe impl Nvml {
        /// An empty queue of the machine's own events. Dropping it calls `nvmlSystemEventSetFree`.
        #[doc(alias = "nvmlSystemEventSetFree")]
        fn create_system_event_set(&self) -> SystemEventSet = handle nvmlSystemEventSetCreate();
    }
}

impl FromHandle<Nvml, nvmlSystemEventSetCreateRequest_t> for SystemEventSet {
    fn from_handle(nvml: &Nvml, request: nvmlSystemEventSetCreateRequest_t) -> Self {
        let (nvml, set) = (nvml.clone(), SetHandle::new(request.set));
        Self(Queue::new(DriverSet { nvml, set }))
    }
}

impl SystemEventSet {
    /// Queues these events from now on. After [`Status::Unknown`] the set is unusable.
    ///
    /// Register once, and keep the set: driver 580 fails a second set's registration with that
    /// status, until every session of the process has ended.
    ///
    /// Calls `nvmlSystemRegisterEvents`.
    #[doc(alias = "nvmlSystemRegisterEvents")]
    pub fn register(&mut self, types: SystemEventTypes) -> Result<()> {
        let DriverSet { nvml, set } = &mut *self.0.source();
        set.register(|set| {
            let mut request = nvmlSystemRegisterEventRequest_t {
                eventTypes: types.bits(),
                set,
                ..Default::default()
            };
            // SAFETY: the set is live, and the function reads one struct.
            unsafe { call!(nvml.api(), nvmlSystemRegisterEvents(&mut request)) }
        })
    }

    /// The next event, or `None` once `timeout` has passed or a [`waker`](Self::waker) has ended
    /// the wait. `Duration::MAX` waits for ever.
    ///
    /// Calls `nvmlSystemEventSetWait`.
    #[doc(alias = "nvmlSystemEventSetWait")]
    pub fn wait(&mut self, timeout: Duration) -> Result<Option<SystemEvent>> {
        self.0.wait(timeout)
    }

    /// As [`wait`](Self::wait), for async code on any runtime. Dropping the future loses no event:
    /// see [`EventSet::wait_async`](super::EventSet::wait_async).
    pub async fn wait_async(&mut self, timeout: Duration) -> Result<Option<SystemEvent>> {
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
    pub fn iter(&mut self, timeout: Duration) -> impl Iterator<Item = Result<SystemEvent>> {
        until_quiet(move || self.wait(timeout))
    }
}

impl Source for DriverSet {
    type Event = SystemEvent;

    fn next(&mut self, milliseconds: u32) -> Result<SystemEvent> {
        let mut event = nvmlSystemEventData_v1_t::default();
        let mut request = nvmlSystemEventSetWaitRequest_t {
            timeoutms: milliseconds,
            set: self.set.get()?,
            data: &mut event,
            dataSize: 1,
            ..Default::default()
        };
        // SAFETY: the set is live, and the function writes up to the one event.
        unsafe { call!(self.nvml.api(), nvmlSystemEventSetWait(&mut request)) }?;
        if request.numEvent == 0 {
            check("nvmlSystemEventSetWait", NVML_ERROR_TIMEOUT)?;
        }
        Ok(SystemEvent::from_raw(event))
    }
}

impl Drop for DriverSet {
    fn drop(&mut self) {
        let mut request = nvmlSystemEventSetFreeRequest_t {
            set: self.set.handle,
            ..Default::default()
        };
        // SAFETY: nothing uses the set afterwards. If freeing fails, it leaks.
        let _ = unsafe { call!(self.nvml.api(), nvmlSystemEventSetFree(&mut request)) };
    }
}

records! {
    /// A GPU joining or leaving the driver.
    pub struct SystemEvent from raw: nvmlSystemEventData_v1_t {
        /// Which of the two.
        event_type: SystemEventTypes = raw.eventType,
        /// The driver's number for the GPU, which is made from its PCI address.
        gpu_id: u32 = raw.gpuId,
    }
}

flags! {
    /// Kinds of event of the machine.
    pub struct SystemEventTypes: u64 {
        /// The driver let go of a GPU.
        DRIVER_UNBIND = nvmlSystemEventTypeGpuDriverUnbind;
        /// The driver took on a GPU.
        DRIVER_BIND = nvmlSystemEventTypeGpuDriverBind;
    }
}
