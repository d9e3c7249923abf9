//! `nvkit capture`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use nvkit_core::output_file::OutputFile;
use nvkit_sim::{Identifiers, NvmlSim};

use crate::Result;
use crate::machine::{Machine, START_TIMEOUT};
use crate::render::output;

#[derive(clap::Args)]
#[command(
    after_help = "The exit code is 1 if a GPU gave no answer. The others are still recorded."
)]
pub(crate) struct Args {
    /// The file to write. An earlier capture is kept as FILE.~N~ [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Keep UUIDs, serial numbers, host names, and the paths and arguments of programs
    #[arg(long)]
    keep_identifiers: bool,
}

/// Returns the exit code.
pub(crate) fn run(args: &Args, machine: &Machine) -> Result<u8> {
    let Some(path) = args
        .output
        .as_deref()
        .filter(|path| path.as_os_str() != "-")
    else {
        let (json, code) = record(args, machine)?;
        return Ok(output::print(&json).map(|()| code)?);
    };
    let explain = |error: io::Error| format!("cannot write {}: {error}", path.display());
    let is_capture = |path: &Path| NvmlSim::from_file(path).is_ok();
    let mut file = OutputFile::open(path, "capture", is_capture).map_err(explain)?;
    let (json, code) = record(args, machine)?;
    let written = file
        .start()
        .and_then(|mut to| to.write_all(json.as_bytes()));
    written.map_err(explain)?;
    if let Some(backup) = file.keep() {
        output::notice(&format!(
            "the earlier capture is kept as {}",
            backup.display()
        ));
    }
    Ok(code)
}

fn record(args: &Args, machine: &Machine) -> Result<(String, u8)> {
    let identifiers = match args.keep_identifiers {
        true => Identifiers::Keep,
        false => Identifiers::Replace,
    };
    if let Some(sim) = &machine.sim {
        return Ok((sim.capture(identifiers)?, 0));
    }
    let (nvml, mut code) = (machine.start(START_TIMEOUT, Ok)?, 0);
    let json = nvkit_sim::capture_with_notices(&nvml, identifiers, |problem| {
        output::notice(problem);
        code = 1;
    })?;
    Ok((json, code))
}
