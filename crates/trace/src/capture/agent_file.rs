//! Unpacking the agent, where no other user can swap it.

use std::env;
use std::fs::{self, DirBuilder, Permissions};
use std::hash::BuildHasher;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::geteuid;
use rustc_hash::FxBuildHasher;
use tempfile::{NamedTempFile, TempDir};

const AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent.so"));

pub(super) const AGENT_NAME: &str = "libnvkit-agent.so";

/// The variables by which CUDA and NVTX load a profiler.
pub(super) const CUDA_INJECTION: &str = "CUDA_INJECTION64_PATH";
pub(super) const NVTX_INJECTION: &str = "NVTX_INJECTION64_PATH";

/// The agent and the socket for one run of a program. Dropping it removes their folder.
pub(super) struct RuntimeDir(TempDir);

impl RuntimeDir {
    pub(super) fn create() -> Result<(Self, UnixListener), String> {
        let places = [
            variable("XDG_RUNTIME_DIR"),
            variable("TMPDIR"),
            Some("/tmp".into()),
            Some("/dev/shm".into()),
            variable("HOME").map(|home| home.join(".cache")),
        ];
        first_that_works(
            places
                .iter()
                .flatten()
                .map(|it| (it.clone(), Self::create_in(it))),
        )
        .map_err(|tried| tried + "\nSet TMPDIR to a folder of your own.")
    }

    fn create_in(place: &Path) -> io::Result<(Self, UnixListener)> {
        let mut folder = tempfile::Builder::new();
        folder.prefix("").permissions(Permissions::from_mode(0o700));
        let dir = Self(folder.tempdir_in(private_folder(place)?)?);
        fs::write(dir.agent(), AGENT)?;
        let listener = UnixListener::bind(dir.socket())?;
        listener.set_nonblocking(true)?;
        Ok((dir, listener))
    }

    pub(super) fn agent(&self) -> PathBuf {
        self.0.path().join(AGENT_NAME)
    }

    pub(super) fn socket(&self) -> PathBuf {
        self.0.path().join("socket")
    }
}

/// Puts the agent where it stays, in `folder` or else in the usual place, and returns its path.
pub(super) fn install(folder: Option<&Path>) -> Result<PathBuf, String> {
    if let Some(folder) = folder {
        let refuse = |error| format!("cannot put the agent in {}: {error}", folder.display());
        return install_in(folder).map_err(refuse);
    }
    // Root's may be for other users' jobs, as in an image or a scheduler's prolog.
    let own = match geteuid().is_root() {
        true => Some("/var/lib".into()),
        false => variable("HOME").map(|home| home.join(".local/share")),
    };
    let lasting = [variable("XDG_DATA_HOME"), own].into_iter().flatten();
    let lasting = lasting
        .map(|place| place.join("nvkit"))
        .map(|it| (it.clone(), install_in(&it)));
    let temporary = ["/var/tmp", "/tmp", "/dev/shm"]
        .map(PathBuf::from)
        .into_iter();
    let temporary = temporary.map(|it| {
        (
            it.clone(),
            private_folder(&it).and_then(|it| install_in(&it)),
        )
    });
    first_that_works(lasting.chain(temporary))
}

/// Each build has a folder of its own, which no later one touches.
fn install_in(place: &Path) -> io::Result<PathBuf> {
    let version = env!("CARGO_PKG_VERSION");
    let folder = place.join(format!("{version}-{:016x}", FxBuildHasher.hash_one(AGENT)));
    DirBuilder::new()
        .recursive(true)
        .mode(0o755)
        .create(&folder)?;
    let folder = check_place(&folder)?;
    let path = folder.join(AGENT_NAME);
    if !fs::read(&path).is_ok_and(|found| found == AGENT) || check_ancestor(&path).is_err() {
        // A process that is loading it must never find half a file.
        let mut new = NamedTempFile::new_in(folder)?;
        new.write_all(AGENT)?;
        new.as_file()
            .set_permissions(Permissions::from_mode(0o644))?;
        new.persist(&path)?;
    }
    Ok(path)
}

/// Whether the value of one of those variables names some other profiler.
pub(super) fn is_another_profiler(value: &Path) -> bool {
    !value.as_os_str().is_empty() && !value.ends_with(AGENT_NAME)
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
}

fn first_that_works<T>(tries: impl Iterator<Item = (PathBuf, io::Result<T>)>) -> Result<T, String> {
    let mut tried = String::from("there is no place for the agent. Tried:");
    for (place, result) in tries {
        match result {
            Ok(found) => return Ok(found),
            Err(error) => tried += &format!("\n  {}: {error}", place.display()),
        }
    }
    Err(tried)
}

/// Returns its path with no links, if code can be run from it, and only by our choice.
fn check_place(place: &Path) -> io::Result<PathBuf> {
    let place = place.canonicalize()?;
    if statvfs(&place)?.flags().contains(FsFlags::ST_NOEXEC) {
        return Err(io::Error::other("it is mounted noexec"));
    }
    place.ancestors().try_for_each(check_ancestor)?;
    Ok(place)
}

/// This one stays. A process that outlives a trace still has the agent's path, and must not find
/// that another user has taken the name.
fn private_folder(place: &Path) -> io::Result<PathBuf> {
    let user = geteuid().as_raw();
    let own = check_place(place)?.join(format!("nvkit-{user}"));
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
    Ok(own)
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
    fn an_installed_agent_stays_as_it_is_unless_it_is_damaged() {
        let root = tempfile::tempdir().unwrap();
        let install = || install(Some(&root.path().join("new/folder"))).unwrap();
        let inode = |path: &Path| path.metadata().unwrap().ino();
        let path = install();
        let first = inode(&path);
        assert_eq!((install(), inode(&path)), (path.clone(), first));
        fs::write(&path, "damaged").unwrap();
        assert_eq!(fs::read(install()).unwrap(), AGENT);

        fs::set_permissions(&root, Permissions::from_mode(0o777)).unwrap();
        let refusal = super::install(Some(root.path())).unwrap_err();
        assert!(refusal.contains("other users can change"), "{refusal}");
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
