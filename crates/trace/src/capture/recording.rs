//! One window's trace, which is begun only when the window opens.

use std::path::PathBuf;

use nvkit_core::output_file::OutputFile;

use super::options::{Api, Options};
use super::sinks::Sinks;
use super::window::Window;
use crate::Summary;
use crate::event::{Event, Sink, Source, Start};
use crate::perfetto::Destination;

/// The file that the windows go to.
pub(super) struct Output {
    pub(super) path: PathBuf,
    pub(super) destination: Destination,
    /// Until this is kept, a failure leaves the path as it was.
    pub(super) unkept: Option<OutputFile>,
}

pub(super) struct Recording<'a> {
    pub(super) window: Window,
    has_counters: bool,
    options: &'a Options,
    output: &'a mut Output,
    /// Its place among several, from 1.
    number: Option<u32>,
    sinks: Option<Sinks>,
    /// The events from before it opened, and how many of them the user has been told of.
    early: Vec<Event>,
    told: usize,
    /// The processes in which the trigger has come and has not ended, and its latest end.
    triggered: usize,
    trigger_end: u64,
}

impl Output {
    pub(super) fn keep(&mut self, options: &Options) {
        if let Some(backup) = self.unkept.take().and_then(OutputFile::keep) {
            (options.notify)(&format!(
                "the earlier trace is kept as {}",
                backup.display()
            ));
        }
    }

    /// It is zero for a pipe or a device.
    pub(super) fn size(&self) -> u64 {
        (self.destination.file)
            .metadata()
            .as_ref()
            .map_or(0, std::fs::Metadata::len)
    }
}

impl<'a> Recording<'a> {
    pub(super) fn new(
        window: Window,
        number: Option<u32>,
        has_counters: bool,
        options: &'a Options,
        output: &'a mut Output,
    ) -> Self {
        Self {
            window,
            has_counters,
            options,
            output,
            number,
            sinks: None,
            early: Vec::new(),
            told: 0,
            triggered: 0,
            trigger_end: 0,
        }
    }

    pub(super) fn has_calls(&self) -> bool {
        self.options.api != Api::None
    }

    pub(super) fn is_open(&self) -> bool {
        self.sinks.is_some()
    }

    /// Whether the file has no more room for one of several windows.
    pub(super) fn is_full(&self) -> bool {
        self.number.is_some() && self.output.size() >= self.options.max_size
    }

    /// Does nothing after the first time.
    pub(super) fn open(&mut self, time: u64) {
        if self.is_open() {
            return;
        }
        self.window.open(time, self.options.duration);
        self.output.keep(self.options);
        self.tell_problems();
        let start = Start {
            time,
            source: Source::Nvkit,
            call_cost: Start::OWN_CALL_COST,
            host: nix::unistd::gethostname()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            label: Some(self.options.label.clone()).filter(|label| !label.is_empty()),
            has_calls: self.has_calls(),
            has_counters: self.has_counters,
            is_mid_run: self.window.is_mid_run,
            window: self.number,
        };
        let sinks = Sinks::start(self.output.destination.clone(), start, self.options);
        let sinks = self.sinks.insert(sinks);
        self.early
            .drain(..)
            .for_each(|event| sinks.take_quietly(event));
    }

    pub(super) fn start_trigger(&mut self, time: u64) {
        self.triggered += 1;
        self.open(time);
    }

    pub(super) fn end_trigger(&mut self, time: u64) {
        (self.triggered, self.trigger_end) = (self.triggered - 1, self.trigger_end.max(time));
        if self.triggered == 0 {
            self.window.close(self.trigger_end);
        }
    }

    /// Tells the user of those that have come before the window has opened.
    pub(super) fn tell_problems(&mut self) {
        for text in self.untold_problems() {
            (self.options.notify)(&text);
        }
    }

    pub(super) fn untold_problems(&mut self) -> Vec<String> {
        let untold = self
            .early
            .iter()
            .skip(std::mem::replace(&mut self.told, self.early.len()));
        untold
            .filter_map(|event| event.notice().map(String::from))
            .collect()
    }

    /// Brings the file up to date.
    pub(super) fn flush(&mut self) {
        if let Some(sinks) = &mut self.sinks {
            sinks.take(Event::Progress(self.window.now()));
            sinks.flush();
        }
    }

    /// `None` if the window has not opened.
    pub(super) fn finish(self, end: u64) -> Option<Summary> {
        Some(self.sinks?.finish(&self.output.path, end))
    }
}

impl Sink for Recording<'_> {
    fn take(&mut self, event: Event) {
        match &mut self.sinks {
            Some(sinks) => sinks.take(event),
            None => self.early.push(event),
        }
    }
}
