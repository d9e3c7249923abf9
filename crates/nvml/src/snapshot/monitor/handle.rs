//! Starting, asking and stopping a monitor.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::latest::{LatestReadings, Problem};
use super::shared::{Order, Settings, Shared};
use super::supervisor;
use crate::snapshot::metrics::{Metrics, Snapshot};
use crate::snapshot::sampler::SamplerBuilder;
use crate::{Nvml, Result};

/// Polls every GPU in the background, and keeps going whatever the driver does.
///
/// Use it in an exporter or a scheduler, which must answer at once and outlive a failing GPU. It
/// starts NVML itself, and starts it again if that fails or no GPU is left. It follows GPUs as they
/// come, go and are renumbered, and lets a laptop's sleep. Dropping it ends its threads, without
/// waiting for them.
///
/// ```
/// use std::time::Duration;
///
/// use nvml::snapshot::{Metrics, Sampler};
///
/// # let _sim = nvkit_sim::NvmlSim::new()?.install();
/// let builder = Sampler::builder(Metrics::VERDICT).monitor(Duration::from_secs(1));
/// let monitor = builder.count_xids(true).start(nvml::Nvml::init_if_awake)?;
/// // Later, on any thread:
/// for gpu in &monitor.latest().gpus {
///     println!("{:?} {:?}", gpu.snapshot.power, gpu.health);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping a monitor ends it"]
pub struct Monitor(Arc<Shared>);

/// Options for a [`Monitor`], from [`SamplerBuilder::monitor`].
#[must_use]
pub struct MonitorBuilder(Settings);

impl SamplerBuilder {
    /// Options for a [`Monitor`] that polls every GPU once in each `period`.
    ///
    /// It also reads each GPU's UUID, which it knows the GPU by. A GPU whose poll is later than the
    /// [`deadline`](Self::deadline) is hung. GPM metrics and PCIe rates are read at every fifth
    /// poll, or at the one nearest to 5 seconds if that is sooner.
    pub fn monitor(self, period: Duration) -> MonitorBuilder {
        let Self { mut options, extra } = self;
        options.metrics |= Metrics::UUID;
        (options.period, options.sleep) = (Some(period), Some(Default::default()));
        MonitorBuilder(Settings {
            options,
            extra,
            period,
            counts_xids: false,
            on_snapshot: Box::new(|_, _| {}),
            on_problems: Box::new(|_| {}),
        })
    }
}

impl MonitorBuilder {
    /// Whether to count Xid errors, which takes a second thread for each GPU. Linux only.
    pub fn count_xids(mut self, counts: bool) -> Self {
        self.0.counts_xids = counts;
        self
    }

    /// As [`SamplerBuilder::let_sleep`], but it is on by default. While every GPU is left alone,
    /// NVML is shut down too.
    pub fn let_sleep(mut self, lets: bool) -> Self {
        self.0.options.sleep = lets.then(Default::default);
        self
    }

    /// Has `each` called with every new snapshot, and with the metrics that were read for it and
    /// not repeated. A GPU's first has only its constants, and a `status` of `Pending`.
    ///
    /// It runs on the GPU's thread, so it should be quick. If it panics, that GPU is polled no
    /// more, and reads as hung.
    pub fn on_snapshot(
        mut self,
        each: impl Fn(&Snapshot, Metrics) + Send + Sync + 'static,
    ) -> Self {
        self.0.on_snapshot = Box::new(each);
        self
    }

    /// Has `tell` called with all the problems, whenever they change. A start that fails is told at
    /// once, and the GPUs are looked at every 5 seconds.
    pub fn on_problems(mut self, tell: impl Fn(&[Problem]) + Send + Sync + 'static) -> Self {
        self.0.on_problems = Box::new(tell);
        self
    }

    /// Starts the monitor, and returns at once. `init` starts NVML. With [`Nvml::init`] that wakes
    /// a laptop's GPU once, and with [`Nvml::init_if_awake`] never.
    ///
    /// It fails only if no thread can be started.
    pub fn start(self, init: impl Fn() -> Result<Nvml> + Send + 'static) -> Result<Monitor> {
        let shared = Arc::new(Shared::new(self.0));
        shared.spawn("nvml monitor".into(), |shared| {
            supervisor::supervise(shared, init)
        })?;
        Ok(Monitor(shared))
    }
}

impl Monitor {
    /// What is known now. It never calls the driver, and lists no GPU until its first poll.
    ///
    /// Until something changes, each call gives the same allocation. So [`Arc::ptr_eq`] tells
    /// whether what you have made of the last one is still good.
    pub fn latest(&self) -> Arc<LatestReadings> {
        self.0.store.lock().latest()
    }

    /// Has each GPU read once more, with every metric, and then no more. It does not wait.
    pub fn stop(&self) {
        self.0.order(Order::ReadOnceMore);
    }

    /// [Stops](Self::stop), and waits for the last readings. A GPU that has not given its own
    /// within `timeout` is hung.
    pub fn finish(self, timeout: Duration) -> Arc<LatestReadings> {
        self.stop();
        self.0.await_threads(timeout);
        let mut store = self.0.store.lock();
        store.mark_unfinished_as_hung();
        store.latest()
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.0.order(Order::End);
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = &self.0.settings.options;
        f.debug_tuple("Monitor").field(options).finish()
    }
}

impl fmt::Debug for MonitorBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MonitorBuilder")
            .field(&self.0.options)
            .finish()
    }
}
