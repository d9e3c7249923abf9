//! The simulator's own promises.

use std::collections::HashSet;

use nvkit_sim::{CuptiSim, Error, NvmlSim};
use nvml::{Clock, Milliwatts, Percent, Status, ThrottleReasons};
use serde_json::{Value, json};

use crate::machine;

#[test]
fn simulators_do_not_share_state() {
    let [(lost, lost_gpu), (_sim, gpu)] = [machine(), machine()];
    lost.gpu(0).unwrap().lose();
    lost.add_gpu().unwrap();
    assert_eq!(
        lost_gpu.index().unwrap_err().status(),
        Some(Status::GpuLost)
    );
    assert_eq!((gpu.index(), gpu.nvml().device_count()), (Ok(0), Ok(1)));
}

#[test]
fn a_session_outlives_its_simulator_and_slots_are_reused() {
    let (sim, gpu) = machine();
    sim.gpu(0).unwrap().set_name("survivor");
    drop(sim);
    for _ in 0..100 {
        assert_ne!(machine().1.name().unwrap(), "survivor");
    }
    assert_eq!(gpu.name().unwrap(), "survivor");
}

#[test]
fn a_mistake_in_a_script_is_refused_with_what_was_expected() {
    let sim = NvmlSim::new().unwrap();
    let gpu = sim.gpu(0).unwrap();
    assert!(matches!(sim.gpu(1), Err(Error::NoSuchGpu { index: 1, .. })));
    assert!(matches!(
        sim.remove_symbol("nvmlInti"),
        Err(Error::UnknownFunction { .. })
    ));
    assert!(matches!(
        gpu.set("nvmlDeviceGetNmae", "x"),
        Err(Error::UnknownFunction { .. })
    ));
    for (query, answer, expected) in [
        (
            "nvmlDeviceGetPowerUsage",
            json!("text"),
            "an integer from 0 to 4294967295",
        ),
        ("nvmlDeviceGetPowerUsage", json!(-1), "but found -1"),
        (
            "nvmlDeviceGetPowerUsage",
            json!(1u64 << 32),
            "but found 4294967296",
        ),
        (
            "nvmlDeviceGetPowerUsage",
            json!({ "error": 0 }),
            "other than zero",
        ),
        ("nvmlDeviceGetPowerUsage(1)", json!(1), "0 inputs, not 1"),
        ("nvmlDeviceGetClockInfo(sm)", json!(1), "not JSON values"),
        (
            "nvmlDeviceGetUtilizationRates",
            json!({ "sm": 1 }),
            "only gpu, memory",
        ),
        (
            "nvmlDeviceGetEccMode",
            json!(1),
            "a list of current, pending",
        ),
        (
            "nvmlDeviceGetRetiredPages_v2(0)",
            json!([[1], []]),
            "differ in length",
        ),
        (
            "nvmlDeviceGetGpuFabricInfoV",
            json!({}),
            "a version of its struct",
        ),
        (
            "nvmlDeviceGetMigDeviceHandleByIndex(0)",
            json!("gpu9"),
            "no \"gpu9\"",
        ),
        (
            "nvmlSystemGetDriverVersion",
            json!("1"),
            "of a system, not of a gpu",
        ),
        ("nvmlGpmSampleGet", json!(null), "no stored answer"),
    ] {
        let message = gpu.set(query, answer).unwrap_err().to_string();
        assert!(
            message.contains(query) && message.contains(expected),
            "{message}"
        );
    }
    assert_eq!(sim.scripted(), [""; 0]);
}

#[test]
fn eight_gpus_one_lost_and_one_throttled_are_labelled_as_scripted() {
    let sim = NvmlSim::with_gpus(8).unwrap();
    sim.gpu(3).unwrap().lose();
    sim.gpu(5).unwrap().throttle(ThrottleReasons::SW_POWER_CAP);
    let gpus = sim.init().unwrap().devices().unwrap();

    assert_eq!(
        gpus[3].as_ref().unwrap_err().status(),
        Some(Status::GpuLost)
    );
    let state = |index: usize| {
        let gpu = gpus[index].as_ref().unwrap();
        (
            gpu.current_throttle_reasons().unwrap(),
            gpu.clock_info(Clock::Sm).unwrap().0,
        )
    };
    assert_eq!(state(4), (ThrottleReasons::empty(), 1980));
    assert_eq!(state(5), (ThrottleReasons::SW_POWER_CAP, 990));
    let names = gpus.iter().flatten().flat_map(|gpu| {
        [
            gpu.uuid(),
            gpu.serial(),
            gpu.pci_info().map(|pci| pci.bus_id),
        ]
        .map(Result::unwrap)
    });
    assert_eq!(HashSet::<String>::from_iter(names).len(), 3 * 7);
    assert_eq!(
        sim.scripted(),
        [
            "further GPUs are copies of the first",
            "gpu3 is lost",
            "gpu5 has scripted clocks"
        ]
    );
}

#[test]
fn what_was_never_recorded_is_not_supported() {
    let (_sim, gpu) = machine();
    for error in [
        gpu.uptime().err(),
        gpu.active_vgpus().err(),
        gpu.nvlink(0).version().err(),
    ] {
        assert_eq!(error.unwrap().status(), Some(Status::NotSupported));
    }
}

#[test]
fn a_setter_shows_in_its_queries_and_respects_the_gpu() {
    let (sim, gpu) = machine();
    let control = gpu.control();
    control
        .set_power_management_limit(Milliwatts(300_000))
        .unwrap();
    assert_eq!(gpu.enforced_power_limit(), Ok(Milliwatts(300_000)));
    control.set_ecc(false).unwrap();
    let ecc = gpu.is_ecc_enabled().unwrap();
    assert_eq!((ecc.current, ecc.pending), (true, false));

    let too_low = control.set_power_management_limit(Milliwatts(1));
    assert_eq!(too_low.unwrap_err().status(), Some(Status::InvalidArgument));
    assert!(
        control.set_fan_speed(0, Percent(50)).is_err(),
        "it has no fan"
    );
    sim.gpu(0).unwrap().add_fan(Percent(30));
    control.set_fan_speed(0, Percent(50)).unwrap();
    assert_eq!(gpu.fan_speed(0), Ok(Percent(50)));
    assert_eq!(sim.changes().len(), 3);
}

#[test]
fn each_size_contract_is_enforced() {
    use nvml::raw::sys::*;
    let (sim, gpu) = machine();
    let (api, handle) = (nvml::raw::api(gpu.nvml()), nvml::raw::handle(&gpu));
    // SAFETY: each buffer has the room that it claims.
    unsafe {
        let mut text = [1; 64];
        let name = api.nvmlDeviceGetName.unwrap();
        assert_eq!(
            name(handle, text.as_mut_ptr(), 21),
            NVML_ERROR_INSUFFICIENT_SIZE
        );
        assert_eq!(name(handle, text.as_mut_ptr(), 63), NVML_SUCCESS);
        assert_eq!(
            text[62..],
            [0, 1],
            "all the room that is claimed is written"
        );

        let (mut count, mut clocks) = (1, [9; 4]);
        let list = api.nvmlDeviceGetSupportedMemoryClocks.unwrap();
        assert_eq!(
            list(handle, &mut count, clocks.as_mut_ptr()),
            NVML_ERROR_INSUFFICIENT_SIZE
        );
        assert_eq!((count, clocks), (2, [9; 4]));

        let mut states = [NVML_PSTATE_15; 4];
        let list = api.nvmlDeviceGetSupportedPerformanceStates.unwrap();
        assert_eq!(
            list(handle, states.as_mut_ptr(), 4),
            NVML_ERROR_INSUFFICIENT_SIZE,
            "in bytes"
        );
        assert_eq!(list(handle, states.as_mut_ptr(), 12), NVML_SUCCESS);
        assert_eq!(states[2..], [NVML_PSTATE_UNKNOWN, NVML_PSTATE_15]);

        let (mut count, mut places) = (1, [nvmlGpuInstancePlacement_t::default(); 7]);
        let list = api.nvmlDeviceGetGpuInstancePossiblePlacements_v2.unwrap();
        assert_eq!(
            list(handle, 19, places.as_mut_ptr(), &mut count),
            NVML_SUCCESS
        );
        assert_eq!((count, places[6].start), (7, 6), "it is not told the size");

        let mut memory = nvmlMemory_v2_t {
            version: 2,
            ..Default::default()
        };
        let get = api.nvmlDeviceGetMemoryInfo_v2.unwrap();
        assert_eq!(
            get(handle, &mut memory),
            NVML_ERROR_ARGUMENT_VERSION_MISMATCH
        );
        assert_eq!(
            get(handle, std::ptr::null_mut()),
            NVML_ERROR_INVALID_ARGUMENT
        );
    }
    assert_eq!(sim.breaches().len(), 2);
}

#[test]
fn recording_the_simulated_cupti_gives_back_its_recording() {
    let cupti = nvkit_sim::record_cupti(&CuptiSim::new().unwrap().load()).unwrap();
    let parse = |text| serde_json::from_str::<Value>(text).unwrap();
    assert!(parse(&cupti) == parse(include_str!("../../recordings/cupti.json")));
}

#[test]
fn a_script_can_neither_overrun_a_list_nor_hang_a_call() {
    let (sim, _) = machine();
    for (query, answer, problem) in [
        (
            "nvmlDeviceGetGpuInstances(19)",
            json!(vec![(); 100_000]),
            "over 64 entries",
        ),
        ("nvmlDeviceGetName", json!({"error": u32::MAX}), "all ones"),
    ] {
        let error = sim.gpu(0).unwrap().set(query, answer).unwrap_err();
        assert!(error.to_string().contains(problem), "{error}");
    }
}

#[test]
fn each_preset_is_labelled_and_reads_the_same_from_its_capture() {
    for &preset in nvkit_sim::Preset::ALL {
        let sim = NvmlSim::preset(preset).unwrap();
        let copy = NvmlSim::from_json(&sim.to_json().unwrap()).unwrap();
        assert!(
            copy.label()
                .concat()
                .contains(&format!("preset {preset:?}"))
        );
        let [own, copied] = [sim, copy].map(|sim| {
            let gpu = sim.init().unwrap().device_by_index(0).unwrap();
            let temperature = gpu.temperature(nvml::TemperatureSensor::Gpu);
            (gpu.name(), gpu.memory_info(), gpu.pci_info(), temperature)
        });
        assert_eq!(own, copied, "{preset:?}");
    }
}
