//! Sampling the threads that are away from CUDA.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use super::stacks::Stacks;
use super::threads::Thread;
use crate::os;
use crate::protocol::{Message, StackId};
use crate::timeline::Timeline;

const PERIOD: Duration = Duration::from_millis(1);

/// A thread that has called CUDA more recently than this is still launching.
const SHORTEST_ABSENCE: u64 = 50_000;

/// A long absence is sampled after this part of its length so far, up to the longest period.
const ABSENCE_DIVISOR: u64 = 16;
const LONGEST_PERIOD: u64 = 50_000_000;

/// It samples until it is dropped.
pub(crate) struct Sampler(Option<(Sender<()>, JoinHandle<()>)>);

/// What has been seen of one thread.
#[derive(Clone, Default)]
struct Absence {
    /// The start of the call before it.
    since: u64,
    due: u64,
    stack: Option<StackId>,
}

impl Sampler {
    pub(crate) fn start(stacks: Arc<Stacks>) -> io::Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let thread = os::spawn("nvkit-sampler", move || {
            let mut absences = Vec::new();
            while stopped.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                let threads = stacks.threads.all();
                absences.resize(threads.len(), Absence::default());
                for (absence, thread) in absences.iter_mut().zip(threads) {
                    absence.follow(thread, &stacks);
                }
            }
        })?;
        Ok(Self(Some((stop, thread))))
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            // A panic there has been printed.
            let _ = thread.join();
        }
    }
}

impl Absence {
    /// A stack is sent only if it differs from the last one of this absence.
    fn follow(&mut self, thread: &Thread, stacks: &Stacks) {
        let (since, time) = (thread.called.load(Relaxed), Timeline::get().now());
        if since != self.since {
            *self = Self {
                since,
                due: since.saturating_add(SHORTEST_ABSENCE),
                stack: None,
            };
        }
        if time < self.due || stacks.link.is_backed_up() {
            return;
        }
        self.due = time + (time.saturating_sub(since) / ABSENCE_DIVISOR).min(LONGEST_PERIOD);
        if let Some(stack) = stacks.copy(thread).and_then(|it| it.stack)
            && thread.called.load(Relaxed) == since
            && self.stack.replace(stack) != Some(stack)
        {
            stacks.link.queue(&Message::Sample {
                thread: thread.id.load(Relaxed),
                time,
                stack,
            });
        }
    }
}
