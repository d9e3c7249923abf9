//! The table that declares each metric once: how it is read, how often, its unit and its valid
//! range, and its name in each output. Its group says how often.

use super::composite::fallbacks::*;
use super::composite::*;
use super::declare::*;
use super::description::SeriesUnit as Unit;
use super::description::{Description, Each, Emit, Numbers, counter, gauge};
use super::possible;
use super::reading::{Missing, Reading};
use crate::Clock::{Graphics, Memory, Sm, Video};
use crate::EccCounter::Volatile;
use crate::MemoryError::{Corrected, Uncorrected};
use crate::TemperatureThreshold::{Shutdown, Slowdown};
use crate::gpm::GpmMetric;
use crate::nvlink::{FabricInfo, FabricState};
use crate::prelude::*;
use crate::{
    Bar1MemoryInfo, Brand, ComputeMode, FieldId, MemoryInfo, PciInfo, PerformanceState,
    ProcessInfo, RecoveryAction, RemappedBanks, RemappedRows, RepairStatus, SramEccErrors,
    TemperatureSensor, ThrottleReasons, Utilization, UtilizationInfo,
};

const CLOCK: Description =
    gauge(Unit::Megahertz, "A clock's frequency.").prometheus("nvkit_gpu_clock_hertz");
const ECC_ERRORS: Description = counter(Unit::Count, "The memory errors since the driver loaded.")
    .prometheus("nvkit_gpu_ecc_errors_total");
const REPLACED_ROWS: Description = counter(
    Unit::Count,
    "The memory rows that errors have had replaced.",
)
.prometheus("nvkit_gpu_remapped_rows_total");
const LINK_ERRORS: Description =
    counter(Unit::Count, "The errors on all links.").prometheus("nvkit_gpu_nvlink_errors_total");

const BY_POWER: ThrottleReasons =
    ThrottleReasons::SW_POWER_CAP.union(ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN);
pub(super) const BY_HEAT: ThrottleReasons =
    ThrottleReasons::SW_THERMAL_SLOWDOWN.union(ThrottleReasons::HW_THERMAL_SLOWDOWN);

metrics! {
    |gpu, state, snapshot|

    /// What never changes. Each is read once.
    CONSTANTS {
        /// The product name.
        NAME = 1, name: String = gpu.name(), valid possible::text;
        /// The UUID.
        UUID = 2, uuid: String = gpu.uuid(), valid possible::text;
        /// The board's serial number.
        SERIAL = 3, serial: String = gpu.serial(), valid possible::text;
        /// The product line.
        BRAND = 4, brand: Brand = gpu.brand(), valid possible::code;
        /// The number that GPUs on one board share.
        BOARD_ID = 5, board_id: u32 = gpu.board_id();
        /// The N of `/dev/nvidiaN`.
        MINOR_NUMBER = 6, minor_number: u32 = gpu.minor_number();
        /// The version of the board's firmware.
        VBIOS_VERSION = 7, vbios_version: String = gpu.vbios_version(), valid possible::text;
        /// The address and ids on the PCI bus.
        PCI_INFO = 8, pci_info: PciInfo = gpu.pci_info();
        /// The highest generation of the link.
        MAX_PCIE_LINK_GEN = 9, max_pcie_link_gen: u32 = gpu.max_pcie_link_gen(),
            valid possible::pcie_generation => |it| [
            it => gauge(Unit::Count, "The link's highest generation.")
                .prometheus("nvkit_gpu_pcie_max_generation").smi("pcie.link.gen.max"),
        ];
        /// The most lanes of the link.
        MAX_PCIE_LINK_WIDTH = 10, max_pcie_link_width: u32 = gpu.max_pcie_link_width(),
            valid possible::pcie_width => |it| [
            it => gauge(Unit::Count, "The link's lanes.")
                .prometheus("nvkit_gpu_pcie_max_lanes").smi("pcie.link.width.max"),
        ];
        /// The temperature at which the GPU turns itself off.
        SHUTDOWN_TEMPERATURE = 11, shutdown_temperature: Celsius
            = gpu.temperature_threshold(Shutdown), valid possible::temperature_threshold => |it| [
            it => gauge(Unit::Celsius, "The temperature at which the GPU turns itself off.")
                .prometheus("nvkit_gpu_shutdown_temperature_celsius")
                .dcgm("DCGM_FI_DEV_SHUTDOWN_TEMP"),
        ];
        /// The temperature at which it cuts its clocks.
        SLOWDOWN_TEMPERATURE = 12, slowdown_temperature: Celsius
            = gpu.temperature_threshold(Slowdown), valid possible::temperature_threshold => |it| [
            it => gauge(Unit::Celsius, "The temperature at which the GPU cuts its clocks.")
                .prometheus("nvkit_gpu_slowdown_temperature_celsius")
                .dcgm("DCGM_FI_DEV_SLOWDOWN_TEMP"),
        ];
    }

    /// What changes from moment to moment, and is cheap. Each is read on every poll.
    LIVE {
        /// How busy the GPU and its memory are.
        UTILIZATION = 13, utilization: Utilization = gpu.utilization_rates(),
            valid possible::utilization => |it| [
            it.gpu => gauge(Unit::Percent, "The share of time in which a kernel ran.")
                .prometheus("nvkit_gpu_utilization_ratio").dcgm("DCGM_FI_DEV_GPU_UTIL")
                .smi("utilization.gpu").track("utilisation"),
            it.memory
                => gauge(Unit::Percent, "The share of time in which memory was read or written.")
                .prometheus("nvkit_gpu_memory_utilization_ratio").dcgm("DCGM_FI_DEV_MEM_COPY_UTIL")
                .smi("utilization.memory"),
        ];
        /// How busy the video encoder is.
        ENCODER_UTILIZATION = 14, encoder_utilization: UtilizationInfo
            = gpu.encoder_utilization(), valid possible::engine => |it| [
            it.utilization => gauge(Unit::Percent, "How busy the video encoder is.")
                .prometheus("nvkit_gpu_encoder_utilization_ratio").dcgm("DCGM_FI_DEV_ENC_UTIL")
                .smi("utilization.encoder"),
        ];
        /// How busy the video decoder is.
        DECODER_UTILIZATION = 15, decoder_utilization: UtilizationInfo
            = gpu.decoder_utilization(), valid possible::engine => |it| [
            it.utilization => gauge(Unit::Percent, "How busy the video decoder is.")
                .prometheus("nvkit_gpu_decoder_utilization_ratio").dcgm("DCGM_FI_DEV_DEC_UTIL")
                .smi("utilization.decoder"),
        ];
        /// The use of the memory.
        MEMORY = 16, memory: MemoryInfo = gpu.memory_info(), valid possible::memory => |it| [
            it.total => gauge(Unit::Bytes, "All of the memory.")
                .prometheus("nvkit_gpu_memory_total_bytes").mig("nvkit_mig_memory_total_bytes")
                .dcgm("DCGM_FI_DEV_FB_TOTAL").smi("memory.total"),
            it.reserved => gauge(Unit::Bytes, "The memory that the driver keeps.")
                .prometheus("nvkit_gpu_memory_reserved_bytes").dcgm("DCGM_FI_DEV_FB_RESERVED")
                .smi("memory.reserved"),
            it.used => gauge(Unit::Bytes, "The memory that programs have allocated.")
                .prometheus("nvkit_gpu_memory_used_bytes").mig("nvkit_mig_memory_used_bytes")
                .dcgm("DCGM_FI_DEV_FB_USED").smi("memory.used").track("memory used"),
            it.free => gauge(Unit::Bytes, "The memory that can still be allocated.")
                .prometheus("nvkit_gpu_memory_free_bytes").dcgm("DCGM_FI_DEV_FB_FREE")
                .smi("memory.free"),
        ];
        /// What the board draws.
        POWER = 17, power: Milliwatts = power(gpu), valid |&it| state.can_draw(gpu, it) => |it| [
            it => gauge(Unit::Milliwatts, "What the board draws.")
                .prometheus("nvkit_gpu_power_watts").dcgm("DCGM_FI_DEV_POWER_USAGE")
                .smi("power.draw"),
        ];
        /// The power limit in force.
        ENFORCED_POWER_LIMIT = 18, enforced_power_limit: Milliwatts
            = gpu.enforced_power_limit(), valid possible::power_limit => |it| [
            it => gauge(Unit::Milliwatts, "The power limit in force.")
                .prometheus("nvkit_gpu_power_limit_watts").dcgm("DCGM_FI_DEV_ENFORCED_POWER_LIMIT")
                .smi("enforced.power.limit|gpu.power.current_limit"),
        ];
        /// The temperature of the chip.
        TEMPERATURE = 19, temperature: Celsius = gpu.temperature(TemperatureSensor::Gpu),
            valid possible::temperature => |it| [
            it => gauge(Unit::Celsius, "The chip's temperature.")
                .prometheus("nvkit_gpu_temperature_celsius").dcgm("DCGM_FI_DEV_GPU_TEMP")
                .smi("temperature.gpu").track("temperature"),
        ];
        /// The temperature of the memory.
        MEMORY_TEMPERATURE = 20, memory_temperature: Celsius = gpu.memory_temperature(),
            valid possible::memory_temperature => |it| [
            it => gauge(Unit::Celsius, "The memory's temperature.")
                .prometheus("nvkit_gpu_memory_temperature_celsius").dcgm("DCGM_FI_DEV_MEMORY_TEMP")
                .smi("temperature.memory"),
        ];
        /// The speed of each fan.
        FAN_SPEEDS = 21, fan_speeds: Vec<Percent> = fan_speeds(gpu) => |it| [
            Each("fan", it.iter().enumerate())
                => gauge(Unit::Percent, "A fan's speed, of its highest.")
                .prometheus("nvkit_gpu_fan_speed_ratio").dcgm("DCGM_FI_DEV_FAN_SPEED"),
        ];
        /// The P-state.
        PERFORMANCE_STATE = 22, performance_state: PerformanceState
            = gpu.performance_state(), valid possible::performance_state => |it| [
            (*it != PerformanceState::Unknown).then(|| u32::from(*it))
                => gauge(Unit::Count, "The P-state, from 0, the fastest, to 15.")
                .prometheus("nvkit_gpu_performance_state").dcgm("DCGM_FI_DEV_PSTATE"),
        ];
        /// The graphics clock.
        GRAPHICS_CLOCK = 23, graphics_clock: Megahertz = gpu.clock_info(Graphics),
            valid possible::clock => |it| [
            it => CLOCK.label("clock", "graphics").smi("clocks.current.graphics|clocks.gr"),
        ];
        /// The multiprocessors' clock.
        SM_CLOCK = 24, sm_clock: Megahertz = gpu.clock_info(Sm), valid possible::clock => |it| [
            it => CLOCK.label("clock", "sm").dcgm("DCGM_FI_DEV_SM_CLOCK")
                .smi("clocks.current.sm|clocks.sm").track("SM clock"),
        ];
        /// The memory's clock.
        MEMORY_CLOCK = 25, memory_clock: Megahertz = gpu.clock_info(Memory),
            valid possible::clock => |it| [
            it => CLOCK.label("clock", "memory").dcgm("DCGM_FI_DEV_MEM_CLOCK")
                .smi("clocks.current.memory|clocks.mem").track("memory clock"),
        ];
        /// The video engines' clock.
        VIDEO_CLOCK = 26, video_clock: Megahertz = gpu.clock_info(Video),
            valid possible::clock => |it| [
            it => CLOCK.label("clock", "video").dcgm("DCGM_FI_DEV_VIDEO_CLOCK")
                .smi("clocks.current.video|clocks.video"),
        ];
        /// What is holding the clocks down.
        THROTTLE_REASONS = 27, throttle_reasons: ThrottleReasons
            = gpu.current_throttle_reasons(), valid possible::throttle_reasons => |it| [
            it.bits() => gauge(Unit::Mask, "What is holding the clocks down, as NVML's mask.")
                .dcgm("DCGM_FI_DEV_CLOCKS_EVENT_REASONS|DCGM_FI_DEV_CLOCK_THROTTLE_REASONS")
                .smi("clocks_event_reasons.active|clocks_throttle_reasons.active"),
            Each("reason", each_reason(*it, snapshot))
                => gauge(Unit::Flag, "Whether this reason is holding the clocks down.")
                .prometheus("nvkit_gpu_throttled"),
            it.intersects(BY_POWER | BY_HEAT | ThrottleReasons::HW_SLOWDOWN)
                => gauge(Unit::Flag, "Whether power or heat is holding the clocks down.")
                .track("throttled"),
            it.intersects(BY_POWER) => gauge(Unit::Flag, "Whether power is holding them down.")
                .track("throttled by power"),
            it.intersects(BY_HEAT) => gauge(Unit::Flag, "Whether heat is holding them down.")
                .track("throttled by heat"),
        ];
        /// The memory errors that were corrected since the driver loaded.
        CORRECTED_ECC_ERRORS = 28, corrected_ecc_errors: u64
            = gpu.total_ecc_errors(Corrected, Volatile), valid possible::count => |it| [
            it => ECC_ERRORS.label("kind", "corrected").dcgm("DCGM_FI_DEV_ECC_SBE_VOL_TOTAL")
                .smi("ecc.errors.corrected.volatile.total"),
        ];
        /// The memory errors that were not corrected, since the driver loaded.
        UNCORRECTED_ECC_ERRORS = 29, uncorrected_ecc_errors: u64
            = gpu.total_ecc_errors(Uncorrected, Volatile), valid possible::count => |it| [
            it => ECC_ERRORS.label("kind", "uncorrected").dcgm("DCGM_FI_DEV_ECC_DBE_VOL_TOTAL")
                .smi("ecc.errors.uncorrected.volatile.total"),
        ];
        /// The link's generation now.
        PCIE_LINK_GEN = 30, pcie_link_gen: u32 = gpu.current_pcie_link_gen(),
            valid possible::pcie_generation => |it| [
            it => gauge(Unit::Count, "The link's generation now. An idle GPU may lower it.")
                .prometheus("nvkit_gpu_pcie_generation").dcgm("DCGM_FI_DEV_PCIE_LINK_GEN")
                .smi("pcie.link.gen.current"),
        ];
        /// The lanes in use now.
        PCIE_LINK_WIDTH = 31, pcie_link_width: u32 = gpu.current_pcie_link_width(),
            valid possible::pcie_width => |it| [
            it => gauge(Unit::Count, "The lanes in use.").prometheus("nvkit_gpu_pcie_lanes")
                .dcgm("DCGM_FI_DEV_PCIE_LINK_WIDTH").smi("pcie.link.width.current"),
        ];
        /// The processes that have a compute context.
        COMPUTE_PROCESSES = 32, compute_processes: Vec<ProcessInfo>
            = state.processes(gpu, Device::running_compute_processes);
        /// The processes that have a graphics context.
        GRAPHICS_PROCESSES = 33, graphics_processes: Vec<ProcessInfo>
            = state.processes(gpu, Device::running_graphics_processes);
    }

    /// What people change, and costs up to a millisecond each. They are read once in every
    /// [`settings_interval`](super::SamplerBuilder::settings_interval).
    SETTINGS {
        /// Who may create a CUDA context.
        COMPUTE_MODE = 34, compute_mode: ComputeMode = gpu.compute_mode(), valid possible::code;
        /// Whether a monitor is plugged in.
        DISPLAY_CONNECTED = 35, is_display_connected: bool = gpu.is_display_connected();
        /// Whether a display server is using the GPU.
        DISPLAY_ACTIVE = 36, is_display_active: bool = gpu.is_display_active();
        /// The power limit that software has set.
        POWER_MANAGEMENT_LIMIT = 37, power_management_limit: Milliwatts
            = gpu.power_management_limit(), valid possible::power_limit => |it| [
            it => gauge(Unit::Milliwatts, "The power limit that software has set.")
                .smi("power.limit|gpu.power.requested_limit"),
        ];
        /// The graphics clock to aim for while programs run.
        APPLICATIONS_GRAPHICS_CLOCK = 38, applications_graphics_clock: Megahertz
            = gpu.applications_clock(Graphics), valid possible::clock => |it| [
            it => gauge(Unit::Megahertz, "The graphics clock to aim for while programs run.")
                .smi("clocks.applications.graphics|clocks.applications.gr"),
        ];
        /// The memory clock to aim for while programs run.
        APPLICATIONS_MEMORY_CLOCK = 39, applications_memory_clock: Megahertz
            = gpu.applications_clock(Memory), valid possible::clock => |it| [
            it => gauge(Unit::Megahertz, "The memory clock to aim for while programs run.")
                .smi("clocks.applications.memory|clocks.applications.mem"),
        ];
    }

    /// Means of the driver's own samples over the
    /// [`average_window`](super::SamplerBuilder::average_window). They cost 3 ms together, and
    /// are read at most five times a second, which is how often the driver samples utilisation.
    AVERAGES {
        /// The mean power.
        AVERAGE_POWER = 40, average_power: Milliwatts
            = mean(gpu.average_power_usage(state.average_window)),
            valid |&it| state.can_draw(gpu, it);
        /// The mean utilisation of the GPU.
        AVERAGE_UTILIZATION = 41, average_utilization: Percent
            = mean(gpu.average_gpu_utilization(state.average_window)), valid possible::share;
    }

    /// What is read on every poll although it is slow.
    SLOW {
        /// The use of the BAR1 window, which costs 0.2 ms.
        BAR1_MEMORY = 42, bar1_memory: Bar1MemoryInfo = gpu.bar1_memory_info(),
            valid possible::bar1_memory;
        /// The energy used since the driver loaded, which costs a few milliseconds.
        ENERGY = 43, energy: Millijoules = gpu.total_energy_consumption(),
            valid |&it| state.can_have_used(it) => |it| [
            it => counter(Unit::Millijoules, "The driver's count of what the board has used.")
                .prometheus("nvkit_gpu_energy_joules_total")
                .dcgm("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION").track("energy"),
        ];
    }

    /// What the driver says is wrong with a GPU. It is read every 5 seconds.
    FAULTS {
        /// What the driver asks for after a fault.
        RECOVERY_ACTION = 49, recovery_action: RecoveryAction = gpu.recovery_action(),
            valid possible::code => |it| [
            u32::from(*it) => gauge(Unit::Count, "What the driver asks for, as NVML's number.")
                .prometheus("nvkit_gpu_recovery_action")
                .dcgm("DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION"),
        ];
        /// Its place in an NVLink fabric.
        FABRIC = 53, fabric: FabricInfo = gpu.fabric_info(),
            valid |it| possible::code(&it.state) => |it| [
            (it.state != FabricState::NotSupported).then(|| u32::from(it.state))
                => gauge(Unit::Count, "Joining the fabric: 1 not begun, 2 in progress, 3 over.")
                .prometheus("nvkit_gpu_fabric_state"),
        ];
        /// The memory rows that have been replaced.
        REMAPPED_ROWS = 45, remapped_rows: RemappedRows = remapped_rows(gpu),
            valid possible::remapped_rows => |it| [
            it.correctable => REPLACED_ROWS.label("kind", "corrected")
                .dcgm("DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS")
                .smi("remapped_rows.correctable|remapped_rows.sbe"),
            it.inactive_correctable => gauge(Unit::Count, "Those of them that are not in force.")
                .smi("remapped_rows.correctable_inactive"),
            it.uncorrectable => REPLACED_ROWS.label("kind", "uncorrected")
                .dcgm("DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS")
                .smi("remapped_rows.uncorrectable|remapped_rows.dbe"),
            it.inactive_uncorrectable => gauge(Unit::Count, "Those of them that are not in force.")
                .smi("remapped_rows.uncorrectable_inactive"),
            it.is_pending
                => gauge(Unit::Flag, "Whether the replacement of a row waits for a reset.")
                .prometheus("nvkit_gpu_row_remap_pending").dcgm("DCGM_FI_DEV_ROW_REMAP_PENDING")
                .smi("remapped_rows.pending"),
            it.has_failed => gauge(Unit::Flag, "Whether the replacement of a row has ever failed.")
                .prometheus("nvkit_gpu_row_remap_failed").dcgm("DCGM_FI_DEV_ROW_REMAP_FAILURE")
                .smi("remapped_rows.failure"),
        ];
        /// Whether a bad page of memory is still in use, before Ampere.
        PAGE_RETIREMENT_PENDING = 54, is_page_retirement_pending: bool
            = gpu.are_pages_pending_retired() => |it| [
            it => gauge(Unit::Flag, "Whether the retirement of a page waits for a reset.")
                .prometheus("nvkit_gpu_page_retirement_pending")
                .dcgm("DCGM_FI_DEV_RETIRED_PENDING"),
        ];
        /// The memory banks that have been replaced.
        REMAPPED_BANKS = 55, remapped_banks: RemappedBanks = gpu.remapped_banks(),
            valid possible::remapped_banks;
        /// The repairs that wait for a reset.
        REPAIR_STATUS = 56, repair_status: RepairStatus = gpu.repair_status();
        /// Whether the memory has a fault that there is no spare for.
        UNREPAIRABLE_MEMORY = 57, has_unrepairable_memory: bool = gpu.has_unrepairable_memory();
        /// The errors in the memory on the chip.
        SRAM_ERRORS = 58, sram_errors: SramEccErrors = gpu.sram_ecc_errors(),
            valid possible::sram_errors;
    }

    /// What changes seldom, and together costs more than a poll. It is read every 30 seconds.
    HEALTH {
        /// The throttle reasons that this GPU can have.
        SUPPORTED_THROTTLE_REASONS = 44, supported_throttle_reasons: ThrottleReasons
            = gpu.supported_throttle_reasons(), valid possible::throttle_reasons => |it| [
            it.bits() => gauge(Unit::Mask, "What can hold the clocks down, as NVML's mask.")
                .smi("clocks_event_reasons.supported|clocks_throttle_reasons.supported"),
        ];
        /// How many pages of memory are out of use, before Ampere.
        RETIRED_PAGES = 59, retired_pages: u32 = retired_pages(gpu) => |it| [
            it => counter(Unit::Count, "The pages of memory that errors have put out of use.")
                .prometheus("nvkit_gpu_retired_pages_total"),
        ];
        /// The PCIe packets that had to be sent again.
        PCIE_REPLAYS = 46, pcie_replays: u32 = gpu.pcie_replay_counter(),
            valid possible::count => |it| [
            it => counter(Unit::Count, "The packets that had to be sent again.")
                .prometheus("nvkit_gpu_pcie_replays_total").dcgm("DCGM_FI_DEV_PCIE_REPLAY_COUNTER"),
        ];
        /// The state of the NVLinks.
        NVLINKS = 47, nvlinks: NvLinkHealth = state.nvlinks(gpu, &snapshot.fabric),
            needs FABRIC => |it| [
            Each("link", it.is_up.iter().enumerate())
                => gauge(Unit::Flag, "Whether a link is up.").prometheus("nvkit_gpu_nvlink_up"),
            it.replay_errors => LINK_ERRORS.label("kind", "replay")
                .dcgm("DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL"),
            it.recovery_errors => LINK_ERRORS.label("kind", "recovery")
                .dcgm("DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL"),
            it.crc_flit_errors => LINK_ERRORS.label("kind", "crc_flit")
                .dcgm("DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL"),
            it.crc_data_errors => LINK_ERRORS.label("kind", "crc_data")
                .dcgm("DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL"),
        ];
    }

    /// What takes the driver tens of milliseconds. It is read once an hour.
    SELF_TESTS {
        /// Whether the infoROM's checksums are right.
        INFO_ROM = 60, is_info_rom_intact: bool = is_info_rom_intact(gpu);
    }

    /// What few programs need, or is worked out from several calls. Each is read on every poll.
    DETAILS {
        /// How busy the JPEG decoders are.
        JPEG_UTILIZATION = 65, jpeg_utilization: UtilizationInfo = gpu.jpeg_utilization(),
            valid possible::engine => |it| [
            it.utilization => gauge(Unit::Percent, "How busy the JPEG decoders are.")
                .smi("utilization.jpeg"),
        ];
        /// How busy the optical flow engine is.
        OPTICAL_FLOW_UTILIZATION = 66, optical_flow_utilization: UtilizationInfo
            = gpu.optical_flow_utilization(), valid possible::engine => |it| [
            it.utilization => gauge(Unit::Percent, "How busy the optical flow engine is.")
                .smi("utilization.ofa"),
        ];
        /// The driver's mean of what the board has drawn in the last second, from Ampere on.
        ONE_SECOND_POWER = 67, one_second_power: Milliwatts
            = power_field(gpu, FieldId::POWER_AVERAGE.into()),
            valid |&it| state.can_draw(gpu, it) => |it| [
            it => gauge(Unit::Milliwatts, "The board's mean draw over the last second.")
                .smi("power.draw.average|gpu.power.draw.average"),
        ];
        /// What the board draws at this moment. From Ampere on, `power` is a mean over a second.
        INSTANT_POWER = 48, instant_power: Milliwatts
            = power_field(gpu, FieldId::POWER_INSTANT.into()),
            valid |&it| state.can_draw(gpu, it) => |it| [
            it => gauge(Unit::Milliwatts, "What the board draws at this moment.")
                .smi("power.draw.instant|gpu.power.draw.instant"),
        ];
        /// The `instant_power`, or else the `power`.
        LATEST_POWER = 68, latest_power: Milliwatts = snapshot.instant_power.or(snapshot.power),
            needs INSTANT_POWER | POWER => |it| [
            it => gauge(Unit::Milliwatts, "The newest reading of the power.").track("power"),
        ];
        /// What a module such as GH200 draws, with its CPU and all its memory.
        MODULE_POWER = 61, module_power: Milliwatts = module_power(gpu),
            valid possible::power => |it| [
            it => gauge(Unit::Milliwatts, "What the module draws, with its CPU.")
                .prometheus("nvkit_gpu_module_power_watts"),
        ];
        /// Whether the GPU has no `memory` but the system's, as on GB10 and Jetson.
        MEMORY_UNIFIED = 62, is_memory_unified: bool = is_memory_unified(gpu, snapshot.memory),
            needs MEMORY => |it| [
            it => gauge(Unit::Flag, "Whether the GPU has no memory but the system's.")
                .prometheus("nvkit_gpu_memory_unified").dcgm("nvkit_gpu_memory_unified"),
        ];
        /// The data that has crossed all the NVLinks.
        NVLINK_TRAFFIC = 50, nvlink_traffic: NvLinkTraffic
            = state.nvlink_traffic(gpu, &snapshot.nvlinks), needs NVLINKS => |it| [
            it.sent => counter(Unit::Bytes, "The data sent over all links.")
                .prometheus("nvkit_gpu_nvlink_transmit_bytes_total"),
            it.received => counter(Unit::Bytes, "The data received over all links.")
                .prometheus("nvkit_gpu_nvlink_receive_bytes_total"),
            it.sent_rate => gauge(Unit::BytesPerSecond, "The data sent over all links.")
                .dcgm("DCGM_FI_PROF_NVLINK_TX_BYTES"),
            it.received_rate => gauge(Unit::BytesPerSecond, "The data received over all links.")
                .dcgm("DCGM_FI_PROF_NVLINK_RX_BYTES"),
        ];
        /// The processes that compute through the Multi-Process Service.
        MPS_PROCESSES = 63, mps_processes: Vec<ProcessInfo>
            = state.processes(gpu, Device::running_mps_processes);
        /// The processes of all three lists, each once, with its name and its owner. A list that
        /// failed adds none.
        PROCESSES = 51, processes: Vec<NamedProcess> = NamedProcess::all(
            gpu,
            [&snapshot.compute_processes, &snapshot.mps_processes],
            &snapshot.graphics_processes,
        ), needs COMPUTE_PROCESSES | MPS_PROCESSES | GRAPHICS_PROCESSES;
        /// The GPU instances, under MIG. A new one is found within 5 seconds.
        MIG_INSTANCES = 52, mig_instances: Vec<MigInstance>
            = state.mig.read(gpu, state.are_rates_due);
        /// Why each MIG device that is not among them is not, unless it is another user's. If none
        /// can be listed, it has the one cause of that.
        MIG_FAILURES = 64, mig_failures: Vec<Missing> = state.mig.failures(gpu) => |it| [
            (!it.is_empty()).then_some(it.len() as u64)
                => gauge(Unit::Count, "The MIG devices that cannot be read, if there are any.")
                .prometheus("nvkit_gpu_unreadable_mig_devices")
                .dcgm("nvkit_gpu_unreadable_mig_devices"),
        ];
    }

    PCIE_RATES => |it| [
        it.sent => gauge(Unit::BytesPerSecond, "The traffic to the host.")
            .prometheus("nvkit_gpu_pcie_transmit_bytes_per_second")
            .dcgm("DCGM_FI_PROF_PCIE_TX_BYTES"),
        it.received => gauge(Unit::BytesPerSecond, "The traffic from the host.")
            .prometheus("nvkit_gpu_pcie_receive_bytes_per_second")
            .dcgm("DCGM_FI_PROF_PCIE_RX_BYTES"),
    ];

    GPM => [
        // It takes the driver 2 ms, and of a whole GPU it says what the utilisation says.
        GRAPHICS_UTIL => gauge(Unit::Ratio, "The share of time with any work.")
            .mig("nvkit_mig_engine_activity_ratio").dcgm("DCGM_FI_PROF_GR_ENGINE_ACTIVE"),
        SM_UTIL => gauge(Unit::Ratio, "The share of the multiprocessors that had work.")
            .prometheus("nvkit_gpu_sm_activity_ratio").mig("nvkit_mig_sm_activity_ratio")
            .dcgm("DCGM_FI_PROF_SM_ACTIVE"),
        SM_OCCUPANCY => gauge(Unit::Ratio, "Resident warps, of the most that fit.")
            .prometheus("nvkit_gpu_sm_occupancy_ratio").mig("nvkit_mig_sm_occupancy_ratio")
            .dcgm("DCGM_FI_PROF_SM_OCCUPANCY"),
        ANY_TENSOR_UTIL => gauge(Unit::Ratio, "How busy the tensor cores are.")
            .prometheus("nvkit_gpu_tensor_activity_ratio").mig("nvkit_mig_tensor_activity_ratio")
            .dcgm("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE"),
        DRAM_BW_UTIL => gauge(Unit::Ratio, "The share of the memory's bandwidth in use.")
            .prometheus("nvkit_gpu_dram_activity_ratio").mig("nvkit_mig_dram_activity_ratio")
            .dcgm("DCGM_FI_PROF_DRAM_ACTIVE"),
        FP64_UTIL => gauge(Unit::Ratio, "How busy the double-precision units are.")
            .prometheus("nvkit_gpu_fp64_activity_ratio").mig("nvkit_mig_fp64_activity_ratio")
            .dcgm("DCGM_FI_PROF_PIPE_FP64_ACTIVE"),
        FP32_UTIL => gauge(Unit::Ratio, "How busy the single-precision units are.")
            .prometheus("nvkit_gpu_fp32_activity_ratio").mig("nvkit_mig_fp32_activity_ratio")
            .dcgm("DCGM_FI_PROF_PIPE_FP32_ACTIVE"),
        FP16_UTIL => gauge(Unit::Ratio, "How busy the half-precision units are.")
            .prometheus("nvkit_gpu_fp16_activity_ratio").mig("nvkit_mig_fp16_activity_ratio")
            .dcgm("DCGM_FI_PROF_PIPE_FP16_ACTIVE"),
    ];
}

impl Default for Metrics {
    fn default() -> Self {
        Self::CONSTANTS | Self::LIVE | Self::PCIE_RATES
    }
}

impl Snapshot {
    /// Whether any of `metrics` is [unsupported](Missing::Unsupported) because the driver calls its
    /// function deprecated.
    pub fn is_deprecated(&self, metrics: Metrics) -> bool {
        self.deprecated & metrics.bits() != 0
    }

    /// Leaves only the constants that are known, of the `metrics` that were picked.
    pub(super) fn mark_down(&mut self, metrics: Metrics, why: Missing) {
        self.fail(metrics, why);
        self.status = Err(why);
    }
}

/// Each reason that is active or is known to be possible, and whether it is active.
fn each_reason(active: ThrottleReasons, gpu: &Snapshot) -> impl Iterator<Item = (String, bool)> {
    let known = active | gpu.supported_throttle_reasons.unwrap_or_default();
    (known.iter_names()).map(move |(name, reason)| (name.to_lowercase(), active.contains(reason)))
}
