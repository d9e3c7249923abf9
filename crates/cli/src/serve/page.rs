//! The page of metrics, and those metrics that it has under either set of names.

use std::fmt::Display;
use std::time::UNIX_EPOCH;

use nvml::gpm::GpmMetric;

use super::board::State;
use super::rates::Gpm;
use super::text::Page;
use super::xid::Xids;
use super::{dcgm, native};
use crate::machine::word;
use crate::processes::Process;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Names {
    /// nvkit_*, in base units
    Prometheus,
    /// dcgm-exporter's, for the dashboards that were made for it
    Dcgm,
}

/// One of a span's GPM metrics, as a share of 1.
pub(super) fn gpm(readings: &Gpm, metric: GpmMetric) -> Option<f64> {
    let percent = readings.iter().find(|(own, _)| *own == metric)?.1.ok()?;
    Some(percent / 100.0)
}

#[rustfmt::skip]
pub(super) fn write(page: &mut Page, state: &State, names: Names) {
    page.with(&[("version", &env!("CARGO_PKG_VERSION"))], |page| {
        page.gauge("nvkit_build_info", Some(1), "The exporter's version.");
    });
    page.gauge("nvkit_simulated", state.is_simulated.then_some(1), "These GPUs are a recording.");
    page.gauge("nvkit_driver_up", Some(state.driver.is_some()), "Whether NVML is running.");
    if let Some(driver) = &state.driver {
        page.with(&[("version", &driver.version), ("cuda", &driver.cuda)], |page| {
            page.gauge("nvkit_driver_info", Some(1), "The driver's version, and its CUDA's.");
        });
    }
    for (identity, readings) in state.gpus() {
        let xids = state.xids.get(&identity.uuid);
        let write = |page: &mut Page| {
            page.gauge("nvkit_gpu_up", Some(readings.is_ok()), "Whether the GPU answers.");
            match readings {
                Ok((snapshot, extras)) => {
                    match names {
                        Names::Prometheus => native::readings(page, snapshot, extras),
                        Names::Dcgm => dcgm::readings(page, snapshot, extras),
                    }
                    extras.processes.iter().for_each(|it| process(page, it));
                }
                Err(why) => page.with(&[("fault", &word(why))], |page| {
                    page.gauge("nvkit_gpu_fault", Some(1), "Why the GPU is not up.");
                }),
            }
            xids.inspect(|xids| xid_errors(page, xids));
            if let (Names::Dcgm, Some(xids)) = (names, xids) {
                let is_watched = readings.is_ok_and(|(_, it)| it.is_watching_xids);
                dcgm::latest_xid(page, xids.latest, is_watched);
            }
        };
        match names {
            Names::Prometheus => native::identify(page, identity, write),
            Names::Dcgm => dcgm::identify(page, identity, state.driver.as_ref(), write),
        }
    }
}

#[rustfmt::skip]
fn xid_errors(page: &mut Page, xids: &Xids) {
    for (xid, &(count, time)) in &xids.seen {
        let seconds = time.duration_since(UNIX_EPOCH).ok().map(|it| it.as_secs_f64());
        page.with(&[("xid", &xid.0)], |page| {
            page.counter("nvkit_gpu_xid_errors_total", Some(count),
                "The Xid errors since the exporter started.");
            page.gauge("nvkit_gpu_xid_last_seen_timestamp_seconds", seconds,
                "When this Xid error last came.");
        });
    }
}

fn process(page: &mut Page, Process { info, name, .. }: &Process) {
    let id = |id: Option<u32>| id.map(|id| id.to_string()).unwrap_or_default();
    let labels: [(_, &dyn Display); _] = [
        ("pid", &info.pid),
        ("process", &name.as_deref().unwrap_or_default()),
        ("gpu_instance", &id(info.gpu_instance_id)),
        ("compute_instance", &id(info.compute_instance_id)),
    ];
    page.with(&labels, |page| {
        let help = "The GPU memory that a process has allocated.";
        page.gauge("nvkit_process_memory_used_bytes", info.used_memory, help);
    });
}
