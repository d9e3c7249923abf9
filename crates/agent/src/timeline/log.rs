//! What one thread has open, and what it has done since the last flush.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;

use super::trigger::TriggerWatch;
use crate::protocol::{Call, Frame, Marker, Message, Step};

/// Beyond this, while the recorder is not reading, messages are dropped and counted.
const MOST_BYTES: usize = 4 << 20;

/// A program can push ranges and never pop them. Beyond this many, the outermost is forgotten.
const MOST_PUSHED: usize = 1 << 10;

/// A range's or a mark's.
pub(crate) struct Label {
    pub(crate) domain: Option<&'static str>,
    pub(crate) text: Cow<'static, str>,
}

pub(super) struct OpenRange {
    pub(super) label: Label,
    pub(super) thread: u32,
    /// Its number in the capture, if there is one.
    pub(super) id: Option<u32>,
    /// The trigger that it has started.
    pub(super) trigger: Option<Arc<TriggerWatch>>,
}

#[derive(Default)]
pub(super) struct Log {
    pub(super) thread: u32,
    /// Of all domains, each with its depth in its own.
    pub(super) pushed: VecDeque<(OpenRange, i32)>,
    /// It is there during a capture.
    pub(super) unsent: Option<Frame>,
    /// They are encoded at the flush, since this thread is in the middle of launching.
    pub(super) calls: Vec<Call>,
    pub(super) dropped: u64,
    pub(super) is_introduced: bool,
}

impl Log {
    pub(super) fn write(&mut self, message: &Message<'_>) {
        match &mut self.unsent {
            Some(frame) if frame.size() < MOST_BYTES => frame.push(message),
            Some(_) => self.dropped += 1,
            None => {}
        }
    }

    #[inline]
    pub(super) fn add_call(&mut self, call: Call) {
        match self.unsent {
            Some(_) if self.calls.len() < MOST_BYTES / size_of::<Call>() => self.calls.push(call),
            Some(_) => self.dropped += 1,
            None => {}
        }
    }

    /// Returns its depth.
    pub(super) fn push(&mut self, range: OpenRange) -> i32 {
        let outer = self.innermost(range.label.domain);
        let depth = outer.map_or(0, |at| self.pushed[at].1.saturating_add(1));
        if self.pushed.len() == MOST_PUSHED {
            self.pushed.pop_front();
        }
        self.pushed.push_back((range, depth));
        depth
    }

    pub(super) fn pop(&mut self, domain: Option<&str>) -> Option<(OpenRange, i32)> {
        self.pushed.remove(self.innermost(domain)?)
    }

    fn innermost(&self, domain: Option<&str>) -> Option<usize> {
        (self.pushed.iter()).rposition(|(range, _)| range.label.domain == domain)
    }
}

impl Label {
    pub(super) fn marker(&self, step: Step, time: u64, id: u32, thread: u32) -> Message<'_> {
        let has_text = step != Step::End;
        Message::Marker(Marker {
            step,
            time,
            id,
            thread,
            name: if has_text { &self.text } else { "" },
            domain: self.domain.filter(|_| has_text),
        })
    }
}
