//! Sampling the GPUs through NVML, outside the program.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use nvml::{Clock, Device, FieldId, Nvml, TemperatureSensor, ThrottleReasons};

use super::output::Output;
use crate::file::note::{self, Fact, Gauge, GaugeTrack};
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
    Failure(String),
}

/// Each GPU has a thread, which nothing waits for, since a call into the driver can hang.
pub(super) struct Gauges {
    news: Receiver<News>,
    stop: Arc<Flag>,
    groups: HashMap<u32, u64>,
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
                    sample(&nvml.device_by_index(index)?, index, &window, &stop, sender)
                });
            }
            Ok(())
        });
        Self {
            news,
            stop,
            groups: HashMap::new(),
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
    }

    fn add(&mut self, news: News, output: &mut Output) {
        match news {
            News::Failure(why) => output.problem(format!("power and clocks are missing: {why}")),
            News::Gpu(gpu) => {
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

fn sample(
    device: &Device,
    gpu: u32,
    window: &Range<u64>,
    stop: &Flag,
    sender: &Sender<News>,
) -> nvml::Result<()> {
    let _ = sender.send(News::Gpu(note::Gpu {
        number: gpu,
        uuid: device.uuid().ok(),
        name: device.name().ok(),
    }));
    let delay = window.start.saturating_sub(now());
    if delay > 0 && stop.wait(Duration::from_nanos(delay)) {
        return Ok(());
    }
    let (meter, mut is_last) = (device.energy_meter().ok(), false);
    for round in (0..ENERGY_EVERY).cycle() {
        let (time, mut values) = (now(), read(device));
        is_last |= time >= window.end;
        let meter = meter.as_ref().filter(|_| round == 0 || is_last);
        values.extend(meter.and_then(|meter| Some((Gauge::Energy, meter.read().ok()?.joules))));
        if sender.send(News::Readings { gpu, time, values }).is_err() || is_last {
            break;
        }
        is_last = stop.wait(pause(window, PERIOD));
    }
    Ok(())
}

/// The readings that the GPU has.
fn read(device: &Device) -> Vec<(Gauge, f64)> {
    // `power_usage` is a mean over a second on newer GPUs.
    let instant = device
        .field_value(FieldId::POWER_INSTANT)
        .ok()
        .and_then(|it| it.value.to_f64());
    let power = instant
        .map(|milliwatts| milliwatts / 1e3)
        .or_else(|| Some(device.power_usage().ok()?.watts()));
    let clock = |clock| device.clock_info(clock).ok().map(|it| it.0.into());
    let reasons = device.current_throttle_reasons().ok();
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
