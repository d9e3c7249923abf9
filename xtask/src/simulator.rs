//! Checking the simulator as a user's dev-dependency.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::files::read_files;
use crate::shell::{self, cargo};

/// Checks that each library's simulator builds alone, and has none of the other library's crates.
pub(crate) fn check_features(root: &Path) -> Result<()> {
    for (feature, other) in [("nvml", "cupti"), ("cupti", "nvml")] {
        let alone =
            format!("--locked --package nvkit-sim --no-default-features --features {feature}");
        let tree = format!("tree {alone} --edges no-dev");
        let tree = shell::read(&mut cargo(root, &tree))?;
        let has = |library: &str| tree.contains(&format!("nvkit-{library} "));
        ensure!(
            has(feature) && !has(other) && !has(&format!("{other}-sys")),
            "nvkit-sim, with only its feature {feature}, depends on:\n{tree}"
        );
        shell::run(&mut cargo(root, &format!("clippy {alone} -- -D warnings")))?;
    }
    Ok(())
}

/// Tests a user's project in `folder`, with the `config` that says where our crates are.
pub(crate) fn test_project(root: &Path, folder: &Path, config: &Path, target: &Path) -> Result<()> {
    for (name, text) in read_files(&root.join("crates/sim/tests/outside"))? {
        let file = folder.join(name);
        fs::create_dir_all(file.parent().unwrap_or(folder))?;
        fs::write(file, text)?;
    }
    // In a file, since the simulator runs cargo too.
    fs::create_dir(folder.join(".cargo"))?;
    fs::copy(config, folder.join(".cargo/config.toml"))?;
    for task in [
        "fmt --check",
        "clippy --quiet --all-targets -- -D warnings",
        "test --quiet --features cupti --test simulated",
    ] {
        shell::run(cargo(folder, task).env("CARGO_TARGET_DIR", target))?;
    }
    Ok(())
}
