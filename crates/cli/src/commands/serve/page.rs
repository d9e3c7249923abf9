//! The page of metrics, and those metrics that it has under either set of names.

use std::fmt::Display;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use hyper::body::Bytes;
use nvml::snapshot::{
    Health, HealthReason, LatestReadings, Missing, Monitor, MonitoredGpu, NamedProcess, XidCount,
};
use nvml::{HealthAction, Value};
use parking_lot::Mutex;

use super::{dcgm, native};
use crate::machine::word;
use crate::render::prometheus::{Kind, Page};

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Names {
    /// nvkit_*, in base units
    Prometheus,
    /// dcgm-exporter's, for the dashboards that were made for it
    Dcgm,
}

/// Makes pages from what a monitor knows, and never calls the driver.
pub(super) struct Pages {
    monitor: Monitor,
    names: Names,
    /// With `--sim`, that is known even while no driver runs.
    is_simulated: bool,
    cache: Mutex<Cache>,
}

/// With this, a flood of scrapes costs no more than one.
#[derive(Default)]
struct Cache {
    writer: Page,
    readings: Option<Arc<LatestReadings>>,
    text: Bytes,
}

impl Pages {
    pub(super) fn new(monitor: Monitor, names: Names, is_simulated: bool) -> Self {
        Self {
            monitor,
            names,
            is_simulated,
            cache: Mutex::default(),
        }
    }

    pub(super) fn page(&self) -> Bytes {
        let (latest, cache) = (self.monitor.latest(), &mut *self.cache.lock());
        if !cache
            .readings
            .as_ref()
            .is_some_and(|it| Arc::ptr_eq(it, &latest))
        {
            self.write(&mut cache.writer, &latest);
            (cache.readings, cache.text) = (Some(latest), cache.writer.finish().into());
        }
        cache.text.clone()
    }

    fn write(&self, page: &mut Page, latest: &LatestReadings) {
        page.with(&[("version", &env!("CARGO_PKG_VERSION"))], |page| {
            page.gauge("nvkit_build_info", 1, "The exporter's version.");
        });
        let driver = latest.driver.as_ref();
        if self.is_simulated || driver.is_some_and(|it| it.is_simulated) {
            page.gauge("nvkit_simulated", 1, "These GPUs are a recording.");
        }
        // While every GPU sleeps, NVML is off on purpose, and nothing is known of the driver.
        if driver.is_some() || latest.gpu_count.is_none() {
            let help = "Whether NVML is running.";
            page.gauge("nvkit_driver_up", driver.is_some(), help);
        }
        if let Some(count) = latest.gpu_count {
            page.gauge("nvkit_gpus", count, "The GPUs that the driver lists.");
        }
        if let Some(driver) = driver {
            let version = driver.version.as_deref().unwrap_or_default();
            let cuda = driver
                .cuda_version
                .map(|it| it.to_string())
                .unwrap_or_default();
            page.with(&[("version", &version), ("cuda", &cuda)], |page| {
                page.gauge(
                    "nvkit_driver_info",
                    1,
                    "The driver's version, and its CUDA's.",
                );
            });
        }
        for gpu in &latest.gpus {
            let write = |page: &mut Page| self.write_gpu(page, gpu);
            match self.names {
                Names::Prometheus => native::identify(page, &gpu.snapshot, write),
                Names::Dcgm => dcgm::identify(page, &gpu.snapshot, driver, write),
            }
        }
    }

    fn write_gpu(&self, page: &mut Page, gpu: &MonitoredGpu) {
        let MonitoredGpu { snapshot, xids, .. } = gpu;
        let is_up = matches!(snapshot.status, Ok(()) | Err(Missing::Asleep));
        page.gauge(
            "nvkit_gpu_up",
            is_up,
            "Whether the GPU answers, or is asleep.",
        );
        gpu.health.iter().for_each(|it| health(page, it));
        match (snapshot.status, self.names) {
            (Ok(()), Names::Prometheus) => native::readings(page, snapshot),
            (Ok(()), Names::Dcgm) => dcgm::readings(page, snapshot),
            (Err(Missing::Asleep), _) => {
                page.gauge(
                    "nvkit_gpu_asleep",
                    1,
                    "The GPU is left alone, to save power.",
                );
            }
            (Err(why), _) => page.with(&[("fault", &word(why))], |page| {
                page.gauge("nvkit_gpu_fault", 1, "Why the GPU is not up.");
            }),
        }
        snapshot
            .processes
            .iter()
            .flatten()
            .for_each(|it| process(page, it));
        xids.counts.iter().for_each(|it| xid_errors(page, it));
        if let Names::Dcgm = self.names {
            dcgm::latest_xid(page, xids);
        }
    }
}

fn health(page: &mut Page, health: &Health) {
    for &action in HealthAction::ALL {
        page.with(&[("action", &action.name())], |page| {
            let help = "Whether this is what the GPU needs.";
            page.gauge("nvkit_gpu_health_action", health.action() == action, help);
        });
    }
    for &reason in &health.reasons {
        let xid = match reason {
            HealthReason::Xid(xid) => xid.0.to_string(),
            _ => String::new(),
        };
        let labels: [(_, &dyn Display); _] = [
            ("reason", &reason.name()),
            ("xid", &xid),
            ("action", &reason.action().name()),
        ];
        page.with(&labels, |page| {
            page.gauge("nvkit_gpu_health_reason", 1, "What is wrong with the GPU.");
        });
    }
}

fn xid_errors(page: &mut Page, errors: &XidCount) {
    page.with(&[("xid", &errors.xid.0)], |page| {
        let (count, help) = (
            Value::Unsigned(errors.count),
            "The Xid errors since the exporter started.",
        );
        page.add("nvkit_gpu_xid_errors_total", Kind::Counter, count, &[help]);
        if let Ok(time) = errors.last_seen.duration_since(UNIX_EPOCH) {
            let name = "nvkit_gpu_xid_last_seen_timestamp_seconds";
            page.gauge(name, time.as_secs_f64(), "When this Xid error last came.");
        }
    });
}

fn process(page: &mut Page, process: &NamedProcess) {
    let NamedProcess { info, owner, .. } = process;
    let id = |id: Option<u32>| id.map(|id| id.to_string()).unwrap_or_default();
    let [name, job, pod, container] = [
        &process.name,
        &owner.slurm_job,
        &owner.pod_uid,
        &owner.container_id,
    ]
    .map(|it| it.as_deref().unwrap_or_default());
    let labels: [(_, &dyn Display); _] = [
        ("pid", &info.pid),
        ("process", &name),
        ("gpu_instance", &id(info.gpu_instance_id)),
        ("compute_instance", &id(info.compute_instance_id)),
        ("slurm_job", &job),
        // As kube-state-metrics has it, so that the two join.
        ("uid", &pod),
        ("container_id", &container),
    ];
    page.with(&labels, |page| {
        page.gauge("nvkit_process_info", 1, "A process that uses the GPU.");
        if let Some(bytes) = info.used_memory {
            let help = "The GPU memory that a process has allocated.";
            page.gauge("nvkit_process_memory_used_bytes", bytes as f64, help);
        }
    });
}
