//! The short histories that the driver keeps.

use crate::prelude::*;

const FUNCTION: &str = "nvmlDeviceGetSamples";

enums! {
    /// A quantity that the driver samples.
    pub enum Sampling: nvmlSamplingType_t {
        /// In milliwatts.
        Power = NVML_TOTAL_POWER_SAMPLES "power",
        /// In percent.
        GpuUtilization = NVML_GPU_UTILIZATION_SAMPLES "GPU utilization",
        /// In percent.
        MemoryUtilization = NVML_MEMORY_UTILIZATION_SAMPLES "memory utilization",
        /// In percent.
        EncoderUtilization = NVML_ENC_UTILIZATION_SAMPLES "encoder utilization",
        /// In percent.
        DecoderUtilization = NVML_DEC_UTILIZATION_SAMPLES "decoder utilization",
        ProcessorClock = NVML_PROCESSOR_CLK_SAMPLES "processor clock",
        MemoryClock = NVML_MEMORY_CLK_SAMPLES "memory clock",
        /// In milliwatts, for a module that holds a CPU too.
        ModulePower = NVML_MODULE_POWER_SAMPLES "module power",
        /// In percent.
        JpegUtilization = NVML_JPG_UTILIZATION_SAMPLES "JPEG decoder utilization",
        /// In percent.
        OpticalFlowUtilization = NVML_OFA_UTILIZATION_SAMPLES "optical flow utilization",
    }
}

records! {
    /// One reading from the driver's history.
    #[derive(Copy)]
    pub struct Sample from (value_type, raw): (nvmlValueType_t, nvmlSample_t) {
        /// When it was taken.
        timestamp: SystemTime = raw.timeStamp,
        /// The reading, in the unit of its [`Sampling`].
        value: Value = (value_type, raw.sampleValue),
    }
}

/// # Samples
///
/// The driver keeps a short history of some readings, each in the unit of its [`Sampling`]. One
/// that the GPU does not sample is [unsupported](Error::is_unsupported). With no new samples, the
/// list is empty.
///
/// ```
/// use nvml::Sampling;
///
/// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
/// let mut since = None;
/// // At each poll:
/// for sample in gpu.samples(Sampling::Power, since)? {
///     println!("{} mW", sample.value);
///     since = Some(sample.timestamp);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl Device {
    /// The samples that are newer than `since`, oldest first; all of them for `None`.
    ///
    /// To follow a quantity, pass the last sample's timestamp to the next call. The driver moves a
    /// sample's timestamp by up to 0.1 ms from one call to the next, so a sample within 1 ms of
    /// `since` counts as seen. A call takes up to a few milliseconds.
    ///
    /// Calls `nvmlDeviceGetSamples`.
    #[doc(alias = "nvmlDeviceGetSamples")]
    pub fn samples(
        &self,
        sampling: Sampling,
        since: impl Into<Option<SystemTime>>,
    ) -> Result<Vec<Sample>> {
        self.samples_after(sampling, unseen(since.into()))
    }

    fn samples_after(&self, sampling: Sampling, since: u64) -> Result<Vec<Sample>> {
        let (handle, sampling) = (self.handle(), sampling.into_raw());
        let mut value_type = nvmlValueType_t::default();
        // SAFETY: the function writes one type, and a list of up to `count` samples.
        let samples = shape::list(FUNCTION, 128, |count, to| unsafe {
            call!(
                self.api(),
                nvmlDeviceGetSamples(handle, sampling, since, &mut value_type, count, to)
            )
        });
        let samples = empty_if_not_found(samples)?.into_iter();
        Ok(samples
            .map(|raw| Sample::from_raw((value_type, raw)))
            .collect())
    }

    /// The rounded mean of the samples of the last `window`.
    pub(crate) fn average(&self, sampling: Sampling, window: Duration) -> Result<Option<u32>> {
        let start = SystemTime::now().checked_sub(window);
        let samples = self.samples_after(sampling, timestamp(start))?;
        if samples.is_empty() {
            return Ok(None);
        }
        // An f64 adds a million 32-bit values exactly.
        let sum: Option<f64> = samples.iter().map(|sample| sample.value.to_f64()).sum();
        let sum = sum.ok_or_else(|| bad("gave samples of an unrecognized type"))?;
        let mean = (sum / samples.len() as f64).round();
        if !(0.0..=f64::from(u32::MAX)).contains(&mean) {
            return Err(bad("gave samples whose mean is out of range"));
        }
        Ok(Some(mean as u32))
    }
}

/// The timestamp after which a sample is not the one that was seen at `since`.
pub(crate) fn unseen(since: Option<SystemTime>) -> u64 {
    const JITTER: u64 = 1000;
    since.map_or(0, |_| timestamp(since).saturating_add(JITTER))
}

fn bad(problem: &'static str) -> Error {
    Error::BadAnswer {
        function: FUNCTION,
        problem,
    }
}
