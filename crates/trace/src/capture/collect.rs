//! Listening to the agents, until the program and its descendants end, or the window does.

use std::io::{ErrorKind, PipeReader, Read};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::unistd::Pid;
use nvkit_agent::protocol::{Frame, Malformed, Message};
use nvkit_core::time::now;

use super::control::{Connection, Control};
use super::descendants::{Descendants, is_running};
use super::gpus::GpuReadings;
use super::process::Translator;
use super::sinks::Sinks;
use super::window::Window;
use crate::event::{Event, ProcessStart, Sink};

/// How often new agents, readings and descendants are looked for.
const LOOK_PERIOD: Duration = Duration::from_millis(50);

/// How often the file is brought up to date.
const WRITE_PERIOD: Duration = Duration::from_millis(250);

/// For how long after the window the work that was launched in it has to end.
const AFTER_WINDOW: u64 = 1_000_000_000;

/// For how long the end waits for the last records of processes that outlive it, while none come.
const LAST_RECORDS_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Collector {
    window: Window,
    has_calls: bool,
    agents: Vec<Peer>,
    /// How many processes have had a number.
    processes: u32,
    /// The processes that are cut, because the trace ends while they run.
    outliving: Vec<Pid>,
}

/// How collecting ended.
pub(super) struct End {
    pub(super) time: u64,
    /// Whether the window ended while the program ran.
    pub(super) is_of_window: bool,
}

/// Our end of one agent.
struct Peer {
    connection: Connection,
    process: Option<Translator>,
    /// Whether the process was exiting, once its last message has come.
    end: Option<bool>,
}

impl Collector {
    pub(super) fn new(window: Window, has_calls: bool) -> Self {
        Self {
            window,
            has_calls,
            agents: Vec::new(),
            processes: 0,
            outliving: Vec::new(),
        }
    }

    /// Passes on what arrives until `stop` is closed, and then while `descendants` are worth it.
    pub(super) fn run(
        mut self,
        mut control: Control,
        stop: &PipeReader,
        mut descendants: Option<Descendants>,
        gpus: &mut GpuReadings,
        sinks: &mut Sinks,
    ) -> End {
        let (mut written, mut is_stopped) = (Instant::now(), false);
        loop {
            let time = now();
            if time >= self.window.start {
                gpus.start();
            }
            if time >= self.window.end {
                gpus.stop();
            }
            let timeout = LOOK_PERIOD.min(self.window.next_edge(time).unwrap_or(LOOK_PERIOD));
            is_stopped |= self.wait(Some(stop).filter(|_| !is_stopped), timeout);
            self.admit(&control, sinks);
            self.read(sinks);
            gpus.drain(sinks);
            let waits = |it: &mut Descendants| it.is_worth_waiting(&self.running());
            if now().saturating_sub(AFTER_WINDOW) > self.window.end
                || (is_stopped && !descendants.as_mut().is_some_and(waits))
            {
                break;
            }
            if written.elapsed() >= WRITE_PERIOD {
                written = Instant::now();
                sinks.take(Event::Progress(self.window.now()));
                sinks.flush();
            }
        }
        control.close();
        // One may have come, and even ended, since the last look.
        self.admit(&control, sinks);
        gpus.stop();
        let time = self.window.now();
        let descendants = descendants.filter(|_| time < self.window.end);
        if descendants.is_some() {
            self.outliving = self.running();
        }
        self.hang_up(sinks);

        let untraced = descendants.iter().flat_map(Descendants::find);
        let mut untraced = untraced.filter(|(pid, _)| !self.outliving.contains(pid));
        if let Some((pid, _)) = untraced.next() {
            let others = match untraced.count() {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            sinks.problem(format!(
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
        let pids = self.agents.iter().map(|agent| agent.connection.pid);
        pids.filter(|&pid| is_running(pid)).collect()
    }

    /// Passes on the agents' last records.
    fn hang_up(&mut self, sink: &mut impl Sink) {
        for agent in &self.agents {
            let _ = agent.connection.socket.shutdown(Shutdown::Write);
        }
        let mut deadline = Instant::now() + LAST_RECORDS_TIMEOUT;
        while !self.agents.is_empty() {
            for Connection { socket, pid, .. } in self.agents.iter().map(|it| &it.connection) {
                if Instant::now() > deadline || !is_running(*pid) {
                    // What was sent can still be read.
                    let _ = socket.shutdown(Shutdown::Read);
                }
            }
            self.wait(None, Duration::from_millis(10));
            if self.read(sink) {
                deadline = Instant::now() + LAST_RECORDS_TIMEOUT;
            }
        }
    }

    /// Returns whether `stop` is closed.
    fn wait(&self, stop: Option<&PipeReader>, timeout: Duration) -> bool {
        let sockets = self.agents.iter().map(|it| it.connection.socket.as_fd());
        let all = stop.map(AsFd::as_fd).into_iter().chain(sockets);
        let mut all = Vec::from_iter(all.map(|socket| PollFd::new(socket, PollFlags::POLLIN)));
        // After a failure, the caller just looks again.
        let _ = ppoll(&mut all, Some(timeout.into()), None);
        stop.is_some() && all[0].any() == Some(true)
    }

    fn admit(&mut self, control: &Control, sink: &mut impl Sink) {
        for arrival in control.arrivals() {
            match arrival {
                Ok(connection) => self.agents.push(Peer {
                    connection,
                    process: None,
                    end: None,
                }),
                Err(why) => sink.failure(why),
            }
        }
    }

    /// Reads a share from each agent. Returns whether any had sent something.
    fn read<S: Sink>(&mut self, sink: &mut S) -> bool {
        const SHARE: u64 = 256 << 10;
        let mut has_read = false;
        self.agents.retain_mut(|agent| {
            let Connection {
                socket,
                unread,
                pid,
            } = &mut agent.connection;
            let (before, pid) = (unread.len(), *pid);
            let read = (&**socket).take(SHARE).read_to_end(unread);
            has_read |= unread.len() > before;
            let is_open = match read {
                Ok(count) => count as u64 == SHARE,
                Err(error) => error.kind() == ErrorKind::WouldBlock,
            };
            let translated = agent.translate(sink, |name, rank, sink: &mut S| {
                self.processes += 1;
                let (process, pid) = (self.processes, pid.as_raw().cast_unsigned());
                let start = ProcessStart {
                    process,
                    pid,
                    name: name.into(),
                    rank,
                };
                Translator::new(start, self.window, self.has_calls, sink)
            });
            if translated.is_err() {
                sink.failure(format!("process {pid} sent records that cannot be read"));
            } else if is_open && agent.end.is_none() {
                return true;
            } else if agent.process.is_none() {
                sink.failure(format!(
                    "process {pid} is not traced: it ended or gave up before nvkit answered"
                ));
            }
            if let Some(process) = agent.process.take() {
                let is_outliving = self.outliving.contains(&pid) && agent.end != Some(true);
                if is_outliving {
                    sink.problem(format!(
                        "{}: it was still running, and was cut; the rest of its work is missing",
                        process.title()
                    ));
                }
                process.finish(is_outliving || agent.end.is_none(), sink);
            }
            false
        });
        has_read
    }
}

impl Peer {
    /// Passes on the frames that are whole. `start` gets the process's name and rank.
    fn translate<S: Sink>(
        &mut self,
        sink: &mut S,
        mut start: impl FnMut(&str, Option<u32>, &mut S) -> Translator,
    ) -> Result<(), Malformed> {
        let unread = &mut self.connection.unread;
        let mut rest = &**unread;
        while let Some(mut frame) = Frame::split(&mut rest) {
            self.process.iter_mut().for_each(Translator::look_at_clock);
            while !frame.is_empty() {
                match (Frame::take(&mut frame)?, &mut self.process) {
                    (Message::End { is_exiting }, _) => self.end = Some(is_exiting),
                    (message, Some(process)) => process.add(message, sink),
                    (Message::Hello { name, rank }, None) => {
                        self.process = Some(start(name, rank, sink))
                    }
                    (_, None) => {}
                }
            }
        }
        unread.drain(..unread.len() - rest.len());
        Ok(())
    }
}
