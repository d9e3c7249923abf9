//! From CUDA's ordinals to devices.

use nvkit_sim::NvmlSim;
use nvml::{CudaEnvironment, Error, Nvml, OrdinalError, Status};
use serde_json::json;

fn visible(list: &str) -> CudaEnvironment {
    CudaEnvironment::default().visible_devices(list)
}

fn indices(nvml: &Nvml, environment: CudaEnvironment) -> nvml::Result<Vec<u32>> {
    let devices = nvml.cuda_devices(&environment)?;
    devices.iter().map(nvml::Device::index).collect()
}

#[test]
fn the_variable_is_read_as_cuda_reads_it() {
    let nvml = NvmlSim::with_gpus(4).unwrap().init().unwrap();
    let whole = nvml.device_by_index(3).unwrap().uuid().unwrap();
    assert_eq!(
        indices(&nvml, CudaEnvironment::default()),
        Ok(vec![0, 1, 2, 3])
    );
    for (list, expected) in [
        ("", &[][..]),
        ("2,0", &[2, 0]),
        (" 2, 1x", &[2, 1]),
        ("0,2,-1,1", &[0, 2]),
        ("1,4,0", &[1]),
        ("1,0,1", &[]),
        ("NoDevFiles", &[]),
        ("1,GPU-00000002", &[1]),
        ("GPU-00000002,GPU-00000001-0", &[2, 1]),
        ("GPU-00000002,0", &[2]),
        ("GPU-0000000", &[]),
        ("GPU-", &[]),
        (&whole, &[3]),
    ] {
        assert_eq!(indices(&nvml, visible(list)).unwrap(), expected, "{list:?}");
    }
}

#[test]
fn unlike_gpus_have_an_order_only_by_bus_or_by_uuid() {
    let sim = NvmlSim::with_gpus(2).unwrap();
    let first = json!({ "domain": 9, "pciDeviceId": 1 });
    sim.gpu(0)
        .unwrap()
        .set("nvmlDeviceGetPciInfoExt", first)
        .unwrap();
    let nvml = sim.init().unwrap();
    let error = indices(&nvml, visible("0")).unwrap_err();
    assert_eq!(error, Error::Ordinal(OrdinalError::MixedGpus));
    assert!(error.to_string().contains("CUDA_DEVICE_ORDER=PCI_BUS_ID"));
    assert_eq!(
        indices(&nvml, visible("0,1").device_order("PCI_BUS_ID")),
        Ok(vec![1, 0])
    );
    assert_eq!(indices(&nvml, visible("GPU-00000001")), Ok(vec![1]));
}

#[test]
fn a_forbidden_gpu_is_skipped_and_a_lost_one_is_no_guess() {
    let sim = NvmlSim::with_gpus(3).unwrap();
    sim.set("nvmlDeviceGetHandleByIndex_v2(0)", json!({ "error": 4 }))
        .unwrap();
    let nvml = sim.init().unwrap();
    assert_eq!(indices(&nvml, visible("0")), Ok(vec![1]));

    let whole = nvml.device_by_index(2).unwrap().uuid().unwrap();
    sim.gpu(1).unwrap().lose();
    assert_eq!(
        indices(&nvml, visible("0")).unwrap_err().status(),
        Some(Status::GpuLost)
    );
    assert_eq!(indices(&nvml, visible(&whole)), Ok(vec![2]));
}

#[test]
fn under_mig_only_one_named_instance_is_certain() {
    let sim = NvmlSim::new().unwrap();
    sim.gpu(0).unwrap().split(&["3g.40gb", "2g.20gb"]).unwrap();
    let nvml = sim.init().unwrap();
    let gpu = nvml.device_by_index(0).unwrap();
    let parts = gpu.mig_devices().unwrap();
    let [whole, first, second] = [&gpu, &parts[0], &parts[1]].map(|each| each.uuid().unwrap());
    for name in [&second, &format!("MIG-{whole}/2/0")] {
        assert_eq!(nvml.cuda_devices(&visible(name)).unwrap(), parts[1..]);
    }
    for list in ["0", &whole, &format!("{first},{second}")] {
        assert_eq!(
            nvml.cuda_devices(&visible(list)),
            Err(OrdinalError::Mig.into())
        );
    }
}

#[test]
fn an_ordinal_past_the_last_says_how_many_there_are() {
    let nvml = NvmlSim::new().unwrap().init().unwrap();
    let message = nvml.device_by_cuda_ordinal(5).unwrap_err().to_string();
    assert!(
        message.starts_with("there is no CUDA device 5: CUDA sees "),
        "{message}"
    );
}
