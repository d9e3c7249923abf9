//! Adding a scope's records up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::activity::{Kind, Record};
use crate::demangle;

/// The kinds of record that [`Usage`] is made of.
pub(super) const WORK: [Kind; 4] = [Kind::Kernel, Kind::Memcpy, Kind::PeerMemcpy, Kind::Memset];

/// What a [`Scope`](super::Scope) has had the GPUs do.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Usage {
    /// Its kernels, by their [demangled](demangle) names.
    pub kernels: BTreeMap<Arc<str>, WorkTotal>,
    /// Its copies, in any direction.
    pub copies: WorkTotal,
    /// Its fills of memory.
    pub sets: WorkTotal,
}

/// Some pieces of work, taken together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct WorkTotal {
    /// How many there are.
    pub count: u64,
    /// The sum of their times on the GPU.
    pub time: Duration,
}

/// The demangled name of each kernel so far.
#[derive(Default)]
pub(super) struct KernelNames(FxHashMap<Box<str>, Arc<str>>);

impl Usage {
    /// The time of all its work. Pieces that ran at the same time each count in full, so the times
    /// of all scopes can add up to more than has passed.
    pub fn time(&self) -> Duration {
        let all = self.kernels.values().chain([&self.copies, &self.sets]);
        all.fold(Duration::ZERO, |sum, it| sum.saturating_add(it.time))
    }

    pub(super) fn add(&mut self, record: &Record<'_>, time: Duration, names: &mut KernelNames) {
        let total = match record {
            Record::Kernel(it) => self.kernels.entry(names.of(it.name())).or_default(),
            Record::Memcpy(_) | Record::PeerMemcpy(_) => &mut self.copies,
            Record::Memset(_) => &mut self.sets,
            _ => return,
        };
        total.count += 1;
        total.time = total.time.saturating_add(time);
    }
}

impl KernelNames {
    fn of(&mut self, symbol: &str) -> Arc<str> {
        self.0.get(symbol).cloned().unwrap_or_else(|| {
            let name = Arc::<str>::from(demangle(symbol));
            self.0.insert(symbol.into(), name.clone());
            name
        })
    }
}
