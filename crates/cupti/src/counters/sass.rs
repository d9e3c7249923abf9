//! SASS metrics: exact counts for each instruction, from code that CUPTI patches into the kernels.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use cupti_sys::*;
use nvkit_core::text;

use super::Instruction;
use super::claim::ClaimGuard;
use super::suggest::nearest;
use super::values::FunctionNames;
use crate::ffi::heap;
use crate::ffi::shape::request;
use crate::ffi::shape::{request_in, room, string};
use crate::{Cupti, Error, LiveContext, Result, release};

/// Something that can be counted for each instruction.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SassMetric {
    /// Its name, such as "smsp__sass_inst_executed".
    pub name: String,
    /// NVIDIA's account of it.
    pub description: String,
    id: u64,
}

/// The counts of one instruction.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct InstructionCounts {
    /// The instruction.
    pub instruction: Instruction,
    /// Each metric that applies to it, with its count for the whole GPU.
    pub counts: Vec<(Arc<str>, u64)>,
}

impl InstructionCounts {
    /// The count of `metric`, if that applies to this instruction.
    pub fn get(&self, metric: &str) -> Option<u64> {
        Some(self.counts.iter().find(|(name, _)| **name == *metric)?.1)
    }
}

/// Counts the instructions of one context's kernels. It needs CUPTI 12.2.
///
/// CUPTI gives these counts once in a process for each device, so ask for every metric that you
/// need. Kernels run far slower until the profiler stops.
#[must_use = "dropping the profiler stops it"]
pub struct SassProfiler {
    device: u32,
    is_running: bool,
    metrics: Vec<(u64, Arc<str>)>,
    context: LiveContext,
    claim: ClaimGuard,
}

impl Cupti {
    /// The SASS metrics of a [chip](Self::chip_name).
    #[doc(alias = "cuptiSassMetricsGetMetrics")]
    #[doc(alias = "cuptiSassMetricsGetNumOfMetrics")]
    pub fn sass_metrics(&self, chip: &str) -> Result<Vec<SassMetric>> {
        Error::require(
            "SASS metrics",
            const { release::version("12.2") },
            self.api_version()?,
        )?;
        let (_lease, chip) = (
            ClaimGuard::new(self, "a query", None)?,
            text::to_c("chip name", chip)?,
        );
        // SAFETY: the first gives a count, and the second fills that many, with constant strings.
        unsafe {
            let answer = request!(
                self, cuptiSassMetricsGetNumOfMetrics,
                CUpti_SassMetrics_GetNumOfMetrics_Params[structSize..=numOfMetrics] {
                    pChipName: chip.as_ptr(),
                }
            )?;
            let mut list = room::<CUpti_SassMetrics_MetricDetails>(answer.numOfMetrics)?;
            request!(
                self, cuptiSassMetricsGetMetrics,
                CUpti_SassMetrics_GetMetrics_Params[structSize..=pMetricsList] {
                    pChipName: chip.as_ptr(),
                    numOfMetrics: list.len(),
                    pMetricsList: list.as_mut_ptr(),
                }
            )?;
            let metric = |it: CUpti_SassMetrics_MetricDetails| SassMetric {
                name: string(it.pMetricName),
                description: string(it.pMetricDescription),
                id: it.metricId,
            };
            Ok(list.into_iter().map(metric).collect())
        }
    }
}

impl SassProfiler {
    /// Waits for the context's work, and starts counting `metrics`, from [`Cupti::sass_metrics`].
    #[doc(alias = "cuptiSassMetricsSetConfig", alias = "cuptiSassMetricsEnable")]
    pub fn start(context: &LiveContext, metrics: &[impl AsRef<str>]) -> Result<Self> {
        if metrics.is_empty() {
            let problem = "name at least one metric";
            return Err(Error::BadArgument { problem });
        }
        let (cupti, device) = (context.cupti(), context.device_id()?);
        let claim = ClaimGuard::on_gpu(cupti, "a SASS profiler", Some(device as usize))?;
        let chip = cupti.chip_name(device)?;
        let known = cupti.sass_metrics(&chip)?;
        let find = |name: &str| match known.iter().find(|metric| metric.name == name) {
            Some(metric) => Ok((metric.id, Arc::from(name))),
            None => Err(Error::UnknownMetric {
                chip: chip.clone(),
                name: name.into(),
                suggestions: nearest(name, known.iter().map(|it| it.name.clone()), 5),
            }),
        };
        let mut metrics = metrics
            .iter()
            .map(|name| find(name.as_ref()))
            .collect::<Result<Vec<_>>>()?;
        metrics.sort();
        metrics.dedup();
        let mut configs = Vec::from_iter(metrics.iter().map(|&(id, _)| CUpti_SassMetrics_Config {
            metricId: id,
            // The finer ones repeat one rounded figure for every multiprocessor.
            outputGranularity: CUPTI_SASS_METRICS_OUTPUT_GRANULARITY_GPU.0 as u8,
        }));
        // SAFETY: the list has that length.
        let configured = context.as_current(|| unsafe {
            request!(
                cupti, cuptiSassMetricsSetConfig,
                CUpti_SassMetricsSetConfig_Params[structSize..=deviceIndex] {
                    numOfMetricConfig: configs.len(),
                    pConfigs: configs.as_mut_ptr(),
                    deviceIndex: device,
                }
            )
        });
        let mut used = cupti.state().sass_devices.lock();
        match configured {
            Err(_) if used.contains(&device) => return Err(Error::SassMetricsUsed),
            configured => configured.map(|_| used.push(device))?,
        }
        drop(used);

        let mut profiler = Self {
            device,
            is_running: false,
            metrics,
            context: context.clone(),
            claim,
        };
        context.synchronize()?;
        // Patching at once would miss the kernels that CUDA has not loaded yet.
        // SAFETY: the context is live until counting is disabled.
        unsafe {
            request_in!(
                profiler, cuptiSassMetricsEnable,
                CUpti_SassMetricsEnable_Params[structSize..=enableLazyPatching] {
                    enableLazyPatching: 1,
                }
            )
        }?;
        profiler.is_running = true;
        Ok(profiler)
    }

    /// Waits for the context's work, stops counting, and gives the counts.
    #[doc(alias = "cuptiSassMetricsFlushData", alias = "cuptiSassMetricsDisable")]
    #[doc(alias = "cuptiSassMetricsGetDataProperties")]
    #[doc(alias = "cuptiSassMetricsUnsetConfig")]
    pub fn stop(mut self) -> Result<Vec<InstructionCounts>> {
        let counts = self.read()?;
        self.disable().map(|()| counts)
    }

    fn read(&mut self) -> Result<Vec<InstructionCounts>> {
        self.context.synchronize()?;
        // SAFETY: counting is enabled.
        let sizes = unsafe {
            request_in!(
                self, cuptiSassMetricsGetDataProperties,
                CUpti_SassMetricsGetDataProperties_Params[structSize..=numOfInstances] {}
            )
        }?;
        let (records, instances) = (sizes.numOfPatchedInstructionRecords, sizes.numOfInstances);
        if records == 0 || instances == 0 {
            return Ok(Vec::new());
        }
        let mut values =
            room::<CUpti_SassMetrics_InstanceValue>(records.saturating_mul(instances))?;
        let mut list =
            Vec::from_iter(
                values
                    .chunks_mut(instances)
                    .map(|values| CUpti_SassMetrics_Data {
                        structSize: size_of::<CUpti_SassMetrics_Data>(),
                        pInstanceValues: values.as_mut_ptr(),
                        ..Default::default()
                    }),
            );
        // SAFETY: there are that many records, each with room for that many values.
        unsafe {
            request_in!(
                self, cuptiSassMetricsFlushData,
                CUpti_SassMetricsFlushData_Params[structSize..=numOfInstances] {
                    numOfPatchedInstructionRecords: records,
                    numOfInstances: instances,
                    pMetricsData: list.as_mut_ptr(),
                }
            )
        }?;

        // There is a record for each metric of each instruction.
        let (mut names, mut seen) = (FunctionNames::default(), BTreeMap::<_, Vec<_>>::new());
        for (record, values) in list.iter().zip(values.chunks(instances)) {
            // SAFETY: each record's name is null or a C string.
            let function = unsafe { names.get(record.functionName) };
            let (offset, cubin_crc) = (record.pcOffset.into(), record.cubinCrc.into());
            let metric = self
                .metrics
                .iter()
                .find(|(id, _)| *id == values[0].metricId);
            if let Some((_, name)) = metric {
                let counts = values
                    .iter()
                    .fold(0, |sum: u64, it| sum.saturating_add(it.value));
                let instruction = Instruction {
                    function,
                    offset,
                    cubin_crc,
                };
                seen.entry(instruction)
                    .or_default()
                    .push((name.clone(), counts));
            }
        }
        for name in BTreeSet::from_iter(list.iter().map(|record| record.functionName)) {
            // SAFETY: it is null, or a copy that CUPTI leaves to us. Records might share one.
            unsafe { heap::free(name) };
        }
        let counts = |(instruction, counts)| InstructionCounts {
            instruction,
            counts,
        };
        Ok(seen.into_iter().map(counts).collect())
    }

    fn disable(&mut self) -> Result<()> {
        self.is_running = false;
        // SAFETY: counting is enabled.
        unsafe {
            request_in!(
                self, cuptiSassMetricsDisable,
                CUpti_SassMetricsDisable_Params[structSize..=numOfDroppedRecords] {}
            )
        }
        .map(drop)
    }
}

impl LiveContext {
    /// Counts `metrics` for each instruction of the kernels that `work` launches in this context.
    /// It works [once](SassProfiler) in a process.
    pub fn count_instructions(
        &self,
        metrics: &[impl AsRef<str>],
        work: impl FnOnce(),
    ) -> Result<Vec<InstructionCounts>> {
        let profiler = SassProfiler::start(self, metrics)?;
        work();
        profiler.stop()
    }
}

impl Drop for SassProfiler {
    fn drop(&mut self) {
        if self.is_running {
            let _ = self.context.synchronize();
            let _ = self.disable();
        }
        // SAFETY: the device has our configuration.
        let _ = self.context.as_current(|| unsafe {
            request!(
                self.claim, cuptiSassMetricsUnsetConfig,
                CUpti_SassMetricsUnsetConfig_Params[structSize..=deviceIndex] {
                    deviceIndex: self.device,
                }
            )
        });
    }
}

impl fmt::Debug for SassProfiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SassProfiler")
            .field("context", &self.context)
            .field("is_running", &self.is_running)
            .finish_non_exhaustive()
    }
}
