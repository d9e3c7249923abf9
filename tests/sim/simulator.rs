//! The simulator's own promises.

use nvkit_sim::{CuptiSim, Error, NvmlSim};
use nvml::Status;
use serde_json::{Value, json};

use crate::{machine, set};

#[test]
fn simulators_do_not_share_state() {
    let [(lost, lost_gpu), (_sim, gpu)] = [machine(), machine()];
    lost.gpu(0).unwrap().lose();
    lost.add_gpu();
    assert_eq!(
        lost_gpu.index().unwrap_err().status(),
        Some(Status::GpuLost)
    );
    assert_eq!((gpu.index(), gpu.nvml().device_count()), (Ok(0), Ok(1)));
}

#[test]
fn a_session_outlives_its_simulator_and_slots_are_reused() {
    let (sim, gpu) = machine();
    set(&sim, "nvmlDeviceGetName", json!("survivor"));
    drop(sim);
    for _ in 0..300 {
        assert_ne!(machine().1.name().unwrap(), "survivor");
    }
    assert_eq!(gpu.name().unwrap(), "survivor");
}

#[test]
fn a_mistake_in_a_script_is_refused() {
    let sim = NvmlSim::new().unwrap();
    let gpu = sim.gpu(0).unwrap();
    assert!(matches!(sim.gpu(1), Err(Error::NoSuchGpu(1))));
    assert!(matches!(
        sim.remove_symbol("nvmlInti"),
        Err(Error::UnknownFunction(_))
    ));
    assert!(matches!(
        gpu.set("nvmlDeviceGetNmae", "x"),
        Err(Error::UnknownFunction(_))
    ));
    for answer in [
        json!("text"),
        json!(-1),
        json!(1u64 << 32),
        json!({ "error": 0 }),
    ] {
        assert!(matches!(
            gpu.set("nvmlDeviceGetPowerUsage", answer),
            Err(Error::BadAnswer(_))
        ));
    }
}

#[test]
fn recording_the_simulator_gives_back_its_recording() {
    let cupti = nvkit_sim::record_cupti(&CuptiSim::new().unwrap().load()).unwrap();
    assert!(cupti == include_str!("../../crates/sim/recordings/cupti.json"));

    // Samples age, and are replayed in a loop.
    let timeless = |text: &str| {
        let mut recording: Value = serde_json::from_str(text).unwrap();
        let answers = recording["gpus"][0].as_object_mut().unwrap();
        for samples in answers
            .values_mut()
            .filter(|answer| answer.get("ages").is_some())
        {
            samples["ages"].take();
            samples["bits"]
                .as_array_mut()
                .unwrap()
                .sort_by_key(Value::as_u64);
        }
        recording
    };
    let nvml = nvkit_sim::record_nvml(machine().1.nvml()).unwrap();
    assert_eq!(
        timeless(&nvml),
        timeless(include_str!("../../crates/sim/recordings/nvml.json"))
    );
}

#[test]
fn a_recording_holds_no_identifiers() {
    let (sim, gpu) = machine();
    set(&sim, "nvmlDeviceGetUUID", json!("GPU-secret"));
    set(&sim, "nvmlDeviceGetSerial", json!("secret"));
    let pid = gpu.running_compute_processes().unwrap()[0].pid;
    sim.set(
        &format!("nvmlSystemGetProcessName({pid})"),
        "/home/secret/train",
    )
    .unwrap();
    let recording = nvkit_sim::record_nvml(gpu.nvml()).unwrap();
    assert!(recording.contains("\"train\"") && !recording.contains("secret"));
}
