//! The `nvkit` command.

#![forbid(unsafe_code)]

mod overview;
mod terminal;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use nvkit_sim::NvmlSim;
use nvml::Nvml;

use crate::overview::Overview;

/// Shows what the NVIDIA GPUs of this machine are doing.
#[derive(Parser)]
#[command(
    version,
    after_help = "Set NVKIT_NVML_LIBRARY to load one particular libnvidia-ml.\n\
                  The exit code is 1 if there is no driver or a query failed, and 2 for bad usage."
)]
struct Args {
    /// Show a recording of a real GPU, which needs no driver
    #[arg(long)]
    sim: bool,
}

fn main() -> ExitCode {
    let problems = run(&Args::parse()).unwrap_or_else(|error| vec![error]);
    for problem in &problems {
        let lines: Vec<_> = problem.lines().map(terminal::escape).collect();
        // There is nowhere left to report a failure of stderr.
        let _ = writeln!(io::stderr(), "nvkit: {}", lines.join("\n"));
    }
    if problems.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

/// Prints what can be read, and returns the failures among the rest.
fn run(args: &Args) -> Result<Vec<String>, String> {
    let (nvml, label) = if args.sim {
        let sim = NvmlSim::new().map_err(|error| error.to_string())?;
        let nvml = sim.init().map_err(|error| error.to_string())?;
        (nvml, "Simulated: this is a recording, not this machine.\n")
    } else {
        let hint = |error| format!("{error}\nTo try nvkit without a GPU, run `nvkit --sim`.");
        (Nvml::init().map_err(hint)?, "")
    };
    let Overview { text, problems } = Overview::of(&nvml);
    match write!(io::stdout(), "{label}{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write the output: {error}"))
        }
        _ => Ok(problems),
    }
}
