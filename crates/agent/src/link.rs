//! The agent's end of the socket.

use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::socket::{MsgFlags, recv, send};
use nvkit_core::time::Progress;
use parking_lot::Mutex;

use crate::os::Descriptor;
use crate::protocol::{Command, Frame, Greeting, Message};

/// For how long an agent waits for a recorder that does not answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

/// The bytes that wait in the queue, from which the recorder is not keeping up.
const BACKED_UP: usize = 4 << 20;

/// The recorder has hung up or sent nonsense, or the program has closed our socket.
pub(crate) struct Closed;

/// An agent's connection to a recorder.
pub(crate) struct Link {
    socket: Descriptor<UnixStream>,
    /// Held while a frame is being sent. It has the memory that `queued` is swapped with.
    turn: Mutex<Frame>,
    /// What goes before the next frame.
    queued: Mutex<Frame>,
    /// The start of the next frame.
    unread: Mutex<Vec<u8>>,
    pub(crate) progress: Progress,
}

impl Link {
    pub(crate) fn new(socket: UnixStream) -> io::Result<Self> {
        Ok(Self {
            socket: Descriptor::new(socket)?,
            turn: Mutex::default(),
            queued: Mutex::default(),
            unread: Mutex::default(),
            progress: Progress::default(),
        })
    }

    pub(crate) fn greet(&self) {
        self.send(&mut Frame::of(&[Greeting::own()]));
    }

    /// Agrees on a version, and returns the recorder's first command.
    pub(crate) fn await_first_command(&self) -> Option<Command> {
        self.greet();
        // If there is no such version, the recorder knows that too, and tells the user.
        Greeting::agree(&Greeting::own(), &Greeting::decode(&self.await_frame()?)?).ok()?;
        commands(&self.await_frame()?).ok()?.into_iter().next()
    }

    pub(crate) fn send_all(&self, messages: &[Message<'_>]) {
        self.send(&mut Frame::of(messages));
    }

    /// It never waits for the recorder, which gets `message` before all that is sent later.
    pub(crate) fn queue(&self, message: &Message<'_>) {
        self.queued.lock().push(message);
    }

    pub(crate) fn is_backed_up(&self) -> bool {
        self.queued.lock().size() > BACKED_UP
    }

    /// Waits until the recorder has taken `frame`, and empties it. If the recorder has gone, there
    /// is nobody to tell.
    pub(crate) fn send(&self, frame: &mut Frame) {
        let queued = &mut *self.turn.lock();
        std::mem::swap(queued, &mut self.queued.lock());
        if queued.size() > 0 {
            self.write(queued);
        }
        self.write(frame);
    }

    fn write(&self, frame: &mut Frame) {
        let mut bytes = frame.bytes();
        while !bytes.is_empty()
            && let Some(socket) = self.socket.get()
        {
            // The flag keeps SIGPIPE from killing the program.
            match send(socket.as_raw_fd(), bytes, MsgFlags::MSG_NOSIGNAL) {
                Ok(sent) => {
                    bytes = &bytes[sent..];
                    self.progress.advance();
                }
                Err(Errno::EINTR) => {}
                Err(_) => break,
            }
        }
        frame.clear();
    }

    /// The next frame's commands, or none if it has not come within `timeout`.
    pub(crate) fn receive(&self, timeout: Duration) -> Result<Vec<Command>, Closed> {
        commands(&self.next_frame(timeout)?.unwrap_or_default())
    }

    /// Ends the conversation, also if a forked child has the socket open.
    pub(crate) fn close(&self) {
        let _ = self.socket.get().map(|it| it.shutdown(Shutdown::Both));
    }

    fn await_frame(&self) -> Option<Vec<u8>> {
        // In steps, so that the time in which the whole job is suspended does not count.
        const STEP: Duration = Duration::from_millis(100);
        let mut waited = Duration::ZERO;
        while waited < ANSWER_TIMEOUT {
            let start = Instant::now();
            if let Some(frame) = self.next_frame(STEP).ok()? {
                return Some(frame);
            }
            waited += start.elapsed().min(STEP);
        }
        None
    }

    fn next_frame(&self, timeout: Duration) -> Result<Option<Vec<u8>>, Closed> {
        let unread = &mut *self.unread.lock();
        if Frame::split(&mut &**unread).is_none() {
            let socket = self.socket.get().ok_or(Closed)?.as_fd();
            let _ = ppoll(
                &mut [PollFd::new(socket, PollFlags::POLLIN)],
                Some(timeout.into()),
                None,
            );
            let mut bytes = [0; 256];
            let read = |it: &UnixStream| recv(it.as_raw_fd(), &mut bytes, MsgFlags::MSG_DONTWAIT);
            match self.socket.get().map(read) {
                Some(Ok(count @ 1..)) => unread.extend(&bytes[..count]),
                Some(Err(Errno::EAGAIN | Errno::EINTR)) => {}
                _ => return Err(Closed),
            }
        }
        let mut rest = &**unread;
        let frame = Frame::split(&mut rest).map(Vec::from);
        unread.drain(..unread.len() - rest.len());
        Ok(frame)
    }
}

fn commands(mut frame: &[u8]) -> Result<Vec<Command>, Closed> {
    let next = || (!frame.is_empty()).then(|| Frame::take(&mut frame).or(Err(Closed)));
    std::iter::from_fn(next).collect()
}
