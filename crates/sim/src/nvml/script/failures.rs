//! Readings that fail.

use nvml::gpm::GpmMetric;
use nvml::raw::sys::*;
use nvml::{FieldId, Status};

use crate::nvml::SimGpu;

/// Something that a GPU tells of, for [`SimGpu::fail`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reading {
    /// The temperatures of the chip and the memory.
    Temperature,
    /// What the board draws.
    Power,
    /// The power limits.
    PowerLimit,
    /// The energy counter.
    Energy,
    /// How busy the GPU and its memory are.
    Utilization,
    /// How much memory there is, and how much is in use.
    Memory,
    /// The clocks' frequencies.
    Clocks,
    /// The processes, and how busy each is.
    Processes,
    /// The number and the speeds of the fans.
    Fans,
    /// The counts of memory errors.
    EccErrors,
    /// The traffic on the PCIe link.
    PcieThroughput,
    /// The number, states and counters of the NVLinks.
    NvLinks,
}

impl SimGpu<'_> {
    /// Makes every function and field that tells of a reading return `status`, on this GPU.
    /// `Success` ends the fault.
    ///
    /// ```
    /// use nvkit_sim::{NvmlSim, Reading};
    ///
    /// let sim = NvmlSim::new()?;
    /// sim.gpu(0)?.fail(Reading::Memory, nvml::Status::NotSupported);
    /// assert!(sim.init()?.device_by_index(0)?.memory_info().unwrap_err().is_unsupported());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn fail(&self, reading: Reading, status: Status) {
        self.with_answers("has scripted failures", |answers| {
            for key in reading.keys() {
                match status {
                    Status::Success => answers.failing.remove(&key),
                    _ => answers.failing.insert(key, nvmlReturn_enum(status.into())),
                };
            }
        });
    }
}

impl Reading {
    /// Its keys in `Answers::failing`.
    fn keys(self) -> impl Iterator<Item = String> {
        let (functions, fields) = self.names();
        let ids = (1..NVML_FI_MAX).filter(move |&id| {
            let name = FieldId(id).name().unwrap_or_default();
            (fields.split_whitespace()).any(|start| name.starts_with(start))
        });
        let metrics: &[_] = match self {
            Self::Utilization => &[GpmMetric::GRAPHICS_UTIL],
            Self::PcieThroughput => &[GpmMetric::PCIE_TX_PER_SEC, GpmMetric::PCIE_RX_PER_SEC],
            _ => &[],
        };
        let functions = functions.split_whitespace();
        (functions.map(|name| format!("nvmlDeviceGet{}", name.trim_end_matches(')'))))
            .chain(ids.map(|id| format!("nvmlDeviceGetFieldValues({id}")))
            .chain(
                metrics
                    .iter()
                    .map(|it| format!("nvmlGpmMetricsGet({}", it.0)),
            )
    }

    /// Its functions, less their `nvmlDeviceGet`, and how the names of its fields start.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Temperature => (
                "Temperature TemperatureV MarginTemperature ThermalSettings",
                "MEMORY_TEMP GPU_TEMP",
            ),
            Self::Power => ("PowerUsage Samples(0)", "POWER_AVERAGE POWER_INSTANT"),
            Self::PowerLimit => (
                "PowerManagementLimit PowerManagementDefaultLimit EnforcedPowerLimit \
                 PowerManagementLimitConstraints",
                "POWER_MIN_LIMIT POWER_MAX_LIMIT POWER_DEFAULT_LIMIT POWER_CURRENT_LIMIT \
                 POWER_REQUESTED_LIMIT",
            ),
            Self::Energy => ("TotalEnergyConsumption", "ENERGY TOTAL_ENERGY"),
            Self::Utilization => (
                "UtilizationRates DynamicPstatesInfo Samples(1) Samples(2)",
                "",
            ),
            Self::Memory => ("MemoryInfo MemoryInfo_v2", ""),
            Self::Clocks => (
                "Clock ClockInfo MaxClockInfo ApplicationsClock DefaultApplicationsClock \
                 CurrentClockFreqs Samples(5) Samples(6)",
                "",
            ),
            Self::Processes => (
                "ComputeRunningProcesses_v2 GraphicsRunningProcesses_v2 \
                 MPSComputeRunningProcesses_v2 RunningProcessDetailList ProcessUtilization \
                 ProcessesUtilizationInfo",
                "",
            ),
            Self::Fans => (
                "NumFans FanSpeed FanSpeed_v2 FanSpeedRPM TargetFanSpeed MinMaxFanSpeed \
                 FanControlPolicy_v2 CoolerInfo",
                "",
            ),
            Self::EccErrors => (
                "TotalEccErrors DetailedEccErrors MemoryErrorCounter SramEccErrorStatus",
                "ECC_SBE ECC_DBE",
            ),
            Self::PcieThroughput => ("PcieThroughput", "PCIE_COUNT_TX_BYTES PCIE_COUNT_RX_BYTES"),
            Self::NvLinks => (
                "NvLinkState NvLinkVersion NvLinkCapability NvLinkErrorCounter \
                 NvLinkRemoteDeviceType NvLinkRemotePciInfo_v2",
                "NVLINK NVSWITCH",
            ),
        }
    }
}
