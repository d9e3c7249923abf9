//! Telling a library's file from the one that had its path before, as after a driver's update.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use parking_lot::Mutex;

use super::os;

/// What is at a path at one moment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileVersion {
    path: PathBuf,
    id: os::FileId,
    contents: (u64, Option<SystemTime>),
}

impl FileVersion {
    /// `None` if there is no file, or if the system lets nobody replace a library that is loaded.
    pub fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        Some(Self {
            path: path.into(),
            id: os::file_id(&metadata)?,
            contents: (metadata.len(), metadata.modified().ok()),
        })
    }

    /// Where the file was.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether this very file has been written to since. That ruins a copy that is loaded, and the
    /// loader will make no other.
    pub fn is_overwritten(&self) -> bool {
        Self::of(&self.path).is_some_and(|now| now.id == self.id && now.contents != self.contents)
    }

    /// A spelling of the path that this process uses for no other file.
    ///
    /// The loader answers a name that it has seen with the library that it loaded then.
    pub(super) fn unique_path(&self) -> Option<PathBuf> {
        static SEEN: Mutex<Vec<os::FileId>> = Mutex::new(Vec::new());
        let seen = &mut *SEEN.lock();
        if !seen.contains(&self.id) {
            seen.push(self.id);
        }
        let dots = "./".repeat(1 + seen.iter().position(|id| *id == self.id)?);
        Some(self.path.parent()?.join(dots).join(self.path.file_name()?))
    }
}
