//! Greeting agents, and telling them when to start and to stop.
//!
//! That has a thread of its own. A program that starts CUDA waits for the answer, and must not wait
//! for a collector that is busy, or whose output is stalled.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::socket::{MsgFlags, getsockopt, send, sockopt};
use nix::unistd::Pid;
use nvkit_agent::protocol::{Calls, Command, Frame, Greeting};
use nvkit_core::time::now;

use super::window::Window;

/// Far more than a greeting has.
const LONGEST_GREETING: usize = 4 << 10;

/// An agent that speaks our protocol, and has been given its first commands.
pub(super) struct Connection {
    pub(super) socket: Arc<UnixStream>,
    pub(super) pid: Pid,
    /// What it has sent, and is not a whole frame yet.
    pub(super) unread: Vec<u8>,
}

/// A new connection, or why a process is not traced.
type Arrival = Result<Connection, String>;

pub(super) struct Control {
    arrivals: Receiver<Arrival>,
    /// Closing the pipe ends the thread.
    thread: Option<(PipeWriter, JoinHandle<()>)>,
}

struct Controller {
    listener: Option<UnixListener>,
    calls: Calls,
    is_capturing: bool,
    /// Those whose greetings are still to come.
    silent: Vec<Connection>,
    agents: Vec<Weak<UnixStream>>,
    arrivals: Sender<Arrival>,
}

impl Control {
    /// In place of the listener there may be the reason that no agent can come.
    pub(super) fn start(
        listener: Result<UnixListener, String>,
        calls: Calls,
        window: Window,
        (ended, end): (PipeReader, PipeWriter),
    ) -> Self {
        let (sender, arrivals) = mpsc::channel();
        let thread = listener.and_then(|listener| {
            let controller = Controller {
                listener: Some(listener),
                calls,
                is_capturing: false,
                silent: Vec::new(),
                agents: Vec::new(),
                arrivals: sender.clone(),
            };
            let thread = thread::Builder::new().name("nvkit-control".into());
            let thread = thread.spawn(move || controller.run(window, &ended));
            thread.map_err(|error| format!("cannot start a thread: {error}"))
        });
        let thread = thread.map_err(|why| sender.send(Err(format!("nothing is traced: {why}"))));
        Self {
            arrivals,
            thread: thread.ok().map(|thread| (end, thread)),
        }
    }

    pub(super) fn arrivals(&self) -> impl Iterator<Item = Arrival> {
        self.arrivals.try_iter()
    }

    /// Takes no more agents, and sends no more commands.
    pub(super) fn close(&mut self) {
        if let Some((end, thread)) = self.thread.take() {
            drop(end);
            // A panic there has been printed.
            let _ = thread.join();
        }
    }
}

impl Controller {
    fn run(mut self, window: Window, ended: &PipeReader) {
        let mut has_ended = false;
        loop {
            let time = now();
            self.switch(window.contains(time));
            if let Err(error) = self.accept() {
                self.listener = None;
                let _ = self
                    .arrivals
                    .send(Err(format!("no more processes can be traced: {error}")));
            }
            for connection in std::mem::take(&mut self.silent) {
                self.answer(connection);
            }
            // After one more look, for a process that has given up on us meanwhile.
            if has_ended {
                return;
            }
            let sockets = self.silent.iter().map(|it| it.socket.as_fd());
            let listener = self.listener.iter().map(AsFd::as_fd);
            let all = [ended.as_fd()].into_iter().chain(listener).chain(sockets);
            let mut all = Vec::from_iter(all.map(|it| PollFd::new(it, PollFlags::POLLIN)));
            // After a failure, it just looks again.
            let _ = ppoll(&mut all, window.next_edge(time).map(Into::into), None);
            has_ended = all[0].any() == Some(true);
        }
    }

    /// Starts or stops the capture, in every agent and in those to come.
    fn switch(&mut self, is_capturing: bool) {
        if std::mem::replace(&mut self.is_capturing, is_capturing) != is_capturing {
            let command = if is_capturing {
                Command::Start
            } else {
                Command::Stop
            };
            let sockets = self.agents.iter().filter_map(Weak::upgrade);
            sockets.for_each(|socket| tell(&socket, Frame::of(&[command])));
        }
    }

    fn accept(&mut self) -> io::Result<()> {
        while let Some(listener) = &self.listener {
            let socket = match listener.accept() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                accepted => accepted?.0,
            };
            socket.set_nonblocking(true)?;
            self.silent.push(Connection {
                pid: Pid::from_raw(getsockopt(&socket, sockopt::PeerCredentials)?.pid()),
                socket: socket.into(),
                unread: Vec::new(),
            });
        }
        Ok(())
    }

    /// Answers an agent's greeting, or goes on waiting for it.
    fn answer(&mut self, mut agent: Connection) {
        let room = LONGEST_GREETING - agent.unread.len();
        let read = (&*agent.socket)
            .take(room as u64)
            .read_to_end(&mut agent.unread);
        let mut rest = &*agent.unread;
        let greeting = match Frame::split(&mut rest) {
            None if read.is_err_and(|it| it.kind() == ErrorKind::WouldBlock) => {
                return self.silent.push(agent);
            }
            // It has ended as it connected.
            None if rest.is_empty() => return,
            frame => frame.and_then(Greeting::decode),
        };
        agent.unread = rest.into();
        let own = Greeting::own();
        tell(&agent.socket, Frame::of(std::slice::from_ref(&own)));
        let agreed = match greeting {
            Some(theirs) => Greeting::agree(&theirs, &own).map_err(|it| it.to_string()),
            None => Err("its first message is not that of an agent of nvkit's".into()),
        };
        let pid = agent.pid;
        let arrival = agreed.map(|_version| {
            let start = self.is_capturing.then_some(Command::Start);
            let commands = Vec::from_iter([Command::Prepare(self.calls)].into_iter().chain(start));
            tell(&agent.socket, Frame::of(&commands));
            self.agents.retain(|it| it.strong_count() > 0);
            self.agents.push(Arc::downgrade(&agent.socket));
            agent
        });
        let _ = (self.arrivals)
            .send(arrival.map_err(|why| format!("process {pid} is not traced: {why}")));
    }
}

/// The few bytes always fit. If the agent has gone, the collector finds that out.
fn tell(socket: &UnixStream, mut frame: Frame) {
    let _ = send(socket.as_raw_fd(), frame.bytes(), MsgFlags::MSG_NOSIGNAL);
}
