//! The totals of each kind of event, and what their names say.

use rustc_hash::FxHashMap;

use super::host::{Function, RangeName, StepRange};
use super::lines::Lines;
use super::steps::{Role, WorkSums};
use super::tally::{Meanings, Tally};
use super::timeline::{CopyName, KernelName, Piece, WorkName};
use crate::event::{Call, Work, WorkKind};
use crate::summary::ledger::Class;
use crate::summary::{StackTotal, Total};

#[derive(Default)]
pub(super) struct Totals {
    pub(super) kernels: Tally,
    /// Sets too.
    pub(super) copies: Tally,
    pub(super) calls: Tally,
    pub(super) ranges: Tally,
    pub(super) lines: Lines,
    kernel_names: Meanings<KernelName>,
    copy_names: Meanings<CopyName>,
    functions: Meanings<Function>,
    range_names: Meanings<RangeName>,
    /// By their tags.
    step_names: FxHashMap<u32, String>,
}

impl Totals {
    /// With what its name says, if it is a copy. It must not end before it starts.
    pub(super) fn add_work(&mut self, work: &Work) -> (Piece, Option<CopyName>) {
        let (tally, bytes) = match work.kind {
            WorkKind::Kernel(_) => (&mut self.kernels, None),
            WorkKind::Copy(bytes) | WorkKind::Set(bytes) => (&mut self.copies, Some(bytes)),
        };
        let place = tally.place(&work.name);
        tally.add(place, 1, work.span.end - work.span.start, bytes);
        let (class, role, copy) = match work.kind {
            WorkKind::Kernel(_) => {
                let name = self.kernel_names.get(place, || KernelName::of(&work.name));
                (name.class, name.role, None)
            }
            WorkKind::Set(_) => (Class::Compute, Role::Other, None),
            WorkKind::Copy(bytes) => {
                let name = self.copy_names.get(place, || CopyName::of(&work.name));
                (name.class(bytes), name.role(), Some(name))
            }
        };
        let name = WorkName::new(place, bytes.is_none());
        let piece = Piece {
            start: work.span.start,
            end: work.span.end,
            bytes: bytes.unwrap_or(0),
            process: work.stream.process,
            stream: work.stream.id,
            launch: work.launch,
            graph: work.graph,
            name,
            line: self.lines.add_work(work, name.0),
            class,
            role,
        };
        (piece, copy)
    }

    /// It must not end before it starts.
    pub(super) fn add_call(&mut self, call: &Call) -> Function {
        let place = self.calls.place(&call.name);
        self.calls
            .add(place, 1, call.span.end - call.span.start, call.bytes);
        self.functions.get(place, || Function::of(&call.name))
    }

    pub(super) fn range_name(&mut self, place: usize) -> RangeName {
        self.range_names.get(place, || {
            let (name, step) = RangeName::of(self.ranges.name(place));
            self.step_names.extend(step.map(|step| (name.tag, step)));
            name
        })
    }

    pub(super) fn step_name(&self, step: StepRange) -> &str {
        self.step_names.get(&step.tag).map_or("", String::as_str)
    }

    pub(super) fn stacks(&self) -> Vec<StackTotal> {
        let tallies = [(&self.kernels, true), (&self.copies, false)].into_iter();
        self.lines.stacks(tallies.flat_map(|(tally, is_kernel)| {
            let all = tally.totals().iter().enumerate();
            all.map(move |(place, total)| (WorkName::new(place, is_kernel).0, total))
        }))
    }

    /// The kernels, and the copies and sets.
    pub(super) fn name_work(&self, work: &WorkSums) -> [Vec<Total>; 2] {
        let [mut kernels, mut copies] = [Vec::new(), Vec::new()];
        for (number, &[count, time_ns, bytes]) in work.0.iter().enumerate().filter(|it| it.1[0] > 0)
        {
            let name = WorkName(number as u32);
            let (list, tally, bytes) = match name.is_kernel() {
                true => (&mut kernels, &self.kernels, None),
                false => (&mut copies, &self.copies, Some(bytes)),
            };
            list.push(Total {
                count,
                time_ns,
                bytes,
                ..Total::named(tally.name(name.place()))
            });
        }
        [kernels, copies].map(Total::merge)
    }
}
