//! The snapshot sampler, on healthy GPUs and on faulty ones.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use nvkit_sim::NvmlSim;
use nvml::snapshot::{Metrics, Missing, Reading, Sampler, Snapshot};
use nvml::*;
use serde_json::json;

use crate::{machine, set};

/// No test depends on a healthy device being fast.
const LONG: Duration = Duration::from_secs(600);
const BRIEF: Duration = Duration::from_millis(30);

fn sampler_of(nvml: &Nvml, metrics: Metrics) -> Sampler {
    let builder = Sampler::builder(metrics).deadline(LONG);
    builder.settings_interval(LONG).all_gpus(nvml).unwrap()
}

/// Polls until the device at `index` has answered.
fn answered(sampler: &mut Sampler, index: usize) -> Snapshot {
    loop {
        match sampler.poll().remove(index) {
            Snapshot {
                status: Err(Missing::Hung),
                ..
            } => thread::sleep(BRIEF),
            snapshot => return snapshot,
        }
    }
}

#[test]
fn each_field_holds_its_own_reading() {
    use Clock::*;
    // An invented value is often impossible, so each field needs only one seed that suits it.
    let mut compared = BTreeMap::<_, bool>::new();
    for seed in 0..12 {
        let (sim, gpu) = machine();
        set(&sim, "nvmlDeviceGetMaxPcieLinkGeneration", json!(7));
        set(&sim, "nvmlDeviceGetNumFans", json!(2));
        set(&sim, "nvmlDeviceGetFanSpeed_v2(0)", json!(30));
        set(&sim, "nvmlDeviceGetFanSpeed_v2(1)", json!(150));
        let processes = |pid| json!([{ "pid": pid, "usedGpuMemory": 5 }]);
        set(&sim, "nvmlDeviceGetComputeRunningProcesses", processes(1));
        set(&sim, "nvmlDeviceGetGraphicsRunningProcesses", processes(2));
        sim.invent_answers(seed);
        let builder = Sampler::builder(Metrics::all()).average_window(Duration::MAX);
        let s = builder
            .deadline(LONG)
            .devices([gpu.clone()])
            .poll()
            .remove(0);
        macro_rules! same {
            ($($field:ident $method:ident($($argument:expr),*))*) => {
                $(
                    let is_possible = s.$field != Err(Missing::Impossible);
                    *compared.entry(stringify!($field)).or_default() |= is_possible;
                    if is_possible {
                        assert_eq!(s.$field, Ok(gpu.$method($($argument),*).unwrap()));
                    }
                )*
            };
        }
        same! {
            name name() uuid uuid() serial serial() brand brand() board_id board_id()
            minor_number minor_number() vbios_version vbios_version() pci_info pci_info()
            max_pcie_link_gen max_pcie_link_gen() max_pcie_link_width max_pcie_link_width()
            shutdown_temperature temperature_threshold(TemperatureThreshold::Shutdown)
            slowdown_temperature temperature_threshold(TemperatureThreshold::Slowdown)
            utilization utilization_rates() memory memory_info() power power_usage()
            encoder_utilization encoder_utilization() decoder_utilization decoder_utilization()
            enforced_power_limit enforced_power_limit() memory_temperature memory_temperature()
            temperature temperature(TemperatureSensor::Gpu) performance_state performance_state()
            graphics_clock clock_info(Graphics) sm_clock clock_info(Sm)
            memory_clock clock_info(Memory) video_clock clock_info(Video)
            throttle_reasons current_throttle_reasons()
            corrected_ecc_errors total_ecc_errors(MemoryError::Corrected, EccCounter::Volatile)
            uncorrected_ecc_errors total_ecc_errors(MemoryError::Uncorrected, EccCounter::Volatile)
            pcie_link_gen current_pcie_link_gen() pcie_link_width current_pcie_link_width()
            compute_processes running_compute_processes()
            graphics_processes running_graphics_processes()
            compute_mode compute_mode() power_management_limit power_management_limit()
            is_display_connected is_display_connected() is_display_active is_display_active()
            applications_graphics_clock applications_clock(Graphics)
            applications_memory_clock applications_clock(Memory) bar1_memory bar1_memory_info()
        }
        assert_eq!(
            s.fan_speeds.unwrap(),
            [0, 1].map(|fan| gpu.fan_speed(fan).unwrap())
        );
        let means = (
            gpu.average_power_usage(Duration::MAX).unwrap(),
            gpu.average_gpu_utilization(Duration::MAX).unwrap(),
        );
        assert!(s.average_power.ok() == means.0 || s.average_power == Err(Missing::Impossible));
        assert_eq!(s.average_utilization.ok(), means.1.filter(|it| it.0 <= 100));
        assert!(s.energy.unwrap() <= gpu.total_energy_consumption().unwrap());
    }
    compared.retain(|_, was_compared: &mut bool| !*was_compared);
    assert_eq!(compared, BTreeMap::new());
}

#[test]
fn the_driver_is_asked_only_for_what_is_picked_or_bounds_it_and_for_constants_once() {
    let sim = NvmlSim::new().unwrap();
    let metrics = Metrics::NAME | Metrics::POWER | Metrics::FAN_SPEEDS | Metrics::COMPUTE_MODE;
    let mut sampler = sampler_of(&sim.init().unwrap(), metrics);
    let last = (0..5).map(|_| sampler.poll().remove(0)).last().unwrap();
    assert_eq!(
        (last.fan_speeds, last.uuid),
        (Err(Missing::Unsupported), Err(Missing::NotRequested))
    );

    let calls = NvmlSim::functions().map(|name| (&name[4..], sim.calls(name).unwrap()));
    let mut calls = Vec::from_iter(calls.filter(|&(_, count)| count > 0));
    calls.sort();
    let once = |name| (name, 1);
    let mut expected = Vec::from(
        [
            "DeviceGetComputeMode",
            "DeviceGetCount_v2",
            "DeviceGetEnforcedPowerLimit",
            "DeviceGetFanSpeed",
            "DeviceGetFanSpeed_v2",
            "DeviceGetHandleByIndex_v2",
            "DeviceGetName",
            "DeviceGetNumFans",
            "DeviceGetPowerManagementLimitConstraints",
            "Init_v2",
        ]
        .map(once),
    );
    expected.insert(9, ("DeviceGetPowerUsage", 5));
    assert_eq!(calls, expected);
}

#[test]
fn slow_reads_are_opt_in_and_settings_are_read_again_when_due() {
    assert!(!Metrics::default().intersects(Metrics::SLOW | Metrics::SETTINGS | Metrics::AVERAGES));
    let (_sim, gpu) = machine();
    let builder = Sampler::builder(Metrics::SETTINGS).settings_interval(Duration::ZERO);
    let mut sampler = builder.deadline(None).devices([gpu.clone()]);
    sampler.poll();
    gpu.control()
        .set_power_management_limit(Milliwatts(300_000))
        .unwrap();
    assert_eq!(
        sampler.poll()[0].power_management_limit,
        Ok(Milliwatts(300_000))
    );
}

#[test]
fn one_fault_hides_nothing_else() {
    let sim = NvmlSim::with_gpus(4).unwrap();
    let [lost, bare, parent] = [0, 1, 2].map(|index| sim.gpu(index).unwrap());
    lost.lose();
    bare.set("nvmlDeviceGetMemoryInfo_v2", json!({ "total": u64::MAX }))
        .unwrap();
    parent.split(&["7g.80gb"]).unwrap();
    parent
        .set("nvmlDeviceGetMemoryInfo_v2", json!({ "error": 4 }))
        .unwrap();
    parent
        .set("nvmlDeviceGetName", json!({ "error": 999 }))
        .unwrap();
    let mut sampler = sampler_of(&sim.init().unwrap(), Metrics::default());
    let [lost, bare, split, healthy] = &sampler.poll()[..] else {
        panic!()
    };

    assert_eq!(
        (&lost.status, &lost.power),
        (&Err(Missing::Lost), &Err(Missing::Lost))
    );
    assert_eq!(lost.energy, Err(Missing::NotRequested));
    assert_eq!(bare.memory, Err(Missing::Unsupported));
    assert_eq!(
        (&split.memory, &split.utilization),
        (&Err(Missing::Denied), &Err(Missing::Unsupported))
    );
    assert!(
        split
            .name
            .clone()
            .unwrap_err()
            .to_string()
            .starts_with("nvmlDeviceGetName failed")
    );
    for (index, snapshot) in [(1, bare), (2, split), (3, healthy)] {
        assert_eq!((snapshot.index, &snapshot.status), (index, &Ok(())));
        assert_eq!(snapshot.power, Ok(Milliwatts(144_884)));
    }

    // A constant that failed is not given up on.
    parent.set("nvmlDeviceGetName", "back").unwrap();
    assert_eq!(sampler.poll()[2].name.as_deref(), Ok("back"));
}

#[test]
fn a_gpu_that_is_lost_keeps_its_name_shows_no_stale_reading_and_comes_back() {
    let (sim, gpu) = machine();
    for deadline in [None, Some(LONG)] {
        let builder = Sampler::builder(Metrics::all()).deadline(deadline);
        let by_index = builder.clone().all_gpus(gpu.nvml()).unwrap();
        for mut sampler in [by_index, builder.devices([gpu.clone()])] {
            let healthy = sampler.poll().remove(0);
            sim.gpu(0).unwrap().lose();
            for lost in [sampler.poll().remove(0), sampler.poll().remove(0)] {
                assert_eq!(
                    (&lost.status, &lost.uuid),
                    (&Err(Missing::Lost), &healthy.uuid)
                );
                assert_eq!(lost.power_management_limit, Err(Missing::Lost));
                assert_eq!(lost.pcie_rates, Err(Missing::Lost));
            }
            sim.gpu(0).unwrap().recover();
            let back = sampler.poll().remove(0);
            assert_eq!((back.status, back.power), (Ok(()), healthy.power));
            assert_eq!(back.power_management_limit, healthy.power_management_limit);
        }
    }
    assert_eq!(sim.allocations(), 0);
}

#[test]
fn a_hung_gpu_costs_one_stuck_call_however_often_it_is_polled() {
    let sim = NvmlSim::with_gpus(2).unwrap();
    let nvml = sim.init().unwrap();
    let start = || {
        let builder = Sampler::builder(Metrics::UUID | Metrics::ENERGY).deadline(BRIEF);
        builder.devices([nvml.device_by_index(0).unwrap()])
    };
    let calls = || sim.calls("nvmlDeviceGetTotalEnergyConsumption").unwrap();
    let mut sampler = start();
    let uuid = answered(&mut sampler, 0).uuid;

    let (before, hang) = (calls(), sim.gpu(0).unwrap().hang());
    while calls() == before {
        sampler.poll();
    }
    for _ in 0..100 {
        let hung = sampler.poll().remove(0);
        assert_eq!(
            (hung.status, hung.energy),
            (Err(Missing::Hung), Err(Missing::Hung))
        );
        assert_eq!(hung.uuid, uuid);
    }
    // Nor do new samplers add to it.
    for _ in 0..10 {
        drop(sampler);
        sampler = start();
        assert_eq!(sampler.poll()[0].status, Err(Missing::Hung));
    }
    assert_eq!(
        (calls(), sim.calls("nvmlDeviceGetUUID").unwrap()),
        (before + 1, 1)
    );

    drop(hang);
    assert!(answered(&mut sampler, 0).energy.is_ok());
}

#[test]
fn a_hung_gpu_holds_up_no_other_and_its_late_answer_is_not_shown() {
    let sim = NvmlSim::with_gpus(3).unwrap();
    let hang = sim
        .gpu(0)
        .unwrap()
        .hang_in("nvmlDeviceGetTemperatureV")
        .unwrap();
    let builder = Sampler::builder(Metrics::POWER | Metrics::TEMPERATURE).deadline(BRIEF);
    let mut sampler = builder.all_gpus(&sim.init().unwrap()).unwrap();
    assert!(
        [1, 2]
            .iter()
            .all(|&index| answered(&mut sampler, index).temperature.is_ok())
    );
    assert_eq!(sampler.poll()[0].power, Err(Missing::Hung));

    sim.gpu(0)
        .unwrap()
        .set("nvmlDeviceGetPowerUsage", 1)
        .unwrap();
    drop(hang);
    assert_eq!(answered(&mut sampler, 0).power, Ok(Milliwatts(1)));
}

#[test]
fn dropping_a_sampler_ends_its_threads_and_frees_what_they_hold() {
    let sim = NvmlSim::with_gpus(2).unwrap();
    let mut sampler = sampler_of(&sim.init().unwrap(), Metrics::default());
    sampler.poll();
    assert_eq!((sim.sessions(), sim.allocations()), (1, 4));
    drop(sampler);
    assert_eq!((sim.sessions(), sim.allocations()), (0, 0));
}

#[test]
fn a_snapshot_survives_serialising_and_leaves_out_what_was_not_asked() {
    let (sim, gpu) = machine();
    set(&sim, "nvmlDeviceGetBrand", json!(77));
    set(&sim, "nvmlDeviceGetSerial", json!({ "error": 999 }));
    let mut snapshot = sampler_of(gpu.nvml(), Metrics::default()).poll().remove(0);
    let json = serde_json::to_value(&snapshot).unwrap();
    let failed = json!({ "function": "nvmlDeviceGetSerial", "status": 999 });
    assert_eq!(json["serial"]["Err"]["Failed"], failed);
    assert_eq!(json["power"], json!({ "Ok": 144_884 }));
    assert_eq!(json["fan_speeds"], json!({ "Err": "Unsupported" }));
    assert_eq!(json.get("energy"), None);

    let back: Snapshot = serde_json::from_value(json).unwrap();
    assert!(matches!(back.serial, Err(Missing::Failed { status, .. }) if u32::from(status) == 999));
    snapshot.serial.clone_from(&back.serial);
    assert_eq!(back, snapshot);
}

#[test]
fn an_extra_reading_keeps_state_for_each_device_until_that_is_lost() {
    for deadline in [Some(LONG), None] {
        let sim = NvmlSim::with_gpus(3).unwrap();
        let builder = Sampler::builder(Metrics::empty()).deadline(deadline);
        let builder = builder.extra(|gpu| {
            let mut polls = 0;
            move |snapshot| {
                assert_eq!(snapshot.status, Ok(()));
                polls += 1;
                Ok((gpu.minor_number()?, polls))
            }
        });
        let mut sampler = builder.gpus(&sim.init().unwrap(), [2, 0]);
        let mut poll = || {
            let polled = sampler.poll_with_extra().into_iter();
            Vec::from_iter(polled.map(|(gpu, extra)| (gpu.index, gpu.status, extra)))
        };
        let up = |index, polls| (index, Ok(()), Ok((index, polls)));
        assert_eq!(poll(), [up(2, 1), up(0, 1)]);
        sim.gpu(2).unwrap().lose();
        let lost = (2, Err(Missing::Lost), Err(Missing::Lost));
        assert_eq!(poll(), [lost, up(0, 2)]);
        sim.gpu(2).unwrap().recover();
        assert_eq!(poll(), [up(2, 1), up(0, 3)]);
    }
}

#[test]
fn an_extra_reading_is_under_the_deadline_and_its_panic_stays_on_its_thread() {
    let sim = NvmlSim::new().unwrap();
    let nvml = sim.init().unwrap();
    let builder = Sampler::builder(Metrics::empty());
    let gpu = sim.gpu(0).unwrap();
    let hang = gpu.hang_in("nvmlDeviceGetSerial").unwrap();
    let stuck = builder.clone().extra(|gpu| move |_| Ok(gpu.serial()?));
    let mut sampler = stuck.deadline(BRIEF).gpus(&nvml, [0]);
    assert_eq!(sampler.poll_with_extra()[0].1, Err(Missing::Hung));
    drop(hang);
    while sampler.poll_with_extra()[0].1.is_err() {
        thread::sleep(BRIEF);
    }

    let gpu = nvml.device_by_index(0).unwrap();
    let broken = builder.extra(|_| |_| -> Reading<()> { panic!("on purpose") });
    let polled = broken.deadline(LONG).devices([gpu]).poll_with_extra();
    assert_eq!(polled[0].1, Err(Missing::NoThread));
}
