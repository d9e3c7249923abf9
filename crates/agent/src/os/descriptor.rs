//! A descriptor that the program may close without knowing of it, and then get the number again.

use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::AsFd;

use nix::sys::stat::fstat;

/// It is known by its inode before each use, and before it is closed.
#[derive(Debug)]
pub(crate) struct Descriptor<T: AsFd> {
    file: ManuallyDrop<T>,
    inode: (u64, u64),
}

impl<T: AsFd> Descriptor<T> {
    pub(crate) fn new(file: T) -> io::Result<Self> {
        Ok(Self {
            inode: inode(&file)?,
            file: ManuallyDrop::new(file),
        })
    }

    /// `None` if it has been closed.
    pub(crate) fn get(&self) -> Option<&T> {
        (inode(&*self.file) == Ok(self.inode)).then_some(&self.file)
    }
}

impl<T: AsFd> Drop for Descriptor<T> {
    fn drop(&mut self) {
        if self.get().is_some() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}

fn inode(file: impl AsFd) -> nix::Result<(u64, u64)> {
    fstat(file).map(|file| (file.st_dev, file.st_ino))
}
