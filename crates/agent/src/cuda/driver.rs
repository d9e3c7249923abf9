//! The few functions of the CUDA driver that the agent calls itself.

use std::ffi::{c_int, c_uint, c_void};
use std::mem::transmute;

use nvkit_core::library::{Library, Search};

type Word = *const c_void;

fn open() -> Option<Library> {
    let search = Search::new("the CUDA driver", c"cuDriverGetVersion", &["libcuda.so.1"]);
    search.open(None).ok()
}

/// Waits for a `cuInit` that another thread is in the middle of.
pub(super) fn await_start() {
    let Some(driver) = open() else { return };
    // SAFETY: that is its signature, and it changes nothing after the first time.
    unsafe {
        type Init = unsafe extern "C" fn(c_uint) -> c_uint;
        transmute::<Word, Option<Init>>(driver.symbol(c"cuInit")).map(|init| init(0));
    }
}

/// The number that CUPTI's records have for `stream`.
///
/// # Safety
///
/// `stream` must be live.
pub(crate) unsafe fn stream_id(stream: *mut c_void) -> Option<u32> {
    type Get<T> = Option<unsafe extern "C" fn(*mut c_void, *mut T) -> c_uint>;
    let (driver, mut is_capturing, mut id) = (open()?, 1, 0);
    // SAFETY: those are their signatures, and the caller promises the rest.
    let is_known = unsafe {
        let get_capturing = transmute::<Word, Get<c_int>>(driver.symbol(c"cuStreamIsCapturing"))?;
        let get_id = transmute::<Word, Get<u64>>(driver.symbol(c"cuStreamGetId"))?;
        // Asking for the id would fail the capture.
        get_capturing(stream, &mut is_capturing) == 0
            && is_capturing == 0
            && get_id(stream, &mut id) == 0
    };
    is_known.then_some(id as u32)
}
