//! Reading the traces that a command is given.

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use nvkit_trace::Summary;

use crate::Result;

/// How the names of the traces in a folder end.
const ENDINGS: [&str; 4] = [".pftrace", ".pftrace.gz", ".json", ".json.gz"];

/// A summary for each trace in these files and folders, and why any file is left out.
pub(crate) fn read(paths: &[PathBuf]) -> (Vec<Summary>, Vec<String>) {
    let (mut summaries, mut problems) = (Vec::new(), Vec::new());
    for path in paths {
        let files = files(path)
            .map_err(|why| problems.push(format!("cannot read {}: {why}", path.display())));
        for file in files.unwrap_or_default() {
            match read_file(&file) {
                Ok(more) => summaries.extend(more),
                Err(error) => problems.push(error.to_string()),
            }
        }
    }
    (summaries, problems)
}

fn files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = fs::read_dir(path)?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        // macOS leaves a hidden file of the same ending beside each that it copies.
        !name.starts_with('.') && ENDINGS.iter().any(|it| name.ends_with(it)) && file.is_file()
    });
    files.sort();
    match files.is_empty() {
        true => Err(io::Error::other(
            "the folder has no .pftrace or .json file, gzipped or not",
        )),
        false => Ok(files),
    }
}

fn read_file(file: &Path) -> Result<Vec<Summary>> {
    if file.as_os_str() != "-" {
        let opened = File::open(file).map_err(|it| format!("cannot read {}: {it}", file.display()));
        return Ok(Summary::read_each(opened?, file)?);
    }
    if io::stdin().is_terminal() {
        return Err("cannot read standard input: it is a terminal; pipe a trace in".into());
    }
    Ok(Summary::read_each(io::stdin(), "standard input")?)
}
