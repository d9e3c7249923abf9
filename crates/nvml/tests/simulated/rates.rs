//! What is measured over a span: GPM, PCIe traffic and energy.

use std::thread;
use std::time::{Duration, Instant};

use nvkit_sim::{NvmlSim, Preset};
use nvml::gpm::{GpmMetric, GpmSampler};
use nvml::snapshot::{Metrics, Missing, PcieRates, Sampler};
use nvml::{EnergyMeter, Error, Status};
use serde_json::json;

use crate::{machine, set};

const SM: GpmMetric = GpmMetric::SM_UTIL;

fn script_gpm(sim: &NvmlSim, metric: GpmMetric, value: f64) {
    let unit = if metric == SM { "%" } else { "MiB/sec" };
    set(
        sim,
        &format!("nvmlGpmMetricsGet({})", metric.0),
        json!({ "value": value, "unit": unit }),
    );
}

/// Polls with `pause` between, until there are rates.
fn rates(sampler: &mut Sampler, pause: Duration) -> PcieRates {
    for _ in 0..1000 {
        match sampler.poll().remove(0).pcie_rates {
            Err(Missing::Pending) => thread::sleep(pause),
            rates => return rates.unwrap(),
        }
    }
    panic!("no rates came");
}

#[test]
fn gpm_gives_named_metrics_and_never_the_zeros_of_too_short_a_span() {
    let (sim, gpu) = machine();
    script_gpm(&sim, SM, 42.5);
    let mut sampler = gpu.gpm_sampler(&[SM, GpmMetric(9999)]).unwrap();
    let early = std::iter::repeat_with(|| sampler.try_sample().unwrap())
        .flatten()
        .next()
        .unwrap();
    for report in [early, sampler.sample().unwrap(), sampler.sample().unwrap()] {
        let [known, unknown] = &report.readings[..] else {
            panic!()
        };
        assert_eq!((known.metric.name(), &*known.unit), (Some("SM_UTIL"), "%"));
        assert_eq!(report.get(SM), Some(Ok(42.5)));
        assert!(unknown.value.is_err() && report.interval >= GpmSampler::MIN_INTERVAL);
    }
    assert_eq!(sim.allocations(), 2);
    drop(sampler);
    assert_eq!(sim.allocations(), 0);
}

#[test]
fn gpm_takes_more_metrics_than_one_call_does_and_refuses_nonsense() {
    let (sim, gpu) = machine();
    script_gpm(&sim, SM, -1e15);
    let report = gpu.gpm_sampler(GpmMetric::KNOWN).unwrap().sample().unwrap();
    assert_eq!(report.readings.len(), GpmMetric::KNOWN.len());
    assert!(matches!(report.get(SM), Some(Err(Error::BadAnswer { .. }))));
    assert!(report.get(GpmMetric::GRAPHICS_UTIL).unwrap().unwrap() > 99.0);
}

#[test]
fn a_snapshot_takes_pcie_rates_and_other_metrics_from_one_gpm_sample() {
    let (sim, gpu) = machine();
    script_gpm(&sim, GpmMetric::PCIE_TX_PER_SEC, 1.5);
    script_gpm(&sim, GpmMetric::PCIE_RX_PER_SEC, 50_000.0);
    script_gpm(&sim, SM, 7.0);
    let builder = Sampler::builder(Metrics::PCIE_RATES)
        .gpm_metrics([SM])
        .deadline(None);
    let mut sampler = builder.devices([gpu]);
    let first = sampler.poll().remove(0);
    assert_eq!(
        (first.pcie_rates, &first.gpm[0].1),
        (Err(Missing::Pending), &Err(Missing::Pending))
    );

    let rates = rates(&mut sampler, Duration::from_millis(10));
    assert_eq!((rates.sent, rates.received), (3 << 19, 50_000 << 20));
    assert_eq!(sampler.poll()[0].gpm, [(SM, Ok(7.0))]);
    assert_eq!(sim.calls("nvmlGpmSampleAlloc").unwrap(), 2);
    for blocking in ["nvmlDeviceGetPcieThroughput", "nvmlDeviceGetFieldValues"] {
        assert_eq!(sim.calls(blocking).unwrap(), 0);
    }
}

#[test]
fn counters_that_wrap_between_polls_never_give_a_wrong_rate() {
    // 50 GB a second goes round in 86 ms, so the longer pauses hide whole turns.
    for pause in [1, 30, 130, 400].map(Duration::from_millis) {
        let (sim, gpu) = machine();
        set(&sim, "nvmlGpmQueryDeviceSupport", json!(0));
        set(&sim, "nvmlDeviceGetPcieThroughput(0)", json!(1_000_000));
        set(&sim, "nvmlDeviceGetPcieThroughput(1)", json!(48_828_125));
        let mut sampler = Sampler::builder(Metrics::PCIE_RATES)
            .deadline(None)
            .devices([gpu]);
        for _ in 0..3 {
            let rates = rates(&mut sampler, pause);
            for (rate, expected) in [(rates.sent, 1.024e9), (rates.received, 50e9)] {
                assert!(
                    (rate as f64 / expected - 1.0).abs() < 0.11,
                    "{rates:?} at {pause:?}"
                );
            }
            thread::sleep(pause);
        }
        assert_eq!(sim.calls("nvmlDeviceGetPcieThroughput").unwrap(), 0);
    }
}

#[test]
fn a_read_that_was_held_up_gives_no_rate() {
    let (sim, gpu) = machine();
    set(&sim, "nvmlGpmQueryDeviceSupport", json!(0));
    let mut sampler = Sampler::builder(Metrics::PCIE_RATES)
        .deadline(None)
        .devices([gpu]);
    sampler.poll();
    thread::sleep(Duration::from_millis(15));
    let calls = || sim.calls("nvmlDeviceGetFieldValues").unwrap();
    let (before, hang) = (calls(), sim.gpu(0).unwrap().hang());
    thread::scope(|scope| {
        let poll = scope.spawn(|| sampler.poll().remove(0).pcie_rates);
        while calls() == before {
            thread::sleep(Duration::from_millis(1));
        }
        thread::sleep(Duration::from_millis(200));
        drop(hang);
        assert_eq!(poll.join().unwrap(), Err(Missing::Pending));
    });
}

#[test]
fn with_neither_gpm_nor_counters_the_driver_measures_and_is_not_asked_for_them_again() {
    let sim = NvmlSim::preset(Preset::OldDriver).unwrap();
    let start = || {
        let builder = Sampler::builder(Metrics::PCIE_RATES).deadline(None);
        builder.gpus(&sim.init().unwrap(), [0])
    };
    let mut sampler = start();
    for _ in 0..3 {
        let rates = sampler.poll()[0].pcie_rates.unwrap();
        assert_eq!(
            (rates.sent, rates.received),
            (5_064_742_000, 58_351_830_000)
        );
    }
    assert_eq!(sim.calls("nvmlDeviceGetFieldValues").unwrap(), 1);

    set(&sim, "nvmlDeviceGetPcieThroughput(1)", json!(u32::MAX));
    assert_eq!(start().poll()[0].pcie_rates, Err(Missing::Impossible));
    sim.fail("nvmlDeviceGetPcieThroughput", Status::NotSupported)
        .unwrap();
    assert_eq!(start().poll()[0].pcie_rates, Err(Missing::Unsupported));
}

#[test]
fn the_energy_meter_is_right_to_within_what_it_admits() {
    let (sim, gpu) = machine();
    set(&sim, "nvmlDeviceGetPowerUsage", json!(500_000));
    let outer = Instant::now();
    let meter = gpu.energy_meter().unwrap();
    let inner = Instant::now();
    thread::sleep(3 * EnergyMeter::REFRESH);
    let (least, energy) = (inner.elapsed(), meter.read().unwrap());
    let [least, most] = [least, outer.elapsed()].map(|span| 500.0 * span.as_secs_f64());

    assert_eq!(energy.uncertainty, Some(70.0));
    assert!(
        (least - 70.0..=most + 70.0).contains(&energy.joules),
        "{energy}"
    );
    assert_eq!(energy.joules % 50.0, 0.0, "the counter advances in steps");
    assert_eq!(
        energy.mean_watts().is_some(),
        energy.elapsed >= Duration::from_secs(1)
    );

    set(&sim, "nvmlDeviceGetTotalEnergyConsumption", json!(0));
    assert!(
        meter
            .read()
            .unwrap_err()
            .to_string()
            .contains("went backwards")
    );
}
