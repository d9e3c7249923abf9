//! What a caller allocates and must free.

use std::collections::VecDeque;

use serde_json::Value;

#[derive(Debug, Default)]
pub(super) struct EventSet {
    /// Each object that is watched, and for which types. `None` is its operational events.
    pub(super) watches: Vec<(usize, Option<u64>)>,
    pub(super) queue: VecDeque<Event>,
    pub(super) latest: Option<Event>,
}

#[derive(Debug, Clone)]
pub(super) struct Event {
    pub(super) object: usize,
    /// `None` for an operational event.
    pub(super) event_type: Option<u64>,
    /// For an operational event, the Xid in its context, or zero for no context.
    pub(super) data: u64,
    /// For an operational event, fields of `nvmlEventSetWait_v3_t`.
    pub(super) details: Value,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Sample {
    pub(super) object: usize,
    pub(super) refresh: u64,
}

#[derive(Debug)]
pub(super) enum Resource {
    Events(EventSet),
    Sample(Option<Sample>),
}
