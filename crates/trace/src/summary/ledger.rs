//! A GPU's time in finer parts than a summary shows, with the counts that findings quote.

use std::cmp::Reverse;
use std::ops::{AddAssign, Index, IndexMut, Sub};

use super::outputs::add;
use super::time::{Cause, Idle, Parts};

/// What a piece of work is. Where several run at once, the time goes to the first of these.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Class {
    Compute,
    Communication,
    /// A large copy from or to pageable memory.
    PageableCopy,
    /// Any other large copy from or to the host, or one between two GPUs.
    PinnedCopy,
    /// A copy within a GPU.
    DeviceCopy,
    /// A small copy to the host, which that waits for.
    Readback,
    /// Any other copy that is so small that its size does not decide its time.
    SmallCopy,
}

impl Class {
    /// In the order of their discriminants.
    pub(crate) const ALL: [Self; 7] = [
        Self::Compute,
        Self::Communication,
        Self::PageableCopy,
        Self::PinnedCopy,
        Self::DeviceCopy,
        Self::Readback,
        Self::SmallCopy,
    ];
}

#[derive(Clone, Copy)]
pub(crate) enum Count {
    /// Kernels, copies and sets.
    Pieces,
    /// Calls that started work.
    Launches,
    GraphLaunches,
    /// Launches before which the host had waited for the GPU.
    Waits,
    /// Launches that waited for their own kernels.
    BlockingLaunches,
    Readbacks,
    ReadbackBytes,
    /// The work of [`Class::SmallCopy`].
    SmallCopies,
    SmallCopyBytes,
    /// Calls that allocated or freed.
    Allocations,
    /// The gaps in which the host was away from CUDA.
    Absences,
}

const CAUSES: usize = Class::ALL.len();
const COUNTS: usize = CAUSES + Cause::ALL.len();

/// It is indexed by a [`Class`], a [`Cause`] or a [`Count`]. The times are of disjoint stretches.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Ledger([u64; COUNTS + Count::Absences as usize + 1]);

macro_rules! indexed_by {
    ($($key:ty => $first:expr),+) => {$(
        impl Index<$key> for Ledger {
            type Output = u64;

            fn index(&self, key: $key) -> &u64 {
                &self.0[$first + key as usize]
            }
        }

        impl IndexMut<$key> for Ledger {
            fn index_mut(&mut self, key: $key) -> &mut u64 {
                &mut self.0[$first + key as usize]
            }
        }
    )+};
}

indexed_by!(Class => 0, Cause => CAUSES, Count => COUNTS);

impl AddAssign<&Self> for Ledger {
    fn add_assign(&mut self, other: &Self) {
        self.0
            .iter_mut()
            .zip(other.0)
            .for_each(|(sum, more)| add(sum, more));
    }
}

impl Sub for &Ledger {
    type Output = Ledger;

    fn sub(self, earlier: Self) -> Ledger {
        Ledger(std::array::from_fn(|at| {
            self.0[at].saturating_sub(earlier.0[at])
        }))
    }
}

impl Ledger {
    pub(crate) fn duration(&self) -> u64 {
        sum(&self.0[..COUNTS])
    }

    pub(crate) fn busy(&self) -> u64 {
        sum(&self.0[..CAUSES])
    }

    /// `time` as a part of the duration.
    pub(crate) fn share(&self, time: u64) -> f64 {
        time as f64 / self.duration().max(1) as f64
    }

    pub(crate) fn parts(&self) -> Parts {
        let idle = Cause::ALL.map(|cause| Idle {
            cause,
            time_ns: self[cause],
        });
        let mut idle = Vec::from_iter(idle.into_iter().filter(|it| it.time_ns > 0));
        idle.sort_by_key(|it| Reverse(it.time_ns));
        Parts {
            compute_ns: self[Class::Compute],
            exposed_communication_ns: self[Class::Communication],
            exposed_copy_ns: sum(&self.0[Class::PageableCopy as usize..CAUSES]),
            idle,
        }
    }

    /// Adds work of `class` that ran for `time`, somewhere in `open` of this time.
    pub(crate) fn cover(&mut self, class: Class, time: u64, open: u64) {
        let mut gained = 0;
        for part in &mut self.0[class as usize + 1..COUNTS] {
            let lost = scale(*part, time.min(open), open);
            *part -= lost;
            gained += lost;
        }
        self[class] += gained;
    }
}

fn sum(times: &[u64]) -> u64 {
    times.iter().copied().fold(0, u64::saturating_add)
}

/// `value` times a fraction that is at most 1.
pub(crate) fn scale(value: u64, numerator: u64, denominator: u64) -> u64 {
    (u128::from(value) * u128::from(numerator) / u128::from(denominator.max(1))) as u64
}
