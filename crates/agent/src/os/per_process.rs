//! A value that a forked child does not inherit. Its locks may be held by threads that are gone.

use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

pub(crate) struct PerProcess<T: 'static>(AtomicPtr<T>, PhantomData<&'static T>);

impl<T: Default> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()), PhantomData)
    }

    #[inline]
    pub(crate) fn get(&self) -> &'static T {
        loop {
            // SAFETY: it is null or a leaked box.
            if let Some(value) = unsafe { self.0.load(Acquire).as_ref() } {
                return value;
            }
            // The loser of a race leaks one empty value.
            let new = Box::into_raw(Box::default());
            let _ = self.0.compare_exchange(null_mut(), new, AcqRel, Acquire);
        }
    }

    /// For a forked child. It returns the parent's value, which is never dropped.
    pub(crate) fn forget(&self) -> Option<&'static T> {
        // SAFETY: as above.
        unsafe { self.0.swap(null_mut(), AcqRel).as_ref() }
    }
}
