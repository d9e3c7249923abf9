//! PC sampling: which instructions the warps are at, and why they are not moving on.

use std::ffi::c_char;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use cupti_sys::*;
use nvkit_core::text;

use super::claim::ClaimGuard;
use super::pc_buffer::PcBuffer;
use super::pc_collector::PcCollector;
use super::pc_samples::{PcSamples, Reason, Reasons};
use super::{Running, Stopped};
use crate::callback::listen::Listening;
use crate::ffi::shape::request;
use crate::ffi::shape::{request_in, room};
use crate::{Error, LiveContext, Result};

/// Options for a [`PcSampler`].
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct PcOptions {
    period: Option<u32>,
    buffer_size: Option<usize>,
    is_serialized: bool,
}

impl PcOptions {
    /// CUPTI's period for the GPU, a buffer of 512 MiB, and kernels that overlap as they like.
    pub fn new() -> Self {
        Self::default()
    }

    /// The cycles between two samples of a multiprocessor: a power of two, from 32.
    pub fn period(mut self, cycles: u32) -> Self {
        self.period = Some(cycles);
        self
    }

    /// The bytes of the buffer that samples wait in until CUPTI's thread takes them.
    pub fn buffer_size(mut self, bytes: usize) -> Self {
        self.buffer_size = Some(bytes);
        self
    }

    /// Runs kernels one at a time, so that samples have a
    /// [correlation id](super::InstructionSamples::correlation_id).
    pub fn serialize(mut self, serialize: bool) -> Self {
        self.is_serialized = serialize;
        self
    }
}

/// Samples the kernels of one context.
///
/// CUPTI wants its samples collected after each serialised kernel, and when a module is unloaded.
/// So a running sampler listens to callbacks. It shares your subscriber or session if you have one,
/// unseen. If another tool holds the subscription, only your own reads collect them.
#[must_use]
pub struct PcSampler<S = Stopped>(Box<Sampler>, PhantomData<S>);

struct Sampler {
    /// It is there while sampling runs.
    listening: Option<Listening>,
    is_serialized: bool,
    reasons: Reasons,
    /// The buffer that CUPTI keeps until it is disabled.
    kept: Option<PcBuffer>,
    collector: Arc<PcCollector>,
    context: LiveContext,
    claim: ClaimGuard,
}

impl PcSampler<Stopped> {
    /// Sets up the sampling of a context.
    #[doc(
        alias = "cuptiPCSamplingEnable",
        alias = "cuptiPCSamplingSetConfigurationAttribute"
    )]
    #[doc(alias = "cuptiPCSamplingDisable")]
    pub fn new(context: &LiveContext, options: &PcOptions) -> Result<Self> {
        if options
            .period
            .is_some_and(|cycles| cycles < 32 || !cycles.is_power_of_two())
        {
            let problem = "the period of PC sampling must be a power of two, from 32";
            return Err(Error::BadArgument { problem });
        }
        let claim =
            ClaimGuard::on_gpu(context.cupti(), "a PC sampler", Some(context.raw().addr()))?;
        // SAFETY: the context is live until sampling is disabled.
        context.as_current(|| unsafe {
            request!(claim, cuptiPCSamplingEnable, CUpti_PCSamplingEnableParams[size..=ctx] {
                ctx: context.raw(),
            })
        })?;
        let mut sampler = Box::new(Sampler {
            listening: None,
            is_serialized: options.is_serialized,
            reasons: Reasons::new(),
            kept: None,
            collector: Arc::new(PcCollector::new(context)),
            context: context.clone(),
            claim,
        });
        sampler.configure(options)?;
        Ok(Self(sampler, PhantomData))
    }

    /// Waits for the context's earlier work, and starts sampling.
    #[doc(alias = "cuptiPCSamplingStart")]
    pub fn start(mut self) -> Result<PcSampler<Running>> {
        self.0.context.synchronize()?;
        let listener = self.0.collector.listener(self.0.is_serialized);
        let listening = self.0.context.cupti().listen(listener);
        // SAFETY: sampling is enabled and configured.
        unsafe {
            request_in!(
                self.0, cuptiPCSamplingStart,
                CUpti_PCSamplingStartParams[size..=ctx] {}
            )
        }?;
        self.0.listening = Some(listening);
        Ok(PcSampler(self.0, PhantomData))
    }
}

impl PcSampler<Running> {
    /// Waits for the context's work, and stops sampling. The samples wait for a read.
    #[doc(alias = "cuptiPCSamplingStop")]
    pub fn stop(mut self) -> Result<PcSampler<Stopped>> {
        self.0.context.synchronize()?;
        self.0.stop()?;
        self.0.collect()?;
        Ok(PcSampler(self.0, PhantomData))
    }
}

impl<S> PcSampler<S> {
    /// What a warp can be waiting for, on this GPU.
    #[doc(alias = "cuptiPCSamplingGetStallReasons")]
    #[doc(alias = "cuptiPCSamplingGetNumStallReasons")]
    pub fn stall_reasons(&self) -> Vec<Arc<str>> {
        let reasons = self.0.reasons.values().filter(|reason| !reason.is_idle);
        reasons.map(|reason| reason.name.clone()).collect()
    }

    /// The cycles between two samples of a multiprocessor.
    #[doc(alias = "cuptiPCSamplingGetConfigurationAttribute")]
    pub fn period(&self) -> Result<u32> {
        let mut info = attribute(CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD, 0);
        // SAFETY: the list has one attribute, whose kind selects the member.
        let exponent = unsafe {
            request_in!(
                self.0, cuptiPCSamplingGetConfigurationAttribute,
                CUpti_PCSamplingConfigurationInfoParams[size..=pPCSamplingConfigurationInfo] {
                    numAttributes: 1,
                    pPCSamplingConfigurationInfo: &raw mut info,
                }
            )?;
            info.attributeData.samplingPeriodData.samplingPeriod
        };
        Ok(1 << exponent.min(31))
    }

    /// Takes the samples that CUPTI has decoded since the last read. After a stop, that is all.
    #[doc(alias = "cuptiPCSamplingGetData")]
    pub fn read(&mut self) -> Result<PcSamples> {
        self.0.collect()?;
        self.0.collector.take(&self.0.reasons)
    }
}

impl LiveContext {
    /// Samples the kernels that `work` launches in this context.
    pub fn sample_instructions(&self, work: impl FnOnce()) -> Result<PcSamples> {
        let sampler = PcSampler::new(self, &PcOptions::new())?.start()?;
        work();
        sampler.stop()?.read()
    }
}

/// Each attribute that we use is one number or pointer, at the start of the union.
fn attribute(
    kind: CUpti_PCSamplingConfigurationAttributeType,
    value: usize,
) -> CUpti_PCSamplingConfigurationInfo {
    let mut info = CUpti_PCSamplingConfigurationInfo {
        attributeType: kind,
        ..Default::default()
    };
    info.attributeData.invalidData.data = [value as u64, 0, 0];
    info
}

impl Sampler {
    fn configure(&mut self, options: &PcOptions) -> Result<()> {
        let (version, count) = (self.context.cupti().api_version()?, self.learn_reasons()?);
        let kept = self.kept.insert(PcBuffer::new(version, count)?).as_ptr();
        self.collector.open(PcBuffer::new(version, count)?);
        let mode = match options.is_serialized {
            true => CUPTI_PC_SAMPLING_COLLECTION_MODE_KERNEL_SERIALIZED,
            false => CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS,
        };
        let period = options.period.map(|cycles| cycles.ilog2() as usize);
        let settings = [
            (
                CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD,
                period,
            ),
            (
                CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_HARDWARE_BUFFER_SIZE,
                options.buffer_size,
            ),
            (
                CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_COLLECTION_MODE,
                Some(mode.0 as usize),
            ),
            (
                CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_ENABLE_START_STOP_CONTROL,
                Some(1),
            ),
            (
                CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER,
                Some(kept.expose_provenance()),
            ),
        ];
        let mut list = Vec::from_iter(
            settings
                .iter()
                .filter_map(|&(kind, value)| Some(attribute(kind, value?))),
        );
        // SAFETY: the list has that length, and the buffer lives until sampling is disabled.
        unsafe {
            request_in!(
                self, cuptiPCSamplingSetConfigurationAttribute,
                CUpti_PCSamplingConfigurationInfoParams[size..=pPCSamplingConfigurationInfo] {
                    numAttributes: list.len(),
                    pPCSamplingConfigurationInfo: list.as_mut_ptr(),
                }
            )
        }?;
        let function = "cuptiPCSamplingSetConfigurationAttribute";
        list.iter()
            .try_for_each(|it| crate::error::check(function, it.attributeStatus))
    }

    /// Returns how many CUPTI has, which is more than are reasons.
    fn learn_reasons(&mut self) -> Result<usize> {
        const SIZE: usize = CUPTI_STALL_REASON_STRING_SIZE as usize;
        let mut count = 0;
        // SAFETY: the function writes one integer.
        unsafe {
            request_in!(
                self, cuptiPCSamplingGetNumStallReasons,
                CUpti_PCSamplingGetNumStallReasonsParams[size..=numStallReasons] {
                    numStallReasons: &raw mut count,
                }
            )
        }?;
        let (mut indices, mut names) = (room(count)?, room::<c_char>(count.saturating_mul(SIZE))?);
        let mut places = Vec::from_iter(names.chunks_mut(SIZE).map(<[_]>::as_mut_ptr));
        // SAFETY: there is room for that many indices, and for names of the header's size.
        unsafe {
            request_in!(
                self, cuptiPCSamplingGetStallReasons,
                CUpti_PCSamplingGetStallReasonsParams[size..=stallReasons] {
                    numStallReasons: count,
                    stallReasonIndex: indices.as_mut_ptr(),
                    stallReasons: places.as_mut_ptr(),
                }
            )
        }?;
        for (index, name) in indices
            .into_iter()
            .zip(names.chunks(SIZE).map(text::from_buffer))
        {
            // The list also has the count of all samples, and of the dropped ones.
            if let Some((_, name)) = name.split_once("_stalled_") {
                let idle = name.strip_suffix("_not_issued");
                let reason = Reason {
                    name: idle.unwrap_or(name).into(),
                    is_idle: idle.is_some(),
                };
                self.reasons.insert(index, reason);
            }
        }
        Ok(count)
    }

    fn stop(&mut self) -> Result<()> {
        self.listening = None;
        // SAFETY: sampling is running.
        unsafe {
            request_in!(
                self, cuptiPCSamplingStop,
                CUpti_PCSamplingStopParams[size..=ctx] {}
            )
        }
        .map(drop)
    }

    fn collect(&self) -> Result<()> {
        let is_running = self.listening.is_some();
        self.context
            .as_current(|| self.collector.collect(is_running))
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        if self.listening.is_some() {
            let _ = self.stop();
        }
        self.collector.close();
        // SAFETY: sampling is enabled, and the buffer that this may fill is still there.
        let disabled = unsafe {
            request_in!(
                self, cuptiPCSamplingDisable,
                CUpti_PCSamplingDisableParams[size..=ctx] {}
            )
        };
        if disabled.is_err() {
            // CUPTI may still write to it.
            std::mem::forget(self.kept.take());
        }
    }
}

impl<S> fmt::Debug for PcSampler<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PcSampler")
            .field("context", &self.0.context)
            .field("is_running", &self.0.listening.is_some())
            .finish_non_exhaustive()
    }
}
