//! Finding what would break a program that was written against an earlier commit.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{self, cargo};
use crate::workspace::Workspace;

pub(crate) fn run(root: &Path, baseline: &str) -> Result<()> {
    let mut resolve = Command::new("git");
    resolve.current_dir(root);
    resolve.args(["rev-parse", "--quiet", "--verify", "--end-of-options"]);
    let commit = shell::read(resolve.arg(format!("{baseline}^{{commit}}")))
        .with_context(|| format!("{baseline} is no commit of this repository"))?;
    shell::read(&mut cargo(root, "semver-checks --version"))
        .context("this needs `cargo install --locked cargo-semver-checks`")?;

    // No version number excuses a break, so every change is judged as a minor one.
    let check = "semver-checks --workspace --all-features --release-type minor --baseline-rev";
    let mut check = cargo(root, check);
    check.arg(commit.trim());
    // A crate that is new has nothing to break.
    let mut list = Command::new("git");
    list.current_dir(root)
        .args(["ls-tree", "-r", "--name-only", commit.trim()]);
    let files = shell::read(&mut list)?;
    for package in Workspace::read(root)?.crates {
        if !files
            .lines()
            .any(|file| root.join(file) == package.manifest_path)
        {
            check.args(["--exclude", &package.name]);
        }
    }
    // The variable leaves out the embedded agent, which is no part of the API.
    shell::run(check.env("DOCS_RS", "1"))
}
