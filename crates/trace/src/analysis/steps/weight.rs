//! How much of a run a loop is.
//!
//! Start-up has loops too. One that compiles takes much time, one that loads a model keeps the GPU
//! busy, and one that sets values has many kernels. The job's own loop leads in most of the three.

use std::ops::AddAssign;

use crate::summary::add;
use crate::summary::ledger::{Count, Ledger, scale};

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Weight {
    pub(crate) time: u64,
    pub(crate) busy: u64,
    /// Kernels, copies and sets.
    pub(crate) pieces: u64,
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        add(&mut self.time, other.time);
        add(&mut self.busy, other.busy);
        add(&mut self.pieces, other.pieces);
    }
}

impl Weight {
    pub(super) fn of(ledger: &Ledger) -> Self {
        Self {
            time: ledger.duration(),
            busy: ledger.busy(),
            pieces: ledger[Count::Pieces],
        }
    }

    pub(super) fn since(self, earlier: Self) -> Self {
        Self {
            time: self.time - earlier.time,
            busy: self.busy - earlier.busy,
            pieces: self.pieces - earlier.pieces,
        }
    }

    /// The mean of its three shares of `whole`, in millionths.
    pub(super) fn share_of(self, whole: Self) -> u64 {
        let pairs = [
            (self.time, whole.time),
            (self.busy, whole.busy),
            (self.pieces, whole.pieces),
        ];
        pairs
            .map(|(own, all)| scale(1_000_000, own.min(all), all))
            .iter()
            .sum::<u64>()
            / 3
    }
}
