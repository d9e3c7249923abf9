//! Python stacks.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::name::{Name, keyed_hash};

/// The frames of a thread at one moment. It is cheap to clone, to hash and to compare.
#[derive(Clone)]
pub struct Stack(Arc<Frames>);

struct Frames {
    /// It stands for them in comparisons.
    hash: u64,
    all: Box<[Arc<Frame>]>,
    line: usize,
}

/// One line of a function. It displays as `train.py:12 in step`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Frame {
    /// Its file, relative to the script or to where its package is installed.
    pub file: Name,
    /// Its number, from 1.
    pub line: u32,
    /// The function's name. From Python 3.11, that of a method has its class's too.
    pub function: Name,
    /// Whose code it is.
    pub origin: Origin,
}

/// Whose code a [`Frame`] is. The user's own is the greatest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Origin {
    /// Python's standard library, PyTorch, JAX and their like, and the code that they generate.
    Framework,
    /// Any other installed package.
    Package,
    /// The user's.
    Program,
}

impl Stack {
    /// The outermost comes first. `None` if there are none.
    pub(crate) fn new(frames: impl IntoIterator<Item = Arc<Frame>>) -> Option<Self> {
        let all = Box::from_iter(frames);
        let line = (0..all.len()).max_by_key(|&it| all[it].origin)?;
        let hash = keyed_hash(&all);
        Some(Self(Arc::new(Frames { hash, all, line })))
    }

    /// The outermost comes first.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = &Frame> + ExactSizeIterator {
        self.0.all.iter().map(|it| &**it)
    }

    /// The frame that a report shows: the innermost of those with the greatest [`Origin`].
    pub fn line(&self) -> &Frame {
        &self.0.all[self.0.line]
    }
}

impl Hash for Stack {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl PartialEq for Stack {
    fn eq(&self, other: &Self) -> bool {
        self.0.hash == other.0.hash
    }
}

impl Eq for Stack {}

impl fmt::Debug for Stack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let frames = self.frames().map(Frame::to_string);
        f.debug_list().entries(frames).finish()
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.file.is_empty() {
            true => write!(f, "{}", self.function),
            false => write!(f, "{}:{} in {}", self.file, self.line, self.function),
        }
    }
}
