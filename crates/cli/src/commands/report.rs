//! `nvkit report`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use nvkit_core::output_file::OutputFile;
use nvkit_trace::Summary;

use crate::render::summary::{TOP, text};
use crate::render::terminal::escape_json;
use crate::render::{flamegraph, output};
use crate::{Result, traces};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print JSON, with every name in full
    #[arg(long)]
    json: bool,
    /// The rows to show of each table of totals
    #[arg(long, value_name = "N", default_value_t = TOP, conflicts_with = "json")]
    top: usize,
    /// Also draw the GPU time by Python stack, as an SVG file. An earlier one is kept as FILE.~N~
    #[arg(long, value_name = "FILE")]
    flamegraph: Option<PathBuf>,
    /// A trace of nvkit's or torch.profiler's, one from each node or rank, or a folder of them. A
    /// file may be gzipped, and - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

/// Returns why any of the files is left out, or the flame graph is.
pub(crate) fn run(args: &Args) -> Result<Vec<String>> {
    let svg = args.flamegraph.as_deref().map(open).transpose()?;
    let (runs, mut problems) = traces::read(&args.files);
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
        problems.extend(svg.and_then(|(path, file)| draw(&summary, path, file).err()));
    }
    Ok(problems)
}

fn open(path: &Path) -> std::result::Result<(&Path, OutputFile), String> {
    if path.as_os_str() == "-" {
        return Err("`--flamegraph -` is refused, since standard output has the report".into());
    }
    let file = OutputFile::open(path, "flame graph", flamegraph::is_ours);
    Ok((path, file.map_err(|error| cannot_write(path, &error))?))
}

fn draw(summary: &Summary, path: &Path, mut file: OutputFile) -> std::result::Result<(), String> {
    if summary.stacks.iter().all(|it| it.time_ns == 0) {
        return Err(format!(
            "{} is not written: there is no GPU time to draw",
            path.display()
        ));
    }
    let written = flamegraph::draw(summary).and_then(|svg| file.start()?.write_all(&svg));
    written.map_err(|error| cannot_write(path, &error))?;
    if let Some(backup) = file.keep() {
        output::notice(&format!(
            "the earlier flame graph is kept as {}",
            backup.display()
        ));
    }
    Ok(())
}

fn cannot_write(path: &Path, error: &io::Error) -> String {
    format!("cannot write {}: {error}", path.display())
}
