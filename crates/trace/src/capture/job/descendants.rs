//! The processes that outlive the program, and for how long to wait for them.
//!
//! One that is being traced is waited for to its end. Any other may be about to start CUDA, or may
//! be a daemon that never ends. So it has a moment, and longer while it is busy, as with imports.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::unistd::Pid;
use nvkit_agent::protocol::SOCKET_VARIABLE;

use crate::capture::options::Notify;
use crate::capture::procfs::{self, Stat};

const IDLE_TIMEOUT: Duration = Duration::from_secs(3);
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// The clock ticks of CPU time, of 10 ms each, that count as being busy.
const BUSY_TICKS: u64 = 5;

/// A shorter wait is not worth a line.
const SILENT_WAIT: Duration = Duration::from_millis(200);

pub(in crate::capture) struct Descendants {
    /// The entry of the environment that each has inherited, whoever its parent now is.
    mark: Vec<u8>,
    /// It is set to end the wait.
    give_up: Arc<AtomicBool>,
    /// It is taken when the user is told of the wait.
    notify: Option<Notify>,
    wait: Option<Wait>,
    /// Whether none was left at the last look, after which none can come.
    have_ended: bool,
}

struct Wait {
    began: Instant,
    last_traced: Instant,
    last_busy: Instant,
    ticks: u64,
}

impl Descendants {
    pub(in crate::capture) fn new(socket: &Path, give_up: Arc<AtomicBool>, notify: Notify) -> Self {
        Self {
            mark: [
                SOCKET_VARIABLE.as_bytes(),
                b"=",
                socket.as_os_str().as_bytes(),
            ]
            .concat(),
            give_up,
            notify: Some(notify),
            wait: None,
            have_ended: false,
        }
    }

    /// Call it again and again once the program has ended, with the live processes being traced.
    pub(in crate::capture) fn is_worth_waiting(&mut self, traced: &[Pid]) -> bool {
        if self.give_up.load(Relaxed) {
            return false;
        }
        let (now, untraced) = (Instant::now(), traced.is_empty().then(|| self.find()));
        let wait = self.wait.get_or_insert(Wait {
            began: now,
            last_traced: now,
            last_busy: now,
            ticks: 0,
        });
        let (pid, purpose) = match &untraced {
            None => {
                (wait.last_traced, wait.last_busy) = (now, now);
                (traced[0], "which is still being traced")
            }
            Some(untraced) => {
                self.have_ended = untraced.is_empty();
                let ticks = untraced.iter().map(|(_, ticks)| ticks).sum::<u64>();
                if ticks.abs_diff(wait.ticks) >= BUSY_TICKS {
                    (wait.last_busy, wait.ticks) = (now, ticks);
                }
                let has_time =
                    now - wait.last_busy < IDLE_TIMEOUT && now - wait.last_traced < BUSY_TIMEOUT;
                match untraced.first().filter(|_| has_time) {
                    Some(&(pid, _)) => (pid, "in case it starts CUDA"),
                    None => return false,
                }
            }
        };
        if let Some(notify) = self.notify.take_if(|_| now - wait.began >= SILENT_WAIT) {
            notify(&format!(
                "the program has ended; waiting for process {pid}, {purpose}. Ctrl-C finishes the \
                 file now"
            ));
        }
        true
    }

    /// Each that is running, with its ticks of CPU time.
    pub(in crate::capture) fn find(&self) -> Vec<(Pid, u64)> {
        if self.have_ended {
            return Vec::new();
        }
        let own_start = procfs::start_time(Pid::this()).unwrap_or(0);
        let mut found = Vec::new();
        // One that is in the middle of an `exec` has no environment, and one that has just ended
        // may have left a child that the listing missed.
        for _ in 0..3 {
            let mut is_sure = true;
            for pid in procfs::processes() {
                let stat = Stat::of(pid);
                is_sure &= stat.is_some();
                if let Some(stat) = stat.filter(|it| it.has_memory && it.start >= own_start)
                    && let Ok(environment) = fs::read(format!("/proc/{pid}/environ"))
                {
                    is_sure &= !environment.is_empty();
                    let mut entries = environment.split(|&byte| byte == 0);
                    found.extend(
                        entries
                            .any(|it| it == self.mark)
                            .then_some((pid, stat.ticks)),
                    );
                }
            }
            if is_sure || !found.is_empty() {
                break;
            }
            thread::sleep(Duration::from_millis(5));
        }
        found
    }
}
