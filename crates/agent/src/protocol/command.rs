//! What a recorder tells an agent.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// An order to an agent. The first has a frame to itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    /// The first, if there is no capture now. It ends the conversation.
    StandBy,
    /// The first otherwise. A program that is starting CUDA waits for it, and so misses nothing.
    Start(Request),
    /// Starts recording although the trigger has not come, since it has in another process.
    Record,
    /// Ends the capture after this long. The records of work that was launched in it still come.
    Stop(Duration),
}

/// What a capture is to be.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    /// Which calls to record.
    pub calls: Calls,
    /// Whether the key calls have their Python stacks, and absent threads are sampled.
    pub stacks: bool,
    /// What to wait for before anything is recorded.
    pub trigger: Option<Trigger>,
}

/// Something that a program does, which starts a capture and later ends it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trigger {
    /// `cudaProfilerStart`, and then `cudaProfilerStop`.
    Profiler,
    /// The start and the end of the first NVTX range of this name.
    Range(String),
}

/// Which calls of CUDA's functions to record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Calls {
    /// None.
    None,
    /// Those that start work, wait for it, allocate, or load code.
    Key,
    /// Every one.
    All,
}
