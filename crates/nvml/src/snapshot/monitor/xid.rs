//! Counting a GPU's Xid errors.
//!
//! That takes a thread of its own, since the errors that matter most come as the GPU's other
//! thread gets stuck or gives the GPU up.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, SystemTime};

use super::history::History;
use super::shared::{SessionUser, Shared};
use crate::Device;
use crate::events::{EventSet, EventTypes};
use crate::thread::spawn;

/// Each wait costs about as much as a poll, and one that can be woken is many short ones.
const WAIT: Duration = Duration::from_secs(5);

/// After a wait that failed. The set may still hold errors, or get them later, so it is kept.
const RETRY_DELAY: Duration = Duration::from_millis(250);

/// After this many failures in a row, a new set is worth a try.
const MOST_FAILURES: u32 = 4;

/// Counts until it is dropped and the queue is empty.
pub(super) struct XidWatcher {
    is_failing: Arc<AtomicBool>,
}

impl XidWatcher {
    /// `None` if this GPU or this system has no such events.
    pub(super) fn start(
        gpu: &Device,
        uuid: &str,
        shared: &Arc<Shared>,
        user: SessionUser,
    ) -> Option<Self> {
        let mut events = gpu.nvml().create_event_set().ok()?;
        events.register(gpu, EventTypes::CRITICAL_XID_ERROR).ok()?;
        let recorder = Recorder {
            number: shared.store.lock().histories().start_watching(uuid),
            uuid: uuid.into(),
            shared: shared.clone(),
        };
        let is_failing = Arc::default();
        let watcher = Arc::downgrade(&is_failing);
        let thread = spawn("nvml xid".into(), move || {
            listen(events, &watcher, recorder);
            drop(user);
        });
        thread.ok().map(|_| Self { is_failing })
    }

    pub(super) fn is_failing(&self) -> bool {
        self.is_failing.load(Relaxed)
    }
}

/// One watcher's way to the store. The GPU is unwatched once it is dropped.
struct Recorder {
    shared: Arc<Shared>,
    uuid: String,
    number: u64,
}

impl Recorder {
    fn edit(&self, edit: impl FnOnce(&mut History)) {
        let mut store = self.shared.store.lock();
        (store.histories().watched_by(&self.uuid, self.number)).map(edit);
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.edit(|history| history.xids.is_watched = false);
    }
}

fn listen(mut events: EventSet, watcher: &Weak<AtomicBool>, recorder: Recorder) {
    let (mut failures, mut was_failing) = (0, false);
    loop {
        let is_last = watcher.strong_count() == 0;
        match events.wait(if is_last { Duration::ZERO } else { WAIT }) {
            Ok(Some(event)) => {
                failures = 0;
                if let Some(xid) = event.xid {
                    recorder.edit(|history| history.add(xid, SystemTime::now()));
                }
            }
            _ if is_last => return,
            Ok(None) => failures = 0,
            Err(_) => {
                failures = MOST_FAILURES.min(failures + 1);
                thread::sleep(RETRY_DELAY);
            }
        }
        let is_failing = failures == MOST_FAILURES;
        if std::mem::replace(&mut was_failing, is_failing) != is_failing {
            recorder.edit(|history| history.xids.is_watched = !is_failing);
            (watcher.upgrade()).inspect(|flag| flag.store(is_failing, Relaxed));
        }
    }
}
