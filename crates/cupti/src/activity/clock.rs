//! The clock that records are timed on.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use crate::{Error, Result};

static SOURCE: OnceLock<Box<dyn Fn() -> u64 + Send + Sync>> = OnceLock::new();

/// Has the sessions that start from now on time their records with `source`, which must give
/// nanoseconds that never go back. CUPTI converts the GPU's times to it.
///
/// It is called inside traced CUDA calls, on any thread, so it should be quick. If it panics, that
/// record has no time.
///
/// A process can do this once, since each further registration makes CUPTI misdate a kernel.
#[doc(alias = "cuptiActivityRegisterTimestampCallback")]
pub fn set_timestamp_source(source: impl Fn() -> u64 + Send + Sync + 'static) -> Result<()> {
    SOURCE
        .set(Box::new(source))
        .map_err(|_| Error::TimestampSourceSet)
}

/// What CUPTI is to call, if there is a source.
pub(super) fn callback() -> Option<extern "C" fn() -> u64> {
    extern "C" fn now() -> u64 {
        // Dropping a panic's payload can panic too.
        let read = |source| {
            catch_unwind(AssertUnwindSafe(source))
                .map_err(std::mem::forget)
                .ok()
        };
        SOURCE.get().and_then(read).unwrap_or(0)
    }
    SOURCE.get().map(|_| now as _)
}
