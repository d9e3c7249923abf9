//! The `nvkit` command.

#![forbid(unsafe_code)]

mod output;
mod overview;
#[cfg(target_os = "linux")]
mod report;
mod terminal;
#[cfg(target_os = "linux")]
mod trace;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use nvkit_sim::{Identifiers, NvmlSim};
use nvml::Nvml;

use crate::overview::Overview;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Shows what the NVIDIA GPUs of this machine are doing.
#[derive(Parser)]
#[command(
    version,
    after_help = "Set NVKIT_NVML_LIBRARY to load one particular libnvidia-ml.\n\
                  The exit code is 1 if there is no driver or a query failed, and 2 for bad usage."
)]
struct Args {
    /// Use a capture, or the built-in one of an H100, which needs no driver
    #[arg(long, global = true, value_name = "FILE", require_equals = true)]
    sim: Option<Option<PathBuf>>,

    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Record every read-only NVML answer as JSON, for `nvkit --sim=FILE` and for tests
    Capture {
        /// The file to write [default: standard output]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        /// Keep UUIDs, serial numbers, host names and the paths of programs
        #[arg(long)]
        keep_identifiers: bool,
    },
    /// Run a CUDA program, and write its timeline to a file that https://ui.perfetto.dev opens
    #[cfg(target_os = "linux")]
    #[allow(rustdoc::bare_urls)]
    Trace(trace::Args),
    /// Summarise the files of `nvkit trace`
    #[cfg(target_os = "linux")]
    Report(report::Args),
}

fn main() -> ExitCode {
    let problems = run(&Args::parse()).unwrap_or_else(|error| vec![error.to_string()]);
    problems.iter().for_each(|problem| output::notice(problem));
    if problems.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

/// Does what it can, and returns the failures among the rest.
fn run(args: &Args) -> Result<Vec<String>> {
    let load = |file: &Option<PathBuf>| file.as_ref().map_or_else(NvmlSim::new, NvmlSim::load);
    let sim = args.sim.as_ref().map(load).transpose()?;
    let real = || {
        let hint = |error| format!("{error}\nTo try nvkit without a GPU, run `nvkit --sim`.");
        Nvml::init().map_err(hint)
    };
    match (&args.command, sim) {
        (
            Some(Command::Capture {
                output,
                keep_identifiers,
            }),
            sim,
        ) => {
            let identifiers = if *keep_identifiers {
                Identifiers::Keep
            } else {
                Identifiers::Replace
            };
            let json = match sim {
                Some(sim) => sim.capture(identifiers)?,
                None => nvkit_sim::capture(&real()?, identifiers)?,
            };
            match output {
                Some(path) => output::save(path, &json)?,
                None => output::print(&json)?,
            }
            Ok(Vec::new())
        }
        #[cfg(target_os = "linux")]
        (Some(Command::Trace(args)), sim) => trace::run(args, sim).map(|()| Vec::new()),
        #[cfg(target_os = "linux")]
        (Some(Command::Report(args)), _) => report::run(args),
        (None, sim) => {
            let (nvml, label) = match sim {
                Some(sim) => (sim.init()?, label(&sim)),
                None => (real()?, String::new()),
            };
            let Overview { text, problems } = Overview::of(&nvml);
            output::print(&(label + &text))?;
            Ok(problems)
        }
    }
}

fn label(sim: &NvmlSim) -> String {
    String::from_iter(sim.label().iter().map(|line| terminal::escape(line) + "\n"))
}
