//! GPUs joining and leaving the driver.

use super::{SetHandle, until_quiet, wait};
use crate::prelude::*;

/// A queue of the machine's own events, from [`Nvml::create_system_event_set`].
#[derive(Debug)]
pub struct SystemEventSet {
    nvml: Nvml,
    set: SetHandle<nvmlSystemEventSet_t>,
}

// SAFETY: the set belongs to no thread, and every use of it takes `&mut self`.
unsafe impl Send for SystemEventSet {}
// SAFETY: as for `Send`.
unsafe impl Sync for SystemEventSet {}

methods! {
    // SAFETY: the function fills in one struct.
    unsafe impl Nvml {
        /// An empty queue of the machine's own events. Dropping it calls `nvmlSystemEventSetFree`.
        fn create_system_event_set(&self) -> SystemEventSet = handle nvmlSystemEventSetCreate();
    }
}

impl FromHandle<Nvml, nvmlSystemEventSetCreateRequest_t> for SystemEventSet {
    fn from_handle(nvml: &Nvml, request: nvmlSystemEventSetCreateRequest_t) -> Self {
        let (nvml, set) = (nvml.clone(), SetHandle::new(request.set));
        Self { nvml, set }
    }
}

impl SystemEventSet {
    /// Queues these events from now on. After [`Status::Unknown`] the set is unusable.
    ///
    /// Register once, and keep the set: driver 580 fails a second set's registration with that
    /// status, until every session of the process has ended.
    ///
    /// Calls `nvmlSystemRegisterEvents`.
    pub fn register(&mut self, types: SystemEventTypes) -> Result<()> {
        self.set.register(|set| {
            let mut request = nvmlSystemRegisterEventRequest_t {
                eventTypes: types.bits(),
                set,
                ..Default::default()
            };
            // SAFETY: the set is live, and the function reads one struct.
            unsafe { call!(self.nvml.api(), nvmlSystemRegisterEvents(&mut request)) }
        })
    }

    /// The next event, or `None` once `timeout` has passed. `Duration::MAX` waits for ever.
    ///
    /// Calls `nvmlSystemEventSetWait`.
    pub fn wait(&mut self, timeout: Duration) -> Result<Option<SystemEvent>> {
        let set = self.set.get()?;
        wait(timeout, |milliseconds| {
            let mut event = nvmlSystemEventData_v1_t::default();
            let mut request = nvmlSystemEventSetWaitRequest_t {
                timeoutms: milliseconds,
                set,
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
        })
    }

    /// Blocks for one event after another. It ends when `timeout` passes with none, or after an
    /// error.
    pub fn iter(&mut self, timeout: Duration) -> impl Iterator<Item = Result<SystemEvent>> {
        until_quiet(move || self.wait(timeout))
    }
}

impl Drop for SystemEventSet {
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
