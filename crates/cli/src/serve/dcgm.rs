//! The names, units and labels of dcgm-exporter.

use std::env;
use std::fmt::Display;
use std::sync::LazyLock;

use nvml::events::Xid;
use nvml::gpm::GpmMetric;
use nvml::snapshot::Snapshot;
use nvml::{MemoryInfo, PerformanceState};

use super::board::{Driver, Identity};
use super::page::gpm;
use super::probe::Extras;
use super::rates::Gpm;
use super::text::Page;

const MIB: u64 = 1 << 20;

/// In Kubernetes a pod has a host name of its own, and is given its node's in the variable.
static HOST: LazyLock<String> = LazyLock::new(|| {
    let name = env::var_os("NODE_NAME").filter(|name| !name.is_empty());
    name.unwrap_or_else(gethostname::gethostname)
        .to_string_lossy()
        .into()
});

pub(super) fn identify(
    page: &mut Page,
    gpu: &Identity,
    driver: Option<&Driver>,
    write: impl FnOnce(&mut Page),
) {
    let labels: [(_, &dyn Display); _] = [
        ("gpu", &gpu.index),
        ("UUID", &gpu.uuid),
        ("pci_bus_id", &gpu.bus_id),
        (
            "device",
            &format!("nvidia{}", gpu.minor_number.unwrap_or(gpu.index)),
        ),
        ("modelName", &gpu.name),
        ("Hostname", &*HOST),
        (
            "DCGM_FI_DRIVER_VERSION",
            &driver.map_or("", |it| &it.version),
        ),
    ];
    page.with(&labels, write);
}

#[rustfmt::skip]
pub(super) fn readings(page: &mut Page, gpu: &Snapshot, extras: &Extras) {
    let (busy, rates, health) = (gpu.utilization.ok(), extras.rates.pcie, &extras.health);
    let rows = health.remapped_rows.as_ref();
    let state = gpu.performance_state.ok().filter(|&it| it != PerformanceState::Unknown);
    let fan = gpu.fan_speeds.iter().flatten().next();
    for (name, value, help) in [
        ("DCGM_FI_DEV_SM_CLOCK", gpu.sm_clock.ok().map(|it| it.0), "Multiprocessors' MHz."),
        ("DCGM_FI_DEV_MEM_CLOCK", gpu.memory_clock.ok().map(|it| it.0), "The memory's MHz."),
        ("DCGM_FI_DEV_VIDEO_CLOCK", gpu.video_clock.ok().map(|it| it.0), "Video engines' MHz."),
        ("DCGM_FI_DEV_PSTATE", state.map(u32::from), "The P-state."),
        ("DCGM_FI_DEV_FAN_SPEED", fan.map(|it| it.0), "The first fan's speed, in percent."),
        ("DCGM_FI_DEV_GPU_UTIL", busy.map(|it| it.gpu.0), "Percent of time with a kernel."),
        ("DCGM_FI_DEV_MEM_COPY_UTIL", busy.map(|it| it.memory.0),
            "Percent of time with memory traffic."),
        ("DCGM_FI_DEV_ENC_UTIL", gpu.encoder_utilization.ok().map(|it| it.utilization.0),
            "How busy the video encoder is, in percent."),
        ("DCGM_FI_DEV_DEC_UTIL", gpu.decoder_utilization.ok().map(|it| it.utilization.0),
            "How busy the video decoder is, in percent."),
        ("DCGM_FI_DEV_PCIE_LINK_GEN", gpu.pcie_link_gen.ok(), "The link's generation now."),
        ("DCGM_FI_DEV_PCIE_LINK_WIDTH", health.pcie_lanes, "The lanes in use."),
        ("DCGM_FI_DEV_ROW_REMAP_PENDING", rows.map(|it| it.is_pending.into()),
            "Whether the replacement of a row waits for a reset."),
        ("DCGM_FI_DEV_ROW_REMAP_FAILURE", rows.map(|it| it.has_failed.into()),
            "Whether the replacement of a row has ever failed."),
    ] {
        page.gauge(name, value, help);
    }
    for (name, temperature, help) in [
        ("DCGM_FI_DEV_GPU_TEMP", gpu.temperature, "The chip's degrees Celsius."),
        ("DCGM_FI_DEV_MEMORY_TEMP", gpu.memory_temperature, "The memory's degrees Celsius."),
        ("DCGM_FI_DEV_SLOWDOWN_TEMP", gpu.slowdown_temperature, "Where the clocks are cut."),
        ("DCGM_FI_DEV_SHUTDOWN_TEMP", gpu.shutdown_temperature, "Where the GPU turns off."),
    ] {
        page.gauge(name, temperature.ok().map(|it| it.0), help);
    }
    page.gauge("DCGM_FI_DEV_POWER_USAGE", gpu.power.ok().map(|it| it.watts()),
        "The watts that the board draws.");
    page.gauge("DCGM_FI_DEV_ENFORCED_POWER_LIMIT",
        gpu.enforced_power_limit.ok().map(|it| it.watts()), "The limit in force, in watts.");
    // The second is the older name.
    for name in ["DCGM_FI_DEV_CLOCKS_EVENT_REASONS", "DCGM_FI_DEV_CLOCK_THROTTLE_REASONS"] {
        page.gauge(name, gpu.throttle_reasons.ok().map(|it| it.bits()),
            "What is holding the clocks down, as NVML's mask.");
    }
    page.gauge("DCGM_FI_PROF_PCIE_TX_BYTES", rates.map(|it| it.sent),
        "Bytes a second to the host.");
    page.gauge("DCGM_FI_PROF_PCIE_RX_BYTES", rates.map(|it| it.received),
        "Bytes a second from the host.");
    let [sent, received] = extras.nvlink_rates;
    page.gauge("DCGM_FI_PROF_NVLINK_TX_BYTES", sent, "Bytes sent a second.");
    page.gauge("DCGM_FI_PROF_NVLINK_RX_BYTES", received, "Bytes received a second.");

    let [replays, recoveries, flits, data] = health.link_errors;
    for (name, count, help) in [
        ("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", extras.energy.map(|it| it.0),
            "The millijoules used since the driver loaded."),
        ("DCGM_FI_DEV_PCIE_REPLAY_COUNTER", health.pcie_replays.map(u64::from),
            "The packets that had to be sent again."),
        ("DCGM_FI_DEV_ECC_SBE_VOL_TOTAL", gpu.corrected_ecc_errors.ok(),
            "Corrected memory errors since the driver loaded."),
        ("DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", gpu.uncorrected_ecc_errors.ok(),
            "Uncorrected memory errors since the driver loaded."),
        ("DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS", rows.map(|it| it.correctable.into()),
            "The rows that corrected errors have had replaced."),
        ("DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS", rows.map(|it| it.uncorrectable.into()),
            "The rows that uncorrected errors have had replaced."),
        ("DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL", replays, "Resends on all links."),
        ("DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL", recoveries, "Recoveries on all links."),
        ("DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL", flits, "Bad flow-control checksums."),
        ("DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL", data, "Bad data checksums."),
    ] {
        page.counter(name, count, help);
    }

    // The names are the same, so a sum would count an instance and its GPU.
    if extras.instances.is_empty() {
        share(page, gpu.memory.ok(), &extras.rates.gpm);
    }
    for instance in &extras.instances {
        page.with(&[("GPU_I_PROFILE", &instance.profile), ("GPU_I_ID", &instance.id)], |page| {
            share(page, instance.memory, &instance.gpm);
        });
    }
}

/// What a GPU instance has of its own.
#[rustfmt::skip]
fn share(page: &mut Page, memory: Option<MemoryInfo>, readings: &Gpm) {
    for (name, bytes, help) in [
        ("DCGM_FI_DEV_FB_USED", memory.map(|it| it.used), "The MiB that programs have allocated."),
        ("DCGM_FI_DEV_FB_FREE", memory.map(|it| it.free), "The MiB that can still be allocated."),
        ("DCGM_FI_DEV_FB_RESERVED", memory.and_then(|it| it.reserved), "The driver's own MiB."),
        ("DCGM_FI_DEV_FB_TOTAL", memory.map(|it| it.total), "All of the memory, in MiB."),
    ] {
        page.gauge(name, bytes.map(|bytes| bytes / MIB), help);
    }
    for (name, metric) in [
        ("DCGM_FI_PROF_GR_ENGINE_ACTIVE", GpmMetric::GRAPHICS_UTIL),
        ("DCGM_FI_PROF_SM_ACTIVE", GpmMetric::SM_UTIL),
        ("DCGM_FI_PROF_SM_OCCUPANCY", GpmMetric::SM_OCCUPANCY),
        ("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", GpmMetric::ANY_TENSOR_UTIL),
        ("DCGM_FI_PROF_DRAM_ACTIVE", GpmMetric::DRAM_BW_UTIL),
        ("DCGM_FI_PROF_PIPE_FP64_ACTIVE", GpmMetric::FP64_UTIL),
        ("DCGM_FI_PROF_PIPE_FP32_ACTIVE", GpmMetric::FP32_UTIL),
        ("DCGM_FI_PROF_PIPE_FP16_ACTIVE", GpmMetric::FP16_UTIL),
    ] {
        page.gauge(name, gpm(readings, metric), "How much of this unit was in use, from 0 to 1.");
    }
}

/// Zero stands for none, which is known only while they are watched for.
pub(super) fn latest_xid(page: &mut Page, latest: Option<Xid>, is_watched: bool) {
    if let Some(xid) = latest.or(is_watched.then_some(Xid(0))) {
        let words = xid.description().unwrap_or_default();
        page.with(&[("err_code", &xid.0), ("err_msg", &words)], |page| {
            page.gauge(
                "DCGM_FI_DEV_XID_ERRORS",
                Some(xid.0),
                "The latest Xid error's code.",
            );
        });
    }
}
