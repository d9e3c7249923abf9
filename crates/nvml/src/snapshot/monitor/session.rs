//! The threads of one NVML session: one for each index, whichever GPU has it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use nvkit_core::time::Ticker;
use parking_lot::Mutex;

use super::shared::{Order, SessionUser, Shared};
use super::store::Post;
use super::xid::XidWatcher;
use crate::prelude::*;
use crate::snapshot::metrics::Metrics;
use crate::snapshot::options::MOST_GPUS;
use crate::snapshot::reader::{Pass, Reader, Source, Timer};
use crate::snapshot::reading::Missing;
use crate::snapshot::sleep::SleepWatch;

/// Between attempts to watch a GPU's Xid errors.
const WATCH_INTERVAL: Duration = Duration::from_secs(5);

/// Reading the energy spins until the GPU's firmware is free: for 3 ms, or for up to 15 at one
/// point of the firmware's cycle of 100 ms. Steady polls could hit that point for ever, so a slow
/// one moves the later ones along.
const SLOW_ENERGY_POLL: Duration = Duration::from_millis(6);

pub(super) struct Session {
    nvml: Nvml,
    number: u64,
    /// The indices below this have a thread.
    threads: Mutex<u32>,
    /// For each index that has been read, how to tell that its GPU wakes, if that is asleep.
    sleepers: Mutex<BTreeMap<u32, Option<SleepWatch>>>,
    /// The last field, so that it is dropped after NVML.
    user: SessionUser,
}

/// The watcher of whichever GPU an index has.
#[derive(Default)]
struct Watching {
    watcher: Option<XidWatcher>,
    /// Which of the reader's openings it is for, and which the latest attempt was for.
    opening: u64,
    tried: u64,
    attempts: Timer,
}

impl Session {
    pub(super) fn new(nvml: Nvml, number: u64, user: SessionUser) -> Arc<Self> {
        Arc::new(Self {
            nvml,
            number,
            threads: Mutex::default(),
            sleepers: Mutex::default(),
            user,
        })
    }

    pub(super) fn count(&self) -> Result<u32> {
        Ok(self.nvml.device_count()?.min(MOST_GPUS))
    }

    /// Every GPU if all are asleep, and otherwise none.
    pub(super) fn sleepers(&self) -> Vec<SleepWatch> {
        let all = Option::<Vec<_>>::from_iter(self.sleepers.lock().values().cloned());
        all.unwrap_or_default()
    }

    /// Gives each of `count` indices a thread.
    pub(super) fn follow(self: &Arc<Self>, shared: &Arc<Shared>, count: u32) -> Result<()> {
        shared.store.lock().recount(count);
        let threads = &mut *self.threads.lock();
        for index in *threads..count {
            let (name, session) = (format!("nvml gpu {index}"), self.clone());
            shared.spawn(name, move |shared| session.poll(shared, index))?;
            *threads += 1;
        }
        Ok(())
    }

    fn poll(self: &Arc<Self>, shared: &Arc<Shared>, index: u32) {
        let settings = &shared.settings;
        let (source, options) = (
            Source::Index(self.nvml.clone(), index),
            settings.options.clone(),
        );
        let mut reader = Reader::new(index, source, options, settings.extra.clone());
        let (mut ticker, mut pass) = (Ticker::new(settings.period), Pass::Constants);
        let mut watching = Watching::default();
        loop {
            if reader.latest.status == Err(Missing::Asleep) || self.is_listed(shared, index) {
                let start = Instant::now();
                reader.read(pass);
                if reader.fresh.contains(Metrics::ENERGY) && start.elapsed() > SLOW_ENERGY_POLL {
                    ticker = Ticker::new(settings.period);
                }
                if settings.counts_xids {
                    watching.keep_up(&reader, shared, &self.user);
                }
                self.post(shared, &mut reader, pass);
            } else {
                self.sleepers.lock().remove(&index);
            }
            pass = match pass {
                Pass::Constants => Pass::Due,
                Pass::Due => match shared.pause(self.number, ticker.until_next()) {
                    Order::Continue => Pass::Due,
                    Order::ReadOnceMore => Pass::Everything,
                    Order::End => return,
                },
                Pass::Everything => return,
            };
        }
    }

    /// Counting costs a microsecond, so every poll does, and no one thread's hang hides a new GPU.
    fn is_listed(self: &Arc<Self>, shared: &Arc<Shared>, index: u32) -> bool {
        let Ok(count) = self.count() else {
            return true;
        };
        // An index that gets no thread now shows as hung, and the next poll tries again.
        let _ = self.follow(shared, count);
        index < count
    }

    fn post(&self, shared: &Shared, reader: &mut Reader<()>, pass: Pass) {
        let (settings, (mut snapshot, _)) = (&shared.settings, reader.take());
        let is_asleep = snapshot.status == Err(Missing::Asleep);
        let watch = reader.sleep_watch().filter(|_| is_asleep).cloned();
        self.sleepers.lock().insert(snapshot.index, watch);

        // So a GPU that hangs in its first poll still has its name.
        if pass == Pass::Constants {
            snapshot.status = snapshot.status.and(Err(Missing::Pending));
        }
        let health = snapshot.health();
        if let Some(why) = snapshot.fatal_failure() {
            snapshot.mark_down(settings.options.metrics, why);
        }
        (settings.on_snapshot)(&snapshot, reader.fresh);
        shared.store.lock().post(Post {
            is_identified: reader.device().is_some() && snapshot.uuid.is_ok(),
            is_last: pass == Pass::Everything,
            snapshot,
            health,
        });
    }
}

impl Watching {
    /// A GPU that is down keeps its watcher, since the error that says why may come seconds later.
    fn keep_up(&mut self, reader: &Reader<()>, shared: &Arc<Shared>, user: &SessionUser) {
        if reader.latest.status == Err(Missing::Asleep) {
            self.watcher = None;
        }
        let (Some(gpu), Ok(uuid)) = (reader.device(), &reader.latest.uuid) else {
            return;
        };
        if std::mem::replace(&mut self.tried, reader.openings) != reader.openings {
            self.attempts = Timer::default();
        }
        let works = self.watcher.as_ref().is_some_and(|it| !it.is_failing());
        if !(works && self.opening == reader.openings)
            && self.attempts.fires(Instant::now(), WATCH_INTERVAL)
            && let Some(watcher) = XidWatcher::start(gpu, uuid, shared, user.clone())
        {
            (self.watcher, self.opening) = (Some(watcher), reader.openings);
        }
    }
}
