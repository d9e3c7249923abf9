//! Following one rhythm through a run.
//!
//! What comes after the latest ordinary step may be a checkpoint, or may be the shut-down. So it
//! counts only once another ordinary step has followed it.

use std::ops::{AddAssign, Range};

use super::durations::Durations;
use super::launch::Launch;
use super::recurrence::Rhythm;
use super::weight::Weight;
use super::work::{DeferredSums, WorkSums};
use crate::analysis::history::History;
use crate::analysis::host::StepRange;
use crate::analysis::line_sums::LineSums;
use crate::summary::Steady;
use crate::summary::ledger::{Class, Ledger};

/// Of the steps that do not count yet, the most whose times are kept.
const MOST_UNCONFIRMED: usize = 1 << 12;

pub(crate) struct Phase {
    pub(super) rhythm: Rhythm,
    /// That of its regular steps.
    pub(super) weight: Weight,
    /// The steps of the warm-up.
    skipped: u64,
    /// The start of its first step, and the end of the last that counts.
    pub(crate) first: Moment,
    pub(crate) last: Moment,
    pub(crate) steps: u64,
    /// The step under way, unless the last has ended.
    open: Option<OpenStep>,
    /// The ordinal of the latest launch that had the anchor.
    latest_anchor: u64,
    /// The steps that have ended, and the duration of the latest if it was regular.
    ended: u64,
    latest_duration: u64,
    unconfirmed: Vec<Step>,
    durations: Durations,
    pub(crate) history: History<StepSums>,
    pub(super) work: DeferredSums,
    /// Those of the steps that count, and of the time since.
    pub(crate) lines: LineSums,
    pub(super) recent_lines: LineSums,
}

#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub(crate) time: u64,
    /// Of all the time before it.
    pub(crate) ledger: Ledger,
}

#[derive(Clone, Copy)]
struct OpenStep {
    start: u64,
    ordinal: u64,
    /// Those of the time before it.
    weight: Weight,
    compute: u64,
}

struct Step {
    number: u64,
    span: Range<u64>,
    weight: Weight,
    compute: u64,
    is_regular: bool,
}

/// Of regular steps.
#[derive(Clone, Copy, Default)]
pub(crate) struct StepSums {
    pub(crate) count: u64,
    pub(crate) duration: u64,
    pub(crate) compute: u64,
}

impl AddAssign for StepSums {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.duration += other.duration;
        self.compute += other.compute;
    }
}

impl Phase {
    /// Its first step begins with `launch`.
    pub(super) fn new(rhythm: Rhythm, skipped: u64, launch: &Launch, ledger: &Ledger) -> Self {
        let first = Moment {
            time: launch.at.time,
            ledger: *ledger,
        };
        Self {
            rhythm,
            weight: Weight::default(),
            skipped,
            first,
            last: first,
            steps: 0,
            open: Some(OpenStep::new(rhythm, launch, ledger)),
            latest_anchor: rhythm.anchor.ordinal(launch),
            ended: 0,
            latest_duration: 0,
            unconfirmed: Vec::new(),
            durations: Durations::default(),
            history: History::default(),
            work: DeferredSums::default(),
            lines: LineSums::default(),
            recent_lines: LineSums::default(),
        }
    }

    /// `launch` has the anchor. `draw` is given the number and span of each step that now counts.
    pub(super) fn meet_anchor(
        &mut self,
        launch: &Launch,
        ledger: &Ledger,
        draw: impl FnMut(u64, Range<u64>),
    ) {
        let Some(open) = self.open else { return };
        let ordinal = self.rhythm.anchor.ordinal(launch);
        let distance = ordinal - std::mem::replace(&mut self.latest_anchor, ordinal);
        // Other code, such as an evaluation, uses the same kernels.
        if self.rhythm.anchor.step().is_none() && 2 * distance < self.rhythm.period {
            return;
        }
        let is_regular = self.rhythm.is_regular(ordinal - open.ordinal);
        self.end_step(launch.at.time, is_regular, ledger, draw);
        self.open = Some(OpenStep::new(self.rhythm, launch, ledger));
    }

    pub(super) fn end_step(
        &mut self,
        end: u64,
        is_regular: bool,
        ledger: &Ledger,
        mut draw: impl FnMut(u64, Range<u64>),
    ) {
        let Some(open) = self.open.take() else { return };
        self.ended += 1;
        let duration = end - open.start;
        self.unconfirmed.truncate(MOST_UNCONFIRMED);
        self.unconfirmed.push(Step {
            number: self.skipped + self.ended,
            span: open.start..end,
            weight: Weight::of(ledger).since(open.weight),
            compute: ledger[Class::Compute] - open.compute,
            is_regular,
        });
        // Two slow ones in a row are the job's new pace.
        let usual = self.rhythm.duration.max(self.latest_duration);
        self.latest_duration = if is_regular { duration } else { 0 };
        if !is_regular || self.rhythm.anchor.step().is_none() && duration / 2 > usual {
            return;
        }
        (self.steps, self.last) = (
            self.ended,
            Moment {
                time: end,
                ledger: *ledger,
            },
        );
        self.work.confirm();
        self.confirm_lines();
        for Step {
            number,
            span,
            weight,
            compute,
            is_regular,
        } in self.unconfirmed.drain(..)
        {
            let duration = span.end - span.start;
            self.durations
                .add(number, span.start, duration, weight.busy);
            if is_regular {
                self.weight += self.rhythm.capped(weight);
                self.history.add(
                    span.clone(),
                    StepSums {
                        count: 1,
                        duration,
                        compute,
                    },
                );
            }
            draw(number, span);
        }
    }

    pub(crate) fn confirm_lines(&mut self) {
        self.lines.append(&mut self.recent_lines);
    }

    pub(crate) fn step_range(&self) -> Option<StepRange> {
        self.rhythm.anchor.step()
    }

    /// That of its steps.
    pub(crate) fn work(&self) -> &WorkSums {
        &self.work.confirmed
    }

    /// Fills in what is about the steps' times. `origin` is what offsets count from.
    pub(crate) fn describe(&self, steady: &mut Steady, origin: u64) {
        let percentile = |percent| self.durations.percentile(percent);
        steady.steps = self.steps;
        steady.step_ns = percentile(50);
        steady.step_spread_ns = percentile(10).zip(percentile(90)).map(Into::into);
        steady.slow_steps = self.durations.slow_steps(origin);
    }
}

impl OpenStep {
    fn new(rhythm: Rhythm, launch: &Launch, ledger: &Ledger) -> Self {
        Self {
            start: launch.at.time,
            ordinal: rhythm.anchor.ordinal(launch),
            weight: Weight::of(ledger),
            compute: ledger[Class::Compute],
        }
    }
}
