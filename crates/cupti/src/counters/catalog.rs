//! The metrics that a chip has.

use std::ffi::{CStr, CString};
use std::fmt;
use std::ptr::{null, null_mut};

use cupti_sys::*;
use nvkit_core::{open_enum, text};

use super::claim::ClaimGuard;
use super::host::{Collector, Host, Plan, Target};
use super::suggest::nearest;
use crate::ffi::shape::request;
use crate::ffi::shape::{room, string, strings};
use crate::{Cupti, Error, Result, Status, release};

/// The metrics of one chip. It needs no GPU, and CUPTI 12.6.
///
/// What is collected is a base metric with one of its [suffixes](Self::suffixes), such as
/// `dram__bytes_read` with `.sum`. The names are those of Nsight Compute.
///
/// ```no_run
/// use cupti::counters::{Catalog, Collector};
///
/// let catalog = Catalog::new(&cupti::Cupti::load()?, "GH100", Collector::RangeProfiler)?;
/// println!("{}", catalog.describe("dram__bytes_read")?.description);
/// println!("{} passes", catalog.passes(&["dram__bytes_read.sum", "sm__inst_executed.sum"])?);
/// # Ok::<(), cupti::Error>(())
/// ```
pub struct Catalog {
    chip: String,
    host: Host,
}

/// What a metric is.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Metric {
    /// Which suffixes it takes.
    pub kind: MetricKind,
    /// NVIDIA's account of it.
    pub description: String,
    /// The part of the GPU that counts it, such as "dram".
    pub hardware_unit: String,
    /// What it is in, such as "byte".
    pub dimension: String,
    /// Whose work it counts. From CUPTI 13.1.
    pub scope: Option<Scope>,
}

impl Cupti {
    /// The chips that this release has metrics for, such as "GH100". It needs CUPTI 12.6.
    #[doc(alias = "cuptiProfilerHostGetSupportedChips")]
    pub fn chips(&self) -> Result<Vec<String>> {
        let _lease = ClaimGuard::new(self, "a metric catalogue", None)?;
        // SAFETY: the answer is a constant list of constant strings.
        unsafe {
            let answer = request!(
                self, cuptiProfilerHostGetSupportedChips,
                CUpti_Profiler_Host_GetSupportedChips_Params[structSize..=ppChipNames] {}
            )?;
            Ok(strings(answer.ppChipNames, answer.numChips))
        }
    }
}

impl Catalog {
    /// The metrics that `collector` has on one of [`Cupti::chips`], in either case.
    #[doc(alias = "cuptiProfilerHostInitialize")]
    #[doc(alias = "cuptiProfilerHostDeinitialize")]
    pub fn new(cupti: &Cupti, chip: &str, collector: Collector) -> Result<Self> {
        let chips = cupti.chips()?;
        let Some(known) = chips.iter().find(|known| known.eq_ignore_ascii_case(chip)) else {
            let suggestions = nearest(chip, chips, 5);
            return Err(Error::UnknownChip {
                name: chip.into(),
                suggestions,
            });
        };
        let host = Host::new(Target {
            cupti: cupti.clone(),
            chip: text::to_c("chip name", known)?,
            collector,
            availability: Vec::new(),
        })?;
        Ok(Self {
            chip: known.clone(),
            host,
        })
    }

    /// The metrics that `collector` has on a device. This starts CUDA.
    pub fn for_device(cupti: &Cupti, device: u32, collector: Collector) -> Result<Self> {
        Self::new(cupti, &cupti.chip_name(device)?, collector)
    }

    /// The chip's name.
    pub fn chip(&self) -> &str {
        &self.chip
    }

    /// The base metrics of one kind.
    #[doc(alias = "cuptiProfilerHostGetBaseMetrics")]
    pub fn metrics(&self, kind: MetricKind) -> Result<Vec<String>> {
        self.host.metrics(kind)
    }

    /// What a metric is. The name may have a suffix.
    #[doc(alias = "cuptiProfilerHostGetMetricProperties")]
    pub fn describe(&self, metric: &str) -> Result<Metric> {
        self.host
            .look_up(metric)
            .map(|(found, _)| found)
            .map_err(|error| self.host.explain(metric, error))
    }

    /// The suffixes that complete a base metric, such as ".sum" and ".avg.per_second".
    #[doc(alias = "cuptiProfilerHostGetSubMetrics")]
    pub fn suffixes(&self, metric: &str) -> Result<Vec<String>> {
        self.host
            .suffixes(metric)
            .map_err(|error| self.host.explain(metric, error))
    }

    /// How often work must run for all of `metrics` to be collected.
    #[doc(alias = "cuptiProfilerHostGetNumOfPasses")]
    pub fn passes(&self, metrics: &[impl AsRef<str>]) -> Result<usize> {
        Ok(Plan::new(self.host.target.clone(), metrics)?.passes)
    }

    /// The most hardware metrics that a pass could ever hold.
    #[doc(alias = "cuptiProfilerHostGetMaxNumHardwareMetricsPerPass")]
    pub fn max_metrics_per_pass(&self) -> Result<usize> {
        let target = &self.host.target;
        // SAFETY: the function reads the name, and writes one integer.
        let answer = unsafe {
            request!(
                target.cupti, cuptiProfilerHostGetMaxNumHardwareMetricsPerPass,
                CUpti_Profiler_Host_GetMaxNumHardwareMetricsPerPass_Params
                    [structSize..=maxMetricsPerPass]
                {
                    profilerType: CUpti_ProfilerType(target.collector.into()),
                    pChipName: target.chip.as_ptr(),
                }
            )
        }?;
        Ok(answer.maxMetricsPerPass)
    }

    /// The names of NVIDIA's sets of metrics that PM sampling takes at once. It needs CUPTI 13.2.
    #[doc(alias = "cuptiProfilerHostGetSinglePassSets")]
    pub fn single_pass_sets(&self) -> Result<Vec<String>> {
        let target = &self.host.target;
        // SAFETY: it gives the count for null, and otherwise writes that many constant strings.
        let ask = |list, count| unsafe {
            request!(
                target.cupti, cuptiProfilerHostGetSinglePassSets,
                CUpti_Profiler_Host_GetSinglePassSets_Params[structSize..=ppSinglePassSets] {
                    pChipName: target.chip.as_ptr(),
                    numOfSinglePassSets: count,
                    ppSinglePassSets: list,
                }
            )
        };
        let mut sets = vec![null(); ask(null_mut(), 0)?.numOfSinglePassSets];
        if !sets.is_empty() {
            ask(sets.as_mut_ptr(), sets.len())?;
        }
        // SAFETY: each is null or a constant string.
        Ok(unsafe { strings(sets.as_ptr(), sets.len()) })
    }

    /// The metrics in one of those sets.
    #[doc(alias = "cuptiProfilerHostGetMetricsInSinglePassSet")]
    pub fn single_pass_set(&self, set: &str) -> Result<Vec<String>> {
        let (target, set) = (&self.host.target, text::to_c("set name", set)?);
        // SAFETY: it gives the sizes for null, and otherwise writes no more than those.
        let ask = |offsets: *mut usize, count, names: *mut u8, size| unsafe {
            request!(
                target.cupti, cuptiProfilerHostGetMetricsInSinglePassSet,
                CUpti_Profiler_Host_GetMetricsInSinglePassSet_Params[structSize..=pMetricsBuffer] {
                    pChipName: target.chip.as_ptr(),
                    pSinglePassSetName: set.as_ptr(),
                    numOfMetricsInSinglePassSet: count,
                    metricsBufferSize: size,
                    pMetricsIndicesBuffer: offsets,
                    pMetricsBuffer: names,
                }
            )
        };
        let sizes = ask(null_mut(), 0, null_mut(), 0)?;
        let mut offsets = room(sizes.numOfMetricsInSinglePassSet)?;
        let mut names = room(sizes.metricsBufferSize)?;
        ask(
            offsets.as_mut_ptr(),
            offsets.len(),
            names.as_mut_ptr(),
            names.len(),
        )?;
        let name = |&offset: &usize| names.get(offset..)?.split(|byte| *byte == 0).next();
        Ok(offsets
            .iter()
            .filter_map(name)
            .map(|it| String::from_utf8_lossy(it).into())
            .collect())
    }
}

impl Host {
    fn metrics(&self, kind: MetricKind) -> Result<Vec<String>> {
        if kind.c_name().is_none() {
            return Ok(Vec::new());
        }
        let _turn = self.target.cupti.state().turn.lock();
        // SAFETY: the list is the object's, and it is our turn until it has been copied.
        unsafe {
            let answer = request!(
                self.claim, cuptiProfilerHostGetBaseMetrics,
                CUpti_Profiler_Host_GetBaseMetrics_Params[structSize..=numMetrics] {
                    pHostObject: self.object,
                    metricType: CUpti_MetricType(kind.into()),
                }
            )?;
            Ok(strings(answer.ppMetricNames, answer.numMetrics))
        }
    }

    /// What a metric is, and a name that this release knows it by. Some know only whole names.
    fn look_up(&self, metric: &str) -> Result<(Metric, CString)> {
        let with = |suffix| {
            let name = text::to_c("metric name", &format!("{metric}{suffix}"))?;
            Ok((self.properties(&name)?, name))
        };
        let of_each_kind = [".sum", ".ratio", ".avg.pct_of_peak_sustained_elapsed"];
        with("").or_else(|error| {
            of_each_kind
                .into_iter()
                .find_map(|it| with(it).ok())
                .ok_or(error)
        })
    }

    fn properties(&self, name: &CStr) -> Result<Metric> {
        let cupti = &self.target.cupti;
        let has_scope = cupti.api_version()? >= const { release::version("13.1") };
        macro_rules! ask {
            ($last:ident) => {
                request!(
                    self.claim, cuptiProfilerHostGetMetricProperties,
                    CUpti_Profiler_Host_GetMetricProperties_Params[structSize..=$last] {
                        pHostObject: self.object,
                        pMetricName: name.as_ptr(),
                    }
                )
            };
        }
        let _turn = cupti.state().turn.lock();
        // SAFETY: the strings are the object's, and it is our turn until they have been copied.
        unsafe {
            let answer = if has_scope {
                ask!(metricCollectionScope)
            } else {
                ask!(metricType)
            }?;
            Ok(Metric {
                kind: answer.metricType.0.into(),
                description: string(answer.pDescription),
                hardware_unit: string(answer.pHwUnit),
                dimension: string(answer.pDimUnit),
                scope: has_scope.then(|| answer.metricCollectionScope.0.into()),
            })
        }
    }

    fn suffixes(&self, metric: &str) -> Result<Vec<String>> {
        let (Metric { kind, .. }, name) = self.look_up(metric)?;
        let _turn = self.target.cupti.state().turn.lock();
        // SAFETY: the list is the object's, and it is our turn until it has been copied.
        unsafe {
            let answer = request!(
                self.claim, cuptiProfilerHostGetSubMetrics,
                CUpti_Profiler_Host_GetSubMetrics_Params[structSize..=ppSubMetrics] {
                    pHostObject: self.object,
                    metricType: CUpti_MetricType(kind.into()),
                    pMetricName: name.as_ptr(),
                }
            )?;
            Ok(strings(answer.ppSubMetrics, answer.numOfSubmetrics))
        }
    }

    /// Turns the refusal of a metric's name into an error that has the nearest ones.
    pub(super) fn explain(&self, metric: &str, error: Error) -> Error {
        use Status::{InvalidMetricName, InvalidParameter, Unknown};
        if !matches!(
            error.status(),
            Some(InvalidMetricName | InvalidParameter | Unknown)
        ) {
            return error.about(metric);
        }
        let bases = MetricKind::KNOWN
            .iter()
            .flat_map(|&kind| self.metrics(kind).unwrap_or_default());
        let (base, suffix) = metric.split_once('.').unwrap_or((metric, "sum"));
        let mut suggestions = Vec::new();
        for near in nearest(base, bases, 5) {
            // Where the base is right, it is the suffix that wants choices.
            let count = if near == base { 5 } else { 1 };
            let suffixes = self.suffixes(&near).unwrap_or_default();
            let suffixes = nearest(&format!(".{suffix}"), suffixes, count);
            suggestions.extend(suffixes.iter().map(|suffix| format!("{near}{suffix}")));
        }
        suggestions.truncate(5);
        if suggestions.iter().any(|name| name == metric) {
            return error.about(metric);
        }
        let chip = self.target.chip.to_string_lossy().into_owned();
        Error::UnknownMetric {
            chip,
            name: metric.into(),
            suggestions,
        }
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog")
            .field("chip", &self.chip)
            .field("collector", &self.host.target.collector)
            .finish_non_exhaustive()
    }
}

open_enum! {
    /// A sort of metric.
    pub enum MetricKind {
        Counter = CUPTI_METRIC_TYPE_COUNTER "counter",
        Ratio = CUPTI_METRIC_TYPE_RATIO "ratio",
        Throughput = CUPTI_METRIC_TYPE_THROUGHPUT "throughput",
    }
}

open_enum! {
    /// Whose work a metric counts.
    pub enum Scope {
        Context = CUPTI_METRIC_COLLECTION_SCOPE_CONTEXT "one context",
        Device = CUPTI_METRIC_COLLECTION_SCOPE_DEVICE "the whole device",
        Unknown = CUPTI_METRIC_COLLECTION_SCOPE_INVALID "unknown",
    }
}
