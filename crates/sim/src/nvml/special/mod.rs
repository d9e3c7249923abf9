//! The functions that have state, or whose answer is more than a look-up.
//!
//! Each is a [`Handler`], and is `unsafe` to call on those terms.

pub(super) mod events;
pub(super) mod gpm;
mod lookup;
pub(super) mod mig;
mod readings;

use nvml::raw::sys::*;

pub(super) use self::lookup::*;
pub(super) use self::readings::*;
use super::answers::Outcome;
use super::call::{Call, Handler};
use super::rules::Code;
use crate::slots;

/// How often a GPU refreshes its energy and GPM counters, in microseconds.
const REFRESH: u64 = 100_000;

pub(super) fn handler(code: Code) -> Handler {
    match code {
        Code::Init => init,
        Code::Shutdown => shutdown,
        Code::FindByText => find_by_text,
        Code::FindByUuid => find_by_uuid,
        Code::FindByBus => find_by_bus,
        Code::Energy => energy,
        Code::FieldValues => field_values,
        Code::ClearFieldValues => clear_field_values,
        Code::DrainState => drain_state,
        Code::SetDrainState => set_drain_state,
        Code::Telemetry => telemetry,
        Code::PrmCounters => prm_counters,
        Code::EventsCreate => events::create,
        Code::Free => free,
        Code::EventsRegister => events::register,
        Code::EventsRegisterSystem => events::register_system,
        Code::EventsRegisterOperational => events::register_operational,
        Code::EventsWait => events::wait,
        Code::EventsWaitExtended => events::wait_extended,
        Code::EventsWaitSystem => events::wait_system,
        Code::EventsContextCount => events::context_count,
        Code::EventsContextInfo => events::context_info,
        Code::EventsContextData => events::context_data,
        Code::EventsContextXid => events::context_xid,
        Code::EventsErrorRecords => events::error_records,
        Code::GpmAllocate => gpm::allocate,
        Code::GpmSample => gpm::sample,
        Code::GpmMetrics => gpm::metrics,
        Code::MigSetMode => mig::set_mode,
        Code::MigCreate => mig::create,
        Code::MigDestroy => mig::destroy,
    }
}

fn init(call: &mut Call<'_>) -> Outcome {
    (0..call.machine.objects.len()).for_each(|index| call.machine.wake(index));
    call.machine.sessions += 1;
    Ok(())
}

fn shutdown(call: &mut Call<'_>) -> Outcome {
    call.machine.sessions -= 1;
    Ok(())
}

/// Frees an event set or a GPM sample.
unsafe fn free(call: &mut Call<'_>) -> Outcome {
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
