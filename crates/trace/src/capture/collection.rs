//! The thread that collects a trace, and waiting for it.

use std::fs::File;
use std::io::{PipeReader, PipeWriter};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use nvkit_core::time::Progress;

use super::collect::Collector;
use super::control::Control;
use super::descendants::Descendants;
use super::gpus::GpuReadings;
use super::options::{Api, Options};
use super::sinks::{Sinks, summary_of_failure};
use super::window::Window;
use crate::Summary;
use crate::event::{Sink, Start};

/// For how long an interrupted trace waits for an output that takes nothing.
const STALL_TIMEOUT: Duration = Duration::from_secs(4);

/// All that the thread needs.
pub(super) struct Plan {
    pub(super) path: PathBuf,
    pub(super) file: File,
    pub(super) options: Options,
    pub(super) window: Window,
    /// Where agents are to come, or why none can.
    pub(super) listener: Result<UnixListener, String>,
    pub(super) descendants: Option<Descendants>,
}

/// Closing the first tells the collector that the program has ended, and the second ends the thread
/// that talks to the agents. They are made early, while a lack of descriptors can still be an
/// error.
pub(super) type Pipes = [(PipeReader, PipeWriter); 2];

/// A trace that is being collected. Dropping it tells the thread that the program has ended.
pub(super) struct Collection {
    path: PathBuf,
    stop: PipeWriter,
    written: Arc<Progress>,
    summary: Result<Receiver<Summary>, String>,
}

impl Collection {
    pub(super) fn start(plan: Plan, [(stopped, stop), control]: Pipes) -> Self {
        let (path, (sender, summary)) = (plan.path.clone(), mpsc::channel());
        let written = Arc::<Progress>::default();
        let theirs = written.clone();
        let thread = thread::Builder::new().name("nvkit-collect".into());
        let started =
            thread.spawn(move || _ = sender.send(plan.collect(&stopped, control, theirs)));
        let started = started.map_err(|error| format!("cannot start a thread: {error}"));
        Self {
            path,
            stop,
            written,
            summary: started.map(|_| summary),
        }
    }

    /// Waits until the file is finished, or until it is clear after an interruption that it will
    /// not be. The thread is then left behind.
    pub(super) fn finish(self, mut is_interrupted: impl FnMut() -> bool) -> Summary {
        // Before the collector looks for processes to wait for.
        is_interrupted();
        drop(self.stop);
        let (mut steps, mut since) = (self.written.steps(), Instant::now());
        let summary = self.summary.and_then(|summary| {
            loop {
                match summary.recv_timeout(Duration::from_millis(20)) {
                    Ok(summary) => return Ok(summary),
                    Err(RecvTimeoutError::Disconnected) => {
                        return Err("the collector panicked".into());
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                }
                if !is_interrupted() || steps != self.written.steps() {
                    (steps, since) = (self.written.steps(), Instant::now());
                } else if since.elapsed() > STALL_TIMEOUT {
                    return Err("interrupted while the output was stalled".into());
                }
            }
        });
        summary.unwrap_or_else(|why| summary_of_failure(&self.path, why))
    }
}

impl Plan {
    fn collect(
        self,
        stopped: &PipeReader,
        control: (PipeReader, PipeWriter),
        written: Arc<Progress>,
    ) -> Summary {
        let Self {
            options, window, ..
        } = self;
        let control = Control::start(self.listener, options.api.calls(), window, control);
        let (host, has_calls) = (
            nix::unistd::gethostname().unwrap_or_default(),
            options.api != Api::None,
        );
        let start = Start {
            time: window.start,
            host: host.to_string_lossy().into(),
            label: Some(options.label.clone()).filter(|label| !label.is_empty()),
            has_calls,
        };
        let mut sinks = Sinks::start(self.file, start, &options, written);
        let mut gpus = GpuReadings::new(options.nvml);

        let collector = Collector::new(window, has_calls);
        let end = collector.run(control, stopped, self.descendants, &mut gpus, &mut sinks);
        gpus.finish(&mut sinks);
        if end.time < window.start {
            sinks.problem("the program ended before the window opened, within the delay".into());
        }
        let summary = sinks.finish(&self.path, end.time);
        if end.is_of_window {
            let path = self.path.display();
            (options.notify)(&format!("the window has ended, and {path} is finished"));
        }
        summary
    }
}
