//! How a GPU is set up, and what it is doing.

use nvml::snapshot::{Metrics, possible};
use nvml::{InfoRomObject, RecoveryAction, Status};

use crate::commands::query::field::Fields;
use crate::commands::query::value::*;

#[rustfmt::skip]
pub(super) fn settings(f: &mut Fields) {
    const MODELS: &str = "WDDM|TCC|MCDM";
    // The nvidia-smi of CUDA 13 has retired this name, although NVML still answers.
    f.gpu("display_mode", "What drivers before CUDA 13 call display_attached.", |gpu| {
        // The version is unknown where there is no libcuda, and the display is not.
        match gpu.nvml().cuda_driver_version() {
            Ok(version) if version.major >= 13 => Err(Absent::Retired),
            _ => enabled(gpu.is_display_connected()?),
        }
    });
    f.row("display_attached", "Whether a screen is plugged in.", Metrics::DISPLAY_CONNECTED, |row| {
        yes(row.gpu.is_display_connected?)
    });
    f.row("display_active", "Whether it drives a display.", Metrics::DISPLAY_ACTIVE, |row| {
        enabled(row.gpu.is_display_active?)
    });
    f.gpu("persistence_mode", "Whether the driver keeps an unused GPU ready.", |gpu| {
        enabled(gpu.is_in_persistent_mode()?)
    });
    f.gpu("addressing_mode", "How the GPU reaches a program's ordinary memory.", |gpu| {
        named(gpu.addressing_mode()?, "None|HMM|ATS")
    });
    f.gpu("accounting.mode", "Whether the driver keeps totals for each process.", |gpu| {
        enabled(gpu.is_accounting_enabled()?)
    });
    f.gpu("accounting.buffer_size", "For how many processes it keeps them.", |gpu| {
        count(gpu.accounting_buffer_size()?)
    });
    f.gpu("driver_model.current", "The kind of Windows driver in use.", |gpu| {
        named(gpu.driver_model()?.current, MODELS)
    });
    f.gpu("driver_model.pending", "The kind after a reboot.", |gpu| {
        named(gpu.driver_model()?.pending, MODELS)
    });
}

#[rustfmt::skip]
pub(super) fn firmware(f: &mut Fields) {
    f.row("vbios_version", "The release of the board's firmware.", Metrics::VBIOS_VERSION, |row| {
        text(row.gpu.vbios_version.clone()?)
    });
    f.gpu("inforom.img inforom.image", "The release of the whole InfoROM.", |gpu| {
        firmware_text(gpu.info_rom_image_version()?)
    });
    for (names, object, part) in [
        ("inforom.oem", InfoRomObject::Oem, "the board's maker"),
        ("inforom.ecc", InfoRomObject::Ecc, "memory errors"),
        ("inforom.pwr inforom.power", InfoRomObject::Power, "power"),
    ] {
        let help = format!("The release of the InfoROM's part for {part}.");
        f.gpu(names, help, move |gpu| firmware_text(gpu.info_rom_version(object)?));
    }
    f.gpu("inforom.checksum_validation", "Whether the InfoROM is intact.", |gpu| {
        match gpu.validate_info_rom() {
            Ok(()) => shown(true, "valid"),
            Err(error) if error.status() == Some(Status::CorruptedInforom) => {
                shown(false, "invalid")
            }
            Err(error) if error.is_unsupported() => Err(Absent::Bare),
            Err(error) => Err(error.into()),
        }
    });
}

#[rustfmt::skip]
pub(super) fn recovery(f: &mut Fields) {
    use RecoveryAction::{BusReset, DrainAndReset, GpuReset, NodeReboot, SystemReboot};
    let mut add = |name, help, cell: fn(RecoveryAction) -> Cell| {
        f.row(name, help, Metrics::RECOVERY_ACTION, move |row| cell(row.gpu.recovery_action?));
    };
    add("gpu_recovery_action", "What it takes to make the GPU healthy again.", |action| {
        named(
            action,
            "None|Reset|Reboot|Drain P2P|Drain and Reset|Recover IMEX Domain|Bus Reset|\
             System Reboot",
        )
    });
    // The action has replaced these two, which scripts for older drivers still ask for.
    add("reset_status.reset_required", "Whether that is a reset or a reboot, at once.", |action| {
        yes(matches!(action, GpuReset | BusReset | NodeReboot | SystemReboot))
    });
    let help = "Whether that is a reset once the GPU's work has ended.";
    add("reset_status.drain_and_reset_recommended", help, |action| yes(action == DrainAndReset));
}

#[rustfmt::skip]
pub(super) fn operation(f: &mut Fields) {
    const MODES: &str = "All On|Compute|Low Double Precision";
    f.gpu("gom.current gpu_operation_mode.current", "Which of its units are powered.", |gpu| {
        named(gpu.gpu_operation_mode()?.current, MODES)
    });
    f.gpu("gom.pending gpu_operation_mode.pending", "Which will be after a reboot.", |gpu| {
        named(gpu.gpu_operation_mode()?.pending, MODES)
    });
    // Only the first, whatever the others answer.
    f.gpu("fan.speed [%]", "The speed that the first fan is set to.", |gpu| {
        number(possible::only(gpu.fan_speed(0)?, possible::fan_speed)?.0)
    });
    f.row("pstate", "The performance level. P0 is the fastest.", Metrics::PERFORMANCE_STATE, |row| {
        text(row.gpu.performance_state?)
    });
}

#[rustfmt::skip]
pub(super) fn usage(f: &mut Fields) {
    f.series("memory.");
    f.row("compute_mode", "How many programs may use CUDA at once.", Metrics::COMPUTE_MODE, |row| {
        named(row.gpu.compute_mode?, "Default|Exclusive_Thread|Prohibited|Exclusive_Process")
    });
    f.gpu("compute_cap", "The chip's compute capability, such as 9.0.", |gpu| {
        text(possible::only(gpu.cuda_compute_capability()?, possible::compute_capability)?)
    });
    f.series("utilization.");
    f.gpu("encoder.stats.sessionCount", "How many videos are being encoded.", |gpu| {
        count(gpu.encoder_stats()?.session_count)
    });
    f.gpu("encoder.stats.averageFps", "Their mean frame rate.", |gpu| {
        count(gpu.encoder_stats()?.average_fps)
    });
    f.gpu("encoder.stats.averageLatency", "Their mean delay, in microseconds.", |gpu| {
        count(gpu.encoder_stats()?.average_latency.as_micros() as u64)
    });
}

#[rustfmt::skip]
pub(super) fn partitions(f: &mut Fields) {
    f.gpu("mig.mode.current", "Whether the GPU can be split with MIG.", |gpu| {
        enabled(gpu.is_mig_enabled()?.current)
    });
    f.gpu("mig.mode.pending", "Whether it can after a reset.", |gpu| {
        enabled(gpu.is_mig_enabled()?.pending)
    });
    f.gpu("gsp.mode.current", "Whether firmware on the GPU does the driver's work.", |gpu| {
        enabled(gpu.gsp_firmware_mode()?.is_enabled)
    });
    f.gpu("gsp.mode.default", "Whether it does unless told otherwise.", |gpu| {
        enabled(gpu.gsp_firmware_mode()?.is_enabled_by_default)
    });
    f.gpu("c2c.mode", "Whether the GPU has a chip-to-chip link to its CPU.", |gpu| {
        enabled(gpu.is_c2c_enabled()?)
    });
}
