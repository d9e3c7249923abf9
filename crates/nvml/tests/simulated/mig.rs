//! MIG devices and instances.

use std::thread;

use nvkit_sim::NvmlSim;
use nvml::Status;
use nvml::mig::{GpuInstanceKind, Placement};
use serde_json::json;

use crate::{machine, set};

fn status<T: std::fmt::Debug>(result: nvml::Result<T>) -> Status {
    result.unwrap_err().status().unwrap()
}

#[test]
fn mig_devices_are_listed_and_queried_like_any_device() {
    let (sim, gpu) = machine();
    assert_eq!(
        (gpu.mig_devices(), gpu.gpu_instances()),
        (Ok(vec![]), Ok(vec![]))
    );
    sim.gpu(0)
        .unwrap()
        .split(&["3g.40gb", "2g.20gb", "1g.10gb"])
        .unwrap();
    gpu.gpu_instance_by_id(2)
        .unwrap()
        .compute_instances()
        .unwrap()[0]
        .control()
        .destroy()
        .unwrap();

    let parts = gpu.mig_devices().unwrap();
    let summary = parts.iter().map(|part| {
        assert_eq!(
            gpu.nvml().device_by_uuid(part.uuid().unwrap()).as_ref(),
            Ok(part)
        );
        assert_eq!(
            (part.is_mig_device(), part.mig_parent_device()),
            (Ok(true), Ok(gpu.clone()))
        );
        let ids = (
            part.gpu_instance_id().unwrap(),
            part.compute_instance_id().unwrap(),
        );
        (
            part.index().unwrap(),
            ids,
            part.memory_info().unwrap().total >> 20,
        )
    });
    assert_eq!(
        Vec::from_iter(summary),
        [(0, (1, 0), 40448), (2, (3, 0), 9984)]
    );
}

#[test]
fn an_instance_is_destroyed_on_request_and_never_on_drop() {
    let (sim, gpu) = machine();
    assert_eq!(
        status(gpu.control().create_gpu_instance(9, None)),
        Status::NotSupported
    );
    assert_eq!(gpu.control().set_mig_mode(true), Ok(Ok(())));
    let place = Placement { start: 4, size: 4 };
    let created = gpu.control().create_gpu_instance(9, Some(place)).unwrap();
    drop((
        created.control().create_compute_instance(0, None).unwrap(),
        created,
    ));

    let [instance] = &gpu.gpu_instances().unwrap()[..] else {
        panic!()
    };
    assert_eq!(instance.info().unwrap().placement, place);
    let again = gpu.control().create_gpu_instance(9, Some(place));
    assert_eq!(status(again), Status::InsufficientResources);
    assert_eq!(status(instance.control().destroy()), Status::InUse);

    let inner = instance.compute_instance_by_id(0).unwrap();
    let part = inner.mig_device().unwrap().unwrap();
    inner.control().destroy().unwrap();
    instance.control().destroy().unwrap();
    assert_eq!(
        [status(instance.info()), status(inner.info())],
        [Status::NotFound; 2]
    );
    assert_eq!(status(instance.control().destroy()), Status::NotFound);
    assert_eq!(
        sim.breaches(),
        [""; 0],
        "no dead instance reached the driver"
    );
    assert_eq!(status(part.name()), Status::InvalidArgument);
}

#[test]
fn no_dead_handle_reaches_the_driver_while_another_thread_destroys() {
    let (sim, gpu) = machine();
    gpu.control().set_mig_mode(true).unwrap().unwrap();
    let create = || gpu.control().create_gpu_instance(0, None).unwrap();
    let watched = create();
    thread::scope(|scope| {
        let churn = scope.spawn(|| {
            for _ in 0..50 {
                watched.control().destroy().unwrap();
                create();
            }
        });
        while !churn.is_finished() {
            assert!(
                watched
                    .info()
                    .map_or_else(|e| e.status() == Some(Status::NotFound), |i| i.id == 1)
            );
            thread::yield_now();
        }
    });
    assert_eq!(sim.breaches(), [""; 0]);
}

#[test]
fn a_profile_has_its_name_whichever_struct_version_the_driver_knows() {
    let (sim, gpu) = machine();
    let read = || {
        let profile = gpu.gpu_instance_profile(GpuInstanceKind::Slices2).unwrap();
        (profile.name.unwrap(), profile.supports_graphics)
    };
    // The recorded driver leaves the name out of the third.
    assert_eq!(read(), ("MIG 2g.20gb".into(), Some(false)));
    set(
        &sim,
        "nvmlDeviceGetGpuInstanceProfileInfoV(1, 3)",
        json!({ "error": 25 }),
    );
    assert_eq!(read(), ("MIG 2g.20gb".into(), None));

    let ids = gpu
        .gpu_instance_profiles()
        .unwrap()
        .into_iter()
        .map(|profile| profile.id);
    assert_eq!(Vec::from_iter(ids), [19, 14, 9, 5, 0, 20, 15]);
}

#[test]
fn a_split_that_cannot_be_says_why() {
    let (sim, _gpu) = machine();
    let message = |profiles| sim.gpu(0).unwrap().split(profiles).unwrap_err().to_string();
    assert!(message(&["1g.5gb"]).contains("only 1g.10gb, 2g.20gb"));
    assert!(message(&["4g.40gb", "4g.40gb"]).contains("no room left for 4g.40gb"));
}

#[test]
fn a_hung_gpu_blocks_no_other_gpus_instances() {
    let sim = NvmlSim::with_gpus(2).unwrap();
    let nvml = sim.init().unwrap();
    let [stuck, healthy] = [0, 1].map(|index| {
        sim.gpu(index).unwrap().split(&["1g.10gb"]).unwrap();
        let gpu = nvml.device_by_index(index).unwrap();
        gpu.gpu_instances().unwrap().remove(0)
    });
    let part = healthy.compute_instances().unwrap().remove(0);
    let function = "nvmlGpuInstanceGetInfo";
    let before = sim.calls(function).unwrap();
    thread::scope(|scope| {
        let _hang = sim.gpu(0).unwrap().hang_in(function).unwrap();
        scope.spawn(|| stuck.info().unwrap());
        while sim.calls(function).unwrap() == before {
            thread::yield_now();
        }
        part.control().destroy().unwrap();
    });
    assert_eq!(healthy.compute_instances(), Ok(vec![]));
}
