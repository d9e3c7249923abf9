//! The part of a system monitor, such as bottom, that reads NVIDIA's GPUs. Such a program ships for
//! every target, so this has no conditional code: where there can be no NVML, it says why.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use nvml::{Device, Nvml, TemperatureSensor};

static NVML: LazyLock<nvml::Result<Nvml>> = LazyLock::new(Nvml::init);

/// What the monitor's widgets show of one GPU. Each shows what it can get.
struct Gpu {
    name: String,
    degrees: Option<i32>,
    used_and_total_bytes: Option<(u64, u64)>,
    processes: BTreeMap<u32, Process>,
}

#[derive(Default)]
struct Process {
    bytes: u64,
    percent: u32,
}

fn read(nvml: &Nvml) -> nvml::Result<Vec<Gpu>> {
    let devices = nvml.devices()?.into_iter().flatten();
    Ok(devices.flat_map(|device| read_gpu(&device)).collect())
}

fn read_gpu(device: &Device) -> nvml::Result<Gpu> {
    let mut processes = BTreeMap::<u32, Process>::new();
    let lists = [
        device.running_compute_processes(),
        device.running_graphics_processes(),
    ];
    for process in lists.into_iter().flatten().flatten() {
        processes.entry(process.pid).or_default().bytes = process.used_memory.unwrap_or(0);
    }
    let samples = device.process_utilization_stats(None);
    for sample in samples.unwrap_or_default() {
        processes.entry(sample.pid).or_default().percent = sample.engines.sm.into();
    }
    Ok(Gpu {
        name: device.name()?,
        degrees: (device.temperature(TemperatureSensor::Gpu).ok()).map(i32::from),
        used_and_total_bytes: device.memory_info().ok().map(|it| (it.used, it.total)),
        processes,
    })
}

fn show(gpu: &Gpu) -> String {
    let mut text = gpu.name.clone();
    text.extend(gpu.degrees.map(|degrees| format!(", {degrees} C")));
    if let Some((used, total)) = gpu.used_and_total_bytes {
        text += &format!(", {} of {} MiB", used >> 20, total >> 20);
    }
    for (pid, Process { bytes, percent }) in &gpu.processes {
        text += &format!("\n  {pid}: {} MiB, {percent}%", bytes >> 20);
    }
    text
}

fn main() {
    match NVML.as_ref().map_err(Clone::clone).and_then(read) {
        Ok(gpus) => gpus.iter().for_each(|gpu| println!("{}", show(gpu))),
        Err(error) => println!("no GPU is shown: {error}"),
    }
}

#[test]
fn it_reads_the_simulated_gpu() {
    let nvml = nvkit_sim::NvmlSim::new().unwrap().init().unwrap();
    let shown = Vec::from_iter(read(&nvml).unwrap().iter().map(show)).concat();
    let expected = "NVIDIA H100 80GB HBM3, 39 C, 828 of 81559 MiB\n  625: 820 MiB";
    assert!(shown.starts_with(expected), "{shown}");
}
