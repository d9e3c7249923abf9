//! Making captures, and reading those that users have kept, edited or damaged.

use std::fs;

use nvkit_sim::{Error, Identifiers, NvmlSim};
use nvml::{Milliwatts, Status};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{machine, set};

/// Written by the first release of the format, and never to be changed.
const VERSION_1: &str = include_str!("../../../../tests/samples/nvml-capture-1.json");

fn load(bytes: impl AsRef<[u8]>) -> nvkit_sim::Result<NvmlSim> {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    NvmlSim::from_file(&file)
}

/// A capture's answers, less those that advance with time.
fn timeless(text: &str) -> Value {
    let mut objects = serde_json::from_str::<Value>(text).unwrap()["objects"].take();
    let advancing = [
        "Samples",
        "ProcessUtil",
        "ProcessesUtil",
        "Energy",
        "Values(197,",
        "Values(198,",
    ];
    for answers in objects.as_object_mut().unwrap().values_mut() {
        for (query, answer) in answers.as_object_mut().unwrap() {
            if advancing.iter().any(|part| query.contains(part)) {
                *answer = answer.get("error").is_some().into();
            }
        }
    }
    objects
}

#[test]
fn a_capture_of_the_first_format_version_opens_whole() {
    let sim = NvmlSim::from_json(VERSION_1).unwrap();
    let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    assert!(parse(&sim.to_json().unwrap()) == parse(VERSION_1));

    let nvml = sim.init().unwrap();
    let gpu = nvml.device_by_index(0).unwrap();
    assert_eq!(gpu.name().unwrap(), "NVIDIA H100 80GB HBM3");
    assert_eq!(gpu.power_usage(), Ok(Milliwatts(144_884)));
    assert_eq!(
        gpu.mig_devices().unwrap()[0].memory_info().unwrap().total,
        40448 << 20
    );
    assert_eq!(
        nvml.device_by_index(1).unwrap_err().status(),
        Some(Status::GpuLost)
    );
    assert!(sim.scripted().contains(&"gpu1 is lost".into()));
}

#[test]
fn capturing_the_simulator_gives_back_its_capture_and_calls_no_setter() {
    let (sim, gpu) = machine();
    let again = nvkit_sim::capture(gpu.nvml(), Identifiers::Replace).unwrap();
    let [again, first] = [&again, include_str!("../../recordings/nvml.json")].map(timeless);
    for (object, answers) in first.as_object().unwrap() {
        for (query, answer) in answers.as_object().unwrap() {
            assert_eq!(again[object][query], *answer, "{query}");
        }
    }
    assert_eq!((sim.breaches(), sim.allocations()), (vec![], 0));
    for function in NvmlSim::functions().filter(|name| !nvkit_tests::read_only::is_query(name)) {
        assert_eq!(sim.calls(function).unwrap(), 0, "{function}");
    }
}

#[test]
fn a_capture_follows_mig_devices_vgpus_links_and_peers() {
    let sim = NvmlSim::with_gpus(3).unwrap();
    sim.gpu(0).unwrap().lose();
    sim.gpu(1).unwrap().split(&["4g.40gb", "1g.10gb"]).unwrap();
    let last = sim.gpu(2).unwrap();
    last.add_vgpu("H100-20C", 20 << 30);
    last.link_to_switch(3).unwrap();

    let replay = NvmlSim::from_json(&sim.capture(Identifiers::Replace).unwrap()).unwrap();
    assert_eq!(replay.scripted(), sim.scripted());
    let [lost, split, host] = &replay.init().unwrap().devices().unwrap()[..] else {
        panic!()
    };
    let (split, host) = (split.as_ref().unwrap(), host.as_ref().unwrap());
    assert_eq!(lost.as_ref().unwrap_err().status(), Some(Status::GpuLost));
    let parts = split.mig_devices().unwrap();
    assert_eq!(
        parts[1].name().unwrap(),
        "NVIDIA H100 80GB HBM3 MIG 1g.10gb"
    );
    assert_eq!(parts[1].mig_parent_device().as_ref(), Ok(split));
    let instance = &split.gpu_instances().unwrap()[1];
    assert_eq!(
        instance.compute_instances().unwrap()[0].mig_device(),
        Ok(Some(parts[1].clone()))
    );
    assert_eq!(
        host.active_vgpus().unwrap()[0]
            .vgpu_type()
            .unwrap()
            .name()
            .unwrap(),
        "H100-20C"
    );
    assert_eq!(host.nvlinks().unwrap()[2].is_active(), Ok(true));
    assert_eq!(host.is_on_same_board_as(split), Ok(false));
}

#[test]
fn a_capture_holds_no_identifiers_unless_asked_to() {
    let (sim, gpu) = machine();
    let vgpu = sim.gpu(0).unwrap().add_vgpu("type", 1);
    for (query, answer) in [
        ("nvmlDeviceGetUUID", json!("GPU-secret")),
        ("nvmlDeviceGetSerial", json!("secret")),
        ("nvmlDeviceGetHostname_v1", json!("secret")),
        ("nvmlDeviceGetPdi", json!(5_318_008_123_456u64)),
        (
            "nvmlDeviceGetPlatformInfo(1)",
            json!({ "rackGuid": "secret" }),
        ),
        (
            "nvmlDeviceGetPlatformInfo(2)",
            json!({ "ibGuid": "secret", "chassisSerialNumber": "secret" }),
        ),
        (
            "nvmlDeviceGetGpuFabricInfoV(3)",
            json!({ "clusterUuid": "secret" }),
        ),
        (
            "nvmlDeviceGetVgpuProcessUtilization",
            json!([{ "processName": "C:\\secret me\\a.exe" }]),
        ),
        (
            "nvmlDeviceGetConfComputeGpuCertificate",
            json!({ "certChain": "secret" }),
        ),
    ] {
        set(&sim, query, answer);
    }
    let pid = gpu.running_compute_processes().unwrap()[0].pid;
    sim.set(
        &format!("nvmlSystemGetProcessName({pid})"),
        "/home/secret/train --key=/secret",
    )
    .unwrap();
    sim.set(
        &format!("nvmlVgpuInstanceGetVmID({vgpu})"),
        json!(["secret", 1]),
    )
    .unwrap();
    sim.set(&format!("nvmlVgpuInstanceGetUUID({vgpu})"), "secret")
        .unwrap();

    let [replaced, kept] =
        [Identifiers::Replace, Identifiers::Keep].map(|how| sim.capture(how).unwrap());
    assert!(replaced.contains("\"train\"") && replaced.contains("\"a.exe\""));
    assert!(!replaced.contains("secret") && !replaced.contains("5318008123456"));
    assert_eq!(kept.matches("secret").count(), 12);
}

#[test]
fn a_capture_has_no_argument_of_a_process_that_has_set_its_title() {
    let (sim, _) = machine();
    sim.set(
        "nvmlSystemGetProcessName(625)",
        "prog https://u:secret@host",
    )
    .unwrap();
    let capture = sim.capture(Identifiers::Replace).unwrap();
    assert!(capture.contains("\"prog\"") && !capture.contains("secret"));
}

#[test]
fn a_capture_gives_up_on_a_hung_gpu_names_it_and_keeps_the_rest() {
    let sim = NvmlSim::with_gpus(2).unwrap();
    let _hang = sim
        .gpu(0)
        .unwrap()
        .hang_in("nvmlDeviceGetPowerUsage")
        .unwrap();
    let mut notices = Vec::new();
    let notify = |notice: &str| notices.push(notice.to_owned());
    let json = nvkit_sim::capture_with_notices(&sim.init().unwrap(), Identifiers::Replace, notify);
    let notice = "GPU 0 gave no answer to nvmlDeviceGetPowerUsage in 5 s, and is left out";
    assert_eq!(notices, [notice]);
    let replay = NvmlSim::from_json(&json.unwrap()).unwrap();
    assert_eq!(
        replay.scripted(),
        [notice, "it is a capture of a simulator"]
    );
    let [hung, healthy] = [0, 1].map(|index| replay.init().unwrap().device_by_index(index));
    assert_eq!(hung.unwrap_err().status(), Some(Status::Timeout));
    assert_eq!(healthy.unwrap().power_usage(), Ok(Milliwatts(144_884)));
}

#[test]
fn a_capture_that_was_saved_again_loads() {
    let windows = format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"));
    let wide = |unit: fn(u16) -> [u8; 2]| Vec::from_iter(windows.encode_utf16().flat_map(unit));
    let respaced = VERSION_1.replace("(0, ", "( 0,");
    let expected = NvmlSim::from_json(VERSION_1).unwrap().to_json().unwrap();
    for bytes in [
        wide(u16::to_le_bytes),
        wide(u16::to_be_bytes),
        windows.clone().into(),
        respaced.into(),
    ] {
        assert!(load(bytes).unwrap().to_json().unwrap() == expected);
    }
}

#[test]
fn a_damaged_oversized_or_newer_capture_is_refused_with_its_fault() {
    let edit = |from, to| VERSION_1.replacen(from, to, 1).into_bytes();
    let power = "\"nvmlDeviceGetPowerUsage\": 144884";
    for (bytes, expected) in [
        (Vec::new(), "is damaged: EOF"),
        (VERSION_1[..5000].into(), "is damaged: EOF while parsing"),
        (vec![0xc3, 0x28], "is damaged: it is not valid UTF-8"),
        (vec![b'['; 100_000], "is damaged: recursion limit"),
        (b"[]".into(), "is no nvkit-nvml-capture"),
        (
            include_bytes!("../../recordings/cupti.json").into(),
            "is no nvkit-nvml",
        ),
        (vec![b' '; (32 << 20) + 1], "is over the limit of 32 MiB"),
        (
            edit("\"version\": 1", "\"version\": 2"),
            "version 2, and this nvkit reads up to 1",
        ),
        (
            edit("\"version\": 1", "\"version\": 0"),
            "is no nvkit-nvml-capture",
        ),
        (edit("\"objects\"", "\"object\""), "unknown field `object`"),
        (
            edit("\"system\": {", "\"sys\": {"),
            "has no object \"system\"",
        ),
        (
            edit(power, "\"nvmlDeviceGetPowerUsage\": -1"),
            "nvmlDeviceGetPowerUsage of gpu0: ",
        ),
        (
            edit(power, "\"nvmlDeviceGetPower\": 1"),
            "NVML has no such function",
        ),
        (
            edit("(0)\": \"gpu0\"", "(0)\": \"gpu7\""),
            "there is no \"gpu7\"",
        ),
    ] {
        let error = load(bytes).unwrap_err();
        let message = error.to_string();
        assert!(
            matches!(error, Error::Capture { path: Some(_), .. }),
            "{message}"
        );
        assert!(message.contains(expected), "{message}");
    }
    assert!(matches!(
        NvmlSim::from_file("/nowhere"),
        Err(Error::Read { .. })
    ));
}
