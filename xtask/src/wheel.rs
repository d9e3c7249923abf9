//! Building the command's wheel, and using it as someone with no Rust would.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::shell::{self, cargo, python};
use crate::workspace::Workspace;

/// The oldest glibc that the wheel runs on.
const GLIBC: [u32; 2] = [2, 28];

/// A new Python environment outside the checkout, which has the wheel and nothing else.
pub(crate) struct Installation(TempDir);

pub(crate) fn run(root: &Path) -> Result<Installation> {
    let wheel = build(root)?;
    let installation = Installation::new(&wheel)?;
    installation.check_agent()?;
    installation.check_commands()?;
    // These have a program load the agent.
    let mut tests = cargo(root, "test --locked --test trace -- timeline standby");
    shell::run(tests.env("NVKIT_TEST_COMMAND", installation.command()))?;
    println!("{} is built, and works", wheel.display());
    Ok(installation)
}

pub(crate) fn build(root: &Path) -> Result<PathBuf> {
    let folder = Workspace::read(root)?.target.join("wheels");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let [major, minor] = GLIBC;
    let mut maturin = Command::new(python());
    (maturin.current_dir(root))
        // Zig links against that glibc, whichever this machine has.
        .args("-m maturin build --release --zig --compatibility".split(' '))
        .args([&format!("manylinux_{major}_{minor}"), "--out"])
        .arg(&folder)
        .env("CARGO_ZIGBUILD_PYTHON_PATH", python());
    shell::run(&mut maturin).context(
        "cannot build the wheel, which needs a PYTHON with the maturin and the ziglang of \
         .ci/requirements.txt",
    )?;
    let wheel = fs::read_dir(folder)?.next();
    Ok(wheel.context("maturin wrote no wheel")??.path())
}

impl Installation {
    fn new(wheel: &Path) -> Result<Self> {
        let this = Self(tempfile::tempdir()?);
        let mut python = Command::new(python());
        shell::run(python.args(["-m", "venv"]).arg(this.path("venv")))?;
        let mut pip = Command::new(this.path("venv/bin/pip"));
        shell::run(pip.args(["install", "--quiet", "--no-index"]).arg(wheel))?;
        Ok(this)
    }

    pub(crate) fn command(&self) -> PathBuf {
        self.path("venv/bin/nvkit")
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn nvkit(&self, args: &str) -> Result<String> {
        let mut command = Command::new(self.command());
        command.current_dir(&self.0).env_clear();
        shell::read(command.args(args.split(' ')))
    }

    /// maturin audits the command, in which the agent is mere data.
    fn check_agent(&self) -> Result<()> {
        let variables = self.nvkit("env --dir agent --format plain")?;
        let agent = variables
            .lines()
            .find_map(|it| it.strip_prefix("CUDA_INJECTION64_PATH="));
        let mut readelf = Command::new("readelf");
        readelf.args(["--dyn-syms", "--wide"]).env("LC_ALL", "C");
        let symbols = shell::read(readelf.arg(agent.context("`nvkit env` names no agent")?))?;
        ensure!(symbols.contains("@GLIBC_"), "readelf lists {symbols:?}");
        let (missing, [major, minor]) = (missing_imports(&symbols), GLIBC);
        ensure!(
            missing.is_empty(),
            "the agent needs {missing:?}, which glibc {major}.{minor} does not have"
        );
        Ok(())
    }

    fn check_commands(&self) -> Result<()> {
        self.nvkit("--sim trace -o run.pftrace")?;
        for (args, expected) in [
            ("--sim", "NVIDIA H100 80GB HBM3"),
            ("report run.pftrace", "The GPU works"),
        ] {
            let output = self.nvkit(args)?;
            ensure!(
                output.contains(expected),
                "`nvkit {args}` prints {output:?}, with no {expected:?}"
            );
        }
        Ok(())
    }
}

/// Those of readelf's `symbols` that the loader would not find in [`GLIBC`].
fn missing_imports(symbols: &str) -> Vec<&str> {
    let missing = symbols.lines().filter_map(|line| {
        let name = line.split_once(" UND ")?.1.split_whitespace().next()?;
        let is_found = match name.split_once("@GLIBC_") {
            Some((_, version)) => {
                let version = version.split('.').map(|it| it.parse().unwrap_or(u32::MAX));
                version.take(2).le(GLIBC)
            }
            // A shared library links even with a function that its glibc has never had.
            None => line.contains(" WEAK "),
        };
        (!is_found).then_some(name)
    });
    missing.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_import_is_missing_and_so_is_one_with_no_version() {
        let symbols = "
            0: 0000 0 NOTYPE LOCAL  DEFAULT UND
            1: 0000 0 FUNC   GLOBAL DEFAULT UND free@GLIBC_2.2.5 (2)
            2: 0000 0 FUNC   GLOBAL DEFAULT UND getrandom@GLIBC_2.9 (3)
            3: 0000 0 FUNC   GLOBAL DEFAULT UND fcntl64@GLIBC_2.28 (4)
            4: 0000 0 FUNC   GLOBAL DEFAULT UND dlopen@GLIBC_2.34 (5)
            5: 0000 0 FUNC   WEAK   DEFAULT UND pidfd_getpid@GLIBC_2.39 (6)
            6: 0000 0 NOTYPE WEAK   DEFAULT UND gettid
            7: 0000 0 NOTYPE GLOBAL DEFAULT UND close_range
            8: 1000 9 FUNC   GLOBAL DEFAULT  14 InitializeInjection";
        let expected = [
            "dlopen@GLIBC_2.34",
            "pidfd_getpid@GLIBC_2.39",
            "close_range",
        ];
        assert_eq!(missing_imports(symbols), expected);
    }
}
