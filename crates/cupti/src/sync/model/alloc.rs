//! The allocator, with a list of what has not been freed.

use std::alloc::Layout;
use std::cell::RefCell;
use std::collections::BTreeSet;

loom::lazy_static! {
    static ref LIVE: RefCell<BTreeSet<usize>> = RefCell::default();
}

pub(super) fn prepare() {
    let _ = &*LIVE;
}

/// The addresses that this run of the model has allocated, and not freed.
pub(crate) fn live() -> BTreeSet<usize> {
    LIVE.borrow().clone()
}

/// # Safety
///
/// As for [`std::alloc::alloc_zeroed`].
pub(crate) unsafe fn alloc_zeroed(layout: Layout) -> *mut u8 {
    // SAFETY: the caller's promise.
    let memory = unsafe { std::alloc::alloc_zeroed(layout) };
    LIVE.borrow_mut().insert(memory.addr());
    memory
}

/// # Safety
///
/// As for [`std::alloc::dealloc`].
pub(crate) unsafe fn dealloc(memory: *mut u8, layout: Layout) {
    LIVE.borrow_mut().remove(&memory.addr());
    // SAFETY: the caller's promise.
    unsafe { std::alloc::dealloc(memory, layout) }
}
