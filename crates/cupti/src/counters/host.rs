//! CUPTI's host object, which turns metrics into counters to collect, and counts into values.

use std::ffi::{CString, c_char};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use cupti_sys::*;
use nvkit_core::text;

use super::Values;
use super::claim::ClaimGuard;
use crate::ffi::shape::request;
use crate::ffi::shape::room;
use crate::{Cupti, Result};

nvkit_core::open_enum! {
    /// What metrics are to be collected by. Each has metrics of its own.
    pub enum Collector {
        RangeProfiler = CUPTI_PROFILER_TYPE_RANGE_PROFILER "range profiler",
        PmSampler = CUPTI_PROFILER_TYPE_PM_SAMPLING "PM sampler",
    }
}

/// A chip, as one collector sees it.
#[derive(Clone)]
pub(super) struct Target {
    pub(super) cupti: Cupti,
    pub(super) chip: CString,
    pub(super) collector: Collector,
    /// Which of its counters one device has. It is empty where there is no device.
    pub(super) availability: Vec<u8>,
}

impl Target {
    pub(super) fn availability(&self) -> *const u8 {
        if self.availability.is_empty() {
            null()
        } else {
            self.availability.as_ptr()
        }
    }
}

pub(super) struct Host {
    pub(super) target: Target,
    pub(super) object: *mut CUpti_Profiler_Host_Object,
    pub(super) claim: ClaimGuard,
}

// SAFETY: the object belongs to no thread, and calls on it take turns.
unsafe impl Send for Host {}
// SAFETY: as for `Send`.
unsafe impl Sync for Host {}

impl Host {
    pub(super) fn new(target: Target) -> Result<Self> {
        if target.collector.c_name().is_none() {
            return Err(crate::Error::BadArgument {
                problem: "there is no such collector",
            });
        }
        let claim = ClaimGuard::new(&target.cupti, "a metric catalogue", None)?;
        // SAFETY: the name and the image outlive the object.
        let answer = unsafe {
            request!(
                target.cupti, cuptiProfilerHostInitialize,
                CUpti_Profiler_Host_Initialize_Params[structSize..=pHostObject] {
                    profilerType: CUpti_ProfilerType(target.collector.into()),
                    pChipName: target.chip.as_ptr(),
                    pCounterAvailabilityImage: target.availability(),
                }
            )
        }?;
        Ok(Self {
            target,
            object: answer.pHostObject,
            claim,
        })
    }

    /// Adds metrics to those that the [`config`](Self::config) collects. CUPTI 12.8 shares no pass
    /// between two calls of this.
    fn add(&mut self, metrics: &[CString]) -> Result<()> {
        let mut names = pointers(metrics);
        // SAFETY: the list has that many C strings.
        unsafe {
            request!(
                self.claim, cuptiProfilerHostConfigAddMetrics,
                CUpti_Profiler_Host_ConfigAddMetrics_Params[structSize..=numMetrics] {
                    pHostObject: self.object,
                    ppMetricNames: names.as_mut_ptr(),
                    numMetrics: names.len(),
                }
            )
        }
        .map(drop)
    }

    /// The schedule of counters, and the passes that it takes.
    fn config(&mut self) -> Result<(Vec<u8>, usize)> {
        // SAFETY: the first gives a size, the second fills that many bytes, and the third reads
        // them.
        unsafe {
            let answer = request!(
                self.claim, cuptiProfilerHostGetConfigImageSize,
                CUpti_Profiler_Host_GetConfigImageSize_Params[structSize..=configImageSize] {
                    pHostObject: self.object,
                }
            )?;
            let mut image = room(answer.configImageSize)?;
            request!(
                self.claim, cuptiProfilerHostGetConfigImage,
                CUpti_Profiler_Host_GetConfigImage_Params[structSize..=pConfigImage] {
                    pHostObject: self.object,
                    configImageSize: image.len(),
                    pConfigImage: image.as_mut_ptr(),
                }
            )?;
            let answer = request!(
                self.claim, cuptiProfilerHostGetNumOfPasses,
                CUpti_Profiler_Host_GetNumOfPasses_Params[structSize..=numOfPasses] {
                    configImageSize: image.len(),
                    pConfigImage: image.as_mut_ptr(),
                }
            )?;
            Ok((image, answer.numOfPasses))
        }
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // SAFETY: the object is live, and is not used again.
        let _ = unsafe {
            request!(
                self.claim, cuptiProfilerHostDeinitialize,
                CUpti_Profiler_Host_Deinitialize_Params[structSize..=pHostObject] {
                    pHostObject: self.object,
                }
            )
        };
    }
}

/// Some metrics, and how to collect them.
pub(super) struct Plan {
    pub(super) host: Host,
    pub(super) config: Vec<u8>,
    pub(super) passes: usize,
    pub(super) names: Arc<[String]>,
    c_names: Vec<CString>,
}

impl Plan {
    pub(super) fn new(target: Target, metrics: &[impl AsRef<str>]) -> Result<Self> {
        if metrics.is_empty() {
            return Err(crate::Error::BadArgument {
                problem: "name at least one metric",
            });
        }
        let mut host = Host::new(target)?;
        let names: Arc<[String]> = metrics
            .iter()
            .map(|name| name.as_ref().to_owned())
            .collect();
        let c_names = names.iter().map(|name| text::to_c("metric name", name));
        let c_names = c_names.collect::<Result<Vec<_>, _>>()?;
        if let Err(error) = host.add(&c_names) {
            // Each try has an object of its own, since in CUPTI 13.5 a refusal spoils one.
            let fresh = || Host::new(host.target.clone());
            for (name, c_name) in names.iter().zip(c_names.chunks(1)) {
                if let Err(error) = fresh()?.add(c_name) {
                    return Err(fresh()?.explain(name, error));
                }
            }
            return Err(error);
        }
        let (config, passes) = host.config()?;
        Ok(Self {
            host,
            config,
            passes,
            names,
            c_names,
        })
    }

    /// The names as C takes them. They live as long as this does.
    pub(super) fn name_list(&self) -> Vec<*const c_char> {
        pointers(&self.c_names)
    }

    /// # Safety
    ///
    /// `image` must be counter data of this plan that has a range or a sample at `index`.
    pub(super) unsafe fn evaluate(&self, image: &[u8], index: usize) -> Result<Values> {
        let (mut names, mut values) = (self.name_list(), vec![f64::NAN; self.names.len()]);
        // SAFETY: the caller's promise, and there is room for a value for each name.
        unsafe {
            request!(
                self.host.claim, cuptiProfilerHostEvaluateToGpuValues,
                CUpti_Profiler_Host_EvaluateToGpuValues_Params[structSize..=pMetricValues] {
                    pHostObject: self.host.object,
                    pCounterDataImage: image.as_ptr(),
                    counterDataImageSize: image.len(),
                    rangeIndex: index,
                    ppMetricNames: names.as_mut_ptr(),
                    numMetrics: names.len(),
                    pMetricValues: values.as_mut_ptr(),
                }
            )
        }?;
        Ok(Values {
            names: self.names.clone(),
            values,
        })
    }
}

fn pointers(names: &[CString]) -> Vec<*const c_char> {
    names.iter().map(|name| name.as_ptr()).collect()
}

/// Calls a function once for the size of an image, with null, and again to fill it.
pub(super) fn image(mut call: impl FnMut(*mut u8, usize) -> Result<usize>) -> Result<Vec<u8>> {
    let mut image = room(call(null_mut(), 0)?)?;
    if !image.is_empty() {
        call(image.as_mut_ptr(), image.len())?;
    }
    Ok(image)
}
