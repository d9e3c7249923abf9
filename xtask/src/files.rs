//! Reading source files.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

pub(crate) fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// The text of all the files under a folder.
pub(crate) fn read_folder(folder: &Path) -> Result<String> {
    Ok(read_files(folder)?.into_values().collect())
}

/// Each file under a folder, by its path from there.
pub(crate) fn read_files(folder: &Path) -> Result<BTreeMap<String, String>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, name) = (entry.path(), entry.file_name().display().to_string());
        if path.is_dir() {
            let inner = read_files(&path)?.into_iter();
            files.extend(inner.map(|(file, text)| (format!("{name}/{file}"), text)));
        } else {
            files.insert(name, read(&path)?);
        }
    }
    Ok(files)
}
