//! The ways in which CUPTI's functions take and give their data.

use std::borrow::Cow;
use std::ffi::c_char;
use std::slice;

use nvkit_core::text;

use crate::Result;

pub(crate) const fn size_of_pointee<R, T>(_: fn(*const R) -> *const T) -> usize {
    size_of::<T>()
}

/// The bytes of one field: `size_of_field!(Struct, member.member)`.
macro_rules! size_of_field {
    ($ty:ty, $($field:ident).+) => {{
        #[allow(unused_unsafe)]
        const SIZE: usize = $crate::ffi::shape::size_of_pointee(|raw: *const $ty| {
            // SAFETY: this is never called. It names the field's type, even in a union.
            unsafe { &raw const (*raw)$(.$field)+ }
        });
        SIZE
    }};
}
pub(crate) use size_of_field;

/// The bytes of a struct up to the end of one of its fields.
macro_rules! size_through {
    ($ty:ty, $field:ident) => {
        std::mem::offset_of!($ty, $field) + $crate::ffi::shape::size_of_field!($ty, $field)
    };
}
pub(crate) use size_through;

/// Calls a function that takes one struct, and gives the struct back. It needs an `unsafe` block.
///
/// The first argument is the library, or the claim of the object that the call is about.
/// `Struct[size..=last]` names the field for the size, and the last field that the size covers. A
/// release refuses a size that it does not know, so that is the oldest one that will do.
macro_rules! request {
    (
        $by:expr, $function:ident,
        $ty:ident[$size:ident..=$last:ident] { $($field:ident: $value:expr),* $(,)? }
    ) => {{
        #[allow(clippy::needless_update)]
        let mut params = $ty {
            $size: $crate::ffi::shape::size_through!($ty, $last),
            $($field: $value,)*
            ..Default::default()
        };
        $by.with_turn(|api| nvkit_core::call!(api, $function(&mut params)))
            .map(|()| params)
    }};
}
pub(crate) use request;

/// As [`request`], by the owner of a `context` and a `claim`, for a struct whose `ctx` names that
/// context. It is current for the call.
macro_rules! request_in {
    (
        $owner:expr, $function:ident,
        $ty:ident[$size:ident..=$last:ident] { $($fields:tt)* }
    ) => {
        $owner.context.as_current(|| {
            $crate::ffi::shape::request!($owner.claim, $function, $ty[$size..=$last] {
                ctx: $owner.context.raw(),
                $($fields)*
            })
        })
    };
}
pub(crate) use request_in;

/// Calls a function that writes one value.
pub(crate) fn get<T: Default>(call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = T::default();
    call(&raw mut value).map(|()| value)
}

/// A C array, which is empty if it is null.
///
/// # Safety
///
/// `pointer` must be null, or valid for `length` items that stay unchanged for `'a`.
pub(crate) unsafe fn array<'a, T>(pointer: *const T, length: usize) -> &'a [T] {
    if pointer.is_null() {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(pointer, length) }
}

/// A copy of a C string, which is empty if it is null.
///
/// # Safety
///
/// `pointer` must be null or a C string.
pub(crate) unsafe fn string(pointer: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { text::from_ptr(pointer) }
        .map(Cow::into_owned)
        .unwrap_or_default()
}

/// Calls a function that returns a string by pointer.
///
/// # Safety
///
/// If `call` succeeds, it must leave null or a pointer to a C string that outlives this call.
pub(crate) unsafe fn constant(
    call: impl FnOnce(*mut *const c_char) -> Result<()>,
) -> Result<String> {
    let pointer = get(call)?;
    // SAFETY: the caller's promise.
    Ok(unsafe { string(pointer) })
}

/// # Safety
///
/// As for [`array`], and each item as for [`string`].
pub(crate) unsafe fn strings(pointer: *const *const c_char, length: usize) -> Vec<String> {
    // SAFETY: the caller's promise.
    unsafe {
        array(pointer, length)
            .iter()
            .map(|&item| string(item))
            .collect()
    }
}

/// Room for `length` items that the library is to fill, where the length may be absurd.
pub(crate) fn room<T: Clone + Default>(length: usize) -> Result<Vec<T>> {
    // The system would promise more than it has, and kill the process once that is touched.
    const MOST_BYTES: usize = 8 << 30;
    let (mut items, bytes) = (Vec::new(), length.saturating_mul(size_of::<T>()));
    if bytes > MOST_BYTES || items.try_reserve_exact(length).is_err() {
        return Err(crate::Error::OutOfMemory { bytes });
    }
    items.resize(length, T::default());
    Ok(items)
}
