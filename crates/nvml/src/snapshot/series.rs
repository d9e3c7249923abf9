//! A snapshot as plain numbers, for outputs that treat every metric alike.

use super::composite::MigInstance;
use super::description::{Label, Naming, SeriesUnit};
use super::metrics::{Metrics, SERIES, Series, Snapshot};
use super::reading::{Missing, Reading};
use crate::Value;
use crate::gpm::GpmMetric;

impl Series {
    /// Every series. Later releases may add more.
    pub fn all() -> &'static [Self] {
        SERIES
    }

    /// Those that have a name in `naming`.
    pub fn named(naming: Naming) -> impl Iterator<Item = &'static Self> + Clone {
        SERIES.iter().filter(move |it| it.name(naming).is_some())
    }

    /// Its name in `naming`, if it is shown there.
    pub fn name(&self, naming: Naming) -> Option<&'static str> {
        self.names(naming).next()
    }

    /// That name, and then any aliases.
    pub fn names(&self, naming: Naming) -> impl Iterator<Item = &'static str> + use<> {
        self.description.names[naming as usize].split_terminator('|')
    }

    /// A sentence that says what it is.
    pub fn help(&self) -> &'static str {
        self.description.help
    }

    /// The unit of its numbers.
    pub fn unit(&self) -> SeriesUnit {
        self.description.unit
    }

    /// Whether it only grows, until the driver is reloaded.
    pub fn is_counter(&self) -> bool {
        self.description.is_counter
    }

    /// Whether each [MIG instance](MigInstance::snapshot) has a number of its own.
    pub fn is_per_instance(&self) -> bool {
        self.metrics == Metrics::MEMORY || self.gpm.is_some()
    }

    /// What a sampler must read for it, unless it is a [GPM metric](Self::gpm_metric).
    pub fn metrics(&self) -> Metrics {
        self.metrics
    }

    /// The [GPM metric](super::SamplerBuilder::gpm_metrics) that a sampler must read for it.
    pub fn gpm_metric(&self) -> Option<GpmMetric> {
        self.gpm
    }

    /// Its number in `snapshot`, or the first of them.
    pub fn value(&self, snapshot: &Snapshot) -> Reading<Value> {
        let mut first = None;
        (self.read)(snapshot, &mut |_, value| _ = first.get_or_insert(value))?;
        first.ok_or(Missing::Unsupported)
    }

    /// Gives `each` the numbers that `snapshot` has of it. A label tells a number from the others
    /// of its Prometheus name.
    pub fn for_each(&self, snapshot: &Snapshot, mut each: impl FnMut(Option<Label<'_>>, Value)) {
        let fixed = self.description.label.as_ref();
        let _ = (self.read)(snapshot, &mut |label, value| {
            each(label.or(fixed.map(|it| (it.0, &it.1 as _))), value);
        });
    }
}

impl MigInstance {
    /// Its memory and its GPM metrics in the form that a [`Series`] reads. The index is its id.
    pub fn snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot::new(self.id, Metrics::empty(), &[]);
        (snapshot.memory, snapshot.gpm) = (self.memory, self.gpm.clone());
        snapshot
    }
}
