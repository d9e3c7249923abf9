//! Whether a process's launches wait for their kernels, as `CUDA_LAUNCH_BLOCKING` makes them.

use std::ops::Range;

use crate::analysis::host::LaunchCall;

/// By chance a kernel ends within its call, but not so many in a row.
const LEAST_IN_A_ROW: u32 = 32;

/// A shorter kernel fits in an ordinary call if the clocks of the host and the GPU differ a little.
const LEAST_TELLING: u64 = 5_000;

/// The latest kernels that all ran within their calls.
#[derive(Default)]
pub(super) struct BlockingLaunches {
    count: u32,
    longest: u64,
}

impl BlockingLaunches {
    pub(super) fn add(&mut self, kernel: Range<u64>, call: &LaunchCall) {
        if call.start <= kernel.start && kernel.end <= call.end {
            self.count = self.count.saturating_add(1);
            self.longest = self.longest.max(kernel.end - kernel.start);
        } else {
            *self = Self::default();
        }
    }

    pub(super) fn are_certain(&self) -> bool {
        self.count >= LEAST_IN_A_ROW && self.longest >= LEAST_TELLING
    }
}
