//! The clock that records are timed on.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use crate::callback::dispatch;
use crate::{Error, Result};

static SOURCE: OnceLock<Box<dyn Fn() -> u64 + Send + Sync>> = OnceLock::new();

thread_local!(static IS_READING: Cell<bool> = const { Cell::new(false) });

/// Has the sessions that start from now on time their records with `source`, which must give
/// nanoseconds that never go back. CUPTI converts the GPU's times to it.
///
/// It is called inside traced CUDA calls, on any thread, so it should be quick. A session's
/// methods fail inside it. If it panics, that record has no time.
///
/// A process can do this once, since each further registration makes CUPTI misdate a kernel.
pub fn set_timestamp_source(source: impl Fn() -> u64 + Send + Sync + 'static) -> Result<()> {
    SOURCE
        .set(Box::new(source))
        .map_err(|_| Error::TimestampSourceSet)
}

/// Fails inside the source, where CUPTI may be holding any of its locks.
#[inline]
pub(super) fn check() -> Result<()> {
    (!IS_READING.get())
        .then_some(())
        .ok_or(Error::InsideHandler)
}

/// What CUPTI is to call, if there is a source.
pub(super) fn callback() -> Option<extern "C" fn() -> u64> {
    extern "C" fn now() -> u64 {
        let mut time = 0;
        // A source that calls CUDA would otherwise never return.
        if let Some(source) = SOURCE.get()
            && !IS_READING.replace(true)
        {
            // Dropping a panic's payload can panic too.
            let read = || catch_unwind(AssertUnwindSafe(source)).map_err(std::mem::forget);
            dispatch::as_handler(|| time = read().unwrap_or(0));
            IS_READING.set(false);
        }
        time
    }
    SOURCE.get().map(|_| now as _)
}
