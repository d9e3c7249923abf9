//! The page of metrics, and those metrics that it has under either set of names.

use std::time::UNIX_EPOCH;

use nvml::gpm::GpmMetric;
use prometheus::TextEncoder;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

use super::board::State;
use super::probe::Gpm;
use super::xid::Xids;
use super::{dcgm, native};
use crate::machine::word;
use crate::processes::Process;
use crate::terminal::escape;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Names {
    /// nvkit_*, in base units
    Prometheus,
    /// dcgm-exporter's, for the dashboards that were made for it
    Dcgm,
}

/// A sample without a value is left out.
#[derive(Default)]
pub(super) struct Page {
    families: Vec<MetricFamily>,
    labels: Vec<LabelPair>,
}

impl Page {
    /// Gives more labels to what `write` adds.
    pub(super) fn with(&mut self, labels: &[(&str, &dyn ToString)], write: impl FnOnce(&mut Self)) {
        let outer = self.labels.len();
        for (name, value) in labels {
            // The format escapes no control character but the line break, and people use curl.
            let value = escape(&value.to_string());
            if !value.is_empty() {
                let mut label = LabelPair::default();
                label.set_name((*name).into());
                label.set_value(value);
                self.labels.push(label);
            }
        }
        write(self);
        self.labels.truncate(outer);
    }

    pub(super) fn gauge(&mut self, name: &str, value: Option<impl Number>, help: &str) {
        if let Some(value) = value {
            let mut gauge = Gauge::default();
            gauge.set_value(value.to_f64());
            self.add(name, MetricType::GAUGE, help, Metric::from_gauge(gauge));
        }
    }

    pub(super) fn counter(&mut self, name: &str, value: Option<impl Number>, help: &str) {
        if let Some(value) = value {
            let (mut counter, mut metric) = (Counter::default(), Metric::default());
            counter.set_value(value.to_f64());
            metric.set_counter(counter);
            self.add(name, MetricType::COUNTER, help, metric);
        }
    }

    fn add(&mut self, name: &str, kind: MetricType, help: &str, mut metric: Metric) {
        metric.set_label(self.labels.clone());
        let known = self
            .families
            .iter()
            .rposition(|family| family.name() == name);
        let position = known.unwrap_or_else(|| {
            let mut family = MetricFamily::default();
            family.set_name(name.into());
            family.set_help(help.into());
            family.set_field_type(kind);
            self.families.push(family);
            self.families.len() - 1
        });
        self.families[position].mut_metric().push(metric);
    }
}

pub(super) trait Number {
    fn to_f64(self) -> f64;
}

macro_rules! numbers {
    ($($ty:ty)+) => {$(
        impl Number for $ty {
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )+};
}

numbers! { i32 u32 u64 f64 }

impl Number for bool {
    fn to_f64(self) -> f64 {
        u8::from(self).into()
    }
}

/// One of a span's GPM metrics, in the driver's unit.
pub(super) fn gpm(readings: &Gpm, metric: GpmMetric) -> Option<f64> {
    readings.iter().find(|(own, _)| *own == metric)?.1.ok()
}

#[rustfmt::skip]
pub(super) fn of(state: &State, names: Names) -> String {
    let page = &mut Page::default();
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
    for gpu in &state.gpus {
        let xids = state.xids.get(&gpu.identity.uuid);
        let write = |page: &mut Page| {
            page.gauge("nvkit_gpu_up", Some(gpu.readings.is_ok()), "Whether the GPU answers.");
            match &gpu.readings {
                Ok((snapshot, extras)) => {
                    match names {
                        Names::Prometheus => native::readings(page, snapshot, extras),
                        Names::Dcgm => dcgm::readings(page, snapshot, extras),
                    }
                    extras.processes.iter().for_each(|it| process(page, it));
                }
                Err(why) => page.with(&[("fault", &word(*why))], |page| {
                    page.gauge("nvkit_gpu_fault", Some(1), "Why the GPU is not up.");
                }),
            }
            xids.inspect(|xids| xid_errors(page, xids));
            if let (Names::Dcgm, Some(xids)) = (names, xids) {
                let is_watched = gpu.readings.as_ref().is_ok_and(|(_, it)| it.is_watching_xids);
                dcgm::latest_xid(page, xids.latest, is_watched);
            }
        };
        match names {
            Names::Prometheus => native::identify(page, &gpu.identity, write),
            Names::Dcgm => dcgm::identify(page, &gpu.identity, state.driver.as_ref(), write),
        }
    }
    // It fails only for a family with no name or no sample.
    TextEncoder.encode_to_string(&page.families).unwrap_or_default()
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
    let labels: [(_, &dyn ToString); _] = [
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
