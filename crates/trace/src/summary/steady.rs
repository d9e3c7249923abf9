//! The part of a run that is judged, and its steps.

use super::ledger::Ledger;
use super::lines::{Cost, Line};
use super::outputs::outputs;
use super::time::Parts;
use super::total::Total;

outputs! {
    /// A GPU's time from its first step to its last. With no steps, it is the whole span.
    pub struct Steady {
        /// When it began, after the start of the trace.
        pub offset_ns: u64,
        /// How long it lasted.
        pub duration_ns: u64,
        /// For how much of that the GPU was running a kernel, a copy or a set.
        pub busy_ns: u64,
        /// What all of it went to.
        #[serde(flatten)]
        pub parts: Parts,
        /// How many steps it has, which is 0 if the work does not repeat.
        pub steps: u64,
        /// The median step, to within 1%.
        pub step_ns: Option<u64>,
        /// The same for the 10th and the 90th percentile.
        pub step_spread_ns: Option<[u64; 2]>,
        /// The range that marks the steps, unless they were found from the work's repetition.
        pub step_range: Option<String>,
        /// The steps that took much longer than the others, if there are any.
        pub slow_steps: Option<SlowSteps>,
        /// Its kernels, by name. This is not serialised.
        #[serde(skip)]
        pub kernels: Vec<Total>,
        /// The same for its copies and sets.
        #[serde(skip)]
        pub copies: Vec<Total>,
        #[serde(skip)]
        pub(crate) ledger: Ledger,
        #[serde(skip)]
        pub(crate) lines: Vec<(Cost, Line)>,
        #[serde(skip)]
        pub(crate) throttling: Throttling,
    }

    /// The steps that took over twice as long as the median, and a millisecond longer.
    pub struct SlowSteps {
        /// How many there are.
        pub count: u64,
        /// What they took beyond the median, together.
        pub excess_ns: u64,
        /// The number of steps from one of the slowest to the next, if that is regular.
        pub every: Option<u64>,
        /// Up to five of them, slowest first.
        pub slowest: Vec<SlowStep>,
    }

    /// A step that took long.
    #[derive(Copy)]
    pub struct SlowStep {
        /// Its place among the steps of the trace, from 1. Those of the warm-up count.
        pub number: u64,
        /// When it began, after the start of the trace.
        pub offset_ns: u64,
        /// How long it lasted.
        pub duration_ns: u64,
        /// For how much of that the GPU was busy.
        pub busy_ns: u64,
    }
}

/// What lowered clocks did to the steps.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Throttling {
    /// The time of the steps that ran throttled.
    pub(crate) time: u64,
    /// How much less they would have taken at the speed of the others.
    pub(crate) cost: u64,
    pub(crate) is_for_heat: bool,
    /// The mean SM clock in megahertz, without throttling and with it.
    pub(crate) clocks: Option<[f64; 2]>,
}
