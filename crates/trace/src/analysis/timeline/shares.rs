//! The time of one gap, by cause.

use std::ops::{Index, IndexMut};

use crate::summary::Cause;

#[derive(Default)]
pub(super) struct Shares([u64; Cause::ALL.len()]);

impl Shares {
    pub(super) fn take(&mut self, cause: Cause) -> u64 {
        std::mem::take(&mut self[cause])
    }
}

impl Index<Cause> for Shares {
    type Output = u64;

    fn index(&self, cause: Cause) -> &u64 {
        &self.0[cause as usize]
    }
}

impl IndexMut<Cause> for Shares {
    fn index_mut(&mut self, cause: Cause) -> &mut u64 {
        &mut self.0[cause as usize]
    }
}
