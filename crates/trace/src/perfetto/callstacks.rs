//! Stacks as Perfetto's interned callstacks, and back.
//!
//! A slice has one callstack. That of a graph's node is the replay's frames, a frame that stands
//! for the graph, and then the frames of the node's capture.

use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::note::{Fact, FileOrigin};
use super::packets::Packets;
use super::schema::{self, Callstack, InternedData, InternedName};
use crate::event::{Frame, Name, Origin, Stack, Work};

/// The numbers of the two frames that stand for graphs. The others follow.
const GRAPH: u64 = 1;
const UNSEEN_GRAPH: u64 = 2;

/// By their numbers in a [`FileOrigin`].
const ORIGINS: [Origin; 3] = [Origin::Framework, Origin::Package, Origin::Program];

/// That of a call or a replay, and that of a node.
pub(super) type StackPair = (Option<Stack>, Option<Stack>);

#[derive(Default)]
pub(super) struct CallstackWriter {
    /// With whether each is of a graph.
    stacks: FxHashMap<(StackPair, bool), u64>,
    frames: FxHashMap<Frame, u64>,
    functions: FxHashMap<Name, u64>,
    files: FxHashMap<(Name, Origin), u64>,
}

impl CallstackWriter {
    /// Both of these return the callstack's number, or 0 for none.
    pub(super) fn of_thread(&mut self, stack: Option<&Stack>, packets: &mut Packets) -> u64 {
        self.intern((stack.cloned(), None), false, packets)
    }

    pub(super) fn of_work(&mut self, work: &Work, packets: &mut Packets) -> u64 {
        let is_of_graph = work.graph.is_some() || work.node_stack.is_some();
        let pair = (work.stack.clone(), work.node_stack.clone());
        self.intern(pair, is_of_graph, packets)
    }

    fn intern(&mut self, pair: StackPair, is_of_graph: bool, packets: &mut Packets) -> u64 {
        let key = match pair {
            (None, None) => return 0,
            pair => (pair, is_of_graph),
        };
        if let Some(&iid) = self.stacks.get(&key) {
            return iid;
        }
        let (launch, node) = &key.0;
        if self.frames.is_empty() {
            for title in [Work::GRAPH, Work::UNSEEN_GRAPH] {
                let frame = Frame {
                    file: "".into(),
                    line: 0,
                    function: title.into(),
                    origin: Origin::Framework,
                };
                self.frame(&frame, packets);
            }
        }
        let mut numbers = |stack: &Option<Stack>| {
            let frames = stack.iter().flat_map(Stack::frames);
            Vec::from_iter(frames.map(|it| self.frame(it, packets)))
        };
        let mut frame_ids = numbers(launch);
        frame_ids.extend(is_of_graph.then_some(if node.is_some() { GRAPH } else { UNSEEN_GRAPH }));
        frame_ids.extend(numbers(node));
        let iid = number(&mut self.stacks, &key, |_| {});
        packets.define(InternedData {
            callstacks: vec![Callstack { iid, frame_ids }],
            ..Default::default()
        });
        iid
    }

    /// Each has a packet of its own, so that no stack is too large for a chunk.
    fn frame(&mut self, frame: &Frame, packets: &mut Packets) -> u64 {
        let text = |iid, name: &Name| InternedName {
            iid,
            name: name.to_string(),
        };
        number(&mut self.frames, frame, |iid| {
            let mut data = InternedData::default();
            let function_name_id = number(&mut self.functions, &frame.function, |iid| {
                data.function_names.push(text(iid, &frame.function));
            });
            let source_path_iid = number(
                &mut self.files,
                &(frame.file.clone(), frame.origin),
                |iid| {
                    data.source_paths.push(text(iid, &frame.file));
                    let origin = ORIGINS.iter().position(|&it| it == frame.origin);
                    let origin = origin.unwrap_or(0) as u32;
                    packets.note(0, Fact::FileOrigin(FileOrigin { file: iid, origin }));
                },
            );
            data.frames.push(schema::Frame {
                iid,
                function_name_id,
                source_path_iid,
                line_number: frame.line,
            });
            packets.define(data);
        })
    }
}

/// They count from 1. `define` is given one that is new.
fn number<K: Clone + Eq + Hash>(
    known: &mut FxHashMap<K, u64>,
    key: &K,
    define: impl FnOnce(u64),
) -> u64 {
    known.get(key).copied().unwrap_or_else(|| {
        let iid = known.len() as u64 + 1;
        known.insert(key.clone(), iid);
        define(iid);
        iid
    })
}

#[derive(Default)]
pub(super) struct CallstackReader {
    stacks: FxHashMap<u64, StackPair>,
    frames: FxHashMap<u64, Arc<Frame>>,
    functions: FxHashMap<u64, Name>,
    files: FxHashMap<u64, Name>,
    origins: FxHashMap<u64, Origin>,
}

impl CallstackReader {
    /// It comes before its file does.
    pub(super) fn add_origin(&mut self, it: FileOrigin) {
        let origin = ORIGINS.get(it.origin as usize);
        self.origins.extend(origin.map(|&origin| (it.file, origin)));
    }

    pub(super) fn add(&mut self, data: &InternedData) {
        let named = |it: &InternedName| (it.iid, Name::from(&*it.name));
        self.functions.extend(data.function_names.iter().map(named));
        self.files.extend(data.source_paths.iter().map(named));
        for it in &data.frames {
            self.frames
                .extend(self.frame(it).map(|frame| (it.iid, frame.into())));
        }
        for Callstack { iid, frame_ids } in &data.callstacks {
            let mut parts = frame_ids.splitn(2, |it| [GRAPH, UNSEEN_GRAPH].contains(it));
            let mut next = || {
                let frames = parts.next()?.iter().filter_map(|it| self.frames.get(it));
                Stack::new(frames.cloned())
            };
            let pair = (next(), next());
            self.stacks.insert(*iid, pair);
        }
    }

    pub(super) fn get(&self, iid: u64) -> StackPair {
        self.stacks.get(&iid).cloned().unwrap_or_default()
    }

    fn frame(&self, frame: &schema::Frame) -> Option<Frame> {
        Some(Frame {
            file: self.files.get(&frame.source_path_iid)?.clone(),
            line: frame.line_number,
            function: self.functions.get(&frame.function_name_id)?.clone(),
            origin: *self.origins.get(&frame.source_path_iid)?,
        })
    }
}
