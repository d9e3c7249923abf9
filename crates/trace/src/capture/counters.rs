//! The GPUs' hardware counters as a source of events. They are sampled from this process.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use cupti::counters::{
    Catalog, Collector, Interval, PmOptions, PmSampler, Running, Sample, Samples,
};
use cupti::{Cupti, Error};
use nix::time::{ClockId, clock_gettime};
use nvkit_core::time::now;
use nvml::Nvml;

use super::window::Window;
use crate::event::{CounterSample, Event, Sink, Usage};

/// For each GPU that is sampled. Reading a sample takes half as long, and GPUs take turns.
const INTERVAL: Duration = Duration::from_micros(200);

/// About what a GPU's system clock makes, for those that can only count its cycles.
const CYCLES_A_MICROSECOND: u64 = 1400;

/// It holds several seconds.
const BUFFER_BYTES: usize = 128 << 20;

const READ_PERIOD: Duration = Duration::from_millis(50);

/// For how long the end waits for the last samples, while none come.
const LAST_SAMPLES_TIMEOUT: Duration = Duration::from_secs(5);

/// For each [share](Usage::shares), the ways to get it, best first. A way is a sum of metrics.
const METRICS: [&[&[&str]]; 4] = [
    &[&["sm__cycles_active"]],
    &[
        &["sm__pipe_tensor_cycles_active_realtime_v2"],
        &["sm__pipe_tensor_cycles_active_realtime"],
        &["sm__pipe_tensor_cycles_active"],
    ],
    &[&["dram__read_throughput", "dram__write_throughput"]],
    &[&["sm__inst_executed_realtime"], &["sm__inst_executed"]],
];
const OF_PEAK: &str = ".avg.pct_of_peak_sustained_elapsed";

/// Those of one window. Sampling begins when this is made, and ends when it is dropped.
pub(super) struct Counters {
    stop: Option<Sender<()>>,
    updates: Receiver<Update>,
}

enum Update {
    Sampled(Vec<CounterSample>),
    Missing(String),
}

struct GpuSampler {
    /// NVML's index.
    gpu: u32,
    sampler: PmSampler<Running>,
    /// Those of each share.
    metrics: [Vec<String>; 4],
    interval: Duration,
    has_overflowed: bool,
}

impl Counters {
    /// It takes about a second, and fails with a line for the user unless some GPU is sampled.
    pub(super) fn start(cupti: Option<Cupti>, nvml: nvml::Result<Nvml>) -> Result<Self, String> {
        let fail = |why: String| format!("counters are missing: {why}");
        let nvml = nvml.map_err(|_| fail("NVML does not start; run `nvkit doctor`".into()))?;
        let cupti = cupti.map_or_else(Cupti::load, Ok);
        let found = cupti.and_then(|cupti| Ok((devices(&cupti)?, cupti)));
        let (devices, cupti) = found.map_err(|error| fail(explain(&error)))?;

        let (interval, mut gpus) = (INTERVAL * devices.len() as u32, Vec::new());
        let ((sender, updates), (stop, stopped)) = (mpsc::channel(), mpsc::channel());
        let mut failures = Vec::new();
        for (device, uuid) in (0..).zip(devices) {
            let index = nvml.device_by_uuid_bytes(uuid).and_then(|it| it.index());
            let start = |gpu| GpuSampler::start(&cupti, device, gpu, interval);
            match index.map(start) {
                Ok(Ok(gpu)) => gpus.push(gpu),
                Ok(Err(error)) => failures.push((device, explain(&error))),
                Err(error) => failures.push((device, error.to_string())),
            }
        }
        if gpus.is_empty() {
            let first = failures.into_iter().next();
            return Err(fail(first.map_or("CUDA sees no GPU".into(), |it| it.1)));
        }
        for (device, why) in failures {
            let _ = sender.send(Update::Missing(format!(
                "counters of cuda:{device} are missing: {why}"
            )));
        }
        let thread = thread::Builder::new().name("nvkit-counters".into());
        (thread.spawn(move || read_until(&stopped, gpus, &sender)))
            .map_err(|error| fail(format!("cannot start a thread: {error}")))?;
        let stop = Some(stop);
        Ok(Self { stop, updates })
    }

    /// Gives `sink` what has been sampled in `window` since the last time.
    pub(super) fn drain(&self, window: Window, sink: &mut impl Sink) {
        (self.updates.try_iter()).for_each(|update| update.give(window, sink));
    }

    pub(super) fn stop(&mut self) {
        self.stop = None;
    }

    pub(super) fn finish(mut self, window: Window, sink: &mut impl Sink) {
        self.stop();
        while let Ok(update) = self.updates.recv_timeout(LAST_SAMPLES_TIMEOUT) {
            update.give(window, sink);
        }
    }
}

impl Drop for Counters {
    /// The next window must find them free.
    fn drop(&mut self) {
        self.stop();
        while self.updates.recv_timeout(LAST_SAMPLES_TIMEOUT).is_ok() {}
    }
}

impl Update {
    fn give(self, window: Window, sink: &mut impl Sink) {
        match self {
            Self::Sampled(samples) => (samples.into_iter())
                .filter(|it| window.contains(it.span.start) && window.contains(it.span.end))
                .for_each(|sample| sink.take(Event::Counters(sample))),
            Self::Missing(text) => sink.take(Event::Note(text)),
        }
    }
}

/// The UUIDs of those that CUDA sees, in its order.
fn devices(cupti: &Cupti) -> cupti::Result<Vec<[u8; 16]>> {
    let all = (0..).map(|device| cupti.device_uuid(device));
    all.take_while(|it| !matches!(it, Err(Error::NoDevice { .. })))
        .collect()
}

/// In one line.
fn explain(error: &Error) -> String {
    match error {
        Error::Load(_) => "nvkit finds no CUPTI of its own; activate the job's Python \
                           environment, or set NVKIT_CUPTI_LIBRARY"
            .into(),
        error => error.to_string(),
    }
}

fn read_until(stopped: &Receiver<()>, mut gpus: Vec<GpuSampler>, sender: &Sender<Update>) {
    let mut goes_on = true;
    while goes_on && !gpus.is_empty() {
        goes_on = stopped.recv_timeout(READ_PERIOD) == Err(RecvTimeoutError::Timeout);
        gpus.retain_mut(|it| {
            let read = it.read(|update| _ = sender.send(update));
            let tell = |error: &Error| {
                let text = format!("counters of GPU {} have stopped: {error}", it.gpu);
                let _ = sender.send(Update::Missing(text));
            };
            read.inspect_err(tell).is_ok()
        });
    }
}

impl GpuSampler {
    fn start(cupti: &Cupti, device: u32, gpu: u32, interval: Duration) -> cupti::Result<Self> {
        let metrics = choose(&Catalog::for_device(cupti, device, Collector::PmSampler)?);
        let start = |interval: Interval| {
            let options = PmOptions::new(interval).buffer_size(BUFFER_BYTES);
            PmSampler::new(cupti, device, &metrics.concat(), &options)?.start()
        };
        let chip = cupti.chip_name(device)?;
        let sampler = start(match chip.starts_with("TU") || chip == "GA100" {
            true => Interval::Cycles(interval.as_micros() as u64 * CYCLES_A_MICROSECOND),
            false => interval.into(),
        })?;
        Ok(Self {
            gpu,
            sampler,
            metrics,
            interval,
            has_overflowed: false,
        })
    }

    fn read(&mut self, mut tell: impl FnMut(Update)) -> cupti::Result<()> {
        let Samples {
            samples,
            has_overflowed,
            ..
        } = self.sampler.read()?;
        if has_overflowed && !std::mem::replace(&mut self.has_overflowed, true) {
            tell(Update::Missing(format!(
                "some counters of GPU {} are missing: nvkit had too little CPU time to read them",
                self.gpu
            )));
        }
        let origin = samples.last().map_or(0, |it| origin_of(it.span.end.0));
        let mut samples = Vec::from_iter(samples.iter().filter_map(|it| self.convert(it, origin)));
        // Most of a run's idle time would otherwise be most of its file.
        samples.dedup_by(|next, first| {
            let is_idle = |it: &CounterSample| it.usage.shares().iter().all(|it| *it <= Some(0.0));
            let joins = is_idle(first) && is_idle(next) && first.span.end == next.span.start;
            if joins {
                first.span.end = next.span.end;
            }
            joins
        });
        tell(Update::Sampled(samples));
        Ok(())
    }

    /// The first of all is said to begin long before sampling did.
    fn convert(&self, sample: &Sample, origin: u64) -> Option<CounterSample> {
        let share = |metrics: &Vec<String>| {
            let percent = metrics
                .iter()
                .map(|it| sample.values.get(it))
                .sum::<Option<f64>>();
            let share = (percent.filter(|it| it.is_finite() && !metrics.is_empty())? / 100.0)
                .clamp(0.0, 1.0);
            Some((share * Usage::SCALE).round() / Usage::SCALE)
        };
        (sample.span.duration() < 10 * self.interval).then(|| CounterSample {
            gpu: self.gpu,
            span: origin.saturating_add(sample.span.start.0)
                ..origin.saturating_add(sample.span.end.0),
            usage: Usage::of(self.metrics.each_ref().map(share)),
        })
    }
}

/// What a recent time of CUPTI's counts from. That is 1970, except under WSL, where it is the boot.
fn origin_of(recent: u64) -> u64 {
    let (now, since_boot) = (now(), clock_gettime(ClockId::CLOCK_MONOTONIC_RAW));
    let since_boot = since_boot.map_or(now, |it| Duration::from(it).as_nanos() as u64);
    match recent.abs_diff(since_boot) < recent.abs_diff(now) {
        true => now.saturating_sub(since_boot),
        false => 0,
    }
}

/// For each share, the first way that the chip has, and that fits in one pass with those before it.
fn choose(catalog: &Catalog) -> [Vec<String>; 4] {
    let mut all = Vec::new();
    METRICS.map(|ways| {
        let complete = |way: &&[&str]| Vec::from_iter(way.iter().map(|it| [it, OF_PEAK].concat()));
        let fits = |way: &Vec<String>| {
            catalog
                .passes(&[&*all, way].concat())
                .is_ok_and(|it| it == 1)
        };
        let way = ways.iter().map(complete).find(fits).unwrap_or_default();
        all.extend_from_slice(&way);
        way
    })
}
