//! Prints a line for each GPU, once a second for three seconds.

use std::fmt::Display;
use std::time::Duration;

use nvml::snapshot::{Metrics, Reading, Sampler};

fn main() {
    if let Err(error) = watch() {
        eprintln!("{error}");
        std::process::exit(1);
    }
}

fn watch() -> nvml::Result<()> {
    let mut sampler = Sampler::new(&nvml::Nvml::init()?, Metrics::default())?;
    for _ in 0..3 {
        for gpu in sampler.poll() {
            println!(
                "{}: {}, {} busy, {}, MB/s from the host: {}",
                gpu.index,
                show(gpu.name),
                show(gpu.utilization.map(|utilization| utilization.gpu)),
                show(gpu.power),
                show(gpu.pcie_rates.map(|rates| rates.received / 1_000_000)),
            );
        }
        std::thread::sleep(Duration::from_secs(1));
    }
    Ok(())
}

fn show(reading: Reading<impl Display>) -> String {
    reading.map_or_else(|why| format!("({why})"), |value| value.to_string())
}
