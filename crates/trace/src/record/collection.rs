//! The thread that collects a trace, and waiting for it.

use std::fs::File;
use std::io::{PipeReader, PipeWriter};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use nvml::Nvml;

use super::Options;
use super::collect::Collector;
use super::descendants::Descendants;
use super::gauges::Gauges;
use super::output::Output;
use crate::file::note::Header;
use crate::file::{FORMAT, VERSION};
use crate::sync::Progress;
use crate::wire::Settings;
use crate::{Api, Summary};

/// For how long the end waits for NVML's last readings. Brief work can be over before it starts.
const LAST_READINGS: Duration = Duration::from_millis(1500);

/// For how long an interrupted trace waits for an output that takes nothing.
const STALL_TIMEOUT: Duration = Duration::from_secs(4);

/// All that the thread needs.
pub(super) struct Plan {
    pub(super) path: PathBuf,
    pub(super) file: File,
    pub(super) options: Options,
    pub(super) settings: Settings,
    /// When the program was started.
    pub(super) began: u64,
    /// Where agents are to come, or why none can.
    pub(super) listener: Result<UnixListener, String>,
    pub(super) descendants: Option<Descendants>,
}

/// A trace that is being collected. Dropping it tells the thread that the program has ended.
pub(super) struct Collection {
    path: PathBuf,
    stop: PipeWriter,
    written: Arc<Progress>,
    summary: Result<Receiver<Summary>, String>,
}

impl Collection {
    pub(super) fn start(plan: Plan, (stopped, stop): (PipeReader, PipeWriter)) -> Self {
        let (path, (sender, summary)) = (plan.path.clone(), mpsc::channel());
        let written = Arc::<Progress>::default();
        let theirs = written.clone();
        let thread = thread::Builder::new().name("nvkit-collect".into());
        let started = thread.spawn(move || _ = sender.send(plan.collect(stopped, theirs)));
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
        summary.unwrap_or_else(|why| Summary::of_failure(&self.path, why))
    }
}

impl Plan {
    fn collect(self, stopped: PipeReader, written: Arc<Progress>) -> Summary {
        let (options, window) = (self.options, &self.settings.window);
        let host = nix::unistd::gethostname().unwrap_or_default();
        let header = Header {
            format: FORMAT.into(),
            version: VERSION,
            host: host.to_string_lossy().into(),
            label: options.label,
            start: window.start,
            lacks_calls: self.settings.api == Api::None,
        };
        let mut output = Output::new(self.file, header, options.notify.clone(), written);
        let report = |why| output.failure(format!("nothing is traced: {why}"));
        let listener = self.listener.map_err(report).ok();
        let init = Box::new(|| options.nvml.map_or_else(Nvml::init, Ok));
        let mut gauges = Gauges::start(init, window.clone());

        let collector = Collector::new(&self.settings, self.began);
        let end = collector.run(
            listener,
            &stopped,
            self.descendants,
            &mut gauges,
            &mut output,
        );
        gauges.finish(LAST_READINGS, &mut output);
        if end.time < window.start {
            output.problem("the program ended before the window opened".into());
        }
        let summary = output.finish(&self.path, end.time);
        if end.is_of_window {
            let path = self.path.display();
            (options.notify)(&format!("the window has ended, and {path} is finished"));
        }
        summary
    }
}
