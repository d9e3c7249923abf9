//! A launch, as the search for steps sees it.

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

/// Work that a step has once, and a part of a step does not.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Role {
    /// A copy from the host.
    Input,
    Optimizer,
    #[default]
    Other,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Launch {
    /// When its first work began, and the sums of all the work before that.
    pub(crate) at: Weight,
    /// How many its process had made before it.
    pub(crate) ordinal: u64,
    pub(crate) symbol: Symbol,
    /// The graph's own number, or 0. A program may build the same graph anew for each step.
    pub(crate) graph: u32,
    /// That of its process's launch before it.
    pub(crate) previous: Symbol,
    /// How long after that one the host made it.
    pub(crate) delay: u64,
    /// It stands for the waits, allocations and ranges since that one, and is 0 for none.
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
    After(Symbol, Symbol),
    InContext(u32, Symbol),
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
            Some(Anchor::After(self.previous, symbol)),
            (self.context != 0).then_some(Anchor::InContext(self.context, symbol)),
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
            Anchor::After(previous, symbol) => self.symbol == symbol && self.previous == previous,
            Anchor::InContext(context, symbol) => self.symbol == symbol && self.context == context,
            Anchor::AfterPause(symbol) => self.symbol == symbol && self.follows_pause,
        }
    }
}

impl Anchor {
    pub(super) fn step(self) -> Option<StepRange> {
        match self {
            Self::Step(_, step) => Some(step),
            _ => None,
        }
    }
}
