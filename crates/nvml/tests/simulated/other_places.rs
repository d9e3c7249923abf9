//! Readings that a machine lacks in the usual place, and has in another.

use nvkit_sim::{NvmlSim, Preset};
use nvml::snapshot::{Metrics, Missing, Sampler, Snapshot};
use nvml::*;
use serde_json::json;

use crate::{machine, set};

fn poll(sim: &NvmlSim) -> Snapshot {
    let builder = Sampler::builder(Metrics::all()).deadline(None);
    builder.gpus(&sim.init().unwrap(), [0]).poll().remove(0)
}

#[test]
fn the_older_function_answers_where_the_newer_fails_for_no_reason() {
    let memory = poll(&NvmlSim::preset(Preset::Wsl).unwrap()).memory.unwrap();
    assert_eq!((memory.used, memory.reserved), (1_372_389_376, None));

    let sim = NvmlSim::new().unwrap();
    for newer in [
        "TemperatureV",
        "PciInfoExt",
        "ComputeRunningProcesses_v2",
        "RemappedRows_v2",
    ] {
        sim.fail(&format!("nvmlDeviceGet{newer}"), Status::Unknown)
            .unwrap();
    }
    let gpu = poll(&sim);
    assert_eq!(gpu.temperature, Ok(Celsius(39)));
    assert_eq!(gpu.compute_processes.unwrap()[0].pid, 625);
    assert!(gpu.pci_info.is_ok() && gpu.remapped_rows.is_ok());

    // The failure is not passed off as a lack.
    sim.fail("nvmlDeviceGetTemperature", Status::NotSupported)
        .unwrap();
    let why = poll(&sim).temperature.unwrap_err().to_string();
    assert!(why.starts_with("nvmlDeviceGetTemperatureV failed"), "{why}");
}

#[test]
fn memory_is_unified_only_where_the_gpu_has_none() {
    let gpu = poll(&NvmlSim::preset(Preset::UnifiedMemory).unwrap());
    assert_eq!(
        (gpu.is_memory_unified, gpu.memory),
        (Ok(true), Err(Missing::Unsupported))
    );
    let sim = NvmlSim::new().unwrap();
    assert_eq!(poll(&sim).is_memory_unified, Ok(false));
    sim.gpu(0).unwrap().split(&["7g.80gb"]).unwrap();
    for function in ["nvmlDeviceGetMemoryInfo", "nvmlDeviceGetMemoryInfo_v2"] {
        set(&sim, function, json!({ "error": 3 }));
    }
    assert_eq!(poll(&sim).is_memory_unified, Ok(false));
}

#[test]
fn without_libcuda_the_cuda_version_is_nvmls_own_or_is_lacking() {
    let sim = NvmlSim::preset(Preset::MigContainer).unwrap();
    let nvml = sim.init().unwrap();
    assert_eq!(nvml.cuda_driver_version(), Ok(CudaVersion::new(13, 0)));
    sim.fail("nvmlSystemGetCudaDriverVersion", Status::LibraryNotFound)
        .unwrap();
    assert_eq!(nvml.cuda_driver_version().optional(), Ok(None));
}

#[test]
fn power_comes_from_a_field_or_the_samples_if_its_function_is_unsupported() {
    let (sim, _) = machine();
    let lack = |query: &str| {
        set(
            &sim,
            &format!("nvmlDeviceGet{query}"),
            json!({ "error": 3 }),
        )
    };
    lack("PowerUsage");
    assert_eq!(poll(&sim).power, Ok(Milliwatts(144_765)));
    lack("FieldValues(185, 0)");
    assert_eq!(poll(&sim).power, Ok(Milliwatts(144_727)));
    lack("FieldValues(186, 0)");
    assert!((100_000..200_000).contains(&poll(&sim).power.unwrap().0));
    lack("Samples(0)");
    assert_eq!(poll(&sim).power, Err(Missing::Unsupported));
}

#[test]
fn processes_are_listed_from_mig_devices_and_from_mps() {
    let sim = NvmlSim::preset(Preset::MigContainer).unwrap();
    let places = || {
        let processes = poll(&sim).processes.unwrap().into_iter().map(|it| it.info);
        Vec::from_iter(processes.map(|it| (it.pid, it.gpu_instance_id, it.compute_instance_id)))
    };
    let in_instance = (625, Some(1), Some(0));
    assert_eq!(places(), [in_instance]);
    assert_eq!(poll(&sim).graphics_processes, Ok(vec![]));
    set(&sim, "nvmlDeviceGetComputeRunningProcesses", json!([]));
    assert_eq!(places(), [in_instance]);

    let client = json!([{ "pid": 700, "gpuInstanceId": 1 }]);
    set(&sim, "nvmlDeviceGetMPSComputeRunningProcesses", client);
    assert_eq!(places(), [in_instance, (700, Some(1), Some(0))]);

    // With no list at all, nothing says that the GPU is idle.
    sim.fail(
        "nvmlDeviceGetComputeRunningProcesses_v2",
        Status::NoPermission,
    )
    .unwrap();
    assert_eq!(poll(&sim).compute_processes, Err(Missing::Denied));
}

#[test]
fn a_mig_device_that_fails_is_told_of_and_hides_no_other() {
    let (sim, gpu) = machine();
    let parent = sim.gpu(0).unwrap();
    parent.split(&["1g.10gb"; 4]).unwrap();
    let by_index = |index| format!("nvmlDeviceGetMigDeviceHandleByIndex({index})");
    (parent.mig_device(2).unwrap())
        .set("nvmlDeviceGetGpuInstanceId", json!({ "error": 999 }))
        .unwrap();
    set(&sim, &by_index(0), json!({ "error": 999 }));
    set(&sim, &by_index(1), json!({ "error": 4 }));
    let results = gpu.mig_device_results().unwrap();
    assert_eq!(
        Vec::from_iter(results.iter().map(Result::is_ok)),
        [false, false, true, true]
    );
    assert_eq!(gpu.mig_devices().unwrap().len(), 2);

    let snapshot = poll(&sim);
    let instances = snapshot.mig_instances.unwrap();
    assert_eq!(Vec::from_iter(instances.iter().map(|it| it.id)), [4]);
    assert_eq!(snapshot.mig_failures.unwrap().len(), 2);

    (2..4).for_each(|index| set(&sim, &by_index(index), json!({ "error": 999 })));
    assert_eq!(
        gpu.mig_devices().unwrap_err().status(),
        Some(Status::Unknown)
    );
}
