//! What a recorder tells an agent.

use serde::{Deserialize, Serialize};

/// An order to an agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    /// The first. The program waits for its frame, since CUPTI lets single functions be chosen
    /// only before CUDA starts. A `Start` in the same frame is in force before any work.
    Prepare(Calls),
    /// Starts a capture.
    Start,
    /// Stops it. The records of work that was launched in it still come.
    Stop,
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
