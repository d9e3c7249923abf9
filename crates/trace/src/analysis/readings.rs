//! What NVML's readings of one board come to, and how much of the trace they cover.

use std::ops::Range;

use super::history::History;
use super::throttling::Clocks;
use crate::event::Reading;
use crate::summary::{Coverage, Trace, add};

/// A figure counts as the whole trace's if it lacks less than this, or than a hundredth of it. The
/// driver's own readings are a tenth of a second old.
const MARGIN: u64 = 200_000_000;

/// Two readings that are further apart say nothing of the time between them.
const LONGEST_STEP: u64 = 2_000_000_000;

/// The energy counter advances ten times a second, so it says too little of a shorter window.
const SHORTEST_WINDOW: u64 = 1_000_000_000;

#[derive(Default)]
pub(super) struct Readings {
    /// The counter's track starts at zero.
    energy: Option<f64>,
    energy_span: Option<Range<u64>>,
    pub(super) throttled: Option<u64>,
    throttling_measured: u64,
    /// The latest reading's time, and whether it found throttling.
    throttling: Option<(u64, bool)>,
    pub(super) clocks: History<Clocks>,
    /// The most processes that have had it open at once, if that was read.
    pub(super) processes: u32,
    /// Why the latest readings failed, if they did.
    pub(super) failure: Option<String>,
}

impl Readings {
    pub(super) fn add(&mut self, reading: &Reading) {
        let Reading { time, value, .. } = *reading;
        let (mut clocks, is_on) = (Clocks::default(), u64::from(value != 0.0));
        match &*reading.name {
            Reading::SM_CLOCK if value.is_finite() => {
                (clocks.clock_readings, clocks.megahertz) = (1, value);
            }
            Reading::THROTTLED_BY_HEAT => clocks.for_heat = is_on,
            Reading::PROCESSES => self.processes = self.processes.max(value as u32),
            Reading::ENERGY => {
                self.energy = Some(value).filter(|it| it.is_finite() && *it > 0.0);
                self.energy_span.get_or_insert(time..time).end = time;
            }
            Reading::THROTTLED => {
                (clocks.readings, clocks.throttled) = (1, is_on);
                let last = self.throttling.replace((time, value != 0.0));
                let (since, was_throttled) = last.unwrap_or((time, false));
                let step = Some(time.saturating_sub(since)).filter(|&step| step <= LONGEST_STEP);
                let step = step.unwrap_or(0);
                add(&mut self.throttling_measured, step);
                add(
                    self.throttled.get_or_insert(0),
                    step * u64::from(was_throttled),
                );
            }
            _ => {}
        }
        self.clocks.add(time..time, clocks);
    }

    pub(super) fn energy_of(&self, trace: &Trace) -> Option<f64> {
        (self.energy).filter(|_| !trace.is_mid_run || trace.duration_ns >= SHORTEST_WINDOW)
    }

    /// `None` if each figure is for the whole of `trace`, or is absent for no known failure.
    pub(super) fn coverage(&self, trace: &Trace) -> Option<Coverage> {
        let energy = self.energy_of(trace).and(self.energy_span.clone());
        let energy_ns = energy.as_ref().map(|it| it.end.saturating_sub(it.start));
        let throttled_ns = self.throttled.map(|_| self.throttling_measured);
        let margin = MARGIN.max(trace.duration_ns / 100);
        let is_short = |time: &u64| time.saturating_add(margin) < trace.duration_ns;
        let is_late = |it: Range<u64>| it.start.saturating_sub(trace.start_ns) > margin / 2;
        let cause = match &self.failure {
            Some(failure) => failure,
            None if ![energy_ns, throttled_ns].iter().flatten().any(is_short) => return None,
            None if energy.is_some_and(is_late) => "NVML was slow to start",
            None if trace.is_truncated => "the file is truncated",
            None => "the GPU gave no readings for the rest",
        };
        Some(Coverage {
            energy_ns: energy_ns.unwrap_or(0),
            throttled_ns: throttled_ns.unwrap_or(0),
            cause: cause.into(),
        })
    }
}
