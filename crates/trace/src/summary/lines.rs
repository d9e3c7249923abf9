//! The time of each line of Python, and of each stack.

use std::cmp::Reverse;
use std::fmt;

use rustc_hash::FxHashMap;

use super::ledger::Class;
use super::outputs::{add, outputs};
use super::time::Cause;
use crate::event::{Frame, Name, Stack};

outputs! {
    /// What one line of Python costs. It displays as `train.py:12 in step`.
    pub struct Line {
        /// As for a [frame](Frame::file).
        pub file: String,
        /// Its number, from 1.
        pub line: u32,
        /// The function that it is in.
        pub function: String,
        /// The sum of the times of the work that it launched, or captured into a graph.
        pub gpu_ns: u64,
        /// The time for which it left a GPU idle.
        pub idle_ns: u64,
        /// The part of `gpu_ns` that is of graphs which it replays, and whose capture was not seen.
        #[serde(skip_serializing_if = "is_zero")]
        pub replay_only_ns: u64,
    }
}

/// All the work of one name that has the same stacks.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct StackTotal {
    /// As for [work](crate::event::Work::stack).
    pub stack: Option<Stack>,
    /// The same for [its node](crate::event::Work::node_stack).
    pub node_stack: Option<Stack>,
    /// Whether it has a stack, and is of graphs.
    pub is_of_graph: bool,
    /// Its name among the kernels or the copies.
    pub name: Name,
    /// The sum of its times.
    pub time_ns: u64,
}

/// What some of a line's time went to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Cost {
    Work(Class),
    Idle(Cause),
}

impl Line {
    pub(crate) fn of(frame: &Frame, cost: Cost, time: u64) -> Self {
        let is_idle = matches!(cost, Cost::Idle(_));
        Self {
            file: frame.file.to_string(),
            line: frame.line,
            function: frame.function.to_string(),
            gpu_ns: if is_idle { 0 } else { time },
            idle_ns: if is_idle { time } else { 0 },
            replay_only_ns: 0,
        }
    }

    pub(crate) fn time(&self) -> u64 {
        self.gpu_ns.saturating_add(self.idle_ns)
    }

    pub(crate) fn place(&self) -> (&str, &str, u32) {
        (&self.file, &self.function, self.line)
    }

    /// One for each line, with the most time first.
    pub(crate) fn merge(all: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut lines = Vec::from_iter(all);
        lines.sort_by(|a, b| a.place().cmp(&b.place()));
        lines.dedup_by(|next, first| {
            let is_same = next.place() == first.place();
            if is_same {
                add(&mut first.gpu_ns, next.gpu_ns);
                add(&mut first.idle_ns, next.idle_ns);
                add(&mut first.replay_only_ns, next.replay_only_ns);
            }
            is_same
        });
        lines.sort_by_key(|it| Reverse(it.time()));
        lines
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{} in {}", self.file, self.line, self.function)
    }
}

impl StackTotal {
    /// One for each, with the most time first, in an order that does not depend on theirs.
    pub(crate) fn merge(all: impl IntoIterator<Item = Self>) -> Vec<Self> {
        fn places(stack: &Option<Stack>) -> impl Iterator<Item = (&str, u32, &str)> {
            let frames = stack.iter().flat_map(Stack::frames);
            frames.map(|it| (&*it.file, it.line, &*it.function))
        }
        let mut times = FxHashMap::default();
        for it in all {
            let key = (it.stack, it.node_stack, it.is_of_graph, it.name);
            add(times.entry(key).or_default(), it.time_ns);
        }
        let total = |((stack, node_stack, is_of_graph, name), time_ns)| Self {
            stack,
            node_stack,
            is_of_graph,
            name,
            time_ns,
        };
        let mut totals = Vec::from_iter(times.into_iter().map(total));
        totals.sort_by(|a, b| {
            ((b.time_ns, &*a.name, a.is_of_graph).cmp(&(a.time_ns, &*b.name, b.is_of_graph)))
                .then_with(|| places(&a.stack).cmp(places(&b.stack)))
                .then_with(|| places(&a.node_stack).cmp(places(&b.node_stack)))
        });
        totals
    }
}

fn is_zero(time: &u64) -> bool {
    *time == 0
}
