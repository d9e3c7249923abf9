//! The arguments of launches, copies, sets, allocations and frees.
//!
//! The driver and the runtime have over a hundred functions for these five things, and
//! [`ApiCall::parameters`](crate::ApiCall::parameters) gives all of them one shape.

mod decode;

pub(crate) use self::decode::decode;
pub use crate::cuda::memory::{Direction, MemoryKind};
use crate::{Dim3, GraphExec, Stream};

/// What a call asks for. In each, a `stream` of `None` is the default one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Parameters {
    Launch(Launch),
    GraphLaunch(GraphLaunch),
    Memcpy(Memcpy),
    Memset(Memset),
    Allocate(Allocate),
    Free(Free),
}

/// The launch of a kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// The driver's `CUfunction`, or the address by which the runtime knows the kernel.
    pub function: u64,
    /// The blocks in the grid.
    pub grid: Dim3,
    /// The threads in a block.
    pub block: Dim3,
    /// The bytes of dynamic shared memory.
    pub shared_memory: u64,
    /// Its stream.
    pub stream: Option<Stream>,
}

/// The launch of a graph.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct GraphLaunch {
    /// The graph, unless the caller passed null.
    pub graph: Option<GraphExec>,
    /// Its stream.
    pub stream: Option<Stream>,
}

/// A copy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memcpy {
    /// The base address of what is written, unless that is an array or a symbol.
    pub destination: Option<u64>,
    /// The base address of what is read, likewise.
    pub source: Option<u64>,
    /// The bytes to copy, without the gaps between rows.
    pub bytes: u64,
    /// From where to where, unless that is left for CUDA to tell from the addresses.
    pub direction: Option<Direction>,
    /// Whether the function is one that takes a stream.
    pub is_async: bool,
    /// That stream.
    pub stream: Option<Stream>,
}

/// The filling of memory with a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memset {
    /// Where it starts.
    pub address: u64,
    /// What each element is set to.
    pub value: u32,
    /// The bytes in an element: 1, 2 or 4.
    pub element_size: u64,
    /// The bytes to write, without the gaps between rows.
    pub bytes: u64,
    /// Whether the function is one that takes a stream.
    pub is_async: bool,
    /// That stream.
    pub stream: Option<Stream>,
}

/// An allocation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allocate {
    /// The bytes asked for, without the gaps that CUDA may put between rows.
    pub bytes: u64,
    /// Device, pinned or managed memory.
    pub memory_kind: MemoryKind,
    /// Where it starts, on the exit of a call that succeeded.
    pub address: Option<u64>,
    /// Whether the function is one that takes a stream.
    pub is_async: bool,
    /// That stream.
    pub stream: Option<Stream>,
}

/// The release of an allocation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Free {
    /// Where it starts. Programs free zero just to start CUDA.
    pub address: u64,
    /// Whether the function is the one for pinned host memory.
    pub is_pinned: bool,
    /// Whether the function is one that takes a stream.
    pub is_async: bool,
    /// That stream.
    pub stream: Option<Stream>,
}
