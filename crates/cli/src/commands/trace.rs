//! `nvkit trace`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{self, Command};
use std::thread;
use std::time::Duration;

use bytesize::ByteSize;
use clap::error::ErrorKind;
use clap::{CommandFactory, ValueEnum};
use nvkit_sim::{CuptiSim, NvmlSim};
use nvkit_trace::{Error, Options, Recorder, Summary, Target, Trigger, exit_like};
use nvml::EnergyMeter;

use super::standby::tell_failure_to_start;
use crate::render::output;
use crate::render::summary::{TOP, text};
use crate::{Result, time};

#[derive(clap::Args)]
#[command(
    after_help = "The exit code is the program's. If it did not start, the code is 127 if it \
                        was not found, 126 if it cannot be run, and 1 if FILE cannot be written. \
                        With --pid or --all, it is 1 if nothing could be traced."
)]
pub(crate) struct Args {
    /// The file to write. An earlier trace is kept as FILE.~N~, and any other file is refused
    #[arg(short, long, value_name = "FILE", default_value = "trace.pftrace")]
    output: PathBuf,
    /// Trace this process and its descendants, which were started by `nvkit run`, until Ctrl-C
    #[arg(short, long, conflicts_with_all = ["all", "command", "no_wait"])]
    pid: Option<u32>,
    /// Trace every process of yours that was started by `nvkit run`, until Ctrl-C
    #[arg(long, conflicts_with_all = ["command", "no_wait"])]
    all: bool,
    /// Which CUDA calls to record
    #[arg(long, value_enum, default_value_t = Api::Key)]
    api: Api,
    /// Which stacks to record, for the lines behind kernels and idle time
    #[arg(long, value_enum, default_value_t = Stacks::Python)]
    stacks: Stacks,
    /// Sample the GPUs' hardware counters, to see what limits each large kernel. With --pid, the
    /// process need not stand by
    #[arg(long)]
    counters: bool,
    /// Wait this long before recording: seconds, or a time such as 5m or 300ms
    #[arg(long, value_name = "TIME", value_parser = time::any)]
    delay: Option<Duration>,
    /// Finish the file after this long. The program goes on
    #[arg(long, value_name = "TIME", value_parser = time::positive)]
    duration: Option<Duration>,
    /// Record from cudaProfilerStart to cudaProfilerStop, or for the next NVTX range of this name.
    /// The first needs CUPTI attached beforehand, which slows launches a little
    #[arg(long, value_name = "cudaProfilerStart|RANGE", value_parser = trigger)]
    start_on: Option<Trigger>,
    /// Record again this often, and add each window to the file
    #[arg(long, value_name = "TIME", value_parser = time::positive)]
    every: Option<Duration>,
    /// With --every, finish the file before it grows beyond this, such as 200MB [default: 1GiB]
    #[arg(long, value_name = "SIZE", requires = "every")]
    max_size: Option<ByteSize>,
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

#[derive(Clone, Copy, ValueEnum)]
enum Stacks {
    /// None, so the file has no names of functions or files
    None,
    /// Those of CPython 3.10 to 3.14
    Python,
}

/// `nvtx:` goes before the name of a range that would be taken for the profiler's function.
fn trigger(text: &str) -> std::result::Result<Trigger, &'static str> {
    // The last is Nsight's word for it.
    const PROFILER: [&str; 3] = ["cudaProfilerStart", "cuProfilerStart", "cudaProfilerApi"];
    match text.strip_prefix("nvtx:").unwrap_or(text) {
        "" => Err("name a range, or cudaProfilerStart"),
        _ if PROFILER.iter().any(|it| it.eq_ignore_ascii_case(text)) => Ok(Trigger::CudaProfiler),
        name => Ok(Trigger::NvtxRange(name.into())),
    }
}

impl Args {
    fn target(&self) -> Option<Target> {
        self.pid
            .map(Target::Process)
            .or(self.all.then_some(Target::All))
    }

    /// What is wrong with them that clap does not see.
    fn fault(&self, is_simulated: bool) -> Option<&'static str> {
        if self.command.is_empty() && self.target().is_none() && !is_simulated {
            return Some(
                "name a program, as in `nvkit trace -- python train.py`, or a running job with \
                 --pid or --all, or add --sim",
            );
        }
        match (self.every, self.duration) {
            _ if self.output.as_os_str() == "-" => Some(
                "`-o -` is refused, since standard output is the program's; name a file, or a pipe \
                 as in `-o >(gzip > run.gz)`",
            ),
            (Some(_), None) if self.start_on.is_none() => {
                Some("--every needs --duration or --start-on")
            }
            (Some(every), Some(duration)) if every <= duration => {
                Some("--every must be longer than --duration")
            }
            _ => None,
        }
    }

    fn options(&self) -> Options {
        let options = Options::new()
            .api(match self.api {
                Api::None => nvkit_trace::Api::None,
                Api::Key => nvkit_trace::Api::Key,
                Api::All => nvkit_trace::Api::All,
            })
            .stacks(match self.stacks {
                Stacks::None => nvkit_trace::Stacks::None,
                Stacks::Python => nvkit_trace::Stacks::Python,
            })
            .counters(self.counters)
            .delay(self.delay.unwrap_or_default())
            .duration(self.duration.unwrap_or(Duration::MAX))
            .max_size(
                self.max_size
                    .map_or(Options::MAX_SIZE, |size| size.as_u64()),
            )
            .wait_for_descendants(!self.no_wait)
            .on_notice(output::notice);
        let options = self
            .start_on
            .iter()
            .cloned()
            .fold(options, Options::start_on);
        self.every.into_iter().fold(options, Options::every)
    }
}

/// With a program, this ends the process as that did.
pub(crate) fn run(args: &Args, sim: Option<NvmlSim>) -> Result<()> {
    if let Some(fault) = args.fault(sim.is_some()) {
        crate::Args::command()
            .error(ErrorKind::InvalidValue, fault)
            .exit();
    }
    let mut options = args.options();
    if let Some(sim) = &sim {
        options = options.nvml(sim.init()?).label(sim.label().join("\n"));
    }

    if let Some(target) = args.target() {
        conclude(Recorder::create(&args.output, &options)?.attach(target)?);
        return Ok(());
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
        Err(error @ Error::Spawn { .. }) => process::exit(tell_failure_to_start(&error).into()),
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
