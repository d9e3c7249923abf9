//! Power draw and its limits.

use crate::Sampling;
use crate::prelude::*;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    /// # Power
    ///
    /// Power is in [`Milliwatts`], and energy in [`Millijoules`]. Both are the whole board's, and
    /// [unsupported](Error::is_unsupported) on one with no sensor. Setting a limit needs an
    /// administrator, and one outside the board's range is [`Status::InvalidArgument`].
    ///
    /// ```
    /// use nvml::Milliwatts;
    ///
    /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
    /// let allowed = gpu.power_management_limit_constraints()?;
    /// let limit = Milliwatts::from_watts(300).clamp_to(&allowed);
    /// gpu.control().set_power_management_limit(limit)?;
    /// println!("{} of {}", gpu.power_usage()?, gpu.enforced_power_limit()?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    unsafe impl Device {
        /// What the board draws, in milliwatts: a one-second mean on Ampere (except the A100) and
        /// later, and the latest reading before that.
        ///
        /// ```
        /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
        /// println!("{:.0} W", gpu.power_usage()?.watts()); // 145 W
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// - [Unsupported](Error::is_unsupported) on a board with no sensor. Some of those still
        ///   have [`average_power_usage`](Self::average_power_usage).
        /// - [`Status::GpuLost`] if the GPU has left the bus.
        fn power_usage(&self) -> Milliwatts = get nvmlDeviceGetPowerUsage(self);
        /// What the board has used since the driver loaded, in millijoules. This takes a few ms,
        /// and advances only ten times a second: see [`EnergyMeter`](crate::EnergyMeter).
        ///
        /// ```
        /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
        /// let joules = gpu.total_energy_consumption()?.joules();
        /// println!("{:.2} kWh", joules / 3.6e6);
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// - [Unsupported](Error::is_unsupported) before Volta.
        /// - [`Status::GpuLost`] if the GPU has left the bus.
        fn total_energy_consumption(&self) -> Millijoules
            = get nvmlDeviceGetTotalEnergyConsumption(self);
        /// Whether the driver holds the GPU to a power limit. Current drivers always do.
        #[doc(alias = "power_management_mode")]
        #[doc(alias = "is_power_management_algo_active")]
        fn is_power_management_enabled(&self) -> bool = get nvmlDeviceGetPowerManagementMode(self);
        /// The limit that software has set, in milliwatts. The [one in
        /// force](Self::enforced_power_limit) may be lower.
        ///
        /// ```
        /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
        /// if gpu.power_management_limit()? < gpu.power_management_limit_default()? {
        ///     println!("someone has capped this GPU");
        /// }
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// - [Unsupported](Error::is_unsupported) on a board that has no power management, as in
        ///   some laptops.
        /// - [`Status::GpuLost`] if the GPU has left the bus.
        fn power_management_limit(&self) -> Milliwatts
            = get nvmlDeviceGetPowerManagementLimit(self);
        /// The limit that the board starts with.
        fn power_management_limit_default(&self) -> Milliwatts
            = get nvmlDeviceGetPowerManagementDefaultLimit(self);
        /// The limits that can be set, in milliwatts.
        ///
        /// ```
        /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
        /// let allowed = gpu.power_management_limit_constraints()?;
        /// println!("{}", nvml::Milliwatts::from_watts(100).clamp_to(&allowed)); // 200000 mW
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// - [Unsupported](Error::is_unsupported) on a board that has no power management, as in
        ///   some laptops.
        /// - [`Status::GpuLost`] if the GPU has left the bus.
        fn power_management_limit_constraints(&self) -> RangeInclusive<Milliwatts>
            = pair nvmlDeviceGetPowerManagementLimitConstraints(self);
        /// The limit in force, in milliwatts, which the machine's management controller may have
        /// set lower than software has.
        ///
        /// ```
        /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
        /// let share = gpu.power_usage()?.watts() / gpu.enforced_power_limit()?.watts();
        /// println!("at {:.0}% of its limit", 100.0 * share); // at 21% of its limit
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// - [Unsupported](Error::is_unsupported) on a board that has no power management, as in
        ///   some laptops.
        /// - [`Status::GpuLost`] if the GPU has left the bus.
        fn enforced_power_limit(&self) -> Milliwatts = get nvmlDeviceGetEnforcedPowerLimit(self);
        /// Where the machine's power comes from.
        fn power_source(&self) -> PowerSource = get nvmlDeviceGetPowerSource(self);
        /// How the driver weighs speed against power.
        fn power_mizer_mode(&self) -> PowerMizerModes = get nvmlDeviceGetPowerMizerMode_v1(self);
        /// Whether the GPUs of a module get power budgets that suit their own silicon.
        fn adaptive_tgp_mode(&self) -> AdaptiveTgpMode
            = get nvmlDeviceGetAdaptiveTgpModeInfo_v1(self);
    }

    unsafe impl Control<'_, Device> {
        /// Sets the most that the board may draw.
        fn set_power_management_limit(&self, limit: Milliwatts)
            = run nvmlDeviceSetPowerManagementLimit(self.0, limit);
        /// Sets the most that a part of the board, or its whole module, may draw.
        fn set_scoped_power_limit(&self, scope: PowerScope, limit: Milliwatts)
            = send nvmlDeviceSetPowerManagementLimit_v2(self.0)
            with nvmlPowerValue_v2_t { powerScope: scope, powerValueMw: limit },
            after ensure::known("power scope", scope);
        /// Sets how the driver weighs speed against power.
        fn set_power_mizer_mode(&self, mode: PowerMizerMode)
            = send nvmlDeviceSetPowerMizerMode_v1(self.0)
            with nvmlDevicePowerMizerModes_v1_t { mode: mode },
            after ensure::reported(
                "PowerMizer mode", &[mode], self.nvml(),
                self.0.power_mizer_mode().map(|it| it.supported.into_iter().chain([it.current])),
            );
        /// Asks for adaptive power budgets, which the management controller may overrule.
        fn set_adaptive_tgp_mode(&self, enabled: bool)
            = run nvmlDeviceSetAdaptiveTgpMode_v1(self.0, enabled);
    }
}

impl Device {
    /// The mean of the power samples of the last `window`, or `None` if there are none.
    ///
    /// The driver keeps about 2.4 seconds of them, so a longer window adds nothing.
    pub fn average_power_usage(&self, window: Duration) -> Result<Option<Milliwatts>> {
        Ok(self.average(Sampling::Power, window)?.map(Milliwatts))
    }
}

records! {
    /// The PowerMizer mode in force, and those on offer.
    pub struct PowerMizerModes from raw: nvmlDevicePowerMizerModes_v1_t {
        /// The one in force.
        current: PowerMizerMode = raw.currentMode,
        /// Those that can be set.
        supported: Vec<PowerMizerMode>
            = Vec::from_iter(set_bits(&[raw.supportedPowerMizerModes]).map(PowerMizerMode::from)),
    }

    /// The state of adaptive power budgets.
    pub struct AdaptiveTgpMode from raw: nvmlAdaptiveTgpModeInfo_v1_t {
        /// Whether software on this machine has asked for them.
        is_requested: bool = raw.inBandEnableRequest,
        /// Whether the management controller permits them.
        is_allowed: bool = raw.featureAllowedByAdmin,
        /// Whether the management controller has overruled the request.
        is_overridden: bool = raw.adminOverrideEnabled,
        /// This GPU's budget, if they are in force.
        limit: Option<Milliwatts>
            = bool::from_raw(raw.enablementStatus).then_some(Milliwatts(raw.adjustedLimitMw)),
    }
}

// A scope that does not fit must not wrap around to a real one.
into_raw! { |scope: PowerScope| -> u8 { u32::from(scope).try_into().unwrap_or(u8::MAX) } }

enums! {
    /// A source of power.
    pub enum PowerSource: u32 {
        Ac = NVML_POWER_SOURCE_AC "mains",
        Battery = NVML_POWER_SOURCE_BATTERY "battery",
        Undersized = NVML_POWER_SOURCE_UNDERSIZED "too weak a supply",
    }

    /// What a power figure covers.
    pub enum PowerScope: u32 {
        Gpu = NVML_POWER_SCOPE_GPU "GPU",
        /// The GPU with its NVIDIA CPU.
        Module = NVML_POWER_SCOPE_MODULE "module",
        Memory = NVML_POWER_SCOPE_MEMORY "GPU memory",
        GpuBase = NVML_POWER_SCOPE_GPU_BASE "GPU base",
    }

    /// A way to weigh speed against power.
    pub enum PowerMizerMode: u32 {
        /// The clocks follow the load.
        Adaptive = NVML_POWER_MIZER_MODE_ADAPTIVE "adaptive",
        PreferMaximumPerformance = NVML_POWER_MIZER_MODE_PREFER_MAXIMUM_PERFORMANCE
            "maximum performance",
        Auto = NVML_POWER_MIZER_MODE_AUTO "the driver's choice",
        /// The clocks stay at their base.
        PreferConsistentPerformance = NVML_POWER_MIZER_MODE_PREFER_CONSISTENT_PERFORMANCE
            "consistent performance",
    }
}
