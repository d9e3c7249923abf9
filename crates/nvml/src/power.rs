//! Power draw and its limits.

use std::time::Duration;

use crate::methods::methods;
use crate::{Device, Milliwatts, Result, Sampling};

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    unsafe impl Device {
        /// What the board draws: a one-second mean on Ampere (except the A100) and later, and the
        /// latest reading before that.
        fn power_usage() -> Milliwatts = get nvmlDeviceGetPowerUsage;
        /// The limit that software has set.
        fn power_management_limit() -> Milliwatts = get nvmlDeviceGetPowerManagementLimit;
        /// The limit in force, which the machine's management controller may have set lower.
        fn enforced_power_limit() -> Milliwatts = get nvmlDeviceGetEnforcedPowerLimit;
    }
}

impl Device {
    /// The mean of the power samples of the last `window`, or `None` if there are none.
    ///
    /// The driver keeps about 2.4 seconds of them, so a longer window adds nothing.
    pub fn average_power_usage(&self, window: Duration) -> Result<Option<Milliwatts>> {
        Ok(self.average(Sampling::Power, window)?.map(Milliwatts))
    }
}
