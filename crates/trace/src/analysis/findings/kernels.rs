//! What would make the largest kernels faster, by their counters.

use super::evidence::{Evidence, NAMED_KERNELS};
use crate::summary::{Total, Verdict};

/// A kernel gets advice from this share of the steady time.
const LEAST_SHARE: f64 = 0.1;

/// Below the first the tensor cores are idle, and above the second there is little left to gain.
const TENSOR_IDLE: f64 = 0.05;
const TENSOR_BUSY: f64 = 0.5;

/// Parts of the names of the kernels whose work tensor cores can do.
const PRODUCTS: [&str; 8] = [
    "gemm", "matmul", "cutlass", "conv", "fprop", "dgrad", "wgrad", "fmha",
];

/// It follows the sentence that names them.
pub(super) fn advice(evidence: &Evidence) -> Vec<String> {
    let subjects: [_; NAMED_KERNELS] = match evidence.kernels.len() {
        1 => ["It"; 3],
        _ => ["The first", "The second", "The third"],
    };
    let large = (evidence.kernels.iter().zip(subjects))
        .filter(|it| evidence.ledger.share(it.0.time_ns) >= LEAST_SHARE);
    large
        .filter_map(|(kernel, subject)| Some(format!("{subject} {}", of(kernel)?)))
        .collect()
}

fn of(kernel: &Total) -> Option<String> {
    let (counters, name) = (kernel.counters?, kernel.name.to_lowercase());
    let percent = |share: Option<f64>| format!("{:.0}%", 100.0 * share.unwrap_or(0.0));
    let (usage, own_name) = (counters.usage, name.split(['<', '(']).next()?);
    let is_product = PRODUCTS
        .iter()
        .any(|it| own_name.replace("convert", "").contains(it));
    Some(match (counters.verdict, usage.tensor_active) {
        (Some(Verdict::MemoryBound), _) => format!(
            "is memory-bound, at {} of the bandwidth, so fuse it with its neighbours or use \
             smaller types.",
            percent(usage.memory_bandwidth)
        ),
        (Some(Verdict::TooSmall), _) => format!(
            "is too small to fill the GPU, and keeps {} of the multiprocessors busy. Give it \
             larger batches, or run other work beside it.",
            percent(usage.sm_active)
        ),
        (Some(Verdict::ComputeBound), Some(..TENSOR_IDLE)) if is_product => {
            "is compute-bound and leaves the tensor cores idle. Allow TF32, as with \
             torch.set_float32_matmul_precision(\"high\"), or use bf16."
                .into()
        }
        (Some(Verdict::ComputeBound), Some(TENSOR_BUSY..)) => format!(
            "is compute-bound, with the tensor cores {} busy, so only a lower precision or less \
             work would help.",
            percent(usage.tensor_active)
        ),
        (Some(Verdict::ComputeBound), _) => format!(
            "is compute-bound, at {} of the rate of instructions, so it needs cheaper arithmetic.",
            percent(usage.instruction_rate)
        ),
        (None, _) => {
            "is near no peak of the GPU's. Nsight Compute can tell what it waits for.".into()
        }
    })
}
