//! Recording a real machine's answers. It calls the C functions itself, so that a mistake in the
//! safe crate cannot get into the recording that tests it.

use std::ffi::{c_char, c_uint};

use nvml::Nvml;
use nvml::raw::sys::*;

use super::functions;
use super::machine::{Answers, Outcome, Recording, now, query};
use super::wire::{Field, Samples, Text, Wire};
use crate::Result;
use crate::format::Format;

/// The room that a list gets.
const MOST: usize = 4096;

/// Records the answers of every simulated query, as JSON. It only reads.
///
/// UUIDs and serial numbers are replaced, and processes' names lose their folders.
pub fn record_nvml(nvml: &Nvml) -> Result<String> {
    let api = nvml::raw::api(nvml);
    let mut system = Answers::default();
    for (name, function) in [
        ("nvmlSystemGetDriverVersion", api.nvmlSystemGetDriverVersion),
        ("nvmlSystemGetNVMLVersion", api.nvmlSystemGetNVMLVersion),
    ] {
        let Some(function) = function else { continue };
        // SAFETY: the function writes a string of up to the given size.
        system.put(
            name.into(),
            read_text(|to, size| unsafe { function(to, size) }),
        );
    }
    for (name, function) in [
        (
            "nvmlSystemGetCudaDriverVersion",
            api.nvmlSystemGetCudaDriverVersion,
        ),
        (
            "nvmlSystemGetCudaDriverVersion_v2",
            api.nvmlSystemGetCudaDriverVersion_v2,
        ),
    ] {
        let Some(function) = function else { continue };
        // SAFETY: the function writes one integer.
        system.put(name.into(), read(|to| unsafe { function(to) }));
    }

    let mut gpus = Vec::new();
    for index in 0..nvml.device_count()? {
        let device = nvml.device_by_index(index)?;
        let mut gpu = Answers::default();
        // SAFETY: the device keeps the handle live.
        unsafe {
            let handle = nvml::raw::handle(&device);
            functions::record(api, handle, &mut gpu);
            record_thermals(api, handle, &mut gpu);
            record_samples(api, handle, &mut gpu);
            record_processes(api, handle, &mut gpu, &mut system);
        }
        gpu.anonymize(index as usize);
        gpus.push(gpu);
    }
    Recording { system, gpus }.to_json()
}

pub(super) fn outcome(status: nvmlReturn_t) -> Outcome {
    if status == NVML_SUCCESS {
        Ok(())
    } else {
        Err(status)
    }
}

pub(super) fn read<T: Default>(call: impl FnOnce(*mut T) -> nvmlReturn_t) -> Outcome<T> {
    let mut value = T::default();
    outcome(call(&mut value)).map(|()| value)
}

pub(super) fn read_text(call: impl FnOnce(*mut c_char, c_uint) -> nvmlReturn_t) -> Outcome<Text> {
    let mut buffer = [0; MOST];
    outcome(call(buffer.as_mut_ptr(), MOST as c_uint)).map(|()| Text::until_nul(&buffer))
}

fn read_list<T: Default + Clone>(
    call: impl FnOnce(*mut c_uint, *mut T) -> nvmlReturn_t,
) -> Outcome<Vec<T>> {
    let (mut list, mut count) = (vec![T::default(); MOST], MOST as c_uint);
    outcome(call(&mut count, list.as_mut_ptr()))?;
    list.truncate(count as usize);
    Ok(list)
}

/// # Safety
///
/// `device` must be a live handle of `api`.
unsafe fn record_thermals(api: &Api, device: nvmlDevice_t, gpu: &mut Answers) {
    if let Some(function) = api.nvmlDeviceGetTemperatureV {
        for sensor in [NVML_TEMPERATURE_GPU, NVML_TEMPERATURE_GPU_MAX] {
            let mut request = nvmlTemperature_t {
                sensorType: sensor,
                ..Default::default()
            };
            // SAFETY: the function fills in one struct.
            let answer = outcome(unsafe { function(device, &mut request) });
            let query = query("nvmlDeviceGetTemperatureV", &[sensor.encode()]);
            gpu.put(query, answer.map(|()| request.temperature));
        }
    }
    if let Some(function) = api.nvmlDeviceGetFieldValues {
        for id in NVML_FI_DEV_TEMPERATURE_SHUTDOWN_TLIMIT..=NVML_FI_DEV_TEMPERATURE_GPU_MAX_TLIMIT {
            let mut field = nvmlFieldValue_t {
                fieldId: id,
                ..Default::default()
            };
            // SAFETY: the function fills in one struct, and any bits are a valid integer.
            let (status, bits) = unsafe { (function(device, 1, &mut field), field.value.ullVal) };
            let value_type = field.valueType;
            let answer = outcome(status).and(outcome(field.nvmlReturn));
            let query = query("nvmlDeviceGetFieldValues", &[id.into(), 0.into()]);
            gpu.put(query, answer.map(|()| Field { value_type, bits }));
        }
    }
}

/// # Safety
///
/// `device` must be a live handle of `api`.
unsafe fn record_samples(api: &Api, device: nvmlDevice_t, gpu: &mut Answers) {
    let Some(function) = api.nvmlDeviceGetSamples else {
        return;
    };
    for sampling in (0..NVML_SAMPLINGTYPE_COUNT.0).map(nvmlSamplingType_enum) {
        let mut value_type = Default::default();
        // SAFETY: the function writes one type, and up to `count` samples.
        let list = read_list(|count, to| unsafe {
            function(device, sampling, 0, &mut value_type, count, to)
        });
        let now = now();
        let answer = list.map(|list| Samples {
            value_type,
            ages: list
                .iter()
                .map(|sample| now.saturating_sub(sample.timeStamp))
                .collect(),
            // SAFETY: any bits are a valid integer.
            bits: list
                .iter()
                .map(|sample| unsafe { sample.sampleValue.ullVal })
                .collect(),
        });
        gpu.put(query("nvmlDeviceGetSamples", &[sampling.encode()]), answer);
    }
}

/// # Safety
///
/// `device` must be a live handle of `api`.
unsafe fn record_processes(
    api: &Api,
    device: nvmlDevice_t,
    gpu: &mut Answers,
    system: &mut Answers,
) {
    for (name, function) in [
        (
            "nvmlDeviceGetComputeRunningProcesses",
            api.nvmlDeviceGetComputeRunningProcesses_v2,
        ),
        (
            "nvmlDeviceGetGraphicsRunningProcesses",
            api.nvmlDeviceGetGraphicsRunningProcesses_v2,
        ),
    ] {
        let Some(function) = function else { continue };
        // SAFETY: the function writes up to `count` entries.
        let list = read_list(|count, to| unsafe { function(device, count, to) });
        for pid in list.iter().flatten().map(|process| process.pid) {
            let Some(get_name) = api.nvmlSystemGetProcessName else {
                break;
            };
            // SAFETY: the function writes a string of up to the given size.
            let path = read_text(|to, size| unsafe { get_name(pid, to, size) });
            let file = path.map(|path| {
                let is_separator = |c: &c_char| matches!(c.to_ne_bytes(), [b'/' | b'\\']);
                Text(
                    path.0
                        .rsplit(is_separator)
                        .next()
                        .unwrap_or_default()
                        .to_vec(),
                )
            });
            system.put(query("nvmlSystemGetProcessName", &[pid.into()]), file);
        }
        gpu.put(name.into(), list);
    }
}
