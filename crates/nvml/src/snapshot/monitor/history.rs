//! Each GPU's Xid errors, and which of them still bear on its health.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use super::latest::XidErrors;
use crate::events::Xid;
use crate::snapshot::health::HealthReason;
use crate::snapshot::metrics::Snapshot;
use crate::snapshot::reading::Missing;
use crate::{HealthAction, Status};

/// For how long an error counts that leaves the GPU well. Nothing tells when a program restarts.
const PASSING_ERROR_TIME: Duration = Duration::from_secs(600);

/// By UUID.
#[derive(Default)]
pub(super) struct Histories(BTreeMap<String, History>);

#[derive(Default)]
pub(super) struct History {
    pub(super) xids: XidErrors,
    /// The number of the one watcher that may count.
    watcher: u64,
    /// Whether the GPU is down in a way that only a reset ends.
    awaits_reset: bool,
    /// The errors since it last came back from that, and when each last came.
    since_reset: BTreeMap<Xid, SystemTime>,
}

impl Histories {
    pub(super) fn of(&self, gpu: &Snapshot) -> Option<&History> {
        self.0.get(gpu.uuid.as_ref().ok()?)
    }

    /// Returns the number of a GPU's new watcher. Its predecessor may still be waiting.
    pub(super) fn start_watching(&mut self, uuid: &str) -> u64 {
        let history = self.0.entry(uuid.into()).or_default();
        (history.watcher, history.xids.is_watched) = (history.watcher + 1, true);
        history.watcher
    }

    /// `None` unless `watcher` is the GPU's latest.
    pub(super) fn watched_by(&mut self, uuid: &str, watcher: u64) -> Option<&mut History> {
        self.0.get_mut(uuid).filter(|it| it.watcher == watcher)
    }

    pub(super) fn note_status(&mut self, gpu: &Snapshot) {
        let Some(history) = gpu.uuid.as_ref().ok().and_then(|it| self.0.get_mut(it)) else {
            return;
        };
        match gpu.status {
            Ok(()) if std::mem::take(&mut history.awaits_reset) => history.since_reset.clear(),
            Err(Missing::Lost) => history.awaits_reset = true,
            Err(Missing::Failed { status, .. }) => {
                history.awaits_reset |= status == Status::ResetRequired;
            }
            _ => {}
        }
    }
}

impl History {
    pub(super) fn add(&mut self, xid: Xid, now: SystemTime) {
        self.xids.add(xid, now);
        self.since_reset.insert(xid, now);
    }

    pub(super) fn reasons(&self, now: SystemTime) -> impl Iterator<Item = HealthReason> {
        let counts = move |&(xid, &time): &(&Xid, _)| {
            xid.action() >= HealthAction::Reset
                || now.duration_since(time).unwrap_or_default() < PASSING_ERROR_TIME
        };
        (self.since_reset.iter().filter(counts)).map(|(&xid, _)| HealthReason::Xid(xid))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_that_needs_a_reset_stays_and_a_programs_own_passes() {
        let (mut history, start) = (History::default(), SystemTime::now());
        history.add(Xid(94), start);
        history.add(Xid(95), start);
        let after = |seconds| Vec::from_iter(history.reasons(start + Duration::from_secs(seconds)));
        assert_eq!(after(599), [Xid(94), Xid(95)].map(HealthReason::Xid));
        assert_eq!(after(601), [HealthReason::Xid(Xid(95))]);
    }
}
