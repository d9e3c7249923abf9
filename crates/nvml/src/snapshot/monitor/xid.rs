//! Counting a GPU's Xid errors.
//!
//! That takes a thread of its own, since the errors that matter most come as the GPU's other
//! thread gets stuck or gives the GPU up.

use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

use super::shared::{SessionUser, Shared, spawn};
use crate::Device;
use crate::events::{EventSet, EventTypes, Xid};

/// A wait cannot be interrupted, and each costs about as much as a poll.
const WAIT: Duration = Duration::from_secs(5);

/// Counts until it is dropped and the queue is empty.
pub(super) struct XidWatcher {
    thread: JoinHandle<()>,
    _is_wanted: Arc<()>,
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
        let number = shared.store.lock().start_watching(uuid);
        let (_is_wanted, own, theirs) = (Arc::new(()), uuid.to_owned(), shared.clone());
        let is_wanted = Arc::downgrade(&_is_wanted);
        let give_up = move |shared: &Shared, uuid: &str| {
            (shared.store.lock()).edit_xids(uuid, number, |xids| xids.is_watched = false);
        };
        let thread = spawn("nvml xid".into(), move || {
            listen(events, &is_wanted, |xid| {
                (theirs.store.lock()).edit_xids(&own, number, |xids| xids.add(xid));
            });
            give_up(&theirs, &own);
            drop(user);
        });
        let thread = thread.inspect_err(|_| give_up(shared, uuid)).ok()?;
        Some(Self { thread, _is_wanted })
    }

    pub(super) fn is_running(&self) -> bool {
        !self.thread.is_finished()
    }
}

fn listen(mut events: EventSet, is_wanted: &Weak<()>, count: impl Fn(Xid)) {
    loop {
        let is_last = is_wanted.strong_count() == 0;
        match events.wait(if is_last { Duration::ZERO } else { WAIT }) {
            Ok(Some(event)) => event.xid.into_iter().for_each(&count),
            Ok(None) if !is_last => {}
            _ => return,
        }
    }
}
