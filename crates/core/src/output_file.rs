//! Writing a result to a path that the user named, without destroying what is there.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// A file for a result. Until it is [kept](Self::keep), dropping it puts back what was there.
#[derive(Debug)]
pub struct OutputFile {
    /// With no link in it, if it is that of a regular file.
    path: PathBuf,
    file: File,
    found: Found,
}

#[derive(Debug)]
enum Found {
    Nothing,
    /// An empty file, a pipe or a device.
    NothingToKeep,
    Earlier,
    MovedTo(PathBuf),
}

impl OutputFile {
    /// Opens `path`, and changes nothing that is there.
    ///
    /// A file that is not empty is refused, unless `is_earlier` finds that it is a `kind` too.
    pub fn open(
        path: &Path,
        kind: &str,
        is_earlier: impl FnOnce(&Path) -> bool,
    ) -> io::Result<Self> {
        let is_new = !fs::exists(path)?;
        let file = (File::options().write(true).create(true).truncate(false)).open(path)?;
        if !file.metadata()?.is_file() {
            let (path, found) = (path.into(), Found::NothingToKeep);
            return Ok(Self { path, file, found });
        }
        // Not every file system has locks. On Windows they would keep `is_earlier` out.
        if cfg!(unix) && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            let problem = format!("another {kind} is being written to it");
            return Err(io::Error::new(ErrorKind::ResourceBusy, problem));
        }
        let found = match file.metadata()?.len() {
            0 if is_new => Found::Nothing,
            0 => Found::NothingToKeep,
            _ if is_earlier(path) => Found::Earlier,
            _ => {
                let problem = format!(
                    "it is there already, and is no {kind} of nvkit's; choose another name, or \
                     remove it"
                );
                return Err(io::Error::new(ErrorKind::AlreadyExists, problem));
            }
        };
        // One that is known only by its descriptor has no other name.
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        Ok(Self { path, file, found })
    }

    /// Returns an empty file to write to. An earlier result becomes the next `NAME.~N~`.
    pub fn start(&mut self) -> io::Result<File> {
        if let Found::Earlier = self.found {
            let permissions = self.file.metadata()?.permissions();
            let backup = move_to_backup(&self.path).map_err(|error| {
                let problem = format!("cannot keep the earlier one as a backup: {error}");
                io::Error::new(error.kind(), problem)
            })?;
            self.found = Found::MovedTo(backup);
            self.file = File::create_new(&self.path)?;
            // Not every file system has these.
            let _ = self.file.set_permissions(permissions);
            let _ = self.file.try_lock();
        }
        self.file.try_clone()
    }

    /// Lets what is written stay, and returns the path of the backup if there is one.
    pub fn keep(mut self) -> Option<PathBuf> {
        match std::mem::replace(&mut self.found, Found::NothingToKeep) {
            Found::MovedTo(backup) => Some(backup),
            _ => None,
        }
    }
}

impl Drop for OutputFile {
    fn drop(&mut self) {
        // After a failure there is still the backup, or nothing of value.
        let _ = match &self.found {
            Found::Nothing => fs::remove_file(&self.path),
            Found::MovedTo(backup) => fs::rename(backup, &self.path),
            Found::NothingToKeep | Found::Earlier => Ok(()),
        };
    }
}

/// The number is above all that are there, so that the highest is always the latest.
fn move_to_backup(path: &Path) -> io::Result<PathBuf> {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(ErrorKind::InvalidFilename.into());
    };
    let number_of = |other: OsString| {
        let suffix = (other.as_encoded_bytes()).strip_prefix(name.as_encoded_bytes())?;
        let digits = suffix.strip_prefix(b".~")?.strip_suffix(b"~")?;
        str::from_utf8(digits).ok()?.parse::<u32>().ok()
    };
    let others = fs::read_dir(folder)?.flatten().map(|it| it.file_name());
    let number = u64::from(others.filter_map(number_of).max().unwrap_or(0)) + 1;
    let mut backup = path.as_os_str().to_owned();
    backup.push(format!(".~{number}~"));
    // Renaming would replace a file that has come since.
    File::create_new(&backup)?;
    fs::rename(path, &backup).inspect_err(|_| drop(fs::remove_file(&backup)))?;
    Ok(backup.into())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn write(path: &Path, text: &str) -> io::Result<OutputFile> {
        let is_ours = |path: &Path| fs::read(path).unwrap().starts_with(b"ours");
        let mut output = OutputFile::open(path, "result", is_ours)?;
        output.start()?.write_all(text.as_bytes())?;
        Ok(output)
    }

    fn contents(folder: &Path) -> Vec<String> {
        let show = |entry: fs::DirEntry| {
            let text = fs::read_to_string(entry.path()).unwrap();
            format!("{} {text}", entry.file_name().display())
        };
        let mut all = Vec::from_iter(fs::read_dir(folder).unwrap().flatten().map(show));
        all.sort();
        all
    }

    #[test]
    fn backups_count_up_and_a_result_that_is_not_kept_changes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let (folder, path) = (folder.path(), folder.path().join("a"));
        drop(write(&path, "ours 0"));
        assert!(contents(folder).is_empty());
        assert_eq!(write(&path, "ours 1").unwrap().keep(), None);
        fs::write(folder.join("a.~9~"), "old").unwrap();
        drop(write(&path, "ours 2"));
        let backup = write(&path, "ours 3").unwrap().keep().unwrap();
        assert!(backup.ends_with("a.~10~"));
        assert_eq!(contents(folder), ["a ours 3", "a.~10~ ours 1", "a.~9~ old"]);
    }

    #[test]
    #[cfg(unix)]
    fn a_link_stays_a_link_and_a_private_file_private() {
        use std::os::unix::fs::{PermissionsExt, symlink};

        let folder = tempfile::tempdir().unwrap();
        let [file, link] = ["file", "link"].map(|name| folder.path().join(name));
        fs::write(&file, "ours 1").unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
        symlink("file", &link).unwrap();
        write(&link, "ours 2").unwrap().keep();
        let expected = ["file ours 2", "file.~1~ ours 1", "link ours 2"];
        assert_eq!(contents(folder.path()), expected);
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}
