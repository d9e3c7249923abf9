//! The folder that holds the agent and its socket, where no other user can swap either.

use std::env;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::geteuid;
use tempfile::TempDir;

const AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent.so"));

/// Dropping it removes the folder.
pub(super) struct RuntimeDir(TempDir);

impl RuntimeDir {
    /// Uses the first place that is safe and that works.
    pub(super) fn create() -> Result<(Self, UnixListener), String> {
        let variable = |name| env::var_os(name).map(PathBuf::from);
        let places = [
            variable("XDG_RUNTIME_DIR"),
            variable("TMPDIR"),
            Some("/tmp".into()),
            Some("/dev/shm".into()),
            variable("HOME").map(|home| home.join(".cache")),
        ];
        let mut tried = String::from("there is no place for the agent. Tried:");
        for place in places.iter().flatten().filter(|place| place.is_absolute()) {
            match Self::create_in(place) {
                Ok(dir) => return Ok(dir),
                Err(error) => tried += &format!("\n  {}: {error}", place.display()),
            }
        }
        Err(tried + "\nSet TMPDIR to a folder of your own.")
    }

    fn create_in(place: &Path) -> io::Result<(Self, UnixListener)> {
        let place = place.canonicalize()?;
        if statvfs(&place)?.flags().contains(FsFlags::ST_NOEXEC) {
            return Err(io::Error::other("it is mounted noexec"));
        }
        place.ancestors().try_for_each(check_ancestor)?;

        // This one stays. A process that outlives the trace still has the agent's path, and must
        // not find that another user has taken the name.
        let user = geteuid().as_raw();
        let own = place.join(format!("nvkit-{user}"));
        match DirBuilder::new().mode(0o700).create(&own) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        let found = fs::symlink_metadata(&own)?;
        if !found.is_dir() || found.uid() != user || found.mode() & 0o077 != 0 {
            return Err(io::Error::other(format!(
                "{} is not a private folder",
                own.display()
            )));
        }

        let mut folder = tempfile::Builder::new();
        let dir = Self(
            folder
                .prefix("")
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in(own)?,
        );
        fs::write(dir.agent(), AGENT)?;
        let listener = UnixListener::bind(dir.socket())?;
        listener.set_nonblocking(true)?;
        Ok((dir, listener))
    }

    pub(super) fn agent(&self) -> PathBuf {
        self.0.path().join("libnvkit-agent.so")
    }

    pub(super) fn socket(&self) -> PathBuf {
        self.0.path().join("socket")
    }
}

/// Fails if another user could rename what is ours in `folder`.
fn check_ancestor(folder: &Path) -> io::Result<()> {
    let found = fs::metadata(folder)?;
    // In a user namespace, root has another number.
    let is_trusted = [0, fs::metadata("/")?.uid(), geteuid().as_raw()].contains(&found.uid());
    let (is_shared, is_sticky) = (found.mode() & 0o022 != 0, found.mode() & 0o1000 != 0);
    if is_trusted && (!is_shared || is_sticky) {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "other users can change {}",
        folder.display()
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(place: &Path) -> String {
        RuntimeDir::create_in(place)
            .err()
            .expect("it is refused")
            .to_string()
    }

    #[test]
    fn a_place_that_others_can_change_is_refused() {
        let root = tempfile::tempdir().unwrap();
        let (place, mode) = (root.path().join("inner"), Permissions::from_mode);
        fs::create_dir(&place).unwrap();
        fs::set_permissions(&place, mode(0o700)).unwrap();
        fs::set_permissions(&root, mode(0o777)).unwrap();
        assert!(refusal(&place).starts_with("other users can change"));

        fs::set_permissions(&root, mode(0o1777)).unwrap();
        let (dir, _) = RuntimeDir::create_in(&place).unwrap();
        assert!(fs::read(dir.agent()).unwrap().starts_with(b"\x7fELF"));
        let own = dir.0.path().parent().unwrap().to_owned();
        drop(dir);
        assert_eq!(fs::read_dir(&own).unwrap().count(), 0);

        fs::set_permissions(&own, mode(0o770)).unwrap();
        assert!(refusal(&place).ends_with("is not a private folder"));
        fs::remove_dir(&own).unwrap();
        std::os::unix::fs::symlink(&place, &own).unwrap();
        assert!(refusal(&place).ends_with("is not a private folder"));
    }
}
