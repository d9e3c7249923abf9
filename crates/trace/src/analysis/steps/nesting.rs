//! Which of two nested loops is the step.
//!
//! Layers within a step, and steps between checkpoints, are the same shape: some turns of an inner
//! loop, and then something else. So the choice weighs signs on both sides.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::launch::{Anchor, Launch, Role, Symbol};
use super::recurrence::{Recurrence, Rhythm};

/// Few steps are shorter than the first, and few layers that wait are longer than the second.
const SHORT_STEP: u64 = 100_000;
const LONG_LAYER: u64 = 1_000_000;

/// Up to this many turns that all differ are the stages of a step, as a GAN's two updates are.
/// More of them may be batches of different shapes.
const MOST_STAGES: usize = 3;

/// Whether `inner` is the step, and `outer` only what happens once in so many.
pub(super) fn is_inner_the_step(inner: &Recurrence, outer: &Recurrence, all: &[Launch]) -> bool {
    // Where each turn has a pause, one more now and then is the machine's doing.
    if matches!(outer.rhythm.anchor, Anchor::AfterPause(_)) && pauses_in_each_turn(inner, all) {
        return true;
    }

    let (one, whole) = (Turn::of(inner, all), Turn::of(outer, all));

    let turns = all[whole.range.clone()]
        .iter()
        .filter(|it| it.has(inner.rhythm.anchor))
        .count();

    if turns <= MOST_STAGES && !has_like_turns(inner, &whole.range, all) {
        return false;
    }

    // A pass over a model loops over layers, replays one graph and not one for each layer, or has a
    // backward pass, which has a thread of its own.
    let is_varied = one.kernel_symbols.len() >= 5;
    let loops = is_varied && one.kernels >= 4 * one.kernel_symbols.len();
    let replays = !one.graphs.is_empty() && whole.graphs.len() < turns * one.graphs.len();
    let is_whole_pass = replays || loops || one.threads > 1;
    let meets_host = one.has_wait || one.has_input;
    let is_substantial = one.kernel_symbols.len() >= 3 && inner.rhythm.duration >= LONG_LAYER;
    let for_inner =
        3 * u8::from(is_whole_pass) + u8::from(meets_host) + u8::from(meets_host && is_substantial);

    let rest = whole.kernels.saturating_sub(turns * one.kernels);
    let has_other_kernels = !whole.kernel_symbols.is_subset(&one.kernel_symbols);
    // Others in place of a turn's own are only those for another shape.
    if has_other_kernels && whole.kernels == turns * one.kernels && is_varied && meets_host {
        return true;
    }
    let has_own_work = has_other_kernels || whole.has_input && !one.has_input;
    let is_rest_large = 10 * rest >= whole.kernels && turns <= 16;
    let repeats = outer.places.len();
    let for_outer = u8::from(has_own_work)
        + u8::from(inner.rhythm.duration < SHORT_STEP)
        + u8::from(repeats >= turns.min(10))
        + u8::from(repeats >= turns)
        + 2 * u8::from(is_rest_large);

    // A step may add up the gradients of several batches.
    let lacks_optimizer = whole.has_optimizer && !one.has_optimizer;
    !lacks_optimizer && 2 * rest <= whole.kernels && for_inner >= for_outer
}

/// An outer loop's own pause is in half of the turns at most.
fn pauses_in_each_turn(inner: &Recurrence, all: &[Launch]) -> bool {
    let has_pause = |turn: &&Range<usize>| all[(*turn).clone()].iter().any(|it| it.follows_pause);
    4 * inner.steps.iter().filter(has_pause).count() > 3 * inner.steps.len()
}

/// Whether a turn of `inner` that begins in `range` has about as many launches as the next. Their
/// kernels may differ, since a library picks those by the shapes.
fn has_like_turns(inner: &Recurrence, range: &Range<usize>, all: &[Launch]) -> bool {
    let mut pairs = inner.places.windows(3).filter(|it| range.contains(&it[0]));
    pairs.any(|it| {
        let [own, next] =
            [it[0]..it[1], it[1]..it[2]].map(|turn| inner.rhythm.anchor.length(&turn, all));
        own.abs_diff(next) <= own / 20
    })
}

/// A typical turn of a loop.
struct Turn {
    range: Range<usize>,
    kernels: usize,
    kernel_symbols: FxHashSet<Symbol>,
    /// Those that launch kernels.
    threads: usize,
    graphs: FxHashSet<u32>,
    has_wait: bool,
    has_input: bool,
    has_optimizer: bool,
}

impl Turn {
    fn of(recurrence: &Recurrence, all: &[Launch]) -> Self {
        // One of the median length has no part of an outer loop's rest in it.
        let (early, late) = recurrence.steps.split_at(recurrence.steps.len() / 2);
        let Rhythm { anchor, period, .. } = recurrence.rhythm;
        let excess = |it: &&Range<usize>| anchor.length(it, all).abs_diff(period);
        let range = late
            .iter()
            .chain(early)
            .min_by_key(excess)
            .cloned()
            .unwrap_or_default();
        let first = &all[range.start];
        let own = || {
            all[range.clone()]
                .iter()
                .filter(|it| anchor.counts(first, it))
        };
        let kernels = || own().filter(|it| it.is_kernel);
        Self {
            kernels: kernels().count(),
            kernel_symbols: kernels().map(|it| it.symbol).collect(),
            threads: FxHashSet::from_iter(kernels().map(|it| it.thread)).len(),
            graphs: own()
                .filter(|it| it.symbol.is_graph)
                .map(|it| it.graph)
                .collect(),
            has_wait: own().any(|it| it.follows_wait),
            has_input: own().any(|it| it.role == Role::Input),
            has_optimizer: own().any(|it| it.role == Role::Optimizer),
            range,
        }
    }
}
