//! `nvkit diff`.

use std::path::PathBuf;

use nvkit_trace::diff::group_into_runs;
use nvkit_trace::text::short_kernel_names;
use nvkit_trace::{Diff, Summary};

use crate::render::diff::text;
use crate::render::output;
use crate::render::summary::TOP;
use crate::render::terminal::escape_json;
use crate::{Result, traces};

#[derive(clap::Args)]
#[command(
    override_usage = "nvkit diff [OPTIONS] <OLD> <NEW>\n       \
                      nvkit diff [OPTIONS] --old <FILE>... --new <FILE>...",
    after_help = "The exit code is 1 if the limit is exceeded, and 2 if nothing can be compared."
)]
pub(crate) struct Args {
    /// A trace of the old version, or a folder of its runs or ranks
    #[arg(value_name = "OLD", required_unless_present = "old")]
    #[arg(requires = "second", conflicts_with_all = ["old", "new"])]
    first: Option<PathBuf>,
    /// The same for the new version
    #[arg(value_name = "NEW")]
    second: Option<PathBuf>,
    /// Several traces of the old version, in place of OLD
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "new")]
    old: Vec<PathBuf>,
    /// Several traces of the new version, in place of NEW
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "old")]
    new: Vec<PathBuf>,
    /// Fail if a step has grown by more than this, such as 5%, and by more than the runs' noise
    #[arg(long, value_name = "PERCENT", value_parser = parse_share)]
    fail_above: Option<f64>,
    /// What --fail-above looks at
    #[arg(
        long,
        value_name = "TIME",
        default_value = "gpu-time",
        requires = "fail_above"
    )]
    gate: Gate,
    /// Print JSON, with every name in full
    #[arg(long)]
    json: bool,
    /// The kernels and the lines to show
    #[arg(long, value_name = "N", default_value_t = TOP, conflicts_with = "json")]
    top: usize,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Gate {
    /// The time of a step in which the GPU is busy
    GpuTime,
    /// All the time of a step, which also depends on the host
    StepTime,
}

fn parse_share(text: &str) -> std::result::Result<f64, String> {
    let number = text.trim().strip_suffix('%');
    let percent = number
        .unwrap_or(text)
        .trim()
        .replace(',', ".")
        .parse::<f64>()
        .ok();
    match percent.filter(|it| it.is_finite() && *it >= 0.0) {
        Some(percent) if number.is_none() && percent > 0.0 && percent < 1.0 => Err(format!(
            "it could be a percentage or a fraction; write {percent}% or {}%",
            (percent * 1e8).round() / 1e6
        )),
        Some(percent) => Ok(percent / 100.0),
        None => Err("write a percentage, such as 5%".into()),
    }
}

/// Returns the exit code.
pub(crate) fn run(args: &Args) -> u8 {
    match compare(args) {
        Ok(None) => 0,
        Ok(Some(regression)) => {
            output::notice(&regression);
            1
        }
        Err(error) => {
            output::notice(&error.to_string());
            2
        }
    }
}

/// Returns how the limit is exceeded, if it is.
fn compare(args: &Args) -> Result<Option<String>> {
    let diff = Diff::new(
        &runs(&args.first, &args.old)?,
        &runs(&args.second, &args.new)?,
    )?;
    output::print(&match args.json {
        true => escape_json(&serde_json::to_string_pretty(&diff)?) + "\n",
        false => text(&diff, args.top),
    })?;
    let (change, reasons) = match args.gate {
        Gate::GpuTime => (&diff.gpu_time, &diff.kernels),
        Gate::StepTime => (&diff.step_time, &diff.causes),
    };
    Ok(args
        .fail_above
        .filter(|&limit| change.exceeds(limit))
        .map(|limit| {
            let most = reasons.iter().find(|it| it.change_ns > 0.0);
            let most =
                most.map(|it| format!(", most of all in {}", short_kernel_names([&*it.name])[0]));
            format!(
                "the {} has grown by {:.1}%{}, and the limit is {}%",
                change.name,
                100.0 * change.ratio().unwrap_or(0.0),
                most.unwrap_or_default(),
                (limit * 1e8).round() / 1e6,
            )
        }))
}

/// A gate that passed without one of its files would mislead, so each has to be read.
fn runs(one: &Option<PathBuf>, several: &[PathBuf]) -> Result<Vec<Summary>> {
    let (summaries, problems) = traces::read(&[one.as_slice(), several].concat());
    if !problems.is_empty() {
        return Err(problems.join("\n").into());
    }
    for summary in &summaries {
        for trace in summary
            .traces
            .iter()
            .filter(|it| it.is_truncated || it.has_failed || summary.lost.dropped > 0)
        {
            output::notice(&format!(
                "{} is incomplete; `nvkit report` says how",
                trace.file
            ));
        }
    }
    Ok(group_into_runs(summaries))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_a_percentage_however_it_is_typed() {
        for text in ["5%", "5", "5 %", " 5.0% ", "5,0%", "+5%"] {
            assert_eq!(parse_share(text), Ok(0.05), "{text}");
        }
        assert!(
            parse_share("0.05")
                .unwrap_err()
                .ends_with("write 0.05% or 5%")
        );
        for text in ["", "%", "-5%", "nan", "five"] {
            assert!(parse_share(text).is_err(), "{text}");
        }
    }
}
