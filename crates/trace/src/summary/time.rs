//! What a GPU's time goes to.

use std::fmt;

use serde::Serialize;

use super::outputs::outputs;

outputs! {
    /// A stretch of one GPU's time, in parts that add up to all of it.
    pub struct Parts {
        /// The time in which a set ran, or a kernel that is not NCCL's.
        pub compute_ns: u64,
        /// The time in which one of NCCL's kernels ran, and no compute did.
        pub exposed_communication_ns: u64,
        /// The time in which only copies ran.
        pub exposed_copy_ns: u64,
        /// The rest, by cause, with the most time first.
        pub idle: Vec<Idle>,
    }

    /// The time for which a GPU was idle for one cause.
    #[derive(Copy)]
    pub struct Idle {
        /// The cause.
        pub cause: Cause,
        /// The time.
        pub time_ns: u64,
    }
}

/// Why a GPU was idle. It displays as a few words.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// The host was launching, and had not kept up.
    Launches,
    /// The host was waiting for the GPU, or had fallen behind by doing so.
    Synchronization,
    /// The same for a copy that blocks its thread.
    Copies,
    /// The same for allocating and freeing.
    Allocation,
    /// The host was loading code or building a graph.
    Loading,
    /// The host was away from CUDA.
    HostWork,
    /// The next work was queued, and the GPU took its usual moment to start it.
    Scheduling,
    /// The next work was queued, and was held back, as by another GPU or another program.
    Dependency,
    /// The trace has no record of the next work's launch.
    #[default]
    Unknown,
}

impl Cause {
    /// In the order of their discriminants.
    pub(crate) const ALL: [Self; 9] = [
        Self::Launches,
        Self::Synchronization,
        Self::Copies,
        Self::Allocation,
        Self::Loading,
        Self::HostWork,
        Self::Scheduling,
        Self::Dependency,
        Self::Unknown,
    ];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Launches => "slow launches",
            Self::Synchronization => "synchronization",
            Self::Copies => "blocking copies",
            Self::Allocation => "allocation",
            Self::Loading => "loading code",
            Self::HostWork => "host work",
            Self::Scheduling => "gaps between kernels",
            Self::Dependency => "work held back",
            Self::Unknown => "unknown cause",
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// One of the [`Parts`] of a GPU's time. It displays as a few words.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum GpuState {
    /// As in [`Parts::compute_ns`].
    Compute,
    /// As in [`Parts::exposed_communication_ns`].
    ExposedCommunication,
    /// As in [`Parts::exposed_copy_ns`].
    ExposedCopies,
    /// Nothing ran.
    Idle(Cause),
}

impl fmt::Display for GpuState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Compute => f.pad("compute"),
            Self::ExposedCommunication => f.pad("exposed communication"),
            Self::ExposedCopies => f.pad("exposed copies"),
            Self::Idle(cause) => f.pad(&format!("idle for {cause}")),
        }
    }
}

impl Parts {
    /// Each state that has any time, with that time: the busy ones, and then the idle.
    pub fn states(&self) -> impl Iterator<Item = (GpuState, u64)> {
        let busy = [
            (GpuState::Compute, self.compute_ns),
            (
                GpuState::ExposedCommunication,
                self.exposed_communication_ns,
            ),
            (GpuState::ExposedCopies, self.exposed_copy_ns),
        ];
        let idle = self
            .idle
            .iter()
            .map(|it| (GpuState::Idle(it.cause), it.time_ns));
        busy.into_iter().chain(idle).filter(|it| it.1 > 0)
    }
}
