//! Clock frequencies and performance states.

use std::collections::BTreeMap;

use crate::Enablement;
use crate::prelude::*;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    /// # Clocks
    ///
    /// Frequencies are in [`Megahertz`], and overclocks in [`MegahertzOffset`]. A clock or a
    /// setting that the GPU lacks is [unsupported](Error::is_unsupported). The setters need an
    /// administrator, and fail with [`Status::NoPermission`] otherwise.
    ///
    /// ```
    /// use nvml::{Clock, Megahertz};
    ///
    /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
    /// let highest = gpu.max_clock_info(Clock::Graphics)?;
    /// println!("{} of {highest}", gpu.clock_info(Clock::Graphics)?);
    ///
    /// // Hold the clock still for a benchmark.
    /// gpu.control().set_gpu_locked_clocks(Megahertz(1200)..=Megahertz(1200))?;
    /// gpu.control().reset_gpu_locked_clocks()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    unsafe impl Device {
        /// The current frequency of `clock`, in megahertz.
        ///
        /// ```
        /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
        /// println!("{}", gpu.clock_info(nvml::Clock::Sm)?); // 1980 MHz
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// - [Unsupported](Error::is_unsupported) if the GPU does not report that clock.
        /// - [`Status::GpuLost`] if the GPU has left the bus.
        fn clock_info(&self, clock: Clock) -> Megahertz = get nvmlDeviceGetClockInfo(self, clock);
        /// The highest frequency of `clock`, in megahertz.
        ///
        /// ```
        /// use nvml::Clock;
        ///
        /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
        /// let (now, most) = (gpu.clock_info(Clock::Sm)?, gpu.max_clock_info(Clock::Sm)?);
        /// println!("at {:.0}% of full speed", 100.0 * f64::from(now) / f64::from(most));
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// - [Unsupported](Error::is_unsupported) if the GPU does not report that clock.
        /// - [`Status::GpuLost`] if the GPU has left the bus.
        fn max_clock_info(&self, clock: Clock) -> Megahertz
            = get nvmlDeviceGetMaxClockInfo(self, clock);
        /// The frequency of `clock` that `id` picks.
        fn clock(&self, clock: Clock, id: ClockId) -> Megahertz
            = get nvmlDeviceGetClock(self, clock, id);
        /// The frequency that `clock` aims for while programs run. This takes about 1 ms.
        fn applications_clock(&self, clock: Clock) -> Megahertz
            = get nvmlDeviceGetApplicationsClock(self, clock)
            or get nvmlDeviceGetClock(self, clock, ClockId::ApplicationsTarget);
        /// The [`applications_clock`](Self::applications_clock) that the board starts with.
        fn default_applications_clock(&self, clock: Clock) -> Megahertz
            = get nvmlDeviceGetDefaultApplicationsClock(self, clock)
            or get nvmlDeviceGetClock(self, clock, ClockId::ApplicationsDefault);
        /// The highest boost that the board's maker allows.
        fn max_customer_boost_clock(&self, clock: Clock) -> Megahertz
            = get nvmlDeviceGetMaxCustomerBoostClock(self, clock);
        /// The frequencies that the memory can run at.
        fn supported_memory_clocks(&self) -> Vec<Megahertz>
            = list nvmlDeviceGetSupportedMemoryClocks(self);
        /// The frequencies that the graphics clock can run at, with the memory at `memory`.
        fn supported_graphics_clocks(&self, memory: Megahertz) -> Vec<Megahertz>
            = list nvmlDeviceGetSupportedGraphicsClocks(self, memory);
        /// The current clocks and their bounds, by the driver's names, such as `nvclock`.
        fn current_clock_freqs(&self) -> ClockSettings
            = get nvmlDeviceGetCurrentClockFreqs(self);
        /// Whether the GPU raises its clocks by itself. Only those before Pascal offer the choice.
        fn auto_boosted_clocks_enabled(&self) -> Enablement
            = pair nvmlDeviceGetAutoBoostedClocksEnabled(self);
        /// Whether the clock stretches when the voltage dips.
        fn is_adaptive_clocking_enabled(&self) -> bool
            = get nvmlDeviceGetAdaptiveClockInfoStatus(self);
        /// The faults that the clock monitor has seen. It needs an administrator.
        fn clock_monitor_status(&self) -> ClockMonitorStatus = get nvmlDeviceGetClkMonStatus(self);

        /// What is holding the clocks down now, which NVML calls clock-event reasons. There may be
        /// several, or none.
        ///
        /// ```
        /// use nvml::ThrottleReasons;
        ///
        /// # let sim = nvkit_sim::NvmlSim::new()?;
        /// # sim.gpu(0)?.throttle(nvml::ThrottleReasons::SW_POWER_CAP);
        /// # let gpu = sim.init()?.device_by_index(0)?;
        /// let reasons = gpu.current_throttle_reasons()? - ThrottleReasons::GPU_IDLE;
        /// for (name, _) in reasons.iter_names() {
        ///     println!("{name}"); // SW_POWER_CAP
        /// }
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// - [Unsupported](Error::is_unsupported) if the GPU does not report them.
        /// - [`Status::GpuLost`] if the GPU has left the bus.
        #[doc(alias = "current_clocks_event_reasons")]
        fn current_throttle_reasons(&self) -> ThrottleReasons
            = get nvmlDeviceGetCurrentClocksEventReasons(self)
            or get nvmlDeviceGetCurrentClocksThrottleReasons(self);
        /// The reasons that this GPU can report.
        fn supported_throttle_reasons(&self) -> ThrottleReasons
            = get nvmlDeviceGetSupportedClocksEventReasons(self)
            or get nvmlDeviceGetSupportedClocksThrottleReasons(self);

        /// The current P-state, from P0, the fastest, to P15. It is `Unknown` if the driver cannot
        /// tell.
        ///
        /// ```
        /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
        /// println!("{}", gpu.performance_state()?); // P0
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// - [Unsupported](Error::is_unsupported) if the GPU has no P-states.
        /// - [`Status::GpuLost`] if the GPU has left the bus.
        #[doc(alias = "power_state")]
        fn performance_state(&self) -> PerformanceState = get nvmlDeviceGetPerformanceState(self);
        /// The frequencies that `clock` can have in a P-state.
        fn min_max_clock_of_pstate(
            &self, clock: Clock, state: PerformanceState,
        ) -> RangeInclusive<Megahertz> = pair nvmlDeviceGetMinMaxClockOfPState(self, clock, state);
        /// The clocks of each performance level, slowest first.
        fn performance_modes(&self) -> Vec<ClockSettings> = get nvmlDeviceGetPerformanceModes(self);

        /// The overclock of `clock` in a P-state.
        fn clock_offset(&self, clock: Clock, state: PerformanceState) -> ClockOffset
            = get nvmlDeviceGetClockOffsets(self)
            with nvmlClockOffset_t { type_: clock, pstate: state };
        /// The shift of the graphics clock's voltage-frequency curve.
        fn gpc_clock_vf_offset(&self) -> MegahertzOffset = get nvmlDeviceGetGpcClkVfOffset(self);
        /// The shifts of that curve that can be set.
        fn gpc_clock_vf_offset_range(&self) -> RangeInclusive<MegahertzOffset>
            = pair nvmlDeviceGetGpcClkMinMaxVfOffset(self);
        /// The shift of the memory clock's voltage-frequency curve.
        fn mem_clock_vf_offset(&self) -> MegahertzOffset = get nvmlDeviceGetMemClkVfOffset(self);
        /// The shifts of that curve that can be set.
        fn mem_clock_vf_offset_range(&self) -> RangeInclusive<MegahertzOffset>
            = pair nvmlDeviceGetMemClkMinMaxVfOffset(self);
    }

    unsafe impl Control<'_, Device> {
        /// Keeps the graphics clock within `range`.
        fn set_gpu_locked_clocks(&self, range: RangeInclusive<Megahertz>)
            = run nvmlDeviceSetGpuLockedClocks(self.0, *range.start(), *range.end()),
            after ensure::ascending("range of clocks", &range);
        /// Keeps the graphics clock between two bounds that the board defines.
        fn set_gpu_clock_limits(&self, lowest: ClockLimit, highest: ClockLimit)
            = run nvmlDeviceSetGpuLockedClocks(self.0, lowest, highest),
            after ensure::known("lower limit", lowest), ensure::known("upper limit", highest);
        /// Lets the graphics clock move freely again.
        fn reset_gpu_locked_clocks(&self) = run nvmlDeviceResetGpuLockedClocks(self.0);
        /// Keeps the memory clock within `range`.
        fn set_mem_locked_clocks(&self, range: RangeInclusive<Megahertz>)
            = run nvmlDeviceSetMemoryLockedClocks(self.0, *range.start(), *range.end()),
            after ensure::ascending("range of clocks", &range);
        /// Lets the memory clock move freely again.
        fn reset_mem_locked_clocks(&self) = run nvmlDeviceResetMemoryLockedClocks(self.0);
        /// Sets the frequencies to aim for while programs run. NVIDIA is retiring this in favour
        /// of locked clocks.
        fn set_applications_clocks(&self, memory: Megahertz, graphics: Megahertz)
            = run nvmlDeviceSetApplicationsClocks(self.0, memory, graphics);
        /// Restores the applications clocks that the board starts with.
        fn reset_applications_clocks(&self) = run nvmlDeviceResetApplicationsClocks(self.0);
        /// Lets the GPU raise its clocks by itself, or stops it, until its programs have ended.
        fn set_auto_boosted_clocks(&self, enabled: bool)
            = run nvmlDeviceSetAutoBoostedClocksEnabled(self.0, enabled);
        /// Sets what auto boost returns to when no program is running.
        fn set_auto_boosted_clocks_default(&self, enabled: bool)
            = run nvmlDeviceSetDefaultAutoBoostedClocksEnabled(self.0, enabled, nvmlFlagDefault);
        /// Overclocks or underclocks `clock` in a P-state.
        fn set_clock_offset(&self, clock: Clock, state: PerformanceState, offset: MegahertzOffset)
            = send nvmlDeviceSetClockOffsets(self.0)
            with nvmlClockOffset_t { type_: clock, pstate: state, clockOffsetMHz: offset },
            after ensure::known("clock", clock), self.ensure_pstate(state);
        /// Shifts the graphics clock's curve, on drivers that lack
        /// [`set_clock_offset`](Self::set_clock_offset).
        fn set_gpc_clock_vf_offset(&self, offset: MegahertzOffset)
            = run nvmlDeviceSetGpcClkVfOffset(self.0, offset);
        /// Shifts the memory clock's curve, on those drivers.
        fn set_mem_clock_vf_offset(&self, offset: MegahertzOffset)
            = run nvmlDeviceSetMemClkVfOffset(self.0, offset);
    }
}

impl Device {
    /// The P-states that this GPU has.
    ///
    /// Calls `nvmlDeviceGetSupportedPerformanceStates`.
    #[doc(alias = "nvmlDeviceGetSupportedPerformanceStates")]
    pub fn supported_performance_states(&self) -> Result<Vec<PerformanceState>> {
        let mut states = [NVML_PSTATE_UNKNOWN; NVML_MAX_GPU_PERF_PSTATES as usize];
        let (handle, bytes, to) = (
            self.handle(),
            size_of_val(&states) as u32,
            states.as_mut_ptr(),
        );
        // SAFETY: the function writes up to that many bytes.
        unsafe {
            call!(
                self.api(),
                nvmlDeviceGetSupportedPerformanceStates(handle, to, bytes)
            )
        }?;
        let used = states
            .into_iter()
            .filter(|&state| state != NVML_PSTATE_UNKNOWN);
        Ok(used.map(FromRaw::from_raw).collect())
    }
}

impl Control<'_, Device> {
    fn ensure_pstate(&self, state: PerformanceState) -> Result<()> {
        let supported = self.0.supported_performance_states();
        ensure::reported("P-state", &[state], self.nvml(), supported)
    }
}

/// Clock figures by the driver's own names, such as `nvclockmax`. Frequencies are in megahertz.
pub type ClockSettings = BTreeMap<String, i64>;

/// Reads `name=1, name=2`. What is no number is left out.
fn settings(text: &str) -> ClockSettings {
    let setting = |pair: &str| {
        let (name, value) = pair.split_once('=')?;
        Some((name.trim().to_owned(), value.trim().parse().ok()?))
    };
    text.split([',', ';']).filter_map(setting).collect()
}

from_raw! {
    |raw: nvmlDeviceCurrentClockFreqs_t| -> ClockSettings { settings(&String::from_raw(raw.str_)) }
    |raw: nvmlDevicePerfModes_t| -> Vec<ClockSettings> {
        let text = String::from_raw(raw.str_);
        text.split(';').map(settings).filter(|level| !level.is_empty()).collect()
    }
}

records! {
    /// The overclock of one clock.
    pub struct ClockOffset from raw: nvmlClockOffset_t {
        /// What is set.
        offset: MegahertzOffset = raw.clockOffsetMHz,
        /// What can be set.
        range: RangeInclusive<MegahertzOffset> = (raw.minClockOffsetMHz, raw.maxClockOffsetMHz),
    }

    /// What the clock monitor has seen.
    pub struct ClockMonitorStatus from raw: nvmlClkMonStatus_t {
        /// Whether any clock has had a fault.
        has_fault: bool = raw.bGlobalStatus,
        /// Those that have.
        faults: Vec<ClockFault> = first(&raw.clkMonList, raw.clkMonListSize),
    }

    /// The faults of one clock.
    pub struct ClockFault from raw: nvmlClkMonFaultInfo_t {
        /// The clock, as a mask with one bit set.
        domain: u32 = raw.clkApiDomain,
        /// The faults, as the driver's own mask.
        fault_mask: u32 = raw.clkDomainFaultMask,
    }
}

flags! {
    /// Reasons for which a GPU's clocks are below their highest.
    pub struct ThrottleReasons: u64 {
        /// It has no work.
        GPU_IDLE = nvmlClocksEventReasonGpuIdle;
        /// The applications clocks are set lower.
        APPLICATIONS_CLOCKS_SETTING = nvmlClocksEventReasonApplicationsClocksSetting;
        /// The driver is keeping it under its power limit.
        SW_POWER_CAP = nvmlClocksEventReasonSwPowerCap;
        /// The hardware has at least halved the clocks, for heat or for power.
        HW_SLOWDOWN = nvmlClocksThrottleReasonHwSlowdown;
        /// It is keeping step with a slower GPU of its group.
        SYNC_BOOST = nvmlClocksEventReasonSyncBoost;
        /// The driver is keeping the chip or the memory cool.
        SW_THERMAL_SLOWDOWN = nvmlClocksEventReasonSwThermalSlowdown;
        /// The hardware slowdown is for heat.
        HW_THERMAL_SLOWDOWN = nvmlClocksThrottleReasonHwThermalSlowdown;
        /// The hardware slowdown is at the power supply's demand.
        HW_POWER_BRAKE_SLOWDOWN = nvmlClocksThrottleReasonHwPowerBrakeSlowdown;
        /// The display's clock holds it.
        DISPLAY_CLOCK_SETTING = nvmlClocksEventReasonDisplayClockSetting;
        /// The board's own operating limit holds it.
        BOARD_LIMIT = nvmlClocksEventReasonBoardLimit;
        /// A higher voltage would shorten the chip's life.
        RELIABILITY = nvmlClocksEventReasonReliability;
    }
}

enums! {
    /// One of a GPU's clocks.
    pub enum Clock: nvmlClockType_t {
        Graphics = NVML_CLOCK_GRAPHICS "graphics",
        /// The streaming multiprocessors, which run kernels.
        Sm = NVML_CLOCK_SM "SM",
        Memory = NVML_CLOCK_MEM "memory",
        Video = NVML_CLOCK_VIDEO "video",
    }

    /// One of the frequencies that belong to a clock.
    pub enum ClockId: nvmlClockId_t {
        Current = NVML_CLOCK_ID_CURRENT "current",
        ApplicationsTarget = NVML_CLOCK_ID_APP_CLOCK_TARGET "applications clock",
        ApplicationsDefault = NVML_CLOCK_ID_APP_CLOCK_DEFAULT "default applications clock",
        CustomerMaxBoost = NVML_CLOCK_ID_CUSTOMER_BOOST_MAX "board maker's highest boost",
    }

    /// A bound on a clock that the board defines.
    pub enum ClockLimit: nvmlClockLimitId_t {
        /// The frequency that the board can hold at its rated power.
        Tdp = NVML_CLOCK_LIMIT_ID_TDP "TDP",
        Unlimited = NVML_CLOCK_LIMIT_ID_UNLIMITED "unlimited",
    }

    /// A P-state, from P0, the fastest, to P15, the most frugal.
    pub enum PerformanceState: nvmlPstates_t {
        P0 = NVML_PSTATE_0 "P0",
        P1 = NVML_PSTATE_1 "P1",
        P2 = NVML_PSTATE_2 "P2",
        P3 = NVML_PSTATE_3 "P3",
        P4 = NVML_PSTATE_4 "P4",
        P5 = NVML_PSTATE_5 "P5",
        P6 = NVML_PSTATE_6 "P6",
        P7 = NVML_PSTATE_7 "P7",
        P8 = NVML_PSTATE_8 "P8",
        P9 = NVML_PSTATE_9 "P9",
        P10 = NVML_PSTATE_10 "P10",
        P11 = NVML_PSTATE_11 "P11",
        P12 = NVML_PSTATE_12 "P12",
        P13 = NVML_PSTATE_13 "P13",
        P14 = NVML_PSTATE_14 "P14",
        P15 = NVML_PSTATE_15 "P15",
        Unknown = NVML_PSTATE_UNKNOWN "Unknown",
    }
}
