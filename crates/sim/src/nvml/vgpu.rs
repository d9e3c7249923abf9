//! A scripted vGPU. No vGPU host has been recorded, so its answers are only plausible.

use nvml::raw::sys::*;
use serde_json::{Value, json};

use super::machine::{Machine, SYSTEM};

/// Starts a vGPU on `gpu`, and returns its id.
pub(super) fn add(machine: &mut Machine, gpu: usize, type_name: &str, bytes: u64) -> u32 {
    let total = machine.objects[gpu]
        .answers
        .value("nvmlDeviceGetMemoryInfo");
    let total = total
        .and_then(|memory| memory["total"].as_u64())
        .unwrap_or(bytes);
    let system = &mut machine.objects[SYSTEM].answers;
    let first_free = |function: &str, is_reusable: &dyn Fn(&Value) -> bool| {
        let is_free = |id: &u32| {
            system
                .get(&format!("{function}({id})"))
                .is_none_or(is_reusable)
        };
        (1..).find(is_free).unwrap_or(0)
    };
    let kind = first_free("nvmlVgpuTypeGetName", &|name| *name == type_name);
    let id = first_free("nvmlVgpuInstanceGetType", &|_| false);
    let driver = system.value("nvmlSystemGetDriverVersion").cloned();
    let uuid = |group: u32| format!("00000000-0000-4000-{group}-{id:012x}");

    for (query, answer) in [
        ("Name", type_name.into()),
        ("Class", "Compute".into()),
        ("FramebufferSize", bytes.into()),
        ("NumDisplayHeads", 1.into()),
        ("MaxInstancesPerVm", 1.into()),
        (
            "GpuInstanceProfileId",
            Value::from(INVALID_GPU_INSTANCE_PROFILE_ID),
        ),
    ] {
        system.put(format!("nvmlVgpuTypeGet{query}({kind})"), answer);
    }
    for (query, answer) in [
        ("Type", kind.into()),
        ("UUID", uuid(8002).into()),
        ("VmID", json!([uuid(8003), NVML_VGPU_VM_ID_UUID.0])),
        ("VmDriverVersion", driver.unwrap_or("Not Available".into())),
        ("FbUsage", 0.into()),
        ("GpuInstanceId", INVALID_GPU_INSTANCE_ID.into()),
        (
            "LicenseInfo_v2",
            json!({ "isLicensed": 1, "currentState": NVML_GRID_LICENSE_STATE_LICENSED }),
        ),
    ] {
        system.put(format!("nvmlVgpuInstanceGet{query}({id})"), answer);
    }

    let host = &mut machine.objects[gpu].answers;
    let most = (total / bytes.max(1)).min(32);
    host.put(
        "nvmlDeviceGetVirtualizationMode",
        NVML_GPU_VIRTUALIZATION_MODE_HOST_VGPU.0,
    );
    host.put(format!("nvmlVgpuTypeGetMaxInstances({kind})"), most);
    host.append("nvmlDeviceGetSupportedVgpus", kind);
    host.append("nvmlDeviceGetCreatableVgpus", kind);
    host.append("nvmlDeviceGetActiveVgpus", id);
    id
}
