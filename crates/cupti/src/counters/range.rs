//! The range profiler: exact counts for stretches of work, which may have to run several times.

use std::fmt;
use std::marker::PhantomData;

use cupti_sys::*;
use nvkit_core::text;

use super::claim::ClaimGuard;
use super::host::{self, Plan, Target};
use super::{Collector, Values};
use crate::ffi::heap;
use crate::ffi::shape::request;
use crate::ffi::shape::room;
use crate::{Error, LiveContext, Result, release};

/// Options for a [`RangeProfiler`].
#[derive(Debug, Clone)]
#[must_use]
pub struct RangeOptions {
    max_ranges: u32,
    depth: u16,
    clears_caches: bool,
}

impl Default for RangeOptions {
    fn default() -> Self {
        Self {
            max_ranges: 256,
            depth: 1,
            clears_caches: false,
        }
    }
}

impl RangeOptions {
    /// Up to 256 ranges, none inside another, with the caches left alone.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most ranges or kernels to measure. The report [says](Report::has_overflowed) if there
    /// were more.
    pub fn max_ranges(mut self, count: u32) -> Self {
        self.max_ranges = count;
        self
    }

    /// How many levels of named ranges to measure. Each level takes passes of its own.
    pub fn depth(mut self, levels: u16) -> Self {
        self.depth = levels;
        self
    }

    /// Empties the L2 cache before each pass, so that all start alike. It needs CUPTI 13.4.
    pub fn clear_caches(mut self, clear: bool) -> Self {
        self.clears_caches = clear;
        self
    }
}

/// Marks a [`RangeProfiler`] whose ranges you name, and whose passes you run.
#[derive(Debug)]
pub enum Named {}

/// Marks a [`RangeProfiler`] that measures each kernel, and replays it by itself.
#[derive(Debug)]
pub enum Kernels {}

/// The range profiler of one context, between passes. It needs CUPTI 12.6.
///
/// ```no_run
/// use cupti::counters::{Progress, RangeOptions, RangeProfiler};
/// # fn forward() {} fn backward() {}
/// # fn example(context: cupti::LiveContext) -> Result<(), cupti::Error> {
///
/// let metrics = ["sm__cycles_active.sum"];
/// let mut profiler = RangeProfiler::named(&context, &metrics, &RangeOptions::new())?;
/// let report = loop {
///     let mut pass = profiler.begin_pass()?;
///     pass.range("forward", |_| forward())?;
///     pass.range("backward", |_| backward())?;
///     match pass.end()? {
///         Progress::Again(next) => profiler = next,
///         Progress::Done(report) => break report,
///     }
/// };
/// # Ok(()) }
/// ```
///
/// Only a pass has ranges, and only the last pass gives a report:
///
/// ```compile_fail,E0599
/// fn early(mut profiler: cupti::counters::RangeProfiler) {
///     profiler.range("work", |_| {});
/// }
/// ```
#[must_use]
pub struct RangeProfiler<M = Named>(Box<Profiler>, PhantomData<M>);

/// One run of the work.
#[must_use = "dropping a pass abandons the measurement"]
pub struct Pass<M = Named>(RangeProfiler<M>);

/// What the end of a [`Pass`] leads to.
#[derive(Debug)]
#[must_use]
pub enum Progress {
    /// The same work must run again, with the same ranges.
    Again(RangeProfiler),
    /// Every metric has been collected.
    Done(Report),
}

/// What a [`RangeProfiler`] measured.
#[derive(Debug, Clone, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Report {
    /// The ranges or kernels, in order.
    pub ranges: Vec<Range>,
    /// Whether there were more than [`RangeOptions::max_ranges`].
    pub has_overflowed: bool,
}

/// One range or kernel.
#[derive(Debug, Clone, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Range {
    /// Its name, after those around it and a `/`. A kernel's is its number, from 0.
    pub name: String,
    /// Its metrics.
    pub values: Values,
}

struct Profiler {
    object: *mut CUpti_RangeProfiler_Object,
    is_running: bool,
    open_ranges: usize,
    max_ranges: usize,
    /// CUPTI 12 measures kernels only inside a range.
    needs_outer_range: bool,
    /// CUPTI writes to this until it is disabled.
    image: Vec<u8>,
    plan: Plan,
    context: LiveContext,
    claim: ClaimGuard,
}

// SAFETY: the object belongs to no thread, and each call makes the context current.
unsafe impl Send for Profiler {}

/// A request of the profiler's object.
macro_rules! ask {
    ($it:expr, $function:ident, $ty:ident[..=$last:ident] { $($fields:tt)* }) => {
        $it.context.as_current(|| request!($it.claim, $function, $ty[structSize..=$last] {
            pRangeProfilerObject: $it.object,
            $($fields)*
        }))
    };
}

impl RangeProfiler<Named> {
    /// Sets up the measuring of ranges that you name.
    #[doc(
        alias = "cuptiRangeProfilerEnable",
        alias = "cuptiRangeProfilerSetConfig"
    )]
    #[doc(alias = "cuptiProfilerInitialize")]
    #[doc(alias = "cuptiProfilerGetCounterAvailability")]
    #[doc(alias = "cuptiProfilerHostConfigAddMetrics")]
    #[doc(alias = "cuptiProfilerHostGetConfigImageSize")]
    #[doc(alias = "cuptiProfilerHostGetConfigImage")]
    #[doc(alias = "cuptiProfilerHostSetDevicePartitionInfo")]
    #[doc(alias = "cuptiRangeProfilerGetDevicePartitionInfo")]
    #[doc(alias = "cuptiRangeProfilerGetCounterDataSize")]
    #[doc(alias = "cuptiRangeProfilerCounterDataImageInitialize")]
    #[doc(alias = "cuptiRangeProfilerDisable")]
    pub fn named(
        context: &LiveContext,
        metrics: &[impl AsRef<str>],
        options: &RangeOptions,
    ) -> Result<Self> {
        let profiler = Profiler::new(context, metrics, options, CUPTI_UserRange)?;
        Ok(Self(profiler, PhantomData))
    }
}

impl RangeProfiler<Kernels> {
    /// Sets up the measuring of each kernel. Kernels then run one at a time. Where the metrics take
    /// several passes, CUPTI runs each kernel that often, and puts the memory back in between.
    ///
    /// # Safety
    ///
    /// That is all of the context's memory, even what the kernel does not use, so it undoes the
    /// CPU's writes to pinned and managed memory. While a kernel of a pass is being launched or is
    /// running, no thread may access such memory, or hold a reference into it.
    pub unsafe fn kernels(
        context: &LiveContext,
        metrics: &[impl AsRef<str>],
        options: &RangeOptions,
    ) -> Result<Self> {
        let profiler = Profiler::new(context, metrics, &options.clone().depth(1), CUPTI_AutoRange)?;
        Ok(Self(profiler, PhantomData))
    }
}

impl<M> RangeProfiler<M> {
    /// The passes that the metrics take, for each level of ranges.
    pub fn passes(&self) -> usize {
        self.0.plan.passes
    }

    /// Waits for the context's earlier work, and starts counting.
    #[doc(alias = "cuptiRangeProfilerStart")]
    pub fn begin_pass(mut self) -> Result<Pass<M>> {
        self.0.start()?;
        Ok(Pass(self))
    }
}

impl Pass<Named> {
    /// Measures the work that `run` launches in the context, under `name`.
    #[doc(
        alias = "cuptiRangeProfilerPushRange",
        alias = "cuptiRangeProfilerPopRange"
    )]
    pub fn range<T>(&mut self, name: &str, run: impl FnOnce(&mut Self) -> T) -> Result<T> {
        self.0.0.push(name)?;
        let value = run(self);
        self.0.0.pop().map(|()| value)
    }

    /// Stops counting.
    #[doc(
        alias = "cuptiRangeProfilerStop",
        alias = "cuptiRangeProfilerDecodeData"
    )]
    #[doc(alias = "cuptiRangeProfilerGetCounterDataInfo")]
    #[doc(alias = "cuptiProfilerHostGetRangeName")]
    #[doc(alias = "cuptiProfilerHostEvaluateToGpuValues")]
    pub fn end(mut self) -> Result<Progress> {
        Ok(match self.0.0.stop()? {
            true => Progress::Done(self.0.0.report()?),
            false => Progress::Again(self.0),
        })
    }
}

impl Pass<Kernels> {
    /// Waits for the kernels, and stops counting. There is never a second pass.
    pub fn end(mut self) -> Result<Report> {
        self.0.0.stop()?;
        self.0.0.report()
    }
}

impl LiveContext {
    /// The values of `metrics` for all that `work` launches in this context.
    ///
    /// `work` runs once for each pass that the metrics take, and must do the same each time. If it
    /// changes its own input, see [`measure_kernels`](Self::measure_kernels) or
    /// [`Checkpoint`](super::Checkpoint).
    pub fn measure(&self, metrics: &[impl AsRef<str>], mut work: impl FnMut()) -> Result<Values> {
        let mut profiler = RangeProfiler::named(self, metrics, &RangeOptions::new().max_ranges(1))?;
        loop {
            let mut pass = profiler.begin_pass()?;
            pass.range("work", |_| work())?;
            let names = pass.0.0.plan.names.clone();
            match pass.end()? {
                Progress::Again(next) => profiler = next,
                Progress::Done(mut report) => {
                    let none = || Values {
                        values: vec![f64::NAN; names.len()],
                        names,
                    };
                    return Ok(report.ranges.pop().map_or_else(none, |range| range.values));
                }
            }
        }
    }

    /// The values of `metrics` for each of the first 256 kernels that `work` launches in this
    /// context. `work` runs once.
    ///
    /// # Safety
    ///
    /// As for [`RangeProfiler::kernels`], until this returns.
    pub unsafe fn measure_kernels(
        &self,
        metrics: &[impl AsRef<str>],
        work: impl FnOnce(),
    ) -> Result<Report> {
        // SAFETY: the caller's promise.
        let profiler = unsafe { RangeProfiler::kernels(self, metrics, &RangeOptions::new()) }?;
        let pass = profiler.begin_pass()?;
        work();
        pass.end()
    }
}

impl Profiler {
    fn new(
        context: &LiveContext,
        metrics: &[impl AsRef<str>],
        options: &RangeOptions,
        range: CUpti_ProfilerRange,
    ) -> Result<Box<Self>> {
        if options.max_ranges == 0 || options.depth == 0 {
            let problem = "a range profiler needs room for at least one range and one level";
            return Err(Error::BadArgument { problem });
        }
        let (cupti, raw) = (context.cupti(), context.raw());
        let version = cupti.api_version()?;
        Error::require(
            "the range profiler",
            const { release::version("12.6") },
            version,
        )?;
        if options.clears_caches {
            Error::require(
                "clearing caches",
                const { release::version("13.4") },
                version,
            )?;
        }
        let claim = ClaimGuard::on_gpu(cupti, "a range profiler", Some(raw.addr()))?;
        let availability = context.as_current(|| {
            // SAFETY: the context is live, and the function writes no more than the size.
            host::image(|image, size| unsafe {
                let answer = request!(
                    cupti, cuptiProfilerGetCounterAvailability,
                    CUpti_Profiler_GetCounterAvailability_Params
                        [structSize..=pCounterAvailabilityImage]
                    {
                        ctx: raw,
                        counterAvailabilityImageSize: size,
                        pCounterAvailabilityImage: image,
                    }
                )?;
                Ok(answer.counterAvailabilityImageSize)
            })
        })?;
        let device = context.device_id()?;
        let target = Target::of_device(cupti, device, Collector::RangeProfiler, availability)?;
        let plan = Plan::new(target, metrics)?;

        macro_rules! enable {
            ($last:ident, $caches:ident) => {
                request!(
                    cupti, cuptiRangeProfilerEnable,
                    CUpti_RangeProfiler_Enable_Params[structSize..=$last] {
                        ctx: raw,
                        cacheControlMode: $caches,
                    }
                )
            };
        }
        // SAFETY: the context outlives the object.
        let answer = context.as_current(|| unsafe {
            match options.clears_caches {
                true => enable!(cacheControlMode, CUPTI_CACHE_CONTROL_MODE_ALL),
                false => enable!(pRangeProfilerObject, CUPTI_CACHE_CONTROL_MODE_NONE),
            }
        })?;
        let mut profiler = Box::new(Self {
            object: answer.pRangeProfilerObject,
            is_running: false,
            open_ranges: 0,
            needs_outer_range: range == CUPTI_AutoRange
                && version < const { release::version("13.0") },
            max_ranges: options.max_ranges as usize,
            image: Vec::new(),
            plan,
            context: context.clone(),
            claim,
        });
        profiler.configure(options, range)?;
        Ok(profiler)
    }

    fn configure(&mut self, options: &RangeOptions, range: CUpti_ProfilerRange) -> Result<()> {
        let mut names = self.plan.name_list();
        // CUPTI does not always count the ranges that it has no room for. A spare one shows them.
        let capacity = options.max_ranges.saturating_add(1);
        let replay = if range == CUPTI_AutoRange {
            CUPTI_KernelReplay
        } else {
            CUPTI_UserReplay
        };
        // SAFETY: each list and image has the size that goes with it, and the two that CUPTI keeps
        // stay where they are until the object is gone.
        unsafe {
            let answer = ask!(
                self, cuptiRangeProfilerGetCounterDataSize,
                CUpti_RangeProfiler_GetCounterDataSize_Params[..=counterDataSize] {
                    pMetricNames: names.as_mut_ptr(),
                    numMetrics: names.len(),
                    maxNumOfRanges: capacity as usize,
                    maxNumRangeTreeNodes: capacity,
                }
            )?;
            self.image = room(answer.counterDataSize)?;
            let (image, size) = (self.image.as_mut_ptr(), self.image.len());
            ask!(
                self, cuptiRangeProfilerCounterDataImageInitialize,
                CUpti_RangeProfiler_CounterDataImage_Initialize_Params[..=pCounterData] {
                    counterDataSize: size,
                    pCounterData: image,
                }
            )?;
            ask!(
                self, cuptiRangeProfilerSetConfig,
                CUpti_RangeProfiler_SetConfig_Params[..=targetNestingLevel] {
                    configSize: self.plan.config.len(),
                    pConfig: self.plan.config.as_ptr(),
                    counterDataImageSize: size,
                    pCounterDataImage: image,
                    range: range,
                    replayMode: replay,
                    maxRangesPerPass: capacity as usize,
                    numNestingLevels: options.depth,
                    minNestingLevel: 1,
                    targetNestingLevel: 1,
                }
            )
            .map(drop)
        }
    }

    fn start(&mut self) -> Result<()> {
        self.context.synchronize()?;
        // SAFETY: the object is live and configured.
        unsafe {
            ask!(
                self, cuptiRangeProfilerStart,
                CUpti_RangeProfiler_Start_Params[..=pRangeProfilerObject] {}
            )
        }?;
        self.is_running = true;
        if self.needs_outer_range {
            self.push("kernels")?;
        }
        self.share_partition()
    }

    /// A green context's metrics are of its part of the GPU, which the host has to be told.
    fn share_partition(&self) -> Result<()> {
        // SAFETY: the object is running, and the function writes no more than the size.
        let partition = host::image(|image, size| unsafe {
            let answer = ask!(
                self, cuptiRangeProfilerGetDevicePartitionInfo,
                CUpti_RangeProfiler_GetDevicePartitionInfo_Params[..=pDevicePartitionInfo] {
                    devicePartitionInfoSize: size,
                    pDevicePartitionInfo: image,
                }
            )?;
            Ok(answer.devicePartitionInfoSize)
        });
        // It fails for any other context, and before CUPTI 13.3.
        let Some(mut partition) = partition.ok().filter(|it| !it.is_empty()) else {
            return Ok(());
        };
        // SAFETY: the function reads that many bytes.
        unsafe {
            request!(
                self.claim, cuptiProfilerHostSetDevicePartitionInfo,
                CUpti_Profiler_Host_SetDevicePartitionInfo_Params
                    [structSize..=devicePartitionInfoSize]
                {
                    pHostObject: self.plan.host.object,
                    pDevicePartitionInfo: partition.as_mut_ptr(),
                    devicePartitionInfoSize: partition.len(),
                }
            )
        }
        .map(drop)
    }

    fn push(&mut self, name: &str) -> Result<()> {
        let name = text::to_c("range name", name)?;
        // SAFETY: a pass is running, and CUPTI copies the name.
        unsafe {
            ask!(
                self, cuptiRangeProfilerPushRange,
                CUpti_RangeProfiler_PushRange_Params[..=pRangeName] { pRangeName: name.as_ptr(), }
            )
        }?;
        self.open_ranges += 1;
        Ok(())
    }

    fn pop(&mut self) -> Result<()> {
        // A pass can be swapped for another inside its range.
        let Some(rest) = self.open_ranges.checked_sub(1) else {
            return Ok(());
        };
        self.open_ranges = rest;
        // SAFETY: a range is open.
        unsafe {
            ask!(
                self, cuptiRangeProfilerPopRange,
                CUpti_RangeProfiler_PopRange_Params[..=pRangeProfilerObject] {}
            )
        }
        .map(drop)
    }

    /// Returns whether that was the last pass.
    fn stop(&mut self) -> Result<bool> {
        // A panic leaves its ranges open.
        while self.open_ranges > 0 {
            self.pop()?;
        }
        self.is_running = false;
        // SAFETY: the object is running.
        let answer = unsafe {
            ask!(
                self, cuptiRangeProfilerStop,
                CUpti_RangeProfiler_Stop_Params[..=isAllPassSubmitted] {}
            )
        }?;
        self.context.synchronize()?;
        Ok(answer.isAllPassSubmitted != 0)
    }

    fn report(&mut self) -> Result<Report> {
        let cupti = self.context.cupti();
        // SAFETY: the object has stopped. After the first call the image is whole, and no index
        // passes its count. Each name is ours to free.
        unsafe {
            let decoded = ask!(
                self, cuptiRangeProfilerDecodeData,
                CUpti_RangeProfiler_DecodeData_Params[..=numOfRangeDropped] {}
            )?;
            let image = &self.image[..];
            let info = request!(
                cupti, cuptiRangeProfilerGetCounterDataInfo,
                CUpti_RangeProfiler_GetCounterDataInfo_Params[structSize..=numTotalRanges] {
                    pCounterDataImage: image.as_ptr(),
                    counterDataImageSize: image.len(),
                }
            )?;
            let range = |index| {
                let answer = request!(
                    cupti, cuptiProfilerHostGetRangeName,
                    CUpti_Profiler_Host_GetRangeName_Params[structSize..=pRangeName] {
                        pCounterDataImage: image.as_ptr(),
                        counterDataImageSize: image.len(),
                        rangeIndex: index,
                        delimiter: c"/".as_ptr(),
                    }
                )?;
                let name = heap::take_string(answer.pRangeName);
                Ok(Range {
                    name,
                    values: self.plan.evaluate(image, index)?,
                })
            };
            let ranges = (0..info.numTotalRanges.min(self.max_ranges))
                .map(range)
                .collect::<Result<_>>()?;
            Ok(Report {
                ranges,
                has_overflowed: decoded.numOfRangeDropped > 0
                    || info.numTotalRanges > self.max_ranges,
            })
        }
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        if self.is_running {
            let _ = self.stop();
        }
        // SAFETY: the object is live, and is not used again.
        let disabled = unsafe {
            ask!(
                self, cuptiRangeProfilerDisable,
                CUpti_RangeProfiler_Disable_Params[..=pRangeProfilerObject] {}
            )
        };
        if disabled.is_err() {
            // CUPTI may still use them.
            std::mem::forget((
                std::mem::take(&mut self.image),
                std::mem::take(&mut self.plan.config),
            ));
        }
    }
}

impl<M> fmt::Debug for RangeProfiler<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RangeProfiler")
            .field("context", &self.0.context)
            .field("metrics", &self.0.plan.names)
            .finish_non_exhaustive()
    }
}

impl<M> fmt::Debug for Pass<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pass").field(&self.0).finish()
    }
}
