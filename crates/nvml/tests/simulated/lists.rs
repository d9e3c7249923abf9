//! Process lists, from drivers that make them hard.

use nvkit_sim::{ListQuirk, NvmlSim};
use nvml::{Device, Error};
use serde_json::{Value, json};

use crate::{machine, set};

const COMPUTE: &str = "nvmlDeviceGetComputeRunningProcesses";

fn process(pid: u32, bytes: u64, instance: u32) -> Value {
    json!({
        "pid": pid,
        "usedGpuMemory": bytes,
        "gpuInstanceId": instance,
        "computeInstanceId": u32::MAX,
    })
}

/// Scripts `count` compute processes, and returns what should be read.
fn populate(sim: &NvmlSim, count: u32) -> Vec<(u32, Option<u64>)> {
    let expected: Vec<_> = (1..=count)
        .map(|pid| (pid, Some(u64::from(pid) << 30)))
        .collect();
    set(
        sim,
        COMPUTE,
        expected
            .iter()
            .map(|&(pid, bytes)| process(pid, bytes.unwrap(), u32::MAX))
            .collect(),
    );
    expected
}

fn read(gpu: &Device) -> nvml::Result<Vec<(u32, Option<u64>)>> {
    Ok(gpu
        .running_compute_processes()?
        .iter()
        .map(|p| (p.pid, p.used_memory))
        .collect())
}

fn calls(sim: &NvmlSim) -> u64 {
    sim.calls(&format!("{COMPUTE}_v2")).unwrap()
}

#[test]
fn a_list_has_exactly_its_entries_through_every_version_and_width() {
    for missing in [&[][..], &["_v2"], &["_v2", "_v3"]] {
        for is_wide in [false, true] {
            let sim = NvmlSim::new().unwrap();
            missing
                .iter()
                .for_each(|version| sim.remove_symbol(&format!("{COMPUTE}{version}")).unwrap());
            if is_wide {
                sim.gpu(0).unwrap().set_list_quirk(ListQuirk::WideEntries);
            }
            let gpu = sim.init().unwrap().device_by_index(0).unwrap();
            for count in [0, 1, 2, 3, 15, 16, 17, 1000] {
                let expected = populate(&sim, count);
                assert_eq!(
                    read(&gpu),
                    Ok(expected),
                    "{count}, wide {is_wide}, no {missing:?}"
                );
            }
        }
    }
}

#[test]
fn a_usual_list_takes_one_call() {
    let (sim, gpu) = machine();
    assert_eq!((read(&gpu).unwrap().len(), calls(&sim)), (1, 1));
}

#[test]
fn a_list_that_grows_between_calls_is_read() {
    let (sim, gpu) = machine();
    let expected = populate(&sim, 3);
    sim.gpu(0).unwrap().set_list_quirk(ListQuirk::Outgrows(4));
    assert_eq!(read(&gpu), Ok(expected));
}

#[test]
fn retries_and_memory_are_bounded() {
    for (quirk, expected_calls) in [
        (ListQuirk::Outgrows(u32::MAX), 6),
        (ListQuirk::Claims(u32::MAX), 1),
    ] {
        let (sim, gpu) = machine();
        sim.gpu(0).unwrap().set_list_quirk(quirk);
        let error = read(&gpu).unwrap_err();
        assert!(
            matches!(error, Error::BadAnswer { function, .. } if function.starts_with(COMPUTE))
        );
        assert_eq!(calls(&sim), expected_calls);
    }
}

#[test]
fn sentinels_are_none_and_zeros_are_zeros() {
    let (sim, gpu) = machine();
    // The PID of a process in another namespace can really be zero.
    let list = json!([
        process(5, u64::MAX, u32::MAX),
        process(0, 0, 0),
        process(6, 1, 2)
    ]);
    set(&sim, "nvmlDeviceGetGraphicsRunningProcesses", list);
    let list = gpu.running_graphics_processes().unwrap().into_iter();
    assert_eq!(
        Vec::from_iter(list.map(|p| (
            p.pid,
            p.used_memory,
            p.gpu_instance_id,
            p.compute_instance_id
        ))),
        [
            (5, None, None, None),
            (0, Some(0), Some(0), None),
            (6, Some(1), Some(2), None)
        ]
    );
}
