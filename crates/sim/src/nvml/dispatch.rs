//! One call, from its arguments to its status.

use std::ffi::{CStr, CString};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use nvml::Status;
use nvml::raw::sys::*;
use parking_lot::Mutex;
use serde_json::Value;

use super::answers::{Outcome, bytes, query};
use super::layout::{Type, Word};
use super::machine::{MACHINES, Machine, SYSTEM};
use super::protocol::{Form, PROTOCOLS, Protocol};
use super::wire::{self, Writer};
use super::{arrays, changes, history};
use crate::slots;

/// The body of a function. It is `unsafe` to call on the terms that nvml.h sets for that function.
pub(super) type Handler = unsafe fn(&mut Call<'_>) -> Outcome;

/// No status of NVML's: the call is to be tried again in a moment, with the machine unlocked.
pub(super) const BLOCKED: nvmlReturn_t = nvmlReturn_enum(u32::MAX);

pub(super) struct Call<'a> {
    pub(super) machine: &'a mut Machine,
    pub(super) protocol: &'static Protocol,
    pub(super) form: &'static Form,
    pub(super) words: Vec<*mut u8>,
    /// The object that is being asked.
    pub(super) subject: usize,
    pub(super) started: Instant,
}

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
    let root = machine.root(subject);
    if (root.hangs.iter()).any(|only| only.is_none_or(|name| name == protocol.name)) {
        return Err(BLOCKED);
    }
    if root.is_lost {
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
        match protocol.special() {
            Some(handler) if protocol.is_change => changes::log(&mut call, handler),
            Some(handler) => handler(&mut call),
            None if protocol.is_change => changes::log(&mut call, changes::apply),
            None => replay(&mut call),
        }
    }
}

/// # Safety
///
/// As for a [`Handler`].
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

impl Call<'_> {
    pub(super) fn argument<T: Word>(&self, index: usize) -> T {
        T::from_word(self.words[index])
    }

    /// What an argument points to. NVML refuses a null pointer.
    ///
    /// # Safety
    ///
    /// The argument must be null, or a `T` that is valid and unaliased for `'a`.
    pub(super) unsafe fn target<'a, T>(&self, index: usize) -> Outcome<&'a mut T> {
        // SAFETY: the caller's promise.
        unsafe { self.words[index].cast::<T>().as_mut() }.ok_or(NVML_ERROR_INVALID_ARGUMENT)
    }

    /// The subject's answer to this function, for these inputs.
    pub(super) fn stored(&mut self, inputs: &[Value]) -> Outcome<Value> {
        (self.machine).answer(self.subject, &query(self.protocol.name, inputs))
    }

    /// # Safety
    ///
    /// The arguments must keep the function's contract.
    pub(super) unsafe fn inputs(&mut self) -> Vec<Value> {
        let Self {
            machine,
            words,
            form,
            ..
        } = self;
        let mut name =
            |kind, handle| match machine.object_of(ptr::without_provenance_mut(handle), kind) {
                Ok(index) => machine.objects[index].name.clone().into(),
                Err(_) => Value::Null,
            };
        // SAFETY: the caller's promise.
        let each = form
            .inputs
            .iter()
            .map(|place| unsafe { wire::read(place.ty, place.address(words), &mut name) });
        each.chain(form.label.map(Value::from)).collect()
    }

    /// A value as C has it. Scripts are checked, so only an object that has since gone can fail.
    pub(super) fn encode(&self, ty: &Type, value: &Value) -> Outcome<Vec<u8>> {
        let find = |name: &str| Some(self.machine.handle(self.machine.find(name)?));
        let writer = Writer {
            find: &find,
            is_strict: false,
        };
        bytes(writer, self.form.array, ty, value).or(Err(NVML_ERROR_UNKNOWN))
    }

    /// Writes each part of `answer` where the caller wants it.
    ///
    /// # Safety
    ///
    /// The arguments must keep the function's contract.
    pub(super) unsafe fn reply(&mut self, answer: &Value) -> Outcome {
        let is_handle = matches!(self.form.outputs[..], [only] if only.ty.handle().is_some());
        let named = answer.as_str().filter(|_| is_handle);
        if (named.and_then(|name| self.machine.find(name)))
            .is_some_and(|found| self.machine.root(found).is_lost)
        {
            return Err(NVML_ERROR_GPU_IS_LOST);
        }
        let (mut lists, parts) = (
            Vec::new(),
            self.form.split(answer).or(Err(NVML_ERROR_UNKNOWN))?,
        );
        for (place, part) in self.form.outputs.iter().zip(parts) {
            let bytes = part.map(|part| self.encode(place.ty, part)).transpose()?;
            // SAFETY: the caller's promise.
            unsafe {
                let to = place.address(&mut self.words);
                match (place.ty.target(), bytes) {
                    (Some(item), bytes) => lists.push(arrays::List {
                        to: to.cast::<*mut u8>().read_unaligned(),
                        item,
                        bytes: bytes.unwrap_or_default(),
                    }),
                    (None, Some(bytes)) => to.copy_from(bytes.as_ptr(), bytes.len()),
                    (None, None) => to.write_bytes(0, place.ty.size()),
                }
            }
        }
        // SAFETY: the caller's promise.
        unsafe { arrays::fill(self, &lists) }
    }
}

/// A C string that is never freed. Each is made once.
pub(super) fn constant(text: &str) -> *mut std::ffi::c_char {
    static KEPT: Mutex<Vec<&'static CStr>> = Mutex::new(Vec::new());
    let (text, mut kept) = (CString::new(text).unwrap_or_default(), KEPT.lock());
    let known = kept.iter().find(|&&each| each == &*text).copied();
    let text = known.unwrap_or_else(|| {
        let new = &*Box::leak(text.into_boxed_c_str());
        kept.push(new);
        new
    });
    text.as_ptr().cast_mut()
}
