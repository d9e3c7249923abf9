//! Regenerating every file that is derived from NVIDIA's headers.

mod callback_ids;
mod changes;
mod clang;
mod constants;
mod history;
mod libraries;
mod nvml_ids;
mod record_fields;
mod reflection;
mod render;
mod sys;
mod targets;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use self::clang::Clang;
use crate::headers::Vendor;

/// The contents of one `generated` folder, by file name.
type Files = BTreeMap<String, String>;

pub(crate) fn run(root: &Path, vendor: &Vendor, check: bool) -> Result<()> {
    clang::load()?;
    let headers = vendor.headers()?;
    let clang = Clang::new(&root.join("headers"), &headers);
    let mut nvml = sys::Bindings::parse(&clang, &libraries::NVML)?;
    let mut cupti = sys::Bindings::parse(&clang, &libraries::CUPTI)?;
    targets::reconcile(&clang, &mut nvml)?;
    targets::reconcile(&clang, &mut cupti)?;
    let activity = fs::read_to_string(headers.join("cupti_activity.h"))?;
    let releases = vendor.history()?;
    let history = history::files(&clang, &releases, &activity)?;
    for target in targets::OTHERS {
        ensure!(
            history::files(&clang.for_target(target), &releases, &activity)? == history,
            "the activity records have had other layouts on {target}"
        );
    }
    let ids = callback_ids::files(&cupti, record_fields::files(&activity)?)?;

    let mut stale = Vec::new();
    for (folder, files) in [
        ("crates/nvml-sys/src/generated", nvml.files(Files::new())?),
        ("crates/cupti-sys/src/generated", cupti.files(history)?),
        ("crates/nvml/src/generated", nvml_ids::files(&nvml)?),
        ("crates/cupti/src/generated", ids),
        ("crates/sim/src/nvml/generated", reflection::files(&nvml)?),
    ] {
        let new = render::finish(files)?;
        let old = read(&root.join(folder))?;
        if old != new {
            if !check {
                write(&root.join(folder), &old, &new)?;
            }
            println!("{folder}:");
            // The simulator's files only repeat what nvml-sys has.
            if !folder.starts_with("crates/sim") {
                for change in changes::list(&old, &new) {
                    println!("  {change}");
                }
            }
            stale.push(folder);
        }
    }
    ensure!(
        !check || stale.is_empty(),
        "the headers give other files than those in {}. Run `cargo xtask bindgen` and commit",
        stale.join(" and ")
    );
    if stale.is_empty() {
        println!("the bindings are up to date");
    }
    Ok(())
}

fn read(folder: &Path) -> Result<Files> {
    let mut files = Files::new();
    if folder.exists() {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let text = fs::read_to_string(entry.path())
                .with_context(|| format!("cannot read {}", entry.path().display()))?;
            files.insert(entry.file_name().to_string_lossy().into_owned(), text);
        }
    }
    Ok(files)
}

fn write(folder: &Path, old: &Files, new: &Files) -> Result<()> {
    fs::create_dir_all(folder)?;
    for name in old.keys().filter(|name| !new.contains_key(*name)) {
        fs::remove_file(folder.join(name))?;
    }
    for (name, text) in new {
        fs::write(folder.join(name), text).with_context(|| format!("cannot write {name}"))?;
    }
    Ok(())
}
