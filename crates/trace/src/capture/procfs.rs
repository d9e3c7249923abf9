//! What `/proc` says of other processes.

use std::ffi::OsStr;
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use nvkit_agent::protocol::STANDBY_SOCKET;

pub(super) fn processes() -> impl Iterator<Item = Pid> {
    numbered("/proc".into()).map(|it| Pid::from_raw(it.cast_signed()))
}

pub(super) fn threads(pid: Pid) -> impl Iterator<Item = u32> {
    numbered(format!("/proc/{pid}/task"))
}

fn numbered(folder: String) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|it| it.file_name().to_str()?.parse().ok())
}

/// The words of one line of a process's status, such as `Uid:`.
pub(super) fn status(process: impl Display, field: &str) -> Option<Vec<String>> {
    let status = fs::read(format!("/proc/{process}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let line = status.lines().find_map(|line| line.strip_prefix(field))?;
    Some(line.split_whitespace().map(Into::into).collect())
}

/// The path by which to reach its agent, if that stands by.
pub(super) fn standby_socket(pid: Pid) -> io::Result<Option<PathBuf>> {
    let name = format!("{STANDBY_SOCKET} (deleted)");
    let entries = fs::read_dir(format!("/proc/{pid}/fd"))?.flatten();
    for path in entries.map(|entry| entry.path()) {
        match fs::read_link(&path) {
            Ok(file) if file.ends_with(&name) => return Ok(Some(path)),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
            _ => {}
        }
    }
    Ok(None)
}

pub(super) fn stands_by(pid: Pid) -> bool {
    standby_socket(pid).is_ok_and(|socket| socket.is_some())
}

/// The value that an environment variable had at its start.
pub(super) fn variable(pid: Pid, name: &str) -> Option<PathBuf> {
    let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let mut entries = environment.split(|&byte| byte == 0);
    let value = entries.find_map(|it| it.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
    Some(Path::new(OsStr::from_bytes(value)).into())
}

/// The files that a process has loaded.
pub(super) struct Libraries(String);

impl Libraries {
    pub(super) fn of(pid: Pid) -> Self {
        let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
        Self(String::from_utf8_lossy(&maps).into())
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.contains(name)
    }

    /// Whether it is known not to have it.
    pub(super) fn lacks(&self, name: &str) -> bool {
        !self.0.is_empty() && !self.has(name)
    }
}

/// A zombie is not running.
pub(super) fn is_running(pid: Pid) -> bool {
    kill(pid, None) != Err(Errno::ESRCH) && Stat::of(pid).is_none_or(|stat| !stat.has_ended)
}

/// An id can be used again, so a process is known by this too.
pub(super) fn start_time(pid: Pid) -> Option<u64> {
    Stat::of(pid).map(|stat| stat.start)
}

/// Whether the process that had this id and this start time is running.
pub(super) fn is_still_running(pid: Pid, start: Option<u64>) -> bool {
    is_running(pid) && start_time(pid) == start
}

/// Some fields of `/proc/PID/stat`.
pub(super) struct Stat {
    pub(super) parent: Pid,
    has_ended: bool,
    /// A thread of the kernel has none, nor has a zombie.
    pub(super) has_memory: bool,
    pub(super) ticks: u64,
    pub(super) start: u64,
}

impl Stat {
    pub(super) fn of(pid: Pid) -> Option<Self> {
        let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The second field is a name in brackets, which can hold anything.
        let rest = str::from_utf8(line.rsplit(|&byte| byte == b')').next()?).ok()?;
        let fields = Vec::from_iter(rest.split_whitespace());
        let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
        Some(Self {
            parent: Pid::from_raw(number(4)? as i32),
            // With more threads, only its first has ended.
            has_ended: matches!(*fields.first()?, "Z" | "X") && number(20)? <= 1,
            has_memory: number(23)? > 0,
            ticks: number(14)? + number(15)?,
            start: number(22)?,
        })
    }
}
