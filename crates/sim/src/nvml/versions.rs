//! A script that names one version of a function reaches the version that the safe crate calls.

use std::collections::BTreeSet;

use nvml::Status;
use nvml::raw::sys::*;
use serde_json::{Value, json};

use super::answers::{Answers, failure, inputs_of, query, status_of};
use super::machine::Machine;
use super::places::{field, license, newer_remapped_rows};
use super::protocol::{PROTOCOLS, Protocol};
use crate::faults::Faults;

/// Each row is the functions that the safe crate tries for one job, in order, less their `nvml`.
const FALLBACKS: &[&str] = &[
    "DeviceGetAccountingStats_v2 DeviceGetAccountingStats",
    "DeviceGetComputeRunningProcesses_v2 DeviceGetComputeRunningProcesses_v3 \
     DeviceGetComputeRunningProcesses",
    "DeviceGetCurrentClocksEventReasons DeviceGetCurrentClocksThrottleReasons",
    "DeviceGetDriverModel_v2 DeviceGetDriverModel",
    "DeviceGetFanSpeed_v2 DeviceGetFanSpeed",
    "DeviceGetGpuFabricInfo_v5 DeviceGetGpuFabricInfo_v4 DeviceGetGpuFabricInfoV \
     DeviceGetGpuFabricInfo",
    "DeviceGetGpuInstanceProfileInfoV DeviceGetGpuInstanceProfileInfo",
    "DeviceGetGraphicsRunningProcesses_v2 DeviceGetGraphicsRunningProcesses_v3 \
     DeviceGetGraphicsRunningProcesses",
    "DeviceGetMemoryInfo_v2 DeviceGetMemoryInfo",
    "DeviceGetMPSComputeRunningProcesses_v2 DeviceGetMPSComputeRunningProcesses_v3 \
     DeviceGetMPSComputeRunningProcesses",
    "DeviceGetNvLinkInfo_v3 DeviceGetNvLinkInfo",
    "DeviceGetPciInfoExt DeviceGetPciInfo_v3",
    "DeviceGetProcessesUtilizationInfo DeviceGetProcessUtilization",
    "DeviceGetRemappedRows_v2 DeviceGetRemappedRows",
    "DeviceGetSupportedClocksEventReasons DeviceGetSupportedClocksThrottleReasons",
    "DeviceGetTemperatureV DeviceGetTemperature",
    "DeviceGetVgpuInstancesUtilizationInfo DeviceGetVgpuUtilization",
    "DeviceGetVgpuProcessesUtilizationInfo DeviceGetVgpuProcessUtilization",
    "DeviceGetVgpuSchedulerLog_v2 DeviceGetVgpuSchedulerLog",
    "DeviceGetVgpuSchedulerState_v2 DeviceGetVgpuSchedulerState",
    "DeviceSetVgpuSchedulerState_v2 DeviceSetVgpuSchedulerState",
    "DeviceWorkloadPowerProfileUpdateProfiles_v1 DeviceWorkloadPowerProfileClearRequestedProfiles",
    "DeviceWorkloadPowerProfileUpdateProfiles_v1 DeviceWorkloadPowerProfileSetRequestedProfiles",
    "GpuInstanceGetComputeInstanceProfileInfoV GpuInstanceGetComputeInstanceProfileInfo",
    "GpuInstanceGetVgpuSchedulerLog_v2 GpuInstanceGetVgpuSchedulerLog",
    "GpuInstanceGetVgpuSchedulerState_v2 GpuInstanceGetVgpuSchedulerState",
    "GpuInstanceSetVgpuSchedulerState_v2 GpuInstanceSetVgpuSchedulerState",
    "SystemGetConfComputeSettings_v2 SystemGetConfComputeSettings SystemGetConfComputeState",
    "SystemGetCudaDriverVersion_v2 SystemGetCudaDriverVersion",
];

/// The functions that the safe crate calls, and one that it never does. Those with the rule
/// `SameAs` need no row.
const REPLACEMENTS: &[&str] = &[
    "DeviceGetHandleByPciBusId_v2 DeviceGetHandleByPciBusId",
    "DeviceGetMemoryErrorCounter DeviceGetDetailedEccErrors",
    "DeviceGetPerformanceState DeviceGetPowerState",
    "DeviceGetRetiredPages_v2 DeviceGetRetiredPages",
    "DeviceRemoveGpu_v2 DeviceRemoveGpu",
    "EventSetWait_v2 EventSetWait",
    "EventSetWait_v3 EventSetWait",
    "Init_v2 Init",
    "InitWithFlags Init",
    "VgpuInstanceGetLicenseInfo_v2 VgpuInstanceGetLicenseStatus",
];

/// The safe crate calls neither these nor a newer version of them.
const UNCALLED: &[&str] = &[
    "nvmlDeviceFreezeNvLinkUtilizationCounter",
    "nvmlDeviceGetHandleBySerial",
    "nvmlDeviceGetNvLinkUtilizationControl",
    "nvmlDeviceGetNvLinkUtilizationCounter",
    "nvmlDeviceGetViolationStatus",
    "nvmlDeviceResetNvLinkUtilizationCounter",
    "nvmlDeviceSetNvLinkUtilizationControl",
];

/// The functions that stand before `function` in the rows of `table`, and those after it.
fn neighbours(table: &[&str], function: &str) -> [Vec<&'static str>; 2] {
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for row in table {
        let names = row.split(' ').map(|name| format!("nvml{name}"));
        let row = Vec::from_iter(names.filter_map(|name| Some(Protocol::named(&name)?.name)));
        if let Some(own) = row.iter().position(|&name| name == function) {
            before.extend(&row[..own]);
            after.extend(&row[own + 1..]);
        }
    }
    [before, after]
}

/// The functions that the safe crate may call in place of `function`: the newer ones, and the older
/// ones if the library lacks it.
pub(super) fn called_instead(faults: &Faults, function: &str) -> Vec<&'static str> {
    let [mut others, older] = neighbours(FALLBACKS, function);
    let [replacements, _] = neighbours(REPLACEMENTS, function);
    others.extend(replacements);
    if !faults.exports(function) {
        others.extend(older);
    }
    let same = Protocol::named(function).map(|protocol| protocol.canonical().name);
    if let Some(same) = same.filter(|&same| same != function) {
        others.push(same);
        others.extend(called_instead(faults, same));
    }
    others.retain(|&other| other != function);
    others
}

/// The functions that must fail when a script has `function` fail with `status`.
pub(super) fn failing_with(faults: &Faults, function: &str, status: Status) -> Vec<&'static str> {
    let others = called_instead(faults, function);
    if status != Status::Success && Protocol::named(function).is_some() {
        if UNCALLED.contains(&function) {
            notify(function, "no safe method calls it");
        } else if !faults.exports(function) && others.is_empty() {
            notify(function, "this machine's library lacks it");
        } else if faults.exports(function) {
            notify_of_fallback(function, nvmlReturn_enum(status.into()));
        }
    }
    others
}

/// Stores the checked answer to a query of `protocol`, and has the newer versions follow it.
pub(super) fn set(
    machine: &mut Machine,
    object: usize,
    protocol: &'static Protocol,
    query: String,
    answer: Value,
) -> Result<(), String> {
    let (protocol, inputs) = (protocol.canonical(), inputs_of(&query).unwrap_or_default());
    let mut aliases = (PROTOCOLS.iter()).filter(|it| it.canonical().name == protocol.name);
    if !aliases.any(|alias| machine.faults.exports(alias.name)) {
        return Err("this machine's library lacks that function".into());
    }
    let oldest = protocol.forms[0].label;
    if let Some(oldest) = oldest.filter(|_| machine.newer_struct_refusal.is_some())
        && inputs.last().is_some_and(|label| *label != oldest)
    {
        return Err(format!("this machine takes only version {oldest}"));
    }

    let answers = &mut machine.objects[object].answers;
    let [preferred, _] = neighbours(FALLBACKS, protocol.name);
    let is_fallback = !preferred.is_empty() || oldest.is_some();
    let newer = match status_of(&answer) {
        // It says that the driver has dropped this version, and nothing of the others.
        Some(NVML_ERROR_ARGUMENT_VERSION_MISMATCH) => Vec::new(),
        _ => translate(answers, protocol.name, &inputs, &answer)
            .unwrap_or_else(|| withdraw(protocol, &preferred, &inputs)),
    };
    if newer.is_empty() && UNCALLED.contains(&protocol.name) {
        notify(&query, "no safe method calls it");
    } else if protocol.is_change && is_fallback {
        notify(&query, "the safe crate calls a newer setter; use `fail`");
    } else if let Some(status) = status_of(&answer) {
        notify_of_fallback(protocol.name, status);
    }
    for (newer, answer) in newer {
        let is_skipped = match answers.get(&newer) {
            Some(present) => status_of(present).is_some_and(is_passed_over),
            None => machine.invents.is_none(),
        };
        if is_fallback && is_skipped {
            continue;
        }
        match answers.named.contains(&newer) {
            true => notify(&query, &format!("{newer} comes first, and is set too")),
            false => answers.put(newer, answer),
        }
    }
    answers.put(&*query, answer);
    answers.named.insert(query);
    Ok(())
}

/// The same answer as the newer functions give it, if they can.
fn translate(
    answers: &Answers,
    function: &str,
    inputs: &[Value],
    answer: &Value,
) -> Option<Vec<(String, Value)>> {
    let to = |newer: &str, inputs: &[Value], value| (query(&format!("nvml{newer}"), inputs), value);
    let one = |newer, value| vec![to(newer, inputs, value)];
    let same = |newer| one(newer, answer.clone());
    let number = |value: &Value| value.as_u64().unwrap_or(0);
    let mut newer = match &function[4..] {
        "DeviceGetDriverModel" => same("DeviceGetDriverModel_v2"),
        "DeviceGetMemoryInfo" => same("DeviceGetMemoryInfo_v2"),
        "DeviceGetPowerState" => same("DeviceGetPerformanceState"),
        "DeviceGetProcessUtilization" => same("DeviceGetProcessesUtilizationInfo"),
        "DeviceGetSupportedClocksThrottleReasons" => same("DeviceGetSupportedClocksEventReasons"),
        "SystemGetCudaDriverVersion" => same("SystemGetCudaDriverVersion_v2"),
        "DeviceGetTemperature" => one("DeviceGetTemperatureV", (number(answer) as i32).into()),
        "DeviceGetFanSpeed" => vec![to("DeviceGetFanSpeed_v2", &[0.into()], answer.clone())],
        "DeviceGetPciInfo_v3" => {
            let mut info = answer.clone();
            info.as_object_mut()?.remove("busIdLegacy");
            if let Some(present) = answers.value("nvmlDeviceGetPciInfoExt") {
                for class in ["baseClass", "subClass"] {
                    info[class] = number(&present[class]).into();
                }
            }
            one("DeviceGetPciInfoExt", info)
        }
        "DeviceGetRemappedRows" => one("DeviceGetRemappedRows_v2", newer_remapped_rows(answer)),
        "DeviceGetRetiredPages" => {
            let times = vec![0; answer.as_array().map_or(0, Vec::len)];
            one("DeviceGetRetiredPages_v2", json!([answer, times]))
        }
        "VgpuInstanceGetLicenseStatus" => {
            one("VgpuInstanceGetLicenseInfo_v2", license(*answer != 0))
        }
        "DeviceGetDetailedEccErrors" => {
            let locations = (0..).zip(["l1Cache", "l2Cache", "deviceMemory", "registerFile"]);
            Vec::from_iter(locations.map(|(location, name): (u32, _)| {
                let inputs = [inputs, &[location.into()]].concat();
                let count = number(&answer[name]).into();
                to("DeviceGetMemoryErrorCounter", &inputs, count)
            }))
        }
        "DeviceGetViolationStatus" => {
            let id = match number(inputs.first()?) as u32 {
                policy @ 0..=5 => NVML_FI_DEV_PERF_POLICY_POWER + policy,
                policy @ 10..=11 => NVML_FI_DEV_PERF_POLICY_TOTAL_APP_CLOCKS + policy - 10,
                _ => return None,
            };
            vec![field(id, 0, number(&answer["violationTime"]))]
        }
        _ => return None,
    };
    if status_of(answer).is_some() {
        newer.iter_mut().for_each(|it| it.1 = answer.clone());
    }
    Some(newer)
}

/// "Not supported" for the `preferred` functions and the newer structs, so that callers fall back.
fn withdraw(protocol: &Protocol, preferred: &[&str], inputs: &[Value]) -> Vec<(String, Value)> {
    let label = protocol.forms[0].label.and(inputs.last());
    let inputs = &inputs[..inputs.len() - usize::from(label.is_some())];
    let others = preferred.iter().filter_map(|name| Protocol::named(name));
    let mut newer = BTreeSet::new();
    for other in others.chain([protocol]) {
        for form in &other.forms {
            let is_later = form.label.map(u64::from) > label.and_then(Value::as_u64);
            if other.name == protocol.name && !is_later {
                continue;
            }
            // An older version implies the graphics engine, or the first mode.
            let implied = (form.inputs.iter().skip(inputs.len())).map(|it| match it.name {
                "engineId" => NVML_VGPU_SCHEDULER_ENGINE_TYPE_GRAPHICS.into(),
                _ => 0.into(),
            });
            let given = inputs.iter().take(form.inputs.len()).cloned();
            let mut own = Vec::from_iter(given.chain(implied));
            own.extend(form.label.map(Value::from));
            newer.insert(query(other.name, &own));
        }
    }
    let not_supported = |query| (query, failure(NVML_ERROR_NOT_SUPPORTED));
    newer.into_iter().map(not_supported).collect()
}

/// Whether the safe crate goes on to an older function after this status.
fn is_passed_over(status: nvmlReturn_t) -> bool {
    let statuses = [
        NVML_ERROR_NOT_SUPPORTED,
        NVML_ERROR_FUNCTION_NOT_FOUND,
        NVML_ERROR_DEPRECATED,
        NVML_ERROR_ARGUMENT_VERSION_MISMATCH,
        NVML_ERROR_UNKNOWN,
    ];
    statuses.contains(&status)
}

fn notify_of_fallback(function: &str, status: nvmlReturn_t) {
    let [_, older] = neighbours(FALLBACKS, function);
    if let Some(oldest) = older.last().filter(|_| is_passed_over(status)) {
        let why = format!("the safe crate may go on to {oldest}; name that to fail them all");
        notify(function, &why);
    }
}

/// Such a script is no error, since it is right for a C caller or for a test of the fallback. A
/// test's harness shows this line if the test fails.
fn notify(script: &str, why: &str) {
    eprintln!("nvkit-sim: the script of {script} may change no reading: {why}");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_names_functions() {
        let rows = FALLBACKS.iter().chain(REPLACEMENTS);
        let names = rows.flat_map(|row| row.split(' '));
        let names = names.map(|name| format!("nvml{name}"));
        for name in names.chain(UNCALLED.iter().map(|&name| name.into())) {
            assert!(Protocol::named(&name).is_some(), "{name}");
        }
    }
}
