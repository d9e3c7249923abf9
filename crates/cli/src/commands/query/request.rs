//! Printing chosen fields, once or again and again.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{mem, thread};

use nvkit_core::process::exit_now;
use nvkit_core::time::Ticker;

use super::dialect::Dialect;
use super::failure::Failure;
use super::format::{Format, Table};
use super::outcome::Outcome;
use super::poll::{Query, RowReader};
use super::select;
use super::subject::Subject;
use crate::machine::{Machine, START_TIMEOUT};
use crate::render::output;
use crate::signals;

#[derive(Debug, PartialEq)]
pub(crate) struct Request {
    pub(crate) subject: Subject,
    /// The fields, as they were typed.
    pub(crate) names: Vec<String>,
    pub(crate) format: Format,
    /// The GPUs. With none, it is all.
    pub(crate) ids: Vec<String>,
    pub(crate) period: Option<Duration>,
    pub(crate) file: Option<PathBuf>,
    pub(crate) timeout: Duration,
    pub(crate) dialect: Dialect,
}

impl Request {
    /// Returns the exit code.
    pub(crate) fn print(&self, machine: &Machine, stdout: &mut dyn Write) -> Result<u8, Failure> {
        let names = self.names.iter().filter(|name| !name.is_empty());
        let query = Arc::new(Query::new(self.subject, names.clone())?);
        if self.period.is_some() {
            // A signal is the usual end of a loop. A poll is one write, so no line is cut short.
            let _ = signals::on_stop(|| exit_now(0));
        }
        machine.label().iter().for_each(|line| output::notice(line));
        let mut reader = self.start(machine, query.clone())?;
        let table = Table {
            format: self.format,
            columns: names.map(String::as_str).zip(query.columns()).collect(),
            subject: self.subject.key(),
            is_simulated: reader.is_simulated,
        };

        let mut ticker = self.period.map(Ticker::new);
        let (mut header, mut file, mut told) = (Some(table.header()), None, Vec::new());
        loop {
            let mut outcome = Outcome::new(self.dialect);
            let rows = reader.poll(&mut outcome);
            let news = outcome.problems.iter().filter(|it| !told.contains(*it));
            news.for_each(|problem| output::notice(problem));
            // A loop that has begun outlasts a time in which no GPU answers.
            if header.is_some() || !outcome.has_silent_gpu() {
                outcome.check()?;
            }

            let body = (table.body(&rows)).map_err(|error| Failure::Output(error.to_string()))?;
            let text = header.take().unwrap_or_default() + &body;
            let out: &mut dyn Write = match (&self.file, &mut file) {
                (_, Some(file)) => file,
                // Only now, so that a query that fails leaves the file as it was.
                (Some(path), file) => file.insert(File::create(path).map_err(|error| {
                    Failure::Output(format!("cannot write {}: {error}", path.display()))
                })?),
                (None, _) => stdout,
            };
            if !self.dialect.write(out, &text)? {
                return Ok(0);
            }

            let Some(ticker) = &mut ticker else {
                // Shutting NVML down takes time, and could hang.
                mem::forget(reader);
                return Ok(outcome.exit_code());
            };
            told = outcome.problems;
            if self.file.is_some() {
                thread::sleep(ticker.until_next());
            } else if !output::is_read_after(ticker.until_next()) {
                return Ok(0);
            }
        }
    }

    fn start(&self, machine: &Machine, query: Arc<Query>) -> Result<RowReader, Failure> {
        let (ids, timeout) = (self.ids.clone(), self.timeout);
        let started = machine.start(START_TIMEOUT.saturating_add(timeout), move |nvml| {
            let mut indices = None;
            if !ids.is_empty() {
                let (found, problems) = select::resolve(&nvml, &ids, timeout)?;
                problems.iter().for_each(|problem| output::notice(problem));
                indices = Some(found);
            }
            RowReader::new(query, &nvml, indices, timeout)
        });
        started.map_err(Failure::Start)
    }
}
