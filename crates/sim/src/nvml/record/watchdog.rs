//! Giving up on a call that never returns.
//!
//! Such a call cannot be cancelled. So its thread is left behind, and the recording starts again
//! on another, without the GPU or the function that it was in.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fmt, thread};

use parking_lot::Mutex;

use crate::{Error, Result};

/// A healthy GPU answers in milliseconds. The time is counted in looks, so that it stands still
/// while this process is stopped.
const LOOK_PERIOD: Duration = Duration::from_millis(100);
const LOOKS: u32 = 50;

/// A call into the driver.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Question {
    /// The one GPU that it is about.
    pub(super) gpu: Option<u32>,
    pub(super) function: &'static str,
}

/// What a recording is doing, and what it must not try again.
#[derive(Default)]
pub(super) struct Progress {
    latest: Mutex<(u64, Question)>,
    pub(super) unanswered: Vec<Question>,
}

impl Progress {
    /// Call it before each call. Returns whether that is worth making.
    pub(super) fn begin(&self, gpu: Option<u32>, function: &'static str) -> bool {
        let latest = &mut *self.latest.lock();
        *latest = (latest.0 + 1, Question { gpu, function });
        !self.unanswered.iter().any(|it| match it.gpu {
            Some(_) => it.gpu == gpu,
            None => it.function == function,
        })
    }
}

/// Runs `record` until it gets through, and tells `notify` of each call that it did not.
pub(super) fn run<T: Send + 'static>(
    record: impl FnOnce(&Progress) -> Result<T> + Clone + Send + 'static,
    mut notify: impl FnMut(&str),
) -> Result<T> {
    let mut unanswered = Vec::new();
    loop {
        let question = match attempt(record.clone(), unanswered.clone())? {
            Ok(recorded) => return Ok(recorded),
            Err(question) => question,
        };
        // The recording cannot do without this one.
        if unanswered.contains(&question) {
            let function = question.function;
            return Err(Error::Hung { function });
        }
        notify(&question.to_string());
        unanswered.push(question);
    }
}

fn attempt<T: Send + 'static>(
    record: impl FnOnce(&Progress) -> Result<T> + Send + 'static,
    unanswered: Vec<Question>,
) -> Result<Result<T, Question>> {
    let progress = Arc::new(Progress {
        unanswered,
        ..Progress::default()
    });
    let ((sender, result), theirs) = (mpsc::channel(), progress.clone());
    let thread = thread::Builder::new().name("nvkit-capture".into());
    let thread = thread.spawn(move || _ = sender.send(record(&theirs)));
    let thread = thread.map_err(|cause| Error::Thread { cause })?;
    let (mut seen, mut looks) = (0, 0);
    loop {
        if let ended @ (Ok(_) | Err(RecvTimeoutError::Disconnected)) =
            result.recv_timeout(LOOK_PERIOD)
        {
            thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            return ended.expect("it sends unless it panics").map(Ok);
        }
        let (count, question) = *progress.latest.lock();
        looks = if count == seen { looks + 1 } else { 0 };
        seen = count;
        if looks == LOOKS {
            return Ok(Err(question));
        }
    }
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (function, seconds) = (self.function, (LOOKS * LOOK_PERIOD).as_secs());
        match self.gpu {
            Some(gpu) => write!(
                f,
                "GPU {gpu} gave no answer to {function} in {seconds} s, and is left out"
            ),
            None => write!(
                f,
                "{function} gave no answer in {seconds} s, and is left out"
            ),
        }
    }
}
