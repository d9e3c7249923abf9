//! What the hardware counters say of a kernel, and of a GPU.

use std::fmt;

use serde::Serialize;

use super::outputs::outputs;
use crate::event::Usage;

/// A part of the GPU limits a kernel from this share of its peak, and the kernel leaves most
/// multiprocessors idle below it.
const LIMITING: f64 = 0.5;

outputs! {
    /// The counters of the samples in which one kernel ran alone.
    #[derive(Copy)]
    pub struct KernelCounters {
        /// The part of the kernel's time that those cover.
        pub sampled_ns: u64,
        /// Their mean, over that time.
        #[serde(flatten)]
        pub usage: Usage,
        /// What limits it, unless no part of the GPU is near its peak.
        pub verdict: Option<Verdict>,
    }

    /// The counters of one GPU. They count the work of every program.
    #[derive(Copy)]
    pub struct GpuCounters {
        /// NVML's index of it.
        pub gpu: u32,
        /// The time that was sampled.
        pub sampled_ns: u64,
        /// The mean over that time.
        #[serde(flatten)]
        pub usage: Usage,
        /// For how long it was seen to be at work between the trace's own pieces of work.
        pub other_work_ns: u64,
        /// Whether that is so much that no kernel's figures would be its own, and so none has any.
        pub is_shared: bool,
        /// The most processes that had it open at once, beyond those with work in the trace.
        pub other_processes: u32,
    }
}

/// What limits a kernel. It displays as a few words.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The tensor cores, or the rate of instructions.
    ComputeBound,
    /// The bandwidth of the GPU's memory.
    MemoryBound,
    /// It leaves most of the multiprocessors idle.
    TooSmall,
}

impl KernelCounters {
    pub(crate) fn new(sampled_ns: u64, usage: Usage) -> Self {
        let [sm, tensor, memory, instructions] = usage.shares().map(|it| it.unwrap_or(0.0));
        let compute = tensor.max(instructions);
        let verdict = match compute.max(memory) {
            LIMITING.. if memory > compute => Some(Verdict::MemoryBound),
            LIMITING.. => Some(Verdict::ComputeBound),
            _ => (usage.sm_active.is_some() && sm < LIMITING).then_some(Verdict::TooSmall),
        };
        Self {
            sampled_ns,
            usage,
            verdict,
        }
    }

    pub(crate) fn merge(self, other: Self) -> Self {
        let (own, theirs) = (self.usage.shares(), other.usage.shares());
        let weight = other.sampled_ns as f64 / (self.sampled_ns as f64 + other.sampled_ns as f64);
        let mean = |at: usize| Some(own[at]? + weight * (theirs[at]? - own[at]?));
        Self::new(
            self.sampled_ns.saturating_add(other.sampled_ns),
            Usage::of(std::array::from_fn(mean)),
        )
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::ComputeBound => "compute-bound",
            Self::MemoryBound => "memory-bound",
            Self::TooSmall => "too small",
        })
    }
}
