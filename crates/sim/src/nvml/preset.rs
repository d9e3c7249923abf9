//! Ready-made machines, which act as others' bug reports say that theirs do.

use nvml::raw::sys::*;
use nvml::{Milliwatts, Status};
use serde_json::{Value, json};

use super::answers::{failure, function_of};
use super::{NvmlSim, SimGpu};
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
    sim.set("nvmlSystemGetCudaDriverVersion_v2", 12020)?;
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
    gpu.set("nvmlDeviceGetMemoryInfo_v2", failure(NVML_ERROR_UNKNOWN))?;
    gpu.set("nvmlDeviceGetComputeRunningProcesses", [process(u64::MAX)])
}

fn mig_container(sim: &NvmlSim, gpu: SimGpu<'_>) -> Result<()> {
    gpu.split(&["3g.40gb"])?;
    gpu.fail_where(NVML_ERROR_NO_PERMISSION, |query| {
        names(query, "MemoryInfo RunningProcess")
    });
    let device = gpu.mig_device(0)?;
    device.set("nvmlDeviceGetComputeRunningProcesses", [process(820 << 20)])?;
    let no_libcuda = failure(NVML_ERROR_LIBRARY_NOT_FOUND);
    sim.set("nvmlSystemGetCudaDriverVersion_v2", no_libcuda)
}

fn failing_board(gpu: SimGpu<'_>) -> Result<()> {
    let rows = json!({ "uncActiveRemaps": 8, "bFailureOccurred": 1 });
    gpu.set("nvmlDeviceGetRemappedRows_v2", rows)?;
    gpu.set("nvmlDeviceGetRemappedRows", [0, 8, 0, 1])?;
    gpu.set("nvmlDeviceGetTotalEccErrors(1, 0)", 12)?;
    gpu.set("nvmlDeviceGetUtilizationRates", json!({ "gpu": u32::MAX }))?;
    let action = NVML_GPU_RECOVERY_ACTION_GPU_RESET.0;
    set_field(gpu, NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, 0, action)
}

fn grace_hopper(gpu: SimGpu<'_>) -> Result<()> {
    gpu.set("nvmlDeviceGetName", "NVIDIA GH200 480GB")?;
    gpu.set("nvmlDeviceGetPowerUsage", 100_000)?;
    gpu.set_energy_rate(Milliwatts(300_000));
    for id in [NVML_FI_DEV_POWER_AVERAGE, NVML_FI_DEV_POWER_INSTANT] {
        set_field(gpu, id, NVML_POWER_SCOPE_GPU, 100_000)?;
        set_field(gpu, id, NVML_POWER_SCOPE_MODULE, 300_000)?;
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
    gpu.set("nvmlDeviceGetPowerUsage", 11_000)?;
    gpu.set("nvmlDeviceGetEnforcedPowerLimit", 60_000)?;
    gpu.set(
        "nvmlDeviceGetPowerManagementLimitConstraints",
        [5_000, 95_000],
    )?;
    gpu.set("nvmlDeviceGetUtilizationRates", json!({}))?;
    gpu.set("nvmlDeviceGetComputeRunningProcesses", json!([]))?;
    for id in [NVML_FI_DEV_POWER_AVERAGE, NVML_FI_DEV_POWER_INSTANT] {
        set_field(gpu, id, NVML_POWER_SCOPE_GPU, 11_000)?;
    }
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
    gpu.set("nvmlDeviceGetName", name)?;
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

fn set_field(gpu: SimGpu<'_>, id: u32, scope: u32, value: u32) -> Result<()> {
    let answer = json!({ "value": value, "valueType": NVML_VALUE_TYPE_UNSIGNED_INT.0 });
    gpu.set(&format!("nvmlDeviceGetFieldValues({id}, {scope})"), answer)
}

/// The recorded one, which has a name.
fn process(bytes: u64) -> Value {
    json!({
        "pid": 625, "usedGpuMemory": bytes,
        "gpuInstanceId": u32::MAX, "computeInstanceId": u32::MAX,
    })
}
