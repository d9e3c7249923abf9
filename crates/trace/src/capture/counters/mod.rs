//! The GPUs' hardware counters as a source of events. They are sampled from this process.

mod sampler;

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use cupti::{Cupti, Error};
use nvml::Nvml;

use self::sampler::GpuSampler;
use super::window::Window;
use crate::event::{CounterSample, Event, Sink};

/// For each GPU that is sampled. Reading a sample takes half as long, and GPUs take turns.
const INTERVAL: Duration = Duration::from_micros(200);

const READ_PERIOD: Duration = Duration::from_millis(50);

/// For how long the end waits for the last samples, while none come.
const LAST_SAMPLES_TIMEOUT: Duration = Duration::from_secs(5);

/// Those of one window. Sampling begins when this is made, and ends when it is dropped.
pub(super) struct Counters {
    stop: Option<Sender<()>>,
    updates: Receiver<Update>,
}

enum Update {
    Sampled(Vec<CounterSample>),
    Missing(String),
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
        gpus.retain_mut(|gpu| send_samples(gpu, sender));
    }
}

/// Returns whether there will be more. Nobody may be left to receive them.
fn send_samples(gpu: &mut GpuSampler, sender: &Sender<Update>) -> bool {
    let had_overflowed = gpu.has_overflowed;
    let (read, index) = (gpu.read(), gpu.index);
    if gpu.has_overflowed && !had_overflowed {
        let _ = sender.send(Update::Missing(format!(
            "some counters of GPU {index} are missing: nvkit had too little CPU time to read them"
        )));
    }
    let goes_on = read.is_ok();
    let _ = sender.send(match read {
        Ok(samples) => Update::Sampled(samples),
        Err(error) => Update::Missing(format!("counters of GPU {index} have stopped: {error}")),
    });
    goes_on
}
