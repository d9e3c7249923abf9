//! Sums of work by name.

/// The count, the time and the bytes of the work of each name, by the name's number.
#[derive(Clone, Default)]
pub(crate) struct WorkSums(pub(crate) Vec<[u64; 3]>);

impl WorkSums {
    pub(crate) fn add(&mut self, name: usize, more: [u64; 3]) {
        if self.0.len() <= name {
            self.0.resize(name + 1, [0; 3]);
        }
        for (sum, more) in self.0[name].iter_mut().zip(more) {
            *sum = sum.saturating_add(more);
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        other
            .0
            .iter()
            .enumerate()
            .for_each(|(name, sums)| self.add(name, *sums));
    }
}

/// Sums to which work is added before it is known to count.
#[derive(Default)]
pub(super) struct DeferredSums {
    pub(super) confirmed: WorkSums,
    recent: WorkSums,
    /// The names that have recent work, so that a short step does not pay for all.
    names: Vec<usize>,
}

impl DeferredSums {
    pub(super) fn add(&mut self, name: usize, more: [u64; 3]) {
        if self.recent.0.get(name).is_none_or(|sums| sums[0] == 0) {
            self.names.push(name);
        }
        self.recent.add(name, more);
    }

    pub(super) fn confirm(&mut self) {
        for name in self.names.drain(..) {
            self.confirmed
                .add(name, std::mem::take(&mut self.recent.0[name]));
        }
    }
}
