//! What drivers do otherwise than the newest header says.

use std::time::{Duration, UNIX_EPOCH};

use nvkit_sim::NvmlSim;
use nvml::mig::GpuInstanceKind;
use nvml::vgpu::{PlacementMode, SchedulerEngine, SchedulerPolicy, SchedulerSettings};
use nvml::{Celsius, CudaEnvironment, Device, Error, FieldId, Sampling, Status, Value};
use serde_json::json;

use crate::{machine, set};

const REFUSALS: [Status; 2] = [Status::InvalidArgument, Status::ArgumentVersionMismatch];

/// The function that failed, and how.
fn failure<T: std::fmt::Debug>(result: nvml::Result<T>) -> (&'static str, Status) {
    match result {
        Err(Error::Call(call)) => (call.function, call.status),
        other => panic!("{other:?} is no failed call"),
    }
}

fn remove(sim: &NvmlSim, functions: &[&str]) {
    for function in functions {
        sim.remove_symbol(function).unwrap();
    }
}

fn uuid_bytes(device: &Device) -> [u8; 16] {
    let digits = device.uuid().unwrap()[4..].replace('-', "");
    u128::from_str_radix(&digits, 16).unwrap().to_be_bytes()
}

#[test]
fn mig_is_listed_however_the_third_version_of_a_profile_is_refused() {
    for refusal in REFUSALS {
        let (sim, gpu) = machine();
        sim.gpu(0).unwrap().split(&["3g.40gb"]).unwrap();
        sim.refuse_newer_structs(refusal);

        let profiles = gpu.gpu_instance_profiles().unwrap();
        let ids = Vec::from_iter(profiles.iter().map(|profile| profile.id));
        assert_eq!(ids, [19, 14, 9, 5, 0, 20, 15]);
        assert_eq!(profiles[2].name.as_deref(), Some("MIG 3g.40gb"));
        assert_eq!(profiles[2].supports_graphics, None);
        assert_eq!(gpu.gpu_instance_profile_by_id(9).as_ref(), Ok(&profiles[2]));

        let instance = gpu.gpu_instances().unwrap().remove(0);
        assert_eq!(instance.compute_instance_profiles().unwrap().len(), 3);
        assert_eq!(instance.compute_instances().unwrap().len(), 1);
        assert_eq!(sim.breaches(), [""; 0]);

        sim.refuse_newer_structs(Status::Success);
        let newer = gpu.gpu_instance_profile_by_id(9).unwrap();
        assert_eq!(newer.supports_graphics, Some(false));
    }
}

#[test]
fn every_other_struct_steps_down_however_it_is_refused() {
    for refusal in REFUSALS {
        let sim = NvmlSim::new().unwrap();
        remove(
            &sim,
            &[
                "nvmlDeviceGetGpuFabricInfo_v5",
                "nvmlDeviceGetGpuFabricInfo_v4",
                "nvmlDeviceGetNvLinkInfo_v3",
            ],
        );
        sim.refuse_newer_structs(refusal);
        let gpu = sim.init().unwrap().device_by_index(0).unwrap();

        let fabric = json!({ "cliqueId": 6, "healthMask": 1 });
        set(&sim, "nvmlDeviceGetGpuFabricInfoV(2)", fabric);
        let fabric = gpu.fabric_info().unwrap();
        assert_eq!((fabric.cliques[0].id, fabric.health_summary), (6, None));
        assert_eq!(fabric.health.unwrap().is_bandwidth_degraded, Some(true));

        set(&sim, "nvmlDeviceGetNvLinkInfo(1)", json!(1));
        let links = gpu.nvlink_info().unwrap();
        assert_eq!((links.is_encrypted, links.firmware), (true, None));

        set(&sim, "nvmlDeviceGetPlatformInfo(1)", json!({"moduleId": 3}));
        assert_eq!(gpu.platform_info().unwrap().module_id, 3);

        for function in ["Supported", "Creatable"] {
            let query = format!("nvmlDeviceGetVgpuType{function}Placements(7, 1)");
            let places = json!({ "placementSize": 4, "placementIds": [4, 8] });
            set(&sim, &query, places);
        }
        let vgpu_type = gpu.nvml().vgpu_type_by_id(7);
        let supported = |mode| gpu.supported_vgpu_placements(&vgpu_type, mode);
        assert_eq!(supported(PlacementMode::Heterogeneous).unwrap().ids, [4, 8]);
        assert_eq!(gpu.creatable_vgpu_placements(&vgpu_type).unwrap().size, 4);
        // The first version has no mode, and must not answer for this one.
        assert_eq!(failure(supported(PlacementMode::Homogeneous)).1, refusal);
    }
}

#[test]
fn a_wrong_argument_keeps_its_own_error() {
    let function = "nvmlDeviceGetGpuInstanceProfileInfoV";
    let (sim, gpu) = machine();
    let wrong = || failure(gpu.gpu_instance_profile(20.into()));
    assert_eq!(wrong(), (function, Status::InvalidArgument));

    sim.refuse_newer_structs(Status::InvalidArgument);
    assert_eq!(wrong(), (function, Status::InvalidArgument));
    let lacking = gpu.gpu_instance_profile(GpuInstanceKind::Slices8);
    assert_eq!(failure(lacking).1, Status::NotSupported);

    // A driver that has dropped the second version.
    sim.refuse_newer_structs(Status::Success);
    set(&sim, &format!("{function}(20, 2)"), json!({ "error": 25 }));
    assert_eq!(wrong(), (function, Status::InvalidArgument));

    // Only the function that was refused is tried again.
    let newest = "nvmlDeviceGetGpuFabricInfo_v5";
    sim.fail(newest, Status::InvalidArgument).unwrap();
    let refused = failure(gpu.fabric_info());
    assert_eq!(refused, (newest, Status::InvalidArgument));
}

#[test]
fn a_mig_device_is_found_by_its_bytes_on_a_driver_that_takes_only_text() {
    let sim = NvmlSim::new().unwrap();
    sim.gpu(0).unwrap().split(&["3g.40gb", "1g.10gb"]).unwrap();
    remove(&sim, &["nvmlDeviceGetHandleByUUIDV"]);
    let nvml = sim.init().unwrap();
    let gpu = nvml.device_by_index(0).unwrap();
    for device in [gpu.mig_device_by_index(1).unwrap(), gpu] {
        assert_eq!(nvml.device_by_uuid_bytes(uuid_bytes(&device)), Ok(device));
    }

    let function = "nvmlDeviceGetHandleByUUID";
    let stranger = || failure(nvml.device_by_uuid_bytes([7; 16]));
    assert_eq!(stranger(), (function, Status::NotFound));
    sim.fail(function, Status::GpuLost).unwrap();
    assert_eq!(stranger(), (function, Status::GpuLost));
}

#[test]
fn an_integer_that_is_marked_as_a_double_is_read_as_an_integer() {
    let (sim, gpu) = machine();
    let mark = |id: FieldId, bits: u64| {
        let query = format!("nvmlDeviceGetFieldValues({}, 0)", id.0);
        set(&sim, &query, json!({ "valueType": 0, "value": bits }));
        gpu.field_value(id).unwrap().value
    };
    assert_eq!(mark(FieldId::MEMORY_TEMP, 47), Value::Unsigned(47));
    assert_eq!(gpu.memory_temperature(), Ok(Celsius(47)));
    let energy = FieldId::TOTAL_ENERGY_CONSUMPTION;
    assert_eq!(mark(energy, 1 << 40), Value::Unsigned(1 << 40));

    for double in [47.0, 46.6, 0.0, -8.0, 1e-15, f64::MIN_POSITIVE] {
        let value = mark(FieldId::MEMORY_TEMP, double.to_bits());
        assert_eq!(value, Value::Float(double));
        assert_eq!(gpu.memory_temperature(), Ok(Celsius(double.round() as i32)));
    }

    for count in [0, 4] {
        mark(FieldId::NVLINK_LINK_COUNT, count);
        assert_eq!(gpu.nvlinks().unwrap().len() as u64, count);
    }

    let samples = json!([0, [{ "timeStamp": 1u64 << 36, "sampleValue": 300_000 }]]);
    set(&sim, "nvmlDeviceGetSamples(0)", samples);
    let samples = gpu.samples(Sampling::Power, None).unwrap();
    assert_eq!(samples[0].value, Value::Unsigned(300_000));
}

/// A machine whose vGPU scheduler has only the first functions.
fn vgpu_host(driver: &str) -> (NvmlSim, Device) {
    let sim = NvmlSim::new().unwrap();
    sim.set("nvmlSystemGetDriverVersion", driver).unwrap();
    remove(
        &sim,
        &[
            "nvmlDeviceGetVgpuSchedulerState_v2",
            "nvmlDeviceGetVgpuSchedulerLog_v2",
            "nvmlDeviceSetVgpuSchedulerState_v2",
        ],
    );
    let gpu = sim.init().unwrap().device_by_index(0).unwrap();
    (sim, gpu)
}

#[test]
fn adaptive_round_robin_is_read_and_set_in_the_drivers_own_numbers() {
    let engine = SchedulerEngine::Graphics;
    for (driver, off, on) in [
        ("525.85.07", 0, 1),
        ("535.54.06", 0, 1),
        ("535.86.10", 0, 1),
        ("535.104.06", 1, 2),
        ("536.22", 0, 1),
        ("537.13", 1, 2),
        ("580.178.04", 1, 2),
    ] {
        let (sim, gpu) = vgpu_host(driver);
        let read = |mode: u32, words: [u64; 2]| {
            let answer = json!({ "arrMode": mode, "schedulerParams": words[0] | words[1] << 32 });
            set(&sim, "nvmlDeviceGetVgpuSchedulerState", answer.clone());
            set(&sim, "nvmlDeviceGetVgpuSchedulerLog", answer);
            let state = gpu.vgpu_scheduler_state(engine).unwrap();
            assert_eq!(gpu.vgpu_scheduler_log(engine).unwrap().state, state);
            (state.averaging_factor, state.timeslice.as_nanos())
        };
        assert_eq!(read(on, [33, 2000]), (Some(33), 2000), "{driver}");
        assert_eq!(read(off, [5000, 0]), (None, 5000), "{driver}");

        let settings = SchedulerSettings::new(SchedulerPolicy::EqualShare);
        gpu.control().set_vgpu_scheduler(engine, settings).unwrap();
        let sent = sim.changes().remove(0);
        let expected = format!("gpu0: nvmlDeviceSetVgpuSchedulerState(2, {on}, ");
        assert!(sent.starts_with(&expected), "{driver}: {sent}");
    }
}

#[test]
fn the_scheduler_of_a_driver_with_no_version_is_not_set_by_a_guess() {
    let (sim, gpu) = vgpu_host("beta");
    let settings = SchedulerSettings::new(SchedulerPolicy::EqualShare);
    let result = (gpu.control()).set_vgpu_scheduler(SchedulerEngine::Graphics, settings);
    assert!(matches!(result, Err(Error::BadAnswer { .. })));
    assert_eq!(sim.changes(), [""; 0]);
}

#[test]
fn the_black_boxs_flush_has_its_date_in_any_unit() {
    let (sim, gpu) = machine();
    let read = |start: u64| {
        set(
            &sim,
            "nvmlDeviceGetLastBBXFlushTime",
            json!([start, 92_672]),
        );
        let flush = gpu.last_black_box_flush().unwrap();
        assert_eq!(flush.duration, Duration::from_micros(92_672));
        flush.started.duration_since(UNIX_EPOCH).unwrap()
    };
    // What nvidia-smi prints as 2024/09/26 04:50:04.817.
    let millis = 1_727_326_204_817;
    for start in [millis, millis * 1000, millis * 1_000_000] {
        assert_eq!(read(start), Duration::from_millis(millis));
    }
    assert_eq!(read(millis / 1000), Duration::from_secs(millis / 1000));
    assert_eq!(read(0), Duration::ZERO);
    assert_eq!(read(u64::MAX), Duration::from_micros(u64::MAX / 1000));
}

#[test]
fn a_destroyed_mig_device_fails_where_an_old_driver_only_lacks_the_field() {
    let (function, id) = ("nvmlDeviceGetFieldValues", FieldId::MEMORY_TEMP);
    let (sim, gpu) = machine();
    sim.gpu(0).unwrap().split(&["3g.40gb", "1g.10gb"]).unwrap();
    let [destroyed, live] = [0, 1].map(|index| gpu.mig_device_by_index(index).unwrap());
    let instance = gpu.gpu_instance_by_id(1).unwrap();
    let inner = instance.compute_instance_by_id(0).unwrap();
    inner.control().destroy().unwrap();

    let dead = (function, Status::InvalidArgument);
    assert_eq!(failure(destroyed.field_value(id)), dead);
    assert_eq!(failure(destroyed.field_values_for([id])), dead);
    assert_eq!(failure(destroyed.nvlinks()), dead);
    assert!(!destroyed.memory_temperature().unwrap_err().is_unsupported());

    sim.fail(function, Status::InvalidArgument).unwrap();
    for device in [&gpu, &live] {
        let lacking = device.field_value(id).unwrap_err();
        assert!(matches!(lacking, Error::UnknownField { .. }));
        assert_eq!(device.field_values_for([id]), Ok(vec![Err(lacking)]));
    }
    assert_eq!(failure(destroyed.field_value(id)), dead);
}

#[test]
fn a_field_that_is_answered_costs_one_call() {
    let (sim, gpu) = machine();
    gpu.field_value(FieldId::MEMORY_TEMP).unwrap();
    let calls = ["nvmlDeviceGetFieldValues", "nvmlDeviceGetIndex"].map(|f| sim.calls(f).unwrap());
    assert_eq!(calls, [1, 0]);
}

/// Under `NVML_MPS_DEVICE_ENUMERATION=1`, the devices are MPS's locality domains.
#[test]
fn the_domains_of_one_gpu_are_found_with_the_few_functions_of_mpss_view() {
    const WORKING: &str = "Init_v2 InitWithFlags Shutdown SystemGetNVMLVersion DeviceGetCount_v2 \
        DeviceGetHandleByIndex_v2 DeviceGetIndex DeviceGetHandleByUUID DeviceGetUUID \
        DeviceGetHandleByPciBusId_v2 DeviceGetName DeviceGetCudaComputeCapability \
        DeviceGetPciInfo_v3 DeviceGetNumaNodeId DeviceGetCpuAffinity DeviceGetMemoryInfo \
        DeviceGetMemoryInfo_v2 DeviceGetP2PStatus DeviceGetAccountingMode";
    let sim = NvmlSim::with_gpus(2).unwrap();
    for function in NvmlSim::functions() {
        sim.fail(function, Status::NotSupported).unwrap();
    }
    for name in WORKING.split(' ') {
        sim.fail(&format!("nvml{name}"), Status::Success).unwrap();
    }
    for index in 0..2 {
        let domain = sim.gpu(index).unwrap();
        let address = json!({ "bus": 59 });
        domain.set("nvmlDeviceGetPciInfo_v3", address).unwrap();
    }

    let nvml = sim.init().unwrap();
    let domains = [0, 1].map(|index| nvml.device_by_index(index).unwrap());
    let by_ordinal = nvml.cuda_devices(&CudaEnvironment::default());
    assert_eq!(by_ordinal.unwrap(), domains);
    for domain in domains {
        assert_eq!(domain.pci_info().unwrap().address().bus, 59);
        assert_eq!(domain.mig_devices(), Ok(vec![]));
        // This id needs the driver's version, which the view does not give.
        let moved = domain.field_value(FieldId::PWR_SMOOTHING_ENABLED);
        assert!(moved.unwrap_err().is_unsupported());
        assert_eq!(nvml.device_by_uuid_bytes(uuid_bytes(&domain)), Ok(domain));
    }
}
