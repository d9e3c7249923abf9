//! Pairing the ends of a process's NVTX ranges, and cutting them at the window's edges.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::thread::RangeStack;
use crate::capture::window::Window;
use crate::event::{Event, Loss, Mark, NvtxRange, Sink};

/// The most ranges that wait for their other end.
const MOST_WAITING: usize = 1 << 18;

#[derive(Default)]
pub(super) struct Ranges {
    /// By id, which is the order of their starts.
    started: BTreeMap<u32, Started>,
    /// The ends that came before their starts, which are on other threads.
    early_ends: FxHashMap<u32, u64>,
    stacks: FxHashMap<u32, RangeStack>,
}

struct Started {
    start: Mark,
    depth: usize,
    /// Whether it began before its process was recording.
    was_open: bool,
    /// Whether it has had its [`Event::OpenRange`].
    is_announced: bool,
}

/// How a range ends.
#[derive(Clone, Copy)]
pub(super) struct End {
    pub(super) time: u64,
    /// `None` if no thread has ended it.
    pub(super) thread: Option<u32>,
}

/// Where finished ranges go.
pub(super) struct Outlet<'a, S> {
    pub(super) window: &'a Window,
    pub(super) loss: &'a mut Loss,
    pub(super) sink: &'a mut S,
}

impl Ranges {
    pub(super) fn start(
        &mut self,
        id: u32,
        start: Mark,
        was_open: bool,
        to: Outlet<'_, impl Sink>,
    ) {
        if start.time >= to.window.end {
            return;
        }
        if self.started.len() >= MOST_WAITING {
            return to.loss.untimed += 1;
        }
        let mut range = Started {
            start,
            depth: 0,
            was_open,
            is_announced: false,
        };
        if let Some(time) = self.early_ends.remove(&id) {
            return self.close(
                id,
                range,
                End {
                    time,
                    thread: Some(0),
                },
                to,
            );
        }
        range.depth = self
            .stacks
            .entry(range.start.thread)
            .or_default()
            .open(id, range.start.time);
        self.started.insert(id, range);
    }

    pub(super) fn end(&mut self, id: u32, end: End, to: Outlet<'_, impl Sink>) {
        match self.started.remove(&id) {
            Some(range) => self.close(id, range, end, to),
            None if self.early_ends.len() < MOST_WAITING => {
                _ = self.early_ends.insert(id, end.time)
            }
            None => {}
        }
    }

    pub(super) fn innermost(&self) -> Option<u32> {
        self.started.keys().next_back().copied()
    }

    /// Tells of those that are open, for a trace that is cut after this.
    pub(super) fn announce(&mut self, window: &Window, sink: &mut impl Sink) {
        for range in self
            .started
            .values_mut()
            .filter(|range| !range.is_announced)
        {
            range.is_announced = true;
            let time = range.start_in(window);
            sink.take(Event::OpenRange(Mark {
                time,
                ..range.start.clone()
            }));
        }
    }

    fn close(&mut self, id: u32, range: Started, end: End, to: Outlet<'_, impl Sink>) {
        let (start, window) = (range.start_in(to.window), to.window);
        let Mark {
            process,
            thread,
            name,
            time,
        } = range.start;
        let is_on_its_thread = end.thread.is_none_or(|it| it == thread);
        let is_nested =
            self.stacks
                .entry(thread)
                .or_default()
                .close(id, end.time, is_on_its_thread);
        if end.time < time {
            to.loss.impossible += 1;
        } else if range.is_announced || (end.time >= start && start < window.end) {
            let outlasts_window = end.time > window.end;
            to.sink.take(Event::Range(NvtxRange {
                process,
                thread,
                name,
                span: start..end.time.min(window.end).max(start),
                is_finished: end.thread.is_some() || outlasts_window,
                is_cut: range.was_open || start != time || outlasts_window,
                is_nested,
            }));
        }
    }
}

impl Started {
    /// Those that the start cuts begin a moment apart, so that they nest.
    fn start_in(&self, window: &Window) -> u64 {
        match window.is_early(self.start.time) {
            true => window.start.saturating_add(self.depth as u64),
            false => self.start.time,
        }
    }
}
