//! Vendoring NVIDIA's headers and libraries from the wheels that the lock names.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::shell;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Lock {
    headers: Vec<Wheel>,
    #[serde(default)]
    history: Vec<Wheel>,
    #[serde(default)]
    libraries: Vec<Wheel>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wheel {
    name: String,
    version: String,
    /// Pinned, so that every host downloads the same file.
    platform: String,
    sha256: String,
}

/// The `headers` folder: the lock, and the ignored `vendor` folder that it describes.
pub(crate) struct Vendor {
    dir: PathBuf,
    python: OsString,
}

pub(crate) fn run(vendor: &Vendor, libraries: bool) -> Result<()> {
    println!("verified {}", vendor.headers()?.display());
    if libraries {
        println!("verified {}", vendor.libraries()?.display());
    }
    Ok(())
}

impl Vendor {
    pub(crate) fn new(dir: PathBuf) -> Self {
        let python = shell::python();
        Self { dir, python }
    }

    /// Unpacks every locked header into one folder, and returns it.
    pub(crate) fn headers(&self) -> Result<PathBuf> {
        let include = self.empty_folder("include")?;
        for wheel in self.lock()?.headers {
            self.unpack(&wheel, |entry| {
                let (_, name) = entry.split_once("/include/")?;
                Some(include.join(name))
            })?;
        }
        Ok(include)
    }

    /// Unpacks the headers of each earlier CUPTI release, and returns their folders.
    pub(crate) fn history(&self) -> Result<Vec<PathBuf>> {
        let releases = self.empty_folder("history")?;
        let unpack = |wheel: Wheel| {
            let folder = releases.join(&wheel.version);
            self.unpack(&wheel, |entry| {
                Some(folder.join(entry.split_once("/include/")?.1))
            })?;
            Ok(folder)
        };
        self.lock()?.history.into_iter().map(unpack).collect()
    }

    /// Unpacks each locked libcupti as `VERSION/libcupti.so.N`, beside the libraries that its
    /// counters need, and returns the folder of them.
    pub(crate) fn libraries(&self) -> Result<PathBuf> {
        let releases = self.empty_folder("cupti")?;
        for wheel in self.lock()?.libraries {
            self.unpack(&wheel, |entry| {
                let (_, name) = entry.split_once("/lib/")?;
                (name.contains(".so") && !name.contains("pcsamplingutil"))
                    .then(|| releases.join(&wheel.version).join(name))
            })?;
        }
        Ok(releases)
    }

    fn lock(&self) -> Result<Lock> {
        let path = self.dir.join("lock.toml");
        let read = || anyhow::Ok(toml::from_str(&fs::read_to_string(&path)?)?);
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Starting afresh each time means that no edited or outdated file can survive.
    fn empty_folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.dir.join("vendor").join(name);
        if folder.exists() {
            fs::remove_dir_all(&folder)
                .with_context(|| format!("cannot clear {}", folder.display()))?;
        }
        Ok(folder)
    }

    fn unpack(&self, wheel: &Wheel, place: impl Fn(&str) -> Option<PathBuf>) -> Result<()> {
        let mut archive = zip::ZipArchive::new(File::open(self.verified(wheel)?)?)?;
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index)?;
            let name = entry.enclosed_name().filter(|_| entry.is_file());
            let Some(path) =
                name.and_then(|name| place(&name.to_string_lossy().replace('\\', "/")))
            else {
                continue;
            };
            fs::create_dir_all(path.parent().context("a file has a folder")?)?;
            io::copy(&mut entry, &mut File::create(&path)?)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    /// The wheel's file, downloaded if need be, once its hash matches the lock.
    fn verified(&self, wheel: &Wheel) -> Result<PathBuf> {
        let Wheel { name, version, .. } = wheel;
        let path = self.dir.join(format!("vendor/wheels/{name}-{version}.whl"));
        if !path.exists() {
            self.download(wheel, &path)?;
        }
        let digest = Sha256::digest(fs::read(&path)?);
        let found: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
        if found != wheel.sha256 {
            fs::remove_file(&path)?;
            bail!(
                "{name} {version} has SHA-256 {found}, but headers/lock.toml expects {:?}.\n\
                 If you changed the version, compare this hash with the one on PyPI and put it in \
                 the lock. Otherwise the download is damaged: it was deleted, so run this again.",
                wheel.sha256
            );
        }
        Ok(path)
    }

    fn download(&self, wheel: &Wheel, to: &Path) -> Result<()> {
        let pip = || {
            let mut command = Command::new(&self.python);
            command.args(["-m", "pip"]);
            command
        };
        shell::read(pip().arg("--version")).context(
            "NVIDIA's headers are downloaded with pip, which did not run. Install Python 3 and \
             pip (Debian: apt-get install python3-pip), or set PYTHON to a Python that has it",
        )?;

        let folder = to.parent().context("a file has a folder")?;
        fs::create_dir_all(folder)?;
        let staging = tempfile::tempdir_in(folder)?;
        let requirement = format!("{}=={}", wheel.name, wheel.version);
        eprintln!("downloading {requirement}");
        shell::run(
            pip()
                .args(["download", "--quiet", "--no-deps", "--only-binary=:all:"])
                .args(["--platform", &wheel.platform, &requirement, "--dest"])
                .arg(staging.path()),
        )
        .with_context(|| {
            format!(
                "cannot download {requirement}. Check the network, and that PyPI has this \
                 version for the platform in headers/lock.toml"
            )
        })?;
        let file = fs::read_dir(&staging)?
            .next()
            .context("pip saved nothing")?;
        Ok(fs::rename(file?.path(), to)?)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    /// A headers folder whose lock names one wheel, on a machine that has no Python.
    fn vendor(dir: &Path, sha256: &str) -> Vendor {
        let lock = format!("[[headers]]\nname='w'\nversion='1'\nplatform='any'\nsha256='{sha256}'");
        fs::write(dir.join("lock.toml"), lock).unwrap();
        Vendor {
            dir: dir.into(),
            python: dir.join("no-python").into(),
        }
    }

    #[test]
    fn a_missing_pip_says_how_to_get_it() {
        let dir = tempfile::tempdir().unwrap();
        let error = vendor(dir.path(), "").headers().unwrap_err().to_string();
        assert!(error.contains("apt-get install python3-pip"), "{error}");
    }

    #[test]
    fn only_a_wheel_with_the_locked_hash_is_unpacked() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("vendor/wheels/w-1.whl");
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut zip = zip::ZipWriter::new(File::create(&path).unwrap());
        zip.start_file(
            "n/include/crt/a.h",
            zip::write::SimpleFileOptions::default(),
        )
        .unwrap();
        zip.write_all(b"int a;").unwrap();
        zip.finish().unwrap();
        let wheel = fs::read(&path).unwrap();

        let error = vendor(dir.path(), "00").headers().unwrap_err().to_string();
        assert!(error.contains("put it in the lock"), "{error}");
        assert!(!path.exists() && !dir.path().join("vendor/include").exists());

        // Following the message's advice works, and needs no pip once the wheel is there.
        let hash = error.split([' ', ',']).find(|word| word.len() == 64);
        fs::write(&path, wheel).unwrap();
        let include = vendor(dir.path(), hash.unwrap()).headers().unwrap();
        assert_eq!(fs::read(include.join("crt/a.h")).unwrap(), b"int a;");
    }
}
