//! The functions that have state, or whose answer is more than a look-up.
//!
//! Each is a [`Handler`](super::dispatch::Handler), and is `unsafe` to call on those terms.

pub(super) mod events;
pub(super) mod gpm;
mod lookup;
pub(super) mod mig;
mod readings;

use nvml::raw::sys::*;

pub(super) use self::lookup::*;
pub(super) use self::readings::*;
use super::answers::Outcome;
use super::dispatch::Call;
use crate::slots;

/// How often a GPU refreshes its energy and GPM counters, in microseconds.
const REFRESH: u64 = 100_000;

pub(super) fn init(call: &mut Call<'_>) -> Outcome {
    call.machine.sessions += 1;
    Ok(())
}

pub(super) fn shutdown(call: &mut Call<'_>) -> Outcome {
    call.machine.sessions -= 1;
    Ok(())
}

/// Frees an event set or a GPM sample.
pub(super) unsafe fn free(call: &mut Call<'_>) -> Outcome {
    let handle: *mut u8 = match call.protocol.name {
        // SAFETY: the function's contract.
        "nvmlSystemEventSetFree" => unsafe { call.target::<nvmlSystemEventSetFreeRequest_t>(0) }?
            .set
            .cast(),
        _ => call.argument(0),
    };
    call.machine.resource(handle)?;
    call.machine.resources.remove(&slots::unpack(handle).1);
    Ok(())
}
