//! The functions of one GPU that give one answer. Most are a row, which both records and replays.
//!
//! Each is `unsafe` to call on the terms that nvml.h sets for it.

#![allow(non_snake_case)]

use std::ffi::{c_char, c_int, c_uint};

use nvml::raw::sys::*;
use serde_json::Value;

use super::machine::{Answers, Outcome, now, out, query, with_gpu};
use super::record::{outcome, read, read_text};
use super::table::fits;
use super::wire::{Field, Text, Wire};
use crate::faults::Faults;

/// A row is `SHAPE FUNCTION(INPUT: TYPE = NUMBERS TO RECORD, ..) -> ANSWER;`.
macro_rules! functions {
    ($($shape:ident $name:ident($($input:ident: $ty:ty = $numbers:expr),*) -> $answer:ty;)*) => {
        pub(super) const NAMES: &[&str] = &[$(stringify!($name)),*];

        pub(super) fn install(api: &mut Api, faults: &Faults) {
            $(if faults.exports(stringify!($name)) {
                api.$name = Some($name);
            })*
        }

        pub(super) fn accepts(function: &str, answer: &Value) -> Option<bool> {
            match function {
                $(stringify!($name) => Some(fits::<$answer>(answer)),)*
                _ => None,
            }
        }

        /// # Safety
        ///
        /// `device` must be a live handle of `api`.
        pub(super) unsafe fn record(api: &Api, device: nvmlDevice_t, answers: &mut Answers) {
            $(if let Some(function) = api.$name {
                functions!(@each ($($input: $ty = $numbers),*) {
                    // SAFETY: the row's shape is the function's buffer protocol.
                    let answer: Outcome<$answer> = unsafe {
                        functions!(@read $shape function(device $(, $input)*))
                    };
                    answers.put(query(stringify!($name), &[$($input.encode()),*]), answer);
                });
            })*
        }

        $(functions!(@define $shape $name($($input: $ty),*) -> $answer);)*
    };

    (@each () $body:block) => { $body };
    (@each ($input:ident: $ty:ty = $numbers:expr $(, $($rest:tt)*)?) $body:block) => {
        for $input in $numbers.filter_map(|number: u32| <$ty>::decode(&number.into())) {
            functions!(@each ($($($rest)*)?) $body)
        }
    };

    (@read get $function:ident($($input:ident),*)) => {
        read(|to| $function($($input,)* to))
    };
    (@read pair $function:ident($($input:ident),*)) => {{
        let (mut a, mut b) = Default::default();
        outcome($function($($input,)* &mut a, &mut b)).map(|()| (a, b))
    }};
    (@read text $function:ident($($input:ident),*)) => {
        read_text(|to, size| $function($($input,)* to, size))
    };

    (@define get $name:ident $inputs:tt -> $answer:ty) => {
        functions!(@replay $name $inputs reply(to: *mut $answer));
    };
    (@define pair $name:ident $inputs:tt -> $answer:ty) => {
        functions!(@replay $name $inputs reply_pair(a: *mut c_uint, b: *mut c_uint));
    };
    (@define text $name:ident $inputs:tt -> $answer:ty) => {
        functions!(@replay $name $inputs reply_text(to: *mut c_char, size: c_uint));
    };
    (@replay $name:ident($($input:ident: $ty:ty),*) $reply:ident($($out:ident: $out_ty:ty),*)) => {
        unsafe extern "C" fn $name(
            device: nvmlDevice_t $(, $input: $ty)* $(, $out: $out_ty)*
        ) -> nvmlReturn_t {
            let query = query(stringify!($name), &[$($input.encode()),*]);
            // SAFETY: the caller keeps the function's contract.
            with_gpu(device, stringify!($name), |gpu| unsafe {
                $reply(gpu.answers.get(&query), $($out),*)
            })
        }
    };
}

functions! {
    get nvmlDeviceGetIndex() -> c_uint;
    text nvmlDeviceGetName() -> Text;
    get nvmlDeviceGetBrand() -> nvmlBrandType_t;
    text nvmlDeviceGetUUID() -> Text;
    text nvmlDeviceGetSerial() -> Text;
    get nvmlDeviceGetBoardId() -> c_uint;
    get nvmlDeviceGetMinorNumber() -> c_uint;
    text nvmlDeviceGetVbiosVersion() -> Text;

    get nvmlDeviceGetComputeMode() -> nvmlComputeMode_t;
    get nvmlDeviceGetDisplayMode() -> nvmlEnableState_t;
    get nvmlDeviceGetDisplayActive() -> nvmlEnableState_t;

    get nvmlDeviceGetMemoryInfo() -> nvmlMemory_t;
    get nvmlDeviceGetMemoryInfo_v2() -> nvmlMemory_v2_t;
    get nvmlDeviceGetBAR1MemoryInfo() -> nvmlBAR1Memory_t;

    get nvmlDeviceGetUtilizationRates() -> nvmlUtilization_t;
    pair nvmlDeviceGetEncoderUtilization() -> (c_uint, c_uint);
    pair nvmlDeviceGetDecoderUtilization() -> (c_uint, c_uint);

    get nvmlDeviceGetPowerUsage() -> c_uint;
    get nvmlDeviceGetPowerManagementLimit() -> c_uint;
    get nvmlDeviceGetEnforcedPowerLimit() -> c_uint;

    get nvmlDeviceGetTemperature(sensor: nvmlTemperatureSensors_t = 0..2) -> c_uint;
    get nvmlDeviceGetTemperatureThreshold(threshold: nvmlTemperatureThresholds_t = 0..8) -> c_uint;
    get nvmlDeviceGetMarginTemperature() -> nvmlMarginTemperature_v1_t;
    get nvmlDeviceGetNumFans() -> c_uint;
    get nvmlDeviceGetFanSpeed() -> c_uint;
    get nvmlDeviceGetFanSpeed_v2(fan: c_uint = 0..4) -> c_uint;

    get nvmlDeviceGetPerformanceState() -> nvmlPstates_t;
    get nvmlDeviceGetClockInfo(clock: nvmlClockType_t = 0..4) -> c_uint;
    get nvmlDeviceGetApplicationsClock(clock: nvmlClockType_t = 0..4) -> c_uint;
    get nvmlDeviceGetClock(clock: nvmlClockType_t = 0..4, id: nvmlClockId_t = 0..4) -> c_uint;

    get nvmlDeviceGetPciInfo_v3() -> nvmlPciInfo_t;
    get nvmlDeviceGetPcieThroughput(counter: nvmlPcieUtilCounter_t = 0..2) -> c_uint;
    get nvmlDeviceGetCurrPcieLinkGeneration() -> c_uint;
    get nvmlDeviceGetCurrPcieLinkWidth() -> c_uint;
    get nvmlDeviceGetMaxPcieLinkGeneration() -> c_uint;
    get nvmlDeviceGetMaxPcieLinkWidth() -> c_uint;
}

/// # Safety
///
/// `to` must be null, or point to a `T`.
pub(super) unsafe fn reply<T: Wire>(answer: Outcome<T>, to: *mut T) -> Outcome {
    // SAFETY: the caller's promise.
    let to = unsafe { out(to) }?;
    if !to.has_right_version() {
        return Err(NVML_ERROR_ARGUMENT_VERSION_MISMATCH);
    }
    answer.map(|answer| *to = answer)
}

/// # Safety
///
/// As for [`reply`].
unsafe fn reply_pair<T: Wire>(answer: Outcome<(T, T)>, a: *mut T, b: *mut T) -> Outcome {
    let (first, second) = answer?;
    // SAFETY: the caller's promise.
    unsafe { reply(Ok(first), a).and(reply(Ok(second), b)) }
}

/// # Safety
///
/// `to` must be null, or point to `size` bytes.
pub(super) unsafe fn reply_text(answer: Outcome<Text>, to: *mut c_char, size: c_uint) -> Outcome {
    if to.is_null() {
        return Err(NVML_ERROR_INVALID_ARGUMENT);
    }
    // SAFETY: the caller's promise.
    let buffer = unsafe { std::slice::from_raw_parts_mut(to, size as usize) };
    answer?.write(buffer).ok_or(NVML_ERROR_INSUFFICIENT_SIZE)
}

pub(super) unsafe extern "C" fn nvmlDeviceGetTemperatureV(
    device: nvmlDevice_t,
    request: *mut nvmlTemperature_t,
) -> nvmlReturn_t {
    let function = "nvmlDeviceGetTemperatureV";
    with_gpu(device, function, |gpu| {
        // SAFETY: the caller keeps the function's contract.
        let request = unsafe { out(request) }?;
        if request.version != nvmlTemperature_v1 {
            return Err(NVML_ERROR_ARGUMENT_VERSION_MISMATCH);
        }
        request.temperature = gpu
            .answers
            .get(&query(function, &[request.sensorType.encode()]))?;
        Ok(())
    })
}

pub(super) unsafe extern "C" fn nvmlDeviceGetFieldValues(
    device: nvmlDevice_t,
    count: c_int,
    fields: *mut nvmlFieldValue_t,
) -> nvmlReturn_t {
    let function = "nvmlDeviceGetFieldValues";
    with_gpu(device, function, |gpu| {
        for index in 0..count.max(0) as usize {
            // SAFETY: the caller keeps the function's contract.
            let field = unsafe { out(fields.wrapping_add(index)) }?;
            let inputs = [field.fieldId.into(), field.scopeId.into()];
            let answer = gpu.answers.get(&query(function, &inputs));
            field.timestamp = now().cast_signed();
            field.nvmlReturn = answer.map_or_else(
                |status| status,
                |Field { value_type, bits }| {
                    (field.valueType, field.value.ullVal) = (value_type, bits);
                    NVML_SUCCESS
                },
            );
        }
        Ok(())
    })
}
