//! Memory that CUPTI allocates and leaves to its caller.

use std::ffi::{c_char, c_void};

use nvkit_core::text;

unsafe extern "C" {
    #[link_name = "free"]
    fn c_free(pointer: *mut c_void);
}

/// # Safety
///
/// `pointer` must be null or from `malloc`, and must not be used again.
pub(crate) unsafe fn free<T>(pointer: *const T) {
    // On Windows the library may have another C runtime than ours, and a leak beats a crash.
    if cfg!(unix) {
        // SAFETY: the caller's promise.
        unsafe { c_free(pointer.cast_mut().cast()) }
    }
}

/// Decodes a string and frees it. Null gives an empty one.
///
/// # Safety
///
/// As for [`free`], and what `pointer` points to must be a C string.
pub(crate) unsafe fn take_string(pointer: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe {
        let string = text::from_ptr(pointer).unwrap_or_default().into_owned();
        free(pointer);
        string
    }
}
