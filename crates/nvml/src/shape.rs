//! NVML's buffer protocols, each written once. Every buffer starts zeroed, so a driver that
//! writes less than it claims still leaves nothing uninitialised.

use std::ffi::{c_char, c_uint};

use crate::convert::FromRaw;
use crate::{Error, Result, Status};

/// Calls a function that writes one value.
#[inline]
pub(crate) fn get<R: Default, T: FromRaw<R>>(call: impl FnOnce(*mut R) -> Result<()>) -> Result<T> {
    let mut out = R::default(); // zeroed, with its version stamped if it has one
    call(&raw mut out)?;
    Ok(T::from_raw(out))
}

/// Calls a function that writes two values.
#[inline]
pub(crate) fn pair<A: Default, B: Default, T: FromRaw<(A, B)>>(
    call: impl FnOnce(*mut A, *mut B) -> Result<()>,
) -> Result<T> {
    let (mut a, mut b) = Default::default();
    call(&raw mut a, &raw mut b)?;
    Ok(T::from_raw((a, b)))
}

/// Calls a function that writes a string into a buffer of a given size.
pub(crate) fn text(mut call: impl FnMut(*mut c_char, c_uint) -> Result<()>) -> Result<String> {
    let mut read = |buffer: &mut [c_char]| {
        call(buffer.as_mut_ptr(), buffer.len() as c_uint)?;
        Ok(nvkit_core::text::from_buffer(buffer).into_owned())
    };
    // Room for every string that has a documented size. Some functions refuse a longer string,
    // and others cut it short.
    const USUAL: usize = 128;
    match read(&mut [0; USUAL]) {
        Ok(text) if text.len() < USUAL - 1 => Ok(text),
        Err(error) if !is_too_small(&error) => Err(error),
        _ => read(&mut vec![0; 16 * 1024]),
    }
}

/// Calls a function that takes a buffer's capacity, and replaces it with the number of entries.
///
/// `capacity` is a first guess.
pub(crate) fn list<R: Default + Clone>(
    function: &'static str,
    capacity: c_uint,
    call: impl FnMut(*mut c_uint, *mut R) -> Result<()>,
) -> Result<Vec<R>> {
    let (mut entries, count) = padded_list(function, capacity, call)?;
    entries.truncate(count);
    Ok(entries)
}

/// As [`list`], but returns the whole buffer and the count. The buffer holds twice what the
/// function is told, because drivers have written wider entries than their header declares.
pub(crate) fn padded_list<R: Default + Clone>(
    function: &'static str,
    mut capacity: c_uint,
    mut call: impl FnMut(*mut c_uint, *mut R) -> Result<()>,
) -> Result<(Vec<R>, usize)> {
    const ATTEMPTS: usize = 6;
    const MOST_ENTRIES: c_uint = 1 << 20;
    let bad = |problem| Err(Error::BadAnswer { function, problem });

    for _ in 0..ATTEMPTS {
        let mut entries = vec![R::default(); 2 * capacity as usize];
        let mut count = capacity;
        match call(&raw mut count, entries.as_mut_ptr()) {
            // Some functions fill what fits and report success, so a full buffer proves nothing.
            Ok(()) if count < capacity => return Ok((entries, count as usize)),
            Err(error) if !is_too_small(&error) => return Err(error),
            _ if count > MOST_ENTRIES => return bad("claims a list of over a million entries"),
            // The list may grow again before the next call.
            _ => capacity = 2 * count.max(capacity).min(MOST_ENTRIES),
        }
    }
    bad("kept asking for a larger buffer; try again")
}

fn is_too_small(error: &Error) -> bool {
    error.status() == Some(Status::InsufficientSize)
}
