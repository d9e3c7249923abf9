//! How a C function finds the simulator that it belongs to.
//!
//! A function that takes a handle reads the slot out of it. One that takes none, such as
//! `nvmlInit_v2`, is compiled once for each slot.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};

/// Each one costs a copy of some ninety functions, and so compile time.
pub(crate) const SLOTS: usize = 64;

/// For how long to wait for a slot, on a machine that runs more tests than that at once.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(30);

/// Marks our handles, so that a null or foreign one is refused.
const TAG: usize = 0x51 << (usize::BITS - 8);

/// A handle's low half is its index.
const HALF: u32 = usize::BITS / 2;

/// The live simulators of one library. A slot is free once its last owner is gone.
pub(crate) struct Slots<T>([RwLock<Weak<Mutex<T>>>; SLOTS]);

impl<T> Slots<T> {
    pub(crate) const fn new() -> Self {
        Self([const { RwLock::new(Weak::new()) }; SLOTS])
    }

    pub(crate) fn claim(&self, state: T) -> Option<(usize, Arc<Mutex<T>>)> {
        let (state, start) = (Arc::new(Mutex::new(state)), Instant::now());
        while start.elapsed() < CLAIM_TIMEOUT {
            for (index, slot) in self.0.iter().enumerate() {
                let mut slot = slot.write();
                if slot.strong_count() == 0 {
                    *slot = Arc::downgrade(&state);
                    return Some((index, state));
                }
            }
            thread::sleep(Duration::from_millis(5));
        }
        None
    }

    pub(crate) fn get(&self, slot: usize) -> Option<Arc<Mutex<T>>> {
        self.0.get(slot)?.read().upgrade()
    }
}

/// The handle of object `index` of the simulator in `slot`. It is never dereferenced.
pub(crate) fn handle<H>(slot: usize, index: usize) -> *mut H {
    std::ptr::without_provenance_mut(TAG | slot << HALF | index)
}

/// The slot and index of a handle. A foreign one gives a slot that does not exist.
pub(crate) fn unpack<H>(handle: *mut H) -> (usize, usize) {
    let address = handle.addr();
    ((address ^ TAG) >> HALF, address & (usize::MAX >> HALF))
}

/// `pointer!(function, slot, SLOT)` is `function::<SLOT>` for a slot known only at run time.
/// Without the last word, it is `function`.
macro_rules! pointer {
    ($function:ident, $slot:ident) => { $function };
    ($function:ident, $slot:ident, SLOT) => {
        $crate::slots::pointer!(@rows $function 0 1 2 3 4 5 6 7)[$slot / 8][$slot % 8]
    };
    (@rows $function:ident $($high:literal)*) => {
        [$($crate::slots::pointer!(@row $function $high 0 1 2 3 4 5 6 7)),*]
    };
    (@row $function:ident $high:literal $($low:literal)*) => {
        [$($function::<{ $high * 8 + $low }>),*]
    };
}
pub(crate) use pointer;

/// Defines C functions that take no handle. Each body is compiled once, and learns its slot and
/// its own name from a shim that is compiled for every slot.
#[cfg(feature = "cupti")]
macro_rules! per_slot {
    (
        -> $status:ty;
        $(fn $name:ident($slot:ident, $own:ident $(, $arg:ident: $ty:ty)*) $body:block)*
    ) => {$(
        pub(super) unsafe extern "C" fn $name<const SLOT: usize>($($arg: $ty),*) -> $status {
            #[inline(never)]
            #[allow(unused_unsafe)]
            unsafe fn body($slot: usize, $own: &str $(, $arg: $ty)*) -> $status {
                // SAFETY: the caller keeps the function's contract.
                unsafe { $body }
            }
            // SAFETY: as above.
            unsafe { body(SLOT, stringify!($name) $(, $arg)*) }
        }
    )*};
}
#[cfg(feature = "cupti")]
pub(crate) use per_slot;
