//! What a recording starts before its program does, and what its windows share.

use cupti::Cupti;
use nvkit_core::time::now;

use super::counters::Counters;
use super::gpus::SharedNvml;
use super::options::Options;

pub(super) struct Prepared {
    pub(super) nvml: SharedNvml,
    /// That of a process which traces itself.
    cupti: Option<Cupti>,
    /// Those of the first window, if that opens at once.
    counters: Option<Result<Counters, String>>,
    /// What each window tells the user.
    pub(super) note: Option<String>,
    /// When it was ready, which is when the recording begins.
    pub(super) began: u64,
}

impl Prepared {
    pub(super) fn start(options: &Options, cupti: Option<Cupti>) -> Self {
        let nvml = SharedNvml::start(options.nvml.clone());
        let are_due = options.has_counters && options.delay.is_zero();
        Self {
            counters: are_due.then(|| Counters::start(cupti.clone(), nvml.get())),
            nvml,
            cupti,
            note: None,
            began: now(),
        }
    }

    /// Why the first window has no counters, if they have been tried.
    pub(super) fn counters_failure(&self) -> Option<&String> {
        self.counters.as_ref()?.as_ref().err()
    }

    /// Those of the next window.
    pub(super) fn take_counters(&mut self) -> Result<Counters, String> {
        let start = || Counters::start(self.cupti.clone(), self.nvml.get());
        self.counters.take().unwrap_or_else(start)
    }
}
