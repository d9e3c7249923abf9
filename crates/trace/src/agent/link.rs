//! The agent's end of the socket.

use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{MsgFlags, send};
use nix::sys::stat::fstat;
use parking_lot::Mutex;

use crate::sync::Progress;
use crate::wire::{Frame, Message};

pub(super) struct Link {
    /// A program can close descriptors that it does not know of, and get the number again. So this
    /// is known by its inode before each use, and before it is closed.
    socket: ManuallyDrop<UnixStream>,
    inode: (u64, u64),
    /// Held while a frame is being sent.
    turn: Mutex<()>,
    pub(super) progress: Progress,
}

impl Link {
    pub(super) fn connect(path: &Path) -> io::Result<Self> {
        let socket = UnixStream::connect(path)?;
        Ok(Self {
            inode: inode(&socket)?,
            socket: ManuallyDrop::new(socket),
            turn: Mutex::new(()),
            progress: Progress::default(),
        })
    }

    pub(super) fn send_all(&self, messages: &[Message<'_>]) {
        let mut frame = Frame::new();
        messages.iter().for_each(|message| frame.push(message));
        self.send(&mut frame);
    }

    /// Waits until the launcher has taken `frame`. If that has gone, there is nobody to tell.
    pub(super) fn send(&self, frame: &mut Frame) {
        frame.drain(|mut bytes| {
            let _turn = self.turn.lock();
            while !bytes.is_empty() && self.is_ours() {
                // The flag keeps SIGPIPE from killing the program.
                match send(self.socket.as_raw_fd(), bytes, MsgFlags::MSG_NOSIGNAL) {
                    Ok(sent) => {
                        bytes = &bytes[sent..];
                        self.progress.advance();
                    }
                    Err(Errno::EINTR) => {}
                    Err(_) => return,
                }
            }
        });
    }

    /// Whether the launcher has hung up. It sends nothing else.
    pub(super) fn is_closed(&self) -> bool {
        let mut socket = [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)];
        !self.is_ours() || poll(&mut socket, PollTimeout::ZERO) == Ok(1)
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
