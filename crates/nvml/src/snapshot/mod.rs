//! Every GPU's state in one cheap call, which a faulty GPU cannot hold up.
//!
//! ```no_run
//! use nvml::snapshot::{Metrics, Sampler};
//!
//! let nvml = nvml::Nvml::init()?;
//! let mut sampler = Sampler::new(&nvml, Metrics::default() | Metrics::ENERGY)?;
//! loop {
//!     for gpu in sampler.poll() {
//!         match gpu.power {
//!             Ok(power) => println!("{} draws {power}", gpu.index),
//!             Err(why) => println!("{}: {why}", gpu.index),
//!         }
//!     }
//!     std::thread::sleep(std::time::Duration::from_secs(1));
//! }
//! # Ok::<(), nvml::Error>(())
//! ```

mod metrics;
mod rates;
mod reader;
mod reading;
mod worker;

use std::time::Instant;

pub use self::metrics::{Metrics, Snapshot};
pub use self::rates::PcieRates;
use self::reader::{Reader, Source};
pub use self::reading::{Missing, Reading};
use self::worker::Worker;
use crate::gpm::GpmMetric;
use crate::prelude::*;

/// Takes [`Snapshot`]s of a fixed set of devices.
#[derive(Debug)]
pub struct Sampler(Readers);

#[derive(Debug)]
enum Readers {
    Inline(Vec<Reader>),
    Threaded(Vec<Worker>, Duration),
}

/// Options for a [`Sampler`], from [`Sampler::builder`].
#[derive(Debug, Clone)]
#[must_use]
pub struct SamplerBuilder {
    metrics: Metrics,
    gpm: Vec<GpmMetric>,
    deadline: Option<Duration>,
    settings_interval: Duration,
    average_window: Duration,
}

impl Sampler {
    /// Samples `metrics` on every GPU, with the default options.
    pub fn new(nvml: &Nvml, metrics: Metrics) -> Result<Self> {
        Self::builder(metrics).all_gpus(nvml)
    }

    /// Options for sampling `metrics`.
    pub fn builder(metrics: Metrics) -> SamplerBuilder {
        SamplerBuilder {
            metrics,
            gpm: Vec::new(),
            deadline: Some(Duration::from_secs(2)),
            settings_interval: Duration::from_secs(5),
            average_window: Duration::from_secs(1),
        }
    }

    /// One snapshot of each device, in order. They are read in parallel.
    ///
    /// A device that misses the deadline is [`Missing::Hung`]. While that call is stuck, later
    /// polls say so at once; when it returns, they read the device again.
    pub fn poll(&mut self) -> Vec<Snapshot> {
        match &mut self.0 {
            Readers::Inline(readers) => readers.iter_mut().map(|it| it.read().clone()).collect(),
            Readers::Threaded(workers, deadline) => {
                let start = Instant::now();
                workers.iter_mut().for_each(Worker::ask);
                let answer = |worker: &mut Worker| worker.answer(start, *deadline);
                workers.iter_mut().map(answer).collect()
            }
        }
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        if let Readers::Threaded(workers, deadline) = &mut self.0 {
            let start = Instant::now();
            workers.iter_mut().for_each(Worker::dismiss);
            for worker in workers {
                worker.finish(start, *deadline);
            }
        }
    }
}

impl SamplerBuilder {
    /// Adds GPM metrics, which arrive in [`Snapshot::gpm`].
    pub fn gpm_metrics(mut self, metrics: impl IntoIterator<Item = GpmMetric>) -> Self {
        self.gpm.extend(metrics);
        self
    }

    /// How long a poll waits for a device. The default is 2 seconds.
    ///
    /// A deadline takes one thread for each device. With `None` there are no threads: the caller
    /// reads one device after another, and waits for as long as the driver does.
    pub fn deadline(mut self, deadline: impl Into<Option<Duration>>) -> Self {
        self.deadline = deadline.into();
        self
    }

    /// How old the [`Metrics::SETTINGS`] may be. The default is 5 seconds.
    pub fn settings_interval(mut self, interval: Duration) -> Self {
        self.settings_interval = interval;
        self
    }

    /// The span that the [`Metrics::AVERAGES`] cover. The default is a second.
    pub fn average_window(mut self, window: Duration) -> Self {
        self.average_window = window;
        self
    }

    /// Samples every GPU that there is now. One that is lost is looked for again on each poll.
    pub fn all_gpus(self, nvml: &Nvml) -> Result<Sampler> {
        // Far more than a machine holds, and each would get a thread.
        const MOST_GPUS: u32 = 1024;
        let count = nvml.device_count()?;
        if count > MOST_GPUS {
            return Err(Error::BadAnswer {
                function: "nvmlDeviceGetCount_v2",
                problem: "claims over a thousand GPUs",
            });
        }
        Ok(self.start((0..count).map(|index| Source::Index(nvml.clone(), index))))
    }

    /// Samples these GPUs or MIG devices. [`Snapshot::index`] is then the position among them.
    pub fn devices(self, devices: impl IntoIterator<Item = Device>) -> Sampler {
        self.start(devices.into_iter().map(Source::Device))
    }

    fn start(self, sources: impl Iterator<Item = Source>) -> Sampler {
        let readers = (0..).zip(sources);
        let readers = readers.map(|(index, source)| Reader::new(index, source, self.clone()));
        Sampler(match self.deadline {
            None => Readers::Inline(readers.collect()),
            Some(deadline) => Readers::Threaded(readers.map(Worker::new).collect(), deadline),
        })
    }
}
