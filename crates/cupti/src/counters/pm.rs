//! PM sampling: a device's metrics at regular moments, while its work runs undisturbed.

use std::fmt;
use std::marker::PhantomData;
use std::time::{Duration, Instant};

use cupti_sys::*;

use super::claim::ClaimGuard;
use super::host::{self, Plan, Target};
use super::{Collector, Running, Stopped, Values};
use crate::ffi::shape::request;
use crate::ffi::shape::room;
use crate::{Cupti, Error, LiveContext, Result, Span, Status, release};

/// The most samples that one read takes.
const MOST_SAMPLES: u32 = 1 << 20;

/// The time between two samples.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interval {
    /// A fixed time. Turing and the A100 cannot do this.
    Time(Duration),
    /// Cycles of the GPU's system clock, whose speed varies.
    Cycles(u64),
}

impl From<Duration> for Interval {
    fn from(time: Duration) -> Self {
        Self::Time(time)
    }
}

/// Options for a [`PmSampler`].
#[derive(Debug, Clone)]
#[must_use]
pub struct PmOptions {
    interval: Interval,
    buffer_size: usize,
    keeps_latest: bool,
}

impl PmOptions {
    /// A sample at each `interval`, into a buffer of 512 MiB.
    pub fn new(interval: impl Into<Interval>) -> Self {
        Self {
            interval: interval.into(),
            buffer_size: 512 << 20,
            keeps_latest: false,
        }
    }

    /// The bytes of the buffer that samples wait in until they are read.
    pub fn buffer_size(mut self, bytes: usize) -> Self {
        self.buffer_size = bytes;
        self
    }

    /// Has a full buffer lose its oldest samples, and not the newest. It needs CUPTI 12.8.
    pub fn keep_latest(mut self, keep: bool) -> Self {
        self.keeps_latest = keep;
        self
    }
}

/// The samples since the last read.
#[derive(Debug, Clone, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Samples {
    /// In order of time.
    pub samples: Vec<Sample>,
    /// Whether some were lost, because the buffer filled or there were over a million. Read more
    /// often, or sample less often.
    pub has_overflowed: bool,
}

/// The metrics of one interval.
#[derive(Debug, Clone, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Sample {
    /// The interval, on [CUPTI's clock](crate::Timestamp).
    pub span: Span,
    /// Its metrics.
    pub values: Values,
}

/// Samples a whole device, whichever process its work is from. It needs CUPTI 12.6.
///
/// ```compile_fail,E0599
/// fn twice(sampler: cupti::counters::PmSampler) -> cupti::Result<()> {
///     sampler.start()?.start()?;
///     Ok(())
/// }
/// ```
#[must_use]
pub struct PmSampler<S = Stopped>(Box<Sampler>, PhantomData<S>);

struct Sampler {
    object: *mut CUpti_PmSampling_Object,
    /// While it runs, the moment of the start or of the last read.
    since: Option<Instant>,
    /// For how long it ran before that, without being read.
    unread: Duration,
    /// No two samples are closer than this.
    shortest: Duration,
    plan: Plan,
    claim: ClaimGuard,
}

// SAFETY: the object belongs to no thread.
unsafe impl Send for Sampler {}

/// A request of the sampler's object.
macro_rules! ask {
    ($it:expr, $function:ident, $ty:ident[..=$last:ident] { $($fields:tt)* }) => {
        request!($it.claim, $function, $ty[structSize..=$last] {
            pPmSamplingObject: $it.object,
            $($fields)*
        })
    };
}

impl PmSampler<Stopped> {
    /// Sets up the sampling of `metrics`, which must fit in one pass. This starts CUDA, but needs
    /// no context.
    #[doc(alias = "cuptiPmSamplingEnable", alias = "cuptiPmSamplingSetConfig")]
    #[doc(alias = "cuptiPmSamplingGetCounterAvailability")]
    #[doc(alias = "cuptiPmSamplingDisable")]
    pub fn new(
        cupti: &Cupti,
        device: u32,
        metrics: &[impl AsRef<str>],
        options: &PmOptions,
    ) -> Result<Self> {
        let version = cupti.api_version()?;
        Error::require("PM sampling", const { release::version("12.6") }, version)?;
        if options.keeps_latest {
            Error::require(
                "keeping the latest samples",
                const { release::version("12.8") },
                version,
            )?;
        }
        cupti.device(device)?;
        let claim = ClaimGuard::on_gpu(cupti, "a PM sampler", Some(device as usize))?;
        // SAFETY: the device exists, and the function writes no more than the size.
        let availability = host::image(|image, size| unsafe {
            let answer = request!(
                cupti, cuptiPmSamplingGetCounterAvailability,
                CUpti_PmSampling_GetCounterAvailability_Params
                    [structSize..=pCounterAvailabilityImage]
                {
                    deviceIndex: device as usize,
                    counterAvailabilityImageSize: size,
                    pCounterAvailabilityImage: image,
                }
            )?;
            Ok(answer.counterAvailabilityImageSize)
        })?;
        let target = Target::of_device(cupti, device, Collector::PmSampler, availability)?;
        let plan = Plan::new(target, metrics)?;
        if plan.passes > 1 {
            return Err(Error::TooManyPasses {
                passes: plan.passes,
            });
        }
        // SAFETY: the device exists.
        let answer = unsafe {
            request!(
                cupti, cuptiPmSamplingEnable,
                CUpti_PmSampling_Enable_Params[structSize..=pPmSamplingObject] {
                    deviceIndex: device as usize,
                }
            )
        }?;
        let mut sampler = Box::new(Sampler {
            object: answer.pPmSamplingObject,
            since: None,
            unread: Duration::ZERO,
            shortest: match options.interval {
                Interval::Time(time) => time,
                // No GPU's clock is near 4 GHz.
                Interval::Cycles(cycles) => Duration::from_nanos(cycles / 4),
            },
            plan,
            claim,
        });
        sampler.configure(options)?;
        Ok(Self(sampler, PhantomData))
    }

    /// Starts sampling.
    #[doc(alias = "cuptiPmSamplingStart")]
    pub fn start(mut self) -> Result<PmSampler<Running>> {
        let now = Instant::now();
        // SAFETY: the object is live and configured.
        unsafe {
            ask!(
                self.0, cuptiPmSamplingStart,
                CUpti_PmSampling_Start_Params[..=pPmSamplingObject] {}
            )
        }?;
        self.0.since = Some(now);
        Ok(PmSampler(self.0, PhantomData))
    }
}

impl PmSampler<Running> {
    /// Stops sampling. What has been sampled can still be read.
    #[doc(alias = "cuptiPmSamplingStop")]
    pub fn stop(mut self) -> Result<PmSampler<Stopped>> {
        self.0.stop()?;
        Ok(PmSampler(self.0, PhantomData))
    }
}

impl<S> PmSampler<S> {
    /// Takes the samples that have come since the last read.
    #[doc(alias = "cuptiPmSamplingDecodeData")]
    #[doc(alias = "cuptiPmSamplingGetCounterDataSize")]
    #[doc(alias = "cuptiPmSamplingCounterDataImageInitialize")]
    #[doc(alias = "cuptiPmSamplingGetCounterDataInfo")]
    #[doc(alias = "cuptiPmSamplingCounterDataGetSampleInfo")]
    pub fn read(&mut self) -> Result<Samples> {
        self.0.read()
    }
}

impl LiveContext {
    /// Samples `metrics` of this context's device, until `work` and what it launched have ended.
    pub fn sample_metrics(
        &self,
        metrics: &[impl AsRef<str>],
        interval: impl Into<Interval>,
        work: impl FnOnce(),
    ) -> Result<Samples> {
        let options = PmOptions::new(interval);
        let sampler =
            PmSampler::new(self.cupti(), self.device_id()?, metrics, &options)?.start()?;
        work();
        self.synchronize()?;
        sampler.stop()?.read()
    }
}

impl Sampler {
    fn configure(&mut self, options: &PmOptions) -> Result<()> {
        let (trigger, interval) = match options.interval {
            Interval::Time(time) => (
                CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL,
                time.as_nanos().try_into().unwrap_or(u64::MAX),
            ),
            Interval::Cycles(cycles) => {
                (CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL, cycles)
            }
        };
        if interval == 0 || options.buffer_size == 0 {
            let problem = "PM sampling needs an interval and a buffer that are not zero";
            return Err(Error::BadArgument { problem });
        }
        macro_rules! configure {
            ($last:ident) => {
                ask!(self, cuptiPmSamplingSetConfig, CUpti_PmSampling_SetConfig_Params[..=$last] {
                    configSize: self.plan.config.len(),
                    pConfig: self.plan.config.as_ptr(),
                    hardwareBufferSize: options.buffer_size,
                    samplingInterval: interval,
                    triggerMode: trigger,
                    hwBufferAppendMode: CUpti_PmSampling_HardwareBuffer_AppendMode(
                        options.keeps_latest.into(),
                    ),
                })
            };
        }
        let has_mode = self.claim.cupti.api_version()? >= const { release::version("12.8") };
        // SAFETY: the image has that size, and outlives the object.
        unsafe {
            if has_mode {
                configure!(hwBufferAppendMode)
            } else {
                configure!(triggerMode)
            }
        }
        .map(drop)
    }

    fn stop(&mut self) -> Result<()> {
        self.unread += self
            .since
            .take()
            .map_or(Duration::ZERO, |since| since.elapsed());
        // SAFETY: the object is running.
        unsafe {
            ask!(self, cuptiPmSamplingStop, CUpti_PmSampling_Stop_Params[..=pPmSamplingObject] {})
        }
        .map(drop)
    }

    /// An empty image with room for all that can have been sampled, since decoding throws away
    /// what does not fit.
    fn image(&self) -> Result<Vec<u8>> {
        let time = self.unread + self.since.map_or(Duration::ZERO, |since| since.elapsed());
        // Sampling goes on while the image is made.
        let time = time + time / 4 + Duration::from_millis(20);
        let count = time.as_nanos() / self.shortest.as_nanos().max(1) + 16;
        let mut names = self.plan.name_list();
        // SAFETY: the list and the image have the sizes that go with them.
        unsafe {
            let answer = ask!(
                self, cuptiPmSamplingGetCounterDataSize,
                CUpti_PmSampling_GetCounterDataSize_Params[..=counterDataSize] {
                    pMetricNames: names.as_mut_ptr(),
                    numMetrics: names.len(),
                    maxSamples: count.min(MOST_SAMPLES.into()) as u32,
                }
            )?;
            let mut image = room(answer.counterDataSize)?;
            ask!(
                self, cuptiPmSamplingCounterDataImageInitialize,
                CUpti_PmSampling_CounterDataImage_Initialize_Params[..=pCounterData] {
                    counterDataSize: image.len(),
                    pCounterData: image.as_mut_ptr(),
                }
            )?;
            Ok(image)
        }
    }

    fn read(&mut self) -> Result<Samples> {
        let mut samples = Samples::default();
        if self.since.is_none() && self.unread.is_zero() {
            return Ok(samples);
        }
        let mut image = self.image()?;
        (self.since, self.unread) = (self.since.map(|_| Instant::now()), Duration::ZERO);
        // SAFETY: the image is set up, and has that size.
        let decoded = unsafe {
            ask!(self, cuptiPmSamplingDecodeData, CUpti_PmSampling_DecodeData_Params[..=overflow] {
                pCounterDataImage: image.as_mut_ptr(),
                counterDataImageSize: image.len(),
            })
        };
        samples.has_overflowed = match decoded {
            Ok(it) => {
                let is_full = CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL;
                it.overflow != 0 || it.decodeStopReason == is_full
            }
            // This is how it says that the buffer overflowed.
            Err(error) if error.status() == Some(Status::OutOfMemory) => true,
            Err(error) => return Err(error),
        };
        // SAFETY: the image is whole, and no index passes its count.
        unsafe {
            let info = request!(
                self.claim.cupti, cuptiPmSamplingGetCounterDataInfo,
                CUpti_PmSampling_GetCounterDataInfo_Params[structSize..=numCompletedSamples] {
                    pCounterDataImage: image.as_ptr(),
                    counterDataImageSize: image.len(),
                }
            )?;
            for index in 0..info.numCompletedSamples {
                let times = ask!(
                    self, cuptiPmSamplingCounterDataGetSampleInfo,
                    CUpti_PmSampling_CounterData_GetSampleInfo_Params[..=endTimestamp] {
                        pCounterDataImage: image.as_ptr(),
                        counterDataImageSize: image.len(),
                        sampleIndex: index,
                    }
                )?;
                if let Some(span) = Span::known(times.startTimestamp, times.endTimestamp) {
                    let values = self.plan.evaluate(&image, index)?;
                    samples.samples.push(Sample { span, values });
                }
            }
        }
        Ok(samples)
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        if self.since.is_some() {
            let _ = self.stop();
        }
        // SAFETY: the object is live, and is not used again.
        let disabled = unsafe {
            ask!(
                self, cuptiPmSamplingDisable,
                CUpti_PmSampling_Disable_Params[..=pPmSamplingObject] {}
            )
        };
        if disabled.is_err() {
            // CUPTI may still use it.
            std::mem::forget(std::mem::take(&mut self.plan.config));
        }
    }
}

impl<S> fmt::Debug for PmSampler<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PmSampler")
            .field("metrics", &self.0.plan.names)
            .field("is_running", &self.0.since.is_some())
            .finish_non_exhaustive()
    }
}
