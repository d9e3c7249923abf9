//! How a GPU is shared, and whether it drives a display.

use nvml_sys::*;

use crate::Device;
use crate::convert::enums;
use crate::methods::methods;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    unsafe impl Device {
        /// Who may create a CUDA context on this GPU.
        fn compute_mode() -> ComputeMode = get nvmlDeviceGetComputeMode;
        /// Whether a monitor is plugged in, which NVML calls the display mode.
        #[doc(alias = "display_mode")]
        fn is_display_connected() -> bool = get nvmlDeviceGetDisplayMode;
        /// Whether a display server is using this GPU, with a monitor or without.
        #[doc(alias = "display_active")]
        fn is_display_active() -> bool = get nvmlDeviceGetDisplayActive;
    }
}

enums! {
    /// Who may create a CUDA context.
    pub enum ComputeMode: nvmlComputeMode_t {
        /// Any number of processes.
        Default = NVML_COMPUTEMODE_DEFAULT "Default",
        /// One thread. No current driver offers this.
        ExclusiveThread = NVML_COMPUTEMODE_EXCLUSIVE_THREAD "Exclusive thread",
        /// Nobody.
        Prohibited = NVML_COMPUTEMODE_PROHIBITED "Prohibited",
        /// One process.
        ExclusiveProcess = NVML_COMPUTEMODE_EXCLUSIVE_PROCESS "Exclusive process",
    }
}
