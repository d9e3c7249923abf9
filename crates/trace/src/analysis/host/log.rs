//! One process's recent calls and ranges, in the order of their starts.

use rustc_hash::FxHashMap;

use super::names::Action;
use super::samples::Samples;
use crate::analysis::line_sums::LineId;
use crate::summary::ledger::Class;

/// The most entries that are kept for a GPU which has yet to read them.
const MOST_ENTRIES: usize = 1 << 21;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Entry {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) action: Action,
    pub(crate) thread: u32,
    /// It stands for the name.
    pub(crate) tag: u32,
    /// The number that its work has, if it is a launch or a copy.
    pub(crate) launch: u32,
    pub(crate) line: Option<LineId>,
}

/// What a call to copy came to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Transfer {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) class: Class,
    pub(crate) is_pageable: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct LaunchCall {
    number: u32,
    pub(crate) thread: u32,
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) line: Option<LineId>,
    /// Whether any of its work has been read.
    pub(crate) has_work: bool,
}

/// Where a call was made, if its line is known.
#[derive(Clone, Copy)]
pub(crate) struct Caller {
    pub(crate) thread: u32,
    pub(crate) line: LineId,
}

impl Caller {
    pub(crate) fn new(thread: u32, line: Option<LineId>) -> Option<Self> {
        line.map(|line| Self { thread, line })
    }
}

#[derive(Default)]
pub(crate) struct Log {
    entries: Vec<Entry>,
    /// By their numbers, which are nearly in the order of their starts.
    launches: Vec<LaunchCall>,
    /// How many of each are in order, and where the last launch was found.
    sorted: (usize, usize),
    found: usize,
    transfers: FxHashMap<u32, Transfer>,
    pub(crate) samples: Samples,
    /// The entries that have come since it was last found crowded.
    added: usize,
    /// It changes when entries move.
    revision: u64,
    /// Entries before this were dropped unread.
    pub(crate) known_from: u64,
}

/// A reader's place in a log. An entry that comes after its place was passed is never read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cursor {
    /// Everything that starts before this has been read.
    pub(crate) time: u64,
    index: usize,
    revision: u64,
}

impl Log {
    pub(crate) fn add(&mut self, entry: Entry) {
        self.entries.push(entry);
        self.added += 1;
        if self.entries.len() > MOST_ENTRIES {
            self.sort();
            self.known_from = self.entries[MOST_ENTRIES / 4].start.saturating_add(1);
            self.forget(self.known_from);
        }
    }

    /// Whether its readers should catch up. It says so only now and then, since they may be unable.
    pub(crate) fn has_become_crowded(&mut self) -> bool {
        let is_so = self.entries.len() > MOST_ENTRIES / 4 * 3 && self.added > MOST_ENTRIES / 8;
        if is_so {
            self.added = 0;
        }
        is_so
    }

    /// Call this for an entry that starts work, before adding it.
    pub(crate) fn add_launch(&mut self, entry: &Entry) {
        let Entry {
            start,
            end,
            thread,
            launch: number,
            line,
            ..
        } = *entry;
        self.launches.push(LaunchCall {
            number,
            thread,
            start,
            end,
            line,
            has_work: false,
        });
    }

    pub(crate) fn add_transfer(&mut self, launch: u32, transfer: Transfer) {
        if self.transfers.len() < MOST_ENTRIES {
            let first = self.transfers.entry(launch).or_insert(transfer);
            *first = transfer.min(*first);
        }
    }

    /// Call this before reading.
    pub(crate) fn sort(&mut self) {
        self.revision += 1;
        self.samples.sort();
        sort_tail(&mut self.entries, self.sorted.0, |it| *it);
        sort_tail(&mut self.launches, self.sorted.1, |it| {
            (it.number, it.start)
        });
        self.sorted = (self.entries.len(), self.launches.len());
    }

    /// Drops what started before `time`. The log must be sorted.
    pub(crate) fn forget(&mut self, time: u64) {
        let old = self.entries.partition_point(|it| it.start < time);
        if old > self.entries.len() / 8 {
            self.revision += 1;
            self.entries.drain(..old);
            self.launches.retain(|it| it.start >= time);
            self.samples.forget(time);
            self.transfers.retain(|_, it| it.start >= time);
            self.sorted = (self.entries.len(), self.launches.len());
        }
    }

    /// The entries that start before `time` and that `cursor` has not passed. It then has.
    pub(crate) fn read(&self, cursor: &mut Cursor, time: u64) -> &[Entry] {
        if cursor.revision != self.revision {
            cursor.revision = self.revision;
            cursor.index = self.entries.partition_point(|it| it.start < cursor.time);
        }
        let rest = &self.entries[cursor.index..];
        let count = rest.iter().take_while(|it| it.start < time).count();
        (cursor.index, cursor.time) = (cursor.index + count, cursor.time.max(time));
        &rest[..count]
    }

    /// The call of this number as it was. From now on it [has work](LaunchCall::has_work).
    pub(crate) fn claim(&mut self, number: u32) -> Option<LaunchCall> {
        let is_it = |&at: &usize| self.launches.get(at).is_some_and(|it| it.number == number);
        let search = || Some(self.launches.partition_point(|it| it.number < number)).filter(is_it);
        self.found = [self.found, self.found + 1]
            .into_iter()
            .find(is_it)
            .or_else(search)?;
        let call = self.launches[self.found];
        self.launches[self.found].has_work = true;
        Some(call)
    }

    /// The work of a call to copy, unless that came long after, and so cannot have held it up.
    pub(crate) fn transfer(&self, call: &Entry) -> Option<Transfer> {
        const SOON: u64 = 100_000_000;
        let transfer = self.transfers.get(&call.launch).copied();
        transfer.filter(|it| it.start < call.end.saturating_add(SOON))
    }
}

/// Sorts `items`, of which the first `sorted` are in order, and touches as few as it can.
fn sort_tail<T, K: Ord>(items: &mut [T], sorted: usize, key: impl Fn(&T) -> K) {
    if let Some(least) = items[sorted..].iter().map(&key).min() {
        let settled = items[..sorted].partition_point(|it| key(it) <= least);
        items[settled..].sort_by_key(key);
    }
}
