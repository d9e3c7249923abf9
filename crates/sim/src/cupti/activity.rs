//! The simulated activity functions.
//!
//! Each is `unsafe` to call on the terms that CUPTI's headers set for it.

#![allow(non_snake_case)]

use std::ffi::c_void;
use std::thread;

use cupti::raw::sys::*;

use super::library::{LIBRARIES, Library, enter};
use super::reply::{Outcome, reply};
use super::selection::Selection;
use super::tracer::{EXCLUSIVE, Hooks, Tracer};
use super::writer::Writer;
use crate::slots::{self, per_slot};

/// Defines a function, and the form of it that takes a subscriber first and perhaps more at the
/// end.
macro_rules! both {
    ($(
        fn $old:ident | $new:ident($library:ident, $client:ident $(, $arg:ident: $ty:ty)*)
            $(and $more:ident: $more_ty:ty)? = $body:expr;
    )+) => {$(
        per_slot! {
            -> CUptiResult;
            fn $old(slot, name $(, $arg: $ty)*) {
                $(let $more: $more_ty = std::ptr::null_mut();)?
                let $client = EXCLUSIVE;
                enter(slot, name, |$library| $body)
            }
        }

        pub(super) unsafe extern "C" fn $new(
            handle: CUpti_SubscriberHandle $(, $arg: $ty)* $(, $more: $more_ty)?
        ) -> CUptiResult {
            let (slot, $client) = slots::unpack(handle);
            #[allow(unused_unsafe)]
            // SAFETY: the caller keeps the function's contract.
            enter(slot, stringify!($new), |$library| unsafe {
                $library.subscriber($client)?;
                $body
            })
        }
    )+};
}

both! {
    fn cuptiActivityEnable | cuptiActivityEnable_v2(library, client, kind: CUpti_ActivityKind)
        and config: *mut CUpti_ActivityConfig = enable(library, client, kind, config);

    fn cuptiActivityDisable | cuptiActivityDisable_v2(library, client, kind: CUpti_ActivityKind)
        and _config: *mut CUpti_ActivityConfig = switch_kind(library.tracer(client), kind, false);

    fn cuptiActivityEnableDriverApi | cuptiActivityEnableDriverApi_v2(
        library, client, number: u32, on: u8
    ) = switch_call(library.tracer(client), CUPTI_ACTIVITY_KIND_DRIVER, number, on);

    fn cuptiActivityEnableRuntimeApi | cuptiActivityEnableRuntimeApi_v2(
        library, client, number: u32, on: u8
    ) = switch_call(library.tracer(client), CUPTI_ACTIVITY_KIND_RUNTIME, number, on);

    fn cuptiActivityGetNextRecord | cuptiActivityGetNextRecord_v2(
        library, client, buffer: *mut u8, length: usize, record: *mut *mut CUpti_Activity
    ) = next_record(library, client, buffer, length, record);

    fn cuptiActivityGetNumDroppedRecords | cuptiActivityGetNumDroppedRecords_v2(
        library, client, _context: CUcontext, _stream: u32, to: *mut usize
    ) = reply(to, std::mem::take(&mut library.tracer(client).dropped));

    fn cuptiActivityGetAttribute | cuptiActivityGetAttribute_v2(
        library, client, attribute: CUpti_ActivityAttribute, size: *mut usize, to: *mut c_void
    ) = {
        let value = library.tracer(client).attribute(attribute).to_le_bytes();
        to.copy_from(value.as_ptr().cast(), attribute_size(library, attribute, *size)?);
        Ok(())
    };

    fn cuptiActivitySetAttribute | cuptiActivitySetAttribute_v2(
        library, client, attribute: CUpti_ActivityAttribute, size: *mut usize, from: *mut c_void
    ) = {
        let mut value = [0_u8; 8];
        from.copy_to(value.as_mut_ptr().cast(), attribute_size(library, attribute, *size)?);
        set(library.tracer(client), attribute, u64::from_le_bytes(value))
    };

    fn cuptiActivityPushExternalCorrelationId | cuptiActivityPushExternalCorrelationId_v2(
        library, client, kind: CUpti_ExternalCorrelationKind, id: u64
    ) = {
        library.tracer(client).correlations.push((thread::current().id(), kind.0, id));
        Ok(())
    };

    fn cuptiActivityPopExternalCorrelationId | cuptiActivityPopExternalCorrelationId_v2(
        library, client, kind: CUpti_ExternalCorrelationKind, to: *mut u64
    ) = {
        let (stack, own) = (&mut library.tracer(client).correlations, thread::current().id());
        let top = stack.iter().rposition(|it| (it.0, it.1) == (own, kind.0));
        reply(to, stack.remove(top.ok_or(CUPTI_ERROR_QUEUE_EMPTY)?).2)
    };

    fn cuptiGetTimestamp | cuptiGetTimestamp_v2(library, _client, to: *mut u64)
        = reply(to, library.now());
}

per_slot! {
    -> CUptiResult;

    fn cuptiActivityRegisterCallbacks(
        slot, name, request: CUpti_BuffersCallbackRequestFunc,
        complete: CUpti_BuffersCallbackCompleteFunc
    ) {
        enter(slot, name, |library| {
            library.tracer(EXCLUSIVE).hooks = Some(Hooks::Exclusive(request, complete));
            Ok(())
        })
    }

    fn cuptiActivityFlushAll(slot, name, flag: u32) {
        let status = enter(slot, name, |library| {
            let has_hooks = library.tracers.values().any(|tracer| tracer.hooks.is_some());
            has_hooks.then_some(()).ok_or(CUPTI_ERROR_INVALID_OPERATION)
        });
        if let Some(library) = LIBRARIES.get(slot).filter(|_| status == CUPTI_SUCCESS) {
            Writer::with(&library, |writer| writer.flush(flag != 0));
        }
        status
    }

    // A full buffer is handed over at once, so the period changes nothing.
    fn cuptiActivityFlushPeriod(slot, name, _milliseconds: u32) {
        enter(slot, name, |_| Ok(()))
    }

    fn cuptiSetThreadIdType(slot, name, kind: CUpti_ActivityThreadIdType) {
        let attribute = CUPTI_ACTIVITY_ATTR_THREAD_ID_TYPE;
        enter(slot, name, |library| set(library.tracer(EXCLUSIVE), attribute, kind.0.into()))
    }

    fn cuptiGetThreadIdType(slot, name, to: *mut CUpti_ActivityThreadIdType) {
        enter(slot, name, |library| {
            let kind = library.tracer(EXCLUSIVE).attribute(CUPTI_ACTIVITY_ATTR_THREAD_ID_TYPE);
            reply(to, CUpti_ActivityThreadIdType(kind as u32))
        })
    }

    fn cuptiActivityRegisterTimestampCallback(slot, name, clock: CUpti_TimestampCallbackFunc) {
        enter(slot, name, |library| {
            // Doing this again makes a real library misdate a kernel.
            (library.breaches).extend(library.clock.map(|_| "a second timestamp source"));
            library.clock = clock;
            library.queues.change_clock();
            Ok(())
        })
    }

    fn cuptiFinalize(slot, name) {
        enter(slot, name, |library| {
            library.finalize();
            Ok(())
        })
    }
}

pub(super) extern "C" fn cuptiActivityRegisterCallbacks_v2(
    handle: CUpti_SubscriberHandle,
    request: CUpti_BuffersCallbackRequestFunc_v2,
    complete: CUpti_BuffersCallbackCompleteFunc_v2,
) -> CUptiResult {
    let (slot, client) = slots::unpack(handle);
    enter(slot, "cuptiActivityRegisterCallbacks_v2", |library| {
        library.subscriber(client)?;
        library.tracer(client).hooks = Some(Hooks::Shared(request, complete));
        Ok(())
    })
}

/// # Safety
///
/// `config` must be null, or as `cuptiActivityEnable_v2` requires.
unsafe fn enable(
    library: &mut Library,
    client: usize,
    kind: CUpti_ActivityKind,
    config: *const CUpti_ActivityConfig,
) -> Outcome {
    library
        .record_size(kind.0)
        .ok_or(CUPTI_ERROR_NOT_COMPATIBLE)?;
    let tracer = library.tracer(client);
    if tracer.attribute(CUPTI_ACTIVITY_ATTR_USER_DEFINED_RECORDS) != 0 {
        if config.is_null() {
            return Err(CUPTI_ERROR_INVALID_PARAMETER);
        }
        // SAFETY: the caller's promise.
        let ids = unsafe {
            let fields = (*config).fieldSelection;
            std::slice::from_raw_parts(fields.pFieldIds, fields.numFields)
        };
        tracer.selections.insert(kind.0, Selection::new(kind, ids)?);
    }
    switch_kind(tracer, kind, true)
}

fn switch_kind(tracer: &mut Tracer, kind: CUpti_ActivityKind, on: bool) -> Outcome {
    tracer.calls.retain(|(other, _), _| *other != kind.0);
    if on {
        tracer.kinds.insert(kind.0);
    } else {
        tracer.kinds.remove(&kind.0);
    }
    Ok(())
}

fn switch_call(tracer: &mut Tracer, kind: CUpti_ActivityKind, number: u32, on: u8) -> Outcome {
    tracer.calls.insert((kind.0, number), on != 0);
    Ok(())
}

fn set(tracer: &mut Tracer, attribute: CUpti_ActivityAttribute, value: u64) -> Outcome {
    tracer.attributes.insert(attribute.0, value);
    Ok(())
}

fn attribute_size(
    library: &Library,
    attribute: CUpti_ActivityAttribute,
    size: usize,
) -> Outcome<usize> {
    let first_version = match attribute.0 {
        ..=8 => 18,
        9 => 21,
        10 => 130_000,
        _ => 130_200,
    };
    let is_known = first_version <= library.version && size <= 8;
    is_known
        .then_some(size)
        .ok_or(CUPTI_ERROR_INVALID_PARAMETER)
}

/// # Safety
///
/// As for `cuptiActivityGetNextRecord`.
unsafe fn next_record(
    library: &mut Library,
    client: usize,
    buffer: *mut u8,
    length: usize,
    record: *mut *mut CUpti_Activity,
) -> Outcome {
    // SAFETY: the caller's promise, and nothing past `length` is read.
    unsafe {
        let size_at = |offset: usize| {
            if offset + 4 > length {
                return Err(CUPTI_ERROR_MAX_LIMIT_REACHED);
            }
            let kind = buffer.add(offset).cast::<u32>().read_unaligned();
            let selection = library
                .tracers
                .get(&client)
                .and_then(|it| it.selections.get(&kind));
            let size = selection.map(|it| it.size).or(library.record_size(kind));
            size.ok_or(CUPTI_ERROR_INVALID_KIND)
        };
        let offset = match (*record).addr().checked_sub(buffer.addr()) {
            Some(last) => last + size_at(last)?,
            None => 0,
        };
        if offset + size_at(offset)? > length {
            return Err(CUPTI_ERROR_MAX_LIMIT_REACHED);
        }
        reply(record, buffer.add(offset).cast())
    }
}
