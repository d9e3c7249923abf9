//! Building with the oldest Rust that the crates claim, here and for other targets.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell;
use crate::workspace::Workspace;

/// The targets of every crate. The toolchain must have their standard libraries.
const FOR_THE_COMMAND: [&str; 3] = [
    "aarch64-unknown-linux-gnu",
    "x86_64-apple-darwin",
    "x86_64-pc-windows-msvc",
];

/// More targets of the libraries, whose standard libraries are built from source. Besides musl,
/// PowerPC has 32 bits, the other byte order, and no 64-bit atomics.
pub(crate) const FOR_THE_LIBRARIES: [&str; 2] =
    ["x86_64-unknown-freebsd", "powerpc-unknown-linux-musl"];

/// A 32-bit target whose programs run on x86-64 Linux.
const RUNNABLE: &str = "i686-unknown-linux-gnu";

const SERDE: &str = "--features nvkit-nvml/serde,nvkit-cupti/serde";

struct Toolchain {
    folder: PathBuf,
    workspace: Workspace,
}

pub(crate) fn run(root: &Path, toolchain: &Path, targets: &[String]) -> Result<()> {
    let toolchain = Toolchain {
        folder: std::path::absolute(toolchain)?,
        workspace: Workspace::read(root)?,
    };
    toolchain.check_version()?;

    let crates = format!("--workspace --exclude nvkit-tests --exclude xtask {SERDE}");
    // With a target named here too, the procedural macros are built once for all of them.
    let host = toolchain.ask("--print=host-tuple")?;
    let mut build = toolchain.cargo(&format!("build {crates}"), &[host.trim()]);
    shell::run(shell::unoptimised(&mut build))?;
    let mut check = toolchain.cargo(&format!("check {crates}"), &FOR_THE_COMMAND);
    // The variable leaves out the tracer's agent, which would need that target's linker.
    shell::run(check.env("DOCS_RS", "1"))?;

    let libraries =
        format!("-Zbuild-std=std -p nvkit-nvml -p nvkit-cupti -p nvkit-tests-reader {SERDE}");
    shell::run(&mut toolchain.cargo(&format!("check {libraries}"), targets))?;
    // Only a build evaluates every assertion about a layout.
    shell::run(&mut toolchain.cargo(&format!("build {libraries}"), &[RUNNABLE]))?;
    let reader = (toolchain.target().join(RUNNABLE)).join("debug/nvkit-tests-reader");
    let output = shell::read(&mut Command::new(reader))?;
    ensure!(
        output.contains("cannot load NVML: this is a 32-bit program"),
        "on {RUNNABLE}, the reader prints {output:?}"
    );
    Ok(())
}

impl Toolchain {
    fn check_version(&self) -> Result<()> {
        let found = self.ask("--version")?;
        for package in &self.workspace.crates {
            let (name, claimed) = (&package.name, package.rust_version.as_deref());
            let claimed = claimed.with_context(|| format!("{name} has no rust-version"))?;
            ensure!(
                found.starts_with(&format!("rustc {claimed}.")),
                "{name} claims Rust {claimed}, but the toolchain is {}",
                found.trim()
            );
        }
        Ok(())
    }

    fn ask(&self, option: &str) -> Result<String> {
        shell::read(Command::new(self.folder.join("bin/rustc")).arg(option))
    }

    fn target(&self) -> PathBuf {
        self.workspace.target.join("oldest")
    }

    fn cargo(&self, args: &str, targets: &[impl AsRef<str>]) -> Command {
        let mut command = Command::new(self.folder.join("bin/cargo"));
        (command.current_dir(&self.workspace.root))
            .args(args.split_whitespace().chain(["--locked"]))
            .args(targets.iter().flat_map(|it| ["--target", it.as_ref()]))
            .env("CARGO_TARGET_DIR", self.target())
            .env("RUSTC", self.folder.join("bin/rustc"))
            .env("RUSTFLAGS", "-D warnings")
            // For `-Zbuild-std`. Build scripts watch it, so it is set for every build.
            .env("RUSTC_BOOTSTRAP", "1");
        command
    }
}
