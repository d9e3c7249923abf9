//! The verdict on a job.

use serde::Serialize;

use super::lines::Line;
use super::outputs::outputs;
use super::time::Parts;

outputs! {
    /// Something that a job's time goes to.
    pub struct Finding {
        /// What it is.
        pub kind: FindingKind,
        /// The share of the steady time that it costs, from 0 to 1.
        pub share: f64,
        /// An estimate of the part of `share` that tracing itself added, if that matters.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub tracer_share: Option<f64>,
        /// The evidence and what to try, for a person.
        pub text: String,
        /// Up to five lines of Python behind it, each with only the steady time that counts for it.
        pub lines: Vec<Line>,
    }

    /// One rank of a parallel job, or one GPU of a job that has no ranks.
    pub struct Rank {
        /// Its number, if it has one.
        pub rank: Option<u32>,
        /// Its machine's name.
        pub host: String,
        /// The [index](super::Gpu::index) of its GPU.
        pub gpu: u32,
        /// Its steady time.
        pub duration_ns: u64,
        /// What that went to.
        #[serde(flatten)]
        pub parts: Parts,
        /// The part of its exposed communication in which it waited for the straggler.
        pub wait_ns: u64,
    }

    /// The rank that comes last to the collectives.
    pub struct Straggler {
        /// Its place in [`Summary::ranks`](super::Summary::ranks).
        pub index: usize,
        /// Its number, if it has one.
        pub rank: Option<u32>,
        /// The share of their steady time for which the others wait for it, from 0 to 1.
        pub share: f64,
        /// How long they wait and what it does differently, for a person.
        pub text: String,
    }
}

/// What the time of a [`Finding`] goes to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FindingKind {
    /// Kernels, back to back. It is there, and first, when nothing else is worth fixing.
    #[default]
    GpuBound,
    /// A host that launches steadily, but more slowly than the GPU runs.
    LaunchBound,
    /// A queue that is drained by waits.
    Synchronization,
    /// Copies that no kernel runs beside.
    Copy,
    /// Allocating and freeing.
    Allocation,
    /// A host that is away from CUDA: loading data, collecting garbage, sleeping.
    HostWork,
    /// Collectives that no compute runs beside.
    Communication,
    /// Waiting in collectives for one rank.
    Straggler,
    /// Clocks that are lowered for heat or power, where that changes the time of a step.
    Throttling,
}

impl Rank {
    /// Such as `rank 3`, or `GPU 1` if it has no number.
    pub fn title(&self) -> String {
        match self.rank {
            Some(rank) => format!("rank {rank}"),
            None => format!("GPU {}", self.gpu),
        }
    }
}
