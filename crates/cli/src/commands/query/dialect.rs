//! Where `nvkit query` and the link named `nvidia-smi` part ways.

use std::io::Write;

use super::failure::Failure;
use crate::render::output;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    /// A GPU that does not answer is marked in its row, and in the exit code.
    Nvkit,
    /// Such a GPU has no row, and the exit code is 0. nvidia-smi's callers take each cell for a
    /// number, and drop every row if one is not or if the command fails.
    NvidiaSmi,
}

impl Dialect {
    /// Returns whether anyone still reads.
    pub(crate) fn write(self, out: &mut dyn Write, text: &str) -> Result<bool, Failure> {
        let written = match self {
            // Callers of nvidia-smi.exe split its output at these.
            Self::NvidiaSmi if cfg!(windows) => output::write(out, &text.replace('\n', "\r\n")),
            _ => output::write(out, text),
        };
        written.map_err(Failure::Output)
    }
}
