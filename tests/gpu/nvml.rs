//! Every NVML reading against nvidia-ml-py, on a busy GPU.

mod reference;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nvkit_tests::read_only;
use nvkit_tests::workload::Workload;
use nvml::raw::sys;
use nvml::{
    Clock, Device, Nvml, PcieUtilCounter, ProcessInfo, Sampling, Status, TemperatureSensor,
    TemperatureThreshold, UtilizationInfo,
};
use serde_json::{Value, json};

use crate::reference::Reference;

/// `same!(reference, FUNCTION(ARGUMENTS) [FIELDS], READING => |value| JSON)`
macro_rules! same {
    (
        $r:ident, $function:ident($($arg:expr),*) $([$($field:ident),*])?,
        $ours:expr => $show:expr
    ) => {
        $r.compare(
            (stringify!($function), json!([$($arg),*])),
            |answer| {
                $(let answer = json!([$(answer[stringify!($field)]),*]);)?
                answer
            },
            || $ours.map($show).map(|value| json!(value)),
        )
    };
    ($r:ident, $function:ident($($arg:expr),*), $ours:expr) => {
        same!($r, $function($($arg),*), $ours => std::convert::identity)
    };
}

#[test]
#[ignore = "needs a GPU"]
fn every_reading_agrees_with_nvidia_ml_py() {
    compare(&[]);
}

#[test]
#[ignore = "needs a GPU"]
fn they_agree_through_the_older_functions() {
    compare(&[
        "nvmlDeviceGetMemoryInfo_v2",
        "nvmlDeviceGetTemperatureV",
        "nvmlDeviceGetFanSpeed_v2",
        "nvmlSystemGetCudaDriverVersion_v2",
        "nvmlDeviceGetComputeRunningProcesses_v2",
        "nvmlDeviceGetComputeRunningProcesses_v3",
        "nvmlDeviceGetGraphicsRunningProcesses_v2",
        "nvmlDeviceGetGraphicsRunningProcesses_v3",
    ]);
}

#[test]
#[ignore = "needs a GPU"]
fn they_agree_without_the_deprecated_functions() {
    compare(&[
        "nvmlInit_v2",
        "nvmlDeviceGetTemperature",
        "nvmlDeviceGetApplicationsClock",
        "nvmlDeviceGetComputeRunningProcesses_v2",
        "nvmlDeviceGetGraphicsRunningProcesses_v2",
    ]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_device_is_found_again_and_outlives_its_nvml() {
    let nvml = read_only::nvml().unwrap();
    let gpu = nvml.device_by_index(0).unwrap();
    let (uuid, bus_id) = (gpu.uuid().unwrap(), gpu.pci_info().unwrap().bus_id);
    assert_eq!(nvml.device_by_uuid(&uuid).unwrap().index(), Ok(0));
    assert_eq!(nvml.device_by_pci_bus_id(bus_id).unwrap().index(), Ok(0));
    let error = nvml.device_by_uuid("GPU-none").unwrap_err();
    assert_eq!(error.status(), Some(Status::NotFound));

    nvml.shutdown().unwrap();
    assert_eq!(gpu.uuid(), Ok(uuid));
}

#[test]
#[ignore = "needs a GPU"]
fn following_samples_neither_repeats_nor_skips_one() {
    let gpu = read_only::nvml().unwrap().device_by_index(0).unwrap();
    let read = |since| gpu.samples(Sampling::GpuUtilization, since).unwrap();
    let mut followed = vec![*read(None).last().unwrap()];
    for _ in 0..100 {
        followed.extend(read(followed.last().map(|sample| sample.timestamp)));
        std::thread::sleep(Duration::from_millis(10));
    }
    let span = followed[0].timestamp - Duration::from_millis(2)
        ..followed[followed.len() - 1].timestamp + Duration::from_millis(2);
    let all = read(None)
        .into_iter()
        .filter(|sample| span.contains(&sample.timestamp));
    assert!(followed.len() > 2);
    assert_eq!(followed.len(), all.count());
}

fn compare(hidden: &[&str]) {
    let nvml = read_only::nvml_without(hidden).unwrap();
    let mut r = Reference::start();
    let all = || {
        // Until the load shows in the driver's averages.
        std::thread::sleep(Duration::from_secs(2));
        system(&mut r, &nvml);
        for index in 0..nvml.device_count().unwrap() {
            let gpu = nvml.device_by_index(index).unwrap();
            r.gpu = index;
            constants(&mut r, &gpu);
            readings(&mut r, &gpu);
            histories(&mut r, &gpu);
            processes(&mut r, &gpu);
            throughput(&mut r, &gpu);
        }
    };
    Workload::new().unwrap().busy(all).unwrap();
    println!("compared {} readings", r.compared);
    assert!(r.disagreements.is_empty(), "{:#?}", r.disagreements);
}

fn system(r: &mut Reference, nvml: &Nvml) {
    same!(r, nvmlSystemGetDriverVersion(), nvml.driver_version());
    same!(r, nvmlSystemGetNVMLVersion(), nvml.nvml_version());
    same!(r, nvmlSystemGetCudaDriverVersion(),
        nvml.cuda_driver_version() => |v| v.major * 1000 + v.minor * 10);
    same!(r, nvmlDeviceGetCount(), nvml.device_count());
    let pid = std::process::id();
    same!(r, nvmlSystemGetProcessName(pid), nvml.process_name(pid));
}

fn constants(r: &mut Reference, gpu: &Device) {
    same!(r, nvmlDeviceGetIndex(), gpu.index());
    same!(r, nvmlDeviceGetBrand(), gpu.brand() => u32::from);
    same!(r, nvmlDeviceGetBoardId(), gpu.board_id());
    same!(r, nvmlDeviceGetName(), gpu.name());
    same!(r, nvmlDeviceGetUUID(), gpu.uuid());
    same!(r, nvmlDeviceGetSerial(), gpu.serial());
    same!(r, nvmlDeviceGetMinorNumber(), gpu.minor_number());
    same!(r, nvmlDeviceGetVbiosVersion(), gpu.vbios_version());
    same!(r, nvmlDeviceGetComputeMode(), gpu.compute_mode() => u32::from);
    same!(r, nvmlDeviceGetDisplayMode(), gpu.is_display_connected() => u32::from);
    same!(r, nvmlDeviceGetDisplayActive(), gpu.is_display_active() => u32::from);
    same!(r, nvmlDeviceGetPowerManagementLimit(), gpu.power_management_limit() => |p| p.0);
    same!(r, nvmlDeviceGetEnforcedPowerLimit(), gpu.enforced_power_limit() => |p| p.0);
    same!(r, nvmlDeviceGetNumFans(), gpu.num_fans());
    same!(
        r,
        nvmlDeviceGetMaxPcieLinkGeneration(),
        gpu.max_pcie_link_gen()
    );
    same!(
        r,
        nvmlDeviceGetMaxPcieLinkWidth(),
        gpu.max_pcie_link_width()
    );
    same!(r, nvmlDeviceGetPciInfo() [busId, domain, bus, device, pciDeviceId, pciSubSystemId],
    gpu.pci_info() => |i| {
        (i.bus_id, i.domain, i.bus, i.device, i.pci_device_id, i.pci_sub_system_id)
    });

    // The numbers are spelt out, so that a wrong enumerator on our side shows.
    use TemperatureThreshold::*;
    for (threshold, number) in [(Shutdown, 0), (Slowdown, 1), (MemoryMax, 2), (GpuMax, 3)] {
        same!(r, nvmlDeviceGetTemperatureThreshold(number),
            gpu.temperature_threshold(threshold) => |t| t.0);
        r.compare(
            ("nvmlDeviceGetFieldValues", json!([[193 + number]])),
            |fields| match &fields[0]["nvmlReturn"] {
                status if status == 0 => fields[0]["value"]["siVal"].clone(),
                status => json!({ "error": status }),
            },
            || Ok(gpu.temperature_threshold_margin(threshold)?.0.into()),
        );
    }
}

fn readings(r: &mut Reference, gpu: &Device) {
    if nvml::raw::api(gpu.nvml())
        .nvmlDeviceGetMemoryInfo_v2
        .is_some()
    {
        same!(r, nvmlDeviceGetMemoryInfo(sys::nvmlMemory_v2) [total, free, used, reserved],
            gpu.memory_info() => |m| (m.total, m.free, m.used, m.reserved));
    } else {
        same!(r, nvmlDeviceGetMemoryInfo() [total, free, used, reserved],
            gpu.memory_info() => |m| (m.total, m.free, m.used, m.reserved));
    }
    same!(r, nvmlDeviceGetBAR1MemoryInfo() [bar1Total, bar1Free, bar1Used],
        gpu.bar1_memory_info() => |m| (m.total, m.free, m.used));
    same!(r, nvmlDeviceGetUtilizationRates() [gpu, memory],
        gpu.utilization_rates() => |u| (u.gpu.0, u.memory.0));
    let engine = |info: UtilizationInfo| (info.utilization.0, info.sampling_period.as_micros());
    same!(r, nvmlDeviceGetEncoderUtilization(), gpu.encoder_utilization() => engine);
    same!(r, nvmlDeviceGetDecoderUtilization(), gpu.decoder_utilization() => engine);
    same!(r, nvmlDeviceGetPowerUsage(), gpu.power_usage() => |p| p.0);
    same!(r, nvmlDeviceGetPerformanceState(), gpu.performance_state() => u32::from);
    same!(r, nvmlDeviceGetTemperature(0), gpu.temperature(TemperatureSensor::Gpu) => |t| t.0);
    same!(r, nvmlDeviceGetMarginTemperature(), gpu.temperature_margin() => |t| t.0);
    same!(r, nvmlDeviceGetFanSpeed(), gpu.fan_speed(0) => |speed| speed.0);
    same!(
        r,
        nvmlDeviceGetCurrPcieLinkGeneration(),
        gpu.current_pcie_link_gen()
    );
    same!(
        r,
        nvmlDeviceGetCurrPcieLinkWidth(),
        gpu.current_pcie_link_width()
    );
    for (clock, number) in [
        (Clock::Graphics, 0),
        (Clock::Sm, 1),
        (Clock::Memory, 2),
        (Clock::Video, 3),
    ] {
        same!(r, nvmlDeviceGetClockInfo(number), gpu.clock_info(clock) => |f| f.0);
        same!(r, nvmlDeviceGetApplicationsClock(number), gpu.applications_clock(clock) => |f| f.0);
    }
}

fn histories(r: &mut Reference, gpu: &Device) {
    let microseconds =
        |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap().as_micros() as u64;
    let samples = |answer: &Value| -> Vec<(u64, f64)> {
        let sample = |s: &Value| {
            Some((
                s["timeStamp"].as_u64()?,
                s["sampleValue"]["uiVal"].as_f64()?,
            ))
        };
        answer[1]
            .as_array()
            .unwrap()
            .iter()
            .map(|s| sample(s).unwrap())
            .collect()
    };
    let window = Duration::from_secs(1);
    let mean = |answer: Value| {
        let since = microseconds(SystemTime::now() - window);
        let recent = samples(&answer)
            .into_iter()
            .filter(|&(time, _)| time > since);
        let values: Vec<_> = recent.map(|(_, value)| value).collect();
        json!((values.iter().sum::<f64>() / values.len() as f64).round() as u32)
    };
    let request = |sampling: u32| ("nvmlDeviceGetSamples", json!([sampling, 0]));
    r.compare(request(0), mean, || {
        Ok(json!(gpu.average_power_usage(window)?.map(|p| p.0)))
    });
    r.compare(request(1), mean, || {
        Ok(json!(gpu.average_gpu_utilization(window)?.map(|u| u.0)))
    });

    // The driver moves timestamps a little between calls, so only the last is compared, to 10 ms.
    let summary = |samples: Vec<(u64, f64)>| {
        let values = Vec::from_iter(samples.iter().map(|&(_, value)| value));
        json!([samples.last().map(|&(time, _)| time / 10_000), values])
    };
    for (sampling, number) in [(Sampling::Power, 0), (Sampling::GpuUtilization, 1)] {
        r.compare(
            request(number),
            |answer| summary(samples(&answer)),
            || {
                let ours = gpu.samples(sampling, None)?.into_iter();
                Ok(summary(
                    ours.map(|s| (microseconds(s.timestamp), s.value.to_f64().unwrap()))
                        .collect(),
                ))
            },
        );
    }
    let future = SystemTime::now() + Duration::from_secs(3600);
    assert_eq!(gpu.samples(Sampling::Power, future), Ok(Vec::new()));
}

fn processes(r: &mut Reference, gpu: &Device) {
    let theirs = |list: Value| {
        let list = list.as_array().unwrap().iter();
        list.map(|process| json!([process["pid"], process["usedGpuMemory"]]))
            .collect()
    };
    let ours =
        |list: Vec<ProcessInfo>| list.iter().map(|p| json!([p.pid, p.used_memory])).collect();
    let compute = ("nvmlDeviceGetComputeRunningProcesses", json!([]));
    r.compare(compute, theirs, || {
        gpu.running_compute_processes().map(ours)
    });
    let graphics = ("nvmlDeviceGetGraphicsRunningProcesses", json!([]));
    r.compare(graphics, theirs, || {
        gpu.running_graphics_processes().map(ours)
    });
}

/// Each call measures 20 ms of its own, so this is the one reading that cannot be equal.
fn throughput(r: &mut Reference, gpu: &Device) {
    for (counter, number) in [(PcieUtilCounter::Send, 0), (PcieUtilCounter::Receive, 1)] {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..15 {
            theirs.push(
                r.ask("nvmlDeviceGetPcieThroughput", &json!([number]))
                    .as_u64()
                    .unwrap(),
            );
            ours.push(u64::from(gpu.pcie_throughput(counter).unwrap().0));
        }
        let [ours, theirs] = [ours, theirs].map(|mut values| *values.select_nth_unstable(7).1);
        let report = format!("PCIe {counter}: ours {ours}, theirs {theirs} KB/s");
        println!("{report}");
        r.compared += 1;
        // An idle link carries a few megabytes a second of noise.
        if ours.abs_diff(theirs) > (theirs / 10).max(10_000) {
            r.disagreements.push(report);
        }
    }
}
