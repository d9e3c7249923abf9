//! The latest that is known. Its lock is never held across a call into the driver.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::latest::{DriverInfo, LatestReadings, MonitoredGpu, XidErrors};
use crate::snapshot::metrics::{Metrics, Snapshot};
use crate::snapshot::options::Options;
use crate::snapshot::reading::{Missing, Reading};

pub(super) struct Store {
    metrics: Metrics,
    /// A GPU that has yet to answer.
    blank: Snapshot,
    /// A GPU whose thread has posted nothing for this long is hung.
    longest_silence: Duration,
    driver: Option<DriverInfo>,
    /// Those of this session, by index.
    current: Vec<Posted>,
    /// Every GPU that has had a UUID. One that the driver forgets must stay, as down.
    known: BTreeMap<String, Snapshot>,
    /// By UUID, with the number of the one watcher that may count.
    xids: BTreeMap<String, (u64, XidErrors)>,
    /// All of that as the user gets it, so that many looks cost no more than one.
    cached: Option<Arc<LatestReadings>>,
}

struct Posted {
    snapshot: Snapshot,
    time: Instant,
    is_last: bool,
}

impl Store {
    pub(super) fn new(options: &Options, period: Duration) -> Self {
        let mut blank = Snapshot::new(0, options.metrics, &options.gpm);
        blank.status = Err(Missing::Pending);
        Self {
            metrics: options.metrics,
            blank,
            longest_silence: period.saturating_add(options.deadline.unwrap_or(Duration::MAX)),
            driver: None,
            current: Vec::new(),
            known: BTreeMap::new(),
            xids: BTreeMap::new(),
            cached: None,
        }
    }

    /// Starts a session whose GPUs have yet to answer, or with `None` ends one.
    pub(super) fn reset(&mut self, driver: Option<DriverInfo>, gpu_count: u32) {
        let awaited = |index| {
            let mut snapshot = self.blank.clone();
            snapshot.index = index;
            Posted {
                snapshot,
                time: Instant::now(),
                is_last: false,
            }
        };
        self.current = (0..gpu_count).map(awaited).collect();
        (self.driver, self.cached) = (driver, None);
    }

    pub(super) fn post(&mut self, snapshot: Snapshot, is_last: bool) {
        if let Ok(uuid) = &snapshot.uuid
            && snapshot.status != Err(Missing::Pending)
            && self
                .known
                .get(uuid)
                .is_none_or(|old| (old.index, &old.name) != (snapshot.index, &snapshot.name))
        {
            self.known.insert(uuid.clone(), snapshot.clone());
        }
        if let Some(place) = self.current.get_mut(snapshot.index as usize) {
            *place = Posted {
                snapshot,
                time: Instant::now(),
                is_last,
            };
        }
        self.cached = None;
    }

    /// Returns the number of a GPU's new watcher. Its predecessor may still be waiting.
    pub(super) fn start_watching(&mut self, uuid: &str) -> u64 {
        let (watcher, xids) = self.xids.entry(uuid.into()).or_default();
        (*watcher, xids.is_watched, self.cached) = (*watcher + 1, true, None);
        *watcher
    }

    /// Does nothing unless `watcher` is the GPU's latest.
    pub(super) fn edit_xids(
        &mut self,
        uuid: &str,
        watcher: u64,
        edit: impl FnOnce(&mut XidErrors),
    ) {
        if let Some((_, xids)) = self.xids.get_mut(uuid).filter(|it| it.0 == watcher) {
            edit(xids);
            self.cached = None;
        }
    }

    /// The status of each GPU of this session.
    pub(super) fn statuses(&mut self) -> Vec<Reading<()>> {
        self.mark_silent_as_hung();
        self.current.iter().map(|it| it.snapshot.status).collect()
    }

    pub(super) fn latest(&mut self) -> Arc<LatestReadings> {
        self.mark_silent_as_hung();
        let latest = self.cached.take().unwrap_or_else(|| self.assemble().into());
        self.cached.insert(latest).clone()
    }

    /// For a monitor that was told to stop.
    pub(super) fn mark_unfinished_as_hung(&mut self) {
        self.mark_as_hung(|_| true);
    }

    fn mark_silent_as_hung(&mut self) {
        let longest = self.longest_silence;
        self.mark_as_hung(|time| time.elapsed() > longest);
    }

    fn mark_as_hung(&mut self, is_late: impl Fn(Instant) -> bool) {
        for gpu in self.current.iter_mut().filter(|it| !it.is_last) {
            if is_late(gpu.time) && gpu.snapshot.status != Err(Missing::Hung) {
                gpu.snapshot.mark_down(self.metrics, Missing::Hung);
                self.cached = None;
            }
        }
    }

    fn assemble(&self) -> LatestReadings {
        let current = self.current.iter().map(|it| &it.snapshot);
        let current = current.filter(|it| it.status != Err(Missing::Pending));
        let is_gone = |old: &&Snapshot| current.clone().all(|it| it.uuid != old.uuid);
        let mut gone = Vec::from_iter(self.known.values().filter(is_gone));
        let mut snapshots = Vec::new();
        for mut snapshot in current.cloned() {
            // A new session cannot ask a lost GPU for its name.
            let same = gone.iter().position(|old| old.index == snapshot.index);
            if let (Err(_), Some(position)) = (&snapshot.uuid, same) {
                snapshot.keep_constants_of(gone.remove(position));
            }
            snapshots.push(snapshot);
        }
        for mut snapshot in gone.into_iter().cloned() {
            snapshot.mark_down(self.metrics, Missing::Lost);
            snapshots.push(snapshot);
        }
        let with_xids = |snapshot: Snapshot| {
            let xids = snapshot.uuid.iter().find_map(|uuid| self.xids.get(uuid));
            let mut xids = xids.map(|it| it.1.clone()).unwrap_or_default();
            xids.is_watched &= snapshot.status.is_ok();
            MonitoredGpu { snapshot, xids }
        };
        LatestReadings {
            driver: self.driver.clone(),
            gpus: snapshots.into_iter().map(with_xids).collect(),
        }
    }
}
