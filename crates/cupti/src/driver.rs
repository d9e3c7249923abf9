//! Finding out whether a CUDA driver is installed, without starting CUDA.

use std::ffi::{c_int, c_void};

use nvkit_core::library::Search;

const FILE: &str = if cfg!(windows) {
    "nvcuda.dll"
} else {
    "libcuda.so.1"
};

/// The major CUDA release of the driver, or the reason why there is none.
///
/// Only the system's loader is asked, because that is where CUPTI looks.
pub(crate) fn major_version() -> Result<u32, String> {
    let search = Search {
        name: "the CUDA driver",
        advice: "",
        symbol: c"cuDriverGetVersion",
        variable: None,
        prefer_loaded: false,
        files: &[FILE],
        folders: Vec::new(),
    };
    let library = search.open(None).map_err(|error| {
        let reasons = error.attempts().iter().map(|attempt| &*attempt.reason);
        format!("{FILE}: {}", reasons.collect::<String>())
    })?;

    type GetVersion = unsafe extern "C" fn(*mut c_int) -> c_int;
    let mut version = 0;
    // SAFETY: the search found this symbol. It writes one integer, and needs no `cuInit`.
    let status = unsafe {
        std::mem::transmute::<*const c_void, GetVersion>(library.symbol(search.symbol))(
            &mut version,
        )
    };
    if status != 0 || version <= 0 {
        let path = library.path().display();
        return Err(format!(
            "{path} is a stub, or does not work: CUDA error {status}"
        ));
    }
    Ok(version.cast_unsigned() / 1000)
}
