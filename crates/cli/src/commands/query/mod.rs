//! `nvkit query`, which prints what `nvidia-smi --query-gpu` prints.

mod dialect;
mod failure;
mod field;
mod fields;
mod format;
mod list;
mod outcome;
mod poll;
mod request;
mod select;
mod subject;
mod value;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use clap_lex::OsStrExt;

pub(crate) use self::dialect::Dialect;
pub(crate) use self::failure::*;
pub(crate) use self::format::Format;
pub(crate) use self::list::print as print_list;
pub(crate) use self::request::Request;
pub(crate) use self::subject::Subject;
pub(crate) use self::value::words;
use crate::machine::Machine;
use crate::render::output;
use crate::time;

// What nvidia-smi takes where the number is left out.
pub(crate) const DEFAULT_LOOP_SECONDS: &str = "5";
pub(crate) const DEFAULT_LOOP_MS: &str = "100";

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
    /// List the GPUs and their MIG devices, with their UUIDs
    #[arg(
        short = 'L', long, group = "subject",
        conflicts_with_all = ["format", "id", "period", "loop_ms", "filename"]
    )]
    list_gpus: bool,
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
        num_args = 0..=1, default_missing_value = DEFAULT_LOOP_SECONDS, overrides_with = "loop_ms"
    )]
    period: Option<Duration>,
    /// As --loop, in milliseconds. Also -lms [default: 100]
    #[arg(
        long, value_name = "MILLISECONDS", value_parser = clap::value_parser!(u64).range(1..),
        num_args = 0..=1, default_missing_value = DEFAULT_LOOP_MS
    )]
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
    let mut rest = (arguments.iter_mut().skip(1)).skip_while(|it| it.starts_with("-"));
    if rest.next().is_none_or(|command| command != "query") {
        return;
    }
    for argument in rest {
        if let Some(value) = argument.strip_prefix("-lms")
            && (value.is_empty() || value.starts_with("="))
        {
            *argument = OsString::from_iter(["--loop-ms".as_ref(), value]);
        }
    }
}

/// The option of `query` that stands where a command should, if one does.
pub(crate) fn misplaced_option(arguments: &[OsString]) -> Option<&str> {
    let first = (arguments.iter().skip(1)).find(|it| !it.starts_with("--sim"))?;
    let option = first.split("=").next()?.to_str()?;
    let is_it = |own: &clap::Arg| {
        let short = own.get_short().map(|letter| format!("-{letter}"));
        let long = own.get_long().map(|word| format!("--{word}"));
        [short, long].iter().flatten().any(|name| name == option)
    };
    let command = <Args as clap::Args>::augment_args(clap::Command::new("query"));
    (option == "-lms" || command.get_arguments().any(is_it)).then_some(option)
}

/// Returns the exit code.
pub(crate) fn run(args: &Args, machine: &Machine) -> u8 {
    print(args, machine, &mut io::stdout()).unwrap_or_else(|failure| {
        output::notice(&failure.to_string());
        failure.code()
    })
}

fn print(args: &Args, machine: &Machine, stdout: &mut dyn Write) -> Result<u8, Failure> {
    let dialect = Dialect::Nvkit;
    if args.list_gpus {
        return list::print(machine, args.timeout, dialect, stdout);
    }
    let subject = match args.query_compute_apps.is_some() || args.help_query_compute_apps {
        true => Subject::Processes,
        false => Subject::Gpus,
    };
    let Some(names) = args.query_gpu.as_ref().or(args.query_compute_apps.as_ref()) else {
        return dialect.write(stdout, &subject.short_help()).map(|_| 0);
    };
    let request = Request {
        subject,
        names: names.split(',').map(|name| name.trim().into()).collect(),
        format: args.format,
        ids: args.id.clone(),
        period: args.loop_ms.map(Duration::from_millis).or(args.period),
        file: args.filename.clone(),
        timeout: args.timeout,
        dialect,
    };
    request.print(machine, stdout)
}

#[cfg(test)]
mod tests;
