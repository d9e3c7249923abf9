//! The GPUs' readings as a source of events. They come from NVML, outside the program, and bring
//! the hardware counters with them.

use std::collections::{BTreeMap, HashMap};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, LazyLock, Once};
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use nvml::Nvml;
use nvml::snapshot::{
    Metrics, Missing, Monitor, Naming, Problem, Sampler, Series, SeriesUnit, Snapshot,
};

use super::counters::Counters;
use super::window::Window;
use crate::event::{Event, GpuInfo, Reading, ReadingStatus, Sink};

/// The driver refreshes its readings about this often.
const PERIOD: Duration = Duration::from_millis(100);

/// Energy costs the driver 3 ms, so it is read at every tenth poll, and at the end.
const SLOW_INTERVAL: Duration = Duration::from_millis(950);

/// For how long the end waits for the last readings. Brief work can be over before NVML starts.
const LAST_READINGS_TIMEOUT: Duration = Duration::from_millis(1500);

type LazyNvml = LazyLock<nvml::Result<Nvml>, Box<dyn FnOnce() -> nvml::Result<Nvml> + Send>>;

enum Update {
    /// With the metrics that were read for it.
    Polled(Box<Snapshot>, Metrics),
    Failed(String),
    Simulated,
}

/// One session for all the windows.
#[derive(Clone)]
pub(super) struct SharedNvml {
    session: Arc<LazyNvml>,
    /// Whoever gives us a simulator labels the trace too.
    is_given: bool,
}

/// Those of one window.
pub(super) struct GpuReadings {
    /// It is taken when the capture starts.
    nvml: Option<SharedNvml>,
    monitor: Option<Monitor>,
    counters: Option<Counters>,
    sender: Sender<Update>,
    updates: Receiver<Update>,
    gpus: BTreeMap<u32, GpuState>,
}

#[derive(Default)]
struct GpuState {
    is_described: bool,
    /// The first value of each track that has begun.
    first: HashMap<&'static str, f64>,
    has_counter_gone_back: bool,
    failure: Option<String>,
    has_told_failure: bool,
}

impl SharedNvml {
    /// Starts NVML, unless that is given, so that it is ready when a window opens.
    pub(super) fn start(given: Option<Nvml>) -> Self {
        let is_given = given.is_some();
        let session = Arc::new(LazyNvml::new(Box::new(|| {
            given.map_or_else(Nvml::init, Ok)
        })));
        // If this fails, the monitor starts it.
        let (theirs, thread) = (
            session.clone(),
            thread::Builder::new().name("nvkit-nvml".into()),
        );
        let _ = thread.spawn(move || _ = LazyLock::force(&theirs));
        Self { session, is_given }
    }

    /// Waits until it has started.
    pub(super) fn get(&self) -> nvml::Result<Nvml> {
        LazyLock::force(&self.session).clone()
    }
}

impl GpuReadings {
    pub(super) fn new(nvml: &SharedNvml, counters: Option<Counters>) -> Self {
        let (sender, updates) = mpsc::channel();
        Self {
            nvml: Some(nvml.clone()),
            monitor: None,
            counters,
            sender,
            updates,
            gpus: BTreeMap::new(),
        }
    }

    pub(super) fn has_counters(&self) -> bool {
        self.counters.is_some()
    }

    /// Does nothing after the first time.
    pub(super) fn start(&mut self) {
        let Some(nvml) = self.nvml.take() else { return };
        let [polled, failed, simulated] = [(); 3].map(|()| self.sender.clone());
        let told = Once::new();
        let init = move || {
            let session = nvml.get()?;
            if session.is_simulated() && !nvml.is_given {
                told.call_once(|| _ = simulated.send(Update::Simulated));
            }
            Ok(session)
        };
        let series = Series::named(Naming::Trace);
        let mut metrics = Metrics::NAME | series.clone().map(Series::metrics).collect();
        // The counters count other processes' work too.
        metrics.set(Metrics::COMPUTE_PROCESSES, self.has_counters());
        let started = Sampler::builder(metrics)
            .gpm_metrics(series.filter_map(Series::gpm_metric))
            .interval(Metrics::SLOW, SLOW_INTERVAL)
            .monitor(PERIOD)
            .let_sleep(false)
            .on_snapshot(move |gpu, fresh| {
                _ = polled.send(Update::Polled(gpu.clone().into(), fresh))
            })
            .on_problems(move |problems| {
                if let [Problem::Start(error)] = problems {
                    let _ = failed.send(Update::Failed(error.to_string()));
                }
            })
            .start(init);
        self.monitor = started
            .map_err(|error| self.sender.send(Update::Failed(error.to_string())))
            .ok();
    }

    /// Has each GPU read once more.
    pub(super) fn stop(&mut self) {
        if let Some(counters) = &mut self.counters {
            counters.stop();
        }
        self.monitor.iter().for_each(Monitor::stop);
    }

    /// Gives `sink` what has been read since the last time.
    pub(super) fn drain(&mut self, window: Window, sink: &mut impl Sink) {
        if let Some(counters) = &self.counters {
            counters.drain(window, sink);
        }
        for update in self.updates.try_iter() {
            match update {
                Update::Polled(gpu, fresh) => self
                    .gpus
                    .entry(gpu.index)
                    .or_default()
                    .add(&gpu, fresh, sink),
                Update::Failed(why) => sink.problem(format!("power and clocks are missing: {why}")),
                Update::Simulated => sink.take(Event::Note(
                    "the GPUs' readings are simulated, and are not this machine's".into(),
                )),
            }
        }
    }

    pub(super) fn finish(mut self, window: Window, sink: &mut impl Sink) {
        if let Some(counters) = self.counters.take() {
            counters.finish(window, sink);
        }
        let last = self
            .monitor
            .take()
            .map(|it| it.finish(LAST_READINGS_TIMEOUT));
        self.drain(window, sink);
        for gpu in last.iter().flat_map(|it| &it.gpus).map(|it| &it.snapshot) {
            if gpu.status == Err(Missing::Hung) {
                (self.gpus.entry(gpu.index).or_default()).add(gpu, Metrics::empty(), sink);
            }
        }
    }
}

impl GpuState {
    fn add(&mut self, snapshot: &Snapshot, fresh: Metrics, sink: &mut impl Sink) {
        let gpu = snapshot.index;
        let answers = matches!(snapshot.status, Ok(()) | Err(Missing::Pending));
        if answers && !std::mem::replace(&mut self.is_described, true) {
            let (name, uuid) = (snapshot.name.clone().ok(), snapshot.uuid.clone().ok());
            sink.take(Event::Gpu(GpuInfo {
                index: gpu,
                name,
                uuid,
            }));
        }
        let series = Series::named(Naming::Trace).filter(|it| fresh.contains(it.metrics()));
        let mut readings =
            Vec::from_iter(series.filter_map(|series| self.reading(series, snapshot)));
        if let (true, Ok(all)) = (
            fresh.contains(Metrics::COMPUTE_PROCESSES),
            &snapshot.compute_processes,
        ) {
            readings.extend(reading(snapshot, Reading::PROCESSES, all.len() as f64, ""));
        }

        // The last two are the ones that a summary adds up.
        let causes = [
            snapshot.status.err(),
            snapshot.throttle_reasons.err(),
            snapshot.energy.err(),
        ];
        let is_routine = |why: &_| {
            matches!(
                why,
                Missing::Pending | Missing::Unsupported | Missing::Denied
            )
        };
        let failure = causes
            .iter()
            .flatten()
            .find(|why| !is_routine(why))
            .map(Missing::to_string);
        let reset = "a counter went backwards, as after a reset of the GPU";
        let failure = failure.or(self.has_counter_gone_back.then(|| reset.into()));
        if failure != self.failure {
            if let Some(why) = &failure
                && !std::mem::replace(&mut self.has_told_failure, true)
            {
                sink.problem(format!("readings of GPU {gpu} are missing: {why}"));
            }
            self.failure.clone_from(&failure);
            sink.take(Event::ReadingStatus(ReadingStatus { gpu, failure }));
        }
        readings
            .into_iter()
            .for_each(|it| sink.take(Event::Reading(it)));
    }

    fn reading(&mut self, series: &Series, snapshot: &Snapshot) -> Option<Reading> {
        let name = series.name(Naming::Trace)?;
        let mut value = series.value(snapshot).ok()?.to_f64()?;
        // A flag that says why the GPU is throttled gets a track only once it is set.
        let is_cause = series.unit() == SeriesUnit::Flag && name != Reading::THROTTLED;
        if is_cause && value == 0.0 && !self.first.contains_key(name) {
            return None;
        }
        let first = *self.first.entry(name).or_insert(value);
        if series.is_counter() {
            self.has_counter_gone_back |= value < first;
            value = Some(value - first).filter(|_| !self.has_counter_gone_back)?;
        }
        let (value, unit) = match series.unit() {
            SeriesUnit::Milliwatts => (value / 1e3, "W"),
            SeriesUnit::Millijoules => (value / 1e3, "J"),
            SeriesUnit::Bytes => ((value / f64::from(1 << 20)).floor(), "MiB"),
            SeriesUnit::BytesPerSecond => (value, "B/s"),
            SeriesUnit::Megahertz => (value, "MHz"),
            SeriesUnit::Celsius => (value, "C"),
            SeriesUnit::Percent => (value, "%"),
            _ => (value, ""),
        };
        reading(snapshot, name, value, unit)
    }
}

fn reading(snapshot: &Snapshot, name: &str, value: f64, unit: &str) -> Option<Reading> {
    Some(Reading {
        gpu: snapshot.index,
        name: name.into(),
        unit: unit.into(),
        time: snapshot.time.duration_since(UNIX_EPOCH).ok()?.as_nanos() as u64,
        value,
    })
}
