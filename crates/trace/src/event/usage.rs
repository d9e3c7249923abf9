//! What a GPU's hardware counters say.

/// How busy the parts of a GPU were, as shares of their peaks from 0 to 1. One that the GPU cannot
/// count is `None`.
#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// The time in which a multiprocessor had any work, as a mean over all of them.
    pub sm_active: Option<f64>,
    /// The same for the tensor cores.
    pub tensor_active: Option<f64>,
    /// What was read from the GPU's memory and written to it. Hits in its caches do not count.
    pub memory_bandwidth: Option<f64>,
    /// The instructions that the multiprocessors issued.
    pub instruction_rate: Option<f64>,
}

impl Usage {
    /// The names of their tracks, in the order of [`shares`](Self::shares).
    pub(crate) const TRACKS: [&str; 4] = [
        "SM activity",
        "tensor-core activity",
        "memory bandwidth",
        "instruction rate",
    ];

    /// A sample has each in whole parts of this.
    pub(crate) const SCALE: f64 = 1000.0;

    pub(crate) fn of(shares: [Option<f64>; 4]) -> Self {
        let [sm_active, tensor_active, memory_bandwidth, instruction_rate] = shares;
        Self {
            sm_active,
            tensor_active,
            memory_bandwidth,
            instruction_rate,
        }
    }

    /// To whole parts of the scale, and to no more than the peak.
    pub(crate) fn rounded(shares: [Option<f64>; 4]) -> Self {
        let round = |share: f64| (share.clamp(0.0, 1.0) * Self::SCALE).round() / Self::SCALE;
        Self::of(shares.map(|it| it.map(round)))
    }

    pub(crate) fn shares(&self) -> [Option<f64>; 4] {
        [
            self.sm_active,
            self.tensor_active,
            self.memory_bandwidth,
            self.instruction_rate,
        ]
    }
}
