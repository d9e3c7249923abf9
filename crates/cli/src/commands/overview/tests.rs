use nvkit_sim::{NvmlSim, Preset};
use nvml::ThrottleReasons;
use serde_json::json;

use super::*;

/// The overview's lines with single spaces, and its problems.
fn overview(sim: &NvmlSim) -> (Vec<String>, Vec<String>) {
    let (text, problems) = Overview::of(sim.init().unwrap())
        .unwrap()
        .show(Colour(false));
    assert!(
        text.lines().all(|line| line.chars().count() <= 80),
        "{text}"
    );
    assert!(
        !text.contains(|c: char| c.is_control() && c != '\n'),
        "{text:?}"
    );
    let squeeze = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    (text.lines().map(squeeze).collect(), problems)
}

#[test]
fn unsupported_denied_lost_and_failed_stay_apart_and_hide_nothing_else() {
    let sim = NvmlSim::new().unwrap();
    sim.add_gpu().unwrap().lose();
    let gpu = sim.add_gpu().unwrap();
    for (query, answer) in [
        ("nvmlDeviceGetName", json!("Card")),
        ("nvmlDeviceGetTemperatureV(0)", json!(0)),
        ("nvmlDeviceGetPowerUsage", json!(u32::MAX)),
        ("nvmlDeviceGetPerformanceState", json!({ "error": 3 })),
        ("nvmlDeviceGetUtilizationRates", json!({ "error": 999 })),
        ("nvmlDeviceGetMemoryInfo_v2", json!({ "error": 4 })),
        (
            "nvmlDeviceGetComputeRunningProcesses",
            json!({ "error": 4 }),
        ),
    ] {
        gpu.set(query, answer).unwrap();
    }
    let (lines, problems) = overview(&sim);
    assert!(lines[3].starts_with("0 NVIDIA H"), "{lines:#?}");
    assert_eq!(lines[4..6], ["1 lost", "2 Card 0 C n/a n/a error denied"]);
    assert!(lines.contains(&"2 denied compute".into()), "{lines:#?}");
    assert_eq!(problems.len(), 2);
    assert!(problems[0].starts_with("GPU 1: ") && problems[0].contains("the GPU is lost"));
    assert!(problems[1].starts_with("GPU 2: nvmlDeviceGetUtilizationRates failed"));
}

#[test]
fn a_process_is_listed_once_under_a_name_that_cannot_harm_the_terminal() {
    let sim = NvmlSim::new().unwrap();
    let process = |pid: u32, bytes: u64| {
        json!({
            "pid": pid, "usedGpuMemory": bytes,
            "gpuInstanceId": u32::MAX, "computeInstanceId": u32::MAX,
        })
    };
    let gpu = sim.gpu(0).unwrap();
    let compute = [
        process(1, u64::MAX),
        process(2, 1),
        process(3, 0),
        process(4_000_000, 1 << 37),
    ];
    gpu.set("nvmlDeviceGetComputeRunningProcesses", compute)
        .unwrap();
    gpu.set("nvmlDeviceGetGraphicsRunningProcesses", [process(2, 1)])
        .unwrap();
    gpu.set(
        "nvmlDeviceGetName",
        "NVIDIA RTX PRO 6000 Blackwell Server Edition",
    )
    .unwrap();
    sim.set("nvmlSystemGetProcessName(1)", "/bin/\x1b[2J\n\u{202e}")
        .unwrap();
    sim.set(
        "nvmlSystemGetProcessName(2)",
        "worker https://u:secret@host",
    )
    .unwrap();
    sim.set("nvmlSystemGetProcessName(4000000)", "long".repeat(50))
        .unwrap();

    let (lines, problems) = overview(&sim);
    assert!(lines[3].starts_with("0 NVIDIA RTX PRO 6000 "), "{lines:#?}");
    assert_eq!(
        lines[6..9],
        [
            r"0 1 compute n/a \u{1b}[2J\n\u{202e}",
            "0 2 compute+graphics 1 MiB worker",
            "0 3 compute 0 MiB ?",
        ]
    );
    assert!(
        lines[9].starts_with("0 4000000 compute 131072 MiB longlong"),
        "{lines:#?}"
    );
    assert_eq!(problems, [""; 0]);
}

#[test]
fn the_widest_readings_still_fit() {
    let sim = NvmlSim::new().unwrap();
    let gpu = sim.gpu(0).unwrap();
    let memory = json!({ "total": 288_u64 << 30, "used": 200_u64 << 30 });
    for (query, answer) in [
        ("nvmlDeviceGetName", json!("显卡".repeat(15))),
        ("nvmlDeviceGetTemperatureV(0)", json!({ "error": 4 })),
        ("nvmlDeviceGetPerformanceState", json!(32)),
        ("nvmlDeviceGetPowerUsage", json!(1_350_000)),
        ("nvmlDeviceGetEnforcedPowerLimit", json!(1_400_000)),
        ("nvmlDeviceGetUtilizationRates", json!({ "error": 4 })),
        ("nvmlDeviceGetMemoryInfo_v2", memory),
    ] {
        gpu.set(query, answer).unwrap();
    }
    let (lines, _) = overview(&sim);
    let (name, rest) = lines[3].split_once(" denied Unknown ").unwrap();
    assert_eq!(rest, "1350 / 1400 W denied 204800 / 294912 MiB");
    // 16 columns are left, and each of these characters takes two.
    assert_eq!(name, "0 显卡显卡显卡…");
}

#[test]
fn mig_devices_are_listed_and_processes_say_which_they_use() {
    let sim = NvmlSim::new().unwrap();
    let gpu = sim.gpu(0).unwrap();
    gpu.split(&["3g.40gb", "1g.10gb+me"]).unwrap();
    let process = json!([{ "pid": 7, "gpuInstanceId": 1, "computeInstanceId": 0 }]);
    gpu.set("nvmlDeviceGetComputeRunningProcesses", process)
        .unwrap();
    let polled = Overview::of(sim.init().unwrap()).unwrap().gpus.remove(0);
    let instances = polled.mig_instances.unwrap().into_iter();
    let parts = Vec::from_iter(instances.flat_map(|it| it.devices));
    let (lines, problems) = overview(&sim);
    let expected = [
        "MIG Profile Memory UUID".into(),
        format!("0/1/0 3g.40gb 0 / 40448 MiB {}", parts[0].uuid),
        format!("0/2/0 1g.10gb+me 0 / 9984 MiB {}", parts[1].uuid),
    ];
    assert_eq!((&lines[5..8], &problems[..]), (&expected[..], &[][..]));
    assert_eq!(lines[10], "0/1/0 7 compute 0 MiB ?");
}

#[test]
fn a_hung_gpu_is_marked_and_colour_tells_it_from_a_hot_one() {
    let sim = NvmlSim::with_gpus(3).unwrap();
    sim.gpu(1)
        .unwrap()
        .throttle(ThrottleReasons::SW_THERMAL_SLOWDOWN);
    let _hang = sim.gpu(2).unwrap().hang();
    let (text, problems) = Overview::of(sim.init().unwrap())
        .unwrap()
        .show(Colour(true));
    let starts = [
        "\x1b[1mGPU  Name",
        "  0  NVIDIA",
        "\x1b[33m  1  NVIDIA",
        "\x1b[31m  2  hung\x1b[0m",
    ];
    for (line, start) in text.lines().skip(2).zip(starts) {
        assert!(line.starts_with(start), "{line:?}");
    }
    assert_eq!(
        problems,
        ["GPU 2: the driver does not answer; see the kernel log"]
    );
}

#[test]
fn a_gpu_that_cannot_be_read_is_not_said_to_have_no_processes() {
    let sim = NvmlSim::new().unwrap();
    sim.gpu(0).unwrap().lose();
    let (lines, _) = overview(&sim);
    assert!(
        lines.last().unwrap().ends_with("a GPU cannot be read."),
        "{lines:#?}"
    );
}

#[test]
fn a_sick_gpu_has_its_verdict_and_its_impossible_reading_is_absent() {
    let (lines, problems) = overview(&NvmlSim::preset(Preset::FailingBoard).unwrap());
    assert!(lines[4].ends_with(" W n/a 829 / 81559 MiB"), "{lines:#?}");
    assert_eq!(
        lines[6..9].join(" "),
        "GPU 1: A bad row of memory could not be replaced; the driver asks you to reset the GPU; \
         its memory has had an uncorrected error. Action: have the GPU serviced."
    );
    assert_eq!(problems, [""; 0]);
}

#[test]
fn an_unusual_machine_is_shown_as_it_is_and_has_no_problem() {
    for (preset, expected) in [
        (Preset::OldDriver, "Driver 535.183.01, CUDA 12.2"),
        (Preset::Wsl, " 100% 1309 / 81559 MiB"),
        (Preset::MigContainer, "0/1/0 625 compute 820 MiB record"),
        (Preset::UnifiedMemory, " 100% unified"),
    ] {
        let (lines, problems) = overview(&NvmlSim::preset(preset).unwrap());
        assert!(lines.iter().any(|it| it.ends_with(expected)), "{lines:#?}");
        assert!(lines.iter().all(|it| !it.contains("denied compute")));
        assert_eq!(problems, [""; 0]);
    }
}

#[test]
fn no_libcuda_is_no_fault() {
    let sim = NvmlSim::new().unwrap();
    for version in ["", "_v2"] {
        let function = format!("nvmlSystemGetCudaDriverVersion{version}");
        sim.fail(&function, nvml::Status::LibraryNotFound).unwrap();
    }
    let (lines, problems) = overview(&sim);
    assert_eq!(
        (&*lines[0], problems),
        ("Driver 580.178.04, CUDA n/a", vec![])
    );
}

#[test]
fn a_gpu_that_is_asleep_stays_so() {
    let sim = NvmlSim::preset(Preset::Laptop).unwrap();
    let machine = Machine {
        sim: Some(sim.clone()),
    };
    let (text, problems) = show(&machine, Colour(false)).unwrap();
    assert!(
        text.starts_with("GPU 0, at 00000000:00:06.0, is asleep.\n"),
        "{text}"
    );
    assert!(problems.is_empty() && sim.gpu(0).unwrap().is_suspended());
}

#[test]
fn a_process_is_said_to_belong_to_its_job_or_its_pod() {
    let (sim, uid) = (
        NvmlSim::new().unwrap(),
        "0f6e3c1a-59c0-4ce8-9ecf-391c8b5a60ad",
    );
    for (cgroup, owner) in [
        (
            "slurmstepd.scope/job_42/step_0".into(),
            "Slurm job 42".into(),
        ),
        (
            format!("kubepods/pod{uid}/{}", "a".repeat(64)),
            format!("pod {uid}, container aaaaaaaaaaaa"),
        ),
    ] {
        sim.set_file("/proc/625/cgroup", &format!("0::/{cgroup}\n"));
        let expected = ["PID Belongs to".into(), format!("625 {owner}")];
        assert_eq!(overview(&sim).0[8..], expected);
    }
}
