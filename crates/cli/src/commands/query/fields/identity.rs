//! What a GPU is, and where it sits.

use chrono::{DateTime, Local, SecondsFormat};
use nvml::PciInfo;
use nvml::snapshot::{Metrics, possible};
use nvml::vgpu::{DeviceCapability, DriverCapability};

use crate::commands::query::field::{Fields, Row};
use crate::commands::query::value::*;

const NONE: Metrics = Metrics::empty();

pub(super) fn timestamp(row: &Row<'_>) -> Cell {
    let time = DateTime::<Local>::from(row.gpu.time);
    let exact = time.to_rfc3339_opts(SecondsFormat::Millis, true);
    shown(exact, time.format("%Y/%m/%d %H:%M:%S%.3f"))
}

pub(super) fn name(row: &Row<'_>) -> Cell {
    text(row.gpu.name.clone()?)
}

pub(super) fn serial(row: &Row<'_>) -> Cell {
    text(row.gpu.serial.clone()?)
}

pub(super) fn uuid(row: &Row<'_>) -> Cell {
    text(row.gpu.uuid.clone()?)
}

pub(super) fn bus_id(row: &Row<'_>) -> Cell {
    text(row.gpu.pci_info.clone()?.bus_id)
}

#[rustfmt::skip]
pub(super) fn product(f: &mut Fields) {
    let driver = |row: &Row<'_>| text(row.driver_version.clone()?);
    f.row("timestamp", "The local time of the reading.", NONE, timestamp);
    f.row("driver_version", "The driver's release.", NONE, driver);
    f.row("kmd_version", "The kernel driver's release, as in driver_version.", NONE, driver);
    let help = "1 if the driver lets one guest have vGPUs of different types.";
    f.gpu("vgpu_driver_capability.heterogenous_multivGPU", help, |gpu| {
        let capability = DriverCapability::HeterogeneousMultiVgpu;
        either(gpu.nvml().has_vgpu_capability(capability)?, ["0", "1"])
    });
    f.row("count", "How many GPUs the driver has.", NONE, |row| number(row.gpu_count));
    f.row("name gpu_name", "The GPU's model.", Metrics::NAME, name);
    f.row("serial gpu_serial", "The board's serial number.", Metrics::SERIAL, serial);
    f.row("uuid gpu_uuid", "The GPU's UUID, which never changes.", Metrics::UUID, uuid);
}

#[rustfmt::skip]
pub(super) fn bus(f: &mut Fields) {
    f.row("pci.bus_id gpu_bus_id", "The GPU's PCI address.", Metrics::PCI_INFO, bus_id);
    let mut pci = |name, help, digits, pick: fn(PciInfo) -> Option<u32>| {
        f.row(name, help, Metrics::PCI_INFO, move |row| {
            hex(pick(row.gpu.pci_info.clone()?).ok_or(Absent::UNSUPPORTED)?, digits)
        });
    };
    pci("pci.domain", "The domain in that address.", 4, |it| Some(it.domain));
    pci("pci.bus", "The bus in that address.", 2, |it| Some(it.bus));
    pci("pci.device", "The device in that address.", 2, |it| Some(it.device));
    pci("pci.baseClass", "The GPU's class of PCI device.", 1, |it| it.base_class);
    pci("pci.subClass", "Its kind within that class.", 1, |it| it.sub_class);
    pci("pci.device_id", "The chip's id, and then its maker's.", 4, |it| Some(it.pci_device_id));
    pci("pci.sub_device_id", "The board's id, and then its maker's.", 4, |it| it.pci_sub_system_id);
    for (name, capability, holds) in [
        ("fractional_multiVgpu", DeviceCapability::FractionalMultiVgpu,
            "a guest with several vGPUs may have a part of this GPU"),
        ("heterogeneous_timeSlice_profile", DeviceCapability::HeterogeneousProfiles,
            "vGPUs of different types can take turns on it"),
        ("heterogeneous_timeSlice_sizes", DeviceCapability::HeterogeneousSizes,
            "vGPUs of different sizes can take turns on it"),
        ("homogeneous_placements", DeviceCapability::HomogeneousPlacements,
            "it tells where vGPUs of one size lie"),
        ("mig_timeSlicing", DeviceCapability::MigTimeslicingSupported,
            "vGPUs can take turns on a MIG instance"),
        ("mig_timeSlicing_mode", DeviceCapability::MigTimeslicingEnabled,
            "taking turns on a MIG instance is turned on"),
    ] {
        f.gpu(format!("vgpu_device_capability.{name}"), format!("1 if {holds}."), move |gpu| {
            either(gpu.vgpu_capability(capability)? != 0, ["0", "1"])
        });
    }
    f.series("pcie.link.gen.current");
    f.row("pcie.link.gen.gpucurrent", "As pcie.link.gen.current.", Metrics::PCIE_LINK_GEN, |row| {
        number(row.gpu.pcie_link_gen?)
    });
    f.series("pcie.link.gen.");
    f.gpu("pcie.link.gen.gpumax", "The GPU's own highest generation.", |gpu| {
        number(possible::only(gpu.gpu_max_pcie_link_gen()?, possible::pcie_generation)?)
    });
    // nvidia-smi gets it through a private interface.
    let help = "The host's highest generation. NVML does not report it, so it is always absent.";
    f.row("pcie.link.gen.hostmax", help, NONE, |_| Err(Absent::UNSUPPORTED));
    f.series("pcie.link.width.current");
    f.series("pcie.");
    f.row("index", "The GPU's number, which a reboot may change.", NONE, |row| {
        number(row.gpu.index)
    });
}

#[rustfmt::skip]
pub(super) fn age(f: &mut Fields) {
    f.gpu("bbx.time_run [seconds]", "How long the GPU has run in all its life.", |gpu| {
        count(gpu.lifetime_run_time()?.as_secs())
    });
    f.gpu("gpu_uptime [seconds]", "How long ago the driver started the GPU.", |gpu| {
        count(gpu.uptime()?.as_secs())
    });
}
