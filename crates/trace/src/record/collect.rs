//! Listening to the agents, until the program and its descendants end, or the window does.

use std::io::{self, ErrorKind, PipeReader, Read};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::Pid;

use super::descendants::{Descendants, is_running};
use super::gauges::Gauges;
use super::output::Output;
use super::process::Process;
use crate::file::note::{self, Fact};
use crate::wire::{Frame, Message, Settings, now};

/// How often the file is brought up to date.
const WRITE_PERIOD: Duration = Duration::from_millis(250);

/// For how long after the window the work that was launched in it has to end.
const AFTER_WINDOW: u64 = 1_000_000_000;

/// For how long the end waits for the last records of processes that outlive it, while none come.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Collector<'a> {
    settings: &'a Settings,
    began: u64,
    agents: Vec<Agent>,
    greeted: u32,
    /// The processes that are cut, because the trace ends while they run.
    outliving: Vec<Pid>,
}

/// How collecting ended.
pub(super) struct End {
    pub(super) time: u64,
    /// Whether the window ended while the program ran.
    pub(super) is_of_window: bool,
}

struct Agent {
    socket: UnixStream,
    pid: Pid,
    /// The start of a frame.
    unread: Vec<u8>,
    process: Option<Process>,
    /// Whether the process was exiting, once its last message has come.
    end: Option<bool>,
}

impl<'a> Collector<'a> {
    pub(super) fn new(settings: &'a Settings, began: u64) -> Self {
        Self {
            settings,
            began,
            agents: Vec::new(),
            greeted: 0,
            outliving: Vec::new(),
        }
    }

    /// Draws what arrives until `stop` is closed, and then while `descendants` are worth it.
    pub(super) fn run(
        mut self,
        listener: Option<UnixListener>,
        stop: &PipeReader,
        mut descendants: Option<Descendants>,
        gauges: &mut Gauges,
        output: &mut Output,
    ) -> End {
        let (mut written, mut listener, mut is_stopped) = (Instant::now(), listener, false);
        loop {
            is_stopped |= self.wait(listener.as_ref(), Some(stop).filter(|_| !is_stopped), 50);
            if let Err(error) = listener.as_ref().map_or(Ok(()), |it| self.accept(it)) {
                output.failure(format!("no more processes can be traced: {error}"));
                listener = None;
            }
            self.read(output);
            gauges.draw(output);
            let waits = |it: &mut Descendants| it.is_worth_waiting(&self.running());
            if now().saturating_sub(AFTER_WINDOW) > self.settings.window.end
                || (is_stopped && !descendants.as_mut().is_some_and(waits))
            {
                break;
            }
            if written.elapsed() >= WRITE_PERIOD {
                written = Instant::now();
                output.note(0, Fact::Time(now().min(self.settings.window.end)));
                output.flush();
            }
        }
        // One may have come, and even ended, since the last look.
        let _ = listener.take().map(|listener| self.accept(&listener));
        gauges.stop();
        let time = now().min(self.settings.window.end);
        let descendants = descendants.filter(|_| time < self.settings.window.end);
        if descendants.is_some() {
            self.outliving = self.running();
        }
        self.hang_up(output);

        let untraced = descendants.iter().flat_map(Descendants::find);
        let mut untraced = untraced.filter(|(pid, _)| !self.outliving.contains(pid));
        if let Some((pid, _)) = untraced.next() {
            let others = match untraced.count() {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            output.problem(format!(
                "process {pid}{others} outlived the trace untraced; any later GPU work is missing"
            ));
        }
        End {
            time,
            is_of_window: !is_stopped,
        }
    }

    /// The processes that are being traced. A forked child keeps a dead parent's socket open.
    fn running(&self) -> Vec<Pid> {
        let pids = self.agents.iter().map(|agent| agent.pid);
        pids.filter(|&pid| is_running(pid)).collect()
    }

    /// Draws the agents' last records.
    fn hang_up(&mut self, output: &mut Output) {
        // An agent takes this as the sign to stop.
        self.agents
            .iter()
            .for_each(|agent| _ = agent.socket.shutdown(Shutdown::Write));
        let mut deadline = Instant::now() + PATIENCE;
        while !self.agents.is_empty() {
            // What was sent can still be read.
            let is_over = |agent: &&Agent| Instant::now() > deadline || !is_running(agent.pid);
            self.agents
                .iter()
                .filter(is_over)
                .for_each(|agent| _ = agent.socket.shutdown(Shutdown::Read));
            self.wait(None, None, 10);
            if self.read(output) {
                deadline = Instant::now() + PATIENCE;
            }
        }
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
                end: None,
            });
        }
    }

    /// Gives each agent a turn. Returns whether any had sent something.
    fn read(&mut self, output: &mut Output) -> bool {
        let mut has_read = false;
        self.agents.retain_mut(|agent| {
            const TURN: u64 = 256 << 10;
            let before = agent.unread.len();
            let read = (&agent.socket).take(TURN).read_to_end(&mut agent.unread);
            has_read |= agent.unread.len() > before;
            let is_open = read.map_or_else(
                |it| it.kind() == ErrorKind::WouldBlock,
                |it| it as u64 == TURN,
            );
            let is_legible = agent.draw(output, |process, output| {
                self.greeted += 1;
                Process::new(self.greeted, process, self.settings, self.began, output)
            });
            let goes_on = is_open && is_legible && agent.end.is_none();
            if let Some(process) = agent.process.take_if(|_| !goes_on) {
                let is_outliving = self.outliving.contains(&agent.pid) && agent.end != Some(true);
                if is_outliving {
                    output.problem(format!(
                        "{}: it was still running, and was cut; the rest of its work is missing",
                        process.title()
                    ));
                }
                process.finish(is_outliving || agent.end.is_none(), output);
            }
            goes_on
        });
        has_read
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
                    (Message::End { is_exiting }, _) => self.end = Some(is_exiting),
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
