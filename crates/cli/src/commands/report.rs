//! `nvkit report`.

use std::path::PathBuf;

use nvkit_trace::Summary;

use crate::render::output;
use crate::render::summary::{TOP, text};
use crate::render::terminal::escape_json;
use crate::{Result, traces};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print JSON, with every name in full
    #[arg(long)]
    json: bool,
    /// The rows to show of each table of totals
    #[arg(long, value_name = "N", default_value_t = TOP, conflicts_with = "json")]
    top: usize,
    /// A trace of nvkit's or torch.profiler's, one from each node or rank, or a folder of them. A
    /// file may be gzipped, and - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

/// Returns why any of the files is left out.
pub(crate) fn run(args: &Args) -> Result<Vec<String>> {
    let (runs, problems) = traces::read(&args.files);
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
