//! Finding a GPU by something other than its index.

use nvkit_core::text;
use nvml::PciAddress;
use nvml::raw::sys::*;
use serde_json::Value;

use crate::nvml::answers::{Answers, Outcome};
use crate::nvml::call::Call;
use crate::nvml::machine::Machine;

const DRAIN_STATE: &str = "nvmlDeviceQueryDrainState";

pub(in crate::nvml) unsafe fn find_by_text(call: &mut Call<'_>) -> Outcome {
    let query = call.protocol.name.replace("HandleBy", "");
    // SAFETY: the function's contract.
    unsafe {
        let wanted = text::from_ptr(call.argument(0)).ok_or(NVML_ERROR_INVALID_ARGUMENT)?;
        open(call, |answers| {
            answers.value(&query).is_some_and(|own| *own == *wanted)
        })
    }
}

pub(in crate::nvml) unsafe fn find_by_uuid(call: &mut Call<'_>) -> Outcome {
    let digits = |uuid: &str| uuid.split('-').skip(1).collect::<String>();
    // SAFETY: the function's contract, and the union's member is the one that its type names.
    unsafe {
        let uuid = *call.argument::<*const nvmlUUID_t>(0);
        let wanted = match nvmlUUIDType_t(uuid.type_) {
            NVML_UUID_TYPE_ASCII => digits(&text::from_buffer(&uuid.value.str_)),
            NVML_UUID_TYPE_BINARY => format!("{:032x}", u128::from_be_bytes(uuid.value.bytes)),
            _ => return Err(NVML_ERROR_INVALID_ARGUMENT),
        };
        open(call, |answers| {
            let own = answers.value("nvmlDeviceGetUUID").and_then(Value::as_str);
            own.is_some_and(|own| digits(own) == wanted)
        })
    }
}

pub(in crate::nvml) unsafe fn find_by_bus(call: &mut Call<'_>) -> Outcome {
    // SAFETY: the function's contract.
    unsafe {
        let wanted = text::from_ptr(call.argument(0)).and_then(|id| id.parse().ok());
        let wanted = wanted.ok_or(NVML_ERROR_INVALID_ARGUMENT)?;
        open(call, |answers| address(answers) == Some(wanted))
    }
}

pub(in crate::nvml) unsafe fn drain_state(call: &mut Call<'_>) -> Outcome {
    // SAFETY: the function's contract.
    unsafe {
        let state = call.machine.answer(gpu_at(call)?, DRAIN_STATE)?;
        *call.target(1)? = nvmlEnableState_enum(u32::from(state != 0));
    }
    Ok(())
}

pub(in crate::nvml) unsafe fn set_drain_state(call: &mut Call<'_>) -> Outcome {
    // SAFETY: the function's contract.
    let (gpu, state) = (unsafe { gpu_at(call) }?, call.argument::<u32>(1));
    call.machine.objects[gpu].answers.put(DRAIN_STATE, state);
    Ok(())
}

pub(in crate::nvml) fn address(answers: &Answers) -> Option<PciAddress> {
    let info = answers.value("nvmlDeviceGetPciInfo_v3")?;
    let [domain, bus, device] =
        ["domain", "bus", "device"].map(|part| info[part].as_u64().unwrap_or(0) as u32);
    Some(PciAddress {
        domain,
        bus,
        device,
    })
}

/// The GPU at the address that is the first argument.
unsafe fn gpu_at(call: &Call<'_>) -> Outcome<usize> {
    // SAFETY: the function's contract.
    let nvmlPciInfo_t {
        domain,
        bus,
        device,
        ..
    } = *unsafe { call.target(0) }?;
    let wanted = PciAddress {
        domain,
        bus,
        device,
    };
    find(call.machine, |answers| address(answers) == Some(wanted))
}

pub(super) fn find(machine: &Machine, matches: impl Fn(&Answers) -> bool) -> Outcome<usize> {
    let found = machine.live().find(|(_, object)| matches(&object.answers));
    Ok(found.ok_or(NVML_ERROR_NOT_FOUND)?.0)
}

unsafe fn open(call: &mut Call<'_>, matches: impl Fn(&Answers) -> bool) -> Outcome {
    let name = call.machine.objects[find(call.machine, matches)?]
        .name
        .clone();
    // SAFETY: the function's contract.
    unsafe { call.reply(&name.into()) }
}
