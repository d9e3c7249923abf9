//! Threads that take none of the program's signals.

use std::io;
use std::thread::{self, JoinHandle};

use nix::sys::signal::{SigSet, SigmaskHow};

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
