//! Fans and other coolers. They count from zero.

use crate::prelude::*;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    /// # Fans
    ///
    /// Fans count from zero, and one that the board lacks is [`Status::InvalidArgument`]. Speeds
    /// are in [`Percent`] of the fan's maximum, or in [`Rpm`]. Setting one needs an administrator.
    ///
    /// ```
    /// use nvml::Percent;
    ///
    /// # let sim = nvkit_sim::NvmlSim::new()?;
    /// # sim.gpu(0)?.add_fan(nvml::Percent(40));
    /// # let gpu = sim.init()?.device_by_index(0)?;
    /// let speed = Percent(80).clamp_to(&gpu.min_max_fan_speed()?);
    /// gpu.control().set_fan_speed(0, speed)?;
    /// println!("{}", gpu.fan_control_policy(0)?); // manual
    /// gpu.control().set_default_fan_speed(0)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    unsafe impl Device {
        /// The number of fans. A board that the chassis cools has none.
        ///
        /// ```
        /// # let sim = nvkit_sim::NvmlSim::new()?;
        /// # sim.gpu(0)?.add_fan(nvml::Percent(40));
        /// # let gpu = sim.init()?.device_by_index(0)?;
        /// for fan in 0..gpu.num_fans()? {
        ///     println!("fan {fan}: {}", gpu.fan_speed(fan)?); // fan 0: 40%
        /// }
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// - [Unsupported](Error::is_unsupported) on an old driver, and on some boards that have no
        ///   fan.
        /// - [`Status::GpuLost`] if the GPU has left the bus.
        fn num_fans(&self) -> u32 = get nvmlDeviceGetNumFans(self);
        /// The speed that a fan is set to. A blocked fan still reports it.
        fn fan_speed_rpm(&self, fan: u32) -> Rpm
            = get nvmlDeviceGetFanSpeedRPM(self) with nvmlFanSpeedInfo_t { fan: fan }.speed;
        /// The speed that a fan is heading for.
        fn target_fan_speed(&self, fan: u32) -> Percent
            = get nvmlDeviceGetTargetFanSpeed(self, fan);
        /// The speeds that can be set.
        fn min_max_fan_speed(&self) -> RangeInclusive<Percent>
            = pair nvmlDeviceGetMinMaxFanSpeed(self);
        /// Who chooses a fan's speed.
        fn fan_control_policy(&self, fan: u32) -> FanControlPolicy
            = get nvmlDeviceGetFanControlPolicy_v2(self, fan);
        /// What a cooler cools, and how it is driven.
        fn cooler_info(&self, cooler: u32) -> CoolerInfo
            = get nvmlDeviceGetCoolerInfo(self) with nvmlCoolerInfo_t { index: cooler };
    }

    unsafe impl Control<'_, Device> {
        /// Holds a fan at one speed. **The driver then no longer speeds it up when the GPU is
        /// hot**, even after this program ends, until
        /// [`set_default_fan_speed`](Self::set_default_fan_speed).
        fn set_fan_speed(&self, fan: u32, speed: Percent)
            = run nvmlDeviceSetFanSpeed_v2(self.0, fan, speed),
            after ensure::percentage("fan speed", speed), self.ensure_policy(fan, None);
        /// Hands a fan back to the driver.
        fn set_default_fan_speed(&self, fan: u32)
            = run nvmlDeviceSetDefaultFanSpeed_v2(self.0, fan),
            after self.ensure_policy(fan, None);
        /// Sets who chooses a fan's speed.
        fn set_fan_control_policy(&self, fan: u32, policy: FanControlPolicy)
            = run nvmlDeviceSetFanControlPolicy(self.0, fan, policy),
            after self.ensure_policy(fan, Some(policy));
    }
}

impl Control<'_, Device> {
    /// Setting a speed replaces the policy too, so with `None` this only notes the one in force.
    fn ensure_policy(&self, fan: u32, policy: Option<FanControlPolicy>) -> Result<()> {
        let now = self.0.fan_control_policy(fan).map(Some);
        ensure::reported("fan policy", policy.as_slice(), self.nvml(), now)
    }
}

impl Device {
    /// The speed that a fan is set to, in percent of its rated maximum, which it may exceed. A
    /// blocked fan still reports it.
    ///
    /// ```
    /// use nvml::OptionalExt;
    ///
    /// # let sim = nvkit_sim::NvmlSim::new()?;
    /// # sim.gpu(0)?.add_fan(nvml::Percent(40));
    /// # let gpu = sim.init()?.device_by_index(0)?;
    /// match gpu.fan_speed(0).optional()? {
    ///     Some(speed) => println!("{speed}"), // 40%
    ///     None => println!("no fan"),
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - [Unsupported](Error::is_unsupported) for fan 0 of a board that has none.
    /// - [`Status::InvalidArgument`] for another fan that it lacks.
    /// - [`Status::GpuLost`] if the GPU has left the bus.
    ///
    /// Calls `nvmlDeviceGetFanSpeed_v2` or `nvmlDeviceGetFanSpeed`.
    #[inline]
    #[doc(alias = "nvmlDeviceGetFanSpeed")]
    #[doc(alias = "nvmlDeviceGetFanSpeed_v2")]
    pub fn fan_speed(&self, fan: u32) -> Result<Percent> {
        let (api, handle) = (self.api(), self.handle());
        // SAFETY: each function writes one integer.
        unsafe {
            let speed = shape::get(|out| call!(api, nvmlDeviceGetFanSpeed_v2(handle, fan, out)));
            let first_fan = || shape::get(|out| call!(api, nvmlDeviceGetFanSpeed(handle, out)));
            match speed {
                speed if fan != 0 => speed,
                // On a board with no fan, the newer function calls fan 0 a bad argument. The
                // older one says "not supported", which is what callers can act on.
                Err(error) if error.is(Status::InvalidArgument) => first_fan(),
                speed => speed.or_try(first_fan),
            }
        }
    }
}

records! {
    /// One of a board's coolers.
    pub struct CoolerInfo from raw: nvmlCoolerInfo_t {
        /// How it is driven.
        control: CoolerControl = raw.signalType,
        /// What it cools.
        targets: CoolerTargets = raw.target.0,
    }
}

flags! {
    /// What a cooler cools.
    pub struct CoolerTargets: u32 {
        /// Nothing.
        NONE = NVML_THERMAL_COOLER_TARGET_NONE.0;
        /// The chip.
        GPU = NVML_THERMAL_COOLER_TARGET_GPU.0;
        /// The memory.
        MEMORY = NVML_THERMAL_COOLER_TARGET_MEMORY.0;
        /// The board's power supply.
        POWER_SUPPLY = NVML_THERMAL_COOLER_TARGET_POWER_SUPPLY.0;
        /// All three.
        GPU_RELATED = NVML_THERMAL_COOLER_TARGET_GPU_RELATED.0;
    }
}

enums! {
    /// Who chooses a fan's speed.
    pub enum FanControlPolicy: u32 {
        /// The driver, from the temperature.
        Automatic = NVML_FAN_POLICY_TEMPERATURE_CONTINOUS_SW "automatic",
        Manual = NVML_FAN_POLICY_MANUAL "manual",
    }

    /// How a cooler is driven.
    pub enum CoolerControl: nvmlCoolerControl_t {
        None = NVML_THERMAL_COOLER_SIGNAL_NONE "fixed",
        Toggle = NVML_THERMAL_COOLER_SIGNAL_TOGGLE "on or off",
        Variable = NVML_THERMAL_COOLER_SIGNAL_VARIABLE "variable",
    }
}
