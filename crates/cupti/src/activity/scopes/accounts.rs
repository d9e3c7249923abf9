//! The scopes that may still get records, and what each has had.

use std::num::NonZeroU64;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::usage::{KernelNames, Usage};
use crate::activity::{Record, Totals};
use crate::{Error, Result};

/// No two open accounts of a process have the same, even in different sessions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ScopeId(NonZeroU64);

impl ScopeId {
    /// For an account that gets no records. [`Self::next`] never gives it.
    const UNUSED: Self = Self(NonZeroU64::MIN);

    fn next() -> Self {
        // Some targets have no 64-bit atomics.
        static LAST: Mutex<NonZeroU64> = Mutex::new(ScopeId::UNUSED.0);
        let mut last = LAST.lock();
        *last = last.saturating_add(1);
        Self(*last)
    }
}

/// How far a session had come when a scope began.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Progress {
    /// CUPTI writes no more records to the buffers of earlier epochs.
    pub(super) epoch: u64,
    pub(super) lost: u64,
}

pub(super) struct Account<T> {
    pub(super) id: ScopeId,
    pub(super) value: T,
    pub(super) opened: Progress,
    /// With the number of its records that had no times.
    usage: Mutex<(Usage, u64)>,
}

pub(super) struct Accounts<T> {
    open: Mutex<FxHashMap<ScopeId, Arc<Account<T>>>>,
    pub(super) progress: Mutex<Progress>,
    /// How the session has ended.
    pub(super) outcome: OnceLock<Result<Totals>>,
}

impl<T> Account<T> {
    /// One that gets no records, and takes no lock to make.
    pub(super) fn unused(value: T) -> Self {
        Self::new(ScopeId::UNUSED, value, Progress::default())
    }

    fn new(id: ScopeId, value: T, opened: Progress) -> Self {
        Self {
            id,
            value,
            opened,
            usage: Mutex::default(),
        }
    }

    pub(super) fn add(&self, record: &Record<'_>, names: &mut KernelNames) {
        let (usage, untimed) = &mut *self.usage.lock();
        match record.span() {
            Some(span) => usage.add(record, span.duration(), names),
            None => *untimed += 1,
        }
    }

    /// `totals` are the session's, from after this account's last record.
    pub(super) fn usage(&self, totals: Totals) -> Result<Usage> {
        let (usage, untimed) = &*self.usage.lock();
        match untimed.saturating_add(lost(totals).saturating_sub(self.opened.lost)) {
            0 => Ok(usage.clone()),
            records => Err(Error::RecordsLost { records }),
        }
    }
}

/// Unreadable bytes are at least one record.
pub(super) fn lost(totals: Totals) -> u64 {
    const LARGEST_RECORD: u64 = 256;
    (totals.lost()).saturating_add(totals.unreadable_bytes.div_ceil(LARGEST_RECORD))
}

impl<T> Accounts<T> {
    pub(super) fn new() -> Self {
        Self {
            open: Mutex::default(),
            progress: Mutex::default(),
            outcome: OnceLock::new(),
        }
    }

    pub(super) fn open(&self, value: T) -> Arc<Account<T>> {
        let account = Arc::new(Account::new(ScopeId::next(), value, *self.progress.lock()));
        self.open.lock().insert(account.id, account.clone());
        account
    }

    pub(super) fn find(&self, id: ScopeId) -> Option<Arc<Account<T>>> {
        self.open.lock().get(&id).cloned()
    }

    /// The user's value is dropped with no lock held.
    pub(super) fn close(&self, id: ScopeId) {
        let account = self.open.lock().remove(&id);
        drop(account);
    }

    pub(super) fn close_all(&self) {
        let accounts = std::mem::take(&mut *self.open.lock());
        drop(accounts);
    }

    /// For one who knows that the flusher has ended.
    pub(super) fn outcome(&self) -> Result<Totals> {
        self.outcome.get().cloned().unwrap_or_else(|| {
            let message = "a scope's value panicked as it was dropped".into();
            Err(Error::ConsumerPanicked { message })
        })
    }
}
