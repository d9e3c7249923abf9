//! Writing results.

use std::io::{self, Write};
use std::time::Duration;

use crate::render::terminal::escape_lines;

/// Writes to standard output. A reader that has gone is no failure.
pub(crate) fn print(text: &str) -> Result<(), String> {
    write(&mut io::stdout(), text).map(drop)
}

/// Returns whether anyone still reads.
pub(crate) fn write(out: &mut dyn Write, text: &str) -> Result<bool, String> {
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(format!("cannot write the output: {error}")),
    }
}

/// Sleeps, unless the reader of standard output goes: a loop may have nothing to write for long.
pub(crate) fn is_read_after(time: Duration) -> bool {
    #[cfg(target_os = "linux")]
    {
        use std::os::fd::AsFd;

        use nix::poll::{PollFd, PollFlags, ppoll};
        let stdout = io::stdout();
        // A pipe's end is reported without being asked for.
        let watched = &mut [PollFd::new(stdout.as_fd(), PollFlags::empty())];
        if let Ok(events) = ppoll(watched, Some(time.into()), None) {
            return events == 0;
        }
    }
    std::thread::sleep(time);
    true
}

/// Writes a message of ours to standard error.
pub(crate) fn notice(text: &str) {
    print_aside(&format!("nvkit: {}\n", escape_lines(text)));
}

/// Writes to standard error, of whose failure there is nowhere left to tell.
pub(crate) fn print_aside(text: &str) {
    if cfg!(test) {
        // The test harness captures only this.
        return eprint!("{text}");
    }
    let _ = io::stderr().write_all(text.as_bytes());
}
