//! Noticing that this process is a forked child, where the parent's threads are gone and the locks
//! that they held stay taken.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Error, Result};

static IS_CHILD: AtomicBool = AtomicBool::new(false);

/// Marks every child that this process forks from now on. That is cheaper than `getpid`.
pub(crate) fn watch() {
    #[cfg(unix)]
    {
        type Hook = Option<extern "C" fn()>;
        unsafe extern "C" {
            safe fn pthread_atfork(prepare: Hook, parent: Hook, child: Hook) -> std::ffi::c_int;
        }
        extern "C" fn mark() {
            IS_CHILD.store(true, Relaxed);
        }
        static ONCE: std::sync::Once = std::sync::Once::new();
        // It fails only for want of a few bytes of memory.
        ONCE.call_once(|| _ = pthread_atfork(None, None, Some(mark)));
    }
}

#[inline]
pub(crate) fn is_child() -> bool {
    IS_CHILD.load(Relaxed)
}

#[inline]
pub(crate) fn check() -> Result<()> {
    if is_child() {
        Err(Error::Forked)
    } else {
        Ok(())
    }
}
