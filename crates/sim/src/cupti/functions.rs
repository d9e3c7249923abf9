//! The simulated C functions.
//!
//! Each is `unsafe` to call on the terms that CUPTI's headers set for it.

#![allow(non_snake_case)]

use std::collections::BTreeSet;
use std::ffi::{c_char, c_void};
use std::mem::offset_of;

use cupti::Status;
use cupti::raw::sys::*;
use nvkit_core::text;

use super::activity::*;
use super::library::{Library, Subscriber, Target, enter, with_subscriber};
use super::reply::{Outcome, reply};
use crate::slots::{self, per_slot, pointer};

/// A row is the function, `<SLOT>` if it takes no handle, and the first version that has it.
macro_rules! table {
    ($($name:ident $(<$slot:ident>)? from $version:literal;)*) => {
        pub(super) const NAMES: &[&str] = &[$(stringify!($name)),*];

        pub(super) fn api(slot: usize, library: &Library) -> Api {
            let mut api = Api::default();
            $(if library.version >= $version && library.faults.exports(stringify!($name)) {
                api.$name = Some(pointer!($name, slot $(, $slot)?));
            })*
            api
        }
    };
}

table! {
    cuptiGetVersion<SLOT> from 1;
    cuptiGetResultString<SLOT> from 1;
    cuptiGetErrorMessage<SLOT> from 20;
    cuptiSupportedDomains<SLOT> from 1;
    cuptiGetCallbackName<SLOT> from 1;
    cuptiSubscribe<SLOT> from 1;
    cuptiSubscribe_v2<SLOT> from 130_000;
    cuptiUnsubscribe from 1;
    cuptiEnableCallback from 1;
    cuptiEnableDomain from 1;
    cuptiEnableAllDomains from 1;
    cuptiGetCallbackState from 1;
    cuptiGetGraphId from 1;
    cuptiGetGraphNodeId from 1;
    cuptiFinalize<SLOT> from 1;
    cuptiSetThreadIdType<SLOT> from 1;
    cuptiGetThreadIdType<SLOT> from 1;
    cuptiActivityFlushAll<SLOT> from 1;
    cuptiActivityFlushPeriod<SLOT> from 1;
    cuptiActivityRegisterTimestampCallback<SLOT> from 1;
    cuptiGetTimestamp<SLOT> from 1;
    cuptiGetTimestamp_v2 from 130_200;
    cuptiActivityRegisterCallbacks<SLOT> from 1;
    cuptiActivityRegisterCallbacks_v2 from 130_200;
    cuptiActivityEnable<SLOT> from 1;
    cuptiActivityEnable_v2 from 130_200;
    cuptiActivityDisable<SLOT> from 1;
    cuptiActivityDisable_v2 from 130_200;
    cuptiActivityEnableDriverApi<SLOT> from 23;
    cuptiActivityEnableDriverApi_v2 from 130_200;
    cuptiActivityEnableRuntimeApi<SLOT> from 23;
    cuptiActivityEnableRuntimeApi_v2 from 130_200;
    cuptiActivityGetNextRecord<SLOT> from 1;
    cuptiActivityGetNextRecord_v2 from 130_200;
    cuptiActivityGetNumDroppedRecords<SLOT> from 1;
    cuptiActivityGetNumDroppedRecords_v2 from 130_200;
    cuptiActivityGetAttribute<SLOT> from 1;
    cuptiActivityGetAttribute_v2 from 130_200;
    cuptiActivitySetAttribute<SLOT> from 1;
    cuptiActivitySetAttribute_v2 from 130_200;
    cuptiActivityPushExternalCorrelationId<SLOT> from 1;
    cuptiActivityPushExternalCorrelationId_v2 from 130_200;
    cuptiActivityPopExternalCorrelationId<SLOT> from 1;
    cuptiActivityPopExternalCorrelationId_v2 from 130_200;
}

per_slot! {
    -> CUptiResult;

    fn cuptiGetVersion(slot, name, to: *mut u32) {
        enter(slot, name, |library| reply(to, library.version))
    }

    fn cuptiGetResultString(slot, name, status: CUptiResult, to: *mut *const c_char) {
        enter(slot, name, |library| {
            let text = Status::from(status.0).c_name().ok_or(CUPTI_ERROR_INVALID_PARAMETER)?;
            reply(to, library.intern(text))
        })
    }

    // NVIDIA's wording may not be redistributed, so this gives ours.
    fn cuptiGetErrorMessage(slot, name, status: CUptiResult, to: *mut *const c_char) {
        enter(slot, name, |library| reply(to, library.intern(&Status::from(status.0).to_string())))
    }

    fn cuptiSupportedDomains(slot, name, count: *mut usize, table: *mut CUpti_DomainTable) {
        enter(slot, name, |library| {
            reply(count, library.domains().len())?;
            reply(table, library.domains().as_ptr().cast_mut())
        })
    }

    fn cuptiGetCallbackName(
        slot, name, domain: CUpti_CallbackDomain, number: u32, to: *mut *const c_char
    ) {
        enter(slot, name, |library| reply(to, library.callback_name(domain, number)?))
    }

    fn cuptiSubscribe(
        slot, name, to: *mut CUpti_SubscriberHandle, callback: CUpti_CallbackFunc,
        userdata: *mut c_void
    ) {
        enter(slot, name, |library| {
            let index = subscribe(library, Target { callback, userdata }, std::ptr::null())?;
            reply(to, slots::handle(slot, index))
        })
    }

    fn cuptiSubscribe_v2(
        slot, name, to: *mut CUpti_SubscriberHandle, callback: CUpti_CallbackFunc,
        userdata: *mut c_void, params: *mut CUpti_SubscriberParams
    ) {
        enter(slot, name, |library| {
            let index = subscribe(library, Target { callback, userdata }, params)?;
            reply(to, slots::handle(slot, index))
        })
    }
}

/// # Safety
///
/// `params` must be null, or as `cuptiSubscribe_v2` requires.
unsafe fn subscribe(
    library: &mut Library,
    target: Target,
    params: *const CUpti_SubscriberParams,
) -> Outcome<usize> {
    const OLDEST: usize = offset_of!(CUpti_SubscriberParams, allowMultipleSubscribers);
    let mut own = CUpti_SubscriberParams::default();
    if !params.is_null() {
        // SAFETY: the struct begins with its size, and has that many bytes.
        unsafe {
            let size = params.cast::<usize>().read();
            if size != OLDEST && (size != size_of_val(&own) || library.version < 130_200) {
                return Err(CUPTI_ERROR_INVALID_PARAMETER);
            }
            (&raw mut own).cast::<u8>().copy_from(params.cast(), size);
        }
    }
    let is_shared = own.allowMultipleSubscribers != 0;

    let rival = library
        .subscribers
        .values()
        .find(|other| !(other.is_loose || (other.is_shared && is_shared)));
    if is_shared && library.was_plain && rival.is_none() {
        return Err(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
    }
    if let Some(holder) = library
        .other_tool
        .as_ref()
        .or(rival.map(|rival| &rival.name))
    {
        if !own.oldSubscriberName.is_null() && own.oldSubscriberSize > 0 {
            let length = holder.len().min(own.oldSubscriberSize - 1);
            // SAFETY: the buffer has the size that goes with it.
            unsafe {
                own.oldSubscriberName
                    .copy_from(holder.as_ptr().cast(), length);
                own.oldSubscriberName.add(length).write(0);
            }
        }
        return Err(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
    }

    // SAFETY: the name is null or a C string.
    let name = unsafe { text::from_ptr(own.subscriberName) };
    let subscriber = Subscriber {
        target,
        name: format!("CUPTI for {}", name.as_deref().unwrap_or("<not provided>")),
        is_shared,
        is_loose: library.version >= 130_300 && own.structSize == OLDEST,
        enabled: BTreeSet::new(),
        is_in_use: false,
    };
    library.was_plain |= params.is_null();
    if !std::mem::replace(&mut library.is_attached, true) {
        library.next_correlation = 0;
    }
    library.next_subscriber += 1;
    library
        .subscribers
        .insert(library.next_subscriber, subscriber);
    Ok(library.next_subscriber)
}

extern "C" fn cuptiUnsubscribe(handle: CUpti_SubscriberHandle) -> CUptiResult {
    with_subscriber(handle, "cuptiUnsubscribe", |library, index| {
        library.subscriber(index)?;
        library.subscribers.remove(&index);
        library.tracers.remove(&index);
        Ok(())
    })
}

extern "C" fn cuptiEnableCallback(
    on: u32,
    handle: CUpti_SubscriberHandle,
    domain: CUpti_CallbackDomain,
    number: CUpti_CallbackId,
) -> CUptiResult {
    with_subscriber(handle, "cuptiEnableCallback", |library, index| {
        let id = known(library, domain, number)?;
        switch(library.subscriber(index)?, id, on);
        Ok(())
    })
}

extern "C" fn cuptiEnableDomain(
    on: u32,
    handle: CUpti_SubscriberHandle,
    domain: CUpti_CallbackDomain,
) -> CUptiResult {
    with_subscriber(handle, "cuptiEnableDomain", |library, index| {
        switch_domain(library, index, domain, on)
    })
}

extern "C" fn cuptiEnableAllDomains(on: u32, handle: CUpti_SubscriberHandle) -> CUptiResult {
    with_subscriber(handle, "cuptiEnableAllDomains", |library, index| {
        let domains = library.domains().to_vec();
        domains
            .iter()
            .try_for_each(|&domain| switch_domain(library, index, domain, on))
    })
}

unsafe extern "C" fn cuptiGetCallbackState(
    to: *mut u32,
    handle: CUpti_SubscriberHandle,
    domain: CUpti_CallbackDomain,
    number: CUpti_CallbackId,
) -> CUptiResult {
    with_subscriber(handle, "cuptiGetCallbackState", |library, index| {
        let id = known(library, domain, number)?;
        let is_enabled = library.subscriber(index)?.enabled.contains(&id);
        // SAFETY: the caller keeps the function's contract.
        unsafe { reply(to, is_enabled.into()) }
    })
}

unsafe extern "C" fn cuptiGetGraphId(graph: CUgraph, to: *mut u32) -> CUptiResult {
    let (slot, index) = slots::unpack(graph);
    enter(slot, "cuptiGetGraphId", |library| {
        // SAFETY: the caller keeps the function's contract.
        unsafe { reply(to, library.graph_id(index)? as u32) }
    })
}

unsafe extern "C" fn cuptiGetGraphNodeId(node: CUgraphNode, to: *mut u64) -> CUptiResult {
    let (slot, index) = slots::unpack(node);
    enter(slot, "cuptiGetGraphNodeId", |library| {
        // SAFETY: the caller keeps the function's contract.
        unsafe { reply(to, library.graph_id(index)?) }
    })
}

fn known(library: &Library, domain: CUpti_CallbackDomain, number: u32) -> Outcome<(u32, u32)> {
    let is_known = library.numbers(domain)?.contains(&number);
    is_known
        .then_some((domain.0, number))
        .ok_or(CUPTI_ERROR_INVALID_PARAMETER)
}

fn switch_domain(
    library: &mut Library,
    index: usize,
    domain: CUpti_CallbackDomain,
    on: u32,
) -> Outcome {
    let numbers = library.numbers(domain)?;
    let subscriber = library.subscriber(index)?;
    numbers.for_each(|number| switch(subscriber, (domain.0, number), on));
    Ok(())
}

fn switch(subscriber: &mut Subscriber, id: (u32, u32), on: u32) {
    if on != 0 {
        subscriber.enabled.insert(id);
    } else {
        subscriber.enabled.remove(&id);
    }
}
