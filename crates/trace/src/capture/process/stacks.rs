//! From an agent's numbers to stacks.

use std::sync::Arc;

use nix::unistd::Pid;
use nvkit_agent::protocol::{LONGEST_TEXT, StackId};
use nvkit_core::text::cut;
use rustc_hash::FxHashMap;

use super::source_files::SourceFiles;
use crate::event::{Frame, Name, Origin, Stack};

/// An agent's stacks are less deep, and another user's must not fill our memory.
const MOST_FRAMES: usize = 1 << 10;

pub(super) struct Stacks {
    files: SourceFiles,
    /// The name, the file and its origin.
    functions: Vec<(Name, Name, Origin)>,
    /// By function and line.
    frames: FxHashMap<(u32, u32), Arc<Frame>>,
    nodes: Vec<Node>,
}

struct Node {
    caller: Option<StackId>,
    frame: Option<Arc<Frame>>,
    /// Most are only ever the callers of others.
    whole: Option<Stack>,
}

impl Stacks {
    pub(super) fn of(pid: Pid) -> Self {
        Self {
            files: SourceFiles::of(pid),
            functions: Vec::new(),
            frames: FxHashMap::default(),
            nodes: Vec::new(),
        }
    }

    pub(super) fn add_function(&mut self, name: &str, file: &str) {
        let (file, origin) = self.files.describe(file, name);
        let name = cut(name, LONGEST_TEXT).into();
        self.functions.push((name, file, origin));
    }

    pub(super) fn add(&mut self, caller: Option<StackId>, function: u32, line: u32) {
        let frame = self.functions.get(function as usize).map(|it| {
            let new = || {
                Arc::new(Frame {
                    file: it.1.clone(),
                    line,
                    function: it.0.clone(),
                    origin: it.2,
                })
            };
            let frame = self.frames.entry((function, line));
            frame.or_insert_with(new).clone()
        });
        self.nodes.push(Node {
            caller,
            frame,
            whole: None,
        });
    }

    pub(super) fn get(&mut self, id: Option<StackId>) -> Option<Stack> {
        let place = |id: StackId| id.get() as usize - 1;
        let node = |id: Option<StackId>| self.nodes.get(place(id?));
        if let Some(whole) = &node(id)?.whole {
            return Some(whole.clone());
        }
        let outwards = std::iter::successors(node(id), |it| node(it.caller)).take(MOST_FRAMES);
        let frames = Vec::from_iter(outwards.filter_map(|it| it.frame.clone()));
        let whole = &mut self.nodes[place(id?)].whole;
        *whole = Stack::new(frames.into_iter().rev());
        whole.clone()
    }
}
