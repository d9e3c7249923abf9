//! The texts that a program gives to NVTX.

use std::ffi::{c_char, c_void};

use nix::libc::wchar_t;
use nvkit_core::text;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::os::PerProcess;
use crate::protocol::LONGEST_TEXT;

/// A program can register a text of its own for each range. Beyond this, they all have one.
const MOST_BYTES: usize = 16 << 20;
const TOO_MANY: &str = "(too many registered texts)";

/// What each text costs beyond its bytes.
const OVERHEAD: usize = 64;

/// Domains' names and registered texts. A handle is a place in here, counted from 1, so a wrong one
/// is harmless. It has no lock, since a forked child keeps its parent's handles.
static REGISTERED: boxcar::Vec<&'static str> = boxcar::Vec::new();

/// The handle of each, and the bytes of them all.
static HANDLES: PerProcess<Mutex<(FxHashMap<&'static str, usize>, usize)>> = PerProcess::new();

/// For a forked child.
pub(crate) fn forget_locks() {
    HANDLES.forget();
}

pub(super) fn register(text: String) -> usize {
    let (handles, bytes) = &mut *HANDLES.get().lock();
    let text = match *bytes < MOST_BYTES || handles.contains_key(&*text) {
        true => text,
        false => TOO_MANY.into(),
    };
    if let Some(&handle) = handles.get(&*text) {
        return handle;
    }
    let text: &'static str = Box::leak(text.into_boxed_str());
    *bytes += text.len() + OVERHEAD;
    *handles.entry(text).or_insert(REGISTERED.push(text) + 1)
}

/// `None` for a null handle, which as a domain's means the default one.
#[inline]
pub(super) fn registered(handle: usize) -> Option<&'static str> {
    REGISTERED.get(handle.checked_sub(1)?).copied()
}

/// # Safety
///
/// `text` must be null or a C string.
#[inline]
pub(super) unsafe fn narrow(text: *const c_void) -> String {
    // SAFETY: the caller's promise.
    let text = unsafe { text::from_ptr(text.cast::<c_char>()) }.unwrap_or_default();
    text::cut(&text, LONGEST_TEXT).into()
}

/// # Safety
///
/// `text` must be null or a C string of `wchar_t`.
pub(super) unsafe fn wide(text: *const c_void) -> String {
    let length = if text.is_null() { 0 } else { LONGEST_TEXT };
    // SAFETY: the caller's promise, and nothing after the NUL is read.
    let units = (0..length).map(|at| unsafe { text.cast::<wchar_t>().add(at).read() });
    let characters = units.take_while(|&unit| unit != 0).map(|unit| {
        char::from_u32(u32::from_ne_bytes(unit.to_ne_bytes()))
            .unwrap_or(char::REPLACEMENT_CHARACTER)
    });
    text::cut(&String::from_iter(characters), LONGEST_TEXT).into()
}
