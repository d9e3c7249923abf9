//! The units and labels of dcgm-exporter.

use std::env;
use std::fmt::Display;
use std::sync::LazyLock;

use nvml::Value;
use nvml::events::Xid;
use nvml::snapshot::{DriverInfo, Naming, Series, SeriesUnit, Snapshot, XidErrors};

use super::series::{kind, scaled};
use crate::render::prometheus::Page;

/// In Kubernetes a pod has a host name of its own, and is given its node's in the variable.
static HOST: LazyLock<String> = LazyLock::new(|| {
    let name = env::var_os("NODE_NAME").filter(|name| !name.is_empty());
    name.unwrap_or_else(gethostname::gethostname)
        .to_string_lossy()
        .into()
});

pub(super) fn identify(
    page: &mut Page,
    gpu: &Snapshot,
    driver: Option<&DriverInfo>,
    write: impl FnOnce(&mut Page),
) {
    let version = driver.and_then(|it| it.version.as_deref().ok());
    let labels: [(_, &dyn Display); _] = [
        ("gpu", &gpu.index),
        ("UUID", &gpu.uuid.as_deref().unwrap_or_default()),
        (
            "pci_bus_id",
            &gpu.pci_info.as_ref().map_or("", |it| &it.bus_id),
        ),
        ("device", &format!("nvidia{}", gpu.index)),
        ("modelName", &gpu.name.as_deref().unwrap_or_default()),
        // Dashboards go by either, since its newer releases have the second.
        ("Hostname", &*HOST),
        ("hostname", &*HOST),
        ("DCGM_FI_DRIVER_VERSION", &version.unwrap_or_default()),
    ];
    page.with(&labels, write);
}

pub(super) fn readings(page: &mut Page, gpu: &Snapshot) {
    let instances = gpu.mig_instances.as_deref().unwrap_or_default();
    // The names are the same, so a sum would count an instance and its GPU.
    write(page, gpu, |series| {
        instances.is_empty() || !series.is_per_instance()
    });
    for instance in instances {
        let labels: [(_, &dyn Display); _] = [
            ("GPU_I_PROFILE", &instance.profile),
            ("GPU_I_ID", &instance.id),
        ];
        page.with(&labels, |page| write(page, &instance.snapshot(), |_| true));
    }
}

fn write(page: &mut Page, snapshot: &Snapshot, is_shown: impl Fn(&Series) -> bool) {
    for series in Series::named(Naming::Dcgm).filter(|it| is_shown(it)) {
        // It has no label for a fan, and so shows the first.
        let Ok(value) = series.value(snapshot) else {
            continue;
        };
        let (value, unit) = match (series.unit(), value) {
            (SeriesUnit::Bytes, Value::Unsigned(bytes)) => {
                (Value::Unsigned(bytes >> 20), " In MiB.")
            }
            (SeriesUnit::Milliwatts, _) => (scaled(value, 1000.0), " In watts."),
            (SeriesUnit::Millijoules, _) => (value, " In millijoules."),
            (SeriesUnit::Megahertz, _) => (value, " In MHz."),
            (SeriesUnit::Celsius, _) => (value, " In degrees Celsius."),
            (SeriesUnit::BytesPerSecond, _) => (value, " In bytes a second."),
            (SeriesUnit::Percent, _) => (value, " In percent."),
            (SeriesUnit::Ratio, _) => (value, " From 0 to 1."),
            _ => (value, ""),
        };
        for name in series.names(Naming::Dcgm) {
            page.add(name, kind(series), value, &[series.help(), unit]);
        }
    }
}

/// Zero stands for none, which is known only while they are watched for.
pub(super) fn latest_xid(page: &mut Page, xids: &XidErrors) {
    if let Some(xid) = xids.latest.or(xids.is_watched.then_some(Xid(0))) {
        let words = xid.description().unwrap_or_default();
        page.with(&[("err_code", &xid.0), ("err_msg", &words)], |page| {
            page.gauge(
                "DCGM_FI_DEV_XID_ERRORS",
                xid.0 as f64,
                "The latest Xid error's code.",
            );
        });
    }
}
