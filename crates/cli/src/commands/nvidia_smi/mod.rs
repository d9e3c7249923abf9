//! Standing in for nvidia-smi, when nvkit is run through a link of that name.

mod arguments;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::Path;

use nvml::Status;

use self::arguments::{Arguments, Refusal, Task};
use crate::commands::query::{self, BAD_ARGUMENT, Dialect, Failure, NO_LIBRARY, NOT_FOUND, OTHER};
use crate::machine::{GPU_TIMEOUT, Machine, StartError};
use crate::render::output;
use crate::render::terminal::escape;
use crate::sim;

const SERVED: &str = "This nvidia-smi is nvkit, which changes no GPU. It serves only:
  --query-gpu and --query-compute-apps, with --format, -i, -l, -lms and -f
  --help-query-gpu, --help-query-compute-apps and -L";

const NO_START: &str = "Failed to initialize NVML: Unknown Error";

/// Whether a program that was started as `path` is to be nvidia-smi.
pub(crate) fn is_named(path: &OsStr) -> bool {
    let name = Path::new(path).file_name().unwrap_or_default();
    (["nvidia-smi", "nvidia-smi.exe"].iter()).any(|it| name.eq_ignore_ascii_case(it))
}

/// Takes all that follows the program's name, and returns the exit code.
pub(crate) fn run(arguments: &[OsString]) -> u8 {
    let stdout = &mut io::stdout();
    let Arguments { task, sim } = match arguments::parse(arguments) {
        Ok(arguments) => arguments,
        Err(refusal) => return refuse(&refusal, stdout),
    };
    match sim::machine(sim.as_ref()) {
        Ok(machine) => perform(&task, &machine, stdout),
        Err(error) => fail(stdout, OTHER, NO_START, &error.to_string()),
    }
}

fn refuse(refusal: &Refusal, stdout: &mut dyn Write) -> u8 {
    let (code, problem) = match refusal {
        Refusal::Usage(problem) => (BAD_ARGUMENT, escape(problem)),
        Refusal::FormatAlone => (OTHER, "Option --format needs a query.".into()),
        Refusal::EmptyId => {
            // nvidia-smi ends this one with no line break.
            let headline = "Failed to parse device string on command line";
            let _ = Dialect::NvidiaSmi.write(stdout, headline);
            output::notice("Option --id names no GPU.");
            return OTHER;
        }
    };
    let reason = format!("{problem}\n{SERVED}");
    fail(stdout, code, &format!("ERROR: {problem}\n"), &reason)
}

fn perform(task: &Task, machine: &Machine, stdout: &mut dyn Write) -> u8 {
    let dialect = Dialect::NvidiaSmi;
    let result = match task {
        Task::Query(request) => request.print(machine, stdout),
        Task::List => query::print_list(machine, GPU_TIMEOUT, dialect, stdout),
        Task::Help(subject) => dialect.write(stdout, &subject.long_help()).map(|_| 0),
    };
    result.unwrap_or_else(|failure| {
        let (headline, reason) = (headline(&failure), failure.to_string());
        fail(stdout, failure.code(), &headline, &reason)
    })
}

/// nvidia-smi has its errors on standard output, so that is where its callers look. The cause and
/// the cure go to standard error.
fn fail(stdout: &mut dyn Write, code: u8, headline: &str, reason: &str) -> u8 {
    // That it cannot be written may be the very failure.
    let _ = Dialect::NvidiaSmi.write(stdout, &format!("{headline}\n"));
    output::notice(reason);
    code
}

/// Has the words by which scripts tell nvidia-smi's failures apart.
fn headline(failure: &Failure) -> String {
    let status = match failure {
        Failure::UnknownField { name, .. } => {
            let name = escape(name);
            return format!("Field \"{name}\" is not a valid field to query.\n");
        }
        Failure::Output(reason) => return format!("ERROR: {}\n", escape(reason)),
        Failure::Denied => Some(Status::NoPermission),
        Failure::Start(StartError::Nvml(error)) => error.status(),
        _ => None,
    };
    let line = match (failure.code(), status) {
        (NOT_FOUND, _) => "No devices were found",
        (NO_LIBRARY, _) => "Failed to initialize NVML: libnvidia-ml was not found",
        (_, Some(Status::DriverNotLoaded)) => "NVIDIA-SMI has failed: the driver is not loaded",
        (_, Some(status)) => return format!("Failed to initialize NVML: {}", query::words(status)),
        (_, None) => NO_START,
    };
    line.into()
}

#[cfg(test)]
mod tests;
