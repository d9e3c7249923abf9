//! `nvkit report`.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use nvkit_trace::Summary;

use crate::Result;
use crate::render::output;
use crate::render::summary::{TOP, text};
use crate::render::terminal::escape_json;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print JSON, with every name in full
    #[arg(long)]
    json: bool,
    /// The rows to show of each table of totals
    #[arg(long, value_name = "N", default_value_t = TOP, conflicts_with = "json")]
    top: usize,
    /// One file, or one from each node of a job. It may be gzipped, and - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

/// Returns why any of the files is left out.
pub(crate) fn run(args: &Args) -> Result<Vec<String>> {
    let (mut runs, mut problems) = (Vec::new(), Vec::new());
    for file in &args.files {
        match read(file) {
            Ok(more) => runs.extend(more),
            Err(error) => problems.push(error.to_string()),
        }
    }
    let summary = Summary::merge_all(runs, |left_out, kept| {
        let (left_out, kept) = (&left_out.file, &kept.file);
        output::notice(&format!(
            "{left_out} holds the same run as {kept}, which is counted once"
        ));
    });
    if !summary.traces.is_empty() {
        output::print(&if args.json {
            escape_json(&serde_json::to_string_pretty(&summary)?) + "\n"
        } else {
            text(&summary, args.top)
        })?;
    }
    Ok(problems)
}

/// A summary for each trace in `file`.
fn read(file: &Path) -> Result<Vec<Summary>> {
    if file.as_os_str() != "-" {
        let opened = File::open(file).map_err(|it| format!("cannot read {}: {it}", file.display()));
        return Ok(Summary::read_each(opened?, file)?);
    }
    if io::stdin().is_terminal() {
        return Err("cannot read standard input: it is a terminal; pipe a trace in".into());
    }
    Ok(Summary::read_each(io::stdin(), "standard input")?)
}
