//! GPU performance monitoring (GPM): how full the multiprocessors, tensor cores and links are.
//!
//! ```
//! use nvml::gpm::GpmMetric;
//!
//! # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
//! let mut sampler = gpu.gpm_sampler(&[GpmMetric::SM_UTIL, GpmMetric::ANY_TENSOR_UTIL])?;
//! for reading in sampler.sample()?.readings {
//!     println!("{}: {:.0} {}", reading.metric, reading.value?, reading.unit);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Each reading comes with its unit, which for most is percent, and has a result of its own. GPM is
//! [unsupported](crate::Error::is_unsupported) before Hopper.

use std::time::Instant;
use std::{fmt, mem, thread};

use nvkit_core::text;

use crate::prelude::*;

const METRICS_GET: &str = "nvmlGpmMetricsGet";

/// A quantity that GPM measures. The constants are the header's, less `NVML_GPM_METRIC_`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct GpmMetric(
    #[cfg_attr(feature = "serde", serde(deserialize_with = "GpmMetric::read"))] pub u32,
);

/// Measures metrics over the spans between its samples.
pub struct GpmSampler {
    device: Device,
    gpu_instance: Option<u32>,
    metrics: Vec<GpmMetric>,
    previous: Sample,
    next: Sample,
    taken: Instant,
    /// Kept, since it is 19 kB. Its array has grown with no new version, so this is the largest.
    request: Box<nvmlGpmMetricsGet_t>,
}

// SAFETY: the samples belong to no thread, and every use of them takes `&mut self`.
unsafe impl Send for GpmSampler {}
// SAFETY: as for `Send`.
unsafe impl Sync for GpmSampler {}

/// The metrics of one span.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct GpmReport {
    /// The time between the two samples.
    pub interval: Duration,
    /// Each metric, in the order that they were asked for.
    pub readings: Vec<GpmReading>,
}

/// One metric of a [`GpmReport`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct GpmReading {
    /// Which one.
    pub metric: GpmMetric,
    /// Its value, or why there is none.
    pub value: Result<f64>,
    /// The driver's name for its unit, such as "%" or "MiB/s".
    pub unit: String,
}

impl GpmReport {
    /// The result for `metric`, if it was asked for.
    pub fn get(&self, metric: GpmMetric) -> Option<Result<f64>> {
        let reading = self.readings.iter().find(|each| each.metric == metric)?;
        Some(reading.value.clone())
    }
}

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    /// # Performance monitoring
    ///
    /// See [`gpm`](crate::gpm).
    unsafe impl Device {
        /// Whether this device has GPM.
        fn gpm_support(&self) -> bool = get nvmlGpmQueryDeviceSupport(self)
            with nvmlGpmSupport_t { version: NVML_GPM_SUPPORT_VERSION }.isSupportedDevice;
        /// Whether the GPU is streaming its counters, which GPM needs under Windows' TCC driver.
        fn gpm_streaming_enabled(&self) -> bool = get nvmlGpmQueryIfStreamingEnabled(self);
    }

    unsafe impl Control<'_, Device> {
        /// Starts or stops that stream.
        fn set_gpm_streaming_enabled(&self, enabled: bool)
            = run nvmlGpmSetStreamingEnabled(self.0, enabled);
    }
}

impl Device {
    /// Starts measuring `metrics` on this GPU or MIG device.
    ///
    /// Calls `nvmlGpmSampleAlloc` and `nvmlGpmSampleGet`, and on drop `nvmlGpmSampleFree`.
    #[doc(alias = "gpm_sample")]
    #[doc(alias = "nvmlGpmSampleFree")]
    #[doc(alias = "nvmlGpmSampleAlloc")]
    #[doc(alias = "nvmlGpmSampleGet")]
    pub fn gpm_sampler(&self, metrics: &[GpmMetric]) -> Result<GpmSampler> {
        GpmSampler::start(self, None, metrics)
    }

    /// Starts measuring `metrics` on the GPU instance of this id.
    ///
    /// Calls `nvmlGpmSampleAlloc` and `nvmlGpmMigSampleGet`.
    #[doc(alias = "nvmlGpmSampleAlloc")]
    #[doc(alias = "nvmlGpmMigSampleGet")]
    pub fn gpm_sampler_for_instance(&self, id: u32, metrics: &[GpmMetric]) -> Result<GpmSampler> {
        GpmSampler::start(self, Some(id), metrics)
    }
}

impl GpmSampler {
    /// The shortest span. The GPU refreshes its counters every 100 ms, and for two samples of one
    /// refresh the driver reports success, and zero for everything.
    pub const MIN_INTERVAL: Duration = Duration::from_millis(110);

    fn start(device: &Device, gpu_instance: Option<u32>, metrics: &[GpmMetric]) -> Result<Self> {
        let mut sampler = Self {
            device: device.clone(),
            gpu_instance,
            metrics: metrics.into(),
            previous: Sample::new(device.nvml())?,
            next: Sample::new(device.nvml())?,
            taken: Instant::now(),
            request: Box::default(),
        };
        sampler.take_next()?;
        sampler.advance();
        Ok(sampler)
    }

    /// The metrics since the previous sample, or since the start. It first sleeps for whatever is
    /// left of [`MIN_INTERVAL`](Self::MIN_INTERVAL).
    ///
    /// Calls `nvmlGpmMetricsGet`.
    #[doc(alias = "nvmlGpmMetricsGet")]
    pub fn sample(&mut self) -> Result<GpmReport> {
        thread::sleep(Self::MIN_INTERVAL.saturating_sub(self.taken.elapsed()));
        let interval = self.taken.elapsed();
        self.take_next()?;
        // The array of the first drivers to have GPM.
        const BATCH: usize = 98;
        let batches = self.metrics.chunks(BATCH).map(|batch| {
            let samples = [&self.previous, &self.next];
            compute(self.device.api(), &mut self.request, samples, batch)
        });
        let readings = batches.collect::<Result<Vec<_>>>();
        // Even after a failure, or a previous sample that the driver refuses would stay for ever.
        self.advance();
        let readings = readings?.concat();
        Ok(GpmReport { interval, readings })
    }

    /// As [`sample`](Self::sample), but `None` where that would sleep.
    pub fn try_sample(&mut self) -> Result<Option<GpmReport>> {
        let is_due = self.taken.elapsed() >= Self::MIN_INTERVAL;
        is_due.then(|| self.sample()).transpose()
    }

    fn take_next(&mut self) -> Result<()> {
        let (api, handle, sample) = (self.device.api(), self.device.handle(), self.next.handle);
        // SAFETY: the sample is live, and is ours alone.
        unsafe {
            match self.gpu_instance {
                Some(id) => call!(api, nvmlGpmMigSampleGet(handle, id, sample)),
                None => call!(api, nvmlGpmSampleGet(handle, sample)),
            }
        }
    }

    fn advance(&mut self) {
        mem::swap(&mut self.previous, &mut self.next);
        self.taken = Instant::now();
    }
}

fn compute(
    api: &Api,
    request: &mut nvmlGpmMetricsGet_t,
    [earlier, later]: [&Sample; 2],
    metrics: &[GpmMetric],
) -> Result<Vec<GpmReading>> {
    request.version = NVML_GPM_METRICS_GET_VERSION;
    request.numMetrics = metrics.len() as u32;
    (request.sample1, request.sample2) = (earlier.handle, later.handle);
    for (entry, metric) in request.metrics.iter_mut().zip(metrics) {
        *entry = nvmlGpmMetric_t::default();
        entry.metricId = metric.0;
    }
    // SAFETY: both samples are live, and the function fills in the one struct.
    unsafe { call!(api, nvmlGpmMetricsGet(request)) }?;
    let reading = |(&metric, raw): (&GpmMetric, &nvmlGpmMetric_t)| GpmReading {
        metric,
        value: check(METRICS_GET, raw.nvmlReturn).and(match raw.value {
            0.0..f64::INFINITY => Ok(raw.value),
            _ => Err(Error::BadAnswer {
                function: METRICS_GET,
                problem: "gave a value that is negative or no number, as after a reset",
            }),
        }),
        // SAFETY: the unit is null, or a constant string of the library.
        unit: unsafe { text::from_ptr(raw.metricInfo.unit) }
            .unwrap_or_default()
            .into_owned(),
    };
    Ok(metrics.iter().zip(&request.metrics).map(reading).collect())
}

impl fmt::Debug for GpmSampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GpmSampler")
            .field("device", &self.device)
            .field("metrics", &self.metrics)
            .finish_non_exhaustive()
    }
}

/// A buffer of counters that NVML has allocated.
struct Sample {
    nvml: Nvml,
    handle: nvmlGpmSample_t,
}

impl Sample {
    fn new(nvml: &Nvml) -> Result<Self> {
        // SAFETY: the function writes one handle.
        let handle = shape::get(|to| unsafe { call!(nvml.api(), nvmlGpmSampleAlloc(to)) })?;
        let nvml = nvml.clone();
        Ok(Self { nvml, handle })
    }
}

impl Drop for Sample {
    fn drop(&mut self) {
        // SAFETY: nothing uses the sample afterwards. If freeing fails, it leaks.
        let _ = unsafe { call!(self.nvml.api(), nvmlGpmSampleFree(self.handle)) };
    }
}
