//! Clock frequencies and performance states.

use nvkit_core::call;
use nvml_sys::*;

use crate::convert::{IntoRaw, enums};
use crate::error::Fallback;
use crate::methods::methods;
use crate::{Device, Megahertz, Result, shape};

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    unsafe impl Device {
        /// The current frequency of `clock`.
        fn clock_info(clock: Clock) -> Megahertz = get nvmlDeviceGetClockInfo;
        /// The current P-state.
        fn performance_state() -> PerformanceState = get nvmlDeviceGetPerformanceState;
    }
}

impl Device {
    /// The frequency that `clock` aims for while programs run.
    ///
    /// Calls `nvmlDeviceGetApplicationsClock` or `nvmlDeviceGetClock`.
    pub fn applications_clock(&self, clock: Clock) -> Result<Megahertz> {
        let (api, handle, clock) = (self.api(), self.handle(), clock.into_raw());
        let target = NVML_CLOCK_ID_APP_CLOCK_TARGET;
        // SAFETY: each function writes one integer.
        unsafe {
            shape::get(|out| call!(api, nvmlDeviceGetApplicationsClock(handle, clock, out))).or_try(
                || shape::get(|out| call!(api, nvmlDeviceGetClock(handle, clock, target, out))),
            )
        }
    }
}

enums! {
    /// One of a GPU's clocks.
    pub enum Clock: nvmlClockType_t {
        Graphics = NVML_CLOCK_GRAPHICS "graphics",
        /// The streaming multiprocessors, which run kernels.
        Sm = NVML_CLOCK_SM "SM",
        Memory = NVML_CLOCK_MEM "memory",
        Video = NVML_CLOCK_VIDEO "video",
    }

    /// A P-state, from P0, the fastest, to P15, the most frugal.
    pub enum PerformanceState: nvmlPstates_t {
        P0 = NVML_PSTATE_0 "P0",
        P1 = NVML_PSTATE_1 "P1",
        P2 = NVML_PSTATE_2 "P2",
        P3 = NVML_PSTATE_3 "P3",
        P4 = NVML_PSTATE_4 "P4",
        P5 = NVML_PSTATE_5 "P5",
        P6 = NVML_PSTATE_6 "P6",
        P7 = NVML_PSTATE_7 "P7",
        P8 = NVML_PSTATE_8 "P8",
        P9 = NVML_PSTATE_9 "P9",
        P10 = NVML_PSTATE_10 "P10",
        P11 = NVML_PSTATE_11 "P11",
        P12 = NVML_PSTATE_12 "P12",
        P13 = NVML_PSTATE_13 "P13",
        P14 = NVML_PSTATE_14 "P14",
        P15 = NVML_PSTATE_15 "P15",
        Unknown = NVML_PSTATE_UNKNOWN "Unknown",
    }
}
