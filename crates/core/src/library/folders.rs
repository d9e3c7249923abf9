//! Install folders, some of which have a version number in their name.

use std::fmt;
use std::path::{Path, PathBuf};

use super::trusted_variable;

/// A place where a library may be installed.
#[derive(Debug, Clone)]
pub struct Folder {
    root: PathBuf,
    pattern: String,
}

impl Folder {
    /// The folders that match `pattern` below `root`. Each part of the pattern may hold one `*`.
    ///
    /// Returns `None` for a relative `root`, which would depend on the current directory.
    pub fn new(root: impl Into<PathBuf>, pattern: impl Into<String>) -> Option<Self> {
        let (root, pattern) = (root.into(), pattern.into());
        root.is_absolute().then_some(Self { root, pattern })
    }

    /// The paths in this folder that match one of `files`, best first.
    pub(super) fn find(&self, files: &[&str]) -> Vec<PathBuf> {
        let find = |file| {
            let parts = self.pattern.split('/').chain([file]);
            parts.fold(vec![self.root.clone()], |paths, part| {
                paths.iter().flat_map(|path| matches(path, part)).collect()
            })
        };
        files.iter().copied().flat_map(find).collect()
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.join(&self.pattern).display().fmt(f)
    }
}

/// The entries of `folder` that match `pattern`, the highest version first.
fn matches(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let Some((prefix, suffix)) = pattern.split_once('*') else {
        return Vec::from_iter(Some(folder.join(pattern)).filter(|path| path.exists()));
    };
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut found: Vec<(Vec<u64>, PathBuf)> = entries
        .filter_map(|entry| {
            let name = entry.file_name();
            let middle = name.to_str()?.strip_prefix(prefix)?.strip_suffix(suffix)?;
            let version = middle.split('.').flat_map(str::parse).collect();
            Some((version, entry.path()))
        })
        .collect();
    found.sort();
    found.into_iter().rev().map(|(_, path)| path).collect()
}

/// Where Linux's loader looks, of which it tells only the first that has a library.
pub(super) fn of_loader() -> impl Iterator<Item = Folder> {
    let chosen = trusted_variable("LD_LIBRARY_PATH").unwrap_or_default();
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let usual = [&multiarch, "/usr/lib64", "/usr/lib"].map(PathBuf::from);
    let all = Vec::from_iter(std::env::split_paths(&chosen).chain(usual));
    all.into_iter().filter_map(|root| Folder::new(root, ""))
}

/// The roots of the active Python environments: a virtual one, whether activated or only first
/// on `PATH`, and conda's.
pub fn python_environments() -> Vec<PathBuf> {
    let on_path = || {
        let path = trusted_variable("PATH")?;
        let has_python = |bin: &PathBuf| {
            ["python3", "python.exe"]
                .iter()
                .any(|p| bin.join(p).exists())
        };
        let root = std::env::split_paths(&path)
            .find(has_python)?
            .parent()?
            .to_owned();
        root.join("pyvenv.cfg").exists().then_some(root)
    };
    let virtual_env = trusted_variable("VIRTUAL_ENV").or_else(on_path);
    virtual_env
        .into_iter()
        .chain(trusted_variable("CONDA_PREFIX"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_root_is_never_searched() {
        assert!(
            ["", ".", "cuda"]
                .iter()
                .all(|root| Folder::new(root, "lib").is_none())
        );
    }

    #[test]
    fn matches_come_by_file_preference_then_newest_first() {
        let root = tempfile::tempdir().unwrap();
        let expected = ["v3.9/lib/b", "v3.12/lib/a", "v3.9/lib/a"].map(|p| root.path().join(p));
        for path in expected.iter().chain([&root.path().join("other/lib/a")]) {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "").unwrap();
        }
        let folder = Folder::new(root.path(), "v*/lib").unwrap();
        assert_eq!(folder.find(&["b", "a", "c"]), expected);
    }
}
