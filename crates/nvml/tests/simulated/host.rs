//! A machine that changes under a monitor: GPUs that come, go, are renumbered, and sleep.

use std::time::Duration;

use nvkit_sim::{NvmlSim, Preset};
use nvkit_tests::wait::{TIMEOUT, until};
use nvml::events::Xid;
use nvml::snapshot::{Metrics, Missing, Monitor, Reading, Sampler};
use nvml::{Error, Nvml, PciAddress};
use serde_json::json;

use crate::monitor::xid_counts;

const OK: Reading<()> = Ok(());
const LOST: Reading<()> = Err(Missing::Lost);
const ASLEEP: Reading<()> = Err(Missing::Asleep);

fn start(sim: &NvmlSim, init: fn(&NvmlSim) -> nvml::Result<Nvml>, deadline: Duration) -> Monitor {
    let (builder, sim) = (Sampler::builder(Metrics::POWER), sim.clone());
    let builder = builder
        .deadline(deadline)
        .monitor(Duration::from_millis(20));
    builder.count_xids(true).start(move || init(&sim)).unwrap()
}

/// Each is an index, the last digit of a UUID, and a status.
#[track_caller]
fn await_gpus(monitor: &Monitor, expected: &[(u32, char, Reading<()>)]) {
    until("the GPUs", || {
        let latest = monitor.latest();
        let gpus = latest.gpus.iter().map(|it| &it.snapshot).map(|it| {
            let digit = it.uuid.iter().find_map(|uuid| uuid.chars().last());
            (it.index, digit.unwrap_or('?'), it.status)
        });
        gpus.eq(expected.iter().copied())
    });
}

#[test]
fn gpus_are_followed_by_identity_as_they_come_go_and_are_renumbered() {
    let sim = NvmlSim::new().unwrap();
    let monitor = start(&sim, NvmlSim::init, Duration::from_secs(1));
    await_gpus(&monitor, &[(0, '0', OK)]);
    let second = sim.add_gpu().unwrap();
    second.set("nvmlDeviceGetPowerUsage", 7).unwrap();
    await_gpus(&monitor, &[(0, '0', OK), (1, '1', OK)]);
    second.raise_xid(13);
    until("the error", || {
        monitor.latest().gpus[1].xids.latest.is_some()
    });

    sim.list_gpus(&[1, 0]).unwrap();
    await_gpus(&monitor, &[(0, '1', OK), (1, '0', OK)]);
    second.raise_xid(13);
    let counts = |gpu| xid_counts(&monitor, gpu);
    until("the second error", || counts(0) == [(Xid(13), 2)]);
    assert_eq!(counts(1), []);
    until("its own power", || {
        monitor.latest().gpus[0].snapshot.power == Ok(nvml::Milliwatts(7))
    });

    sim.list_gpus(&[0]).unwrap();
    await_gpus(&monitor, &[(0, '0', OK), (0, '1', LOST)]);
    assert_eq!(monitor.latest().gpu_count, Some(1));
    sim.list_gpus(&[0, 1]).unwrap();
    await_gpus(&monitor, &[(0, '0', OK), (1, '1', OK)]);
    assert_eq!(sim.calls("nvmlInit_v2").unwrap(), 1);
}

#[test]
fn a_gpu_that_only_moves_is_never_shown_as_down() {
    let sim = NvmlSim::with_gpus(3).unwrap();
    sim.list_gpus(&[0, 1]).unwrap();
    let monitor = start(&sim, NvmlSim::init, TIMEOUT);
    for order in [&[0, 1][..], &[2, 0, 1], &[1, 2, 0]] {
        sim.list_gpus(order).unwrap();
        until("the new order", || {
            let latest = monitor.latest();
            assert!(latest.gpus.iter().all(|it| it.snapshot.status.is_ok()));
            let digit = |uuid: &str| uuid.chars().last()?.to_digit(10);
            let gpus = latest
                .gpus
                .iter()
                .map(|it| digit(it.snapshot.uuid.as_ref().ok()?));
            gpus.eq(order.iter().copied().map(Some))
        });
    }
}

#[test]
fn nvml_is_started_again_for_a_gpu_that_only_the_kernel_lists() {
    let sim = NvmlSim::with_gpus(2).unwrap();
    sim.list_gpus(&[0]).unwrap();
    let init = |sim: &NvmlSim| {
        if sim.calls("nvmlShutdown").unwrap() > 0 {
            sim.list_gpus(&[0, 1]).unwrap();
        }
        sim.init()
    };
    let monitor = start(&sim, init, TIMEOUT);
    await_gpus(&monitor, &[(0, '0', OK)]);
    sim.set_file("/proc/driver/nvidia/gpus/0001:00:06.0/power", "");
    await_gpus(&monitor, &[(0, '0', OK), (1, '1', OK)]);
}

#[test]
fn a_gpu_that_is_asleep_is_not_woken_and_is_read_once_something_else_wakes_it() {
    let sim = NvmlSim::preset(Preset::Laptop).unwrap();
    let gpu = sim.gpu(0).unwrap();
    gpu.set("nvmlDeviceGetUtilizationRates", json!({ "gpu": 50 }))
        .unwrap();
    assert!(matches!(
        sim.init_if_awake(),
        Err(Error::Asleep { gpu_count: 1, .. })
    ));
    let monitor = start(&sim, NvmlSim::init_if_awake, TIMEOUT);
    await_gpus(&monitor, &[(0, '?', ASLEEP)]);
    assert_eq!(
        (gpu.is_suspended(), sim.calls("nvmlInit_v2").unwrap()),
        (true, 0)
    );
    gpu.resume();
    await_gpus(&monitor, &[(0, '0', OK)]);
}

#[test]
fn an_idle_gpu_is_left_alone_with_nvml_shut_down_so_that_it_can_fall_asleep() {
    let sim = NvmlSim::preset(Preset::Laptop).unwrap();
    let (monitor, gpu) = (start(&sim, NvmlSim::init, TIMEOUT), sim.gpu(0).unwrap());
    await_gpus(&monitor, &[(0, '0', OK)]);
    until("the shutdown", || monitor.latest().driver.is_none());
    gpu.suspend();
    await_gpus(&monitor, &[(0, '0', ASLEEP)]);
    let earlier = monitor.latest();
    until("another look", || {
        !std::sync::Arc::ptr_eq(&earlier, &monitor.latest())
    });
    assert_eq!((gpu.is_suspended(), sim.sessions()), (true, 0));
    gpu.resume();
    await_gpus(&monitor, &[(0, '0', OK)]);
}

#[test]
fn a_sampler_that_lets_gpus_sleep_reads_only_those_that_are_awake() {
    let sim = NvmlSim::with_gpus(2).unwrap();
    let (nvml, gpu) = (sim.init().unwrap(), sim.gpu(1).unwrap());
    gpu.suspend();
    let builder = Sampler::builder(Metrics::all()).deadline(None);
    let statuses =
        |sampler: &mut Sampler| Vec::from_iter(sampler.poll().iter().map(|it| it.status));
    let mut gentle = builder.clone().let_sleep(true).all_gpus(&nvml).unwrap();
    assert_eq!(
        (statuses(&mut gentle), gpu.is_suspended()),
        (vec![OK, ASLEEP], true)
    );
    assert_eq!(statuses(&mut builder.all_gpus(&nvml).unwrap()), [OK; 2]);
    assert_eq!(statuses(&mut gentle), [OK; 2]);
    gpu.suspend();
    assert_eq!(
        (statuses(&mut gentle), gpu.is_suspended()),
        (vec![OK, ASLEEP], true)
    );
}

#[test]
fn only_nvidias_own_gpus_count_on_the_bus() {
    let sim = NvmlSim::new().unwrap();
    for (address, vendor, class, driver, status) in [
        ("0000:00:02.0", "0x8086", "0x030000", "i915", "active"),
        ("0000:01:00.0", "0x10de", "0x030200", "nvidia", "suspending"),
        (
            "0000:01:00.1",
            "0x10de",
            "0x040300",
            "snd_hda_intel",
            "active",
        ),
        (
            "0000:02:00.0",
            "0x10de",
            "0x068000",
            "nvidia-nvswitch",
            "active",
        ),
        ("0000:03:00.0", "0x10de", "0x030000", "vfio-pci", "active"),
    ] {
        let files = ["vendor", "class", "driver", "power/runtime_status"];
        for (file, text) in files.into_iter().zip([vendor, class, driver, status]) {
            sim.set_file(&format!("/sys/bus/pci/devices/{address}/{file}"), text);
        }
    }
    let [gpu] = &sim.host_files().gpus()[..] else {
        panic!()
    };
    assert_eq!(Ok(gpu.address()), "1:0".parse::<PciAddress>());
    assert!(gpu.is_asleep() && !gpu.can_sleep() && sim.init_if_awake().is_err());

    sim.set_file("/sys/bus/pci/devices/0000:01:00.0/power/control", "auto\n");
    sim.set_file(
        "/sys/bus/pci/devices/0000:01:00.0/power/runtime_suspended_time",
        "9\n",
    );
    for (words, can_sleep) in [
        ("?", true),
        ("Disabled by default", false),
        ("Enabled (fine-grained)", true),
    ] {
        let text = format!("Runtime D3 status:   {words}\n");
        sim.set_file("/proc/driver/nvidia/gpus/0000:01:00.0/power", &text);
        assert_eq!(gpu.can_sleep(), can_sleep);
    }
}
