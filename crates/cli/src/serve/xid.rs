//! Counting a GPU's Xid errors.
//!
//! That takes a thread of its own, since the errors that matter most come as the GPU's other
//! thread gets stuck or gives the GPU up.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use nvml::Device;
use nvml::events::{EventSet, EventTypes, Xid};

use super::board::Board;
use super::watch::Lease;

/// A wait cannot be interrupted, and each costs about as much as a poll.
const WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Xids {
    /// How often each has come, and when last.
    pub(super) seen: BTreeMap<Xid, (u64, SystemTime)>,
    pub(super) latest: Option<Xid>,
    /// The number of the one watcher that may count. Its predecessor may still be waiting.
    watcher: u64,
}

/// Counts until it is dropped and the queue is empty.
pub(super) struct Watcher {
    thread: JoinHandle<()>,
    _life: Arc<()>,
}

impl Watcher {
    /// `None` if this GPU or this system has no such events.
    pub(super) fn start(
        gpu: &Device,
        uuid: &str,
        board: &Weak<Board>,
        lease: Lease,
    ) -> Option<Self> {
        let mut events = gpu.nvml().create_event_set().ok()?;
        events.register(gpu, EventTypes::CRITICAL_XID_ERROR).ok()?;
        let number = board.upgrade()?.edit_xids(uuid, |xids| {
            xids.watcher += 1;
            xids.watcher
        });
        let (life, uuid, board) = (Arc::new(()), uuid.to_owned(), board.clone());
        let is_wanted = Arc::downgrade(&life);
        let count = move |xid| {
            let note = |xids: &mut Xids| (xids.watcher == number).then(|| xids.note(xid));
            board
                .upgrade()
                .and_then(|board| board.edit_xids(&uuid, note));
        };
        let thread = thread::Builder::new().name("xid".into()).spawn(move || {
            listen(events, &is_wanted, count);
            drop(lease);
        });
        let thread = thread.ok()?;
        Some(Self {
            thread,
            _life: life,
        })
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

impl Xids {
    fn note(&mut self, xid: Xid) {
        let count = self.seen.get(&xid).map_or(0, |&(count, _)| count);
        self.seen.insert(xid, (count + 1, SystemTime::now()));
        self.latest = Some(xid);
    }
}
