//! Polling at the caller's pace.

use std::time::Instant;

use super::extra::Extra;
use super::metrics::{Metrics, Snapshot};
use super::options::{MOST_GPUS, Options};
use super::reader::{Pass, Reader, Source};
use super::reading::Reading;
use super::worker::Worker;
use crate::gpm::GpmMetric;
use crate::prelude::*;

/// Takes [`Snapshot`]s of a fixed set of devices. `T` is what an
/// [`extra`](SamplerBuilder::extra) reading gives.
#[derive(Debug)]
pub struct Sampler<T = ()>(Readers<T>);

#[derive(Debug)]
enum Readers<T> {
    Inline(Vec<Reader<T>>),
    Threaded(Vec<Worker<T>>, Duration),
}

/// Options for a [`Sampler`], from [`Sampler::builder`].
#[derive(Debug, Clone)]
#[must_use]
pub struct SamplerBuilder<T = ()> {
    pub(super) options: Options,
    pub(super) extra: Option<Extra<T>>,
}

impl Sampler {
    /// Samples `metrics` on every GPU, with the default options.
    pub fn new(nvml: &Nvml, metrics: Metrics) -> Result<Self> {
        Self::builder(metrics).all_gpus(nvml)
    }

    /// Options for sampling `metrics`.
    pub fn builder(metrics: Metrics) -> SamplerBuilder {
        let (options, extra) = (Options::new(metrics), None);
        SamplerBuilder { options, extra }
    }
}

impl<T: Send + 'static> Sampler<T> {
    /// One snapshot of each device, in order. They are read in parallel.
    ///
    /// A device that misses the deadline is [`Missing::Hung`](super::Missing::Hung). While that
    /// call is stuck, later polls say so at once; when it returns, they read the device again.
    pub fn poll(&mut self) -> Vec<Snapshot> {
        self.poll_into(|snapshot, _| snapshot)
    }

    /// As [`poll`](Self::poll), with the [`extra`](SamplerBuilder::extra) reading of each device.
    pub fn poll_with_extra(&mut self) -> Vec<(Snapshot, Reading<T>)> {
        self.poll_into(|snapshot, extra| (snapshot, extra))
    }

    fn poll_into<U>(&mut self, join: impl Fn(Snapshot, Reading<T>) -> U) -> Vec<U> {
        let join = |(snapshot, extra)| join(snapshot, extra);
        match &mut self.0 {
            Readers::Inline(readers) => {
                readers.iter_mut().for_each(|it| it.read(Pass::Due));
                readers.iter_mut().map(Reader::take).map(join).collect()
            }
            Readers::Threaded(workers, deadline) => {
                let start = Instant::now();
                workers.iter_mut().for_each(Worker::ask);
                let answer = |worker: &mut Worker<T>| worker.answer(start, *deadline);
                workers.iter_mut().map(answer).map(join).collect()
            }
        }
    }
}

impl<T> Drop for Sampler<T> {
    fn drop(&mut self) {
        if let Readers::Threaded(workers, deadline) = &mut self.0 {
            let start = Instant::now();
            workers.iter_mut().for_each(Worker::request_end);
            for worker in workers {
                worker.finish(start, *deadline);
            }
        }
    }
}

impl SamplerBuilder {
    /// Adds a reading of your own, which runs after the metrics and under the same deadline.
    ///
    /// `start` is called for each device, and again when one that was lost is back. It returns
    /// the function that reads that device, which may keep state between polls. If that fails
    /// with [`Missing::Lost`](super::Missing::Lost), the device counts as lost.
    ///
    /// ```
    /// use nvml::snapshot::{Metrics, Sampler};
    ///
    /// # let nvml = nvkit_sim::NvmlSim::new()?.init()?;
    /// let mut sampler = Sampler::builder(Metrics::NAME)
    ///     .extra(|gpu| move |_| Ok(gpu.remapped_rows()?))
    ///     .all_gpus(&nvml)?;
    /// for (gpu, rows) in sampler.poll_with_extra() {
    ///     println!("{:?}: {rows:?}", gpu.name);
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn extra<T, R>(
        self,
        start: impl Fn(Device) -> R + Send + Sync + 'static,
    ) -> SamplerBuilder<T>
    where
        R: FnMut(&Snapshot) -> Reading<T> + Send + Sync + 'static,
    {
        SamplerBuilder {
            options: self.options,
            extra: Some(Extra::new(start)),
        }
    }
}

impl<T> SamplerBuilder<T> {
    /// Adds GPM metrics, which arrive in [`Snapshot::gpm`].
    pub fn gpm_metrics(mut self, metrics: impl IntoIterator<Item = GpmMetric>) -> Self {
        self.options.gpm.extend(metrics);
        self
    }

    /// Adds GPM metrics of each of the [`Metrics::MIG_INSTANCES`].
    pub fn instance_gpm_metrics(mut self, metrics: impl IntoIterator<Item = GpmMetric>) -> Self {
        self.options.instance_gpm.extend(metrics);
        self
    }

    /// How long a poll waits for a device. The default is 2 seconds.
    ///
    /// A deadline takes one thread for each device. With `None` there are no threads: the caller
    /// reads one device after another, and waits for as long as the driver does.
    pub fn deadline(mut self, deadline: impl Into<Option<Duration>>) -> Self {
        self.options.deadline = deadline.into();
        self
    }

    /// How old the [`Metrics::SETTINGS`] may be. The default is 5 seconds.
    pub fn settings_interval(self, interval: Duration) -> Self {
        self.interval(Metrics::SETTINGS, interval)
    }

    /// Reads `metrics` at most once in each `interval`, in place of what their group says. Polls in
    /// between repeat the last values. Constants and rates are not affected.
    pub fn interval(mut self, metrics: Metrics, interval: Duration) -> Self {
        let (metrics, all) = (metrics - Metrics::CONSTANTS, &mut self.options.intervals);
        all.iter_mut().for_each(|(earlier, _)| *earlier -= metrics);
        all.push((metrics, interval));
        self
    }

    /// The span that the [`Metrics::AVERAGES`] cover. The default is a second.
    pub fn average_window(mut self, window: Duration) -> Self {
        self.options.average_window = window;
        self
    }

    /// Whether to leave a laptop's GPU asleep, and to stop reading an idle one for a while so that
    /// it can fall asleep. Its readings are then [`Missing::Asleep`](super::Missing::Asleep).
    ///
    /// By default a sampler's polls wake it. A [monitor](Self::monitor) has a setting of its own.
    pub fn let_sleep(mut self, lets: bool) -> Self {
        self.options.sleep = lets.then(Default::default);
        self
    }

    /// Samples every GPU that there is now. One that is lost is looked for again on each poll.
    pub fn all_gpus(self, nvml: &Nvml) -> Result<Sampler<T>> {
        let count = nvml.device_count()?;
        if count > MOST_GPUS {
            return Err(Error::BadAnswer {
                function: "nvmlDeviceGetCount_v2",
                problem: "claims over a thousand GPUs",
            });
        }
        Ok(self.gpus(nvml, 0..count))
    }

    /// Samples the GPUs at these indices. Even finding them is under the deadline.
    pub fn gpus(self, nvml: &Nvml, indices: impl IntoIterator<Item = u32>) -> Sampler<T> {
        let source = |index| (index, Source::Index(nvml.clone(), index));
        self.start(indices.into_iter().map(source))
    }

    /// Samples these GPUs or MIG devices. [`Snapshot::index`] is then the position among them.
    pub fn devices(self, devices: impl IntoIterator<Item = Device>) -> Sampler<T> {
        self.start((0..).zip(devices.into_iter().map(Source::Device)))
    }

    fn start(self, sources: impl Iterator<Item = (u32, Source)>) -> Sampler<T> {
        let Self { options, extra } = self;
        let reader = |(index, source)| Reader::new(index, source, options.clone(), extra.clone());
        let readers = sources.map(reader);
        Sampler(match options.deadline {
            None => Readers::Inline(readers.collect()),
            Some(deadline) => Readers::Threaded(readers.map(Worker::new).collect(), deadline),
        })
    }
}
