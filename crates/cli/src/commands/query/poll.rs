//! Reading the chosen fields of the chosen GPUs.

use std::sync::Arc;
use std::time::Duration;

use nvml::snapshot::{Metrics, Missing, Reading, Sampler, Snapshot};
use nvml::{Device, Nvml};

use super::failure::Failure;
use super::field::{Field, Fields, Process, Row, Source};
use super::outcome::Outcome;
use super::subject::Subject;
use super::value::{self, Absent, Cell};

/// What to read.
pub(super) struct Query {
    subject: Subject,
    fields: Fields,
    /// Positions among the fields.
    chosen: Vec<usize>,
}

pub(super) struct RowReader {
    query: Arc<Query>,
    pub(super) is_simulated: bool,
    gpu_count: u32,
    driver_version: Reading<String>,
    sampler: Sampler<Answers>,
}

struct Answers {
    /// Of the fields that the driver is asked for.
    cells: Vec<Cell>,
    processes: Vec<Process>,
}

impl Query {
    pub(super) fn new<'a>(
        subject: Subject,
        names: impl Iterator<Item = &'a String>,
    ) -> Result<Self, Failure> {
        let fields = subject.fields();
        let unknown = |name: &str| {
            let (nearest, option) = (fields.nearest(name).join(", "), subject.option());
            Failure::UnknownField {
                name: name.into(),
                advice: format!("The nearest are {nearest}; --help-{option} lists all"),
            }
        };
        let chosen = names.map(|name| fields.find(name).ok_or_else(|| unknown(name)));
        Ok(Self {
            subject,
            chosen: chosen.collect::<Result<_, _>>()?,
            fields,
        })
    }

    pub(super) fn columns(&self) -> impl Iterator<Item = &Field> {
        self.chosen.iter().map(|&position| &self.fields.0[position])
    }

    fn has(&self, name: &str) -> bool {
        self.columns().any(|field| field.name() == name)
    }

    fn ask(&self, gpu: &Device, snapshot: &Snapshot) -> Reading<Answers> {
        let mut cells = Vec::new();
        for field in self.columns() {
            if let Source::Gpu(read) = &field.source {
                match read(gpu) {
                    Err(Absent::Missing(Missing::Lost)) => return Err(Missing::Lost),
                    cell => cells.push(cell),
                }
            }
        }
        let process = |info: &nvml::ProcessInfo| Process {
            name: match self.has("process_name") {
                // With its folders, as nvidia-smi has it.
                true => (gpu.nvml().process_name(info.pid).map_err(Absent::from))
                    .and_then(|title| value::text(nvkit_core::process::program(&title))),
                false => Err(Missing::NotRequested.into()),
            },
            info: *info,
        };
        let processes = snapshot
            .compute_processes
            .iter()
            .flatten()
            .map(process)
            .collect();
        Ok(Answers { cells, processes })
    }
}

impl RowReader {
    /// Reads the GPUs at `indices`, or all.
    pub(super) fn new(
        query: Arc<Query>,
        nvml: &Nvml,
        indices: Option<Vec<u32>>,
        deadline: Duration,
    ) -> nvml::Result<Self> {
        let mut metrics = Metrics::from_iter(query.columns().map(|field| match field.source {
            Source::Row(metrics, _) => metrics,
            Source::Gpu(_) => Metrics::empty(),
        }));
        metrics.set(
            Metrics::COMPUTE_PROCESSES,
            query.subject == Subject::Processes,
        );
        let shared = query.clone();
        let builder = Sampler::builder(metrics)
            .deadline(deadline)
            .interval(metrics, Duration::ZERO)
            .extra(move |gpu| {
                let query = shared.clone();
                move |snapshot| query.ask(&gpu, snapshot)
            });
        Ok(Self {
            sampler: match indices {
                Some(indices) => builder.gpus(nvml, indices),
                None => builder.all_gpus(nvml)?,
            },
            is_simulated: nvml.is_simulated(),
            gpu_count: nvml.device_count()?,
            driver_version: match query.has("driver_version") || query.has("kmd_version") {
                true => nvml.driver_version().map_err(Missing::from),
                false => Err(Missing::NotRequested),
            },
            query,
        })
    }

    /// The rows. What goes wrong is noted in `outcome`.
    pub(super) fn poll(&mut self, outcome: &mut Outcome) -> Vec<Vec<Cell>> {
        let mut rows = Vec::new();
        for (gpu, answers) in self.sampler.poll_with_extra() {
            if !outcome.admit(&gpu) {
                continue;
            }
            if let (Subject::Processes, Err(why)) = (self.query.subject, &gpu.compute_processes) {
                outcome.unlisted(&gpu, "processes", *why);
            }
            let row = |process| self.row(&gpu, &answers, process);
            match (&gpu.compute_processes, &answers) {
                // One row for the GPU, also where no processes were asked for.
                (Err(why), _) | (_, Err(why)) => rows.push(row(Err((*why).into()))),
                (_, Ok(answers)) => rows.extend(answers.processes.iter().map(Ok).map(row)),
            }
        }
        rows
    }

    fn row(
        &self,
        gpu: &Snapshot,
        answers: &Reading<Answers>,
        process: Result<&Process, Absent>,
    ) -> Vec<Cell> {
        let row = Row {
            gpu,
            gpu_count: self.gpu_count,
            driver_version: &self.driver_version,
            process,
        };
        let mut asked = answers.iter().flat_map(|answers| &answers.cells).cloned();
        let why = answers.as_ref().err().copied().unwrap_or(Missing::Pending);
        let cell = |field: &Field| match &field.source {
            Source::Row(_, read) => read(&row),
            Source::Gpu(_) => asked.next().unwrap_or(Err(why.into())),
        };
        self.query.columns().map(cell).collect()
    }
}
