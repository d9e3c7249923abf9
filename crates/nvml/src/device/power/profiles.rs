//! Tunings of power for a kind of work, and the smoothing of a data centre's load. Blackwell and
//! later have them.

use crate::prelude::*;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    /// # Power profiles
    ///
    /// A profile tunes the GPU's power for a kind of work. They are
    /// [unsupported](Error::is_unsupported) before Blackwell, and asking for one needs an
    /// administrator.
    ///
    /// ```
    /// use nvml::PowerProfile;
    ///
    /// # let sim = nvkit_sim::NvmlSim::new()?;
    /// # sim.gpu(0)?.set(
    /// #     "nvmlDeviceWorkloadPowerProfileGetCurrentProfiles",
    /// #     serde_json::json!({"perfProfilesMask": {"mask": [2]}}),
    /// # )?;
    /// # let gpu = sim.init()?.device_by_index(0)?;
    /// if gpu.current_power_profiles()?.supported.contains(&PowerProfile::MaxQ) {
    ///     gpu.control().request_power_profiles(&[PowerProfile::MaxQ])?;
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    unsafe impl Device {
        /// The profiles that this GPU has.
        fn power_profiles(&self) -> Vec<PowerProfileInfo>
            = get nvmlDeviceWorkloadPowerProfileGetProfilesInfo(self);
        /// The profiles that are asked for, and those in force.
        fn current_power_profiles(&self) -> CurrentPowerProfiles
            = get nvmlDeviceWorkloadPowerProfileGetCurrentProfiles(self);
    }

    unsafe impl Control<'_, Device> {
        /// Adds to the profiles that are asked for.
        fn request_power_profiles(&self, profiles: &[PowerProfile])
            = send nvmlDeviceWorkloadPowerProfileUpdateProfiles_v1(self.0)
            with nvmlWorkloadPowerProfileUpdateProfiles_v1_t {
                operation: NVML_POWER_PROFILE_OPERATION_SET,
                updateProfilesMask: mask(profiles)?,
            }
            or send nvmlDeviceWorkloadPowerProfileSetRequestedProfiles(self.0)
            with nvmlWorkloadPowerProfileRequestedProfiles_t {
                requestedProfilesMask: mask(profiles)?,
            },
            after self.ensure_profiles(profiles);
        /// Takes from the profiles that are asked for.
        fn withdraw_power_profiles(&self, profiles: &[PowerProfile])
            = send nvmlDeviceWorkloadPowerProfileUpdateProfiles_v1(self.0)
            with nvmlWorkloadPowerProfileUpdateProfiles_v1_t {
                operation: NVML_POWER_PROFILE_OPERATION_CLEAR,
                updateProfilesMask: mask(profiles)?,
            }
            or send nvmlDeviceWorkloadPowerProfileClearRequestedProfiles(self.0)
            with nvmlWorkloadPowerProfileRequestedProfiles_t {
                requestedProfilesMask: mask(profiles)?,
            },
            after self.ensure_profiles(profiles);
        /// Asks for these profiles and no others.
        fn replace_power_profiles(&self, profiles: &[PowerProfile])
            = send nvmlDeviceWorkloadPowerProfileUpdateProfiles_v1(self.0)
            with nvmlWorkloadPowerProfileUpdateProfiles_v1_t {
                operation: NVML_POWER_PROFILE_OPERATION_SET_AND_OVERWRITE,
                updateProfilesMask: mask(profiles)?,
            },
            after self.ensure_profiles(profiles);
        /// Turns on or off the smoothing of swings in power. Its state is in the
        /// `PWR_SMOOTHING` [fields](crate::FieldId).
        fn set_power_smoothing(&self, enabled: bool) = send nvmlDevicePowerSmoothingSetState(self.0)
            with nvmlPowerSmoothingState_t { state: enabled };
        /// Smooths by one of the preset profiles, which count from zero.
        fn activate_power_smoothing_preset(&self, preset: u32)
            = send nvmlDevicePowerSmoothingActivatePresetProfile(self.0)
            with nvmlPowerSmoothingProfile_t { profileId: preset };
        /// Changes one parameter of a preset, in the unit that the parameter names.
        fn update_power_smoothing_preset(
            &self, preset: u32, parameter: SmoothingParameter, value: f64,
        ) = send nvmlDevicePowerSmoothingUpdatePresetProfileParam(self.0)
            with nvmlPowerSmoothingProfile_t {
                profileId: preset,
                paramId: parameter,
                value: value,
            },
            after ensure::known("smoothing parameter", parameter),
                ensure::within("smoothing value", value, 0.0..=parameter.most());
    }
}

impl Control<'_, Device> {
    fn ensure_profiles(&self, profiles: &[PowerProfile]) -> Result<()> {
        let supported = self.0.current_power_profiles().map(|it| it.supported);
        ensure::reported("power profile", profiles, self.nvml(), supported)
    }
}

impl SmoothingParameter {
    fn most(self) -> f64 {
        match self {
            Self::Floor => 100.0,
            Self::ActivationWindow | Self::TargetWindow => 255.0,
            // NVIDIA gives the others no limit. This one is far above any real rate or power.
            _ => u32::MAX.into(),
        }
    }
}

fn mask(profiles: &[PowerProfile]) -> Result<nvmlMask255_t> {
    let mut raw = nvmlMask255_t::default();
    for bit in profiles.iter().map(|&profile| u32::from(profile)) {
        let word = raw.mask.get_mut(bit as usize / 32);
        *word.ok_or(Error::BadArgument {
            argument: "power profile",
            problem: "has a number that NVML's mask has no bit for",
        })? |= 1 << (bit % 32);
    }
    Ok(raw)
}

from_raw! {
    |raw: nvmlMask255_t| -> Vec<PowerProfile> { set_bits(&raw.mask).map(From::from).collect() }
    |raw: nvmlWorkloadPowerProfileProfilesInfo_t| -> Vec<PowerProfileInfo> {
        let present = set_bits(&raw.perfProfilesMask.mask);
        let entries = present.filter_map(|index| raw.perfProfile.get(index as usize));
        entries.map(|&entry| FromRaw::from_raw(entry)).collect()
    }
}

records! {
    /// A profile that a GPU has.
    pub struct PowerProfileInfo from raw: nvmlWorkloadPowerProfileInfo_t {
        /// Which one.
        profile: PowerProfile = raw.profileId,
        /// Its rank in a conflict, where the lower number wins.
        priority: u32 = raw.priority,
        /// Those that cannot be in force with it.
        conflicts: Vec<PowerProfile> = raw.conflictingMask,
    }

    /// The state of a GPU's profiles.
    pub struct CurrentPowerProfiles from raw: nvmlWorkloadPowerProfileCurrentProfiles_t {
        /// Those that it has.
        supported: Vec<PowerProfile> = raw.perfProfilesMask,
        /// Those that are asked for.
        requested: Vec<PowerProfile> = raw.requestedProfilesMask,
        /// Those in force, once conflicts are settled.
        enforced: Vec<PowerProfile> = raw.enforcedProfilesMask,
    }
}

enums! {
    /// A tuning of power for one kind of work.
    pub enum PowerProfile: nvmlPowerProfileType_t {
        MaxP = NVML_POWER_PROFILE_MAX_P "Max-P",
        MaxQ = NVML_POWER_PROFILE_MAX_Q "Max-Q",
        Compute = NVML_POWER_PROFILE_COMPUTE "compute",
        MemoryBound = NVML_POWER_PROFILE_MEMORY_BOUND "memory-bound",
        Network = NVML_POWER_PROFILE_NETWORK "network",
        Balanced = NVML_POWER_PROFILE_BALANCED "balanced",
        LlmInference = NVML_POWER_PROFILE_LLM_INFERENCE "LLM inference",
        LlmTraining = NVML_POWER_PROFILE_LLM_TRAINING "LLM training",
        Rbm = NVML_POWER_PROFILE_RBM "RBM",
        DcPcie = NVML_POWER_PROFILE_DCPCIE "data centre PCIe",
        HmmaSparse = NVML_POWER_PROFILE_HMMA_SPARSE "sparse HMMA",
        HmmaDense = NVML_POWER_PROFILE_HMMA_DENSE "dense HMMA",
        SyncBalanced = NVML_POWER_PROFILE_SYNC_BALANCED "synchronous balanced",
        Hpc = NVML_POWER_PROFILE_HPC "HPC",
        Mig = NVML_POWER_PROFILE_MIG "MIG",
        MaxQ1 = NVML_POWER_PROFILE_MAX_Q_1 "Max-Q 1",
        NetworkBound = NVML_POWER_PROFILE_NETWORK_BOUND "network-bound",
        HighThroughputInference = NVML_POWER_PROFILE_HIGH_THROUGHPUT_INFERENCE
            "high-throughput inference",
        MediumThroughputInference = NVML_POWER_PROFILE_MEDIUM_THROUGHPUT_INFERENCE
            "medium-throughput inference",
        LowLatencyInference = NVML_POWER_PROFILE_LOW_LATENCY_INFERENCE "low-latency inference",
        Training = NVML_POWER_PROFILE_TRAINING "training",
        Inference = NVML_POWER_PROFILE_INFERENCE "inference",
        MaxQ2 = NVML_POWER_PROFILE_MAX_Q_2 "Max-Q 2",
        MaxQ3 = NVML_POWER_PROFILE_MAX_Q_3 "Max-Q 3",
        LowPriorityBackground = NVML_POWER_PROFILE_LOW_PRIORITY_BACKGROUND
            "low-priority background",
    }

    /// A parameter of power smoothing.
    pub enum SmoothingParameter: u32 {
        /// In percent of the module's total power.
        Floor = NVML_POWER_SMOOTHING_PROFILE_PARAM_PERCENT_TMP_FLOOR "floor",
        /// In milliwatts a second.
        RampUpRate = NVML_POWER_SMOOTHING_PROFILE_PARAM_RAMP_UP_RATE "ramp-up rate",
        /// In milliwatts a second.
        RampDownRate = NVML_POWER_SMOOTHING_PROFILE_PARAM_RAMP_DOWN_RATE "ramp-down rate",
        /// In milliseconds.
        RampDownHysteresis = NVML_POWER_SMOOTHING_PROFILE_PARAM_RAMP_DOWN_HYSTERESIS
            "delay before ramping down",
        /// In milliwatts.
        SecondaryFloor = NVML_POWER_SMOOTHING_PROFILE_PARAM_SECONDARY_POWER_FLOOR "secondary floor",
        /// A multiplier, up to 255.
        ActivationWindow = NVML_POWER_SMOOTHING_PROFILE_PARAM_PRIMARY_FLOOR_ACT_WIN_MULT
            "primary floor's activation window",
        /// A multiplier, up to 255.
        TargetWindow = NVML_POWER_SMOOTHING_PROFILE_PARAM_PRIMARY_FLOOR_TAR_WIN_MULT
            "primary floor's target window",
        /// In milliwatts.
        ActivationOffset = NVML_POWER_SMOOTHING_PROFILE_PARAM_PRIMARY_FLOOR_ACT_OFFSET
            "primary floor's activation offset",
    }
}
