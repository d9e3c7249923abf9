//! Replacing what identifies a machine or its users.

use nvkit_core::process;
use serde_json::{Value, json};

use crate::nvml::answers::{Answers, function_of};

/// Gives an object identifiers that are made from `number` alone.
pub(in crate::nvml) fn replace_identifiers(answers: &mut Answers, number: usize) {
    let is_telling = |query: &&String| replacement(query).is_some();
    let queries: Vec<_> = answers.queries().filter(is_telling).cloned().collect();
    for (serial, query) in queries.iter().enumerate() {
        // The system has answers for many vGPUs, which must stay apart.
        let number = if query.starts_with("nvmlVgpu") {
            serial
        } else {
            number
        };
        if let Some(replace) = replacement(query) {
            answers.edit(query, |answer| replace(answer, number));
        }
    }
}

fn replacement(query: &str) -> Option<fn(&mut Value, usize)> {
    Some(match function_of(query).trim_start_matches("nvml") {
        "DeviceGetUUID" | "VgpuInstanceGetUUID" | "VgpuInstanceGetMdevUUID" => uuid,
        "VgpuInstanceGetVmID" => |answer, number| uuid(&mut answer[0], number),
        "GetExcludedDeviceInfoByIndex" => |answer, _| uuid(&mut answer["uuid"], 0xffff_ffff),
        "DeviceGetSerial" => serial,
        "UnitGetUnitInfo" => |answer, number| serial(&mut answer["serial"], number),
        "DeviceGetPdi" => |answer, number| *answer = number.into(),
        "DeviceGetHostname_v1" => |answer, _| *answer = "host".into(),
        "DeviceGetPlatformInfo"
        | "DeviceGetGpuFabricInfo"
        | "DeviceGetGpuFabricInfoV"
        | "DeviceGetGpuFabricInfo_v4"
        | "DeviceGetGpuFabricInfo_v5" => |answer, _| {
            for field in ["ibGuid", "rackGuid", "chassisSerialNumber", "clusterUuid"] {
                // All zeros mean that there is none.
                if let Some(bytes) = answer.get_mut(field).filter(|bytes| **bytes != "") {
                    *bytes = json!([1]);
                }
            }
        },
        "DeviceGetVgpuMetadata" | "VgpuInstanceGetMetadata" => {
            |answer, _| answer["opaqueData"] = "".into()
        }
        "SystemGetProcessName" => |answer, _| file_name(answer),
        "DeviceGetVgpuProcessUtilization" | "DeviceGetVgpuProcessesUtilizationInfo" => {
            |answer, _| {
                let samples = answer.as_array_mut().into_iter().flatten();
                samples.for_each(|sample| file_name(&mut sample["processName"]));
            }
        }
        _ => return None,
    })
}

fn uuid(answer: &mut Value, number: usize) {
    let old = answer.as_str().unwrap_or_default();
    let prefix = ["GPU-", "MIG-"]
        .into_iter()
        .find(|prefix| old.starts_with(prefix));
    // The first digits differ too, since CUDA lets a UUID be cut short.
    *answer = format!(
        "{}{number:08x}-0000-4000-8000-{number:012x}",
        prefix.unwrap_or("")
    )
    .into();
}

fn serial(answer: &mut Value, number: usize) {
    *answer = format!("{number:013}").into();
}

/// Keeps the program's own name, and none of its folders or arguments.
fn file_name(answer: &mut Value) {
    *answer = process::name(&[answer.as_str().unwrap_or("process")]).into();
}
