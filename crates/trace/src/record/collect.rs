//! Listening to the agents, until the program or the window ends.

use std::io::{self, ErrorKind, PipeReader, Read};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::kill;
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::Pid;

use super::gauges::Gauges;
use super::output::Output;
use super::process::Process;
use crate::file::note::{self, Fact};
use crate::wire::{Frame, Message, Settings, now};

/// How often the file is brought up to date.
const WRITE_PERIOD: Duration = Duration::from_millis(250);

/// For how long after the window the work that was launched in it has to end.
const AFTER_WINDOW: u64 = 1_000_000_000;

/// For how long the end waits for processes that outlive it to send their last records.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Collector<'a> {
    settings: &'a Settings,
    began: u64,
    agents: Vec<Agent>,
    greeted: u32,
}

struct Agent {
    socket: UnixStream,
    pid: Pid,
    /// The start of a frame.
    unread: Vec<u8>,
    process: Option<Process>,
    has_ended: bool,
}

impl<'a> Collector<'a> {
    pub(super) fn new(settings: &'a Settings, began: u64) -> Self {
        Self {
            settings,
            began,
            agents: Vec::new(),
            greeted: 0,
        }
    }

    /// Draws what arrives until `stop` is closed. Returns whether it was, or the window ended.
    pub(super) fn run(
        mut self,
        listener: Option<UnixListener>,
        stop: &PipeReader,
        gauges: &mut Gauges,
        output: &mut Output,
    ) -> bool {
        let (mut written, mut listener) = (Instant::now(), listener);
        let is_stopped = loop {
            let is_stopped = self.wait(listener.as_ref(), Some(stop), 50);
            if let Err(error) = listener.as_ref().map_or(Ok(()), |it| self.accept(it)) {
                output.failure(format!("no more processes can be traced: {error}"));
                listener = None;
            }
            self.read(output);
            gauges.draw(output);
            if is_stopped || now().saturating_sub(AFTER_WINDOW) > self.settings.window.end {
                break is_stopped;
            }
            if written.elapsed() >= WRITE_PERIOD {
                written = Instant::now();
                output.note(0, Fact::Time(now().min(self.settings.window.end)));
                output.flush();
            }
        };
        drop(listener);
        gauges.stop();

        // An agent takes this as the sign to stop.
        self.agents
            .iter()
            .for_each(|agent| _ = agent.socket.shutdown(Shutdown::Write));
        let deadline = Instant::now() + PATIENCE;
        while !self.agents.is_empty() {
            // A forked child keeps a dead parent's socket open. What was sent can still be read.
            let is_over = |agent: &&Agent| {
                Instant::now() > deadline || kill(agent.pid, None) == Err(Errno::ESRCH)
            };
            self.agents
                .iter()
                .filter(is_over)
                .for_each(|agent| _ = agent.socket.shutdown(Shutdown::Read));
            self.wait(None, None, 10);
            self.read(output);
        }
        is_stopped
    }

    /// Returns whether `stop` is closed.
    fn wait(
        &self,
        listener: Option<&UnixListener>,
        stop: Option<&PipeReader>,
        milliseconds: u8,
    ) -> bool {
        let sockets = self.agents.iter().map(|agent| agent.socket.as_fd());
        let all = stop
            .map(AsFd::as_fd)
            .into_iter()
            .chain(listener.map(AsFd::as_fd))
            .chain(sockets);
        let mut all = Vec::from_iter(all.map(|socket| PollFd::new(socket, PollFlags::POLLIN)));
        // After a failure, the caller just looks again.
        let _ = poll(&mut all, milliseconds);
        stop.is_some() && all[0].any() == Some(true)
    }

    fn accept(&mut self, listener: &UnixListener) -> io::Result<()> {
        loop {
            let socket = match listener.accept() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                accepted => accepted?.0,
            };
            socket.set_nonblocking(true)?;
            let pid = Pid::from_raw(getsockopt(&socket, sockopt::PeerCredentials)?.pid());
            self.agents.push(Agent {
                socket,
                pid,
                unread: Vec::new(),
                process: None,
                has_ended: false,
            });
        }
    }

    /// Gives each agent a turn.
    fn read(&mut self, output: &mut Output) {
        self.agents.retain_mut(|agent| {
            const TURN: u64 = 256 << 10;
            let read = (&agent.socket).take(TURN).read_to_end(&mut agent.unread);
            let is_open = read.map_or_else(
                |it| it.kind() == ErrorKind::WouldBlock,
                |it| it as u64 == TURN,
            );
            let is_legible = agent.draw(output, |process, output| {
                self.greeted += 1;
                Process::new(self.greeted, process, self.settings, self.began, output)
            });
            let goes_on = is_open && is_legible && !agent.has_ended;
            if let Some(process) = agent.process.take_if(|_| !goes_on) {
                process.finish(!agent.has_ended, output);
            }
            goes_on
        });
    }
}

impl Agent {
    /// Draws the frames that are whole. Returns whether they made sense.
    fn draw(
        &mut self,
        output: &mut Output,
        mut greet: impl FnMut(note::Process, &mut Output) -> Process,
    ) -> bool {
        let mut rest = &*self.unread;
        while let Some(mut frame) = Frame::split(&mut rest) {
            self.process.iter_mut().for_each(Process::look_at_clock);
            while !frame.is_empty() {
                let Ok((message, more)) = postcard::take_from_bytes(frame) else {
                    output.failure(format!(
                        "process {} sent records that cannot be read",
                        self.pid
                    ));
                    return false;
                };
                frame = more;
                match (message, &mut self.process) {
                    (Message::End, _) => self.has_ended = true,
                    (message, Some(process)) => process.add(message, output),
                    (Message::Hello { name, rank }, None) => {
                        let pid = self.pid.as_raw().cast_unsigned();
                        self.process = Some(greet(
                            note::Process {
                                pid,
                                name: name.into(),
                                rank,
                            },
                            output,
                        ));
                    }
                    (_, None) => {}
                }
            }
        }
        self.unread.drain(..self.unread.len() - rest.len());
        true
    }
}
