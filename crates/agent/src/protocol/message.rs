//! What an agent tells a recorder.

use std::num::NonZeroU32;

pub use nvkit_core::trace_names::LONGEST_KERNEL_NAME;
use serde::{Deserialize, Serialize};

/// The most bytes of any text but a kernel's name.
pub const LONGEST_TEXT: usize = 1 << 10;

/// A start and an end, if there are any. They are on CUPTI's clock, or in nanoseconds since 1970.
pub type Times = Option<(u64, u64)>;

/// The number of a [Python stack](Message::Stack).
pub type StackId = NonZeroU32;

/// A report of an agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Message<'a> {
    /// The first.
    Hello {
        /// The process's program, and Python's script.
        name: &'a str,
        /// Its rank in a parallel job.
        rank: Option<u32>,
    },
    /// The first and the last, if the agent will not do what it is asked.
    Refused(Refusal),
    /// The process is recording, or is waiting for its trigger.
    Ready,
    /// The trigger has come, and the process has been recording since this time.
    Triggered(u64),
    /// What the trigger began has ended at this time.
    TriggerEnded(u64),
    /// The process is starting CUDA, or has started it.
    CudaStarted,
    /// Another tool holds CUPTI, and has this name if it gave one.
    SubscriptionHeld(#[serde(borrow)] Option<&'a str>),
    /// CUPTI is only switched off after the capture, for this reason.
    StaysAttached(&'a str),
    /// Tracing could not start or go on.
    Problem(&'a str),
    /// One moment, on two clocks.
    Clock {
        /// On CUPTI's.
        cupti: u64,
        /// In nanoseconds since 1970.
        system: u64,
    },
    /// A device that the process sees.
    Device {
        /// CUDA's number for it.
        ordinal: u32,
        /// Its board's UUID.
        uuid: [u8; 16],
        /// Its own, if it is a MIG instance.
        mig_uuid: Option<[u8; 16]>,
        /// Its product name.
        name: &'a str,
    },
    /// The system or the program has named a thread.
    ThreadName {
        /// The system's id of it.
        thread: u32,
        /// The name.
        name: &'a str,
        /// Whether it is the program's, which the system's does not replace.
        is_given: bool,
    },
    /// The program has named a stream.
    StreamName {
        /// The stream's [id](Stream::id).
        id: u32,
        /// The name.
        name: &'a str,
    },
    /// Gives the next number, from 0, to the name of a kernel, a function or a kind of copy.
    Name(&'a str),
    /// A kernel, a copy or a set.
    Work(Work),
    /// A call of one of CUDA's functions.
    Call(Call),
    /// One of NVTX's calls.
    Marker(#[serde(borrow)] Marker<'a>),
    /// All that CUPTI would part with has been sent.
    Flushed {
        /// The records that have been lost so far.
        lost: u64,
        /// The bytes so far that CUPTI could not read as records.
        unreadable_bytes: u64,
    },
    /// The last.
    End {
        /// If not, only the tracing of the process has ended.
        is_exiting: bool,
    },
    /// Gives the next number, from 0, to a Python function.
    Function {
        /// Its name.
        name: &'a str,
        /// Its file, as Python has it.
        file: &'a str,
    },
    /// Gives the next number, from 1, to a Python stack.
    Stack {
        /// All of it but the innermost frame.
        caller: Option<StackId>,
        /// The number of that frame's [function](Self::Function).
        function: u32,
        /// That frame's line.
        line: u32,
    },
    /// Where a thread was, some time after its latest call.
    Sample {
        /// The system's id of it.
        thread: u32,
        /// As for [`Times`].
        time: u64,
        /// Its stack.
        stack: StackId,
    },
    /// The process runs Python, and its stacks are missing for this reason.
    NoStacks(&'a str),
}

/// Why an agent refuses a recorder.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    /// The recorder is neither the process's user nor root.
    #[error("it belongs to another user; only that user and root can trace it")]
    OtherUser,
    /// Another recorder has it.
    #[error("another capture of it is under way; try again when that has ended")]
    Busy,
    /// The process is exiting.
    #[error("it is exiting")]
    Exiting,
}

/// CUPTI's numbers for a stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stream {
    /// Its device.
    pub device: u32,
    /// Its context.
    pub context: u32,
    /// Its own, which is unique only within its context.
    pub id: u32,
}

/// Something that ran in a stream.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Work {
    /// When it ran.
    pub times: Times,
    /// The number of its [name](Message::Name).
    pub name: u32,
    /// Where it ran.
    pub stream: Stream,
    /// The id that the call which started it has too.
    pub correlation: u32,
    /// The graph that it is a node of.
    pub graph: Option<u32>,
    /// What it is.
    pub detail: Detail,
    /// The stack of the call that started it.
    pub stack: Option<StackId>,
    /// The stack that made its node, if that was seen.
    pub node_stack: Option<StackId>,
}

/// What a piece of [`Work`] is.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Detail {
    /// A kernel.
    Kernel {
        /// Its blocks.
        grid: [u32; 3],
        /// The threads of each block.
        block: [u32; 3],
        /// The registers of each thread.
        registers: u16,
        /// The bytes of each block, static and dynamic.
        shared_memory: u64,
    },
    /// A copy.
    Copy {
        /// What it wrote.
        bytes: u64,
    },
    /// A filling of memory.
    Set {
        /// What it wrote.
        bytes: u64,
    },
}

/// A call of one of CUDA's functions.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// When it ran.
    pub times: Times,
    /// The number of its [name](Message::Name).
    pub name: u32,
    /// The system's id of its thread.
    pub thread: u32,
    /// The id that its work has too.
    pub correlation: u32,
    /// What it returned.
    pub status: u32,
    /// What it allocated or freed.
    pub bytes: Option<u64>,
    /// Whether its function is one that launches, copies or sets.
    pub starts_work: bool,
    /// The stack that made it.
    pub stack: Option<StackId>,
}

/// One of NVTX's calls.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Marker<'a> {
    /// What it does.
    pub step: Step,
    /// As for [`Times`], or 0 if there is none.
    pub time: u64,
    /// The number that the start and the end of a range share.
    pub id: u32,
    /// The system's id of its thread.
    pub thread: u32,
    /// The program's text. An end has none.
    pub name: &'a str,
    /// The name of its domain, unless that is the default one.
    pub domain: Option<&'a str>,
}

/// What a [`Marker`] does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// It starts a range.
    Start,
    /// It ends one.
    End,
    /// It marks a moment.
    Instant,
    /// A range was open already when recording began.
    Open,
}
