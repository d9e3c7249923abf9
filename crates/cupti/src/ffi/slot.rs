//! Numbers for C callbacks that get no user pointer, and so are compiled once for each number.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::{Error, Result};

pub(crate) const SLOT_COUNT: usize = 128;

static IS_TAKEN: [AtomicBool; SLOT_COUNT] = [const { AtomicBool::new(false) }; _];

/// One of those numbers. Its library keeps it between sessions, since it may still call the hooks.
#[derive(Debug)]
pub(crate) struct Slot(usize);

impl Slot {
    pub(crate) fn claim() -> Result<Self> {
        let free = IS_TAKEN.iter().position(|it| !it.swap(true, Acquire));
        free.map(Self).ok_or(Error::TooManySubscribers)
    }

    pub(crate) fn index(&self) -> usize {
        self.0
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        IS_TAKEN[self.0].store(false, Release);
    }
}
