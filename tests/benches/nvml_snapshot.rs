//! What a snapshot costs, beside the raw calls and beside nvml-wrapper, and whether it leaks.

use std::hint::black_box;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{process, thread};

use anyhow::{Context, Result, ensure};
use nvkit_tests::bench::{interleave, median, pin, time};
use nvkit_tests::{read_only, usage};
use nvml::raw::{self, sys::*};
use nvml::snapshot::{Metrics, Sampler};
use nvml::{Device, Nvml};
use nvml_wrapper::enum_wrappers::device as peer;
use nvml_wrapper::error::NvmlError;

fn main() -> Result<()> {
    let nvml = read_only::nvml()?;
    let gpu = nvml.device_by_index(0)?;
    println!("{}, driver {}", gpu.name()?, nvml.driver_version()?);

    println!("\nlive metrics: median µs a poll, over {ROUNDS} interleaved rounds of {POLLS}");
    println!("CPUs          raw  default   inline  default/raw  inline/raw  raw/raw");
    live("any", &gpu)?;
    // A sampler's threads inherit this.
    pin(1);
    live("one", &gpu)?;

    println!("\nthe whole list: ms a poll");
    println!("pause  averages  wrapper  median    mean  slowest  by medians  by means");
    let wrapper = nvml_wrapper::Nvml::init()?;
    for (pause, rounds) in [(Duration::ZERO, 101), (Duration::from_secs(1), 21)] {
        whole_list(&gpu, &wrapper.device_by_index(0)?, pause, rounds)?;
    }

    println!("\n    polls  resident KiB  descriptors  threads");
    endurance(&nvml)
}

const ROUNDS: usize = 1001;
const POLLS: u32 = 20;

fn live(cpus: &str, gpu: &Device) -> Result<()> {
    let builder = Sampler::builder(Metrics::LIVE);
    let mut default = builder.clone().devices([gpu.clone()]);
    let mut inline = builder.deadline(None).devices([gpu.clone()]);
    let has_fans = inline.poll()[0].fan_speeds.is_ok();
    ensure!(!has_fans, "the raw calls are those of a GPU with no fan");
    let [raw, again, default, inline] = interleave(
        ROUNDS,
        [
            &mut || time(POLLS, || raw_calls(gpu)),
            &mut || time(POLLS, || raw_calls(gpu)),
            &mut || time(POLLS, || _ = black_box(default.poll())),
            &mut || time(POLLS, || _ = black_box(inline.poll())),
        ],
    )
    .map(|nanoseconds| nanoseconds / 1e3);
    println!(
        "{cpus:8} {raw:8.1} {default:8.1} {inline:8.1} {:12.3} {:11.3} {:8.3}",
        default / raw,
        inline / raw,
        again / raw
    );
    Ok(())
}

/// The calls behind `Metrics::LIVE`, as C would make them: on the stack, with no conversion.
fn raw_calls(gpu: &Device) {
    let (api, handle) = (raw::api(gpu.nvml()), raw::handle(gpu));
    macro_rules! call {
        ($function:ident($($argument:expr),*)) => {
            // SAFETY: the handle is live, and each output is as large as the function expects.
            assert!(unsafe { api.$function.unwrap()(handle, $($argument),*) } == NVML_SUCCESS)
        };
    }
    fn out<T: Default>() -> T {
        T::default()
    }
    call!(nvmlDeviceGetUtilizationRates(&mut out()));
    call!(nvmlDeviceGetEncoderUtilization(&mut out(), &mut out()));
    call!(nvmlDeviceGetDecoderUtilization(&mut out(), &mut out()));
    call!(nvmlDeviceGetMemoryInfo_v2(&mut out()));
    call!(nvmlDeviceGetPowerUsage(&mut out()));
    call!(nvmlDeviceGetEnforcedPowerLimit(&mut out()));
    call!(nvmlDeviceGetTemperatureV(&mut out()));
    let mut field = nvmlFieldValue_t {
        fieldId: NVML_FI_DEV_MEMORY_TEMP,
        ..out()
    };
    call!(nvmlDeviceGetFieldValues(1, &mut field));
    call!(nvmlDeviceGetPerformanceState(&mut out()));
    for clock in [
        NVML_CLOCK_GRAPHICS,
        NVML_CLOCK_SM,
        NVML_CLOCK_MEM,
        NVML_CLOCK_VIDEO,
    ] {
        call!(nvmlDeviceGetClockInfo(clock, &mut out()));
    }
    call!(nvmlDeviceGetCurrentClocksEventReasons(&mut out()));
    for kind in [
        NVML_MEMORY_ERROR_TYPE_CORRECTED,
        NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
    ] {
        call!(nvmlDeviceGetTotalEccErrors(
            kind,
            NVML_VOLATILE_ECC,
            &mut out()
        ));
    }
    call!(nvmlDeviceGetCurrPcieLinkGeneration(&mut out()));
    call!(nvmlDeviceGetCurrPcieLinkWidth(&mut out()));
    let mut processes = [const { std::mem::MaybeUninit::<nvmlProcessInfo_v2_t>::uninit() }; 64];
    let to = processes.as_mut_ptr().cast();
    call!(nvmlDeviceGetComputeRunningProcesses_v2(&mut 64, to));
    call!(nvmlDeviceGetGraphicsRunningProcesses_v2(&mut 64, to));
}

/// Some metrics are read only when they are due, so the cost depends on the pause between polls.
fn whole_list(
    gpu: &Device,
    wrapped: &nvml_wrapper::Device<'_>,
    pause: Duration,
    rounds: usize,
) -> Result<()> {
    let plain = Metrics::default() | Metrics::SETTINGS | Metrics::BAR1_MEMORY;
    let mut contenders = [plain, plain | Metrics::AVERAGES].map(|metrics| {
        let mut sampler = Sampler::builder(metrics).devices([gpu.clone()]);
        sampler.poll();
        (
            metrics.contains(Metrics::AVERAGES),
            sampler,
            [vec![], vec![]],
        )
    });
    for round in 0..rounds {
        thread::sleep(pause);
        // So that each has its share of the cold caches after a pause.
        for turn in [round % 2, (round + 1) % 2] {
            let (averages, sampler, [ours, theirs]) = &mut contenders[turn];
            ours.push(time(1, || _ = black_box(sampler.poll())) / 1e6);
            theirs.push(time(1, || one_by_one(wrapped, *averages).unwrap()) / 1e6);
        }
    }
    for (averages, mut sampler, times) in contenders {
        let last = sampler.poll().remove(0);
        last.pcie_rates.context("the poll has no PCIe rates")?;
        let slowest = times[0].iter().copied().fold(0.0, f64::max);
        let means = times
            .each_ref()
            .map(|each| each.iter().sum::<f64>() / rounds as f64);
        let [ours, theirs] = times.map(median);
        println!(
            "{pause:5?} {averages:9} {theirs:8.1} {ours:7.3} {:7.3} {slowest:8.3} {:11.1} {:9.1}",
            means[0],
            theirs / ours,
            means[1] / means[0]
        );
    }
    Ok(())
}

fn one_by_one(gpu: &nvml_wrapper::Device<'_>, averages: bool) -> Result<()> {
    macro_rules! read {
        ($($method:ident($($argument:expr),*))+) => {{$(
            match black_box(gpu.$method($($argument),*)) {
                Ok(_) | Err(NvmlError::NotSupported | NvmlError::NotFound) => {}
                // What the driver calls the first fan of none.
                Err(NvmlError::InvalidArg) if stringify!($method) == "fan_speed" => {}
                Err(error) => return Err(error).context(stringify!($method)),
            }
        )+}};
    }
    use peer::{Clock::*, PcieUtilCounter::*, Sampling, TemperatureThreshold::*};
    read! {
        index() brand() board_id() name() uuid() serial() minor_number() vbios_version()
        compute_mode() is_display_connected() is_display_active()
        memory_info() bar1_memory_info()
        utilization_rates() encoder_utilization() decoder_utilization()
        power_usage() performance_state() power_management_limit() enforced_power_limit()
        temperature(peer::TemperatureSensor::Gpu)
        temperature_threshold(Shutdown) temperature_threshold(Slowdown) fan_speed(0)
        pcie_throughput(Send) pcie_throughput(Receive)
        current_pcie_link_gen() current_pcie_link_width() max_pcie_link_gen() max_pcie_link_width()
        clock_info(Graphics) clock_info(SM) clock_info(Memory) clock_info(Video)
        applications_clock(Graphics) applications_clock(Memory)
        running_compute_processes() running_graphics_processes()
    }
    if averages {
        let since = (SystemTime::now() - Duration::from_secs(1)).duration_since(UNIX_EPOCH)?;
        let since = since.as_micros() as u64;
        read! { samples(Sampling::Power, since) samples(Sampling::GpuUtilization, since) }
    }
    Ok(())
}

fn endurance(nvml: &Nvml) -> Result<()> {
    let metrics = Metrics::default() | Metrics::SETTINGS | Metrics::AVERAGES;
    let mut sampler = Sampler::new(nvml, metrics)?;
    for polls in 1..=1_000_000 {
        ensure!(sampler.poll()[0].power.is_ok(), "poll {polls} has no power");
        if polls == 10_000 || polls % 250_000 == 0 {
            let resident = usage::resident_bytes(process::id()) >> 10;
            let [descriptors, threads] = usage::descriptors_and_threads(process::id());
            println!("{polls:9} {resident:>13} {descriptors:12} {threads:8}");
        }
    }
    Ok(())
}
