//! The order of a stream's work: each piece starts when the one before it has ended.

use std::collections::{BTreeMap, VecDeque};

/// The id that CUPTI gives the default stream of a program's first context.
pub(super) const DEFAULT_STREAM: u32 = 7;

/// When a piece of work ends.
#[derive(Debug, Clone, Copy)]
pub(super) enum End {
    /// This many nanoseconds after its start.
    After(u64),
    /// At this time, or as it starts if that is later.
    At(u64),
    /// The test has yet to end it.
    Open,
}

#[derive(Debug)]
struct Waiting {
    number: u64,
    launched: u64,
    end: End,
}

#[derive(Debug, Default)]
struct Queue {
    free_from: u64,
    /// A kernel that is open, and all that came after it.
    waiting: VecDeque<Waiting>,
}

/// Every stream's work, by the stream's id.
#[derive(Debug, Default)]
pub(super) struct Queues {
    streams: BTreeMap<u32, Queue>,
    launches: u64,
}

/// A piece of work whose times have become known: its number, its start and its end.
pub(super) type Timed = (u64, u64, u64);

impl Queues {
    /// Returns the number of the new piece.
    pub(super) fn add(&mut self, stream: u32, launched: u64, end: End) -> u64 {
        self.launches += 1;
        let (number, queue) = (self.launches, self.streams.entry(stream).or_default());
        queue.waiting.push_back(Waiting {
            number,
            launched,
            end,
        });
        number
    }

    pub(super) fn end(&mut self, stream: u32, number: u64, now: u64) {
        let waiting = &mut self.streams.entry(stream).or_default().waiting;
        if let Some(work) = waiting.iter_mut().find(|it| it.number == number) {
            work.end = End::At(now);
        }
    }

    /// Takes the stream's first piece, unless that is open.
    pub(super) fn next(&mut self, stream: u32) -> Option<Timed> {
        let queue = self.streams.get_mut(&stream)?;
        let work = queue.waiting.front()?;
        let start = work.launched.max(queue.free_from);
        queue.free_from = match work.end {
            End::After(time) => start.saturating_add(time),
            End::At(time) => start.max(time),
            End::Open => return None,
        };
        Some((queue.waiting.pop_front()?.number, start, queue.free_from))
    }

    /// Times of the old clock mean nothing on a new one.
    pub(super) fn change_clock(&mut self) {
        self.streams.values_mut().for_each(|it| it.free_from = 0);
    }
}
