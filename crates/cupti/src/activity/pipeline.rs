//! A buffer's round: from the pool to CUPTI, to the queue, to the consumer, and back.
//!
//! CUPTI's side never waits for the consumer, which could stall the program or deadlock it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cupti_sys::CUpti_BufferCallbackCompleteInfo;

use super::buffer::Buffer;
use super::calls::Calls;
use super::decode::Reader;
use super::{Batch, Options, Record};
use crate::callback::dispatch::HandlerStatus;
use crate::sync::{Condvar, Mutex, RwLock};
use crate::{Error, Result, release};

/// The spares that may always wait for the consumer. They keep a burst whole, such as the flush of
/// more threads than the pool has buffers.
const WAITING_SPARES: usize = 256;

/// The spares that CUPTI may hold, where it can be refused. It holds one for each thread.
pub(super) const MOST_LENT_SPARES: usize = 1024;

/// What became of a session's records.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Totals {
    /// Records that the consumer was given.
    pub delivered: u64,
    /// Records that the session threw away, because the consumer was behind or had panicked.
    pub discarded: u64,
    /// Records that CUPTI did not write, for want of a buffer.
    pub dropped: u64,
    /// Bytes at the ends of buffers that CUPTI could not read as records.
    pub unreadable_bytes: u64,
}

impl Totals {
    /// The records that were discarded or dropped.
    pub fn lost(&self) -> u64 {
        self.discarded.saturating_add(self.dropped)
    }
}

pub(super) struct Pipeline {
    buffer_size: usize,
    most_buffers: usize,
    /// Refusing a buffer has crashed releases before 12.9.
    may_refuse: bool,
    /// Whether a record has come that is, or may be, of a graph's work.
    has_graph: AtomicBool,
    /// `None` once the session has stopped, and CUPTI may be called no more.
    reader: RwLock<Option<Reader>>,
    state: Mutex<State>,
    changed: Condvar,
    consumer: HandlerStatus,
}

#[derive(Default)]
struct State {
    idle: Vec<Buffer>,
    /// The pool's buffers, wherever they are.
    allocated: usize,
    /// How many buffers CUPTI holds of each epoch, and the spares among them all.
    lent: BTreeMap<u64, usize>,
    epoch: u64,
    lent_spares: usize,
    /// The most spares that CUPTI has held at once. As many may wait, since it can return them all
    /// at once: 12.1 keeps the records of graphs for as long as more are launched.
    peak_lent_spares: usize,
    waiting_spares: usize,
    queue: VecDeque<Buffer>,
    /// How many buffers have entered the queue, and how many the consumer is done with.
    queued: u64,
    consumed: u64,
    totals: Totals,
    /// Whether records of kernels are unwanted, and how many such pauses have ended.
    is_kernel_paused: bool,
    kernel_pauses: u64,
    is_closed: bool,
}

impl State {
    fn kernel_pause(&self) -> Option<u64> {
        self.is_kernel_paused.then_some(self.kernel_pauses)
    }
}

impl Pipeline {
    pub(super) fn new(calls: &Calls, options: &Options) -> Self {
        Self {
            buffer_size: options.buffer_size,
            most_buffers: options.buffers,
            may_refuse: calls.version >= const { release::version("12.9") },
            has_graph: AtomicBool::new(false),
            reader: RwLock::new(Some(Reader::new(calls.clone(), &options.selections))),
            state: Mutex::default(),
            changed: Condvar::new(),
            consumer: HandlerStatus::default(),
        }
    }

    /// An empty buffer for CUPTI.
    pub(super) fn lend(&self) -> Option<Buffer> {
        let mut state = self.state.lock();
        let mut buffer = self.find_buffer(&mut state)?;
        buffer.kernel_pause = state.kernel_pause();
        buffer.epoch = state.epoch;
        *state.lent.entry(buffer.epoch).or_default() += 1;
        Some(buffer)
    }

    fn find_buffer(&self, state: &mut State) -> Option<Buffer> {
        if let Some(buffer) = state.idle.pop() {
            return Some(buffer);
        }
        if state.allocated < self.most_buffers
            && !state.is_closed
            && let Some(buffer) = Buffer::new(self.buffer_size, false)
        {
            state.allocated += 1;
            return Some(buffer);
        }
        if self.may_refuse && state.lent_spares >= MOST_LENT_SPARES {
            return None;
        }
        let spare = Buffer::spare()?;
        state.lent_spares += 1;
        state.peak_lent_spares = state.peak_lent_spares.max(state.lent_spares);
        Some(spare)
    }

    /// Takes a buffer back from CUPTI.
    ///
    /// # Safety
    ///
    /// As for [`Reader::read`].
    pub(super) unsafe fn receive(
        &self,
        mut buffer: Buffer,
        info: Option<&CUpti_BufferCallbackCompleteInfo>,
    ) {
        // Held to the end, so that closing waits for this buffer. A waiting writer must not keep
        // us out: the reader that it waits for may need a lock that CUPTI holds on this thread.
        let reader = self.reader.read_recursive();
        let Some(reader) = &*reader else { return };
        let (bytes, contents) = buffer.parts();
        // SAFETY: the caller's promise.
        let unreadable = unsafe { reader.read(bytes, info, contents) };
        if !self.has_graph.load(Relaxed) && Batch::new(bytes, contents, 0).iter().any(is_of_graph) {
            self.has_graph.store(true, Relaxed);
        }
        // One that was CUPTI's before or after the pause too may hold kernels that are wanted.
        if buffer.kernel_pause.is_some() && buffer.kernel_pause == self.state.lock().kernel_pause()
        {
            buffer.remove_kernels();
        }
        let records = buffer.parts().1.entries.len() as u64;
        // The session reports a failure of this, when it asks in its turn.
        let dropped = reader.calls.take_dropped().unwrap_or(0);

        let mut state = self.state.lock();
        state.totals.dropped = state.totals.dropped.saturating_add(dropped);
        if let Some(count @ 2..) = state.lent.remove(&buffer.epoch) {
            state.lent.insert(buffer.epoch, count - 1);
        }
        state.totals.unreadable_bytes += unreadable as u64;
        if buffer.is_spare {
            state.lent_spares -= 1;
            if state.waiting_spares == WAITING_SPARES.max(state.peak_lent_spares) {
                state.totals.discarded += records;
                return;
            }
            state.waiting_spares += 1;
        }
        state.queue.push_back(buffer);
        state.queued += 1;
        self.changed.notify_all();
    }

    /// Feeds `consumer` until the pipeline is closed and empty, and then drops it.
    pub(super) fn run(&self, mut consumer: impl FnMut(Batch<'_>)) {
        let mut reported = 0;
        while let Some((mut buffer, lost)) = self.next() {
            let (bytes, contents) = buffer.parts();
            let records = contents.entries.len() as u64;
            let is_delivered = records > 0 && self.consumer.panic().is_none();
            if is_delivered {
                let news = lost - std::mem::replace(&mut reported, lost);
                self.consumer
                    .contain(|| consumer(Batch::new(bytes, contents, news)));
            }
            buffer.clear();

            let mut state = self.state.lock();
            if is_delivered {
                state.totals.delivered += records;
            } else {
                state.totals.discarded += records;
            }
            if buffer.is_spare {
                state.waiting_spares -= 1;
            } else {
                state.idle.push(buffer);
            }
            state.consumed += 1;
            self.changed.notify_all();
        }
        self.consumer.contain(|| drop(consumer));
    }

    /// The next buffer, and the records lost so far.
    fn next(&self) -> Option<(Buffer, u64)> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| {
            state.queue.is_empty() && !state.is_closed
        });
        Some((state.queue.pop_front()?, state.totals.lost()))
    }

    /// Waits until the consumer is done with all that is in the queue now.
    pub(super) fn drain(&self) {
        let mut state = self.state.lock();
        let queued = state.queued;
        self.changed
            .wait_while(&mut state, |state| state.consumed < queued);
    }

    /// Takes no more buffers, and never calls CUPTI again.
    pub(super) fn close(&self) {
        *self.reader.write() = None;
        self.state.lock().is_closed = true;
        self.changed.notify_all();
    }

    /// Has the records of kernels left out of the buffers that are lent from now on, or not.
    pub(super) fn pause_kernels(&self, is_paused: bool) {
        let mut state = self.state.lock();
        state.kernel_pauses += u64::from(state.is_kernel_paused && !is_paused);
        state.is_kernel_paused = is_paused;
    }

    pub(super) fn is_kernel_paused(&self) -> bool {
        self.state.lock().is_kernel_paused
    }

    pub(super) fn has_lent(&self) -> bool {
        !self.state.lock().lent.is_empty()
    }

    /// Returns a number that stands for all the buffers that have been lent so far.
    pub(super) fn end_epoch(&self) -> u64 {
        let mut state = self.state.lock();
        state.epoch += 1;
        state.epoch
    }

    /// Whether CUPTI has given back every buffer that was lent in these epochs.
    pub(super) fn has_returned(&self, epochs: Range<u64>) -> bool {
        self.state.lock().lent.range(epochs).next().is_none()
    }

    /// How many more buffers of these epochs CUPTI holds than the pool has.
    pub(super) fn lent_beyond_pool(&self, epochs: Range<u64>) -> usize {
        let lent: usize = self.state.lock().lent.range(epochs).map(|it| it.1).sum();
        lent.saturating_sub(self.most_buffers)
    }

    pub(super) fn has_graph(&self) -> bool {
        self.has_graph.load(Relaxed)
    }

    pub(super) fn may_have_had_graph(&self) -> bool {
        let totals = self.totals();
        self.has_graph() || totals.dropped > 0 || totals.unreadable_bytes > 0
    }

    pub(super) fn add_dropped(&self, records: u64) {
        let totals = &mut self.state.lock().totals;
        totals.dropped = totals.dropped.saturating_add(records);
    }

    pub(super) fn totals(&self) -> Totals {
        self.state.lock().totals
    }

    pub(super) fn check(&self) -> Result<()> {
        self.consumer.panic().map_or(Ok(()), |message| {
            Err(Error::ConsumerPanicked {
                message: message.to_owned(),
            })
        })
    }
}

fn is_of_graph(record: Record<'_>) -> bool {
    match record {
        Record::Kernel(it) => it.graph_id().is_some(),
        Record::Memcpy(it) => it.graph_id().is_some(),
        Record::PeerMemcpy(it) => it.graph_id().is_some(),
        Record::Memset(it) => it.graph_id().is_some(),
        Record::Graph(_) => true,
        Record::Selected(_) => record.kind().may_change_graphs(),
        _ => false,
    }
}
