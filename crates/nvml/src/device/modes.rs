//! How a GPU is shared, who may configure it, and whether it drives a display.

use crate::ffi::declare::OpenEnum;
use crate::prelude::*;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    /// # Modes
    ///
    /// These say how a GPU is shared, and whether it drives a display. A mode of another operating
    /// system is [unsupported](Error::is_unsupported). The setters need an administrator, and fail
    /// with [`Status::NoPermission`] otherwise.
    ///
    /// ```
    /// use nvml::ComputeMode;
    ///
    /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
    /// let before = gpu.compute_mode()?;
    /// gpu.control().set_compute_mode(ComputeMode::ExclusiveProcess)?;
    /// // Run the job, which now has the GPU to itself.
    /// gpu.control().set_compute_mode(before)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    unsafe impl Device {
        /// Who may create a CUDA context on this GPU.
        fn compute_mode(&self) -> ComputeMode = get nvmlDeviceGetComputeMode(self);
        /// Whether a monitor is plugged in, which NVML calls the display mode.
        #[doc(alias = "display_mode")]
        fn is_display_connected(&self) -> bool = get nvmlDeviceGetDisplayMode(self);
        /// Whether a display server is using this GPU, with a monitor or without.
        #[doc(alias = "display_active")]
        fn is_display_active(&self) -> bool = get nvmlDeviceGetDisplayActive(self);
        /// Whether the driver stays loaded while no program uses the GPU. Linux only.
        fn is_in_persistent_mode(&self) -> bool = get nvmlDeviceGetPersistenceMode(self);
        /// The kind of driver that runs the GPU. Windows only.
        fn driver_model(&self) -> ModeState<DriverModel>
            = pair nvmlDeviceGetDriverModel_v2(self) or pair nvmlDeviceGetDriverModel(self);
        /// Which features are turned off to save power.
        fn gpu_operation_mode(&self) -> ModeState<OperationMode>
            = pair nvmlDeviceGetGpuOperationMode(self);
        /// Whether only an administrator may use `api`.
        fn is_api_restricted(&self, api: RestrictedApi) -> bool
            = get nvmlDeviceGetAPIRestriction(self, api);
    }

    unsafe impl Control<'_, Device> {
        /// Sets who may create a CUDA context.
        fn set_compute_mode(&self, mode: ComputeMode)
            = run nvmlDeviceSetComputeMode(self.0, mode),
            after ensure::reported(
                "compute mode", &[mode], self.nvml(), self.0.compute_mode().map(Some),
            );
        /// Keeps the driver loaded while no program uses the GPU, or stops doing so. Linux only.
        ///
        /// If the GPU's memory is a NUMA node, look the device up again after turning this off.
        fn set_persistent(&self, enabled: bool) = run nvmlDeviceSetPersistenceMode(self.0, enabled);
        /// Chooses the kind of driver from the next reboot on. Windows only.
        fn set_driver_model(&self, model: DriverModel)
            = run nvmlDeviceSetDriverModel(self.0, model, nvmlFlagDefault),
            after self.ensure_mode("driver model", model, self.0.driver_model());
        /// As [`set_driver_model`](Self::set_driver_model), even though a monitor is attached.
        fn force_driver_model(&self, model: DriverModel)
            = run nvmlDeviceSetDriverModel(self.0, model, nvmlFlagForce),
            after self.ensure_mode("driver model", model, self.0.driver_model());
        /// Chooses the operation mode from the next reboot on.
        #[doc(alias = "set_gpu_op_mode")]
        fn set_gpu_operation_mode(&self, mode: OperationMode)
            = run nvmlDeviceSetGpuOperationMode(self.0, mode),
            after self.ensure_mode("operation mode", mode, self.0.gpu_operation_mode());
        /// Reserves `api` for administrators, or opens it to everyone.
        fn set_api_restricted(&self, api: RestrictedApi, restricted: bool)
            = run nvmlDeviceSetAPIRestriction(self.0, api, restricted),
            after ensure::known("restricted API", api);
        /// Chooses the readings that the driver keeps fresh in the page it shares with programs,
        /// which NVIDIA calls RUSD.
        fn set_shared_data_polling(&self, groups: PolledGroups)
            = send nvmlDeviceSetRusdSettings_v1(self.0)
            with nvmlRusdSettings_v1_t { pollMask: groups },
            after ensure::known_flags("set of polled groups", groups);
    }
}

impl Control<'_, Device> {
    fn ensure_mode<T: OpenEnum>(
        &self,
        argument: &'static str,
        mode: T,
        state: Result<ModeState<T>>,
    ) -> Result<()> {
        let both = state.map(|state| [state.current, state.pending]);
        ensure::reported(argument, &[mode], self.nvml(), both)
    }
}

/// A setting whose change waits for a reset or a reboot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct ModeState<T> {
    /// What holds now.
    pub current: T,
    /// What will hold afterwards.
    pub pending: T,
}

impl<R, T: FromRaw<R>> FromRaw<(R, R)> for ModeState<T> {
    fn from_raw(raw: (R, R)) -> Self {
        let [current, pending] = [raw.0, raw.1].map(T::from_raw);
        Self { current, pending }
    }
}

records! {
    /// Whether a feature is on, and whether it would be if left alone.
    #[derive(Copy, Eq, Hash)]
    pub struct Enablement from (now, default): (nvmlEnableState_t, nvmlEnableState_t) | (u32, u32) {
        /// Whether it is on now.
        is_enabled: bool = now,
        /// Whether it is on by default.
        is_enabled_by_default: bool = default,
    }
}

flags! {
    /// The groups of readings in the driver's shared page.
    pub struct PolledGroups: u64 {
        /// Clock frequencies.
        CLOCK = NVML_RUSD_POLL_CLOCK;
        /// The P-state and utilisation.
        PERFORMANCE = NVML_RUSD_POLL_PERF;
        /// Memory.
        MEMORY = NVML_RUSD_POLL_MEMORY;
        /// Power.
        POWER = NVML_RUSD_POLL_POWER;
        /// Temperatures.
        THERMAL = NVML_RUSD_POLL_THERMAL;
        /// The PCIe link.
        PCI = NVML_RUSD_POLL_PCI;
        /// Fans.
        FAN = NVML_RUSD_POLL_FAN;
        /// Each process's utilisation.
        PROCESS_UTILIZATION = NVML_RUSD_POLL_PROC_UTIL;
    }
}

enums! {
    /// A kind of Windows driver.
    pub enum DriverModel: nvmlDriverModel_t {
        /// The GPU is a display adapter.
        Wddm = NVML_DRIVER_WDDM "WDDM",
        /// The GPU is a compute device, through NVIDIA's older interface.
        Wdm = NVML_DRIVER_WDM "TCC",
        /// The GPU is a compute device, through Microsoft's interface.
        Mcdm = NVML_DRIVER_MCDM "MCDM",
    }

    /// A choice of features to keep on.
    pub enum OperationMode: nvmlGpuOperationMode_t {
        AllOn = NVML_GOM_ALL_ON "all on",
        Compute = NVML_GOM_COMPUTE "compute only",
        LowDoublePrecision = NVML_GOM_LOW_DP "slow double precision",
    }

    /// A group of setters that can be opened to ordinary users.
    pub enum RestrictedApi: nvmlRestrictedAPI_t {
        ApplicationsClocks = NVML_RESTRICTED_API_SET_APPLICATION_CLOCKS "applications clocks",
        AutoBoostedClocks = NVML_RESTRICTED_API_SET_AUTO_BOOSTED_CLOCKS "auto boost",
    }

    /// Who may create a CUDA context.
    pub enum ComputeMode: nvmlComputeMode_t {
        /// Any number of processes.
        Default = NVML_COMPUTEMODE_DEFAULT "Default",
        /// One thread. No current driver offers this.
        ExclusiveThread = NVML_COMPUTEMODE_EXCLUSIVE_THREAD "Exclusive thread",
        /// Nobody.
        Prohibited = NVML_COMPUTEMODE_PROHIBITED "Prohibited",
        /// One process.
        ExclusiveProcess = NVML_COMPUTEMODE_EXCLUSIVE_PROCESS "Exclusive process",
    }
}
