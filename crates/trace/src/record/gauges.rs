//! Sampling the GPUs through NVML, outside the program.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use nvml::snapshot::Missing;
use nvml::{Clock, Device, FieldId, Nvml, TemperatureSensor, ThrottleReasons};

use super::output::Output;
use crate::file::note::{self, Fact, Gauge, GaugeFailure, GaugeTrack};
use crate::file::schema::{CounterDescriptor, TrackDescriptor};
use crate::sync::Flag;
use crate::wire::{now, pause};

/// The driver refreshes its readings about this often.
const PERIOD: Duration = Duration::from_millis(100);

/// Energy costs the driver 3 ms, so it is read once in this many periods, and at the end.
const ENERGY_EVERY: u32 = 10;

pub(super) type Init = Box<dyn FnOnce() -> nvml::Result<Nvml> + Send>;

enum News {
    Gpu(note::Gpu),
    Readings {
        gpu: u32,
        time: u64,
        values: Vec<(Gauge, f64)>,
    },
    /// Its energy or its throttling has begun to fail, or works again.
    Health {
        gpu: u32,
        failure: Option<String>,
    },
    /// Its last readings have been sent.
    Done(u32),
    Failure(String),
}

/// Each GPU has a thread, which nothing waits for, since a call into the driver can hang.
pub(super) struct Gauges {
    news: Receiver<News>,
    stop: Arc<Flag>,
    groups: HashMap<u32, u64>,
    /// The GPUs whose last readings are still to come.
    awaited: BTreeSet<u32>,
    /// Those whose failure the user has been told of.
    told: HashSet<u32>,
    tracks: HashMap<(u32, Gauge), u64>,
}

impl Gauges {
    pub(super) fn start(init: Init, window: Range<u64>) -> Self {
        let ((sender, news), stop) = (mpsc::channel(), Arc::<Flag>::default());
        let theirs = stop.clone();
        spawn(sender, move |sender| {
            let nvml = init()?;
            for index in 0..nvml.device_count()?.min(1024) {
                let (nvml, stop, window) = (nvml.clone(), theirs.clone(), window.clone());
                spawn(sender.clone(), move |sender| {
                    sample(&nvml.device_by_index(index)?, index, &window, &stop, sender);
                    Ok(_ = sender.send(News::Done(index)))
                });
            }
            Ok(())
        });
        Self {
            news,
            stop,
            groups: HashMap::new(),
            awaited: BTreeSet::new(),
            told: HashSet::new(),
            tracks: HashMap::new(),
        }
    }

    pub(super) fn draw(&mut self, output: &mut Output) {
        while let Ok(news) = self.news.try_recv() {
            self.add(news, output);
        }
    }

    /// Has each GPU read once more.
    pub(super) fn stop(&self) {
        self.stop.set();
    }

    pub(super) fn finish(mut self, patience: Duration, output: &mut Output) {
        self.stop();
        let deadline = Instant::now() + patience;
        let left = || deadline.saturating_duration_since(Instant::now());
        while let Ok(news) = self.news.recv_timeout(left()) {
            self.add(news, output);
        }
        for gpu in std::mem::take(&mut self.awaited) {
            let failure = Some(Missing::Hung.to_string());
            self.add(News::Health { gpu, failure }, output);
        }
    }

    fn add(&mut self, news: News, output: &mut Output) {
        match news {
            News::Failure(why) => output.problem(format!("power and clocks are missing: {why}")),
            News::Health { gpu, failure } => {
                if let Some(why) = failure.as_ref().filter(|_| self.told.insert(gpu)) {
                    output.problem(format!("readings of GPU {gpu} are missing: {why}"));
                }
                let cause = failure;
                output.note(0, Fact::GaugeFailure(GaugeFailure { gpu, cause }));
            }
            News::Done(gpu) => _ = self.awaited.remove(&gpu),
            News::Gpu(gpu) => {
                self.awaited.insert(gpu.number);
                let name = format!(
                    "GPU {} {}",
                    gpu.number,
                    gpu.name.as_deref().unwrap_or_default()
                );
                let (index, track) = (
                    gpu.number,
                    TrackDescriptor {
                        name,
                        ..Default::default()
                    },
                );
                self.groups
                    .insert(index, output.new_track(track, Some((0, Fact::Gpu(gpu)))));
            }
            News::Readings { gpu, time, values } => {
                for (gauge, value) in values {
                    let is_cause =
                        matches!(gauge, Gauge::ThrottledByPower | Gauge::ThrottledByHeat);
                    if is_cause && value == 0.0 && !self.tracks.contains_key(&(gpu, gauge)) {
                        continue;
                    }
                    let track = *self.tracks.entry((gpu, gauge)).or_insert_with(|| {
                        let (name, unit) = title(gauge);
                        let track = TrackDescriptor {
                            name: name.into(),
                            parent_uuid: self.groups[&gpu],
                            counter: Some(CounterDescriptor {
                                unit_name: unit.into(),
                            }),
                            ..Default::default()
                        };
                        output.new_track(
                            track,
                            Some((
                                0,
                                Fact::GaugeTrack(GaugeTrack {
                                    gpu,
                                    gauge: gauge.into(),
                                }),
                            )),
                        )
                    });
                    output.counter(track, time, value);
                }
            }
        }
    }
}

fn spawn(
    sender: Sender<News>,
    run: impl FnOnce(&Sender<News>) -> nvml::Result<()> + Send + 'static,
) {
    let fail = |sender: &Sender<News>, why: String| _ = sender.send(News::Failure(why));
    let theirs = sender.clone();
    let thread = thread::Builder::new().name("nvkit-gauges".into());
    let started = thread.spawn(move || run(&theirs).map_err(|it| fail(&theirs, it.to_string())));
    if let Err(error) = started {
        fail(&sender, format!("cannot start a thread: {error}"));
    }
}

fn sample(device: &Device, gpu: u32, window: &Range<u64>, stop: &Flag, sender: &Sender<News>) {
    let _ = sender.send(News::Gpu(note::Gpu {
        number: gpu,
        uuid: device.uuid().ok(),
        name: device.name().ok(),
        mig_uuid: None,
    }));
    let delay = window.start.saturating_sub(now());
    if delay > 0 && stop.wait(Duration::from_nanos(delay)) {
        return;
    }
    let meter = device.energy_meter().map_err(Missing::from);
    let (mut energy, mut told, mut is_last) = (Err(Missing::Pending), None, false);
    for round in (0..ENERGY_EVERY).cycle() {
        let time = now();
        let reasons = device.current_throttle_reasons().map_err(Missing::from);
        let mut values = read(device, reasons.ok());
        is_last |= time >= window.end;
        if round == 0 || is_last {
            energy = meter.clone().and_then(|meter| Ok(meter.read()?.joules));
            values.extend(energy.map(|joules| (Gauge::Energy, joules)));
        }
        // These two are the ones that the summary adds up.
        let mut failures = [reasons.err(), energy.err()].into_iter().flatten();
        let failure = failures.find(|why| !matches!(why, Missing::Unsupported | Missing::Denied));
        if std::mem::replace(&mut told, failure) != failure {
            let failure = failure.map(|why| why.to_string());
            let _ = sender.send(News::Health { gpu, failure });
        }
        if sender.send(News::Readings { gpu, time, values }).is_err() || is_last {
            break;
        }
        is_last = stop.wait(pause(window, PERIOD));
    }
}

/// The readings that the GPU has.
fn read(device: &Device, reasons: Option<ThrottleReasons>) -> Vec<(Gauge, f64)> {
    // `power_usage` is a mean over a second on newer GPUs.
    let instant = device
        .field_value(FieldId::POWER_INSTANT)
        .ok()
        .and_then(|it| it.value.to_f64());
    let power = instant
        .map(|milliwatts| milliwatts / 1e3)
        .or_else(|| Some(device.power_usage().ok()?.watts()));
    let clock = |clock| device.clock_info(clock).ok().map(|it| it.0.into());
    let throttled = |by| reasons.map(|reasons| u8::from(reasons.intersects(by)).into());
    let by_power = ThrottleReasons::SW_POWER_CAP | ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN;
    let by_heat = ThrottleReasons::SW_THERMAL_SLOWDOWN | ThrottleReasons::HW_THERMAL_SLOWDOWN;
    let values = [
        (Gauge::Power, power),
        (Gauge::SmClock, clock(Clock::Sm)),
        (Gauge::MemoryClock, clock(Clock::Memory)),
        (
            Gauge::Temperature,
            device
                .temperature(TemperatureSensor::Gpu)
                .ok()
                .map(|it| it.0.into()),
        ),
        (
            Gauge::Utilization,
            device.utilization_rates().ok().map(|it| it.gpu.0.into()),
        ),
        (
            Gauge::Memory,
            device.memory_info().ok().map(|it| (it.used >> 20) as f64),
        ),
        (
            Gauge::Throttled,
            throttled(by_power | by_heat | ThrottleReasons::HW_SLOWDOWN),
        ),
        (Gauge::ThrottledByPower, throttled(by_power)),
        (Gauge::ThrottledByHeat, throttled(by_heat)),
    ];
    values
        .into_iter()
        .filter_map(|(gauge, value)| Some((gauge, value?)))
        .collect()
}

fn title(gauge: Gauge) -> (&'static str, &'static str) {
    match gauge {
        Gauge::Power => ("power", "W"),
        Gauge::Energy => ("energy", "J"),
        Gauge::SmClock => ("SM clock", "MHz"),
        Gauge::MemoryClock => ("memory clock", "MHz"),
        Gauge::Temperature => ("temperature", "C"),
        Gauge::Utilization => ("utilisation", "%"),
        Gauge::Memory => ("memory used", "MiB"),
        Gauge::Throttled | Gauge::Unspecified => ("throttled", ""),
        Gauge::ThrottledByPower => ("throttled by power", ""),
        Gauge::ThrottledByHeat => ("throttled by heat", ""),
    }
}
