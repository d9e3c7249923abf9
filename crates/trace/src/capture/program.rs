//! Running the program so that it gets each signal once, as it would with nobody in between.

use std::cell::Cell;
use std::fmt::Display;
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Child, Command, ExitStatus, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, mem, ptr, thread};

use nix::libc;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, kill, raise, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getpgid, getpgrp};

use super::procfs;

/// Those by which people and schedulers end a job, or ask something of it.
const PASSED_ON: [Signal; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];

/// Whether this process began with SIGPIPE ignored, as a systemd service does. Rust ignores it
/// before `main` whatever it was, and resets it in each child.
static BEGAN_IGNORING_SIGPIPE: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn look() {
        // SAFETY: zeros are a valid action, and the call only reads the current one into it.
        let action = unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(libc::SIGPIPE, ptr::null(), &mut action);
            action
        };
        BEGAN_IGNORING_SIGPIPE.store(action.sa_sigaction == libc::SIG_IGN, Relaxed);
    }
    look
};

/// Holds signals back from this thread, and those that it starts, until it is dropped.
pub(super) struct Signals {
    queue: SignalFd,
    old_mask: SigSet,
    /// Whether SIGCHLD was ignored, which would throw the program's exit status away.
    ignored_sigchld: bool,
    interruptions: Cell<usize>,
}

impl Signals {
    pub(super) fn hold() -> io::Result<Self> {
        // With SIGXFSZ held, a limit on the file's size is only a failed write.
        let held = SigSet::from_iter(PASSED_ON.into_iter().chain([SIGCHLD, SIGXFSZ]));
        let queue = SignalFd::with_flags(&held, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        let ignored_sigchld = is_in_set("self", "SigIgn:", SIGCHLD) == Some(true);
        if ignored_sigchld {
            // SAFETY: the default action runs no code.
            unsafe { signal(SIGCHLD, SigHandler::SigDfl) }?;
        }
        Ok(Self {
            queue,
            ignored_sigchld,
            interruptions: Cell::new(0),
            old_mask: held.thread_swap_mask(SigmaskHow::SIG_BLOCK)?,
        })
    }

    pub(super) fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let (mask, ignored_sigchld) = (self.old_mask, self.ignored_sigchld);
        let prepare = move || {
            ignore_if(BEGAN_IGNORING_SIGPIPE.load(Relaxed), SIGPIPE)?;
            Ok(restore(mask, ignored_sigchld)?)
        };
        // SAFETY: all of its calls are safe between fork and exec.
        unsafe { command.pre_exec(prepare) }.spawn()
    }

    pub(super) fn wait(
        &self,
        child: &mut Child,
        mut probe: Option<GroupSignalProbe>,
    ) -> io::Result<ExitStatus> {
        let pid = Pid::from_raw(child.id().cast_signed());
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            // The timeout is for a caller whose other threads take SIGCHLD.
            let _ = poll(
                &mut [PollFd::new(self.queue.as_fd(), PollFlags::POLLIN)],
                100_u8,
            );
            let mut received = self.take();
            if received.is_empty() {
                continue;
            }
            // A sender may need a moment to reach every process of the job.
            thread::sleep(Duration::from_millis(20));
            received.extend(self.take());
            let seen = mem::replace(&mut probe, GroupSignalProbe::start());
            let is_in_our_group = getpgid(Some(pid)) == Ok(getpgrp());
            for signal in PASSED_ON {
                let Some(&(_, code)) = received.iter().find(|it| it.0 == signal) else {
                    continue;
                };
                let went_to_all = seen
                    .as_ref()
                    .and_then(|it| it.has(signal))
                    .unwrap_or(code == libc::SI_KERNEL);
                if !(went_to_all && is_in_our_group) {
                    // It has not been waited for, so the id is still its own.
                    let _ = kill(pid, signal);
                }
            }
        }
    }

    /// How often a signal has asked for an end, while the program ran or since.
    pub(super) fn interruptions(&self) -> usize {
        self.take();
        self.interruptions.get()
    }

    /// The signals to pass on that have come, each with its `si_code`.
    fn take(&self) -> Vec<(Signal, i32)> {
        let all = std::iter::from_fn(|| self.queue.read_signal().ok()?);
        let known = all.filter_map(|it| {
            Some((
                Signal::try_from(it.ssi_signo.cast_signed()).ok()?,
                it.ssi_code,
            ))
        });
        let taken = Vec::from_iter(known.filter(|(signal, _)| PASSED_ON.contains(signal)));
        let interrupts = |&(signal, _): &(Signal, i32)| match signal {
            SIGINT | SIGQUIT | SIGTERM => true,
            // Under nohup it must change nothing.
            SIGHUP => is_in_set("self", "SigIgn:", SIGHUP) != Some(true),
            _ => false,
        };
        self.interruptions
            .update(|count| count + usize::from(taken.iter().any(interrupts)));
        taken
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        // Those were for the program, which has ended.
        self.take();
        let _ = restore(self.old_mask, self.ignored_sigchld);
    }
}

fn restore(mask: SigSet, ignored_sigchld: bool) -> nix::Result<()> {
    ignore_if(ignored_sigchld, SIGCHLD)?;
    mask.thread_set_mask()
}

fn ignore_if(was_ignored: bool, which: Signal) -> nix::Result<()> {
    if was_ignored {
        // SAFETY: ignoring runs no code.
        unsafe { signal(which, SigHandler::SigIgn) }?;
    }
    Ok(())
}

/// Whether one of the sets in a process's status has `signal`.
fn is_in_set(process: impl Display, set: &str, signal: Signal) -> Option<bool> {
    let bits = procfs::status(process, set)?.pop()?;
    Some(u64::from_str_radix(&bits, 16).ok()? >> (signal as u32 - 1) & 1 != 0)
}

/// An idle process beside the program, in which signals stay pending.
///
/// Nothing in a signal says whether it was sent to us alone, or to the whole group as Ctrl-C and
/// `killpg` do. And a second SIGINT would break into the program's handling of the first.
pub(super) struct GroupSignalProbe(Child);

impl GroupSignalProbe {
    /// Call it while the signals are held. It ends with us, when its input does.
    pub(super) fn start() -> Option<Self> {
        let mut cat = Command::new("/bin/cat");
        cat.stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        cat.spawn().ok().map(Self)
    }

    fn has(&self, signal: Signal) -> Option<bool> {
        is_in_set(self.0.id(), "ShdPnd:", signal)
    }
}

impl Drop for GroupSignalProbe {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Replaces this process with `command`, which gets the signal settings that it began with.
pub(super) fn exec(command: &mut Command) -> io::Error {
    let prepare = || Ok(ignore_if(BEGAN_IGNORING_SIGPIPE.load(Relaxed), SIGPIPE)?);
    // SAFETY: its one call is safe at any time.
    unsafe { command.pre_exec(prepare) }.exec()
}

/// Ends this process as the program ended: with its exit code, or by its signal.
///
/// A shell stops a loop at Ctrl-C only if the command died of it.
pub fn exit_like(status: ExitStatus) -> ! {
    if let Some(fatal) = status
        .signal()
        .and_then(|number| Signal::try_from(number).ok())
    {
        // Our core dump would replace the program's.
        let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
        // SAFETY: the default action runs no code.
        let _ = unsafe { signal(fatal, SigHandler::SigDfl) };
        let _ = SigSet::from(fatal)
            .thread_unblock()
            .and_then(|()| raise(fatal));
    }
    process::exit(
        status
            .code()
            .unwrap_or_else(|| 128 + status.signal().unwrap_or(0)),
    )
}
