//! Event sets, and the log of error records.

use std::time::Duration;

use nvkit_core::text;
use nvml::raw::sys::*;

use super::lookup::find;
use super::readings::decode;
use crate::nvml::answers::{BLOCKED, Outcome};
use crate::nvml::call::Call;
use crate::nvml::machine::{Machine, SYSTEM};
use crate::nvml::resource::{Event, EventSet, Resource};

/// Queues an event in each set that is watching for it.
pub(in crate::nvml) fn raise(machine: &mut Machine, event: &Event) {
    let matches = |&(object, types): &(usize, Option<u64>)| {
        object == event.object
            && match (types, event.event_type) {
                (Some(wanted), Some(own)) => wanted & own != 0,
                (wanted, own) => wanted == own,
            }
    };
    for resource in machine.resources.values_mut() {
        if let Resource::Events(set) = resource
            && set.watches.iter().any(matches)
        {
            set.queue.push_back(event.clone());
        }
    }
}

pub(in crate::nvml) unsafe fn create(call: &mut Call<'_>) -> Outcome {
    let handle: *mut u8 = call.machine.allocate(Resource::Events(EventSet::default()));
    // SAFETY: the function's contract. Its one output is the handle.
    unsafe {
        call.form.outputs[0]
            .address(&mut call.words)
            .cast::<*mut u8>()
            .write(handle)
    };
    Ok(())
}

pub(in crate::nvml) fn register(call: &mut Call<'_>) -> Outcome {
    let (object, types) = (call.subject, call.argument::<u64>(1));
    let supported = call
        .machine
        .answer(object, "nvmlDeviceGetSupportedEventTypes")?;
    if types & !supported.as_u64().unwrap_or(0) != 0 {
        return Err(NVML_ERROR_NOT_SUPPORTED);
    }
    set(call, call.words[2])?
        .watches
        .push((object, Some(types)));
    Ok(())
}

pub(in crate::nvml) unsafe fn register_system(call: &mut Call<'_>) -> Outcome {
    // SAFETY: the function's contract.
    let request: nvmlSystemRegisterEventRequest_t = *unsafe { call.target(0) }?;
    let watch = (SYSTEM, Some(request.eventTypes));
    set(call, request.set.cast())?.watches.push(watch);
    Ok(())
}

pub(in crate::nvml) unsafe fn register_operational(call: &mut Call<'_>) -> Outcome {
    // SAFETY: the function's contract.
    let config = unsafe { *call.argument::<*const nvmlGpuOperationalEventConfig_v1_t>(1) };
    let uuid = text::from_buffer(&config.uuid);
    let object = find(call.machine, |answers| {
        (answers.value("nvmlDeviceGetUUID")).is_some_and(|own| *own == *uuid)
    })?;
    set(call, call.words[0])?.watches.push((object, None));
    Ok(())
}

pub(in crate::nvml) unsafe fn wait(call: &mut Call<'_>) -> Outcome {
    let event = next(call, call.words[0], call.argument(2))?;
    // SAFETY: the function's contract.
    *unsafe { call.target(1) }? = nvmlEventData_t {
        device: std::ptr::without_provenance_mut(call.machine.handle(event.object)),
        eventType: event.event_type.unwrap_or(0),
        eventData: event.data,
        gpuInstanceId: NVML_GPU_INSTANCE_ID_ANY,
        computeInstanceId: NVML_COMPUTE_INSTANCE_ID_ANY,
    };
    Ok(())
}

pub(in crate::nvml) unsafe fn wait_extended(call: &mut Call<'_>) -> Outcome {
    // SAFETY: the function's contract.
    let request: &mut nvmlEventSetWait_v3_t = unsafe { call.target(1) }?;
    let Event {
        object,
        event_type,
        data,
        mut details,
    } = next(call, call.words[0], request.timeoutMs)?;
    details["uuid"] = call
        .machine
        .answer(object, "nvmlDeviceGetUUID")
        .unwrap_or("".into());
    *request = nvmlEventSetWait_v3_t {
        timeoutMs: request.timeoutMs,
        dataType: event_type.is_none().into(),
        eventType: event_type.unwrap_or(0),
        eventData: event_type.map_or(0, |_| data),
        gpuInstanceId: NVML_GPU_INSTANCE_ID_ANY,
        computeInstanceId: NVML_COMPUTE_INSTANCE_ID_ANY,
        ..decode(call, &details)?
    };
    Ok(())
}

pub(in crate::nvml) unsafe fn wait_system(call: &mut Call<'_>) -> Outcome {
    // SAFETY: the function's contract.
    let request: &mut nvmlSystemEventSetWaitRequest_t = unsafe { call.target(0) }?;
    if request.data.is_null() || request.dataSize == 0 {
        return Err(NVML_ERROR_INVALID_ARGUMENT);
    }
    let event = next(call, request.set.cast(), request.timeoutms)?;
    request.numEvent = 1;
    // SAFETY: the function's contract.
    unsafe {
        request.data.write_bytes(0, request.dataSize as usize);
        (*request.data).eventType = event.event_type.unwrap_or(0);
        (*request.data).gpuId = event.data as u32;
    }
    Ok(())
}

pub(in crate::nvml) unsafe fn context_count(call: &mut Call<'_>) -> Outcome {
    // SAFETY: the function's contract.
    let request: &mut nvmlEventSetGetContextCount_v1_t = unsafe { call.target(1) }?;
    request.count = match context(call, 0) {
        Err(NVML_ERROR_INVALID_ARGUMENT) => 0,
        xid => xid.map(|_| 1)?,
    };
    Ok(())
}

pub(in crate::nvml) unsafe fn context_info(call: &mut Call<'_>) -> Outcome {
    // SAFETY: the function's contract.
    let request: &mut nvmlEventSetGetContextInfo_v1_t = unsafe { call.target(1) }?;
    context(call, request.index)?;
    request.nvmlGpuOperationalEventContextType =
        NVML_GPU_OPERATIONAL_EVENT_CONTEXT_TYPE_LEGACY_XID.0;
    (
        request.sourceEventContextType,
        request.dataSize,
        request.dataFormatVersion,
    ) = (2, 4, 1);
    Ok(())
}

pub(in crate::nvml) unsafe fn context_data(call: &mut Call<'_>) -> Outcome {
    // SAFETY: the function's contract.
    unsafe {
        let request: &mut nvmlEventSetGetContextData_v1_t = call.target(1)?;
        let bytes = context(call, request.index)?.to_le_bytes();
        copy_out(&bytes, request.data.cast(), &mut request.dataSize)
    }
}

pub(in crate::nvml) unsafe fn context_xid(call: &mut Call<'_>) -> Outcome {
    // SAFETY: the function's contract.
    let request: &mut nvmlEventSetGetGpuOperationalEventContextLegacyXid_v1_t =
        unsafe { call.target(1) }?;
    request.xidCode = context(call, request.index)?;
    Ok(())
}

/// The log is the answers for the cursors 0, 1, 2 and so on, and the first empty one is its end.
pub(in crate::nvml) unsafe fn error_records(call: &mut Call<'_>) -> Outcome {
    // SAFETY: the function's contract.
    let request: &mut nvmlGetCPER_v1_t = unsafe { call.target(0) }?;
    let answer = call.stored(&[request.cursor.handle.into()])?;
    let bytes = call.encode(<*mut u8 as crate::nvml::layout::Reflect>::TYPE, &answer)?;
    // SAFETY: the function's contract.
    unsafe { copy_out(&bytes, request.buffer, &mut request.bufferSize) }?;
    request.cursor.handle += u64::from(!bytes.is_empty());
    Ok(())
}

unsafe fn copy_out(bytes: &[u8], to: *mut u8, size: &mut u32) -> Outcome {
    let room = std::mem::replace(size, bytes.len() as u32) as usize;
    if to.is_null() || bytes.len() > room {
        return bytes
            .is_empty()
            .then_some(())
            .ok_or(NVML_ERROR_INSUFFICIENT_SIZE);
    }
    // SAFETY: the function's contract.
    unsafe {
        to.write_bytes(0, room);
        to.copy_from(bytes.as_ptr(), bytes.len());
    }
    Ok(())
}

fn set<'a>(call: &'a mut Call<'_>, handle: *mut u8) -> Outcome<&'a mut EventSet> {
    match call.machine.resource(handle)? {
        Resource::Events(set) => Ok(set),
        Resource::Sample(_) => Err(NVML_ERROR_INVALID_ARGUMENT),
    }
}

fn next(call: &mut Call<'_>, handle: *mut u8, milliseconds: u32) -> Outcome<Event> {
    let has_expired = call.started.elapsed() >= Duration::from_millis(milliseconds.into());
    let set = set(call, handle)?;
    let event = set.queue.pop_front();
    let event = event.ok_or(if has_expired {
        NVML_ERROR_TIMEOUT
    } else {
        BLOCKED
    })?;
    Ok(set.latest.insert(event).clone())
}

/// The Xid in a context of the latest event.
fn context(call: &mut Call<'_>, index: u32) -> Outcome<u32> {
    let latest = set(call, call.words[0])?.latest.as_ref();
    match latest.ok_or(NVML_ERROR_NOT_FOUND)? {
        Event {
            event_type: None,
            data: xid @ 1..,
            ..
        } if index == 0 => Ok(*xid as u32),
        _ => Err(NVML_ERROR_INVALID_ARGUMENT),
    }
}
