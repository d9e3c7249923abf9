//! Prints the state of each GPU, and the processes on it.

use std::time::Duration;

use nvml::{Nvml, OptionalExt, TemperatureSensor};

fn main() {
    if let Err(error) = report() {
        eprintln!("{error}");
        std::process::exit(1);
    }
}

fn report() -> nvml::Result<()> {
    let nvml = Nvml::init()?;
    println!(
        "driver {}, NVML {}",
        nvml.driver_version().optional()?.unwrap_or("n/a".into()),
        nvml.nvml_version()?
    );
    for index in 0..nvml.device_count()? {
        let gpu = nvml.device_by_index(index)?;
        println!(
            "{}: {}",
            gpu.name()?,
            gpu.temperature(TemperatureSensor::Gpu)?
        );
        if let Some(power) = gpu.average_power_usage(Duration::from_secs(2))? {
            println!("  {power} over the last two seconds");
        }
        match gpu.fan_speed(0).optional()? {
            Some(speed) => println!("  fan at {speed}"),
            None => println!("  no fan"),
        }
        for process in gpu.running_compute_processes()? {
            println!("  pid {} uses {:?} bytes", process.pid, process.used_memory);
        }
    }
    Ok(())
}
