//! What PC sampling finds, and adding that up.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Instruction;

/// The samples since the last read.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct PcSamples {
    /// Each instruction that was seen, the most sampled first.
    pub instructions: Vec<InstructionSamples>,
    /// All the samples, with those of the next two counts.
    pub total: u64,
    /// Samples that the hardware had no room for.
    pub dropped: u64,
    /// Samples of the driver's own kernels.
    pub internal: u64,
    /// Whether the buffer filled, and its samples were lost. Raise the period, or the buffer's
    /// size.
    pub has_overflowed: bool,
}

/// The samples of one instruction.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct InstructionSamples {
    /// The instruction.
    pub instruction: Instruction,
    /// The launch, if kernels were [serialised](super::PcOptions::serialize). From CUPTI 12.4.
    pub correlation_id: Option<u32>,
    /// How often a warp was found at it.
    pub samples: u64,
    /// Those samples by what the warp was waiting for, the commonest first. The names are NVIDIA's,
    /// such as "long_scoreboard" for memory, and "selected" for a warp that was not waiting.
    pub stalls: Vec<(Arc<str>, u64)>,
    /// As `stalls`, for the samples at which no other warp issued an instruction either.
    pub idle_stalls: Vec<(Arc<str>, u64)>,
}

impl PcSamples {
    /// The samples of each function, the most sampled first.
    pub fn by_function(&self) -> Vec<(Arc<str>, u64)> {
        let mut totals = BTreeMap::new();
        for it in &self.instructions {
            *totals.entry(it.instruction.function.clone()).or_default() += it.samples;
        }
        ranked(totals)
    }
}

fn ranked(counts: BTreeMap<Arc<str>, u64>) -> Vec<(Arc<str>, u64)> {
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts
}

/// By CUPTI's index.
pub(super) type Reasons = BTreeMap<u32, Reason>;

pub(super) struct Reason {
    pub(super) name: Arc<str>,
    pub(super) is_idle: bool,
}

/// The samples that wait for a read.
#[derive(Default)]
pub(super) struct Tally {
    /// With no instructions yet.
    pub(super) totals: PcSamples,
    /// By instruction and launch, and then by the index of the reason.
    pub(super) counts: BTreeMap<(Instruction, u32), BTreeMap<u32, u64>>,
}

impl Tally {
    pub(super) fn finish(self, reasons: &Reasons) -> PcSamples {
        let samples = |((instruction, launch), counts): (_, BTreeMap<u32, u64>)| {
            let [mut all, mut idle] = [BTreeMap::new(), BTreeMap::new()];
            for (index, count) in counts {
                if let Some(reason) = reasons.get(&index) {
                    let stalls = if reason.is_idle { &mut idle } else { &mut all };
                    *stalls.entry(reason.name.clone()).or_default() += count;
                }
            }
            InstructionSamples {
                instruction,
                correlation_id: (launch != 0).then_some(launch),
                samples: all.values().sum(),
                stalls: ranked(all),
                idle_stalls: ranked(idle),
            }
        };
        let mut instructions = Vec::from_iter(self.counts.into_iter().map(samples));
        instructions.sort_by_key(|it| std::cmp::Reverse(it.samples));
        PcSamples {
            instructions,
            ..self.totals
        }
    }
}
