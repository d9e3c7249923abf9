//! The default names, which follow Prometheus's conventions.

use nvml::gpm::GpmMetric;
use nvml::snapshot::Snapshot;
use nvml::{Percent, PerformanceState};

use super::board::Identity;
use super::page::gpm;
use super::probe::{Extras, Instance};
use super::rates::Gpm;
use super::text::Page;

pub(super) fn identify(page: &mut Page, gpu: &Identity, write: impl FnOnce(&mut Page)) {
    page.with(
        &[
            ("gpu", &gpu.index),
            ("uuid", &gpu.uuid),
            ("name", &gpu.name),
        ],
        write,
    );
}

pub(super) fn readings(page: &mut Page, gpu: &Snapshot, extras: &Extras) {
    let bus_id = gpu.pci_info.as_ref().map_or("", |it| &it.bus_id);
    let vbios = gpu.vbios_version.as_deref().unwrap_or_default();
    page.with(&[("pci_bus_id", &bus_id), ("vbios", &vbios)], |page| {
        page.gauge(
            "nvkit_gpu_info",
            Some(1),
            "Where the GPU is, and its firmware.",
        );
    });
    usage(page, gpu);
    activity(page, Subject::Gpu, &extras.rates.gpm);
    power(page, gpu, extras);
    clocks(page, gpu, extras);
    memory_errors(page, gpu, extras);
    links(page, gpu, extras);
    extras.instances.iter().for_each(|it| instance(page, it));
}

fn ratio(share: Percent) -> f64 {
    f64::from(share.0) / 100.0
}

#[rustfmt::skip]
fn usage(page: &mut Page, gpu: &Snapshot) {
    let (busy, memory) = (gpu.utilization.ok(), gpu.memory.ok());
    page.gauge("nvkit_gpu_utilization_ratio", busy.map(|it| ratio(it.gpu)),
        "The share of time in which a kernel ran.");
    page.gauge("nvkit_gpu_memory_utilization_ratio", busy.map(|it| ratio(it.memory)),
        "The share of time in which memory was read or written.");
    page.gauge("nvkit_gpu_encoder_utilization_ratio",
        gpu.encoder_utilization.ok().map(|it| ratio(it.utilization)),
        "How busy the video encoder is.");
    page.gauge("nvkit_gpu_decoder_utilization_ratio",
        gpu.decoder_utilization.ok().map(|it| ratio(it.utilization)),
        "How busy the video decoder is.");
    page.gauge("nvkit_gpu_memory_used_bytes", memory.map(|it| it.used),
        "The memory that programs have allocated.");
    page.gauge("nvkit_gpu_memory_free_bytes", memory.map(|it| it.free),
        "The memory that can still be allocated.");
    page.gauge("nvkit_gpu_memory_reserved_bytes", memory.and_then(|it| it.reserved),
        "The memory that the driver keeps.");
    page.gauge("nvkit_gpu_memory_total_bytes", memory.map(|it| it.total), "All of the memory.");
}

#[derive(Clone, Copy)]
enum Subject {
    Gpu,
    Mig,
}

#[rustfmt::skip]
fn activity(page: &mut Page, subject: Subject, readings: &Gpm) {
    macro_rules! share {
        ($name:literal, $metric:ident, $help:literal) => {
            let name = match subject {
                Subject::Gpu => concat!("nvkit_gpu_", $name, "_ratio"),
                Subject::Mig => concat!("nvkit_mig_", $name, "_ratio"),
            };
            page.gauge(name, gpm(readings, GpmMetric::$metric), $help);
        };
    }
    share!("engine_activity", GRAPHICS_UTIL, "The share of time with any work.");
    share!("sm_activity", SM_UTIL, "The share of the multiprocessors that had work.");
    share!("sm_occupancy", SM_OCCUPANCY, "Resident warps, of the most that fit.");
    share!("tensor_activity", ANY_TENSOR_UTIL, "How busy the tensor cores are.");
    share!("dram_activity", DRAM_BW_UTIL, "The share of the memory's bandwidth in use.");
    share!("fp64_activity", FP64_UTIL, "How busy the double-precision units are.");
    share!("fp32_activity", FP32_UTIL, "How busy the single-precision units are.");
    share!("fp16_activity", FP16_UTIL, "How busy the half-precision units are.");
}

#[rustfmt::skip]
fn power(page: &mut Page, gpu: &Snapshot, extras: &Extras) {
    page.gauge("nvkit_gpu_power_watts", gpu.power.ok().map(|it| it.watts()),
        "What the board draws.");
    page.gauge("nvkit_gpu_power_limit_watts", gpu.enforced_power_limit.ok().map(|it| it.watts()),
        "The power limit in force.");
    page.counter("nvkit_gpu_energy_joules_total", extras.energy.map(|it| it.joules()),
        "What the board has used since the driver loaded.");
    for (name, temperature, help) in [
        ("nvkit_gpu_temperature_celsius", gpu.temperature, "The chip's temperature."),
        ("nvkit_gpu_memory_temperature_celsius", gpu.memory_temperature,
            "The memory's temperature."),
        ("nvkit_gpu_slowdown_temperature_celsius", gpu.slowdown_temperature,
            "The temperature at which the GPU cuts its clocks."),
        ("nvkit_gpu_shutdown_temperature_celsius", gpu.shutdown_temperature,
            "The temperature at which the GPU turns itself off."),
    ] {
        page.gauge(name, temperature.ok().map(|it| it.0), help);
    }
    for (fan, &speed) in gpu.fan_speeds.iter().flatten().enumerate() {
        page.with(&[("fan", &fan)], |page| {
            page.gauge("nvkit_gpu_fan_speed_ratio", Some(ratio(speed)),
                "A fan's speed, of its highest.");
        });
    }
}

#[rustfmt::skip]
fn clocks(page: &mut Page, gpu: &Snapshot, extras: &Extras) {
    let state = gpu.performance_state.ok().filter(|&it| it != PerformanceState::Unknown);
    page.gauge("nvkit_gpu_performance_state", state.map(u32::from),
        "The P-state, from 0, the fastest, to 15.");
    for (clock, frequency) in [
        ("graphics", gpu.graphics_clock),
        ("sm", gpu.sm_clock),
        ("memory", gpu.memory_clock),
        ("video", gpu.video_clock),
    ] {
        page.with(&[("clock", &clock)], |page| {
            let hertz = frequency.ok().map(|it| u64::from(it.0) * 1_000_000);
            page.gauge("nvkit_gpu_clock_hertz", hertz, "A clock's frequency.");
        });
    }
    let Ok(active) = gpu.throttle_reasons else { return };
    let known = active | extras.health.throttle_reasons.unwrap_or_default();
    for (name, reason) in known.iter_names() {
        page.with(&[("reason", &name.to_lowercase())], |page| {
            page.gauge("nvkit_gpu_throttled", Some(active.contains(reason)),
                "Whether this reason is holding the clocks down.");
        });
    }
}

#[rustfmt::skip]
fn memory_errors(page: &mut Page, gpu: &Snapshot, extras: &Extras) {
    let rows = extras.health.remapped_rows.as_ref();
    for (kind, errors, remapped) in [
        ("corrected", gpu.corrected_ecc_errors, rows.map(|it| it.correctable)),
        ("uncorrected", gpu.uncorrected_ecc_errors, rows.map(|it| it.uncorrectable)),
    ] {
        page.with(&[("kind", &kind)], |page| {
            page.counter("nvkit_gpu_ecc_errors_total", errors.ok(),
                "The memory errors since the driver loaded.");
            page.counter("nvkit_gpu_remapped_rows_total", remapped,
                "The memory rows that errors have had replaced.");
        });
    }
    page.gauge("nvkit_gpu_row_remap_pending", rows.map(|it| it.is_pending),
        "Whether the replacement of a row waits for a reset.");
    page.gauge("nvkit_gpu_row_remap_failed", rows.map(|it| it.has_failed),
        "Whether the replacement of a row has ever failed.");
}

#[rustfmt::skip]
fn links(page: &mut Page, gpu: &Snapshot, extras: &Extras) {
    let (rates, health) = (extras.rates.pcie, &extras.health);
    page.gauge("nvkit_gpu_pcie_generation", gpu.pcie_link_gen.ok(),
        "The link's generation now. An idle GPU may lower it.");
    page.gauge("nvkit_gpu_pcie_max_generation", gpu.max_pcie_link_gen.ok(),
        "The link's highest generation.");
    page.gauge("nvkit_gpu_pcie_lanes", health.pcie_lanes, "The lanes in use.");
    page.gauge("nvkit_gpu_pcie_max_lanes", gpu.max_pcie_link_width.ok(), "The link's lanes.");
    page.gauge("nvkit_gpu_pcie_transmit_bytes_per_second", rates.map(|it| it.sent),
        "The traffic to the host.");
    page.gauge("nvkit_gpu_pcie_receive_bytes_per_second", rates.map(|it| it.received),
        "The traffic from the host.");
    page.counter("nvkit_gpu_pcie_replays_total", health.pcie_replays,
        "The packets that had to be sent again.");

    let [sent, received] = extras.nvlink_bytes;
    page.counter("nvkit_gpu_nvlink_transmit_bytes_total", sent, "The data sent over all links.");
    page.counter("nvkit_gpu_nvlink_receive_bytes_total", received,
        "The data received over all links.");
    for (link, &is_up) in health.links.iter().enumerate() {
        page.with(&[("link", &link)], |page| {
            page.gauge("nvkit_gpu_nvlink_up", is_up, "Whether a link is up.");
        });
    }
    let kinds = ["replay", "recovery", "crc_flit", "crc_data"];
    for (kind, errors) in kinds.into_iter().zip(health.link_errors) {
        page.with(&[("kind", &kind)], |page| {
            page.counter("nvkit_gpu_nvlink_errors_total", errors, "The errors on all links.");
        });
    }
}

/// These have names of their own, so that no sum counts an instance and its GPU.
#[rustfmt::skip]
fn instance(page: &mut Page, instance: &Instance) {
    page.with(&[("gpu_instance", &instance.id), ("profile", &instance.profile)], |page| {
        for (id, uuid) in &instance.devices {
            page.with(&[("compute_instance", id), ("mig_uuid", uuid)], |page| {
                page.gauge("nvkit_mig_info", Some(1), "A MIG device.");
            });
        }
        page.gauge("nvkit_mig_memory_used_bytes", instance.memory.map(|it| it.used),
            "The memory that programs have allocated in a GPU instance.");
        page.gauge("nvkit_mig_memory_total_bytes", instance.memory.map(|it| it.total),
            "All of a GPU instance's memory.");
        activity(page, Subject::Mig, &instance.gpm);
    });
}
