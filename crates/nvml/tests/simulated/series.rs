//! The table of metrics, as outputs see it.

use std::collections::BTreeSet;
use std::time::Duration;

use nvml::snapshot::{Metrics, Missing, Naming, Sampler, Series, SeriesUnit};

use crate::machine;

#[test]
fn no_two_series_of_an_output_have_one_name_and_label() {
    let (sim, gpu) = machine();
    sim.invent_answers(1);
    let builder = Sampler::builder(Metrics::all()).deadline(None);
    let snapshot = builder.devices([gpu]).poll().remove(0);
    use Naming::*;
    for naming in [Prometheus, PrometheusMig, Dcgm, NvidiaSmi, Trace] {
        let mut seen = BTreeSet::new();
        for series in Series::named(naming) {
            // Only Prometheus's names are shared, and there a label tells the numbers apart.
            let mut labels = Vec::from_iter((naming != Prometheus).then_some(None));
            if naming == Prometheus {
                series.for_each(&snapshot, |label, _| {
                    labels.push(label.map(|it| it.1.to_string()))
                });
            }
            for label in labels {
                assert!(
                    series
                        .names(naming)
                        .all(|name| seen.insert((name, label.clone()))),
                    "{series:?}"
                );
            }
        }
        assert!(!seen.is_empty());
    }
}

#[test]
fn a_series_says_what_to_read_for_it_and_gives_its_number_or_why_not() {
    let named = |name| {
        let mut all = Series::named(Naming::Prometheus);
        all.find(|it| it.name(Naming::Prometheus) == Some(name))
            .unwrap()
    };
    let [power, fan, temperature] = [
        "nvkit_gpu_power_watts",
        "nvkit_gpu_fan_speed_ratio",
        "nvkit_gpu_temperature_celsius",
    ]
    .map(named);
    let builder = Sampler::builder(power.metrics() | fan.metrics()).deadline(None);
    let snapshot = builder.devices([machine().1]).poll().remove(0);
    assert_eq!(
        [power, fan, temperature].map(|it| it.value(&snapshot).map(|it| it.to_f64())),
        [
            Ok(Some(144_884.0)),
            Err(Missing::Unsupported),
            Err(Missing::NotRequested)
        ]
    );
    assert_eq!(
        (power.unit(), power.is_counter()),
        (SeriesUnit::Milliwatts, false)
    );
}

#[test]
fn a_metric_with_an_interval_repeats_its_last_value_in_between() {
    let (sim, gpu) = machine();
    let builder = Sampler::builder(Metrics::POWER | Metrics::UTILIZATION).deadline(None);
    let mut sampler = builder
        .interval(Metrics::POWER, Duration::MAX)
        .devices([gpu]);
    let powers = [(); 3].map(|()| sampler.poll()[0].power);
    assert!(powers[0].is_ok() && powers == [powers[0]; 3]);
    let calls = ["nvmlDeviceGetPowerUsage", "nvmlDeviceGetUtilizationRates"];
    assert_eq!(calls.map(|name| sim.calls(name).unwrap()), [1, 3]);
}
