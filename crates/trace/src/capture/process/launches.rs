//! Putting work right after its call, and leaving out what was launched after the window.
//!
//! CUPTI gives work just before the record of its call, and a call that the agent has timed comes
//! long before its work. So whichever comes first waits for the other.

use rustc_hash::FxHashMap;

use crate::event::{Call, Event, Sink, Work};

/// The most calls and pieces of work that wait.
const MOST_WAITING: usize = 1 << 18;

/// For how many flushes each waits. A call's work may be in a long queue, or may not exist.
const WORK_FLUSHES: u32 = 2;
const CALL_FLUSHES: u32 = 25;

#[derive(Default)]
pub(super) struct Launches {
    /// By the number of the launch, each with the flushes that it has left.
    waiting: FxHashMap<u32, (Half, u32)>,
    count: usize,
    /// The launch that was passed on last, of which more work may follow.
    latest: Option<u32>,
    /// The highest number of a call in the window.
    last_in_window: Option<u32>,
}

enum Half {
    Call(Call),
    Work(Vec<Work>),
}

impl Launches {
    /// `end` is the window's, here and below.
    pub(super) fn add_work(&mut self, work: Work, end: u64, sink: &mut impl Sink) {
        let Some(launch) = work.launch.filter(|&it| Some(it) != self.latest) else {
            if work.launch.is_some() || work.span.start < end {
                sink.take(Event::Work(work));
            }
            return;
        };
        match self
            .waiting
            .entry(launch)
            .or_insert((Half::Work(Vec::new()), WORK_FLUSHES))
        {
            (Half::Work(earlier), _) => earlier.push(work),
            (Half::Call(_), _) => {
                self.latest = Some(launch);
                self.take(launch)
                    .into_iter()
                    .flat_map(Half::events)
                    .for_each(|it| sink.take(it));
                return sink.take(Event::Work(work));
            }
        }
        self.count_one(end, sink);
    }

    /// `number` is the one that its work would have.
    pub(super) fn add_call(&mut self, mut call: Call, number: u32, end: u64, sink: &mut impl Sink) {
        let other = self.take(number);
        if call.span.start >= end {
            return;
        }
        if !self.may_be_in_window(number) {
            self.last_in_window = Some(number);
        }
        if other.is_none() && call.launch.is_some() {
            self.waiting
                .insert(number, (Half::Call(call), CALL_FLUSHES));
            return self.count_one(end, sink);
        }
        if let Some(Half::Work(_)) = other {
            (call.launch, self.latest) = (Some(number), Some(number));
        }
        sink.take(Event::Call(call));
        other
            .into_iter()
            .flat_map(Half::events)
            .for_each(|it| sink.take(it));
    }

    /// Whether the launch of this number was not after the window's last call. Numbers wrap round.
    pub(super) fn may_be_in_window(&self, number: u32) -> bool {
        (self.last_in_window).is_some_and(|last| last.wrapping_sub(number).cast_signed() >= 0)
    }

    /// Lets go of what has waited long enough after this many more `flushes`.
    pub(super) fn release(&mut self, flushes: u32, end: u64, sink: &mut impl Sink) {
        let over = self.waiting.extract_if(|_, (_, left)| {
            *left = left.saturating_sub(flushes);
            *left == 0
        });
        let mut events = Vec::from_iter(over.flat_map(|(_, (half, _))| half.events()));
        self.count -= events.len();
        events.retain(|event| match event {
            Event::Work(it) => {
                it.span.start < end || it.launch.is_some_and(|it| self.may_be_in_window(it))
            }
            _ => true,
        });
        events.sort_by_key(Event::time);
        events.into_iter().for_each(|event| sink.take(event));
    }

    fn take(&mut self, launch: u32) -> Option<Half> {
        let (half, _) = self.waiting.remove(&launch)?;
        self.count -= match &half {
            Half::Call(_) => 1,
            Half::Work(work) => work.len(),
        };
        Some(half)
    }

    fn count_one(&mut self, end: u64, sink: &mut impl Sink) {
        self.count += 1;
        if self.count > MOST_WAITING {
            self.release(u32::MAX, end, sink);
        }
    }
}

impl Half {
    fn events(self) -> impl Iterator<Item = Event> {
        let (call, work) = match self {
            Self::Call(call) => (Some(call), Vec::new()),
            Self::Work(work) => (None, work),
        };
        (call.map(Event::Call).into_iter()).chain(work.into_iter().map(Event::Work))
    }
}
