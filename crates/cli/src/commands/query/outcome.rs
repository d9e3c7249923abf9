//! Which GPUs a poll shows, and what went wrong in it.

use nvml::snapshot::{Missing, Snapshot};

use super::dialect::Dialect;
use super::failure::{Failure, GPU_LOST, OTHER};
use crate::machine::explain;

pub(super) struct Outcome {
    dialect: Dialect,
    shown: usize,
    denied: usize,
    has_silent_gpu: bool,
    has_failed_list: bool,
    /// For standard error.
    pub(super) problems: Vec<String>,
}

impl Outcome {
    pub(super) fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            shown: 0,
            denied: 0,
            has_silent_gpu: false,
            has_failed_list: false,
            problems: Vec::new(),
        }
    }

    /// Takes note of `gpu`, and returns whether it is to be shown.
    pub(super) fn admit(&mut self, gpu: &Snapshot) -> bool {
        let is_shown = match gpu.status {
            Ok(()) => true,
            // As nvidia-smi does, since a job's cgroup hides the other GPUs in this way.
            Err(Missing::Denied) => {
                self.denied += 1;
                false
            }
            Err(why) => {
                self.has_silent_gpu = true;
                self.problems.push(explain(gpu.index, why));
                self.dialect == Dialect::Nvkit
            }
        };
        self.shown += usize::from(is_shown);
        is_shown
    }

    /// Takes note that the `items` of a GPU cannot be listed.
    pub(super) fn unlisted(&mut self, gpu: &Snapshot, items: &str, why: Missing) {
        // Otherwise there is a message about the whole GPU.
        if gpu.status.is_ok() {
            self.has_failed_list |= !matches!(why, Missing::Unsupported | Missing::Denied);
            let index = gpu.index;
            (self.problems).push(format!("GPU {index}: its {items} cannot be listed: {why}"));
        }
    }

    /// Fails if there is no GPU to show.
    pub(super) fn check(&self) -> Result<(), Failure> {
        match self.shown {
            0 if self.denied > 0 && !self.has_silent_gpu => Err(Failure::Denied),
            0 => Err(Failure::NoGpu),
            _ => Ok(()),
        }
    }

    /// Whether a GPU that is left out may yet come back.
    pub(super) fn has_silent_gpu(&self) -> bool {
        self.has_silent_gpu
    }

    pub(super) fn exit_code(&self) -> u8 {
        match self.dialect {
            Dialect::Nvkit if self.has_silent_gpu => GPU_LOST,
            Dialect::Nvkit if self.has_failed_list => OTHER,
            _ => 0,
        }
    }
}
