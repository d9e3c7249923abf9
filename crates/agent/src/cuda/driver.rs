//! The few functions of the CUDA driver that the agent calls itself.

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::mem::transmute;

use nvkit_core::library::Search;

type Word = *const c_void;

fn function(name: &CStr) -> Word {
    let driver =
        Search::new("the CUDA driver", c"cuDriverGetVersion", &["libcuda.so.1"]).open(None);
    driver.map_or(std::ptr::null(), |driver| driver.symbol(name))
}

/// Waits for a `cuInit` that another thread is in the middle of.
pub(super) fn await_start() {
    // SAFETY: that is its signature, and it changes nothing after the first time.
    unsafe {
        type Init = unsafe extern "C" fn(c_uint) -> c_uint;
        transmute::<Word, Option<Init>>(function(c"cuInit")).map(|init| init(0));
    }
}

/// The number that CUPTI's records have for `stream`.
///
/// # Safety
///
/// `stream` must be live.
pub(crate) unsafe fn stream_id(stream: *mut c_void) -> Option<u32> {
    type Get<T> = Option<unsafe extern "C" fn(*mut c_void, *mut T) -> c_uint>;
    let (mut is_capturing, mut id) = (1, 0);
    // SAFETY: those are their signatures, and the caller promises the rest.
    let is_known = unsafe {
        // Asking for the id would fail the capture.
        transmute::<Word, Get<c_int>>(function(c"cuStreamIsCapturing"))?(stream, &mut is_capturing)
            == 0
            && is_capturing == 0
            && transmute::<Word, Get<u64>>(function(c"cuStreamGetId"))?(stream, &mut id) == 0
    };
    is_known.then_some(id as u32)
}
