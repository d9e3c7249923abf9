//! Leaving a laptop's GPU asleep, and letting it fall asleep again.
//!
//! Not waking it is not enough: once something else has, the polls would keep it awake for ever. So
//! an idle GPU is left alone for a while. If it stays awake all the same, something else is holding
//! it, and the next try comes later.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::prelude::*;
use crate::{PciAddress, PciGpu};

const FIRST_WAIT: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(1800);

/// The driver suspends a GPU 6 to 15 s after its last use.
const TIME_ALONE: Duration = Duration::from_secs(25);

/// It outlasts a monitor's sessions, since NVML is shut down while every GPU is left alone.
#[derive(Debug, Clone, Default)]
pub(super) struct Schedules(Arc<Mutex<BTreeMap<PciAddress, Schedule>>>);

#[derive(Debug)]
struct Schedule {
    wait: Duration,
    next_try: Instant,
    alone_until: Option<Instant>,
}

/// One GPU's part of the schedules.
#[derive(Debug, Clone)]
pub(super) struct SleepWatch {
    gpu: PciGpu,
    schedules: Schedules,
}

impl Schedules {
    /// For a GPU that is not open, since that wakes it. Linux's order is NVML's if both list all.
    pub(super) fn by_index(&self, nvml: &Nvml, index: u32) -> Option<SleepWatch> {
        let gpus = nvml.host_files().gpus();
        let gpu = gpus.get(index as usize)?;
        (nvml.device_count() == Ok(gpus.len() as u32)).then(|| self.watch(gpu.clone()))
    }

    pub(super) fn of_device(&self, device: &Device) -> Option<SleepWatch> {
        let mut gpus = device.nvml().host_files().gpus().into_iter();
        let address = device.pci_info().ok()?.address();
        Some(self.watch(gpus.find(|gpu| gpu.address() == address)?))
    }

    fn watch(&self, gpu: PciGpu) -> SleepWatch {
        let schedules = self.clone();
        SleepWatch { gpu, schedules }
    }
}

impl SleepWatch {
    pub(super) fn must_leave_alone(&self) -> bool {
        let is_asleep = self.gpu.is_asleep();
        self.with(|schedule, now| schedule.must_leave_alone(now, is_asleep))
    }

    pub(super) fn after_poll(&self, device: &Device) {
        let is_idle = || {
            let has_no_context =
                || !(device.running_compute_processes()).is_ok_and(|it| !it.is_empty());
            device.utilization_rates().is_ok_and(|it| it.gpu.0 == 0) && has_no_context()
        };
        // The lock is every GPU's, so it is not held while the driver is asked.
        if self.with(Schedule::is_try_due) && self.gpu.can_sleep() && is_idle() {
            self.with(Schedule::leave_alone);
        }
    }

    fn with<T>(&self, act: impl FnOnce(&mut Schedule, Instant) -> T) -> T {
        let (now, all) = (Instant::now(), &mut self.schedules.0.lock());
        let own = all.entry(self.gpu.address());
        act(own.or_insert_with(|| Schedule::new(now, FIRST_WAIT)), now)
    }
}

impl Schedule {
    fn new(now: Instant, wait: Duration) -> Self {
        Self {
            wait,
            next_try: now + wait,
            alone_until: None,
        }
    }

    fn must_leave_alone(&mut self, now: Instant, is_asleep: bool) -> bool {
        if is_asleep {
            *self = Self::new(now, FIRST_WAIT);
        } else if self.alone_until.is_some_and(|end| now >= end) {
            *self = Self::new(now, (self.wait * 4).min(LONGEST_WAIT));
        }
        is_asleep || self.alone_until.is_some()
    }

    fn is_try_due(&mut self, now: Instant) -> bool {
        let is_due = now >= self.next_try;
        if is_due {
            self.next_try = now + self.wait;
        }
        is_due
    }

    fn leave_alone(&mut self, now: Instant) {
        self.alone_until = Some(now + TIME_ALONE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which an idle GPU goes from being read to being left alone, or back.
    fn changes(is_asleep: impl Fn(u64) -> bool) -> Vec<u64> {
        let start = Instant::now();
        let (mut schedule, mut was_alone) = (Schedule::new(start, FIRST_WAIT), false);
        Vec::from_iter((0..300).filter(|&second| {
            let now = start + Duration::from_secs(second);
            let is_alone = schedule.must_leave_alone(now, is_asleep(second));
            if !is_alone && schedule.is_try_due(now) {
                schedule.leave_alone(now);
            }
            std::mem::replace(&mut was_alone, is_alone) != is_alone
        }))
    }

    #[test]
    fn a_gpu_that_falls_asleep_is_left_so_and_is_read_as_soon_as_it_wakes() {
        let is_asleep = |second| (20..100).contains(&second) || second >= 120;
        assert_eq!(changes(is_asleep), [11, 100, 110]);
    }

    #[test]
    fn one_that_something_else_keeps_awake_is_left_alone_ever_more_seldom() {
        assert_eq!(changes(|_| false), [11, 35, 76, 100, 261, 285]);
    }
}
