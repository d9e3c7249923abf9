//! Whether the program may have a stream capture open, which the driver cannot be asked.
//!
//! Each capture makes a graph, and the driver numbers graphs from 1. So one of our own tells how
//! many the program has made. A capture of our own would tell too, but the program's waits for its
//! context would fail while that is open.

use std::ffi::{CString, c_char, c_uint, c_void};
use std::io::{self, Read, Write};
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::driver::{Driver, cuda};
use crate::Error;

/// A program that has made no graph for this long, and has launched one meanwhile, is past its
/// captures.
const QUIET_TIME: Duration = Duration::from_secs(10);

static HISTORY: Mutex<History> = Mutex::new(History::NEW);

struct History {
    /// The number of our last graph.
    last: u64,
    /// When the program's latest graph was noticed, and whether it has launched any since.
    latest: Option<(Instant, bool)>,
}

/// The current context must be one of the program's.
pub(crate) fn may_be_capturing(driver: &Driver) -> bool {
    let history = &mut *HISTORY.lock();
    next_number(driver).is_none_or(|number| history.may_be_capturing(number, Instant::now()))
}

/// The program has launched a graph, at some time after `time`.
pub(crate) fn note_launch_after(time: Instant) {
    HISTORY.lock().note_launch_after(time);
}

impl History {
    const NEW: Self = Self {
        last: 0,
        latest: None,
    };

    fn may_be_capturing(&mut self, own_number: u64, now: Instant) -> bool {
        if std::mem::replace(&mut self.last, own_number).checked_add(1) != Some(own_number) {
            self.latest = Some((now, false));
        }
        (self.latest).is_some_and(|(since, has_launched)| !has_launched || now - since < QUIET_TIME)
    }

    fn note_launch_after(&mut self, time: Instant) {
        if let Some((since, has_launched)) = &mut self.latest {
            *has_launched |= *since <= time;
        }
    }
}

/// Before CUDA 13.1, a graph's number is shown only in its drawing.
fn next_number(driver: &Driver) -> Option<u64> {
    type Handle = *mut c_void;
    let (mut reader, mut writer) = io::pipe().ok()?;
    let (library, path, mut graph) = (&driver.library, path_of(&writer)?, null_mut());
    // SAFETY: the first writes one handle, the path is a C string, and the graph is ours.
    unsafe {
        cuda!(library, cuGraphCreate(&mut graph => *mut Handle, 0 => c_uint)).ok()?;
        let _ = cuda!(library, cuGraphDebugDotPrint(
            graph => Handle, path.as_ptr() => *const c_char, 0 => c_uint
        ));
        let _ = cuda!(library, cuGraphDestroy(graph => Handle));
    }
    // So that the read returns, even if a forked child has the pipe open.
    writer.write_all(b"\n").ok()?;
    let mut drawing = [0; 256];
    let length = reader.read(&mut drawing).ok()?;
    let (_, rest) = str::from_utf8(&drawing[..length])
        .ok()?
        .split_once("graph_")?;
    rest.split(|it: char| !it.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

#[cfg(target_os = "linux")]
fn path_of(pipe: &impl std::os::fd::AsRawFd) -> Option<CString> {
    CString::new(format!("/proc/self/fd/{}", pipe.as_raw_fd())).ok()
}

#[cfg(not(target_os = "linux"))]
fn path_of<T>(_: &T) -> Option<CString> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_past_its_captures_once_it_has_only_launched_graphs_for_a_while() {
        let (mut history, start) = (History::NEW, Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        assert!(!history.may_be_capturing(1, at(0)) && !history.may_be_capturing(2, at(1)));
        assert!(history.may_be_capturing(4, at(2)));
        // That launch may have come before the capture began.
        history.note_launch_after(at(1));
        assert!(history.may_be_capturing(5, at(60)));
        history.note_launch_after(at(60));
        assert!(!history.may_be_capturing(6, at(61)));

        assert!(history.may_be_capturing(9, at(62)));
        history.note_launch_after(at(62));
        assert!(history.may_be_capturing(10, at(63)) && !history.may_be_capturing(11, at(72)));
    }
}
