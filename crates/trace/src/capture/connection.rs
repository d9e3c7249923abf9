//! The recorder's end of an agent's socket, and agreeing on a version with it.

use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use nix::sys::socket::{MsgFlags, getsockopt, send, sockopt};
use nix::unistd::Pid;
use nvkit_agent::protocol::{Command, Frame, Greeting};

/// Far more than a greeting has.
const LONGEST_GREETING: usize = 4 << 10;

pub(super) struct Connection {
    pub(super) socket: UnixStream,
    pub(super) pid: Pid,
    /// What it has sent, and is not a whole frame yet.
    pub(super) unread: Vec<u8>,
    /// Whether it speaks our protocol, and has been given its first command.
    pub(super) is_greeted: bool,
}

/// How far a greeting has come.
#[derive(PartialEq)]
pub(super) enum Greeted {
    Yes,
    NotYet,
    /// The process ended as it connected.
    Never,
}

impl Connection {
    pub(super) fn new(socket: UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self {
            pid: Pid::from_raw(getsockopt(&socket, sockopt::PeerCredentials)?.pid()),
            socket,
            unread: Vec::new(),
            is_greeted: false,
        })
    }

    /// Answers the agent's greeting with ours and with `first`, if it has come.
    pub(super) fn greet(&mut self, first: &Command) -> Result<Greeted, String> {
        let room = LONGEST_GREETING - self.unread.len();
        let read = (&self.socket)
            .take(room as u64)
            .read_to_end(&mut self.unread);
        let mut rest = &*self.unread;
        let greeting = match Frame::split(&mut rest) {
            None if read.is_err_and(|it| it.kind() == ErrorKind::WouldBlock) => {
                return Ok(Greeted::NotYet);
            }
            None if rest.is_empty() => return Ok(Greeted::Never),
            frame => frame.and_then(Greeting::decode),
        };
        self.unread = rest.into();
        self.send(Frame::of(&[Greeting::own()]));
        let theirs = greeting.ok_or("its first message is not that of an agent of nvkit's");
        let theirs = theirs.map_err(|why| not_traced(self.pid, why))?;
        Greeting::agree(&theirs, &Greeting::own()).map_err(|why| not_traced(self.pid, why))?;
        self.tell(first);
        self.is_greeted = true;
        Ok(Greeted::Yes)
    }

    pub(super) fn tell(&self, command: &Command) {
        self.send(Frame::of(&[command]));
    }

    /// The few bytes always fit. If the agent has gone, reading finds that out.
    fn send(&self, mut frame: Frame) {
        let _ = send(
            self.socket.as_raw_fd(),
            frame.bytes(),
            MsgFlags::MSG_NOSIGNAL,
        );
    }
}

pub(super) fn not_traced(pid: Pid, why: impl std::fmt::Display) -> String {
    format!("process {pid} is not traced: {why}")
}
