//! The steady states of several GPUs, added up.

use crate::event::Source;
use crate::summary::ledger::{Class, Count, Ledger};
use crate::summary::{Cost, FindingKind, Gpu, Line, SlowSteps, Throttling, Total, Trace, add};

/// Copies within a GPU are work like a kernel's, unless they take this share of the time.
const LEAST_ON_DEVICE: f64 = 0.25;

/// How many kernels a finding names.
pub(super) const NAMED_KERNELS: usize = 3;

/// The classes whose time is that of the finding about copies.
pub(super) const COPIES: [Class; 4] = [
    Class::SmallCopy,
    Class::DeviceCopy,
    Class::PinnedCopy,
    Class::PageableCopy,
];

#[derive(Default)]
pub(super) struct Evidence {
    pub(super) ledger: Ledger,
    pub(super) steps: u64,
    pub(super) kernels: Vec<Total>,
    pub(super) copies: Vec<Total>,
    pub(super) lines: Vec<(Cost, Line)>,
    /// Those of the GPU that lost the most to them.
    pub(super) slow_steps: Option<SlowSteps>,
    pub(super) throttling: Throttling,
    pub(super) source: Source,
    call_cost: u64,
    /// Whether there are several ranks to compare.
    pub(super) has_ranks: bool,
}

impl Evidence {
    pub(super) fn of<'a>(
        gpus: impl Iterator<Item = &'a (&'a Trace, &'a Gpu)>,
        has_ranks: bool,
    ) -> Self {
        let mut all = Self {
            has_ranks,
            ..Self::default()
        };
        for (trace, Gpu { steady, .. }) in gpus {
            (all.source, all.call_cost) = (trace.source, trace.call_cost);
            all.ledger += &steady.ledger;
            add(&mut all.steps, steady.steps);
            all.kernels.extend_from_slice(&steady.kernels);
            all.copies.extend_from_slice(&steady.copies);
            all.lines.extend_from_slice(&steady.lines);
            let excess = |it: &Option<SlowSteps>| it.as_ref().map(|it| it.excess_ns);
            if excess(&steady.slow_steps) > excess(&all.slow_steps) {
                all.slow_steps.clone_from(&steady.slow_steps);
            }
            let Throttling { time, cost, .. } = all.throttling;
            if steady.throttling.time > time / 2 {
                all.throttling = steady.throttling;
            }
            all.throttling.time = time.saturating_add(steady.throttling.time);
            all.throttling.cost = cost.saturating_add(steady.throttling.cost);
        }
        Self {
            kernels: Total::merge(all.kernels),
            copies: Total::merge(all.copies),
            ..all
        }
    }

    /// Gives its largest kernels the counters that they have in the whole run.
    pub(super) fn add_counters(&mut self, all: &[Total]) {
        for kernel in self.kernels.iter_mut().take(NAMED_KERNELS) {
            kernel.counters =
                (all.iter().find(|it| it.name == kernel.name)).and_then(|it| it.counters);
        }
    }

    /// The time that a class of copies costs.
    pub(super) fn exposed(&self, class: Class) -> u64 {
        let time = self.ledger[class];
        if class == Class::DeviceCopy && self.ledger.share(time) < LEAST_ON_DEVICE {
            0
        } else {
            time
        }
    }

    /// The part of a finding's `share` that is the tracer's, if that is half a point or more.
    pub(super) fn tracer_share(&self, kind: FindingKind, share: f64) -> Option<f64> {
        let calls = match kind {
            FindingKind::LaunchBound => self.ledger[Count::Launches],
            // The wait, and the launch that ends the gap.
            FindingKind::Synchronization => self.ledger[Count::Waits].saturating_mul(2),
            _ => return None,
        };
        Some((self.ledger.share(calls) * self.call_cost as f64).min(share))
            .filter(|it| *it >= 0.005)
    }

    /// The median time of a kernel, where each has the mean of its name.
    pub(super) fn median_kernel(&self) -> Option<u64> {
        let mut means = Vec::from_iter(
            self.kernels
                .iter()
                .map(|it| (it.time_ns / it.count, it.count)),
        );
        means.sort_unstable();
        let (half, mut seen) = (means.iter().map(|it| it.1 / 2).sum::<u64>(), 0);
        means.into_iter().find_map(|(mean, count)| {
            seen += count;
            (seen > half).then_some(mean)
        })
    }
}
