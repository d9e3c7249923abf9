//! How a session is to start.

use std::time::Duration;

use super::attribute::Setting;
use super::{Attribute, AttributeValue, Field, Kind};
use crate::{CallbackId, Error, Result};

/// Options for [`Cupti::trace`](crate::Cupti::trace).
#[derive(Debug, Clone)]
#[must_use]
pub struct Options {
    pub(super) kinds: Vec<Kind>,
    pub(super) calls: Vec<CallbackId>,
    pub(super) selections: Vec<(Kind, Vec<Field>)>,
    pub(super) settings: Vec<(Setting, u64)>,
    pub(super) buffer_size: usize,
    pub(super) buffers: usize,
    pub(super) flush_period: Option<Duration>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            kinds: Vec::new(),
            calls: Vec::new(),
            selections: Vec::new(),
            settings: Vec::new(),
            buffer_size: 1 << 20,
            buffers: 32,
            flush_period: None,
        }
    }
}

impl Options {
    /// Nothing enabled, and up to 32 buffers of 1 MiB.
    pub fn new() -> Self {
        Self::default()
    }

    /// Has the session start with `kind` [enabled](super::Session::enable).
    pub fn enable(mut self, kind: Kind) -> Self {
        self.kinds.push(kind);
        self
    }

    /// Has the session start with one function [enabled](super::Session::enable_call).
    pub fn enable_call(mut self, function: impl Into<CallbackId>) -> Self {
        self.calls.push(function.into());
        self
    }

    /// Has a shared session start with `kind` enabled, and record only these `fields` of it.
    ///
    /// Its records then arrive as [`Record::Selected`](super::Record::Selected). A session
    /// selects the fields of all its kinds, or of none.
    pub fn select(mut self, kind: Kind, fields: &[Field]) -> Self {
        self.selections.retain(|(other, _)| *other != kind);
        self.selections.push((kind, fields.to_vec()));
        self
    }

    /// Sets an attribute for as long as the session lasts.
    #[doc(alias = "cuptiActivitySetAttribute")]
    #[doc(alias = "cuptiActivitySetAttribute_v2")]
    pub fn attribute<T: AttributeValue>(mut self, attribute: Attribute<T>, value: T) -> Self {
        self.settings
            .retain(|(other, _)| other.id != attribute.0.id);
        self.settings.push((attribute.0, value.to_bits()));
        self
    }

    /// The bytes in a buffer, from 4 KiB to 1 GiB. A kernel takes about 220, and a call 40.
    pub fn buffer_size(mut self, bytes: usize) -> Self {
        self.buffer_size = bytes;
        self
    }

    /// The most buffers that the session allocates, which it does as they are needed.
    ///
    /// While all are in use, CUPTI gets spares of 64 KiB. Up to 256 of those wait for the consumer,
    /// or as many as CUPTI has held at once. The records of any more are counted as
    /// [discarded](super::Totals::discarded).
    pub fn buffers(mut self, count: usize) -> Self {
        self.buffers = count;
        self
    }

    /// How often CUPTI's thread hands over buffers, in place of its own choice of moments. It
    /// hands over only full ones, so for the latest records call [`flush`](super::Session::flush).
    #[doc(alias = "cuptiActivityFlushPeriod")]
    pub fn flush_period(mut self, period: Duration) -> Self {
        self.flush_period = Some(period);
        self
    }

    pub(super) fn check(&self, is_shared: bool) -> Result<()> {
        let selects = !self.selections.is_empty();
        let problem = if !(4 << 10..=1 << 30).contains(&self.buffer_size) {
            "an activity buffer must have from 4 KiB to 1 GiB"
        } else if self.buffers == 0 {
            "a session needs at least one buffer"
        } else if selects && !is_shared {
            "only a shared session can select fields; start it with `trace_shared`"
        } else if selects && !self.kinds.is_empty() {
            "a session selects the fields of every kind or none; replace `enable` with `select`"
        } else if let Some(problem) = self.selections.iter().find_map(fault_of) {
            problem
        } else {
            return Ok(());
        };
        Err(Error::BadArgument { problem })
    }
}

fn fault_of((kind, fields): &(Kind, Vec<Field>)) -> Option<&'static str> {
    let is_repeat = |(index, field)| fields[..index].contains(field);
    if fields.is_empty() {
        Some("a selection needs at least one field")
    } else if !fields.iter().all(|field| field.kinds.contains(kind)) {
        Some("a selected field belongs to another kind of record")
    } else {
        fields
            .iter()
            .enumerate()
            .any(is_repeat)
            .then_some("a field is selected twice")
    }
}
