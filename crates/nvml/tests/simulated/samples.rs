//! Samples and their averages.

use std::time::{Duration, SystemTime};

use nvkit_sim::NvmlSim;
use nvml::{Error, Milliwatts, Percent, Sampling, Status, Value};
use serde_json::json;

use crate::{machine, set};

const HOUR: Duration = Duration::from_secs(3600);

/// Scripts samples that are one hour apart, the last of them half an hour old.
fn script(sim: &NvmlSim, sampling: Sampling, value_type: u32, bits: &[u64]) {
    let ages = (0..bits.len() as u32)
        .rev()
        .map(|n| (HOUR * n + HOUR / 2).as_micros() as u64);
    let sample = |(age, bits)| json!({ "timeStamp": age, "sampleValue": bits });
    let answer = json!([value_type, Vec::from_iter(ages.zip(bits).map(sample))]);
    set(
        sim,
        &format!("nvmlDeviceGetSamples({})", u32::from(sampling)),
        answer,
    );
}

#[test]
fn the_recorded_power_is_plausible() {
    let (_sim, gpu) = machine();
    let mean = gpu
        .average_power_usage(Duration::from_secs(2))
        .unwrap()
        .unwrap();
    assert!(
        (Milliwatts(50_000)..gpu.enforced_power_limit().unwrap()).contains(&mean),
        "{mean}"
    );
}

#[test]
fn an_average_covers_its_window_and_is_rounded() {
    let (sim, gpu) = machine();
    script(&sim, Sampling::Power, 1, &[900, 100, 203]);
    script(&sim, Sampling::GpuUtilization, 1, &[100, 0, 0]);
    assert_eq!(gpu.average_power_usage(HOUR), Ok(Some(Milliwatts(203))));
    assert_eq!(gpu.average_power_usage(HOUR * 2), Ok(Some(Milliwatts(152))));
    assert_eq!(
        gpu.average_power_usage(Duration::MAX),
        Ok(Some(Milliwatts(401)))
    );
    assert_eq!(gpu.average_gpu_utilization(HOUR * 2), Ok(Some(Percent(0))));
    assert_eq!(gpu.average_gpu_utilization(HOUR * 3), Ok(Some(Percent(33))));
}

#[test]
fn no_samples_is_an_empty_list_and_no_average() {
    let (sim, gpu) = machine();
    script(&sim, Sampling::Power, 1, &[5]);
    assert_eq!(gpu.average_power_usage(Duration::ZERO), Ok(None));
    assert_eq!(
        gpu.samples(Sampling::Power, SystemTime::now() + HOUR),
        Ok(vec![])
    );

    sim.fail("nvmlDeviceGetSamples", Status::NotSupported)
        .unwrap();
    assert!(gpu.average_power_usage(HOUR).unwrap_err().is_unsupported());
}

#[test]
fn a_long_buffer_is_read_whole_and_its_sum_does_not_overflow() {
    let (sim, gpu) = machine();
    script(&sim, Sampling::Power, 1, &[u32::MAX.into(); 1000]);
    assert_eq!(gpu.samples(Sampling::Power, None).unwrap().len(), 1000);
    assert_eq!(
        gpu.average_power_usage(Duration::MAX),
        Ok(Some(Milliwatts(u32::MAX)))
    );
}

#[test]
fn following_from_a_timestamp_gives_only_later_samples() {
    let (sim, gpu) = machine();
    script(&sim, Sampling::Power, 1, &[1, 2, 3]);
    let all = gpu.samples(Sampling::Power, None).unwrap();
    assert_eq!(
        all[1].timestamp.duration_since(all[0].timestamp).unwrap(),
        HOUR
    );
    // A real driver's timestamps move this much between calls.
    for jitter in [Duration::ZERO, Duration::from_micros(100)] {
        let later = gpu.samples(Sampling::Power, all[0].timestamp - jitter);
        assert_eq!(later.unwrap(), all[1..]);
    }
}

#[test]
fn each_value_type_is_read_at_its_own_width() {
    let (sim, gpu) = machine();
    let garbage = 0xdead_beef_0000_0000;
    for (value_type, bits, value, mean) in [
        (0, 70.4f64.to_bits(), Value::Float(70.4), Some(70)),
        (1, garbage | 70, Value::Unsigned(70), Some(70)),
        (2, 70, Value::Unsigned(70), Some(70)),
        (3, 70, Value::Unsigned(70), Some(70)),
        (4, 70, Value::Signed(70), Some(70)),
        (5, garbage | 70, Value::Signed(70), Some(70)),
        (6, garbage | 0xffff_0046, Value::Unsigned(70), Some(70)),
        // These are samples, but their mean is no number of milliwatts.
        (
            0,
            f64::INFINITY.to_bits(),
            Value::Float(f64::INFINITY),
            None,
        ),
        (3, u64::MAX, Value::Unsigned(u64::MAX), None),
        (4, u64::MAX, Value::Signed(-1), None),
        (5, 0xffff_fffe, Value::Signed(-2), None),
    ] {
        script(&sim, Sampling::Power, value_type, &[bits; 2]);
        assert_eq!(gpu.samples(Sampling::Power, None).unwrap()[0].value, value);
        match gpu.average_power_usage(Duration::MAX) {
            Err(Error::BadAnswer { .. }) => assert_eq!(mean, None),
            average => assert_eq!(average.unwrap().unwrap().0, mean.unwrap()),
        }
    }
}

#[test]
fn an_unknown_value_type_is_kept_but_not_averaged() {
    let (sim, gpu) = machine();
    script(&sim, Sampling::Power, 42, &[7]);
    let value = gpu.samples(Sampling::Power, None).unwrap()[0].value;
    assert!(matches!(
        value,
        Value::Unrecognized {
            value_type: 42,
            bits: 7,
            ..
        }
    ));
    let error = gpu.average_power_usage(Duration::MAX).unwrap_err();
    assert!(error.to_string().contains("unrecognized type"), "{error}");
}
