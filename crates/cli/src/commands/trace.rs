//! `nvkit trace`.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::{self, Command};
use std::thread;
use std::time::Duration;

use clap::{CommandFactory, ValueEnum};
use nvkit_sim::{CuptiSim, NvmlSim};
use nvkit_trace::{Error, Options, Recorder, Summary, exit_like};
use nvml::EnergyMeter;

use crate::render::output;
use crate::render::summary::{TOP, text};
use crate::{Result, time};

#[derive(clap::Args)]
#[command(
    after_help = "The exit code is the program's. If it did not start, the code is 127 if it \
                        was not found, 126 if it cannot be run, and 1 if FILE cannot be written."
)]
pub(crate) struct Args {
    /// The file to write. An earlier trace is kept as FILE.~N~, and any other file is refused
    #[arg(short, long, value_name = "FILE", default_value = "trace.pftrace")]
    output: PathBuf,
    /// Which CUDA calls to record
    #[arg(long, value_enum, default_value_t = Api::Key)]
    api: Api,
    /// Start recording this long after the program starts: seconds, or a time such as 5m or 300ms
    #[arg(long, value_name = "TIME", value_parser = time::any)]
    delay: Option<Duration>,
    /// Finish the file after this long. The program goes on
    #[arg(long, value_name = "TIME", value_parser = time::positive)]
    duration: Option<Duration>,
    /// Finish the file when the program ends, and cut the processes that outlive it
    #[arg(long)]
    no_wait: bool,
    /// The program and its arguments. With --sim, leave it out to trace a recorded one
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Api {
    /// None, so there are no arrows, and NVTX ranges have no GPU time
    None,
    /// Launches, copies, sets, waits, allocations and the loading of code
    Key,
    /// Every call, which slows the program more
    All,
}

/// With a program, this ends the process as that did.
pub(crate) fn run(args: &Args, sim: Option<NvmlSim>) -> Result<()> {
    let refuse = |kind, message| crate::Args::command().error(kind, message).exit();
    if args.command.is_empty() && sim.is_none() {
        let message = "name a program, as in `nvkit trace -- python train.py`, or add --sim";
        refuse(clap::error::ErrorKind::MissingRequiredArgument, message);
    }
    if args.output.as_os_str() == "-" {
        let message = "`-o -` is refused, since standard output is the program's; name a file, or \
                       a pipe as in `-o >(gzip > run.gz)`";
        refuse(clap::error::ErrorKind::InvalidValue, message);
    }
    let mut options = Options::new()
        .api(match args.api {
            Api::None => nvkit_trace::Api::None,
            Api::Key => nvkit_trace::Api::Key,
            Api::All => nvkit_trace::Api::All,
        })
        .delay(args.delay.unwrap_or_default())
        .duration(args.duration.unwrap_or(Duration::MAX))
        .wait_for_descendants(!args.no_wait)
        .on_notice(output::notice);
    if let Some(sim) = &sim {
        options = options.nvml(sim.init()?).label(sim.label().join("\n"));
    }

    let Some((program, arguments)) = args.command.split_first() else {
        let cupti = CuptiSim::new()?;
        let recorder = Recorder::create(&args.output, &options)?;
        let (played, summary) = recorder.watch(&cupti.load(), || {
            // It is over in milliseconds, and the GPU's readings change ten times a second.
            thread::sleep(EnergyMeter::REFRESH);
            cupti
                .play_now()
                .inspect(|()| thread::sleep(EnergyMeter::REFRESH))
        });
        conclude(summary);
        return Ok(played?);
    };
    let mut command = Command::new(program);
    command.args(arguments);
    match Recorder::create(&args.output, &options)?.run(command) {
        Ok((status, summary)) => {
            let mut processes = summary.traces.iter().flat_map(|trace| &trace.processes);
            if sim.is_some() && !processes.any(|process| process.used_cuda) {
                output::notice(
                    "--sim gives a program no simulated CUDA; to trace a recorded one, name none",
                );
            }
            conclude(summary);
            exit_like(status)
        }
        Err(ref error @ Error::Spawn { ref cause, .. }) => {
            output::notice(&error.to_string());
            process::exit(if cause.kind() == ErrorKind::NotFound {
                127
            } else {
                126
            })
        }
        Err(error) => Err(error.into()),
    }
}

fn conclude(mut summary: Summary) {
    // Each has been told in full, as it happened.
    for problem in summary
        .traces
        .iter_mut()
        .flat_map(|trace| &mut trace.problems)
    {
        if let Some((start, _)) = problem.split_once('\n') {
            *problem = format!("{} (see above)", start.trim_end_matches(" Tried:"));
        }
    }
    output::print_aside(&format!("\n{}", text(&summary, TOP)));
}
