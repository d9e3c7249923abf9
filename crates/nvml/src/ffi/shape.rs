//! NVML's buffer protocols, each written once. Every buffer starts zeroed, so a driver that
//! writes less than it claims still leaves nothing uninitialised.

use std::ffi::{c_char, c_uint};
use std::{array, ptr};

use crate::ffi::convert::{FromHandle, FromRaw};
use crate::{Error, Result, Status};

const MOST_ENTRIES: c_uint = 1 << 20;

/// Calls a function that reads one value, writes it, or both.
#[inline]
pub(crate) fn fill<R>(mut value: R, call: impl FnOnce(*mut R) -> Result<()>) -> Result<R> {
    call(&raw mut value)?;
    Ok(value)
}

/// Calls a function that writes one value.
#[inline]
pub(crate) fn get<R: Default, T: FromRaw<R>>(call: impl FnOnce(*mut R) -> Result<()>) -> Result<T> {
    // The default is zeroed, with its version stamped if it has one.
    fill(R::default(), call).map(T::from_raw)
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

/// Calls a function that writes three values of one type.
#[inline]
pub(crate) fn triple<R: Default, T: FromRaw<[R; 3]>>(
    call: impl FnOnce(*mut R, *mut R, *mut R) -> Result<()>,
) -> Result<T> {
    let [mut a, mut b, mut c] = Default::default();
    call(&raw mut a, &raw mut b, &raw mut c)?;
    Ok(T::from_raw([a, b, c]))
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
    call: impl FnMut(&mut c_uint, *mut R) -> Result<()>,
) -> Result<Vec<R>> {
    padded_list(function, capacity, call, |buffer, count| {
        buffer[..count].to_vec()
    })
}

/// As [`list`], for a function that finds the capacity and the buffer in two fields of `query`.
macro_rules! embedded_list {
    ($api:expr, $function:ident($($input:expr),*), $query:ident { $count:ident, $to:ident }) => {
        $crate::ffi::shape::list(stringify!($function), 64, |count, to| {
            ($query.$count, $query.$to) = (*count, to);
            let result = nvkit_core::call!($api, $function($($input,)* (&raw mut $query).cast()));
            *count = $query.$count;
            result
        })
    };
}
pub(crate) use embedded_list;

/// As [`list`], but shows `read` the whole buffer and the count. The buffer holds twice what
/// the function is told, because drivers have written wider entries than their header declares.
pub(crate) fn padded_list<R: Default + Clone, T>(
    function: &'static str,
    mut capacity: c_uint,
    mut call: impl FnMut(&mut c_uint, *mut R) -> Result<()>,
    read: impl FnOnce(&[R], usize) -> T,
) -> Result<T> {
    const ATTEMPTS: usize = 6;
    for _ in 0..ATTEMPTS {
        // The lists that a monitor polls are mostly empty, and then allocate nothing.
        let entries: &mut [R] = match capacity {
            ..=16 => &mut array::from_fn::<_, 32, _>(|_| R::default()),
            _ => &mut vec![R::default(); 2 * capacity as usize],
        };
        let mut count = capacity;
        match call(&mut count, entries.as_mut_ptr()) {
            // Some functions fill what fits and report success, so a full buffer proves nothing.
            Ok(()) if count < capacity => return Ok(read(entries, count as usize)),
            Err(error) if !is_too_small(&error) => return Err(error),
            // The list may grow again before the next call.
            _ => capacity = 2 * plausible(function, count)?.max(capacity).min(MOST_ENTRIES),
        }
    }
    Err(Error::BadAnswer {
        function,
        problem: "kept asking for a larger buffer; try again",
    })
}

/// Calls a function that counts its entries when given no buffer, and then wants that count back.
pub(crate) fn probed_list<R: Default + Clone>(
    function: &'static str,
    mut call: impl FnMut(&mut c_uint, *mut R) -> Result<()>,
) -> Result<Vec<R>> {
    let mut count = 0;
    match call(&mut count, ptr::null_mut()) {
        Err(error) if !is_too_small(&error) => Err(error),
        _ if count == 0 => Ok(Vec::new()),
        _ => bounded_list(function, count, call),
    }
}

/// Calls a function that may ignore the capacity, but writes no more than `most` entries.
pub(crate) fn bounded_list<R: Default + Clone>(
    function: &'static str,
    most: c_uint,
    call: impl FnOnce(&mut c_uint, *mut R) -> Result<()>,
) -> Result<Vec<R>> {
    // The bound came from an earlier call, so leave room for it to have been overtaken.
    const SPARE: usize = 64;
    let mut count = plausible(function, most)?;
    let mut entries = vec![R::default(); count as usize + SPARE];
    call(&mut count, entries.as_mut_ptr())?;
    if count as usize > entries.len() {
        return Err(Error::BadAnswer {
            function,
            problem: "claims more entries than it said there could be",
        });
    }
    entries.truncate(count as usize);
    Ok(entries)
}

pub(crate) fn each<R, T: FromRaw<R>>(list: Vec<R>) -> Vec<T> {
    list.into_iter().map(T::from_raw).collect()
}

pub(crate) fn from_handles<S, R, T: FromHandle<S, R>>(session: &S, list: Vec<R>) -> Vec<T> {
    list.into_iter()
        .map(|raw| T::from_handle(session, raw))
        .collect()
}

/// Refuses a count that would exhaust memory or time.
pub(crate) fn plausible(function: &'static str, count: c_uint) -> Result<c_uint> {
    match count {
        ..=MOST_ENTRIES => Ok(count),
        _ => Err(Error::BadAnswer {
            function,
            problem: "claims a list of over a million entries",
        }),
    }
}

fn is_too_small(error: &Error) -> bool {
    error.is(Status::InsufficientSize)
}
