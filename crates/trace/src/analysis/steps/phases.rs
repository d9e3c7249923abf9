//! The loops of one GPU's run, of which the main one is its steady state.
//!
//! Launches come a block at a time. A block is searched only if no known loop fills it.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::launch::Launch;
use super::pattern;
use super::phase::Phase;
use super::recurrence::{Recurrence, Rhythm, between};
use super::weight::Weight;
use crate::analysis::line_sums::LineId;
use crate::summary::Cost;
use crate::summary::ledger::Ledger;

const MOST_PHASES: usize = 4;

/// A loop with less of a [share](Weight::share_of) of the rest of a run is a part of start-up,
/// before work that does not repeat.
const LEAST_SHARE: u64 = 200_000;

#[derive(Default)]
pub(crate) struct Phases {
    phases: Vec<Phase>,
    /// The index in this block at which a new one begins, with the steps of its warm-up.
    beginning: Option<(usize, Rhythm, u64)>,
    /// The index in this block before which the last step of a rhythm ends.
    ends: Vec<(usize, Rhythm)>,
}

/// How the last block ends.
#[derive(Clone, Copy)]
pub(crate) struct Ending {
    /// Whether the program's loop may go on after it.
    pub(crate) is_mid_run: bool,
    /// Whether work was left out at the window's end, so that the last step is not whole.
    pub(crate) is_clipped: bool,
    /// The [bits](Launch::step_bit) of the steps that ended after the last launch.
    pub(crate) ended_steps: u32,
}

impl Phases {
    /// Looks ahead at a block. Returns the fewest of its launches to pass before the next look.
    pub(crate) fn survey(&mut self, block: &[Launch], ending: Option<Ending>) -> usize {
        let known = Vec::from_iter(
            self.phases
                .iter()
                .map(|it| Recurrence::of(it.rhythm, block)),
        );
        let fills = |it: &&Recurrence| match it.rhythm.anchor.step() {
            Some(_) => !it.places.is_empty(),
            None => 10 * it.coverage() >= 9 * block.len(),
        };
        let mut reach = known.iter().find(fills).map(|it| it.extent().end);
        let mut new = None;
        if reach.is_none()
            && let Some(found) = pattern::find(block, ending.is_some_and(|it| !it.is_mid_run))
        {
            reach = Some(found.extent().end);
            let is_it = |it: &Recurrence| {
                let (own, theirs) = (it.steps.len(), found.steps.len());
                found.rhythm.anchor.step().is_none()
                    && own.abs_diff(theirs) <= 1 + theirs / 4
                    && it.rhythm.anchor.stream() == found.rhythm.anchor.stream()
                    && it.rhythm.is_regular(found.rhythm.period)
                    && own > 0
            };
            if !known.iter().any(is_it) {
                let first = pattern::warm_up(&found, block);
                // Start-up runs the same kernels outside any step.
                let is_step = |it: &Range<usize>| {
                    2 * found.rhythm.anchor.length(it, block) >= found.rhythm.period
                };
                let skipped = between(&found.places[..=first]).filter(is_step).count();
                self.beginning = Some((found.places[first], found.rhythm, skipped as u64));
                new = Some(found);
            }
        }
        let Some(ending) = ending else {
            // What follows a loop is searched again, with what comes next.
            let begun = self.beginning.map_or(0, |it| it.0 + 1);
            return reach.unwrap_or(block.len() / 2).max(begun);
        };
        let end = |it: &Recurrence| Some((last_step_end(it, block, ending)?, it.rhythm));
        self.ends = known.iter().chain(&new).filter_map(end).collect();
        block.len()
    }

    /// Call this when the work before the launch at `index` has ended, which is at `time`.
    pub(crate) fn end_before(
        &mut self,
        index: usize,
        time: u64,
        ledger: &Ledger,
        mut draw: impl FnMut(u64, Range<u64>),
    ) {
        for (_, rhythm) in self.ends.iter().filter(|it| it.0 == index) {
            let phase = self
                .phases
                .iter_mut()
                .find(|it| it.rhythm.anchor == rhythm.anchor);
            phase
                .into_iter()
                .for_each(|it| it.end_step(time, true, ledger, &mut draw));
        }
    }

    /// Call this when its work begins.
    pub(crate) fn pass(
        &mut self,
        index: usize,
        launch: &Launch,
        ledger: &Ledger,
        mut draw: impl FnMut(u64, Range<u64>),
    ) {
        for phase in self
            .phases
            .iter_mut()
            .filter(|it| launch.has(it.rhythm.anchor))
        {
            phase.meet_anchor(launch, ledger, &mut draw);
        }
        if let Some((_, rhythm, skipped)) = self.beginning.take_if(|it| it.0 == index) {
            self.phases
                .sort_by_key(|it| Reverse(it.rhythm.score(it.weight, Weight::of(ledger))));
            self.phases.truncate(MOST_PHASES - 1);
            self.phases
                .insert(0, Phase::new(rhythm, skipped, launch, ledger));
        }
    }

    /// As [`WorkSums::add`](super::WorkSums::add).
    pub(crate) fn add_work(&mut self, name: usize, sums: [u64; 3]) {
        self.phases
            .iter_mut()
            .for_each(|it| it.work.add(name, sums));
    }

    pub(crate) fn add_line(&mut self, line: LineId, cost: Cost, time: u64) {
        (self.phases.iter_mut()).for_each(|it| it.recent_lines.add(line, cost, time));
    }

    /// `ledger` is that of the whole run.
    pub(crate) fn main(self, ledger: &Ledger) -> Option<Phase> {
        let whole = Weight::of(ledger);
        let matters = |it: &Phase| {
            let rest = whole.since(Weight::of(&it.first.ledger));
            it.step_range().is_some() || it.weight.share_of(rest) >= LEAST_SHARE
        };
        let phases = self
            .phases
            .into_iter()
            .filter(|it| it.steps > 0 && matters(it));
        phases.max_by_key(|it| it.rhythm.score(it.weight, whole))
    }
}

/// The index after the launches of the last step, if that is whole. No anchor follows to end it.
fn last_step_end(steps: &Recurrence, block: &[Launch], ending: Ending) -> Option<usize> {
    let (rhythm, &start) = (steps.rhythm, steps.places.last()?);
    let mut rest =
        (start + 1..block.len()).filter(|&at| rhythm.anchor.counts(&block[start], &block[at]));
    if let Some(step) = rhythm.anchor.step() {
        let bit = Launch::step_bit(step.tag);
        let is_last = ending.ended_steps & bit != 0 && !ending.is_clipped;
        let next = rest.find(|&at| block[at].ended_steps & bit != 0);
        return next.or(is_last.then_some(block.len()));
    }
    let model = steps.steps.last().filter(|it| it.end == start)?;
    let symbols = FxHashSet::from_iter(block[model.clone()].iter().map(|it| it.symbol));
    let belongs = |&at: &usize| {
        symbols.contains(&block[at].symbol)
            && (block[at].at.time - block[start].at.time) / 2 <= rhythm.duration
    };
    let step = [start]
        .into_iter()
        .chain(rest)
        .take(rhythm.period as usize)
        .take_while(belongs);
    let (count, last) = step.enumerate().last()?;
    let is_whole = count as u64 + 1 >= rhythm.period - rhythm.period / 20;
    (is_whole && !(ending.is_clipped && last + 1 == block.len())).then_some(last + 1)
}
