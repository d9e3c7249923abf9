//! nvidia-smi's command line.
//!
//! clap cannot read it: an option with one dash is a whole word there, and clap would take the
//! setters `-lgc` and `-fdm` for `-l gc` and `-f dm`.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

use clap_lex::OsStrExt;

use crate::commands::query::{
    DEFAULT_LOOP_MS, DEFAULT_LOOP_SECONDS, Dialect, Format, Request, Subject,
};
use crate::machine::GPU_TIMEOUT;

#[derive(Debug, PartialEq)]
pub(super) enum Task {
    Query(Request),
    List,
    Help(Subject),
}

#[derive(Debug, PartialEq)]
pub(super) struct Arguments {
    pub(super) task: Task,
    /// As for `nvkit` itself.
    pub(super) sim: Option<Option<PathBuf>>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Refusal {
    /// With a sentence that names what is wrong.
    Usage(String),
    // nvidia-smi has another exit code for these two.
    FormatAlone,
    EmptyId,
}

fn refuse<T>(problem: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal::Usage(problem.into()))
}

/// The options that say what to do. Only one may be given.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Query(Subject),
    List,
    Help(Subject),
}

impl Mode {
    fn of(option: &str) -> Option<Self> {
        Some(match option {
            "--query-gpu" => Self::Query(Subject::Gpus),
            "--query-compute-apps" => Self::Query(Subject::Processes),
            "--help-query-gpu" => Self::Help(Subject::Gpus),
            "--help-query-compute-apps" => Self::Help(Subject::Processes),
            "-L" | "--list-gpus" => Self::List,
            _ => return None,
        })
    }
}

/// Reads all that follows the program's name. Of an option that is repeated, the last counts.
pub(super) fn parse(arguments: &[OsString]) -> Result<Arguments, Refusal> {
    let mut request = Request {
        subject: Subject::Gpus,
        names: Vec::new(),
        format: Format::default(),
        ids: Vec::new(),
        period: None,
        file: None,
        timeout: GPU_TIMEOUT,
        dialect: Dialect::NvidiaSmi,
    };
    let (mut mode, mut sim, mut modifiers) = (None, None, Vec::new());
    let mut rest = arguments.iter().map(OsString::as_os_str).peekable();
    while let Some(argument) = rest.next() {
        let (option, attached) = match argument.split_once("=") {
            Some((option, value)) => (option.to_string_lossy(), Some(value)),
            None => (argument.to_string_lossy(), None),
        };
        let mut value = || attached.or_else(|| rest.next_if(|it| !is_option(it)));
        let mut required = || match value() {
            Some(value) => Ok(value),
            None => refuse(format!("Option {option} needs a value.")),
        };
        if let Some(new) = Mode::of(&option) {
            if mode.replace(new).is_some_and(|old| old != new) {
                return refuse(format!("Option {option} cannot follow another query."));
            }
            match new {
                Mode::Query(_) => request.names = split(required()?),
                _ if attached.is_some() => {
                    return refuse(format!("Option {option} takes no value."));
                }
                _ => {}
            }
            continue;
        }
        match &*option {
            "--sim" => {
                sim = Some(attached.map(PathBuf::from));
                continue;
            }
            "--format" => request.format = format(required()?)?,
            "-i" | "--id" => request.ids = ids(required()?)?,
            "-f" | "--filename" => request.file = Some(required()?.into()),
            "-l" | "--loop" => request.period = Some(period(value(), DEFAULT_LOOP_SECONDS, 1.0)?),
            "-lms" | "--loop-ms" => request.period = Some(period(value(), DEFAULT_LOOP_MS, 1e3)?),
            _ => return refuse(format!("Option {option} is not recognized.")),
        }
        modifiers.push(option);
    }

    let task = match (mode, modifiers.first()) {
        (Some(Mode::Query(subject)), _) => Task::Query(Request { subject, ..request }),
        (Some(Mode::Help(subject)), _) => Task::Help(subject),
        (Some(Mode::List), None) => Task::List,
        (Some(Mode::List), Some(option)) => return refuse(format!("-L takes no {option}.")),
        (None, Some(option)) if option == "--format" => return Err(Refusal::FormatAlone),
        (None, Some(option)) => return refuse(format!("Option {option} needs a query.")),
        (None, None) => {
            return refuse("The table that is printed with no arguments is not served.");
        }
    };
    Ok(Arguments { task, sim })
}

/// A negative number is a value.
fn is_option(argument: &OsStr) -> bool {
    matches!(argument.as_encoded_bytes(), [b'-', next, ..] if !next.is_ascii_digit())
}

fn split(list: &OsStr) -> Vec<String> {
    list.to_string_lossy()
        .split(',')
        .map(String::from)
        .collect()
}

fn format(words: &OsStr) -> Result<Format, Refusal> {
    let words = words.to_string_lossy();
    match Format::csv(words.split(',')) {
        Some(format) => Ok(format),
        None => refuse(format!("Format {words:?} is not csv[,noheader][,nounits].")),
    }
}

fn ids(list: &OsStr) -> Result<Vec<String>, Refusal> {
    match list.is_empty() {
        true => Err(Refusal::EmptyId),
        false => Ok(split(list)),
    }
}

/// As in nvidia-smi, a value that is no number counts as none.
fn period(value: Option<&OsStr>, default: &str, per_second: f64) -> Result<Duration, Refusal> {
    let given = value.and_then(OsStr::to_str).into_iter();
    let count = given.chain([default]).find_map(|it| it.parse::<f64>().ok());
    match count.map(|count| Duration::try_from_secs_f64(count / per_second)) {
        Some(Ok(period)) if !period.is_zero() => Ok(period),
        _ => refuse("The period of -l or -lms must be more than zero."),
    }
}
