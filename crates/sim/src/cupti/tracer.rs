//! One client's activity state, and the buffers that it lends.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::thread::{self, ThreadId};

use cupti::raw::sys::*;

use super::selection::Selection;

/// The key of the client that uses the functions without a subscriber.
pub(super) const EXCLUSIVE: usize = 0;

#[derive(Debug, Default)]
pub(super) struct Tracer {
    pub(super) hooks: Option<Hooks>,
    pub(super) kinds: BTreeSet<u32>,
    /// The functions that were switched one by one, by kind and number.
    pub(super) calls: BTreeMap<(u32, u32), bool>,
    pub(super) attributes: BTreeMap<u32, u64>,
    pub(super) selections: BTreeMap<u32, Selection>,
    pub(super) dropped: usize,
    /// Each thread's external ids, by kind.
    pub(super) correlations: Vec<(ThreadId, u32, u64)>,
    /// Whether full buffers wait for a flush.
    pub(super) holds_full_buffers: bool,
    /// The buffers that are being written to.
    pub(super) open: Vec<Loan>,
    /// The others, the oldest first.
    pub(super) full: Vec<Loan>,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Hooks {
    Exclusive(
        CUpti_BuffersCallbackRequestFunc,
        CUpti_BuffersCallbackCompleteFunc,
    ),
    Shared(
        CUpti_BuffersCallbackRequestFunc_v2,
        CUpti_BuffersCallbackCompleteFunc_v2,
    ),
}

#[derive(Debug)]
pub(super) struct Loan {
    pub(super) address: *mut u8,
    pub(super) size: usize,
    pub(super) used: usize,
    /// It is `None` if threads share the buffer.
    pub(super) thread: Option<ThreadId>,
}

// SAFETY: the client lends the buffer to the library, whichever thread that runs on.
unsafe impl Send for Loan {}

impl Tracer {
    pub(super) fn wants(&self, record: &[u8]) -> bool {
        let (kind, number) = (word(record, 0), word(record, 4));
        self.calls
            .get(&(kind, number))
            .copied()
            .unwrap_or(self.kinds.contains(&kind))
    }

    pub(super) fn attribute(&self, attribute: CUpti_ActivityAttribute) -> u64 {
        self.attributes.get(&attribute.0).copied().unwrap_or(0)
    }

    /// The `thread` of the buffer that the calling thread writes to.
    pub(super) fn writing_thread(&self) -> Option<ThreadId> {
        let is_per_thread = self.attribute(CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER) != 0;
        is_per_thread.then(|| thread::current().id())
    }

    /// The calling thread's buffer, if that has room for `bytes`. One that has not is full.
    pub(super) fn room_for(&mut self, bytes: usize) -> Option<&mut Loan> {
        let thread = self.writing_thread();
        let is_full = |loan: &mut Loan| loan.thread == thread && loan.size - loan.used < bytes;
        self.full.extend(self.open.extract_if(.., is_full));
        self.open.iter_mut().find(|loan| loan.thread == thread)
    }

    /// Takes each thread's full buffers, up to the first that has one of the `running` records.
    pub(super) fn take_finished(&mut self, running: &BTreeSet<usize>) -> Vec<Loan> {
        let mut held_up = HashSet::new();
        let is_finished = |loan: &mut Loan| {
            let start = loan.address.addr();
            if running.range(start..start + loan.size).next().is_some() {
                held_up.insert(loan.thread);
            }
            !held_up.contains(&loan.thread)
        };
        self.full.extract_if(.., is_finished).collect()
    }
}

pub(super) fn word(bytes: &[u8], offset: usize) -> u32 {
    let word = bytes.get(offset..).and_then(<[u8]>::first_chunk);
    word.copied().map_or(0, u32::from_ne_bytes)
}
