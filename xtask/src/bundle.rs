//! Packing all that needs a GPU into one folder, for a host that has no Rust.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::headers::Vendor;
use crate::shell::{self, cargo};

const BUILD: &str = "build --release --locked --message-format=json-render-diagnostics \
                     --package nvkit --package nvkit-nvml --package nvkit-cupti \
                     --package nvkit-tests";

/// The part of cargo's report of a build product that matters here.
#[derive(Deserialize)]
struct Artifact {
    executable: PathBuf,
    target: Target,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: [String; 1],
}

/// With no `names`, that is every test, and the examples and benchmarks too.
pub(crate) fn tests(
    root: &Path,
    out: &Path,
    names: &[String],
    libraries: Option<&Vendor>,
) -> Result<()> {
    if names.is_empty() {
        let targets = "--bins --examples --test gpu_* --bench *";
        return write(root, out, targets.split(' ').map(String::from), libraries);
    }
    let tests = names.iter().map(|name| format!("--test={name}"));
    let has_scopes = names.iter().any(|name| name == "gpu_cupti_scopes");
    // The programs that those tests run.
    let server = has_scopes.then(|| "--example=server".into());
    let programs = server.into_iter().chain(["--bin=nvkit".into()]);
    write(root, out, tests.chain(programs), libraries)
}

pub(crate) fn benchmarks(root: &Path, out: &Path, names: &[String]) -> Result<()> {
    let all = ["*".to_owned()];
    let names = if names.is_empty() { &all } else { names };
    let benches = names.iter().map(|name| format!("--bench={name}"));
    write(root, out, benches.chain(["--bin=nvkit".into()]), None)
}

fn write(
    root: &Path,
    out: &Path,
    targets: impl Iterator<Item = String>,
    libraries: Option<&Vendor>,
) -> Result<()> {
    let script = out.join("run.sh");
    let is_bundle = script.exists() && out.join("bin/nvkit").exists();
    ensure!(
        is_bundle || fs::read_dir(out).map_or(true, |mut entries| entries.next().is_none()),
        "{} holds something other than a bundle. Choose an empty folder",
        out.display()
    );
    let report = shell::read(
        cargo(root, BUILD)
            .args(targets)
            .env("CARGO_PROFILE_RELEASE_STRIP", "symbols"),
    )?;
    for folder in ["bin", "example", "test", "bench", "cupti", "wheel"] {
        let folder = out.join(folder);
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
    }

    let mut bytes = copy(&root.join("tests/gpu/run.sh"), &script)?;
    let programs = report.lines().map(serde_json::from_str::<Artifact>);
    for Artifact { executable, target } in programs.flatten() {
        bytes += copy(&executable, &out.join(&target.kind[0]).join(target.name))?;
    }
    if out.join("test/gpu_wheel").exists() {
        let wheel = crate::wheel::build(root)?;
        let name = wheel.file_name().context("a file has a name")?;
        bytes += copy(&wheel, &out.join("wheel").join(name))?;
    }
    if let Some(vendor) = libraries {
        let releases = vendor.libraries()?;
        for release in fs::read_dir(&releases)? {
            for library in fs::read_dir(release?.path())? {
                let path = library?.path();
                bytes += copy(
                    &path,
                    &out.join("cupti").join(path.strip_prefix(&releases)?),
                )?;
            }
        }
    }
    let (out, size) = (out.display(), bytes >> 20);
    println!("wrote {out} ({size} MiB). Copy it to the GPU host and run its run.sh");
    Ok(())
}

fn copy(from: &Path, to: &Path) -> Result<u64> {
    fs::create_dir_all(to.parent().context("a file has a folder")?)?;
    fs::copy(from, to).with_context(|| format!("cannot write {}", to.display()))
}
