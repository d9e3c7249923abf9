//! Looking up the call behind each piece of work, and what its process did before that.

use rustc_hash::FxHashMap;

use super::blocking::BlockingLaunches;
use super::work::Piece;
use crate::analysis::host::{Action, Cursor, LaunchCall, Log, StepRange};
use crate::analysis::steps::{Launch, Symbol, Weight};
use crate::summary::ledger::Class;

/// A gap of this length may be the one between two steps.
const PAUSE: u64 = 500_000;

const MOST_GRAPHS: usize = 1 << 16;
const MOST_STREAMS: usize = 1 << 12;

/// Work in order, of which the time has yet to be added up.
#[derive(Default)]
pub(super) struct Block {
    pub(super) work: Vec<Traced>,
    /// One for each piece of work that is the first of its launch.
    pub(super) launches: Vec<Launch>,
    processes: FxHashMap<u32, ProcessState>,
    /// The end of all the work so far, and for how long any of it ran.
    end: u64,
    busy: u64,
    /// How much work has left it.
    passed: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Traced {
    pub(super) piece: Piece,
    pub(super) call: Option<LaunchCall>,
    pub(super) is_first: bool,
    /// Whether it is a readback that the host waited for without a call of CUDA's.
    pub(super) is_awaited_unseen: bool,
    /// Whether its process's launches wait for their kernels.
    pub(super) launches_block: bool,
}

#[derive(Default)]
struct ProcessState {
    cursor: Cursor,
    latest: Option<Latest>,
    /// A small copy to the host that may be waited for: its place among all the work, and whether
    /// its call lasted until it had ended.
    readback: Option<(usize, bool)>,
    blocking: BlockingLaunches,
    /// How many launches each stream has had.
    stream_launches: FxHashMap<u32, u64>,
    /// The name that each graph goes by.
    graph_names: FxHashMap<u32, u32>,
}

#[derive(Clone, Copy)]
struct Latest {
    number: Option<u32>,
    ordinal: u64,
    symbol: Symbol,
    called: u64,
}

impl Block {
    pub(super) fn add(&mut self, mut piece: Piece, log: &mut Log) {
        let call = piece.launch.and_then(|number| log.claim(number));
        let is_first = match (call, piece.launch) {
            (Some(call), _) => !call.has_work,
            (None, None) => true,
            (None, number) => (self.processes.get(&piece.process).and_then(|it| it.latest))
                .is_none_or(|it| it.number != number),
        };
        if is_first {
            self.add_launch(&piece, call, log);
        }
        let state = self.processes.entry(piece.process).or_default();
        match (call.filter(|_| piece.graph.is_none()), piece.class) {
            (Some(call), Class::Readback) => {
                state.readback = Some((self.passed + self.work.len(), call.end >= piece.end));
            }
            (None, Class::Readback) => piece.class = Class::SmallCopy,
            (Some(call), _) if piece.name.is_kernel() => {
                state.blocking.add(piece.start..piece.end, &call);
            }
            _ => {}
        }
        self.busy += piece.end.saturating_sub(piece.start.max(self.end));
        self.end = self.end.max(piece.end);
        self.work.push(Traced {
            piece,
            call,
            is_first,
            is_awaited_unseen: false,
            launches_block: state.blocking.are_certain(),
        });
    }

    fn add_launch(&mut self, piece: &Piece, call: Option<LaunchCall>, log: &Log) {
        let state = self.processes.entry(piece.process).or_default();
        let (latest, called) = (state.latest, call.map_or(piece.start, |it| it.start));
        let graph = piece.graph.filter(|_| piece.launch.is_some());
        let symbol = Symbol {
            process: piece.process,
            is_graph: graph.is_some(),
            number: state.name_of(graph.unwrap_or(0), piece.name.0),
        };
        let mut launch = Launch {
            at: Weight {
                time: piece.start,
                busy: self.busy,
                pieces: (self.passed + self.work.len()) as u64,
            },
            ordinal: latest.map_or(0, |it| it.ordinal + 1),
            stream: piece.stream,
            stream_ordinal: state.count_in(piece.stream),
            symbol,
            graph: graph.unwrap_or(0),
            previous: latest.map(|it| it.symbol).unwrap_or_default(),
            delay: latest.map_or(0, |it| called.saturating_sub(it.called)),
            thread: call.map_or(0, |it| it.thread),
            is_kernel: piece.name.is_kernel() || symbol.is_graph,
            role: piece.role,
            follows_pause: piece.start.saturating_sub(self.end) > PAUSE,
            ..Launch::default()
        };
        state.latest = Some(Latest {
            number: piece.launch,
            ordinal: launch.ordinal,
            symbol,
            called,
        });
        if call.is_some() {
            state.read_up_to(called, log, &mut launch);
        }
        // Only the next launch tells whether the host waited for a small copy.
        if let Some((place, has_blocked)) = state.readback.take()
            && let Some(copy) = place.checked_sub(self.passed).map(|it| &mut self.work[it])
        {
            let is_seen = launch.follows_wait || has_blocked;
            copy.is_awaited_unseen = !is_seen && call.is_some() && called >= copy.piece.end;
            launch.follows_wait = is_seen || copy.is_awaited_unseen;
            if !launch.follows_wait {
                copy.piece.class = Class::SmallCopy;
            }
        }
        self.launches.push(launch);
    }

    pub(super) fn remove_first(&mut self, work: usize, launches: usize) {
        self.work.drain(..work);
        self.launches.drain(..launches);
        self.passed += work;
    }

    /// The time from which it has yet to read each process's log.
    pub(super) fn cursors(&self) -> impl Iterator<Item = (u32, Cursor)> {
        self.processes
            .iter()
            .map(|(process, state)| (*process, state.cursor))
    }
}

impl ProcessState {
    /// Returns the launches of `stream` before this one. Streams past the limit have none.
    fn count_in(&mut self, stream: u32) -> u64 {
        if self.stream_launches.len() < MOST_STREAMS {
            self.stream_launches.entry(stream).or_default();
        }
        let count = self.stream_launches.get_mut(&stream);
        count.map_or(0, |it| std::mem::replace(it, *it + 1))
    }

    /// A graph keeps its first name, since any of its branches may begin first.
    fn name_of(&mut self, graph: u32, name: u32) -> u32 {
        if graph == 0 {
            return name;
        }
        if self.graph_names.len() > MOST_GRAPHS {
            self.graph_names.clear();
        }
        *self.graph_names.entry(graph).or_insert(name)
    }

    fn read_up_to(&mut self, called: u64, log: &Log, launch: &mut Launch) {
        let (mut latest, mut empty_step) = (None, None);
        for entry in log.read(&mut self.cursor, called.saturating_add(1)) {
            // A range that is announced comes twice.
            if latest.replace(entry) == Some(entry) {
                continue;
            }
            match entry.action {
                Action::StepStart { is_profilers } => {
                    // The outermost counts, unless another is the profiler's.
                    let outer = launch.step.filter(|it| it.is_profilers || !is_profilers);
                    if outer.is_none() {
                        empty_step = Some(entry.tag);
                    }
                    launch.step = outer.or(Some(StepRange {
                        tag: entry.tag,
                        is_profilers,
                    }));
                }
                // A range in which nothing is launched is no step.
                Action::StepEnd if empty_step == Some(entry.tag) => launch.step = None,
                Action::StepEnd => launch.ended_steps |= Launch::step_bit(entry.tag),
                Action::Wait | Action::Free | Action::RangeStart => {
                    launch.context = launch.context.wrapping_add(entry.tag);
                    launch.follows_wait |= entry.action == Action::Wait;
                }
                Action::Launch | Action::Copy { .. } => empty_step = None,
                // A cache that grows allocates once in so many steps.
                Action::Allocate | Action::Callback | Action::Capture | Action::Load => {}
            }
        }
    }
}
