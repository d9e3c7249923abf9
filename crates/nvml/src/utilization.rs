//! How busy a GPU's engines are.

use std::ffi::c_uint;
use std::time::Duration;

use nvml_sys::*;

use crate::convert::FromRaw;
use crate::methods::methods;
use crate::{Device, Percent, Result, Sampling};

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    unsafe impl Device {
        /// How busy the GPU and its memory were in the driver's latest period, of up to a second.
        fn utilization_rates() -> Utilization = get nvmlDeviceGetUtilizationRates;
        /// How busy the video encoder is.
        fn encoder_utilization() -> UtilizationInfo = pair nvmlDeviceGetEncoderUtilization;
        /// How busy the video decoder is.
        fn decoder_utilization() -> UtilizationInfo = pair nvmlDeviceGetDecoderUtilization;
    }
}

impl Device {
    /// The mean of the GPU utilisation samples of the last `window`, or `None` if there are none.
    ///
    /// The driver keeps about 14 seconds of them, so a longer window adds nothing.
    pub fn average_gpu_utilization(&self, window: Duration) -> Result<Option<Percent>> {
        Ok(self.average(Sampling::GpuUtilization, window)?.map(Percent))
    }
}

/// The share of time in which the GPU was doing anything at all, which is not how full it was.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Utilization {
    /// Time with a kernel running.
    pub gpu: Percent,
    /// Time with a memory read or write under way.
    pub memory: Percent,
}

/// How busy one engine was.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct UtilizationInfo {
    /// The share of the period in which it was busy.
    pub utilization: Percent,
    /// The period that the driver measured.
    pub sampling_period: Duration,
}

impl FromRaw<nvmlUtilization_t> for Utilization {
    #[inline]
    fn from_raw(raw: nvmlUtilization_t) -> Self {
        Self {
            gpu: Percent(raw.gpu),
            memory: Percent(raw.memory),
        }
    }
}

impl FromRaw<(c_uint, c_uint)> for UtilizationInfo {
    #[inline]
    fn from_raw((utilization, period): (c_uint, c_uint)) -> Self {
        Self {
            utilization: Percent(utilization),
            sampling_period: Duration::from_micros(period.into()),
        }
    }
}
