//! The default units and labels, which follow Prometheus's conventions.

use std::fmt::Display;

use nvml::Value;
use nvml::snapshot::{MigInstance, Naming, Series, SeriesUnit, Snapshot};

use super::series::{kind, scaled};
use crate::render::prometheus::Page;

pub(super) fn identify(page: &mut Page, gpu: &Snapshot, write: impl FnOnce(&mut Page)) {
    let [uuid, name] = [&gpu.uuid, &gpu.name].map(|it| it.as_deref().unwrap_or_default());
    page.with(
        &[("gpu", &gpu.index), ("uuid", &uuid), ("name", &name)],
        write,
    );
}

pub(super) fn readings(page: &mut Page, gpu: &Snapshot) {
    let bus_id = gpu.pci_info.as_ref().map_or("", |it| &it.bus_id);
    let vbios = gpu.vbios_version.as_deref().unwrap_or_default();
    page.with(&[("pci_bus_id", &bus_id), ("vbios", &vbios)], |page| {
        page.gauge("nvkit_gpu_info", 1, "Where the GPU is, and its firmware.");
    });
    write(page, gpu, Naming::Prometheus);
    gpu.mig_instances
        .iter()
        .flatten()
        .for_each(|it| instance(page, it));
}

/// These have names of their own, so that no sum counts an instance and its GPU.
fn instance(page: &mut Page, instance: &MigInstance) {
    let labels: [(_, &dyn Display); _] = [
        ("gpu_instance", &instance.id),
        ("profile", &instance.profile),
    ];
    page.with(&labels, |page| {
        for device in &instance.devices {
            page.with(
                &[("compute_instance", &device.id), ("mig_uuid", &device.uuid)],
                |page| {
                    page.gauge("nvkit_mig_info", 1, "A MIG device.");
                },
            );
        }
        write(page, &instance.snapshot(), Naming::PrometheusMig);
    });
}

fn write(page: &mut Page, snapshot: &Snapshot, naming: Naming) {
    for series in Series::all() {
        let Some(name) = series.name(naming) else {
            continue;
        };
        series.for_each(snapshot, |label, value| {
            let value = match (series.unit(), value) {
                (SeriesUnit::Percent, _) => scaled(value, 100.0),
                (SeriesUnit::Milliwatts | SeriesUnit::Millijoules, _) => scaled(value, 1000.0),
                (SeriesUnit::Megahertz, Value::Unsigned(it)) => {
                    Value::Unsigned(it.saturating_mul(1_000_000))
                }
                _ => value,
            };
            page.with(label.as_slice(), |page| {
                page.add(name, kind(series), value, &[series.help()])
            });
        });
    }
}
