//! Being asked to stop.

use std::io;

/// Has a thread call `stop` at the first SIGINT or SIGTERM. Call it before any other thread starts,
/// so that none of them takes the signal.
#[cfg(unix)]
pub(crate) fn on_stop(stop: impl FnOnce() + Send + 'static) -> io::Result<()> {
    use nix::sys::signal::{SigSet, Signal};
    let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]);
    signals.thread_block()?;
    let thread = std::thread::Builder::new().name("signals".into());
    let started = thread.spawn(move || signals.wait().map(|_| stop()));
    started
        .map(drop)
        .inspect_err(|_| _ = signals.thread_unblock())
}

/// The same at the first Ctrl-C.
#[cfg(windows)]
pub(crate) fn on_stop(stop: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let mut stop = Some(stop);
    ctrlc::set_handler(move || _ = stop.take().map(|stop| stop())).map_err(io::Error::other)
}
