//! Answering the agents of a program that we have started.
//!
//! That has a thread of its own. A process that starts CUDA waits for the answer, and must not wait
//! for a collector that is busy, or whose output is stalled.

use std::io::{self, ErrorKind, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::unistd::Pid;
use nvkit_agent::protocol::Command;
use parking_lot::Mutex;

use crate::capture::connection::{Connection, Greeted};

pub(super) enum Arrival {
    Started(Connection),
    /// It came between two windows.
    StandsBy(Pid),
    NotTraced(String),
}

pub(super) struct Listener {
    answer: Arc<Mutex<Command>>,
    arrivals: Receiver<Arrival>,
    /// Closing the pipe ends the thread.
    thread: Option<(PipeWriter, JoinHandle<()>)>,
}

struct Greeter {
    socket: Option<UnixListener>,
    answer: Arc<Mutex<Command>>,
    /// Those whose greetings are still to come.
    silent: Vec<Connection>,
    arrivals: Sender<Arrival>,
}

impl Listener {
    /// In place of the socket there may be the reason that no agent can come.
    pub(super) fn start(socket: Result<UnixListener, String>, answer: Command) -> Self {
        let ((sender, arrivals), answer) = (mpsc::channel(), Arc::new(Mutex::new(answer)));
        let thread = socket.and_then(|socket| {
            let greeter = Greeter {
                socket: Some(socket),
                answer: answer.clone(),
                silent: Vec::new(),
                arrivals: sender.clone(),
            };
            let start = |(ended, end)| {
                let thread = thread::Builder::new().name("nvkit-listen".into());
                Ok((end, thread.spawn(move || greeter.run(&ended))?))
            };
            (io::pipe().and_then(start)).map_err(|error| format!("cannot start a thread: {error}"))
        });
        let tell = |why| sender.send(Arrival::NotTraced(format!("nothing is traced: {why}")));
        Self {
            answer,
            arrivals,
            thread: thread.map_err(tell).ok(),
        }
    }

    /// Each agent that was given the old answer is among the arrivals when this returns.
    pub(super) fn set_answer(&self, answer: Command) {
        *self.answer.lock() = answer;
    }

    pub(super) fn arrivals(&self) -> impl Iterator<Item = Arrival> {
        self.arrivals.try_iter()
    }

    /// Takes no more agents.
    pub(super) fn close(&mut self) {
        if let Some((end, thread)) = self.thread.take() {
            drop(end);
            // A panic there has been printed.
            let _ = thread.join();
        }
    }
}

impl Greeter {
    fn run(mut self, ended: &PipeReader) {
        let mut has_ended = false;
        loop {
            if let Err(error) = self.accept() {
                self.socket = None;
                let why = format!("no more processes can be traced: {error}");
                let _ = self.arrivals.send(Arrival::NotTraced(why));
            }
            for connection in std::mem::take(&mut self.silent) {
                self.answer(connection);
            }
            // After one more look, for a process that has given up on us meanwhile.
            if has_ended {
                return;
            }
            let silent = self.silent.iter().map(|it| it.socket.as_fd());
            let all = [ended.as_fd()]
                .into_iter()
                .chain(self.socket.iter().map(AsFd::as_fd));
            let mut all = Vec::from_iter(
                all.chain(silent)
                    .map(|it| PollFd::new(it, PollFlags::POLLIN)),
            );
            // After a failure, it just looks again.
            let _ = ppoll(&mut all, None, None);
            has_ended = all[0].any() == Some(true);
        }
    }

    fn accept(&mut self) -> io::Result<()> {
        while let Some(socket) = &self.socket {
            match socket.accept() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                accepted => self.silent.push(Connection::new(accepted?.0)?),
            }
        }
        Ok(())
    }

    fn answer(&mut self, mut agent: Connection) {
        let answer = self.answer.lock();
        let _ = self.arrivals.send(match agent.greet(&answer) {
            Ok(Greeted::NotYet) => return self.silent.push(agent),
            Ok(Greeted::Never) => return,
            Ok(Greeted::Yes) if *answer == Command::StandBy => Arrival::StandsBy(agent.pid),
            Ok(Greeted::Yes) => Arrival::Started(agent),
            Err(why) => Arrival::NotTraced(why),
        });
    }
}
