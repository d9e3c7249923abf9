//! Ready-made machines, which act as others' bug reports say that theirs do.

use nvml::raw::sys::*;
use nvml::{MemoryError, Milliwatts, Percent, RecoveryAction, Status};

use super::answers::{failure, function_of};
use super::places::field;
use super::{NvmlSim, Process, RowRemapping, SimGpu};
use crate::Result;

/// A ready-made machine, for [`NvmlSim::preset`].
///
/// Each is the recorded H100 with scripted answers, and no recording of such a machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Preset {
    /// Two A100s on driver 535. They have no GPM, no field above 196, and none of the newer
    /// functions and structs that monitors use.
    OldDriver,
    /// A GeForce card under WSL. Its newer memory function fails, its processes have no memory
    /// figure, and it has no events.
    Wsl,
    /// A container that has one MIG device, with a process. The GPU's own memory and processes are
    /// denied, and there is no libcuda.
    MigContainer,
    /// Two GPUs. The second has memory errors, a row that could not be replaced, an impossible
    /// utilisation, and a driver that asks for a reset.
    FailingBoard,
    /// A GH200, whose energy counter gains the module's 300 W while the GPU draws 100.
    GraceHopper,
    /// A GB10, which has no memory of its own.
    UnifiedMemory,
    /// A laptop whose idle GPU is asleep.
    Laptop,
}

impl Preset {
    /// Each of them.
    pub const ALL: &'static [Self] = &[
        Self::OldDriver,
        Self::Wsl,
        Self::MigContainer,
        Self::FailingBoard,
        Self::GraceHopper,
        Self::UnifiedMemory,
        Self::Laptop,
    ];
}

impl NvmlSim {
    /// A ready-made machine, which you can script further.
    ///
    /// ```
    /// use nvkit_sim::{NvmlSim, Preset};
    ///
    /// let gpu = NvmlSim::preset(Preset::Wsl)?.init()?.device_by_index(0)?;
    /// assert_eq!(gpu.running_compute_processes()?[0].used_memory, None);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn preset(preset: Preset) -> Result<Self> {
        let sim = Self::new()?;
        let gpu = sim.gpu(0)?;
        match preset {
            Preset::OldDriver => old_driver(&sim, gpu),
            Preset::Wsl => wsl(gpu),
            Preset::MigContainer => mig_container(&sim, gpu),
            Preset::FailingBoard => failing_board(sim.add_gpu()?),
            Preset::GraceHopper => grace_hopper(gpu),
            Preset::UnifiedMemory => unified_memory(gpu),
            Preset::Laptop => laptop(gpu),
        }?;
        let label = format!("the machine is the preset {preset:?}");
        sim.state.lock().scripted.insert(label);
        Ok(sim)
    }
}

/// Of the functions that are newer than driver 535, those that monitors call.
const AFTER_535: &str = "GetTemperatureV GetMarginTemperature GetPciInfoExt GetHandleByUUIDV \
    GetGpuFabricInfoV GetGpuFabricInfo_v4 GetGpuFabricInfo_v5 GetRemappedRows_v2 GetRepairStatus \
    GetUnrepairableMemoryFlag_v1 GetBankRemapperStatus_v1 GetProcessesUtilizationInfo \
    GetFanSpeedRPM GetAddressingMode GetPlatformInfo";

/// What the names of a data-centre board's functions have in them.
const OF_SERVERS: &str = "Ecc Remap Repair Unrepairable Mig GpuInstance Fabric Serial";

fn old_driver(sim: &NvmlSim, gpu: SimGpu<'_>) -> Result<()> {
    sim.set("nvmlSystemGetDriverVersion", "535.183.01")?;
    sim.set("nvmlSystemGetNVMLVersion", "12.535.183.01")?;
    sim.set("nvmlSystemGetCudaDriverVersion", 12020)?;
    sim.refuse_newer_structs(Status::InvalidArgument);
    for name in AFTER_535.split_whitespace() {
        let function = format!("nvmlDevice{name}");
        sim.remove_symbol(&function)?;
        // So that a capture of the machine lacks it too.
        let is_it = |query: &str| function_of(query) == function;
        gpu.fail_where(NVML_ERROR_FUNCTION_NOT_FOUND, is_it);
    }
    gpu.fail_where(NVML_ERROR_INVALID_ARGUMENT, |query| {
        let inputs = query.strip_prefix("nvmlDeviceGetFieldValues(");
        inputs.and_then(|it| it.split(',').next()?.parse().ok()) > Some(196)
    });
    become_product(gpu, "NVIDIA A100-SXM4-80GB", [8, 0])?;
    sim.add_gpu().map(drop)
}

fn wsl(gpu: SimGpu<'_>) -> Result<()> {
    become_geforce(gpu, "NVIDIA GeForce RTX 4090")?;
    lack(gpu, "MinorNumber SupportedEventTypes");
    gpu.fail_where(NVML_ERROR_UNKNOWN, |it| it == "nvmlDeviceGetMemoryInfo_v2");
    gpu.set_processes(&[process()]);
    // As recorded, though no process accounts for it.
    gpu.set_memory_used(1_372_389_376);
    Ok(())
}

fn mig_container(sim: &NvmlSim, gpu: SimGpu<'_>) -> Result<()> {
    gpu.split(&["3g.40gb"])?;
    gpu.fail_where(NVML_ERROR_NO_PERMISSION, |query| {
        names(query, "MemoryInfo RunningProcess")
    });
    gpu.mig_device(0)?.add_process(process().memory(820 << 20));
    let no_libcuda = failure(NVML_ERROR_LIBRARY_NOT_FOUND);
    sim.set("nvmlSystemGetCudaDriverVersion_v2", no_libcuda)
}

fn failing_board(gpu: SimGpu<'_>) -> Result<()> {
    gpu.set_remapped_rows(0, 8, RowRemapping::Failed);
    gpu.add_ecc_errors(MemoryError::Uncorrected, 12);
    gpu.set_utilization(Percent(u32::MAX), Percent(0));
    gpu.set_recovery_action(RecoveryAction::GpuReset);
    Ok(())
}

fn grace_hopper(gpu: SimGpu<'_>) -> Result<()> {
    gpu.set_name("NVIDIA GH200 480GB");
    gpu.set_power(Milliwatts(100_000));
    gpu.set_energy_rate(Milliwatts(300_000));
    for id in [NVML_FI_DEV_POWER_AVERAGE, NVML_FI_DEV_POWER_INSTANT] {
        let (query, answer) = field(id, NVML_POWER_SCOPE_MODULE, 300_000u32);
        gpu.set(&query, answer)?;
    }
    Ok(())
}

fn unified_memory(gpu: SimGpu<'_>) -> Result<()> {
    lack(gpu, OF_SERVERS);
    lack(gpu, "MemoryInfo PcieThroughput");
    become_product(gpu, "NVIDIA GB10", [12, 1])
}

fn laptop(gpu: SimGpu<'_>) -> Result<()> {
    become_geforce(gpu, "NVIDIA GeForce RTX 4060 Laptop GPU")?;
    gpu.set_power(Milliwatts(11_000));
    gpu.set_power_limit(Milliwatts(60_000));
    gpu.set(
        "nvmlDeviceGetPowerManagementLimitConstraints",
        [5_000, 95_000],
    )?;
    gpu.set_utilization(Percent(0), Percent(0));
    gpu.set_processes(&[]);
    gpu.suspend();
    Ok(())
}

fn become_geforce(gpu: SimGpu<'_>, name: &str) -> Result<()> {
    lack(gpu, OF_SERVERS);
    gpu.set("nvmlDeviceGetBrand", NVML_BRAND_GEFORCE.0)?;
    become_product(gpu, name, [8, 9])
}

/// One that has no GPM.
fn become_product(gpu: SimGpu<'_>, name: &str, compute_capability: [u32; 2]) -> Result<()> {
    gpu.set_name(name);
    gpu.set("nvmlDeviceGetCudaComputeCapability", compute_capability)?;
    gpu.set("nvmlGpmQueryDeviceSupport", 0)
}

fn lack(gpu: SimGpu<'_>, words: &str) {
    gpu.fail_where(NVML_ERROR_NOT_SUPPORTED, |query| names(query, words));
}

/// Whether the query asks for something that has one of the words in its name.
fn names(query: &str, words: &str) -> bool {
    query.starts_with("nvmlDeviceGet") && words.split(' ').any(|word| query.contains(word))
}

/// The recorded one.
fn process() -> Process {
    Process::new(625, "record")
}
