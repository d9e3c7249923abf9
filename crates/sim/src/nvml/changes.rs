//! Setters. Each is logged, and the common ones show in the queries that they affect.

use nvml::raw::sys::*;
use serde_json::Value;

use super::answers::{Outcome, query, status_of};
use super::call::{Call, Handler};
use super::places;

/// Runs a change, and logs it if it succeeds.
///
/// # Safety
///
/// As for a [`Handler`].
pub(super) unsafe fn log(call: &mut Call<'_>, change: Handler) -> Outcome {
    // SAFETY: the caller's promise.
    let inputs = unsafe {
        match call.protocol.name {
            // It takes an array, where the protocol sees one struct.
            "nvmlDeviceClearFieldValues" => super::special::field_ids(call)?,
            _ => call.inputs(),
        }
    };
    // SAFETY: as above.
    unsafe { change(call) }?;
    let owner = &call.machine.objects[call.subject].name;
    let entry = format!("{owner}: {}", query(call.protocol.name, &inputs));
    call.machine.changes.push(entry);
    call.machine
        .note(call.subject, "has been changed by a setter");
    Ok(())
}

/// A setter with no code of its own. It succeeds, unless it is scripted not to, the GPU lacks what
/// it sets, or its value is out of range.
///
/// # Safety
///
/// As for a [`Handler`].
pub(super) unsafe fn apply(call: &mut Call<'_>) -> Outcome {
    // SAFETY: the caller's promise.
    let inputs = unsafe { call.inputs() };
    let (name, subject) = (call.protocol.name, call.subject);
    let scripted = call.machine.objects[subject]
        .answers
        .get(&query(name, &inputs));
    let scripted = scripted.cloned();
    scripted.as_ref().and_then(status_of).map_or(Ok(()), Err)?;

    let effects = effects(name, &inputs);
    if let Some((getter, ..)) = effects.first() {
        call.machine.answer(subject, getter)?;
    }
    let answers = &mut call.machine.objects[subject].answers;
    let bounds = match name {
        "nvmlDeviceSetPowerManagementLimit" => Some("nvmlDeviceGetPowerManagementLimitConstraints"),
        "nvmlDeviceSetFanSpeed_v2" => Some("nvmlDeviceGetMinMaxFanSpeed"),
        _ => None,
    };
    if let Some(bounds) = bounds.and_then(|getter| answers.value(getter))
        && call.machine.invents.is_none()
        && !(bounds[0].as_u64()..=bounds[1].as_u64())
            .contains(&inputs.last().and_then(Value::as_u64))
    {
        return Err(NVML_ERROR_INVALID_ARGUMENT);
    }
    if let ("nvmlDeviceResetNvLinkErrorCounters", [link]) = (name, &inputs[..]) {
        places::reset_link_errors(answers, small(link));
    }
    for (getter, part, value) in effects {
        answers.edit(&getter, |answer| match (part, answer) {
            ("", answer) => *answer = value,
            ("pending", answer) => answer[1] = value,
            (field, answer) => answer[field] = value,
        });
    }
    // SAFETY: the caller's promise.
    scripted.map_or(Ok(()), |answer| unsafe { call.reply(&answer) })
}

/// Each query that a setter affects, which part of its answer, and the new value.
fn effects(setter: &str, inputs: &[Value]) -> Vec<(String, &'static str, Value)> {
    let Some((value, keys)) = inputs.split_last() else {
        return Vec::new();
    };
    let to = |getter: &str, keys: &[Value], part, value: &Value| {
        (query(&format!("nvml{getter}"), keys), part, value.clone())
    };
    let set = |getter| to(getter, keys, "", value);
    let policy = |fan, policy: u32| to("DeviceGetFanControlPolicy_v2", fan, "", &policy.into());
    let whole = |places: Vec<(String, Value)>| {
        Vec::from_iter((places.into_iter()).map(|(getter, value)| (getter, "", value)))
    };
    let limits = || whole(places::power_limit(small(value)));
    match &setter[4..] {
        "DeviceSetPowerManagementLimit" => limits(),
        "DeviceSetPowerManagementLimit_v2" if keys[0] == NVML_POWER_SCOPE_GPU => limits(),
        "DeviceSetFanSpeed_v2" => {
            let mut effects = whole(places::fan_speed(small(&keys[0]), small(value)));
            effects.push(policy(keys, NVML_FAN_POLICY_MANUAL));
            effects
        }
        "DeviceSetDefaultFanSpeed_v2" => {
            vec![policy(inputs, NVML_FAN_POLICY_TEMPERATURE_CONTINOUS_SW)]
        }
        "DeviceSetFanControlPolicy" => vec![set("DeviceGetFanControlPolicy_v2")],
        "DeviceSetComputeMode" => vec![set("DeviceGetComputeMode")],
        "DeviceSetPersistenceMode" => vec![set("DeviceGetPersistenceMode")],
        "DeviceSetAccountingMode" => vec![set("DeviceGetAccountingMode")],
        "DeviceSetAPIRestriction" => vec![set("DeviceGetAPIRestriction")],
        "DeviceSetHostname_v1" => vec![set("DeviceGetHostname_v1")],
        "DeviceSetVirtualizationMode" => vec![set("DeviceGetVirtualizationMode")],
        "DeviceSetGpcClkVfOffset" => vec![set("DeviceGetGpcClkVfOffset")],
        "DeviceSetMemClkVfOffset" => vec![set("DeviceGetMemClkVfOffset")],
        "GpmSetStreamingEnabled" => vec![set("GpmQueryIfStreamingEnabled")],
        "SystemSetConfComputeGpusReadyState" => vec![set("SystemGetConfComputeGpusReadyState")],
        "DeviceSetTemperatureThreshold" if value.is_u64() => {
            vec![set("DeviceGetTemperatureThreshold")]
        }
        "DeviceSetClockOffsets" => vec![to("DeviceGetClockOffsets", keys, "clockOffsetMHz", value)],
        "DeviceSetPowerMizerMode_v1" => {
            vec![to("DeviceGetPowerMizerMode_v1", keys, "currentMode", value)]
        }
        "DeviceSetEccMode" => vec![to("DeviceGetEccMode", keys, "pending", value)],
        "DeviceSetGpuOperationMode" => {
            vec![to("DeviceGetGpuOperationMode", keys, "pending", value)]
        }
        _ => Vec::new(),
    }
}

/// An input that C has as an `unsigned int`.
fn small(input: &Value) -> u32 {
    input.as_u64().unwrap_or(0) as u32
}
