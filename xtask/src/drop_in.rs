//! Building the simulator as a library that stands in for NVML.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::shell::{self, cargo};

pub(crate) const NAME: &str = "libnvidia-ml.so.1";

/// The part of cargo's report of a build product that matters here.
#[derive(Deserialize)]
struct Artifact {
    filenames: Vec<PathBuf>,
}

/// Returns a folder that holds only the library, to put in `LD_LIBRARY_PATH`.
pub(crate) fn build(root: &Path, profile: &str) -> Result<PathBuf> {
    ensure!(
        cfg!(target_os = "linux"),
        "the drop-in library is for Linux"
    );
    let report = shell::read(&mut cargo(
        root,
        &format!(
            "rustc --locked --package nvkit-sim --lib --features drop-in --crate-type cdylib \
             --profile {profile} --message-format=json-render-diagnostics \
             -- -Clink-arg=-Wl,-soname,{NAME}"
        ),
    ))?;
    let artifacts = report.lines().flat_map(serde_json::from_str::<Artifact>);
    let mut files = artifacts.flat_map(|artifact| artifact.filenames);
    let built = files.find(|file| file.ends_with("libnvkit_sim.so"));
    let built = built.context("cargo reported no libnvkit_sim.so")?;

    let folder = built.with_file_name("drop-in");
    fs::create_dir_all(&folder)?;
    // Moved into place, since overwriting a library crashes the programs that have it loaded.
    let staged = folder.join(format!("staged-{}", std::process::id()));
    fs::copy(&built, &staged)?;
    fs::rename(staged, folder.join(NAME))?;
    Ok(folder)
}
