//! Counters that advance, and functions that take a batch of questions.

use nvml::raw::sys::*;
use serde_json::{Value, json};

use super::REFRESH;
use crate::nvml::answers::{Outcome, query};
use crate::nvml::call::Call;
use crate::nvml::layout::Reflect;
use crate::nvml::machine::{Object, now};

const FIELD_VALUES: &str = "nvmlDeviceGetFieldValues";
const ENERGY: &str = "nvmlDeviceGetTotalEnergyConsumption";

pub(in crate::nvml) unsafe fn energy(call: &mut Call<'_>) -> Outcome {
    advance_energy(&mut call.machine.objects[call.subject]);
    let total = call.stored(&[])?;
    // SAFETY: the function's contract.
    unsafe { call.reply(&total) }
}

/// Brings the counter up to now, at the GPU's power, a step at a time as the real one goes.
pub(in crate::nvml) fn advance_energy(gpu: &mut Object) {
    let refreshes = now().saturating_sub(gpu.born) / REFRESH;
    let steps = refreshes.saturating_sub(gpu.energy_refreshes);
    let power = gpu.answers.number("nvmlDeviceGetPowerUsage");
    let milliwatts = gpu.energy_rate.or(power).unwrap_or(0);
    let gain = steps.saturating_mul(milliwatts / (1_000_000 / REFRESH));
    gpu.energy_refreshes += steps;
    gpu.answers.edit(ENERGY, |total| {
        *total = total.as_u64().unwrap_or(0).wrapping_add(gain).into();
    });
}

/// What a PCIe byte counter has gained at the present throughput. It wraps.
pub(in crate::nvml) fn pcie_bytes(gpu: &Object, direction: u32) -> u32 {
    let rate = (gpu.answers).number(&format!("nvmlDeviceGetPcieThroughput({direction})"));
    let micros = u128::from(now().saturating_sub(gpu.born));
    (u128::from(rate.unwrap_or(0)) * 1024 * micros / 1_000_000) as u32
}

pub(in crate::nvml) unsafe fn field_values(call: &mut Call<'_>) -> Outcome {
    // SAFETY: the function's contract.
    for field in unsafe { fields(call) }? {
        let answer = field_value(call, field.fieldId, field.scopeId);
        (field.timestamp, field.latencyUsec) = (now().cast_signed(), 0);
        field.nvmlReturn = answer.err().unwrap_or(NVML_SUCCESS);
        if let Ok(answer) = answer {
            (field.valueType, field.value) = (answer.valueType, answer.value);
        }
    }
    Ok(())
}

fn field_value(call: &mut Call<'_>, id: u32, scope: u32) -> Outcome<nvmlFieldValue_t> {
    let answer = call.stored(&[id.into(), scope.into()])?;
    let mut field: nvmlFieldValue_t = decode(call, &answer)?;
    if let NVML_FI_DEV_PCIE_COUNT_TX_BYTES | NVML_FI_DEV_PCIE_COUNT_RX_BYTES = id {
        let gpu = &call.machine.objects[call.subject];
        let bytes = pcie_bytes(gpu, id - NVML_FI_DEV_PCIE_COUNT_TX_BYTES);
        // SAFETY: any bits are a valid integer.
        field.value.uiVal = unsafe { field.value.uiVal }.wrapping_add(bytes);
    }
    Ok(field)
}

pub(in crate::nvml) unsafe fn clear_field_values(call: &mut Call<'_>) -> Outcome {
    // SAFETY: the function's contract.
    for field in unsafe { fields(call) }? {
        let query = query(FIELD_VALUES, &[field.fieldId.into(), field.scopeId.into()]);
        let answer = call.machine.answer(call.subject, &query);
        field.nvmlReturn = answer.err().unwrap_or(NVML_SUCCESS);
        let answers = &mut call.machine.objects[call.subject].answers;
        answers.edit(&query, |answer| answer["value"] = 0.into());
    }
    Ok(())
}

/// The id and the scope of each field in a batch.
pub(in crate::nvml) unsafe fn field_ids(call: &Call<'_>) -> Outcome<Vec<Value>> {
    // SAFETY: the function's contract.
    let fields = unsafe { fields(call) }?.iter();
    Ok(fields
        .map(|field| json!([field.fieldId, field.scopeId]))
        .collect())
}

unsafe fn fields<'a>(call: &Call<'_>) -> Outcome<&'a mut [nvmlFieldValue_t]> {
    // SAFETY: the function's contract.
    unsafe {
        batch(
            call.argument(2),
            call.argument::<i32>(1).max(0).cast_unsigned(),
        )
    }
}

pub(in crate::nvml) unsafe fn prm_counters(call: &mut Call<'_>) -> Outcome {
    // SAFETY: the function's contract.
    let counters = unsafe {
        let list: &mut nvmlPRMCounterList_v1_t = call.target(1)?;
        batch(list.counters, list.numCounters)
    };
    for counter in counters? {
        match call.stored(&[counter.counterId.into(), counter.inData.localPort.into()]) {
            Ok(answer) => counter.counterValue = decode(call, &answer)?,
            Err(status) => counter.counterValue.status = status,
        }
    }
    Ok(())
}

pub(in crate::nvml) unsafe fn telemetry(call: &mut Call<'_>) -> Outcome {
    // SAFETY: the function's contract.
    let requests = unsafe {
        let list: &mut nvmlNvlinkTelemetrySamples_v1_t = call.target(1)?;
        batch(list.telemetrySamples, list.telemetryCount)
    };
    for request in requests? {
        let answer = call.stored(&[request.linkId.into(), request.sampleType.into()]);
        request.nvmlReturn = answer.as_ref().err().copied().unwrap_or(NVML_SUCCESS);
        let Ok(Value::Array(samples)) = answer else {
            continue;
        };
        if request.sampleCount == 0 {
            request.sampleCount = samples.len() as u32;
            continue;
        }
        // SAFETY: the function's contract.
        let room = unsafe { batch(request.samples, request.sampleCount) }?;
        for (index, to) in room.iter_mut().enumerate() {
            *to = samples.get(index).and_then(Value::as_u64).unwrap_or(0);
        }
        request.sampleCount = request.sampleCount.min(samples.len() as u32);
    }
    Ok(())
}

/// NVML refuses an empty batch.
unsafe fn batch<'a, T>(first: *mut T, count: u32) -> Outcome<&'a mut [T]> {
    if first.is_null() || count == 0 {
        return Err(NVML_ERROR_INVALID_ARGUMENT);
    }
    // SAFETY: the function's contract.
    Ok(unsafe { std::slice::from_raw_parts_mut(first, count as usize) })
}

/// A stored answer as a C struct.
pub(super) fn decode<T: Reflect>(call: &Call<'_>, answer: &Value) -> Outcome<T> {
    let bytes = call.encode(T::TYPE, answer)?;
    // SAFETY: there are as many bytes as a `T` has, and every reflected type is plain data.
    Ok(unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
}
