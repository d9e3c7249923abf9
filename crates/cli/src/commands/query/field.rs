//! What a field is, and finding one by its name.

use nvml::snapshot::{Metrics, Missing, Naming, Reading, Series, Snapshot};
use nvml::{Device, ProcessInfo};

use super::value::{self, Absent, Cell};

/// Series that nvidia-smi calls `N/A`, and not `[N/A]`.
const WITHOUT_BRACKETS: [&str; 1] = ["temperature.memory"];

pub(super) struct Field {
    /// The one in the header, and then its aliases, split by spaces.
    names: String,
    /// Empty if there is none.
    pub(super) unit: String,
    /// A sentence that says what it is.
    pub(super) help: String,
    pub(super) source: Source,
}

pub(super) enum Source {
    /// From what a row has anyway, once the sampler has these metrics. Such a field still names a
    /// GPU that has been lost.
    Row(Metrics, Box<dyn Fn(&Row<'_>) -> Cell + Send + Sync>),
    /// From the driver, on the GPU's own thread. It is for what no other output shows.
    Gpu(Box<dyn Fn(&Device) -> Cell + Send + Sync>),
}

/// The subject of one line.
pub(super) struct Row<'a> {
    pub(super) gpu: &'a Snapshot,
    pub(super) gpu_count: u32,
    pub(super) driver_version: &'a Reading<String>,
    pub(super) process: Result<&'a Process, Absent>,
}

pub(super) struct Process {
    pub(super) info: ProcessInfo,
    pub(super) name: Cell,
}

impl Field {
    pub(super) fn name(&self) -> &str {
        self.names().next().unwrap_or_default()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.names.split(' ')
    }

    /// `text`, and then the unit in brackets if there is one.
    pub(super) fn with_unit(&self, text: &str) -> String {
        match &*self.unit {
            "" => text.into(),
            unit => format!("{text} [{unit}]"),
        }
    }
}

/// The fields of one kind of query.
#[derive(Default)]
pub(super) struct Fields(pub(super) Vec<Field>);

impl Fields {
    /// Adds a field that a row has. A unit follows the names in brackets.
    pub(super) fn row(
        &mut self,
        names: impl AsRef<str>,
        help: impl Into<String>,
        metrics: Metrics,
        read: impl Fn(&Row<'_>) -> Cell + Send + Sync + 'static,
    ) {
        let read = move |row: &Row<'_>| match read(row) {
            Err(Absent::UNSUPPORTED) if row.gpu.is_deprecated(metrics) => Err(Absent::Retired),
            cell => cell,
        };
        self.add(
            names.as_ref(),
            help.into(),
            Source::Row(metrics, Box::new(read)),
        );
    }

    /// Adds the library's series whose names begin with `start`, unless they are here already.
    pub(super) fn series(&mut self, start: &str) {
        for series in Series::named(Naming::NvidiaSmi) {
            let names = Vec::from_iter(series.names(Naming::NvidiaSmi));
            let name = names[0];
            if !name.starts_with(start) || self.0.iter().any(|field| field.name() == name) {
                continue;
            }
            let (unit, cell) = value::spelling(series.unit());
            let read = move |row: &Row<'_>| match series.value(row.gpu) {
                Err(Missing::Unsupported) if WITHOUT_BRACKETS.contains(&name) => Err(Absent::Bare),
                value => cell(value?),
            };
            self.row(
                format!("{} [{unit}]", names.join(" ")),
                series.help(),
                series.metrics(),
                read,
            );
        }
    }

    /// Adds a field that the driver is asked for.
    pub(super) fn gpu(
        &mut self,
        names: impl AsRef<str>,
        help: impl Into<String>,
        read: impl Fn(&Device) -> Cell + Send + Sync + 'static,
    ) {
        self.add(names.as_ref(), help.into(), Source::Gpu(Box::new(read)));
    }

    fn add(&mut self, names: &str, help: String, source: Source) {
        let (names, unit) = names.split_once(" [").unwrap_or((names, ""));
        self.0.push(Field {
            names: names.into(),
            unit: unit.trim_end_matches(']').into(),
            help,
            source,
        });
    }

    /// The position of the field of this name.
    pub(super) fn find(&self, name: &str) -> Option<usize> {
        let is_it = |field: &Field| field.names().any(|own| own == name);
        self.0.iter().position(is_it)
    }

    /// The names that are most like `wanted`.
    pub(super) fn nearest(&self, wanted: &str) -> Vec<&str> {
        // The work grows with the length, and no real name is near this long.
        let wanted = String::from_iter(wanted.chars().take(100)).to_lowercase();
        let likeness = |name: &&str| {
            let name = name.to_lowercase();
            let bonus = f64::from(u8::from(name.contains(&wanted)));
            ((strsim::jaro_winkler(&wanted, &name) + bonus) * 1e6) as u32
        };
        let best_names = self
            .0
            .iter()
            .filter_map(|it| it.names().max_by_key(likeness));
        let mut names = Vec::from_iter(best_names);
        names.sort_by_cached_key(|name| std::cmp::Reverse(likeness(name)));
        names.truncate(3);
        names
    }
}
