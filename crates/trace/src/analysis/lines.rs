//! The lines and the stacks of a trace, and the work of each.

use rustc_hash::FxHashMap;

use super::line_sums::{LineId, LineSums};
use crate::event::{Frame, Stack, Work};
use crate::summary::ledger::Class;
use crate::summary::{Cost, Line, StackTotal, Total, add};

#[derive(Default)]
pub(super) struct Lines {
    ids: FxHashMap<Frame, LineId>,
    frames: Vec<Frame>,
    /// By stacks, whether it is of a graph, and the number of its name.
    work: FxHashMap<WorkKey, (LineId, u64)>,
}

type WorkKey = (Option<Stack>, Option<Stack>, bool, u32);

impl Lines {
    pub(super) fn id(&mut self, frame: &Frame) -> LineId {
        self.ids.get(frame).copied().unwrap_or_else(|| {
            let id = LineId::MIN.saturating_add(self.frames.len() as u32);
            self.frames.push(frame.clone());
            self.ids.insert(frame.clone(), id);
            id
        })
    }

    /// Returns its line. It must not end before it starts.
    pub(super) fn add_work(&mut self, work: &Work, name: u32) -> Option<LineId> {
        let (frame, time) = (work.line()?, work.span.end - work.span.start);
        let (stack, node) = (work.stack.clone(), work.node_stack.clone());
        let key = (stack, node, work.graph.is_some(), name);
        if let Some((line, sum)) = self.work.get_mut(&key) {
            add(sum, time);
            return Some(*line);
        }
        let line = self.id(frame);
        self.work.insert(key, (line, time));
        Some(line)
    }

    /// A line for each of its sums, in an order that does not depend on that of the events.
    pub(super) fn name(&self, sums: &LineSums) -> Vec<(Cost, Line)> {
        let name = |(&(id, cost), &time)| (cost, Line::of(self.frame(id), cost, time));
        let mut lines = Vec::from_iter(sums.0.iter().map(name));
        lines.sort_by(|a, b| (a.0, a.1.place(), a.1.time()).cmp(&(b.0, b.1.place(), b.1.time())));
        lines
    }

    /// The time of all the work that has a line. Lines repeat.
    pub(super) fn of_work(&self) -> impl Iterator<Item = Line> {
        self.work.iter().map(|(key, &(id, time))| {
            let (_, node, is_of_graph, _) = key;
            Line {
                replay_only_ns: time * u64::from(*is_of_graph && node.is_none()),
                ..Line::of(self.frame(id), Cost::Work(Class::Compute), time)
            }
        })
    }

    /// `totals` has those of all the work, by the numbers of their names. What has no stack is
    /// what remains of them.
    pub(super) fn stacks<'a>(
        &self,
        totals: impl Iterator<Item = (u32, &'a Total)>,
    ) -> Vec<StackTotal> {
        let unstacked = |(number, total): (u32, &Total)| {
            let total = StackTotal {
                stack: None,
                node_stack: None,
                is_of_graph: false,
                name: total.name.as_str().into(),
                time_ns: total.time_ns,
            };
            (number, total)
        };
        let (mut rest, mut all) = (FxHashMap::from_iter(totals.map(unstacked)), Vec::new());
        for ((stack, node_stack, is_of_graph, name), &(_, time_ns)) in &self.work {
            if let Some(rest) = rest.get_mut(name) {
                rest.time_ns = rest.time_ns.saturating_sub(time_ns);
                all.push(StackTotal {
                    stack: stack.clone(),
                    node_stack: node_stack.clone(),
                    is_of_graph: *is_of_graph,
                    name: rest.name.clone(),
                    time_ns,
                });
            }
        }
        all.extend(rest.into_values().filter(|it| it.time_ns > 0));
        StackTotal::merge(all)
    }

    fn frame(&self, id: LineId) -> &Frame {
        &self.frames[id.get() as usize - 1]
    }
}
