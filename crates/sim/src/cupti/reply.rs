//! How a simulated function answers.

use cupti::raw::sys::*;

/// What a function gives, or the status that it fails with.
pub(super) type Outcome<T = ()> = Result<T, CUptiResult>;

/// # Safety
///
/// `to` must be null, or valid for a write.
pub(super) unsafe fn reply<T>(to: *mut T, value: T) -> Outcome {
    if to.is_null() {
        return Err(CUPTI_ERROR_INVALID_PARAMETER);
    }
    // SAFETY: the caller's promise.
    unsafe { to.write(value) };
    Ok(())
}
