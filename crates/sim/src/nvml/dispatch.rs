//! One call, from its arguments to its status.

use std::thread;
use std::time::{Duration, Instant};

use nvml::Status;
use nvml::raw::sys::*;

use super::answers::{BLOCKED, Outcome, query};
use super::call::{Call, constant};
use super::layout::Word;
use super::machine::{MACHINES, Machine, SYSTEM};
use super::protocol::{PROTOCOLS, Protocol};
use super::{changes, history, special};
use crate::slots;

/// Runs the function of this `number` on the machine in `slot`, or on that of the first argument.
///
/// # Safety
///
/// `words` must be arguments that keep the function's contract.
pub(super) unsafe fn dispatch(slot: Option<usize>, number: usize, words: &[*mut u8]) -> *mut u8 {
    let (protocol, started) = (&PROTOCOLS[number], Instant::now());
    let own = || words.first().map(|&handle| slots::unpack(handle).0);
    let machine = slot.or_else(own).and_then(|slot| MACHINES.get(slot));
    let fault = (machine.as_ref()).and_then(|machine| machine.lock().faults.enter(protocol.name));
    if protocol.name == "nvmlErrorString" {
        return constant(&Status::from(u32::from_word(words[0])).to_string()).cast();
    }
    let (Some(machine), None) = (machine, fault) else {
        return fault.unwrap_or(NVML_ERROR_INVALID_ARGUMENT.0).to_word();
    };
    loop {
        // SAFETY: the caller's promise.
        let outcome = unsafe { attempt(&mut machine.lock(), protocol, words, started) };
        match outcome {
            Err(BLOCKED) => thread::sleep(Duration::from_millis(1)),
            outcome => return outcome.err().unwrap_or(NVML_SUCCESS).to_word(),
        }
    }
}

/// # Safety
///
/// As for [`dispatch`].
unsafe fn attempt(
    machine: &mut Machine,
    protocol: &'static Protocol,
    words: &[*mut u8],
    started: Instant,
) -> Outcome {
    if machine.sessions == 0 && !protocol.name.starts_with("nvmlInit") {
        return Err(NVML_ERROR_UNINITIALIZED);
    }
    let subject = (protocol.subject).map_or(Ok(SYSTEM), |kind| machine.object_of(words[0], kind));
    let subject = subject.inspect_err(|_| machine.breach(protocol, "a dead handle"))?;
    machine.wake(subject);
    let (own, root) = (&machine.objects[subject], machine.root(subject));
    let holders = [own, root, &machine.objects[SYSTEM]];
    if (holders.iter().flat_map(|it| &it.hangs))
        .any(|only| only.is_none_or(|name| name == protocol.name))
    {
        return Err(BLOCKED);
    }
    if own.is_lost || root.is_lost {
        return Err(NVML_ERROR_GPU_IS_LOST);
    }

    // Every pointer is needed, but for an array, which may be left out to ask for its size.
    let first = &protocol.forms[0];
    let places = first
        .inputs
        .iter()
        .chain(&first.outputs)
        .chain(&first.count);
    let pointers = places.filter(|place| place.offset.is_some());
    if pointers
        .into_iter()
        .any(|place| words[place.argument].is_null())
    {
        machine.breach(protocol, "a null pointer");
        return Err(NVML_ERROR_INVALID_ARGUMENT);
    }
    let is_stamped = |&(argument, version): &(usize, u32)| {
        // SAFETY: the argument is a struct that starts with its version.
        unsafe { words[argument].cast::<u32>().read_unaligned() == version }
    };
    let form = (protocol.forms.iter()).find(|form| form.versions.iter().all(is_stamped));
    let Some(form) = form else {
        machine.breach(protocol, "a wrong struct version");
        return Err(NVML_ERROR_ARGUMENT_VERSION_MISMATCH);
    };
    if let Some(refusal) = machine.newer_struct_refusal
        && form.label != first.label
    {
        return Err(refusal);
    }
    let mut call = Call {
        form,
        words: words.into(),
        machine,
        protocol,
        subject,
        started,
    };
    // SAFETY: the caller's promise.
    unsafe {
        match protocol.special().map(special::handler) {
            Some(handler) if protocol.is_change => changes::log(&mut call, handler),
            Some(handler) => handler(&mut call),
            None if protocol.is_change => changes::log(&mut call, changes::apply),
            None => replay(&mut call),
        }
    }
}

/// # Safety
///
/// As for a [`Handler`](super::call::Handler).
unsafe fn replay(call: &mut Call<'_>) -> Outcome {
    // SAFETY: the caller's promise.
    unsafe {
        let query = query(call.protocol.canonical().name, &call.inputs());
        let mut answer = call.machine.answer(call.subject, &query)?;
        if let Some(since) = call.form.since {
            let since = since.address(&mut call.words).cast::<u64>().read();
            history::replay(&mut answer, call.machine.objects[call.subject].born, since)?;
        }
        call.reply(&answer)
    }
}
