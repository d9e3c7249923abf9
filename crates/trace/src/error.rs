//! What can go wrong. Whatever goes wrong once a program runs is in its summary instead.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why there is no summary.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The trace's file cannot be written, or holds something else, so nothing was started.
    #[error("cannot write {}: {cause}", path.display())]
    #[non_exhaustive]
    Write {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },

    /// The program did not start. The trace's file is as it was.
    #[error("cannot run {}: {cause}", program.display())]
    #[non_exhaustive]
    Spawn {
        /// The program.
        program: OsString,
        /// The system's reason.
        cause: io::Error,
    },

    /// The program has ended, and its exit status is unknown.
    #[error("cannot wait for the program: {cause}")]
    #[non_exhaustive]
    Wait {
        /// The system's reason.
        cause: io::Error,
    },

    /// No process of a running job could be traced. The trace's file is as it was.
    #[error("{reason}")]
    #[non_exhaustive]
    Attach {
        /// Why not, with a line for each process.
        reason: String,
    },

    /// The agent's file cannot be put anywhere safe.
    #[error("{reason}")]
    #[non_exhaustive]
    Install {
        /// Each place that was tried, and why it failed.
        reason: String,
    },

    /// A file cannot be read, or is not a trace that this release reads.
    #[error("cannot read {}: {cause}", path.display())]
    #[non_exhaustive]
    Read {
        /// The file.
        path: PathBuf,
        /// The reason, which is [`InvalidData`](io::ErrorKind::InvalidData) if it lies in the
        /// contents.
        cause: io::Error,
    },
}
