//! Numbering stacks, and telling the recorder of each once.
//!
//! A stack is a frame and its caller's stack, so one that is new costs only its new frames.

use std::collections::hash_map::Entry;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHasher};

use super::code::Code;
use super::frames::{CodeId, MOST_FRAMES, RawFrame};
use super::interpreter::Interpreter;
use crate::link::Link;
use crate::protocol::{Message, StackId};

/// A program can make code without end. Beyond these, the caches start again.
const MOST_KEYS: usize = 1 << 17;
const MOST_CODE_BYTES: usize = 8 << 20;

/// Beyond these, new stacks are left out.
const MOST_STACKS: usize = 1 << 19;
const MOST_FUNCTIONS: usize = 1 << 16;

/// The name of the outermost frame of a stack that is too deep.
const LEFT_OUT: &str = "(outer frames left out)";

pub(super) struct Table {
    link: Arc<Link>,
    by_key: FxHashMap<u64, Known>,
    /// With their functions' numbers.
    codes: FxHashMap<CodeId, (Code, u32)>,
    code_bytes: usize,
    /// By name and file.
    functions: FxHashMap<(String, String), u32>,
    /// By caller, function and line.
    stacks: FxHashMap<(Option<StackId>, u32, u32), StackId>,
    is_full: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Known {
    pub(super) stack: Option<StackId>,
    /// The part of it that ends in PyTorch's call of its autograd engine, if it has one.
    pub(super) backward: Option<StackId>,
}

/// It stands for some frames on top of a stack.
pub(super) struct Key(FxHasher);

impl Key {
    #[inline]
    pub(super) fn new(base: Option<StackId>) -> Self {
        let mut hasher = FxHasher::default();
        hasher.write_u32(base.map_or(0, StackId::get));
        Self(hasher)
    }

    #[inline]
    pub(super) fn add(&mut self, frame: RawFrame) {
        frame.hash(&mut self.0);
    }
}

impl Table {
    pub(super) fn new(link: Arc<Link>) -> Self {
        Self {
            link,
            by_key: FxHashMap::default(),
            codes: FxHashMap::default(),
            code_bytes: 0,
            functions: FxHashMap::default(),
            stacks: FxHashMap::default(),
            is_full: false,
        }
    }

    #[inline]
    pub(super) fn get(&self, key: &Key) -> Option<Known> {
        self.by_key.get(&key.0.finish()).copied()
    }

    /// `frames` has the innermost first. It fails if one of them is not what it seems.
    pub(super) fn add(
        &mut self,
        python: &Interpreter,
        base: Option<StackId>,
        frames: &[RawFrame],
    ) -> Option<Known> {
        let mut key = Key::new(base);
        frames.iter().for_each(|&frame| key.add(frame));
        if let Some(known) = self.get(&key) {
            return Some(known);
        }
        let (mut stack, mut backward) = (base, None);
        if frames.len() > MOST_FRAMES {
            let function = self.function(LEFT_OUT, "")?;
            stack = Some(self.stack(stack, function, 0)?);
        }
        for frame in frames.iter().take(MOST_FRAMES).rev() {
            let (code, function) = self.code(python, frame.code)?;
            let (function, is_backward) = (*function, runs_backward(code));
            if let Some(line) = code.line(python, frame)? {
                stack = Some(self.stack(stack, function, line)?);
                backward = stack.filter(|_| is_backward).or(backward);
            }
        }
        if self.by_key.len() == MOST_KEYS {
            self.by_key.clear();
        }
        let known = Known { stack, backward };
        self.by_key.insert(key.0.finish(), known);
        Some(known)
    }

    fn code(&mut self, python: &Interpreter, id: CodeId) -> Option<&(Code, u32)> {
        if !self.codes.contains_key(&id) {
            let code = Code::read(python, id)?;
            let function = self.function(&code.name, &code.file)?;
            if self.code_bytes > MOST_CODE_BYTES {
                (self.codes, self.code_bytes) = Default::default();
            }
            self.code_bytes += code.bytes();
            self.codes.insert(id, (code, function));
        }
        self.codes.get(&id)
    }

    fn function(&mut self, name: &str, file: &str) -> Option<u32> {
        let number = self.functions.len();
        match self.functions.entry((name.into(), file.into())) {
            Entry::Occupied(known) => Some(*known.get()),
            Entry::Vacant(_) if number == MOST_FUNCTIONS => self.refuse(),
            Entry::Vacant(new) => {
                self.link.queue(&Message::Function { name, file });
                Some(*new.insert(number as u32))
            }
        }
    }

    fn stack(&mut self, caller: Option<StackId>, function: u32, line: u32) -> Option<StackId> {
        let earlier = self.stacks.len();
        match self.stacks.entry((caller, function, line)) {
            Entry::Occupied(known) => Some(*known.get()),
            Entry::Vacant(_) if earlier == MOST_STACKS => self.refuse(),
            Entry::Vacant(new) => {
                self.link.queue(&Message::Stack {
                    caller,
                    function,
                    line,
                });
                Some(*new.insert(StackId::MIN.saturating_add(earlier as u32)))
            }
        }
    }

    fn refuse<T>(&mut self) -> Option<T> {
        if !std::mem::replace(&mut self.is_full, true) {
            let why = "it has had too many different ones, so those that are new are left out";
            self.link.queue(&Message::NoStacks(why));
        }
        None
    }
}

fn runs_backward(code: &Code) -> bool {
    ["_engine_run_backward", "backward", "grad"].contains(&&*code.name)
        && ["torch/autograd/graph.py", "torch/autograd/__init__.py"]
            .iter()
            .any(|it| code.file.ends_with(it))
}
