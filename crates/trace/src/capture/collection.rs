//! The thread that collects a trace, and waiting for it.

use std::io::PipeWriter;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use nvkit_core::time::Progress;

use super::series::Series;
use super::sinks::summary_of_failure;
use crate::Summary;

/// For how long an interrupted trace waits for an output that takes nothing.
const STALL_TIMEOUT: Duration = Duration::from_secs(4);

/// A trace that is being collected. Dropping it tells the thread that the caller is done.
pub(super) struct Collection {
    path: PathBuf,
    stop: Option<PipeWriter>,
    give_up: Arc<AtomicBool>,
    written: Arc<Progress>,
    outcome: Result<Receiver<Result<Summary, String>>, String>,
}

/// What the caller wants of the thread.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Wish {
    GoOn,
    Stop,
    GiveUp,
}

impl Collection {
    /// `stop` is the other end of the series' pipe.
    pub(super) fn start(series: Series, stop: PipeWriter) -> Self {
        let (path, written) = (
            series.output.path.clone(),
            series.output.destination.progress.clone(),
        );
        let (give_up, (sender, outcome)) = (series.control.give_up.clone(), mpsc::channel());
        let thread = thread::Builder::new().name("nvkit-collect".into());
        let started = thread.spawn(move || _ = sender.send(series.run()));
        let started = started.map_err(|error| format!("cannot start a thread: {error}"));
        Self {
            path,
            stop: Some(stop),
            give_up,
            written,
            outcome: started.map(|_| outcome),
        }
    }

    /// Waits until the file is finished, or until it is clear after giving up that it will not be.
    /// The thread is then left behind. It fails as [`Series::run`] does.
    pub(super) fn finish(mut self, mut wish: impl FnMut() -> Wish) -> Result<Summary, String> {
        let (mut steps, mut since) = (self.written.steps(), Instant::now());
        let failure = loop {
            let wish = wish();
            // Before the collector looks for processes to wait for.
            self.give_up.fetch_or(wish == Wish::GiveUp, Relaxed);
            self.stop.take_if(|_| wish >= Wish::Stop);
            match self
                .outcome
                .as_ref()
                .map(|it| it.recv_timeout(Duration::from_millis(20)))
            {
                Ok(Ok(outcome)) => return outcome,
                Ok(Err(RecvTimeoutError::Timeout)) => {}
                Ok(Err(RecvTimeoutError::Disconnected)) => break "the collector panicked",
                Err(why) => break why,
            }
            if wish != Wish::GiveUp || steps != self.written.steps() {
                (steps, since) = (self.written.steps(), Instant::now());
            } else if since.elapsed() > STALL_TIMEOUT {
                break "interrupted while the output was stalled";
            }
        };
        Ok(summary_of_failure(&self.path, failure.into()))
    }
}
