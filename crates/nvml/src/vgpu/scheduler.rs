//! How a GPU's time is shared among its vGPUs.
//!
//! On older drivers, a whole GPU has a scheduler for its graphics engine only.

use nvkit_core::error::missing;

use crate::mig::GpuInstance;
use crate::prelude::*;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function, and
    // a pin lives until its call returns.
    unsafe impl Device {
        /// What the scheduler can be set to.
        fn vgpu_scheduler_capabilities(&self) -> SchedulerCapabilities
            = get nvmlDeviceGetVgpuSchedulerCapabilities(self);
    }

    unsafe impl GpuInstance {
        /// What an engine's scheduler is set to in this instance.
        fn vgpu_scheduler_state(&self, engine: SchedulerEngine) -> SchedulerState
            = get nvmlGpuInstanceGetVgpuSchedulerState_v2(&self.pin()?)
            with nvmlVgpuSchedulerStateInfo_v2_t { engineId: engine }
            or get nvmlGpuInstanceGetVgpuSchedulerState(&self.pin()?)
            with nvmlVgpuSchedulerStateInfo_t { engineId: engine };
        /// An engine's latest 200 turns in this instance.
        fn vgpu_scheduler_log(&self, engine: SchedulerEngine) -> SchedulerLog
            = get nvmlGpuInstanceGetVgpuSchedulerLog_v2(&self.pin()?)
            with nvmlVgpuSchedulerLogInfo_v2_t { engineId: engine }
            or get nvmlGpuInstanceGetVgpuSchedulerLog(&self.pin()?)
            with nvmlVgpuSchedulerLogInfo_t { engineId: engine };
    }

    unsafe impl Control<'_, Device> {
        /// Sets an engine's scheduler. No guest may be running.
        fn set_vgpu_scheduler(&self, engine: SchedulerEngine, settings: SchedulerSettings)
            = run nvmlDeviceSetVgpuSchedulerState_v2(self.0, &mut settings.for_engine(engine))
            or send nvmlDeviceSetVgpuSchedulerState(graphics_only(self.0, engine)?)
            with nvmlVgpuSchedulerSetState_t {
                schedulerPolicy: settings.policy,
                enableARRMode: arr_enable(self.nvml())?,
                schedulerParams: settings,
            },
            after ensure_scheduler(self.0, engine, settings);
    }

    unsafe impl Control<'_, GpuInstance> {
        /// Sets an engine's scheduler in this instance. No guest may be running there.
        fn set_vgpu_scheduler(&self, engine: SchedulerEngine, settings: SchedulerSettings)
            = run nvmlGpuInstanceSetVgpuSchedulerState_v2(
                &self.0.pin()?, &mut settings.for_engine(engine),
            )
            or send nvmlGpuInstanceSetVgpuSchedulerState(&self.0.pin()?)
            with nvmlVgpuSchedulerState_t {
                engineId: engine,
                schedulerPolicy: settings.policy,
                enableARRMode: NVML_VGPU_SCHEDULER_ARR_ENABLE,
                schedulerParams: settings,
            },
            after ensure_scheduler(self.0.device(), engine, settings);
    }
}

impl Device {
    /// What an engine's scheduler is set to.
    ///
    /// Calls `nvmlDeviceGetVgpuSchedulerState_v2` or `nvmlDeviceGetVgpuSchedulerState`.
    #[doc(alias = "nvmlDeviceGetVgpuSchedulerState_v2")]
    #[doc(alias = "nvmlDeviceGetVgpuSchedulerState")]
    pub fn vgpu_scheduler_state(&self, engine: SchedulerEngine) -> Result<SchedulerState> {
        let query = nvmlVgpuSchedulerStateInfo_v2_t {
            engineId: engine.into(),
            ..Default::default()
        };
        // SAFETY: the function fills in one struct.
        let newer = shape::fill(query, |to| unsafe {
            call!(
                self.api(),
                nvmlDeviceGetVgpuSchedulerState_v2(self.handle(), to)
            )
        });
        newer.map(FromRaw::from_raw).or_try(|| {
            let handle = graphics_only(self, engine)?.handle();
            // SAFETY: as above.
            let mut raw: nvmlVgpuSchedulerGetState_t = shape::get(|to| unsafe {
                call!(self.api(), nvmlDeviceGetVgpuSchedulerState(handle, to))
            })?;
            raw.arrMode = arr_mode(self.nvml(), raw.arrMode)?;
            Ok(FromRaw::from_raw(raw))
        })
    }

    /// An engine's latest 200 turns. Five calls a second miss none.
    ///
    /// Calls `nvmlDeviceGetVgpuSchedulerLog_v2` or `nvmlDeviceGetVgpuSchedulerLog`.
    #[doc(alias = "nvmlDeviceGetVgpuSchedulerLog_v2")]
    #[doc(alias = "nvmlDeviceGetVgpuSchedulerLog")]
    pub fn vgpu_scheduler_log(&self, engine: SchedulerEngine) -> Result<SchedulerLog> {
        let query = nvmlVgpuSchedulerLogInfo_v2_t {
            engineId: engine.into(),
            ..Default::default()
        };
        // SAFETY: the function fills in one struct.
        let newer = shape::fill(query, |to| unsafe {
            call!(
                self.api(),
                nvmlDeviceGetVgpuSchedulerLog_v2(self.handle(), to)
            )
        });
        newer.map(FromRaw::from_raw).or_try(|| {
            let handle = graphics_only(self, engine)?.handle();
            // SAFETY: as above.
            let mut raw: nvmlVgpuSchedulerLog_t = shape::get(|to| unsafe {
                call!(self.api(), nvmlDeviceGetVgpuSchedulerLog(handle, to))
            })?;
            raw.arrMode = arr_mode(self.nvml(), raw.arrMode)?;
            Ok(FromRaw::from_raw(raw))
        })
    }
}

fn ensure_scheduler(
    device: &Device,
    engine: SchedulerEngine,
    SchedulerSettings { policy, .. }: SchedulerSettings,
) -> Result<()> {
    ensure::known("scheduler's engine", engine)?;
    let supported = device.vgpu_scheduler_capabilities().map(|it| it.policies);
    ensure::reported("scheduler's policy", &[policy], device.nvml(), supported)
}

/// How the first drivers to have adaptive round robin (ARR) say that it is on. They have a plain
/// flag where later ones have a mode, in which this same number means off.
const ARR_FLAG: u32 = 1;

/// The number by which this driver turns adaptive round robin on.
fn arr_enable(nvml: &Nvml) -> Result<u32> {
    let version = nvml.driver_version()?;
    let mut parts = version.split('.').map(|part| part.parse::<u32>().ok());
    match (parts.next().flatten(), parts.next().flatten()) {
        // The mode came with CUDA 12.2.2, whose drivers are 535.104 and, on Windows, 537.13.
        (Some(..535 | 536), Some(_)) | (Some(535), Some(..104)) => Ok(ARR_FLAG),
        (Some(_), Some(_)) => Ok(NVML_VGPU_SCHEDULER_ARR_ENABLE),
        _ => Err(Error::BadAnswer {
            function: "nvmlSystemGetDriverVersion",
            problem: "gave no version number, so the vGPU scheduler's modes cannot be known",
        }),
    }
}

/// The mode that this driver means by `raw`.
fn arr_mode(nvml: &Nvml, raw: u32) -> Result<u32> {
    if raw == ARR_FLAG && arr_enable(nvml)? == ARR_FLAG {
        return Ok(NVML_VGPU_SCHEDULER_ARR_ENABLE);
    }
    Ok(raw)
}

/// The older functions of a whole GPU take no engine, and must not answer for another.
fn graphics_only(device: &Device, engine: SchedulerEngine) -> Result<&Device> {
    (engine == SchedulerEngine::Graphics)
        .then_some(device)
        .ok_or_else(|| missing("nvmlDeviceGetVgpuSchedulerState_v2"))
}

/// What to set a scheduler to. Its time slices adapt to the number of vGPUs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct SchedulerSettings {
    /// How time is shared.
    pub policy: SchedulerPolicy,
    /// Over how many turns an overrun is made up for. Zero is the driver's default.
    pub averaging_factor: u32,
    /// How often a second each vGPU gets a turn. Zero is the driver's default.
    pub frequency: u32,
}

impl SchedulerSettings {
    /// This policy, with the driver's defaults.
    pub fn new(policy: SchedulerPolicy) -> Self {
        Self {
            policy,
            averaging_factor: 0,
            frequency: 0,
        }
    }

    fn for_engine(self, engine: SchedulerEngine) -> nvmlVgpuSchedulerState_v2_t {
        nvmlVgpuSchedulerState_v2_t {
            engineId: engine.into(),
            schedulerPolicy: self.policy.into(),
            avgFactor: self.averaging_factor,
            frequency: self.frequency,
        }
    }
}

into_raw! {
    |settings: SchedulerSettings| -> nvmlVgpuSchedulerSetParams_t {
        let mut raw = nvmlVgpuSchedulerSetParams_t::default();
        raw.vgpuSchedDataWithARR.avgFactor = settings.averaging_factor;
        raw.vgpuSchedDataWithARR.frequency = settings.frequency;
        raw
    }
}

records! {
    /// What a scheduler can be set to.
    pub struct SchedulerCapabilities from raw: nvmlVgpuSchedulerCapabilities_t {
        /// The policies.
        policies: Vec<SchedulerPolicy> = Vec::from_iter(
            (raw.supportedSchedulers.map(SchedulerPolicy::from).into_iter())
                .filter(|&policy| policy != SchedulerPolicy::Unknown)
        ),
        /// The time slices.
        timeslice: RangeInclusive<Duration> = nanos(raw.minTimeslice)..=nanos(raw.maxTimeslice),
        /// Whether the time slices can adapt.
        supports_adaptive: bool = raw.isArrModeSupported,
        /// The frequencies, if they can.
        frequency: RangeInclusive<u32> = raw.minFrequencyForARR..=raw.maxFrequencyForARR,
        /// The averaging factors, if they can.
        averaging_factor: RangeInclusive<u32> = raw.minAvgFactorForARR..=raw.maxAvgFactorForARR,
    }

    /// What a scheduler is set to. Under best effort, only the policy means anything.
    pub struct SchedulerState
    from raw: nvmlVgpuSchedulerStateInfo_v2_t | nvmlVgpuSchedulerLogInfo_v2_t {
        /// How time is shared.
        policy: SchedulerPolicy = raw.schedulerPolicy,
        /// Over how many turns an overrun is made up for, if the time slices adapt.
        averaging_factor: Option<u32> = Some(raw.avgFactor),
        /// The length of a turn.
        timeslice: Duration = nanos(raw.timeslice),
    }

    /// A scheduler's latest turns.
    pub struct SchedulerLog from raw: nvmlVgpuSchedulerLogInfo_v2_t
        | nvmlVgpuSchedulerLogInfo_v1_t
        | nvmlVgpuSchedulerLog_t
    {
        /// What it was set to.
        state: SchedulerState = raw,
        /// The turns.
        turns: Vec<SchedulerTurn> = first(&raw.logEntries, raw.entriesCount),
    }

    /// One turn of one vGPU.
    pub struct SchedulerTurn
    from raw: nvmlVgpuSchedulerLogEntry_t | nvmlVgpuSchedulerLogEntry_v2_t {
        /// The run list, which stands for the vGPU.
        runlist_id: u32 = raw.swRunlistId,
        /// When the turn ended, in nanoseconds of the driver's clock.
        timestamp: u64 = raw.timestamp,
        /// How long it was.
        duration: Duration = nanos(raw.timeRun),
        /// How long it was meant to be.
        target: Duration = nanos(raw.targetTimeSlice),
        /// All the run list's turns so far.
        total_run_time: Duration = nanos(raw.timeRunTotal),
        /// All the time that it has taken to stop them.
        total_preemption_time: Duration = nanos(raw.cumulativePreemptionTime),
        /// The run list's weight. Older drivers give none.
        weight: Option<u32> = raw,
    }
}

fn nanos(nanoseconds: impl Into<u64>) -> Duration {
    Duration::from_nanos(nanoseconds.into())
}

from_raw! {
    |_: nvmlVgpuSchedulerLogEntry_t| -> Option<u32> { None }
    |raw: nvmlVgpuSchedulerLogEntry_v2_t| -> Option<u32> { Some(raw.weight) }
}

/// The older structs hold a union, whose member their mode names.
macro_rules! older_states {
    ($($raw:ty),+) => {
        from_raw! {$(
            |raw: $raw| -> SchedulerState {
                let parameters = raw.schedulerParams;
                let (adaptive, fixed) =
                    // SAFETY: the union began zeroed, and holds only integers.
                    unsafe { (parameters.vgpuSchedDataWithARR, parameters.vgpuSchedData) };
                let adapts = raw.arrMode == NVML_VGPU_SCHEDULER_ARR_ENABLE;
                Self {
                    policy: raw.schedulerPolicy.into(),
                    averaging_factor: adapts.then_some(adaptive.avgFactor),
                    timeslice: nanos(if adapts { adaptive.timeslice } else { fixed.timeslice }),
                }
            }
        )+}
    };
}
older_states!(
    nvmlVgpuSchedulerGetState_t,
    nvmlVgpuSchedulerStateInfo_v1_t,
    nvmlVgpuSchedulerLog_t,
    nvmlVgpuSchedulerLogInfo_v1_t
);

enums! {
    /// How a GPU's time is shared.
    pub enum SchedulerPolicy: u32 {
        Unknown = NVML_VGPU_SCHEDULER_POLICY_UNKNOWN "unknown",
        /// Whoever has work gets time.
        BestEffort = NVML_VGPU_SCHEDULER_POLICY_BEST_EFFORT "best effort",
        /// The running vGPUs get the same.
        EqualShare = NVML_VGPU_SCHEDULER_POLICY_EQUAL_SHARE "equal share",
        /// Each gets what its type is due, however few are running.
        FixedShare = NVML_VGPU_SCHEDULER_POLICY_FIXED_SHARE "fixed share",
    }

    /// An engine that has a scheduler.
    pub enum SchedulerEngine: u32 {
        Graphics = NVML_VGPU_SCHEDULER_ENGINE_TYPE_GRAPHICS "graphics",
        Encoder0 = NVML_VGPU_SCHEDULER_ENGINE_TYPE_NVENC0 "video encoder 0",
        Encoder1 = NVML_VGPU_SCHEDULER_ENGINE_TYPE_NVENC1 "video encoder 1",
    }
}
