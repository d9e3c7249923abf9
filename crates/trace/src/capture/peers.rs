//! The agents of one window: reading what they send, and telling them of its edges.

use std::io::{ErrorKind, PipeReader, Read};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::unistd::Pid;
use nvkit_agent::protocol::{Command, Frame, Malformed, Message};
use nvkit_core::time::now;

use super::connection::{Connection, Greeted, not_traced};
use super::job::Found;
use super::process::Translator;
use super::procfs::is_running;
use super::recording::Recording;
use super::window::until;
use crate::event::{ProcessStart, Sink};

/// For how long an agent has to greet us. It does so at once, unless its process is stopped.
const GREETING_TIMEOUT: Duration = Duration::from_secs(5);

/// For how long the end waits for the last records of processes that outlive it, while none come.
const LAST_RECORDS_TIMEOUT: Duration = Duration::from_secs(2);

/// What is read from one agent before the next has its turn.
const SHARE: u64 = 256 << 10;

/// An agent's frames are smaller, and another user's must not fill our memory.
const LARGEST_FRAME: usize = 512 << 20;

#[derive(Default)]
pub(super) struct Peers {
    all: Vec<Peer>,
    /// How many processes have had a number, and how many have become ready.
    numbered: u32,
    pub(super) ready: usize,
}

/// Our end of one agent.
struct Peer {
    connection: Connection,
    connected: Instant,
    process: Option<Translator>,
    is_ready: bool,
    is_refused: bool,
    is_in_trigger: bool,
    /// The window's end, once it has been told that the window is open.
    told_end: Option<u64>,
    /// Whether it is cut, because the trace ends while it runs.
    is_outliving: bool,
    /// Whether the process was exiting, once its last message has come.
    end: Option<bool>,
}

impl Peers {
    pub(super) fn admit(&mut self, found: Vec<Found>, sink: &mut impl Sink) {
        for found in found {
            match found {
                Ok(connection) => self.all.push(Peer {
                    connection,
                    connected: Instant::now(),
                    process: None,
                    is_ready: false,
                    is_refused: false,
                    is_in_trigger: false,
                    told_end: None,
                    is_outliving: false,
                    end: None,
                }),
                Err(why) => sink.failure(why),
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(super) fn are_ready(&self) -> bool {
        self.all.iter().all(|peer| peer.is_ready)
    }

    /// Returns whether `stop` is closed.
    pub(super) fn wait(&self, stop: Option<&PipeReader>, timeout: Duration) -> bool {
        let sockets = self.all.iter().map(|it| it.connection.socket.as_fd());
        let all = stop.map(AsFd::as_fd).into_iter().chain(sockets);
        let mut all = Vec::from_iter(all.map(|socket| PollFd::new(socket, PollFlags::POLLIN)));
        // After a failure, the caller just looks again.
        let _ = ppoll(&mut all, Some(timeout.into()), None);
        stop.is_some() && all[0].any() == Some(true)
    }

    /// Answers the greetings that have come.
    pub(super) fn greet(&mut self, first: &Command, sink: &mut impl Sink) {
        self.all.retain_mut(|peer| {
            if peer.connection.is_greeted {
                return true;
            }
            let why = match peer.connection.greet(first) {
                Ok(Greeted::NotYet) if peer.connected.elapsed() > GREETING_TIMEOUT => {
                    "it does not answer, as when it has been stopped"
                }
                Ok(Greeted::Yes | Greeted::NotYet) => return true,
                Ok(Greeted::Never) => "it ended or gave up before it answered",
                Err(why) => {
                    sink.failure(why);
                    return false;
                }
            };
            sink.failure(not_traced(peer.connection.pid, why));
            false
        });
    }

    /// Each stops by itself at `end`, whatever becomes of us.
    pub(super) fn tell_open_until(&mut self, end: u64) {
        for peer in self.all.iter_mut().filter(|it| it.connection.is_greeted) {
            let told = peer.told_end.replace(end);
            if told.is_none() && until(end) > Duration::ZERO {
                peer.connection.tell(&Command::Record);
            }
            if told.unwrap_or(u64::MAX) != end {
                peer.connection.tell(&Command::Stop(until(end)));
            }
        }
    }

    /// Has those that have died end, although a forked child keeps their sockets open.
    pub(super) fn end_the_dead(&self) {
        for Connection { socket, pid, .. } in self.all.iter().map(|it| &it.connection) {
            if !is_running(*pid) {
                // What was sent can still be read.
                let _ = socket.shutdown(Shutdown::Read);
            }
        }
    }

    /// Passes on the agents' last records. The `outliving` are said to be cut.
    pub(super) fn hang_up(&mut self, outliving: &[Pid], recording: &mut Recording<'_>) {
        self.all.retain(|peer| peer.connection.is_greeted);
        for peer in &mut self.all {
            peer.is_outliving = outliving.contains(&peer.connection.pid);
            let _ = peer.connection.socket.shutdown(Shutdown::Write);
        }
        let mut deadline = Instant::now() + LAST_RECORDS_TIMEOUT;
        while !self.all.is_empty() {
            self.end_the_dead();
            if Instant::now() > deadline {
                (self.all.iter()).for_each(|it| _ = it.connection.socket.shutdown(Shutdown::Read));
            }
            self.wait(None, Duration::from_millis(10));
            if self.read(recording) {
                deadline = Instant::now() + LAST_RECORDS_TIMEOUT;
            }
        }
    }

    /// Reads a share from each agent. Returns whether any had sent something.
    pub(super) fn read(&mut self, recording: &mut Recording<'_>) -> bool {
        let mut has_read = false;
        self.all.retain_mut(|peer| {
            let Connection {
                socket,
                unread,
                is_greeted: true,
                ..
            } = &mut peer.connection
            else {
                return true;
            };
            let before = unread.len();
            let is_open = match (&*socket).take(SHARE).read_to_end(unread) {
                Ok(count) => count as u64 == SHARE,
                Err(error) => error.kind() == ErrorKind::WouldBlock,
            };
            has_read |= unread.len() > before;
            let (is_too_large, was_ready) = (unread.len() > LARGEST_FRAME, peer.is_ready);
            let translated = peer.translate(&mut self.numbered, recording);
            self.ready += usize::from(peer.is_ready && !was_ready);
            if translated.is_err() || is_too_large {
                let pid = peer.connection.pid;
                recording.failure(format!("process {pid} sent records that cannot be read"));
            } else if is_open && peer.end.is_none() && !peer.is_refused {
                return true;
            } else if peer.process.is_none() && !peer.is_refused {
                let why = "it ended or gave up before nvkit answered";
                recording.failure(not_traced(peer.connection.pid, why));
            }
            peer.finish(recording);
            false
        });
        has_read
    }
}

impl Peer {
    /// Passes on the frames that are whole.
    fn translate(
        &mut self,
        numbered: &mut u32,
        recording: &mut Recording<'_>,
    ) -> Result<(), Malformed> {
        let Connection { unread, pid, .. } = &mut self.connection;
        let mut rest = &**unread;
        while let Some(mut frame) = Frame::split(&mut rest) {
            (self.process.iter_mut()).for_each(|it| it.begin_frame(recording.window));
            while !frame.is_empty() {
                match (Frame::take(&mut frame)?, &mut self.process) {
                    (Message::End { is_exiting }, _) => self.end = Some(is_exiting),
                    (Message::Ready, _) => self.is_ready = true,
                    (Message::Refused(why), _) => {
                        self.is_refused = true;
                        recording.failure(not_traced(*pid, why));
                    }
                    (Message::Triggered(time), _) if !self.is_in_trigger => {
                        self.is_in_trigger = true;
                        recording.start_trigger(time.min(now()));
                    }
                    (Message::TriggerEnded(time), _) if self.is_in_trigger => {
                        self.is_in_trigger = false;
                        recording.end_trigger(time.min(now()));
                    }
                    (message, Some(process)) => process.add(message, recording),
                    (Message::Hello { name, rank }, None) => {
                        *numbered += 1;
                        let (process, pid, name) =
                            (*numbered, pid.as_raw().cast_unsigned(), name.into());
                        let start = ProcessStart {
                            process,
                            pid,
                            name,
                            rank,
                        };
                        let (window, has_calls) = (recording.window, recording.has_calls());
                        self.process = Some(Translator::new(start, window, has_calls, recording));
                    }
                    (_, None) => {}
                }
            }
        }
        unread.drain(..unread.len() - rest.len());
        Ok(())
    }

    fn finish(&mut self, recording: &mut Recording<'_>) {
        let Some(mut process) = self.process.take() else {
            return;
        };
        let is_outliving = self.is_outliving && self.end != Some(true);
        if is_outliving {
            recording.problem(format!(
                "{}: it was still running, and was cut; the rest of its work is missing",
                process.title()
            ));
        }
        process.begin_frame(recording.window);
        process.finish(is_outliving || self.end.is_none(), recording);
        if self.is_in_trigger {
            recording.end_trigger(now());
        }
    }
}
