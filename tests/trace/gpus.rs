//! Telling GPUs apart, and their readings.

use std::time::Instant;

use nvkit_sim::{CuptiSim, NvmlSim};
use nvkit_tests::traced::{Run, count, text};
use nvkit_tests::wait::until;
use nvkit_trace::summary::Gpu;
use nvkit_trace::{Options, Recorder};
use nvml::ThrottleReasons;

use crate::{PROGRAM, launcher, report};

const ENERGY: &str = "nvmlDeviceGetTotalEnergyConsumption";

/// The GPUs of two ranks that have these scripts, with NVML and without, and the report.
fn of_ranks([first, second]: [&str; 2]) -> [(Vec<Gpu>, String); 2] {
    [true, false].map(|has_nvml| {
        let run = Run::default();
        let mut command = launcher(&run, "");
        if !has_nvml {
            let simulated = std::mem::replace(&mut command, run.command(""));
            command.envs(
                simulated
                    .get_envs()
                    .filter_map(|(name, value)| Some((name, value?))),
            );
            command.env("NVKIT_NVML_LIBRARY", "/nowhere");
        }
        let job = format!("SCRIPT='init,{first}' $0 & SCRIPT='init,{second}' $0; wait");
        let output = command.args(["sh", "-c", &job, PROGRAM]).output().unwrap();
        (
            run.summary().traces.remove(0).gpus,
            text(&output)[1].clone(),
        )
    })
}

fn uuid(kind: &str, digit: &str) -> Option<String> {
    let groups = [4, 2, 2, 2, 6].map(|bytes| format!("0{digit}").repeat(bytes));
    Some(format!("{kind}-{}", groups.join("-")))
}

#[test]
fn gpus_are_told_apart_by_uuid_however_late_their_records_come() {
    let ranks = ["work 10,device 1", "work 20,device 2"];
    for (gpus, shown) in of_ranks(ranks) {
        let found = Vec::from_iter(gpus.into_iter().map(|gpu| (gpu.uuid, gpu.busy_ns)));
        assert_eq!(
            found,
            [(uuid("GPU", "1"), 10_000), (uuid("GPU", "2"), 20_000)]
        );
        assert!(shown.contains("GPU 0, Card, GPU-02020202-"), "{shown}");
    }
    for (gpus, _) in of_ranks(["device 1,work 10", "work 20,device 1"]) {
        assert!(
            gpus.len() == 1 && (20_000..=30_000).contains(&gpus[0].busy_ns),
            "{gpus:?}"
        );
    }
}

#[test]
fn mig_instances_of_one_board_are_apart() {
    for (gpus, _) in of_ranks(["device 1 2,work 10", "device 1 3,work 20"]) {
        let found = Vec::from_iter(gpus.into_iter().map(|gpu| (gpu.uuid, gpu.busy_ns)));
        assert_eq!(
            found,
            [(uuid("MIG", "2"), 10_000), (uuid("MIG", "3"), 20_000)]
        );
    }
}

/// Watches the recorded program, and then `more`.
fn watched(nvml: &NvmlSim, more: impl FnOnce()) -> Run {
    let (run, cupti) = (Run::default(), CuptiSim::new().unwrap());
    let options = Options::new().nvml(nvml.init().unwrap());
    let recorder = Recorder::create(run.file(), &options).unwrap();
    let (_, summary) = recorder.watch(&cupti.load(), || {
        cupti.play_now().unwrap();
        more();
    });
    assert_eq!(summary, run.summary());
    run
}

fn await_calls(nvml: &NvmlSim, function: &str, more: u64) {
    let goal = nvml.calls(function).unwrap() + more;
    until(function, || nvml.calls(function).unwrap() >= goal);
}

/// Waits for that many rounds of readings, which are a tenth of a second apart.
fn await_rounds(nvml: &NvmlSim, rounds: u64) {
    await_calls(nvml, "nvmlDeviceGetUtilizationRates", rounds);
}

#[test]
fn energy_and_throttling_come_from_nvml() {
    let nvml = NvmlSim::new().unwrap();
    for (reason, is_throttled) in [
        (ThrottleReasons::GPU_IDLE, false),
        (ThrottleReasons::SW_POWER_CAP, true),
    ] {
        nvml.gpu(0).unwrap().throttle(reason);
        let start = Instant::now();
        let summary = watched(&nvml, || await_rounds(&nvml, 4)).summary();
        let (gpu, seconds) = (&summary.traces[0].gpus[0], start.elapsed().as_secs_f64());
        assert_eq!(gpu.throttled_ns.map(|time| time > 0), Some(is_throttled));
        // It draws 145 W, and its counter moves in steps of a tenth of a second.
        let expected = 14.0..145.0 * (seconds + 0.1);
        assert!(expected.contains(&gpu.energy_joules.unwrap()), "{gpu:?}");
    }
}

#[test]
fn the_readings_of_a_gpu_that_is_lost_or_hangs_say_what_they_cover() {
    for (is_lost, cause) in [
        (true, "the GPU is lost"),
        (false, "the driver does not answer"),
    ] {
        let (nvml, mut hang) = (NvmlSim::new().unwrap(), None);
        let run = watched(&nvml, || {
            await_rounds(&nvml, 1);
            await_calls(&nvml, ENERGY, 2);
            await_rounds(&nvml, 1);
            let gpu = nvml.gpu(0).unwrap();
            match is_lost {
                true => gpu.lose(),
                false => hang = Some(gpu.hang()),
            }
        });
        let [shown, _] = text(&report(&run, "run.pftrace").output().unwrap());
        assert!(
            !shown.contains("whole trace") && shown.contains(" J in the "),
            "{shown}"
        );
        assert!(
            shown.contains(&format!("Readings   incomplete: {cause}")),
            "{shown}"
        );
        let [json, _] = text(&report(&run, "--json run.pftrace").output().unwrap());
        let json: serde_json::Value = serde_json::from_str(&json).unwrap();
        let gpu = &json["traces"][0]["gpus"][0];
        let seconds = gpu["partial_readings"]["energy_ns"].as_f64().unwrap() / 1e9;
        let watts = gpu["energy_joules"].as_f64().unwrap() / seconds;
        assert!((100.0..200.0).contains(&watts), "{gpu}");
    }
}

#[test]
fn a_hung_gpu_costs_only_its_readings() {
    let nvml = NvmlSim::new().unwrap();
    let _hang = nvml
        .gpu(0)
        .unwrap()
        .hang_in("nvmlDeviceGetClockInfo")
        .unwrap();
    let summary = watched(&nvml, || {}).summary();
    let gpu = &summary.traces[0].gpus[0];
    assert_eq!((count(&summary.kernels), gpu.throttled_ns), (20, None));
}
