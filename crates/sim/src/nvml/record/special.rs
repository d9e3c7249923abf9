//! Capturing the functions that take a batch, a sample or an address.

use std::thread;

use nvkit_core::text;
use nvml::FieldId;
use nvml::gpm::{GpmMetric, GpmSampler};
use nvml::raw::sys::*;
use serde_json::json;

use super::inputs::link_count;
use super::{Recorder, outcome};
use crate::nvml::answers::Outcome;

impl Recorder<'_> {
    pub(super) fn ask_special(&mut self, gpu: usize) {
        for id in 1..NVML_FI_MAX {
            self.field(gpu, id, 0);
        }
        let links = link_count(&self.machine.objects[gpu].answers) as u32;
        for id in 1..NVML_FI_MAX {
            let name = FieldId(id).name().unwrap_or_default();
            // Those that end in a lane's number have one field for each.
            let is_lane = name
                .rsplit_once("_L")
                .is_some_and(|(_, n)| n.parse::<u8>().is_ok());
            let scopes = match name {
                _ if name.starts_with("NVLINK_THROUGHPUT") => {
                    (1..links).chain([u32::MAX]).collect()
                }
                _ if name.starts_with("NVLINK") && !is_lane => (1..links).collect(),
                _ if name.starts_with("POWER") => (1..NVML_POWER_SCOPE_COUNT).collect(),
                _ => Vec::new(),
            };
            scopes
                .into_iter()
                .for_each(|scope| self.field(gpu, id, scope));
        }
        self.energy(gpu);
        self.drain_state(gpu);
        // A GPU with no GPM has no metrics, which is what no answers say.
        let _ = self.gpm(gpu);
    }

    fn keep(&mut self, gpu: usize, query: String, answer: Outcome<serde_json::Value>) {
        self.put(gpu, NVML_ERROR_NOT_SUPPORTED, query, answer);
    }

    fn field(&mut self, gpu: usize, id: u32, scope: u32) {
        let Some(function) = self.api.nvmlDeviceGetFieldValues else {
            return;
        };
        self.begin(gpu, "nvmlDeviceGetFieldValues", &[]);
        let mut field = nvmlFieldValue_t {
            fieldId: id,
            scopeId: scope,
            ..Default::default()
        };
        // SAFETY: the function fills in one struct, and any bits are a valid integer.
        let (status, bits) = unsafe {
            (
                function(self.handles[gpu].cast(), 1, &mut field),
                field.value.ullVal,
            )
        };
        let answer = outcome(status).and(outcome(field.nvmlReturn));
        // A scope that a field lacks is not worth a line.
        if scope == 0 || answer.is_ok() {
            let answer = answer.map(|()| json!({ "valueType": field.valueType.0, "value": bits }));
            self.keep(
                gpu,
                format!("nvmlDeviceGetFieldValues({id}, {scope})"),
                answer,
            );
        }
    }

    fn energy(&mut self, gpu: usize) {
        let Some(function) = self.api.nvmlDeviceGetTotalEnergyConsumption else {
            return;
        };
        self.begin(gpu, "nvmlDeviceGetTotalEnergyConsumption", &[]);
        let mut total = 0;
        // SAFETY: the function writes one integer.
        let status = outcome(unsafe { function(self.handles[gpu].cast(), &mut total) });
        self.keep(
            gpu,
            "nvmlDeviceGetTotalEnergyConsumption".into(),
            status.map(|()| total.into()),
        );
    }

    fn drain_state(&mut self, gpu: usize) {
        let functions = (self.api.nvmlDeviceGetPciInfo_v3).zip(self.api.nvmlDeviceQueryDrainState);
        let Some((locate, function)) = functions else {
            return;
        };
        self.begin(gpu, "nvmlDeviceQueryDrainState", &[]);
        let (mut info, mut state) = Default::default();
        // SAFETY: the first function writes one struct. The second reads it, and writes one state.
        let status = unsafe {
            outcome(locate(self.handles[gpu].cast(), &mut info))
                .and_then(|()| outcome(function(&mut info, &mut state)))
        };
        self.keep(
            gpu,
            "nvmlDeviceQueryDrainState".into(),
            status.map(|()| state.0.into()),
        );
    }

    fn gpm(&mut self, gpu: usize) -> Option<()> {
        let (api, device) = (self.api, self.handles[gpu].cast());
        let (allocate, free) = (api.nvmlGpmSampleAlloc?, api.nvmlGpmSampleFree?);
        let (sample, compute) = (api.nvmlGpmSampleGet?, api.nvmlGpmMetricsGet?);
        self.begin(gpu, "nvmlGpmSampleGet", &[]);
        let mut request = Box::<nvmlGpmMetricsGet_t>::default();
        (request.version, request.numMetrics) = (NVML_GPM_METRICS_GET_VERSION, 1);
        // SAFETY: each sample is used only once it is allocated, and then freed once. A unit is
        // null, or a constant string.
        unsafe {
            let take = |to: &mut nvmlGpmSample_t| {
                outcome(allocate(to)).and_then(|()| outcome(sample(device, *to)))
            };
            let taken = take(&mut request.sample1).and_then(|()| {
                thread::sleep(2 * GpmSampler::MIN_INTERVAL);
                take(&mut request.sample2)
            });
            for metric in GpmMetric::KNOWN.iter().filter(|_| taken.is_ok()) {
                request.metrics[0] = nvmlGpmMetric_t {
                    metricId: metric.0,
                    ..Default::default()
                };
                self.begin(gpu, "nvmlGpmMetricsGet", &[]);
                let status = outcome(compute(&mut *request));
                let entry = &request.metrics[0];
                let answer = status.and(outcome(entry.nvmlReturn)).map(|()| {
                    let unit = text::from_ptr(entry.metricInfo.unit).unwrap_or_default();
                    json!({ "value": entry.value, "unit": unit })
                });
                self.keep(gpu, format!("nvmlGpmMetricsGet({})", metric.0), answer);
            }
            for handle in [request.sample1, request.sample2]
                .into_iter()
                .filter(|h| !h.is_null())
            {
                free(handle);
            }
        }
        Some(())
    }
}
