//! The thread that owns the session, and flushes it until each scope has all of its records.
//!
//! Records cannot be counted, since a launch may have none or many. But a record is in a buffer from
//! its launch on, and CUPTI keeps that buffer until the work in it has ended. So a scope has all of
//! its records once the buffers that were lent in its time have returned.
//!
//! Each thread's buffers return in order, so behind a long kernel every flush adds to those that
//! CUPTI holds. The flusher backs off before they run out, and in the end forces them back.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::accounts::{Accounts, ScopeId, lost};
use crate::Result;
use crate::activity::pipeline::MOST_LENT_SPARES;
use crate::activity::{Session, Totals};

const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(1);

/// These count the spare buffers that CUPTI has held through two flushes.
const HELD_TO_BACK_OFF: usize = MOST_LENT_SPARES / 8;
const HELD_TO_FORCE: usize = MOST_LENT_SPARES / 4 * 3;

/// A flush may pass over a thread that is writing a record.
const FLUSHES_TO_TAKE_A_BUFFER: usize = 2;

pub(super) enum Message {
    /// Do this once the records that were begun from that epoch until now have been consumed.
    AfterRecords(u64, Action),
    Stop,
}

pub(super) enum Action {
    Answer(oneshot::Sender<Totals>),
    Close(ScopeId),
}

struct Pending {
    epochs: Range<u64>,
    since: Instant,
    is_due: bool,
    action: Action,
}

pub(super) struct Flusher<T> {
    session: Session,
    accounts: Arc<Accounts<T>>,
    /// Whether a flush takes buffers away from their threads, even if it cannot return them yet.
    has_thread_buffers: bool,
    /// The epochs that began with the latest flushes.
    flushes: VecDeque<u64>,
    /// The oldest first.
    pending: Vec<Pending>,
    /// The pause, while CUPTI holds on to many buffers.
    backoff: Option<Duration>,
}

impl<T> Flusher<T> {
    pub(super) fn new(
        session: Session,
        accounts: Arc<Accounts<T>>,
        has_thread_buffers: bool,
    ) -> Self {
        Self {
            session,
            accounts,
            has_thread_buffers,
            flushes: VecDeque::new(),
            pending: Vec::new(),
            backoff: None,
        }
    }

    /// Those who get no answer find the session's outcome in the accounts.
    pub(super) fn run(mut self, messages: Receiver<Message>) {
        let served = self.serve(&messages);
        let stopped = self.session.stop();
        let _ = self.accounts.outcome.set(served.and(stopped));
        // From here on, a scope closes its own account.
        drop(messages);
        self.accounts.close_all();
    }

    fn serve(&mut self, messages: &Receiver<Message>) -> Result<()> {
        let mut flushed = Instant::now();
        loop {
            match messages.recv_timeout(self.pause().saturating_sub(flushed.elapsed())) {
                Ok(Message::AfterRecords(first, action)) => self.pending.push(Pending {
                    epochs: first..self.session.live().pipeline.end_epoch(),
                    since: Instant::now(),
                    is_due: false,
                    action,
                }),
                Ok(Message::Stop) | Err(RecvTimeoutError::Disconnected) => return Ok(()),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if flushed.elapsed() >= self.pause() {
                self.flush()?;
                flushed = Instant::now();
            }
        }
    }

    /// Each flush costs every launching thread a buffer, which stays lent while its work is queued.
    /// So the pause grows with the GPU's queue.
    fn pause(&self) -> Duration {
        let is_awaited = |it: &&Pending| matches!(it.action, Action::Answer(_));
        match (self.backoff, self.pending.iter().find(is_awaited)) {
            (Some(backoff), _) => backoff,
            (_, Some(oldest)) => (oldest.since.elapsed() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
            (None, None) => LONGEST_PAUSE,
        }
    }

    /// While the program launches nothing, this makes no call into CUPTI.
    fn flush(&mut self) -> Result<()> {
        let live = self.session.live();
        self.flushes.push_back(live.pipeline.end_epoch());
        let held = || live.pipeline.lent_beyond_pool(0..self.flushes[0]);
        if live.pipeline.has_lent() {
            live.calls()?.flush(false)?;
            if held() >= HELD_TO_FORCE && self.backoff == Some(LONGEST_BACKOFF) {
                // The times of the unfinished work are a lesser loss than all later records.
                self.session.force_flush()?;
            }
            live.pipeline.add_dropped(live.calls()?.take_dropped()?);
        }
        self.backoff = (held() >= HELD_TO_BACK_OFF).then(|| LONGEST_BACKOFF.min(2 * self.pause()));
        for it in &mut self.pending {
            it.is_due = live.pipeline.has_returned(it.epochs.clone());
        }
        live.pipeline.drain();
        self.session.check()?;

        let totals = live.pipeline.totals();
        let mut progress = self.accounts.progress.lock();
        progress.lost = lost(totals);
        if self.flushes.len() == FLUSHES_TO_TAKE_A_BUFFER {
            let taken = self.flushes.pop_front().filter(|_| self.has_thread_buffers);
            progress.epoch = taken.unwrap_or(0);
        }
        drop(progress);
        for Pending { action, .. } in self.pending.extract_if(.., |it| it.is_due) {
            match action {
                // Whoever asked may have given up.
                Action::Answer(sender) => _ = sender.send(totals),
                Action::Close(id) => self.accounts.close(id),
            }
        }
        Ok(())
    }
}
