//! Writing results.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use crate::terminal::escape_lines;

/// Writes to standard output. A reader that has gone is no failure.
pub(crate) fn print(text: &str) -> Result<(), String> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write the output: {error}"))
        }
        _ => Ok(()),
    }
}

/// Writes a message of ours to standard error.
pub(crate) fn notice(text: &str) {
    print_aside(&format!("nvkit: {}\n", escape_lines(text)));
}

/// Writes to standard error, of whose failure there is nowhere left to tell.
pub(crate) fn print_aside(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Writes a file whole or not at all, so that a full disk does not cost the file that was there.
pub(crate) fn save(path: &Path, text: &str) -> Result<(), String> {
    let write = || match fs::metadata(path) {
        Ok(old) if old.is_file() => {
            // Through a link, and beside its target, since a rename stays on one file system.
            let target = fs::canonicalize(path)?;
            let mut new = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(&target))?;
            new.write_all(text.as_bytes())?;
            new.as_file().set_permissions(old.permissions())?;
            Ok(new.persist(target).map(drop)?)
        }
        // A pipe or a device.
        Ok(_) => fs::write(path, text),
        Err(_) => fs::write(path, text).inspect_err(|_| drop(fs::remove_file(path))),
    };
    write().map_err(|error| format!("cannot write {}: {error}", path.display()))
}
