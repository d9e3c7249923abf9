//! What can go wrong. Whatever goes wrong once a program runs is in its summary instead.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why there is no summary, or no comparison.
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

    /// Two sets of runs cannot be compared.
    #[error("{reason}")]
    #[non_exhaustive]
    Compare {
        /// Why not.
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

/// The cause of an [`Error::Read`] that lies in a file's contents.
pub(crate) fn invalid(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.into())
}

/// Whether this is how gzip's layer says that a file is cut or damaged.
pub(crate) fn is_damage(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput
    )
}
