//! Where a recorder's events go: to the file, to the summary and to the user.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use super::options::{Notify, OnEvent, Options};
use crate::event::{Event, Sink, Start};
use crate::perfetto::{Destination, Encoder};
use crate::{Analysis, Summary};

pub(super) struct Sinks {
    /// `None` once the file can take no more.
    file: Option<Encoder>,
    is_file_cut: bool,
    analysis: Analysis,
    notify: Notify,
    on_event: Option<OnEvent>,
}

impl Sinks {
    pub(super) fn start(to: Destination, start: Start, options: &Options) -> Self {
        let mut sinks = Self {
            file: None,
            is_file_cut: false,
            analysis: Analysis::with_overlays(),
            notify: options.notify.clone(),
            on_event: options.on_event.clone(),
        };
        let started = Encoder::start(to, &start).map(|it| sinks.file = Some(it));
        sinks.take(Event::Start(start));
        sinks.check(started);
        sinks
    }

    /// Takes an event that the user has been told of.
    pub(super) fn take_quietly(&mut self, event: Event) {
        self.analysis.add(&event);
        self.file.iter_mut().for_each(|file| file.add(&event));
        let panics = |each: &mut OnEvent| catch_unwind(AssertUnwindSafe(|| each(&event))).is_err();
        // A problem after the end would make the file look truncated.
        if self.on_event.take_if(panics).is_some() && event != Event::End {
            self.problem("the `on_event` function panicked, and is no longer called".into());
        }
    }

    /// Sends what there is to the disk.
    pub(super) fn flush(&mut self) {
        self.draw();
        match self.file.take_if(|file| file.has_failed()) {
            Some(file) => self.check(file.finish()),
            None => self.file.iter_mut().for_each(Encoder::flush),
        }
    }

    pub(super) fn finish(mut self, path: &Path, end: u64) -> Summary {
        self.analysis.close();
        self.draw();
        self.take(Event::Progress(end));
        self.take(Event::End);
        let written = self.file.take().map_or(Ok(()), Encoder::finish);
        self.check(written);
        if self.is_file_cut {
            self.analysis.add(&Event::Truncated);
        }
        self.analysis.finish(path)
    }

    fn draw(&mut self) {
        for overlay in self.analysis.take_overlays() {
            self.file.as_mut().and_then(|file| file.draw(overlay));
        }
    }

    /// If the file has failed, the others go on.
    fn check(&mut self, written: io::Result<()>) {
        if let Err(error) = written {
            self.is_file_cut = true;
            self.problem(format!(
                "cannot write the trace: {error}. The file lacks the rest of the run, which only \
                 the summary at its end covers"
            ));
        }
    }
}

impl Sink for Sinks {
    fn take(&mut self, event: Event) {
        event.notice().inspect(|text| (self.notify)(text));
        self.take_quietly(event);
    }
}

/// The summary of a trace that could not be collected.
pub(super) fn summary_of_failure(path: &Path, why: String) -> Summary {
    let mut summary = Analysis::default().finish(path);
    summary.traces[0].has_failed = true;
    summary.traces[0].problems.push(why);
    summary
}
