//! Gives each thread a counter of its own, by index.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::{self, AtomicBool};

/// The index that threads share when all the others are owned, or when they are exiting.
pub(super) const SHARED: usize = if cfg!(test) { 2 } else { 255 };
pub(super) const LINES: usize = SHARED + 1;
const UNASSIGNED: usize = LINES;

static OWNED: [AtomicBool; SHARED] = [const { AtomicBool::new(false) }; SHARED];

sync::local! {
    // It has no destructor, so it still works in the CUDA calls of an exiting thread.
    static LINE: Cell<usize> = const { Cell::new(UNASSIGNED) };
    static RELEASE_ON_EXIT: ReleaseOnExit = const { ReleaseOnExit };
}

/// Gives the thread's index back when it exits.
struct ReleaseOnExit;

impl Drop for ReleaseOnExit {
    fn drop(&mut self) {
        if let Some(owned) = OWNED.get(LINE.replace(SHARED)) {
            owned.store(false, Release);
        }
    }
}

/// This thread's index. Unless it is [`SHARED`], no other live thread has it.
#[inline]
pub(super) fn current() -> usize {
    match LINE.get() {
        line @ ..LINES => line,
        _ => assign(),
    }
}

#[cold]
fn assign() -> usize {
    let claim = |owned: &AtomicBool| {
        owned
            .compare_exchange(false, true, Acquire, Relaxed)
            .is_ok()
    };
    let line = RELEASE_ON_EXIT.try_with(|_| OWNED.iter().position(claim));
    LINE.set(line.ok().flatten().unwrap_or(SHARED));
    LINE.get()
}
