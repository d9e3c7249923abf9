//! The count and the time of all that goes by one name.

use std::cmp::Reverse;

use super::counters::KernelCounters;
use super::outputs::{add, outputs};

outputs! {
    /// All that went by one name.
    pub struct Total {
        /// The name.
        pub name: String,
        /// How many there were.
        pub count: u64,
        /// The sum of their times.
        pub time_ns: u64,
        /// The bytes that they wrote, if they are copies or sets, or that they allocated or freed.
        pub bytes: Option<u64>,
        /// What the hardware counters say of them, if they are kernels and the samples can tell.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub counters: Option<KernelCounters>,
    }
}

impl Total {
    /// The bytes a second while they ran, if they have bytes and took time.
    pub fn bandwidth(&self) -> Option<f64> {
        let bytes = self.bytes.filter(|_| self.time_ns > 0)?;
        Some(bytes as f64 / self.time_ns as f64 * 1e9)
    }

    pub(crate) fn named(name: &str) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    pub(crate) fn add(&mut self, count: u64, time: u64, bytes: Option<u64>) {
        add(&mut self.count, count);
        add(&mut self.time_ns, time);
        if let Some(bytes) = bytes {
            add(self.bytes.get_or_insert(0), bytes);
        }
    }

    /// Puts the most time first.
    pub(crate) fn sort(totals: &mut [Self]) {
        totals.sort_by(|a, b| (Reverse(a.time_ns), &a.name).cmp(&(Reverse(b.time_ns), &b.name)));
    }

    /// One for each name, sorted.
    pub(crate) fn merge(all: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut totals = Vec::from_iter(all);
        totals.sort_by(|a, b| a.name.cmp(&b.name));
        totals.dedup_by(|next, first| {
            let is_same = next.name == first.name;
            if is_same {
                first.add(next.count, next.time_ns, next.bytes);
                let counters = first.counters.into_iter().chain(next.counters);
                first.counters = counters.reduce(KernelCounters::merge);
            }
            is_same
        });
        Self::sort(&mut totals);
        totals
    }
}
