//! The `nvkit` command.

#![forbid(unsafe_code)]

mod commands;
mod machine;
mod render;
mod signals;
mod sim;
mod time;
mod traces;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::*;
use crate::render::output;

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
    /// Print chosen fields as CSV, as `nvidia-smi --query-gpu` does, or as JSON
    Query(query::Args),
    /// Export the GPUs' metrics to Prometheus
    Serve(serve::Args),
    /// Check the driver, NVML and CUPTI, and say what to do about each problem
    #[command(after_help = "The exit code is 1 if there is an error, and 0 with only warnings.")]
    Doctor,
    /// Record every read-only NVML answer as JSON, for `nvkit --sim=FILE` and for tests
    Capture(capture::Args),
    /// Write the timeline of a program or a running job to a file for https://ui.perfetto.dev
    #[allow(rustdoc::bare_urls)]
    Trace(trace::Args),
    /// Run a program so that it can be traced at any later time, at no cost until then
    Run(standby::RunArgs),
    /// Print the settings of `nvkit run`, for a shell, a service or an image
    Env(standby::EnvArgs),
    /// Say why a job is slow, from the files of `nvkit trace` or of torch.profiler
    Report(report::Args),
    /// Say what changed in a job's steps between two traces, and fail if they got slower
    Diff(diff::Args),
    /// Print a script that completes nvkit's arguments in a shell
    Completions {
        /// The shell that will run it
        shell: clap_complete::Shell,
    },
}

fn main() {
    let arguments = Vec::from_iter(std::env::args_os());
    let code = match arguments.split_first() {
        Some((program, rest)) if nvidia_smi::is_named(program) => nvidia_smi::run(rest),
        _ => run(&parse(arguments)).unwrap_or_else(|error| tell(&[error.to_string()])),
    };
    // With no exit handlers: NVML's could wait for a thread that is stuck in the driver.
    nvkit_core::process::exit_now(code);
}

/// Exits if the arguments are wrong, or ask for help.
fn parse(mut arguments: Vec<OsString>) -> Args {
    query::respell(&mut arguments);
    Args::try_parse_from(&arguments).unwrap_or_else(|error| {
        let Some(option) = query::misplaced_option(&arguments) else {
            error.exit()
        };
        let advice = format!("{option} is an option of `nvkit query`: write `query` before it");
        Args::command().error(error.kind(), advice).exit()
    })
}

/// Does what it can, and returns the exit code.
fn run(args: &Args) -> Result<u8> {
    let machine = sim::machine(args.sim.as_ref())?;
    match &args.command {
        None => Ok(tell(&overview::run(&machine)?)),
        Some(Command::Query(args)) => Ok(query::run(args, &machine)),
        Some(Command::Serve(args)) => serve::run(args, machine).map(|()| 0),
        Some(Command::Doctor) => doctor::run(&machine),
        Some(Command::Capture(args)) => capture::run(args, &machine),
        Some(Command::Trace(args)) => trace::run(args, machine.sim).map(|()| 0),
        Some(Command::Run(args)) => Ok(standby::run(args)),
        Some(Command::Env(args)) => standby::env(args).map(|()| 0),
        Some(Command::Report(args)) => Ok(tell(&report::run(args)?)),
        Some(Command::Diff(args)) => Ok(diff::run(args)),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Args::command(), "nvkit", &mut script);
            Ok(output::print(&String::from_utf8(script)?).map(|()| 0)?)
        }
    }
}

/// Prints the problems, and returns the exit code.
fn tell(problems: &[String]) -> u8 {
    problems.iter().for_each(|problem| output::notice(problem));
    u8::from(!problems.is_empty())
}
