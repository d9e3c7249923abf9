//! The C functions that CUPTI calls for buffers, and how they find their session.
//!
//! They get no user pointer, and cannot be unregistered. So the one that asks for a buffer is
//! compiled once for each slot, and the one that returns it goes by the buffer's address. Both
//! are harmless at any time: a stopped session's buffers are still lent, and freed when they
//! return.

use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::sync::{Arc, Weak};

use cupti_sys::*;
use nvkit_core::call;

use super::buffer::Buffer;
use super::calls::Calls;
use super::pipeline::Pipeline;
use crate::Result;
use crate::ffi::fork;
use crate::ffi::slot::{SLOT_COUNT, Slot};
use crate::sync::Mutex;

/// The session that each slot's hooks lend for.
static PIPELINES: [Mutex<Weak<Pipeline>>; SLOT_COUNT] = [const { Mutex::new(Weak::new()) }; _];

/// Every buffer that CUPTI holds, by address. Nothing but its return takes one out of here.
static LENT_BUFFERS: Mutex<BTreeMap<usize, (Buffer, Weak<Pipeline>)>> = Mutex::new(BTreeMap::new());

/// The instance of `function` for each slot.
macro_rules! instances {
    ($function:ident) => { instances!($function: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15) };
    ($function:ident: $($high:literal)+) => {
        [$(instances!($function, $high, 0 1 2 3 4 5 6 7)),+]
    };
    ($function:ident, $high:literal, $($low:literal)+) => {
        [$($function::<{ $high * 8 + $low }>),+]
    };
}

pub(super) fn connect(slot: &Slot, pipeline: Weak<Pipeline>) {
    *PIPELINES[slot.index()].lock() = pipeline;
}

/// Gives CUPTI the hooks of `slot`.
pub(super) fn register(slot: &Slot, calls: &Calls) -> Result<()> {
    let (api, row, column) = (calls.cupti.api(), slot.index() / 8, slot.index() % 8);
    // SAFETY: the hooks keep CUPTI's contract for buffers, at any later time.
    unsafe {
        match calls.handle {
            None => {
                let request = instances!(request)[row][column];
                call!(
                    api,
                    cuptiActivityRegisterCallbacks(Some(request), Some(complete))
                )
            }
            Some(handle) => {
                let request = instances!(shared_request)[row][column];
                call!(
                    api,
                    cuptiActivityRegisterCallbacks_v2(handle, Some(request), Some(shared_complete))
                )
            }
        }
    }
}

/// The address and size of a buffer for CUPTI, which are null and zero to refuse.
#[inline(never)]
fn lend(slot: usize) -> (*mut u8, usize) {
    let refusal = (null_mut(), 0);
    if fork::is_child() {
        // No lock can be trusted here, so this one is never taken back.
        return Buffer::spare().map_or(refusal, |buffer| {
            std::mem::ManuallyDrop::new(buffer).as_raw()
        });
    }
    let pipeline = PIPELINES[slot].lock().upgrade();
    let buffer = pipeline.as_ref().map_or_else(Buffer::spare, |it| it.lend());
    buffer.map_or(refusal, |buffer| {
        let (address, size) = buffer.as_raw();
        let owner = pipeline.as_ref().map_or_else(Weak::new, Arc::downgrade);
        LENT_BUFFERS.lock().insert(address.addr(), (buffer, owner));
        (address, size)
    })
}

/// # Safety
///
/// The three pointers must be valid for a write.
unsafe extern "C" fn request<const SLOT: usize>(
    buffer: *mut *mut u8,
    size: *mut usize,
    most_records: *mut usize,
) {
    // SAFETY: the caller's promise.
    unsafe {
        (*buffer, *size) = lend(SLOT);
        *most_records = 0;
    }
}

/// # Safety
///
/// As for [`request`].
unsafe extern "C" fn shared_request<const SLOT: usize>(
    buffer: *mut *mut u8,
    size: *mut usize,
    most_records: *mut usize,
    _: *mut CUpti_BufferCallbackRequestInfo,
) {
    // SAFETY: the caller's promise.
    unsafe { request::<SLOT>(buffer, size, most_records) }
}

/// # Safety
///
/// As for [`shared_complete`].
unsafe extern "C" fn complete(_: CUcontext, _: u32, address: *mut u8, size: usize, used: usize) {
    // SAFETY: the caller's promise.
    unsafe { shared_complete(address, size, used, null_mut()) }
}

/// # Safety
///
/// CUPTI must be done with the buffer, whose first `used` bytes must be its records. What they and
/// `info` point to must be valid until this returns.
unsafe extern "C" fn shared_complete(
    address: *mut u8,
    _: usize,
    used: usize,
    info: *mut CUpti_BufferCallbackCompleteInfo,
) {
    if fork::is_child() {
        return;
    }
    // One that is not on the list is a buffer of whichever tool came before us.
    let loan = LENT_BUFFERS.lock().remove(&address.addr());
    if let Some((mut buffer, owner)) = loan
        && let Some(pipeline) = owner.upgrade()
    {
        buffer.set_used(used);
        // SAFETY: the caller's promise.
        unsafe { pipeline.receive(buffer, info.as_ref()) };
    }
}

#[cfg(test)]
mod tests;
