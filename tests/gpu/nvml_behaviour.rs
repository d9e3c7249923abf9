//! What we build on NVML's answers, against a load that is known and against CUDA itself.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use cudarc::driver::{CudaContext, result};
use nvkit_tests::read_only;
use nvkit_tests::workload::Workload;
use nvml::events::EventTypes;
use nvml::gpm::GpmMetric;
use nvml::snapshot::{Metrics, Missing, Sampler};
use nvml::{Device, PcieUtilCounter, Sampling, Status};

const SECOND: Duration = Duration::from_secs(1);

fn gpu() -> Device {
    read_only::nvml().unwrap().device_by_index(0).unwrap()
}

/// Runs `test` once the load shows in the driver's averages.
fn under_load(test: impl FnOnce()) {
    let settled = || {
        sleep(2 * SECOND);
        test();
    };
    Workload::new().unwrap().busy(settled).unwrap();
}

#[track_caller]
fn assert_near(what: &str, value: f64, expected: f64, tolerance: f64) {
    println!("{what}: {value:.1}, against {expected:.1}");
    assert!((value / expected - 1.0).abs() <= tolerance, "{what}");
}

#[test]
#[ignore = "needs a GPU"]
fn a_device_is_found_again_and_outlives_its_nvml() {
    // The other tests start NVML through the function that this one hides.
    let nvml = read_only::nvml_without(&["nvmlInit_v2"]).unwrap();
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
    let gpu = gpu();
    let read = |since| gpu.samples(Sampling::GpuUtilization, since).unwrap();
    let mut followed = vec![*read(None).last().unwrap()];
    for _ in 0..100 {
        followed.extend(read(followed.last().map(|sample| sample.timestamp)));
        sleep(Duration::from_millis(10));
    }
    let span = followed[0].timestamp - Duration::from_millis(2)
        ..followed[followed.len() - 1].timestamp + Duration::from_millis(2);
    let all = read(None)
        .into_iter()
        .filter(|sample| span.contains(&sample.timestamp));
    assert!(followed.len() > 2);
    assert_eq!(followed.len(), all.count());
    assert_eq!(read(Some(SystemTime::now() + 3600 * SECOND)), []);
}

#[test]
#[ignore = "needs a GPU"]
fn the_averages_and_the_energy_meter_agree_with_a_steady_load() {
    let gpu = gpu();
    under_load(|| {
        let meter = gpu.energy_meter().unwrap();
        sleep(2 * SECOND);
        let energy = meter.read().unwrap();
        let watts = gpu.power_usage().unwrap().watts();
        let average = gpu.average_power_usage(2 * SECOND).unwrap().unwrap();
        assert_near("average watts", average.watts(), watts, 0.05);
        assert_near("metered watts", energy.mean_watts().unwrap(), watts, 0.1);
        let busy = gpu.average_gpu_utilization(2 * SECOND).unwrap().unwrap();
        assert_near("average utilisation", busy.0.into(), 100.0, 0.05);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn pcie_rates_agree_with_the_blocking_call_by_gpm_and_by_counters_that_wrap() {
    let blocking = |gpu: &Device| {
        let rates = (0..25).map(|_| gpu.pcie_throughput(PcieUtilCounter::Receive).unwrap());
        rates.map(|rate| f64::from(rate.0) / 1e3).sum::<f64>() / 25.0
    };
    under_load(|| {
        for hidden in [&[][..], &["nvmlGpmQueryDeviceSupport"]] {
            let nvml = read_only::nvml_without(hidden).unwrap();
            let expected = blocking(&nvml.device_by_index(0).unwrap());
            assert!(expected > 5000.0, "the load is only {expected} MB/s");
            // The longer pause is several turns of a counter.
            for pause in [30, 400].map(Duration::from_millis) {
                let mut sampler = Sampler::new(&nvml, Metrics::PCIE_RATES).unwrap();
                assert_eq!(sampler.poll()[0].pcie_rates, Err(Missing::Pending));
                let polls = (0..8).map(|_| {
                    sleep(pause);
                    sampler.poll().remove(0).pcie_rates
                });
                let rates: Vec<_> = polls.flatten().collect();
                assert!(rates.len() >= 4, "{rates:?}");
                for rates in rates {
                    let what = format!("MB/s without {hidden:?}, over {:?}", rates.interval);
                    assert_near(&what, rates.received as f64 / 1e6, expected, 0.15);
                    assert!(rates.sent < rates.received / 4, "{rates:?}");
                }
            }
        }
    });
}

#[test]
#[ignore = "needs a GPU with GPM"]
fn gpm_tells_a_busy_gpu_from_an_idle_one_and_answers_for_every_metric() {
    let gpu = gpu();
    let graphics = || {
        let report = gpu.gpm_sampler(GpmMetric::KNOWN).unwrap().sample().unwrap();
        assert_eq!(report.readings.len(), GpmMetric::KNOWN.len());
        report.get(GpmMetric::GRAPHICS_UTIL).unwrap().unwrap()
    };
    sleep(SECOND);
    assert!(graphics() < 5.0);
    // Each first report, since one of a single refresh would be all zeros.
    under_load(|| (0..10).for_each(|_| assert_near("busy", graphics(), 100.0, 0.1)));
}

#[test]
#[ignore = "needs a GPU"]
fn a_snapshot_of_everything_has_a_value_or_is_unsupported_in_each_field() {
    let mut sampler = Sampler::new(&read_only::nvml().unwrap(), Metrics::all()).unwrap();
    under_load(|| {
        sampler.poll();
        sleep(SECOND / 4);
        let snapshot = sampler.poll().remove(0);
        let json = serde_json::to_value(&snapshot).unwrap();
        println!("{json}");
        for (name, field) in json.as_object().unwrap() {
            assert!(
                field.get("Err").is_none_or(|why| why == "Unsupported"),
                "{name}"
            );
        }
        assert_eq!(snapshot.compute_processes.unwrap().len(), 1);
        assert!(snapshot.utilization.unwrap().gpu.0 > 90);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn waiting_for_an_event_that_does_not_come_takes_the_timeout() {
    let gpu = gpu();
    let mut set = gpu.nvml().create_event_set().unwrap();
    set.register(&gpu, EventTypes::CRITICAL_XID_ERROR).unwrap();
    let start = Instant::now();
    assert!(set.wait(SECOND / 5).unwrap().is_none());
    assert!(start.elapsed() >= SECOND / 5);
}

/// CUDA reads its variables once, so each value gets a process.
#[test]
#[ignore = "needs a GPU"]
fn cuda_ordinals_are_those_of_cuda() {
    const CHILD: &str = "NVKIT_TEST_IS_CHILD";
    if std::env::var_os(CHILD).is_some() {
        let count = result::init()
            .and_then(|()| result::device::get_count())
            .unwrap_or(0);
        let nvml = read_only::nvml().unwrap();
        for ordinal in 0..count as u32 {
            let uuid = CudaContext::new(ordinal as usize).unwrap().uuid().unwrap();
            let theirs = nvml.device_by_uuid_bytes(uuid.bytes.map(|byte| byte as u8));
            assert_eq!(nvml.device_by_cuda_ordinal(ordinal), theirs);
        }
        let beyond = nvml.device_by_cuda_ordinal(count as u32);
        return assert!(matches!(beyond, Err(nvml::Error::Ordinal(_))), "{beyond:?}");
    }
    let uuid = gpu().uuid().unwrap();
    let (upper, twice) = (uuid.to_uppercase(), format!("{uuid},{uuid}"));
    let numbers = [
        "", "0", " 0", "0a", "+0", "-1", "99", "0,0", "0,99", "99,0", "0,x", "none",
    ];
    let uuids = [
        &uuid,
        &uuid[..9],
        &upper,
        &twice,
        "GPU-",
        "GPU-none",
        "MIG-none",
    ];
    let differs = |value: &&str| {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["--ignored", "--exact", "cuda_ordinals_are_those_of_cuda"]);
        child.env(CHILD, "1").env("CUDA_VISIBLE_DEVICES", value);
        !String::from_utf8_lossy(&child.output().unwrap().stdout).contains(" 1 passed")
    };
    let different: Vec<_> = numbers.into_iter().chain(uuids).filter(differs).collect();
    assert!(different.is_empty(), "{different:?}");
}
