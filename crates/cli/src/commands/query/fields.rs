//! The fields of nvidia-smi 580, in its order.
//!
//! Those that the library's table of metrics names are only given their place here. The others say
//! how they are read.

use chrono::{DateTime, Local, SecondsFormat};
use nvml::nvlink::{FabricHealth, FabricInfo, FabricState};
use nvml::snapshot::Metrics;
use nvml::vgpu::{DeviceCapability, DriverCapability};
use nvml::{
    Architecture, Clock, Device, EccCounter, FieldId, InfoRomObject, MemoryError, MemoryLocation,
    Milliwatts, PciInfo, PowerScope, RetirementCause, SramEccErrors, Status, ThrottleReasons,
};

use super::field::{Fields, Row};
use super::value::*;

const NONE: Metrics = Metrics::empty();

/// Those of `--query-compute-apps`.
pub(super) fn of_processes() -> Fields {
    let mut f = Fields::default();
    f.row("timestamp", NONE, timestamp);
    f.row("gpu_name", Metrics::NAME, name);
    f.row("gpu_bus_id", Metrics::PCI_INFO, bus_id);
    f.row("gpu_serial", Metrics::SERIAL, serial);
    f.row("gpu_uuid", Metrics::UUID, uuid);
    f.row("pid", NONE, |row| number(row.process?.info.pid));
    f.row("process_name name", NONE, |row| row.process?.name.clone());
    f.row("used_gpu_memory used_memory [MiB]", NONE, |row| {
        mebibytes(row.process?.info.used_memory.ok_or(Absent::UNSUPPORTED)?)
    });
    f
}

/// Those of `--query-gpu`.
pub(super) fn of_gpus() -> Fields {
    let mut fields = Fields::default();
    let subjects = [
        identity,
        bus,
        modes,
        throttling,
        usage,
        ecc,
        repairs,
        power,
        power_smoothing,
        clocks,
        partitions,
        fabric,
        platform,
    ];
    subjects.into_iter().for_each(|add| add(&mut fields));
    // Any that have no place above.
    fields.series("");
    fields
}

fn timestamp(row: &Row<'_>) -> Cell {
    let time = DateTime::<Local>::from(row.gpu.time);
    let exact = time.to_rfc3339_opts(SecondsFormat::Millis, true);
    shown(exact, time.format("%Y/%m/%d %H:%M:%S%.3f"))
}

fn name(row: &Row<'_>) -> Cell {
    text(row.gpu.name.clone()?)
}

fn serial(row: &Row<'_>) -> Cell {
    text(row.gpu.serial.clone()?)
}

fn uuid(row: &Row<'_>) -> Cell {
    text(row.gpu.uuid.clone()?)
}

fn bus_id(row: &Row<'_>) -> Cell {
    text(row.gpu.pci_info.clone()?.bus_id)
}

fn count(gpu: &Device, id: impl Into<nvml::Field>) -> Result<u64, Absent> {
    (gpu.field_value(id)?.value.to_u64()).ok_or(Absent::UNSUPPORTED)
}

#[rustfmt::skip]
fn identity(f: &mut Fields) {
    f.row("timestamp", NONE, timestamp);
    f.row("driver_version", NONE, |row| text(row.driver_version.clone()?));
    f.gpu("vgpu_driver_capability.heterogenous_multivGPU", |gpu| {
        let capability = DriverCapability::HeterogeneousMultiVgpu;
        either(gpu.nvml().has_vgpu_capability(capability)?, ["0", "1"])
    });
    f.row("count", NONE, |row| number(row.gpu_count));
    f.row("name gpu_name", Metrics::NAME, name);
    f.row("serial gpu_serial", Metrics::SERIAL, serial);
    f.row("uuid gpu_uuid", Metrics::UUID, uuid);
}

#[rustfmt::skip]
fn bus(f: &mut Fields) {
    f.row("pci.bus_id gpu_bus_id", Metrics::PCI_INFO, bus_id);
    let mut pci = |name, cell: fn(&PciInfo) -> Cell| {
        f.row(name, Metrics::PCI_INFO, move |row| cell(&row.gpu.pci_info.clone()?));
    };
    pci("pci.domain", |it| hex(it.domain, 4));
    pci("pci.bus", |it| hex(it.bus, 2));
    pci("pci.device", |it| hex(it.device, 2));
    pci("pci.baseClass", |it| hex(it.base_class.ok_or(Absent::UNSUPPORTED)?, 1));
    pci("pci.subClass", |it| hex(it.sub_class.ok_or(Absent::UNSUPPORTED)?, 1));
    pci("pci.device_id", |it| hex(it.pci_device_id, 4));
    pci("pci.sub_device_id", |it| hex(it.pci_sub_system_id.ok_or(Absent::UNSUPPORTED)?, 4));
    for (name, capability) in [
        ("fractional_multiVgpu", DeviceCapability::FractionalMultiVgpu),
        ("heterogeneous_timeSlice_profile", DeviceCapability::HeterogeneousProfiles),
        ("heterogeneous_timeSlice_sizes", DeviceCapability::HeterogeneousSizes),
        ("homogeneous_placements", DeviceCapability::HomogeneousPlacements),
        ("mig_timeSlicing", DeviceCapability::MigTimeslicingSupported),
        ("mig_timeSlicing_mode", DeviceCapability::MigTimeslicingEnabled),
    ] {
        f.gpu(format!("vgpu_device_capability.{name}"), move |gpu| {
            either(gpu.vgpu_capability(capability)? != 0, ["0", "1"])
        });
    }
    f.series("pcie.link.gen.current");
    f.row("pcie.link.gen.gpucurrent", Metrics::PCIE_LINK_GEN, |row| number(row.gpu.pcie_link_gen?));
    f.series("pcie.link.gen.");
    f.gpu("pcie.link.gen.gpumax", |gpu| number(gpu.gpu_max_pcie_link_gen()?));
    f.series("pcie.link.width.current");
    f.series("pcie.");
    f.row("index", NONE, |row| number(row.gpu.index));
}

#[rustfmt::skip]
fn modes(f: &mut Fields) {
    const MODELS: &str = "WDDM|TCC|MCDM";
    const OPERATION: &str = "All On|Compute|Low Double Precision";
    // The nvidia-smi of CUDA 13 has retired this name, although NVML still answers.
    f.gpu("display_mode", |gpu| match gpu.nvml().cuda_driver_version()?.major {
        13.. => Err(Absent::Retired),
        _ => enabled(gpu.is_display_connected()?),
    });
    f.row("display_attached", Metrics::DISPLAY_CONNECTED, |row| yes(row.gpu.is_display_connected?));
    f.row("display_active", Metrics::DISPLAY_ACTIVE, |row| enabled(row.gpu.is_display_active?));
    f.gpu("persistence_mode", |gpu| enabled(gpu.is_in_persistent_mode()?));
    f.gpu("addressing_mode", |gpu| named(gpu.addressing_mode()?, "None|HMM|ATS"));
    f.gpu("accounting.mode", |gpu| enabled(gpu.is_accounting_enabled()?));
    f.gpu("accounting.buffer_size", |gpu| number(gpu.accounting_buffer_size()?));
    f.gpu("driver_model.current", |gpu| named(gpu.driver_model()?.current, MODELS));
    f.gpu("driver_model.pending", |gpu| named(gpu.driver_model()?.pending, MODELS));
    f.row("vbios_version", Metrics::VBIOS_VERSION, |row| text(row.gpu.vbios_version.clone()?));
    f.gpu("inforom.img inforom.image", |gpu| text(gpu.info_rom_image_version()?));
    f.gpu("inforom.oem", |gpu| text(gpu.info_rom_version(InfoRomObject::Oem)?));
    f.gpu("inforom.ecc", |gpu| text(gpu.info_rom_version(InfoRomObject::Ecc)?));
    f.gpu("inforom.pwr inforom.power", |gpu| text(gpu.info_rom_version(InfoRomObject::Power)?));
    f.gpu("inforom.checksum_validation", |gpu| match gpu.validate_info_rom() {
        Ok(()) => shown(true, "valid"),
        Err(error) if error.status() == Some(Status::CorruptedInforom) => shown(false, "invalid"),
        Err(error) if error.is_unsupported() => Err(Absent::Bare),
        Err(error) => Err(error.into()),
    });
    f.gpu("gpu_recovery_action", |gpu| {
        let action = count(gpu, FieldId::GET_GPU_RECOVERY_ACTION)?.try_into().unwrap_or(u32::MAX);
        named(action, "None|Reset|Reboot|Drain P2P|Drain and Reset")
    });
    f.gpu("gom.current gpu_operation_mode.current", |gpu| {
        named(gpu.gpu_operation_mode()?.current, OPERATION)
    });
    f.gpu("gom.pending gpu_operation_mode.pending", |gpu| {
        named(gpu.gpu_operation_mode()?.pending, OPERATION)
    });
    // Only the first, whatever the others answer.
    f.gpu("fan.speed [%]", |gpu| number(gpu.fan_speed(0)?.0));
    f.row("pstate", Metrics::PERFORMANCE_STATE, |row| text(row.gpu.performance_state?));
}

#[rustfmt::skip]
fn throttling(f: &mut Fields) {
    let names = |name| format!("clocks_event_reasons.{name} clocks_throttle_reasons.{name}");
    f.series("clocks_event_reasons.supported");
    f.series("clocks_event_reasons.");
    for (name, reason) in [
        ("gpu_idle", ThrottleReasons::GPU_IDLE),
        ("applications_clocks_setting", ThrottleReasons::APPLICATIONS_CLOCKS_SETTING),
        ("sw_power_cap", ThrottleReasons::SW_POWER_CAP),
        ("hw_slowdown", ThrottleReasons::HW_SLOWDOWN),
        ("hw_thermal_slowdown", ThrottleReasons::HW_THERMAL_SLOWDOWN),
        ("hw_power_brake_slowdown", ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN),
        ("sw_thermal_slowdown", ThrottleReasons::SW_THERMAL_SLOWDOWN),
        ("sync_boost", ThrottleReasons::SYNC_BOOST),
    ] {
        let metrics = Metrics::SUPPORTED_THROTTLE_REASONS | Metrics::THROTTLE_REASONS;
        f.row(names(name), metrics, move |Row { gpu, .. }| {
            match gpu.supported_throttle_reasons?.contains(reason) {
                true => either(gpu.throttle_reasons?.contains(reason), ["Not Active", "Active"]),
                false => Err(Absent::UNSUPPORTED),
            }
        });
    }
    for (name, id) in [
        ("sw_power_cap", FieldId::CLOCKS_EVENT_REASON_SW_POWER_CAP),
        ("sync_boost", FieldId::CLOCKS_EVENT_REASON_SYNC_BOOST),
        ("sw_thermal_slowdown", FieldId::CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN),
        ("hw_thermal_slowdown", FieldId::CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN),
        ("hw_power_brake_slowdown", FieldId::CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN),
    ] {
        let name = format!("clocks_event_reasons_counters.{name} [us]");
        f.gpu(name, move |gpu| number(count(gpu, id)? / 1000));
    }
}

#[rustfmt::skip]
fn usage(f: &mut Fields) {
    f.series("memory.");
    f.row("compute_mode", Metrics::COMPUTE_MODE, |row| {
        named(row.gpu.compute_mode?, "Default|Exclusive_Thread|Prohibited|Exclusive_Process")
    });
    f.gpu("compute_cap", |gpu| text(gpu.cuda_compute_capability()?));
    f.series("utilization.");
    f.gpu("utilization.jpeg [%]", |gpu| number(gpu.jpeg_utilization()?.utilization.0));
    f.gpu("utilization.ofa [%]", |gpu| number(gpu.optical_flow_utilization()?.utilization.0));
    f.gpu("encoder.stats.sessionCount", |gpu| number(gpu.encoder_stats()?.session_count));
    f.gpu("encoder.stats.averageFps", |gpu| number(gpu.encoder_stats()?.average_fps));
    f.gpu("encoder.stats.averageLatency", |gpu| {
        number(gpu.encoder_stats()?.average_latency.as_micros() as u64)
    });
    f.gpu("dramEncryption.mode.current", |gpu| enabled(gpu.is_dram_encrypted()?.current));
    f.gpu("dramEncryption.mode.pending", |gpu| enabled(gpu.is_dram_encrypted()?.pending));
}

#[rustfmt::skip]
fn ecc(f: &mut Fields) {
    f.gpu("ecc.mode.current", |gpu| enabled(gpu.is_ecc_enabled()?.current));
    f.gpu("ecc.mode.pending", |gpu| enabled(gpu.is_ecc_enabled()?.pending));
    for error in [MemoryError::Corrected, MemoryError::Uncorrected] {
        for counter in [EccCounter::Volatile, EccCounter::Aggregate] {
            let name = |place| format!("ecc.errors.{error}.{counter}.{place}");
            for (place, location) in [
                ("device_memory", MemoryLocation::Device),
                ("dram", MemoryLocation::Device),
                ("register_file", MemoryLocation::RegisterFile),
                ("l1_cache", MemoryLocation::L1Cache),
                ("l2_cache", MemoryLocation::L2Cache),
                ("texture_memory", MemoryLocation::Texture),
                ("cbu", MemoryLocation::Cbu),
                ("sram", MemoryLocation::Sram),
            ] {
                f.gpu(name(place), move |gpu| {
                    number(gpu.memory_error_counter(error, counter, location)?)
                });
            }
            match counter {
                EccCounter::Volatile => f.series(&name("")),
                _ => f.gpu(name("total"), move |gpu| number(gpu.total_ecc_errors(error, counter)?)),
            }
        }
    }
    let mut sram = |name, pick: fn(SramEccErrors) -> Cell| {
        f.gpu(format!("ecc.errors.uncorrected.{name}"), move |gpu| pick(gpu.sram_ecc_errors()?));
    };
    sram("volatile.sram.parity", |it| number(it.volatile_uncorrected_parity));
    sram("volatile.sram.secded", |it| number(it.volatile_uncorrected_sec_ded));
    sram("aggregate.sram.parity", |it| number(it.uncorrected_parity));
    sram("aggregate.sram.secded", |it| number(it.uncorrected_sec_ded));
    sram("aggregate.sram.thresholdExceeded", |it| yes(it.is_threshold_exceeded));
    sram("aggregate.sram.l2", |it| number(it.uncorrected_in_l2));
    sram("aggregate.sram.sm", |it| number(it.uncorrected_in_sm));
    sram("aggregate.sram.mcu", |it| number(it.uncorrected_in_microcontroller));
    sram("aggregate.sram.pcie", |it| number(it.uncorrected_in_pcie));
    sram("aggregate.sram.other", |it| number(it.uncorrected_elsewhere));
}

#[rustfmt::skip]
fn repairs(f: &mut Fields) {
    f.gpu("retired_pages.single_bit_ecc.count retired_pages.sbe", |gpu| {
        number(gpu.retired_pages(RetirementCause::MultipleSingleBitEccErrors)?.len())
    });
    f.gpu("retired_pages.double_bit.count retired_pages.dbe", |gpu| {
        number(gpu.retired_pages(RetirementCause::DoubleBitEccError)?.len())
    });
    f.gpu("retired_pages.pending", |gpu| yes(gpu.are_pages_pending_retired()?));
    f.series("remapped_rows.");
    f.gpu("remapped_rows.histogram.max", |gpu| number(gpu.row_remapper_histogram()?.max));
    f.gpu("remapped_rows.histogram.high", |gpu| number(gpu.row_remapper_histogram()?.high));
    f.gpu("remapped_rows.histogram.partial", |gpu| number(gpu.row_remapper_histogram()?.partial));
    f.gpu("remapped_rows.histogram.low", |gpu| number(gpu.row_remapper_histogram()?.low));
    f.gpu("remapped_rows.histogram.none", |gpu| number(gpu.row_remapper_histogram()?.none));
}

#[rustfmt::skip]
fn power(f: &mut Fields) {
    let scoped = |id: FieldId, scope: PowerScope| {
        move |gpu: &Device| {
            watts(Milliwatts(count(gpu, id.scoped(scope))?.try_into().unwrap_or(u32::MAX)))
        }
    };
    let (own, module) = (|id| scoped(id, PowerScope::Gpu), |id| scoped(id, PowerScope::Module));
    f.series("temperature.gpu");
    f.gpu("temperature.gpu.tlimit", |gpu| number(gpu.temperature_margin()?.0));
    f.series("temperature.");
    f.gpu("power.management", |gpu| enabled(gpu.is_power_management_enabled()?));
    f.series("power.draw");
    f.gpu("power.draw.average gpu.power.draw.average [W]", own(FieldId::POWER_AVERAGE));
    f.gpu("power.draw.instant gpu.power.draw.instant [W]", own(FieldId::POWER_INSTANT));
    f.series("power.");
    f.series("enforced.");
    f.gpu("power.default_limit gpu.power.default_limit [W]", |gpu| {
        watts(gpu.power_management_limit_default()?)
    });
    f.gpu("power.min_limit gpu.power.min_limit [W]", |gpu| {
        watts(*gpu.power_management_limit_constraints()?.start())
    });
    f.gpu("power.max_limit gpu.power.max_limit [W]", |gpu| {
        watts(*gpu.power_management_limit_constraints()?.end())
    });
    for (names, id) in [
        ("module.power.draw.average", FieldId::POWER_AVERAGE),
        ("module.power.draw.instant", FieldId::POWER_INSTANT),
        ("module.power.limit module.power.requested_limit", FieldId::POWER_REQUESTED_LIMIT),
        ("module.enforced.power.limit module.power.current_limit", FieldId::POWER_CURRENT_LIMIT),
        ("module.power.default_limit", FieldId::POWER_DEFAULT_LIMIT),
        ("module.power.min_limit", FieldId::POWER_MIN_LIMIT),
        ("module.power.max_limit", FieldId::POWER_MAX_LIMIT),
    ] {
        f.gpu(format!("{names} [W]"), module(id));
    }
}

#[rustfmt::skip]
fn power_smoothing(f: &mut Fields) {
    /// The scope that stands for whichever profile is active.
    const ACTIVE: u32 = 5;
    f.gpu("power_smoothing.delayed_power_smoothing_supported", |gpu| {
        yes(count(gpu, FieldId::PWR_SMOOTHING_DELAYED_PWR_SMOOTHING_SUPPORTED)? != 0)
    });
    let mut add = |name: &str, id: FieldId| {
        let id = id.scoped(if name.starts_with("curr_profile") { ACTIVE } else { 0 });
        let is_watts = name.ends_with("[W]");
        f.gpu(format!("power_smoothing.{name}"), move |gpu| {
            if !is_watts {
                return number(count(gpu, id)?);
            }
            let watts = gpu.field_value(id)?.value.to_f64().ok_or(Absent::UNSUPPORTED)?;
            shown(watts, format_args!("{watts:.2}"))
        });
    };
    add("primary_power_floor [W]", FieldId::PWR_SMOOTHING_PRIMARY_POWER_FLOOR);
    add("secondary_power_floor [W]", FieldId::PWR_SMOOTHING_SECONDARY_POWER_FLOOR);
    add("min_primary_floor_activation_offset [W]",
        FieldId::PWR_SMOOTHING_MIN_PRIMARY_FLOOR_ACT_OFFSET);
    add("min_primary_floor_activation_point [W]",
        FieldId::PWR_SMOOTHING_MIN_PRIMARY_FLOOR_ACT_POINT);
    add("window_multiplier [ms]", FieldId::PWR_SMOOTHING_WINDOW_MULTIPLIER);
    add("curr_profile.secondary_power_floor [W]",
        FieldId::PWR_SMOOTHING_PROFILE_SECONDARY_POWER_FLOOR);
    add("curr_profile.primary_floor_act_window_multiplier",
        FieldId::PWR_SMOOTHING_PROFILE_PRIMARY_FLOOR_ACT_WIN_MULT);
    add("curr_profile.primary_floor_tar_window_multiplier",
        FieldId::PWR_SMOOTHING_PROFILE_PRIMARY_FLOOR_TAR_WIN_MULT);
    add("curr_profile.primary_floor_act_offset [W]",
        FieldId::PWR_SMOOTHING_PROFILE_PRIMARY_FLOOR_ACT_OFFSET);
    add("admin_override.secondary_power_floor [W]",
        FieldId::PWR_SMOOTHING_ADMIN_OVERRIDE_SECONDARY_POWER_FLOOR);
    add("admin_override.primary_floor_act_window_multiplier",
        FieldId::PWR_SMOOTHING_ADMIN_OVERRIDE_PRIMARY_FLOOR_ACT_WIN_MULT);
    add("admin_override.primary_floor_tar_window_multiplier",
        FieldId::PWR_SMOOTHING_ADMIN_OVERRIDE_PRIMARY_FLOOR_TAR_WIN_MULT);
    add("admin_override.primary_floor_act_offset [W]",
        FieldId::PWR_SMOOTHING_ADMIN_OVERRIDE_PRIMARY_FLOOR_ACT_OFFSET);
}

#[rustfmt::skip]
fn clocks(f: &mut Fields) {
    f.series("clocks.");
    for (names, clock) in [
        ("graphics clocks.default_applications.gr", Clock::Graphics),
        ("memory clocks.default_applications.mem", Clock::Memory),
    ] {
        let names = format!("clocks.default_applications.{names} [MHz]");
        f.gpu(names, move |gpu| number(gpu.default_applications_clock(clock)?.0));
    }
    for (names, clock) in [
        ("graphics clocks.max.gr", Clock::Graphics),
        ("sm", Clock::Sm),
        ("memory clocks.max.mem", Clock::Memory),
    ] {
        f.gpu(format!("clocks.max.{names} [MHz]"), move |gpu| number(gpu.max_clock_info(clock)?.0));
    }
}

#[rustfmt::skip]
fn partitions(f: &mut Fields) {
    f.gpu("mig.mode.current", |gpu| enabled(gpu.is_mig_enabled()?.current));
    f.gpu("mig.mode.pending", |gpu| enabled(gpu.is_mig_enabled()?.pending));
    f.gpu("gsp.mode.current", |gpu| enabled(gpu.gsp_firmware_mode()?.is_enabled));
    f.gpu("gsp.mode.default", |gpu| enabled(gpu.gsp_firmware_mode()?.is_enabled_by_default));
    f.gpu("c2c.mode", |gpu| enabled(gpu.is_c2c_enabled()?));
    f.gpu("protected_memory.total [MiB]", |gpu| mebibytes(gpu.protected_memory_info()?.total));
    f.gpu("protected_memory.used [MiB]", |gpu| mebibytes(gpu.protected_memory_info()?.used));
    f.gpu("protected_memory.free [MiB]", |gpu| mebibytes(gpu.protected_memory_info()?.free));
}

#[rustfmt::skip]
fn fabric(f: &mut Fields) {
    fn joined(gpu: &Device) -> Result<FabricInfo, Absent> {
        Some(gpu.fabric_info()?).filter(|it| it.state == FabricState::Completed).ok_or(Absent::Bare)
    }
    fn health(gpu: &Device) -> Result<FabricHealth, Absent> {
        joined(gpu)?.health.ok_or(Absent::Bare)
    }
    fn truth(is_true: Option<bool>) -> Cell {
        either(is_true.ok_or(Absent::Bare)?, ["False", "True"])
    }
    f.gpu("fabric.state", |gpu| {
        named(gpu.fabric_info()?.state, "N/A|Not Started|In Progress|Completed")
    });
    f.gpu("fabric.status", |gpu| {
        text(gpu.nvml().error_string(joined(gpu)?.status.ok_or(Absent::Bare)?)?)
    });
    f.gpu("fabric.cliqueId", |gpu| number(joined(gpu)?.cliques.first().ok_or(Absent::Bare)?.id));
    f.gpu("fabric.clusterUuid", |gpu| {
        let digits = format!("{:032x}", u128::from_be_bytes(joined(gpu)?.cluster_uuid));
        text([0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-"))
    });
    f.gpu("fabric.health.summary", |gpu| {
        let summary = joined(gpu)?.health_summary.ok_or(Absent::Bare)?;
        named(summary, "N/A|Healthy|Unhealthy|Limited Capacity")
    });
    f.gpu("fabric.health.bandwidth", |gpu| {
        let is_degraded = health(gpu)?.is_bandwidth_degraded.ok_or(Absent::Bare)?;
        named(is_degraded, "Full|Degraded")
    });
    f.gpu("fabric.health.route_recovery_in_progress", |gpu| {
        truth(health(gpu)?.is_recovering_routes)
    });
    f.gpu("fabric.health.route_unhealthy", |gpu| truth(health(gpu)?.is_route_unhealthy));
    f.gpu("fabric.health.access_timeout_recovery", |gpu| {
        truth(health(gpu)?.is_recovering_from_timeout)
    });
    f.gpu("fabric.health.incorrect_configuration", |gpu| {
        named(
            health(gpu)?.misconfiguration,
            "N/A|None|Incorrect SystemGUID|Incorrect Chassis Serial Number|No Partition|\
             Insufficient NVLink Resources|Incompatible Gpu Firmware|Invalid Location|\
             GPU State Invalid",
        )
    });
    f.gpu("fabric.health.partition_assigned", |gpu| truth(health(gpu)?.has_partition));
}

#[rustfmt::skip]
fn platform(f: &mut Fields) {
    fn place(number_or_none: u8) -> Cell {
        number(Some(number_or_none).filter(|&it| it != u8::MAX).ok_or(Absent::UNSUPPORTED)?)
    }
    f.gpu("platform.chassis_serial_number", |gpu| match gpu.platform_info()?.chassis_serial_number {
        [u8::MAX, ..] => Err(Absent::UNSUPPORTED),
        bytes => text(String::from_utf8_lossy(&bytes).split('\0').next().unwrap_or_default()),
    });
    f.gpu("platform.slot_number", |gpu| place(gpu.platform_info()?.slot_number));
    f.gpu("platform.tray_index", |gpu| place(gpu.platform_info()?.tray_index));
    f.gpu("platform.host_id", |gpu| number(gpu.platform_info()?.host_id));
    f.gpu("platform.peer_type", |gpu| {
        named(gpu.platform_info()?.peer_type != 0, "Direct Connected|Switch Connected")
    });
    f.gpu("platform.module_id", |gpu| {
        match u32::from(gpu.architecture()?) < Architecture::Blackwell.into() {
            true => number(gpu.module_id()?),
            false => number(gpu.platform_info()?.module_id),
        }
    });
    f.gpu("platform.gpu_fabric_guid", |gpu| {
        // A string in JSON too, where many readers would round so large a number.
        text(format_args!("{:#018x}", u128::from_le_bytes(gpu.platform_info()?.ib_guid) as u64))
    });
    f.gpu("hostname", |gpu| text(gpu.hostname()?));
}
