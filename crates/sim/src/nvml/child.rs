//! Running a child process on a simulated machine.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::LazyLock;
use std::{env, fs, io};

use parking_lot::Mutex;
use serde::Deserialize;

use super::NvmlSim;
use super::drop_in::{CAPTURE_VARIABLE, SCRIPTS_VARIABLE, Scripts};
use crate::{Error, Result};

/// The target of the user's package that is the library.
const EXAMPLE: &str = "simulated_nvml";
const LIBRARY: &str = "libnvidia-ml.so.1";

/// The folder that has the library under NVIDIA's name.
static FOLDER: LazyLock<Result<PathBuf, String>> = LazyLock::new(build);

impl NvmlSim {
    /// The variables that make a child process run on a copy of this machine, as it is now. Pass
    /// them to [`Command::envs`]. The program can be in any language. Linux only.
    ///
    /// The child needs the simulator as a shared library, which cargo builds only of your own
    /// package. So give that an example, `examples/simulated_nvml.rs`, with the one line
    /// `use nvkit_sim as _;`. The first call has cargo build it.
    ///
    /// ```toml
    /// [[example]]
    /// name = "simulated_nvml"
    /// crate-type = ["cdylib"]
    /// ```
    ///
    /// Later scripts and events do not reach the child, and its setters change only its copy. A
    /// machine with a hang, a list's quirk or scripted files is refused.
    pub fn child_environment(&self) -> Result<Vec<(&'static str, OsString)>> {
        self.variables().map_err(|problem| Error::Child { problem })
    }

    fn variables(&self) -> Result<Vec<(&'static str, OsString)>, String> {
        let scripts = Scripts::of(&self.state.lock())?;
        let scripts = serde_json::to_string(&scripts).map_err(|it| it.to_string())?;
        let folder = FOLDER.clone()?;
        let capture = self.to_json().map_err(|it| it.to_string())?;
        let capture = save(&folder, &capture).map_err(|it| cannot_write(&folder, &it))?;
        let mut search = OsString::from(&folder);
        if let Some(others) = env::var_os("LD_LIBRARY_PATH").filter(|it| !it.is_empty()) {
            search.extend([":".into(), others]);
        }
        Ok(vec![
            ("NVKIT_NVML_LIBRARY", folder.join(LIBRARY).into()),
            ("LD_LIBRARY_PATH", search),
            (CAPTURE_VARIABLE, capture.into()),
            (SCRIPTS_VARIABLE, scripts.into()),
        ])
    }
}

/// The part of cargo's report of a build product that matters here.
#[derive(Deserialize)]
struct Artifact {
    filenames: Vec<PathBuf>,
}

fn build() -> Result<PathBuf, String> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(["build", "--quiet", "--example", EXAMPLE]);
    cargo.arg("--message-format=json-render-diagnostics");
    // The test may have left its package's folder.
    if let Some(package) = env::var_os("CARGO_MANIFEST_DIR") {
        cargo.current_dir(package);
    }
    let output = (cargo.output()).map_err(|error| format!("cannot run cargo: {error}"))?;
    let artifacts = output.stdout.split(|&byte| byte == b'\n');
    let artifacts = artifacts.flat_map(serde_json::from_slice::<Artifact>);
    let name = format!("lib{EXAMPLE}.so");
    let mut files = artifacts.flat_map(|artifact| artifact.filenames);
    let library = files.find(|file| file.ends_with(&name)).ok_or_else(|| {
        let messages = String::from_utf8_lossy(&output.stderr);
        format!(
            "cargo built no {name}. The package needs examples/{EXAMPLE}.rs, which has \
             `use nvkit_sim as _;`, and `crate-type = [\"cdylib\"]` for it.\n{messages}"
        )
    })?;

    let folder = library.with_file_name("nvkit-sim");
    let link = || symlink(Path::new("..").join(name), folder.join(LIBRARY));
    match fs::create_dir_all(&folder).and_then(|()| link()) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
            Err(cannot_write(&folder, &error))
        }
        _ => Ok(folder),
    }
}

/// The file is named for its text, so that runs of the tests do not pile files up.
fn save(folder: &Path, capture: &str) -> io::Result<PathBuf> {
    static STAGING: Mutex<()> = Mutex::new(());
    let mut hash = DefaultHasher::new();
    capture.hash(&mut hash);
    let file = folder.join(format!("{:016x}.json", hash.finish()));
    // Moved into place, since another test's child may be reading it.
    let (_turn, staged) = (STAGING.lock(), folder.join(process::id().to_string()));
    fs::write(&staged, capture)?;
    fs::rename(staged, &file).map(|()| file)
}

fn cannot_write(folder: &Path, cause: &io::Error) -> String {
    format!("cannot write in {}: {cause}", folder.display())
}
