//! A launch, as the search for steps sees it.

use std::ops::Range;

use super::weight::Weight;
use crate::analysis::host::StepRange;

/// What is launched. Equal symbols are the same kernel, copy or graph of one process.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Symbol {
    pub(crate) process: u32,
    pub(crate) is_graph: bool,
    /// That of its name, or of the name of a graph's first node.
    pub(crate) number: u32,
}

/// What some work says of the loop that it is in.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Role {
    /// A copy from the host. A step has it, and a part of a step does not.
    Input,
    /// The same.
    Optimizer,
    /// A check that XLA runs on each kernel that it tries.
    Tuning,
    #[default]
    Other,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Launch {
    /// When its first work began, and the sums of all the work before that.
    pub(crate) at: Weight,
    /// How many its process had made before it.
    pub(crate) ordinal: u64,
    pub(crate) stream: u32,
    /// The same as `ordinal`, in its stream.
    pub(crate) stream_ordinal: u64,
    pub(crate) symbol: Symbol,
    /// The graph's own number, or 0. A program may build the same graph anew for each step.
    pub(crate) graph: u32,
    /// That of its process's launch before it.
    pub(crate) previous: Symbol,
    /// How long after that one the host made it.
    pub(crate) delay: u64,
    /// It stands for the waits, frees and ranges since that one, and is 0 for none.
    pub(crate) context: u32,
    pub(crate) thread: u32,
    /// The step that has begun since that one.
    pub(crate) step: Option<StepRange>,
    /// The [bits](Self::step_bit) of the steps that have ended since that one.
    pub(crate) ended_steps: u32,
    pub(crate) is_kernel: bool,
    pub(crate) role: Role,
    pub(crate) follows_wait: bool,
    /// Whether the GPU had been idle for long.
    pub(crate) follows_pause: bool,
}

/// Something about a launch that can recur once a step.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Anchor {
    /// Of one process.
    Step(u32, StepRange),
    Symbol(Symbol),
    Graph(u32, Symbol),
    /// Only the launches in this stream count for the length of its steps.
    InStream(u32, Symbol),
    After(Symbol, Symbol),
    InContext(u32, Symbol),
    AfterWait(Symbol),
    AfterPause(Symbol),
}

impl Launch {
    pub(crate) fn step_bit(tag: u32) -> u32 {
        1 << (tag % u32::BITS)
    }

    pub(super) fn anchors(&self) -> impl Iterator<Item = Anchor> {
        let symbol = self.symbol;
        let all = [
            self.step.map(|step| Anchor::Step(symbol.process, step)),
            Some(Anchor::Symbol(symbol)),
            (self.graph != 0).then_some(Anchor::Graph(self.graph, symbol)),
            Some(Anchor::InStream(self.stream, symbol)),
            Some(Anchor::After(self.previous, symbol)),
            (self.context != 0).then_some(Anchor::InContext(self.context, symbol)),
            self.follows_wait.then_some(Anchor::AfterWait(symbol)),
            self.follows_pause.then_some(Anchor::AfterPause(symbol)),
        ];
        all.into_iter().flatten()
    }

    pub(super) fn has(&self, anchor: Anchor) -> bool {
        match anchor {
            Anchor::Step(process, step) => {
                (self.symbol.process, self.step) == (process, Some(step))
            }
            Anchor::Symbol(symbol) => self.symbol == symbol,
            Anchor::Graph(graph, symbol) => self.symbol == symbol && self.graph == graph,
            Anchor::InStream(stream, symbol) => self.symbol == symbol && self.stream == stream,
            Anchor::After(previous, symbol) => self.symbol == symbol && self.previous == previous,
            Anchor::InContext(context, symbol) => self.symbol == symbol && self.context == context,
            Anchor::AfterWait(symbol) => self.symbol == symbol && self.follows_wait,
            Anchor::AfterPause(symbol) => self.symbol == symbol && self.follows_pause,
        }
    }
}

impl Anchor {
    pub(super) fn stream(self) -> Option<u32> {
        match self {
            Self::InStream(stream, _) => Some(stream),
            _ => None,
        }
    }

    /// Whether `launch` counts for the length of the step that `first` begins.
    pub(super) fn counts(self, first: &Launch, launch: &Launch) -> bool {
        launch.symbol.process == first.symbol.process
            && self.stream().is_none_or(|it| it == launch.stream)
    }

    /// How many launches that count came before `launch`, which has the anchor.
    pub(super) fn ordinal(self, launch: &Launch) -> u64 {
        self.stream()
            .map_or(launch.ordinal, |_| launch.stream_ordinal)
    }

    /// The launches that count in one of its steps.
    pub(super) fn length(self, step: &Range<usize>, launches: &[Launch]) -> u64 {
        self.ordinal(&launches[step.end]) - self.ordinal(&launches[step.start])
    }

    pub(super) fn step(self) -> Option<StepRange> {
        match self {
            Self::Step(_, step) => Some(step),
            _ => None,
        }
    }
}
