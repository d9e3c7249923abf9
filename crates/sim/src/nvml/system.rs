//! The functions that take no device.
//!
//! Each is `unsafe` to call on the terms that nvml.h sets for it. They are compiled once for each
//! slot, so they only pass the slot on.

#![allow(non_snake_case)]

use std::borrow::Cow;
use std::ffi::{c_char, c_int, c_uint};

use nvkit_core::text;
use nvml::raw::sys::*;

use super::functions::{reply, reply_text};
use super::machine::{Gpu, Machine, Outcome, enter, out, query, with_machine};
use super::wire::Text;
use crate::slots::{self, per_slot};

per_slot! {
    -> nvmlReturn_t;

    fn nvmlInit_v2(slot, name) {
        enter(slot, name, start)
    }

    fn nvmlInitWithFlags(slot, name, _flags: c_uint) {
        enter(slot, name, start)
    }

    fn nvmlShutdown(slot, name) {
        with_machine(slot, name, |machine| {
            machine.sessions -= 1;
            Ok(())
        })
    }

    fn nvmlSystemGetDriverVersion(slot, name, to: *mut c_char, size: c_uint) {
        with_machine(slot, name, |machine| reply_text(machine.system.get(name), to, size))
    }

    fn nvmlSystemGetNVMLVersion(slot, name, to: *mut c_char, size: c_uint) {
        with_machine(slot, name, |machine| reply_text(machine.system.get(name), to, size))
    }

    fn nvmlSystemGetCudaDriverVersion(slot, name, to: *mut c_int) {
        with_machine(slot, name, |machine| reply(machine.system.get(name), to))
    }

    fn nvmlSystemGetCudaDriverVersion_v2(slot, name, to: *mut c_int) {
        with_machine(slot, name, |machine| reply(machine.system.get(name), to))
    }

    fn nvmlSystemGetProcessName(slot, name, pid: c_uint, to: *mut c_char, size: c_uint) {
        with_machine(slot, name, |machine| {
            let answer = machine.system.get::<Text>(&query(name, &[pid.into()]));
            let mut text = answer.map_err(|status| match status {
                NVML_ERROR_NOT_SUPPORTED => NVML_ERROR_NOT_FOUND,
                status => status,
            })?;
            // Unlike the other functions, this one cuts its text to fit.
            text.0.truncate(size.saturating_sub(1) as usize);
            reply_text(Ok(text), to, size)
        })
    }

    fn nvmlDeviceGetCount_v2(slot, name, to: *mut c_uint) {
        with_machine(slot, name, |machine| reply(Ok(machine.gpus.len() as c_uint), to))
    }

    fn nvmlDeviceGetHandleByIndex_v2(slot, name, index: c_uint, to: *mut nvmlDevice_t) {
        with_machine(slot, name, |machine| open(machine, slot, index as usize, out(to)?))
    }

    fn nvmlDeviceGetHandleByUUID(slot, name, uuid: *const c_char, to: *mut nvmlDevice_t) {
        with_machine(slot, name, |machine| {
            let uuid = text::from_ptr(uuid).ok_or(NVML_ERROR_INVALID_ARGUMENT)?;
            let index = find(machine, |gpu| {
                let own = gpu.answers.get::<Text>("nvmlDeviceGetUUID");
                own.is_ok_and(|own| text::from_buffer(&own.0) == uuid)
            })?;
            open(machine, slot, index, out(to)?)
        })
    }

    fn nvmlDeviceGetHandleByPciBusId_v2(slot, name, id: *const c_char, to: *mut nvmlDevice_t) {
        with_machine(slot, name, |machine| {
            let address = text::from_ptr(id).and_then(address).ok_or(NVML_ERROR_INVALID_ARGUMENT)?;
            let index = find(machine, |gpu| {
                let own = gpu.answers.get::<nvmlPciInfo_t>("nvmlDeviceGetPciInfo_v3");
                own.is_ok_and(|own| [own.domain, own.bus, own.device] == address)
            })?;
            open(machine, slot, index, out(to)?)
        })
    }
}

fn start(machine: &mut Machine) -> Outcome {
    machine.sessions += 1;
    Ok(())
}

fn find(machine: &Machine, matches: impl Fn(&Gpu) -> bool) -> Outcome<usize> {
    machine
        .gpus
        .iter()
        .position(matches)
        .ok_or(NVML_ERROR_NOT_FOUND)
}

fn open(machine: &mut Machine, slot: usize, index: usize, to: &mut nvmlDevice_t) -> Outcome {
    machine.gpu(index).map(|_| *to = slots::handle(slot, index))
}

/// Reads `[DOMAIN:]BUS:DEVICE[.FUNCTION]`, in hexadecimal.
fn address(id: Cow<'_, str>) -> Option<[u32; 3]> {
    let parts = id.split('.').next()?.split(':');
    let numbers: Option<Vec<_>> = parts
        .map(|part| u32::from_str_radix(part, 16).ok())
        .collect();
    match numbers?[..] {
        [bus, device] => Some([0, bus, device]),
        [domain, bus, device] => Some([domain, bus, device]),
        _ => None,
    }
}
