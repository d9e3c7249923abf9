//! Keeping a GPU's instances alive while their handles are in use.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;

use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::ffi::convert::IntoRaw;
use crate::{Device, Result};

/// While this lives, this crate destroys no MIG instance of one GPU: such a call waits.
///
/// The thread that holds it must not call a method of that GPU's instances, which could deadlock.
#[derive(Debug)]
#[must_use]
pub struct InstanceGuard {
    /// It guards no data that a panic could leave half changed.
    _lock: AssertUnwindSafe<RwLockReadGuard<'static, ()>>,
}

impl InstanceGuard {
    /// Guards the instances of `device`, once none is being destroyed.
    pub fn new(device: &Device) -> Self {
        let _lock = AssertUnwindSafe(lock(device).read());
        Self { _lock }
    }
}

/// A handle, with the guard that it was found under.
pub(crate) struct Pinned<H> {
    pub(super) handle: H,
    _guard: InstanceGuard,
}

impl<H> Pinned<H> {
    pub(super) fn new(device: &Device, find: impl FnOnce() -> Result<H>) -> Result<Self> {
        let _guard = InstanceGuard::new(device);
        find().map(|handle| Self { handle, _guard })
    }
}

impl<H: Copy> Pinned<H> {
    pub(crate) fn get(&self) -> H {
        self.handle
    }
}

impl<H: Copy> IntoRaw<H> for &Pinned<H> {
    fn into_raw(self) -> H {
        self.handle
    }
}

/// Waits until no handle of this GPU's instances is in use, and keeps it so.
pub(super) fn alone(device: &Device) -> RwLockWriteGuard<'static, ()> {
    lock(device).write()
}

/// One for each GPU, so that a hung one blocks no other. All sessions of a library share it, as
/// they do their handles.
fn lock(device: &Device) -> &'static RwLock<()> {
    static LOCKS: Mutex<BTreeMap<(usize, usize), &RwLock<()>>> = Mutex::new(BTreeMap::new());
    let mut locks = LOCKS.lock();
    let new = || &*Box::leak(Box::default());
    locks.entry(device.key()).or_insert_with(new)
}
