//! The socket on which an agent waits for recorders.
//!
//! It has no name in any folder, only an entry in `/proc/PID/fd`. So nothing is left behind or can
//! be cleaned away, a container's is reached from its host, and the kernel keeps other users out.

use std::fs::{self, File, Permissions};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io, thread};

use nix::libc;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::{geteuid, mkdtemp};

use crate::os::Descriptor;
use crate::protocol::STANDBY_SOCKET;

pub(crate) struct Standby {
    listener: Descriptor<UnixListener>,
    file: Descriptor<File>,
}

impl Standby {
    /// It needs a folder to write in for a moment.
    pub(crate) fn open() -> Option<Self> {
        let usual = ["/tmp", "/dev/shm", "/var/tmp"].map(PathBuf::from);
        usual
            .into_iter()
            .chain([env::temp_dir()])
            .find_map(|place| {
                let folder = mkdtemp(&place.join("nvkit-XXXXXX")).ok()?;
                let path = folder.join(STANDBY_SOCKET);
                let standby = Self::bind(&path);
                let _ = fs::remove_file(path);
                let _ = fs::remove_dir(folder);
                standby.ok()
            })
    }

    fn bind(path: &Path) -> io::Result<Self> {
        let listener = UnixListener::bind(path)?;
        listener.set_nonblocking(true)?;
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        let file = (File::options().read(true).custom_flags(libc::O_PATH)).open(path)?;
        Ok(Self {
            listener: Descriptor::new(listener)?,
            file: Descriptor::new(file)?,
        })
    }

    /// Sleeps until a recorder comes. `None` if the program has closed the socket.
    pub(crate) fn accept(&self) -> Option<UnixStream> {
        loop {
            let listener = PollFd::new(self.listener.get()?.as_fd(), PollFlags::POLLIN);
            let _ = ppoll(&mut [listener], None, None);
            match self.listener.get()?.accept() {
                Ok((socket, _)) => return Some(socket),
                // Such as with no descriptor to spare, when the poll would not sleep.
                Err(_) => thread::sleep(Duration::from_millis(100)),
            }
        }
    }

    /// For a forked child, which must not seem to stand by.
    ///
    /// # Safety
    ///
    /// This must never be used or dropped again.
    pub(crate) unsafe fn close(&self) {
        let listener = self.listener.get().map(AsRawFd::as_raw_fd);
        for number in listener
            .into_iter()
            .chain(self.file.get().map(AsRawFd::as_raw_fd))
        {
            // SAFETY: it is ours, and the caller promises the rest.
            unsafe { libc::close(number) };
        }
    }
}

/// Whether the other end is this process's own user, or root.
pub(crate) fn is_trusted(socket: &UnixStream) -> bool {
    getsockopt(socket, sockopt::PeerCredentials).is_ok_and(|peer| {
        // In a container with users of its own, the host's root has no number. Any other user who
        // has none is stopped by the socket's mode.
        let is_of_host = peer.pid() == 0 && Some(peer.uid()) == user_with_no_number();
        [geteuid().as_raw(), 0].contains(&peer.uid()) || is_of_host
    })
}

/// What such a user is shown as, if the host's root is one.
fn user_with_no_number() -> Option<u32> {
    let map = fs::read_to_string("/proc/self/uid_map").ok()?;
    let has_root = |line: &str| line.split_whitespace().nth(1) == Some("0");
    let shown = fs::read_to_string("/proc/sys/kernel/overflowuid").ok()?;
    shown
        .trim()
        .parse()
        .ok()
        .filter(|_| !map.lines().any(has_root))
}
