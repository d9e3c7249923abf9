//! The agent's end of the socket.

use std::io;
use std::mem::ManuallyDrop;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::socket::{MsgFlags, recv, send};
use nix::sys::stat::fstat;
use nvkit_core::time::Progress;
use parking_lot::Mutex;

use crate::protocol::{Command, Frame, Greeting, Message};

/// For how long a program that starts CUDA waits for a recorder that does not answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

/// The recorder has hung up or sent nonsense, or the program has closed our socket.
pub(crate) struct Closed;

/// An agent's connection to a recorder.
#[derive(Debug)]
pub struct Link {
    /// A program can close descriptors that it does not know of, and get the number again. So this
    /// is known by its inode before each use, and before it is closed.
    socket: ManuallyDrop<UnixStream>,
    inode: (u64, u64),
    /// Held while a frame is being sent.
    turn: Mutex<()>,
    /// The start of the next frame.
    unread: Mutex<Vec<u8>>,
    pub(crate) progress: Progress,
}

impl Link {
    /// Connects to the socket at `path`. It does not wait for the recorder to accept.
    pub fn connect(path: &Path) -> io::Result<Self> {
        let socket = UnixStream::connect(path)?;
        Ok(Self {
            inode: inode(&socket)?,
            socket: ManuallyDrop::new(socket),
            turn: Mutex::new(()),
            unread: Mutex::default(),
            progress: Progress::default(),
        })
    }

    /// Agrees on a version, and returns the recorder's first commands.
    pub(crate) fn exchange_greetings(&self) -> Option<Vec<Command>> {
        let own = Greeting::own();
        self.send(&mut Frame::of(std::slice::from_ref(&own)));
        // If there is no such version, the recorder knows that too, and tells the user.
        Greeting::agree(&own, &Greeting::decode(&self.await_frame()?)?).ok()?;
        commands(&self.await_frame()?).ok()
    }

    pub(crate) fn send_all(&self, messages: &[Message<'_>]) {
        self.send(&mut Frame::of(messages));
    }

    /// Waits until the recorder has taken `frame`, and empties it. If the recorder has gone, there
    /// is nobody to tell.
    pub(crate) fn send(&self, frame: &mut Frame) {
        let (mut bytes, turn) = (frame.bytes(), self.turn.lock());
        while !bytes.is_empty() && self.is_ours() {
            // The flag keeps SIGPIPE from killing the program.
            match send(self.socket.as_raw_fd(), bytes, MsgFlags::MSG_NOSIGNAL) {
                Ok(sent) => {
                    bytes = &bytes[sent..];
                    self.progress.advance();
                }
                Err(Errno::EINTR) => {}
                Err(_) => break,
            }
        }
        drop(turn);
        frame.clear();
    }

    /// The next frame's commands, or none if it has not come within `timeout`.
    pub(crate) fn receive(&self, timeout: Duration) -> Result<Vec<Command>, Closed> {
        commands(&self.next_frame(timeout)?.unwrap_or_default())
    }

    /// Ends every wait in [`receive`](Self::receive), now and later. Sending goes on.
    pub(crate) fn stop_receiving(&self) {
        let _ = self.is_ours().then(|| self.socket.shutdown(Shutdown::Read));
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
            let socket = &mut [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)];
            let _ = self
                .is_ours()
                .then(|| ppoll(socket, Some(timeout.into()), None));
            let mut bytes = [0; 256];
            let read = || recv(self.socket.as_raw_fd(), &mut bytes, MsgFlags::MSG_DONTWAIT);
            match self.is_ours().then(read) {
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

    fn is_ours(&self) -> bool {
        inode(&self.socket) == Ok(self.inode)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if self.is_ours() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.socket) };
        }
    }
}

fn inode(socket: &UnixStream) -> nix::Result<(u64, u64)> {
    fstat(socket).map(|file| (file.st_dev, file.st_ino))
}

fn commands(mut frame: &[u8]) -> Result<Vec<Command>, Closed> {
    let next = || (!frame.is_empty()).then(|| Frame::take(&mut frame).or(Err(Closed)));
    std::iter::from_fn(next).collect()
}
