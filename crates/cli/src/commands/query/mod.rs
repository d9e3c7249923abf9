//! `nvkit query`, which prints what `nvidia-smi --query-gpu` prints.

mod field;
mod fields;
mod format;
mod poll;
mod select;
mod value;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use nvkit_core::process::exit_now;
use nvkit_core::time::Ticker;
use nvml::Status;
use nvml::snapshot::Missing;

use self::format::{Format, Table};
use self::poll::{Poll, Query, RowReader};
use crate::machine::{Machine, START_TIMEOUT, StartError, explain};
use crate::render::output;
use crate::{signals, time};

// The exit codes are nvidia-smi's.
const BAD_ARGUMENT: u8 = 2;
const NO_PERMISSION: u8 = 4;
const NOT_FOUND: u8 = 6;
const NO_LIBRARY: u8 = 12;
const GPU_LOST: u8 = 15;
const OTHER: u8 = 255;

#[derive(clap::Args)]
#[command(
    args_override_self = true,
    group = clap::ArgGroup::new("subject").required(true),
    after_help = "The exit codes are nvidia-smi's: 2 for a bad argument, 6 if there is no such \
                  GPU, 9 or 12 if there is no driver, and 15 if a GPU is lost or hung."
)]
pub(crate) struct Args {
    /// The fields to print of each GPU, such as index,name,memory.used
    #[arg(long, value_name = "FIELDS", group = "subject")]
    query_gpu: Option<String>,
    /// The fields to print of each process that uses CUDA, such as pid,used_memory
    #[arg(long, value_name = "FIELDS", group = "subject")]
    query_compute_apps: Option<String>,
    /// List the fields of --query-gpu
    #[arg(long, group = "subject")]
    help_query_gpu: bool,
    /// List the fields of --query-compute-apps
    #[arg(long, group = "subject")]
    help_query_compute_apps: bool,
    /// csv[,noheader][,nounits], or json for typed values in one line a poll
    #[allow(rustdoc::broken_intra_doc_links)]
    #[arg(long, default_value = "csv")]
    format: Format,
    /// Only these GPUs, by index, UUID, bus id or serial number
    #[arg(
        short,
        long,
        value_name = "ID,...",
        value_delimiter = ',',
        allow_negative_numbers = true
    )]
    id: Vec<String>,
    /// Print again and again, with this many seconds between [default: 5]
    #[arg(
        short = 'l', long = "loop", value_name = "SECONDS", value_parser = time::positive,
        num_args = 0..=1, default_missing_value = "5", overrides_with = "loop_ms"
    )]
    period: Option<Duration>,
    /// As --loop, in milliseconds. Also -lms
    #[arg(long, value_name = "MILLISECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    loop_ms: Option<u64>,
    /// Write to this file, in place of standard output
    #[arg(short, long, value_name = "FILE")]
    filename: Option<PathBuf>,
    /// Call a GPU hung if it takes longer than this
    #[arg(long, value_name = "TIME", value_parser = time::positive, default_value = "5s")]
    timeout: Duration,
}

/// Respells nvidia-smi's `-lms`, which would be read as `-l ms`.
pub(crate) fn respell(arguments: &mut [OsString]) {
    let is_flag = |argument: &&mut OsString| argument.as_encoded_bytes().starts_with(b"-");
    let mut rest = arguments.iter_mut().skip(1).skip_while(is_flag);
    if rest.next().is_some_and(|command| command == "query") {
        rest.filter(|it| *it == "-lms")
            .for_each(|it| *it = "--loop-ms".into());
    }
}

/// An exit code, and its reason.
struct Failure(u8, String);

impl From<StartError> for Failure {
    fn from(error: StartError) -> Self {
        let code = match &error {
            StartError::Nvml(nvml::Error::Load(_)) => NO_LIBRARY,
            StartError::Nvml(error) => match error.status() {
                Some(Status::GpuNotFound) => NOT_FOUND,
                status => match status.map(u32::from) {
                    Some(code @ (3 | 4 | 8 | 9 | 11..=15 | 17 | 18)) => code as u8,
                    _ => OTHER,
                },
            },
            StartError::NoResult(_) => OTHER,
        };
        Self(code, error.to_string())
    }
}

/// Returns the exit code.
pub(crate) fn run(args: &Args, machine: &Machine) -> u8 {
    print(args, machine, &mut io::stdout()).unwrap_or_else(|Failure(code, reason)| {
        output::notice(&reason);
        code
    })
}

fn print(args: &Args, machine: &Machine, stdout: &mut dyn Write) -> Result<u8, Failure> {
    let is_of_processes = args.query_compute_apps.is_some() || args.help_query_compute_apps;
    let (fields, subject, help) = match is_of_processes {
        true => (
            fields::of_processes(),
            "processes",
            "--help-query-compute-apps",
        ),
        false => (fields::of_gpus(), "gpus", "--help-query-gpu"),
    };
    let Some(names) = args.query_gpu.as_ref().or(args.query_compute_apps.as_ref()) else {
        return write(stdout, &fields.help()).map(|_| 0);
    };
    let names = names
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty());
    let chosen = names
        .clone()
        .map(|name| fields.find(name))
        .collect::<Result<_, _>>();
    let refuse = |problem| Failure(BAD_ARGUMENT, format!("{problem}; {help} lists all"));
    let query = Arc::new(Query {
        chosen: chosen.map_err(refuse)?,
        fields,
        is_of_processes,
    });
    let table = Table {
        format: args.format,
        columns: names.zip(query.columns()).collect(),
        subject,
        is_simulated: machine.sim.is_some(),
    };

    let period = args.loop_ms.map(Duration::from_millis).or(args.period);
    if period.is_some() {
        // A signal is the usual end of a loop. A poll is one write, so no line is cut short.
        let _ = signals::on_stop(|| exit_now(0));
    }
    machine.label().iter().for_each(|line| output::notice(line));
    let mut reader = start(args, machine, query.clone())?;
    let mut file = None;
    let (mut text, mut told) = (table.header(), Vec::new());
    let mut ticker = period.map(Ticker::new);
    loop {
        let poll = reader.poll();
        match (poll.permitted, poll.denied) {
            (0, 0) => return Err(Failure(NOT_FOUND, "no devices were found".into())),
            (0, _) => return Err(Failure(NO_PERMISSION, Status::NoPermission.to_string())),
            _ => {}
        }
        text += &table
            .body(&poll.rows)
            .map_err(|error| Failure(OTHER, error.to_string()))?;
        let out: &mut dyn Write = match (&args.filename, &mut file) {
            (_, Some(file)) => file,
            // Only now, so that a query that fails leaves the file as it was.
            (Some(path), file) => file.insert(File::create(path).map_err(|error| {
                Failure(OTHER, format!("cannot write {}: {error}", path.display()))
            })?),
            (None, _) => stdout,
        };
        if !write(out, &std::mem::take(&mut text))? {
            return Ok(0);
        }
        let problems = problems(&poll);
        let news = problems.iter().filter(|problem| !told.contains(*problem));
        news.for_each(|problem| output::notice(problem));
        told = problems;
        match &mut ticker {
            Some(ticker) if args.filename.is_some() => thread::sleep(ticker.until_next()),
            Some(ticker) => {
                if !output::is_read_after(ticker.until_next()) {
                    return Ok(0);
                }
            }
            None => {
                // Shutting NVML down takes time, and could hang.
                std::mem::forget(reader);
                return Ok(exit_code(&poll));
            }
        }
    }
}

fn problems(poll: &Poll) -> Vec<String> {
    let faults = poll.faults.iter().map(|&(index, why)| explain(index, why));
    let unlisted = (poll.unlisted.iter())
        .map(|(index, why)| format!("GPU {index}: its processes cannot be listed: {why}"));
    faults.chain(unlisted).collect()
}

fn exit_code(poll: &Poll) -> u8 {
    let is_failure = |(_, why): &_| !matches!(why, Missing::Unsupported | Missing::Denied);
    match (poll.faults.is_empty(), poll.unlisted.iter().any(is_failure)) {
        (false, _) => GPU_LOST,
        (true, true) => OTHER,
        (true, false) => 0,
    }
}

fn start(args: &Args, machine: &Machine, query: Arc<Query>) -> Result<RowReader, Failure> {
    let (ids, timeout) = (args.id.clone(), args.timeout);
    let started = machine.start(START_TIMEOUT.saturating_add(timeout), move |nvml| {
        let mut indices = None;
        if !ids.is_empty() {
            let (found, problems) = select::resolve(&nvml, &ids, timeout)?;
            problems.iter().for_each(|problem| output::notice(problem));
            indices = Some(found);
        }
        RowReader::new(query, &nvml, indices, timeout)
    });
    Ok(started?)
}

/// Returns whether anyone still reads.
fn write(out: &mut dyn Write, text: &str) -> Result<bool, Failure> {
    output::write(out, text).map_err(|reason| Failure(OTHER, reason))
}

#[cfg(test)]
mod tests;
