//! The system's ids of threads, and threads of ours that take none of the program's signals.

use std::io;
use std::thread::{self, JoinHandle};

use nix::errno::Errno;
use nix::sys::signal::{SigSet, SigmaskHow, kill};
use nix::unistd::{Pid, gettid};

pub(crate) fn thread_id() -> u32 {
    gettid().as_raw().cast_unsigned()
}

pub(crate) fn has_ended(thread: u32) -> bool {
    kill(Pid::from_raw(thread.cast_signed()), None) == Err(Errno::ESRCH)
}

pub(crate) fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    without_signals(|| thread::Builder::new().name(name.into()).spawn(run))
}

/// The threads that `run` starts inherit this.
pub(crate) fn without_signals<T>(run: impl FnOnce() -> T) -> T {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK);
    let result = run();
    let _ = mask.and_then(|mask| mask.thread_set_mask());
    result
}
