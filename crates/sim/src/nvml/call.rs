//! One call's arguments, as the code that answers it sees them.

use std::ffi::{CStr, CString};
use std::ptr;
use std::time::Instant;

use nvml::raw::sys::*;
use parking_lot::Mutex;
use serde_json::Value;

use super::answers::{Outcome, bytes, query};
use super::layout::{Type, Word};
use super::machine::Machine;
use super::protocol::{Form, Protocol};
use super::wire::{self, Writer};

/// The body of a function. It is `unsafe` to call on the terms that nvml.h sets for that function.
pub(super) type Handler = unsafe fn(&mut Call<'_>) -> Outcome;

pub(super) struct Call<'a> {
    pub(super) machine: &'a mut Machine,
    pub(super) protocol: &'static Protocol,
    pub(super) form: &'static Form,
    pub(super) words: Vec<*mut u8>,
    /// The object that is being asked.
    pub(super) subject: usize,
    pub(super) started: Instant,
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
