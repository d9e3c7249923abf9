//! The latest that is known. Its lock is never held across a call into the driver.
//!
//! Threads post by index, and the store keeps each GPU by its UUID, since indices change.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::history::Histories;
use super::latest::{DriverInfo, LatestReadings, MonitoredGpu};
use crate::snapshot::health::Health;
use crate::snapshot::metrics::{Metrics, Snapshot};
use crate::snapshot::options::Options;
use crate::snapshot::reading::{Missing, Reading};

/// For NVML to be shut down and started again, before the GPUs that worked count as hung.
const RESTART_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Store {
    metrics: Metrics,
    /// A GPU that has yet to answer.
    blank: Snapshot,
    /// For how long a snapshot holds.
    longest_silence: Duration,
    driver: Option<DriverInfo>,
    /// How many GPUs the driver lists.
    count: Option<u32>,
    /// The threads of a session that has ended may have a poll to finish, which is ignored.
    is_running: bool,
    /// One that the driver no longer lists must stay, as down.
    gpus: Vec<Entry>,
    histories: Histories,
    /// All of that as the user gets it, so that many looks cost no more than one.
    cached: Option<Arc<LatestReadings>>,
}

struct Entry {
    snapshot: Snapshot,
    /// From before a failing GPU's readings were dropped.
    health: Reading<Health>,
    /// Whether the driver has it at its index. At most one entry is listed at each.
    is_listed: bool,
    /// When it is hung if it is listed, and lost if not. Until then, another index may show it.
    expires: Option<Instant>,
}

/// What a GPU's thread has read.
pub(super) struct Post {
    pub(super) snapshot: Snapshot,
    pub(super) health: Reading<Health>,
    /// Whether the UUID is from this GPU, and not from the last one that had the index.
    pub(super) is_identified: bool,
    pub(super) is_last: bool,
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
            count: None,
            is_running: false,
            gpus: Vec::new(),
            histories: Histories::default(),
            cached: None,
        }
    }

    /// Starts a session, whose GPUs have yet to answer.
    pub(super) fn begin(&mut self, driver: DriverInfo, count: u32) {
        (self.driver, self.is_running, self.cached) = (Some(driver), true, None);
        self.set_count(count);
        let (metrics, expires) = (self.metrics, self.expiry());
        for gpu in self.listed() {
            // Starting NVML has woken it.
            if gpu.snapshot.status == Err(Missing::Asleep) {
                gpu.mark_down(metrics, Missing::Pending);
            }
            gpu.expires = Some(expires);
        }
    }

    /// Ends a session for another. Those that worked are not shown meanwhile.
    pub(super) fn restart(&mut self) {
        let (metrics, end) = (self.metrics, Instant::now() + RESTART_TIMEOUT);
        for gpu in self.listed() {
            if gpu.snapshot.status.is_ok() {
                gpu.mark_down(metrics, Missing::Pending);
            }
            gpu.expires = (gpu.snapshot.status == Err(Missing::Pending)).then_some(end);
        }
        (self.is_running, self.cached) = (false, None);
    }

    /// NVML has not started.
    pub(super) fn fail(&mut self) {
        self.set_count(0);
        (self.driver, self.count, self.is_running, self.cached) = (None, None, false, None);
        self.expire(|_| true);
    }

    /// NVML is left off, since all `count` GPUs are asleep.
    pub(super) fn sleep(&mut self, count: u32) {
        self.set_count(count);
        let metrics = self.metrics;
        for gpu in self.listed() {
            gpu.mark_down(metrics, Missing::Asleep);
            gpu.expires = None;
        }
        (self.driver, self.cached) = (None, None);
    }

    pub(super) fn recount(&mut self, count: u32) {
        if self.is_running {
            self.set_count(count);
        }
    }

    fn set_count(&mut self, count: u32) {
        if self.count.replace(count) != Some(count) {
            while let Some(place) = self.find(|it| it.is_listed && it.snapshot.index >= count) {
                self.unlist(place);
            }
            (0..count).for_each(|index| _ = self.occupant(index));
            self.cached = None;
        }
    }

    pub(super) fn post(&mut self, post: Post) {
        let (index, status) = (post.snapshot.index, post.snapshot.status);
        if !self.is_running || self.count.is_none_or(|count| index >= count) {
            return;
        }
        let mut place = self.occupant(index);
        let has_moved = match post.is_identified {
            true => self.gpus[place].snapshot.uuid != post.snapshot.uuid,
            false => self.is_listed_twice(place),
        };
        if has_moved {
            self.unlist(place);
            let is_it = |it: &Entry| !it.is_listed && it.snapshot.uuid == post.snapshot.uuid;
            place = (self.find(is_it)).unwrap_or_else(|| self.add(index));
        }
        let expires = (!post.is_last).then(|| self.expiry());
        let gpu = &mut self.gpus[place];
        let has_name = post.snapshot.uuid.is_ok() || gpu.snapshot.uuid.is_ok();
        match status {
            // Nobody can ask a lost GPU for its name, and its thread has that of an earlier one.
            Err(why) if !post.is_identified && has_name => {
                gpu.snapshot.mark_down(self.metrics, why);
                (gpu.snapshot.index, gpu.snapshot.time) = (index, post.snapshot.time);
            }
            _ => gpu.snapshot = post.snapshot,
        }
        (gpu.health, gpu.is_listed, gpu.expires) = (post.health, true, expires);
        self.histories.note_status(&gpu.snapshot);
        self.cached = None;
    }

    pub(super) fn histories(&mut self) -> &mut Histories {
        self.cached = None;
        &mut self.histories
    }

    /// The index and the status of each GPU, and whether the driver lists it.
    pub(super) fn statuses(&mut self) -> Vec<(u32, Reading<()>, bool)> {
        self.expire(|time| time <= Instant::now());
        let status = |it: &Entry| (it.snapshot.index, it.snapshot.status, it.is_listed);
        self.in_order().map(status).collect()
    }

    pub(super) fn latest(&mut self) -> Arc<LatestReadings> {
        self.expire(|time| time <= Instant::now());
        let latest = self.cached.take().unwrap_or_else(|| self.assemble().into());
        self.cached.insert(latest).clone()
    }

    /// For a monitor that was told to stop.
    pub(super) fn mark_unfinished_as_hung(&mut self) {
        self.expire(|_| true);
    }

    fn expire(&mut self, is_late: impl Fn(Instant) -> bool) {
        for gpu in &mut self.gpus {
            if gpu.expires.take_if(|time| is_late(*time)).is_some() {
                let why = match gpu.is_listed {
                    true => Missing::Hung,
                    false => Missing::Lost,
                };
                gpu.mark_down(self.metrics, why);
                self.histories.note_status(&gpu.snapshot);
                self.cached = None;
            }
        }
    }

    fn expiry(&self) -> Instant {
        // With no deadline, there is still `finish` to expire for.
        const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
        Instant::now() + self.longest_silence.min(CENTURY)
    }

    fn find(&self, is_it: impl Fn(&Entry) -> bool) -> Option<usize> {
        self.gpus.iter().position(is_it)
    }

    fn listed(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.gpus.iter_mut().filter(|it| it.is_listed)
    }

    /// The entry at `index`. Until a GPU answers there, it is taken to be the last one that did.
    fn occupant(&mut self, index: u32) -> usize {
        let at =
            |is_listed| move |it: &Entry| (it.is_listed, it.snapshot.index) == (is_listed, index);
        self.find(at(true)).unwrap_or_else(|| {
            let place = self.find(at(false)).unwrap_or_else(|| self.add(index));
            (self.gpus[place].is_listed, self.gpus[place].expires) = (true, Some(self.expiry()));
            place
        })
    }

    fn add(&mut self, index: u32) -> usize {
        let mut snapshot = self.blank.clone();
        snapshot.index = index;
        self.gpus.push(Entry {
            snapshot,
            health: Err(Missing::Pending),
            is_listed: false,
            expires: None,
        });
        self.gpus.len() - 1
    }

    /// So it is for a moment, when its new index has been read and its old one not yet.
    fn is_listed_twice(&self, place: usize) -> bool {
        let uuid = &self.gpus[place].snapshot.uuid;
        let same = (self.gpus.iter()).filter(|it| it.is_listed && it.snapshot.uuid == *uuid);
        uuid.is_ok() && same.count() > 1
    }

    fn unlist(&mut self, place: usize) {
        if self.gpus[place].snapshot.uuid.is_err() || self.is_listed_twice(place) {
            self.gpus.swap_remove(place);
        } else {
            (self.gpus[place].is_listed, self.gpus[place].expires) = (false, Some(self.expiry()));
        }
    }

    fn in_order(&self) -> impl Iterator<Item = &Entry> {
        let mut all = Vec::from_iter(&self.gpus);
        all.sort_by_key(|it| (!it.is_listed, it.snapshot.index));
        all.into_iter()
    }

    fn assemble(&self) -> LatestReadings {
        let now = SystemTime::now();
        let shown = |gpu: &Entry| {
            let (snapshot, mut health) = (gpu.snapshot.clone(), gpu.health.clone());
            let history = self.histories.of(&snapshot);
            let mut xids = history.map(|it| it.xids.clone()).unwrap_or_default();
            xids.is_watched &= snapshot.status.is_ok();
            if let (Ok(health), Some(history)) = (&mut health, history) {
                health.add(history.reasons(now));
            }
            MonitoredGpu {
                snapshot,
                xids,
                health,
            }
        };
        let answered = (self.in_order()).filter(|it| it.snapshot.status != Err(Missing::Pending));
        LatestReadings {
            driver: self.driver.clone(),
            gpu_count: self.count,
            gpus: answered.map(shown).collect(),
        }
    }
}

impl Entry {
    fn mark_down(&mut self, metrics: Metrics, why: Missing) {
        self.snapshot.mark_down(metrics, why);
        self.health = self.snapshot.health();
    }
}
