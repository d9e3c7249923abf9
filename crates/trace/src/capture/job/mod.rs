//! The processes to trace: those of a program that we start, of a running job, or our own.

mod descendants;
mod launched;
mod listener;
mod own;
mod running;

use std::os::unix::net::UnixStream;

use nix::unistd::Pid;
use nvkit_agent::protocol::Command;

pub(super) use self::descendants::Descendants;
pub(super) use self::launched::Launched;
pub(super) use self::own::Own;
pub(super) use self::running::Running;
pub use self::running::Target;
use super::connection::{Connection, not_traced};
use super::procfs;

/// An agent, or why a process is not traced.
pub(super) type Found = Result<Connection, String>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Launched,
    Running,
    Own,
}

pub(super) trait Job: Send {
    fn kind(&self) -> Kind;

    /// Call it before each window.
    fn begin_window(&mut self);

    /// The agents that have not been asked for this window yet.
    fn find_agents(&mut self) -> Vec<Found>;

    /// `is_stopped` says that the recorder's caller is done, as when its program has ended.
    fn has_ended(&mut self, is_stopped: bool) -> bool;

    /// What to tell a process that asks, as it starts CUDA.
    fn set_answer(&mut self, _: Command) {}

    /// The agents that have been given an answer which started them.
    fn take_started(&mut self) -> Vec<Found> {
        Vec::new()
    }

    /// Answers no more. It returns the processes that outlive the job: the traced, and the others.
    fn close(&mut self) -> [Vec<Pid>; 2] {
        Default::default()
    }
}

/// `None` if the process does not stand by.
fn connect(pid: Pid) -> Option<Found> {
    let path = procfs::standby_socket(pid).ok()??;
    match UnixStream::connect(path).and_then(Connection::new) {
        // A child has its parent's socket for a moment.
        Ok(connection) => (connection.pid == pid).then_some(Ok(connection)),
        Err(_) if !procfs::is_running(pid) => None,
        Err(error) => Some(Err(not_traced(
            pid,
            format!("its agent cannot be reached: {error}"),
        ))),
    }
}
