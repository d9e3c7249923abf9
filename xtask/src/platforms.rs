//! Building with the oldest Rust that the crates claim, and checking them for the other targets.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::bindgen::targets::OTHERS;
use crate::shell;
use crate::workspace::Workspace;

pub(crate) fn run(root: &Path, toolchain: &Path) -> Result<()> {
    let workspace = Workspace::read(root)?;
    let tool = |name| std::path::absolute(toolchain.join("bin").join(name));
    let (rustc, cargo) = (tool("rustc")?, tool("cargo")?);
    let found = shell::read(Command::new(&rustc).arg("--version"))?;
    for package in &workspace.crates {
        let claimed = package.rust_version.as_deref();
        let claimed = claimed.with_context(|| format!("{} has no rust-version", package.name))?;
        ensure!(
            found.starts_with(&format!("rustc {claimed}.")),
            "{} claims Rust {claimed}, but the toolchain is {}",
            package.name,
            found.trim()
        );
    }
    let cargo = |args: &str| {
        let mut command = Command::new(&cargo);
        command.current_dir(root).args(args.split_whitespace());
        command.env("CARGO_TARGET_DIR", workspace.target.join("oldest"));
        command.env("RUSTC", &rustc).env("RUSTFLAGS", "-D warnings");
        command
    };

    let crates = "--locked --workspace --exclude nvkit-tests --exclude xtask \
                  --features nvkit-nvml/serde,nvkit-cupti/serde";
    // With a target named here too, the procedural macros are built once for all of them.
    let host = shell::read(Command::new(&rustc).args(["--print", "host-tuple"]))?;
    shell::run(shell::unoptimised(&mut cargo(&format!(
        "build {crates} --target {host}"
    ))))?;
    let mut check = cargo(&format!("check {crates}"));
    check.args(OTHERS.map(|target| format!("--target={target}")));
    // The variable leaves out the tracer's agent, which would need that target's linker.
    shell::run(check.env("DOCS_RS", "1"))
}
