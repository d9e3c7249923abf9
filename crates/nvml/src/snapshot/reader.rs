//! Reading one device, and deciding what need not be read again.

use std::mem;
use std::time::Instant;

use super::composite::State;
use super::extra::Extra;
use super::metrics::{Metrics, Snapshot};
use super::options::Options;
use super::pace::Pace;
use super::rates::Rates;
use super::reading::{Missing, Reading};
use super::sleep::SleepWatch;
use crate::prelude::*;

/// For how long "unsupported" is believed. Turning MIG or ECC on or off changes it.
const UNSUPPORTED_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Debug, Clone)]
pub(super) enum Source {
    Index(Nvml, u32),
    Device(Device),
}

/// What one poll reads, of the metrics that were picked.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Pass {
    Constants,
    Due,
    /// Also those whose interval has not passed.
    Everything,
}

#[derive(Debug)]
pub(super) struct Reader<T> {
    pub(super) source: Source,
    pub(super) options: Options,
    pub(super) latest: Snapshot,
    /// What the last poll asked the driver for.
    pub(super) fresh: Metrics,
    /// How often a device has been opened, which each time may be another.
    pub(super) openings: u64,
    /// It is `None` until the first poll has looked for it.
    sleep: Option<Option<SleepWatch>>,
    extra: Option<Extra<T>>,
    latest_extra: Reading<T>,
    open: Option<Open>,
}

/// What is known of a device that answers. It is forgotten when the device is lost, since
/// another may then take its index.
#[derive(Debug)]
struct Open {
    device: Device,
    state: State,
    rates: Rates,
    pace: Option<Pace>,
    known_constants: Metrics,
    unsupported: Metrics,
    /// What had an impossible value, and is read again without waiting for its interval.
    doubted: Metrics,
    retry: Timer,
    /// One for each of the intervals.
    timers: Vec<Timer>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Timer(Option<Instant>);

impl Timer {
    /// True on the first call, and then once in each `interval`.
    pub(super) fn fires(&mut self, now: Instant, interval: Duration) -> bool {
        let is_due = self.0.is_none_or(|last| now - last >= interval);
        if is_due {
            self.0 = Some(now);
        }
        is_due
    }
}

impl<T> Reader<T> {
    pub(super) fn new(
        index: u32,
        source: Source,
        options: Options,
        extra: Option<Extra<T>>,
    ) -> Self {
        Self {
            latest: Snapshot::new(index, options.metrics, &options.gpm),
            fresh: Metrics::empty(),
            source,
            options,
            openings: 0,
            sleep: None,
            extra,
            latest_extra: Err(Missing::NotRequested),
            open: None,
        }
    }

    pub(super) fn read(&mut self, pass: Pass) {
        self.latest.time = SystemTime::now();
        self.fresh = Metrics::empty();
        self.latest.status = match self.must_leave_alone() {
            true => Err(Missing::Asleep),
            false => self.update(pass),
        };
        if let Err(why) = self.latest.status {
            self.close(why);
        }
    }

    fn close(&mut self, why: Missing) {
        self.open = None;
        self.extra.iter_mut().for_each(Extra::forget);
        self.latest.fail(self.options.metrics, why);
        self.latest_extra = Err(why);
    }

    pub(super) fn sleep_watch(&self) -> Option<&SleepWatch> {
        self.sleep.as_ref()?.as_ref()
    }

    fn must_leave_alone(&mut self) -> bool {
        let Some(schedules) = &self.options.sleep else {
            return false;
        };
        let watch = self.sleep.get_or_insert_with(|| match &self.source {
            Source::Index(nvml, index) => schedules.by_index(nvml, *index),
            Source::Device(_) => None,
        });
        watch.as_ref().is_some_and(SleepWatch::must_leave_alone)
    }

    /// Whether another GPU has taken the index. A monitor then reads that one, and the thread of
    /// the old GPU's new index reads the old one.
    fn is_renumbered(&self) -> bool {
        let (Source::Index(nvml, index), Some(open)) = (&self.source, &self.open) else {
            return false;
        };
        nvml.device_by_index(*index)
            .is_ok_and(|now| match (now.uuid(), &self.latest.uuid) {
                (Ok(new), Ok(old)) => new != *old || now != open.device,
                _ => now != open.device,
            })
    }

    fn open(&mut self) -> Reading<Open> {
        let options = &self.options;
        let device = match &self.source {
            Source::Index(nvml, index) => nvml.device_by_index(*index)?,
            Source::Device(device) => device.clone(),
        };
        self.openings += 1;
        self.sleep = options.sleep.as_ref().map(|all| all.of_device(&device));
        Ok(Open {
            device,
            state: State::new(options.average_window, &options.instance_gpm),
            rates: Rates::default(),
            pace: options.period.map(Pace::new),
            known_constants: Metrics::empty(),
            unsupported: Metrics::empty(),
            doubted: Metrics::empty(),
            retry: Timer::default(),
            timers: vec![Timer::default(); options.intervals.len()],
        })
    }

    /// `None` unless the last poll reached it.
    pub(super) fn device(&self) -> Option<&Device> {
        self.open.as_ref().map(|open| &open.device)
    }

    /// What the last `read` found.
    pub(super) fn take(&mut self) -> (Snapshot, Reading<T>) {
        let extra = mem::replace(&mut self.latest_extra, Err(Missing::NotRequested));
        (self.latest.clone(), extra)
    }

    fn update(&mut self, pass: Pass) -> Result<(), Missing> {
        if self.options.period.is_some() && self.is_renumbered() {
            self.close(Missing::Pending);
        }
        let open = match &mut self.open {
            Some(open) => open,
            None => {
                let open = self.open()?;
                self.open.insert(open)
            }
        };
        let (options, latest) = (&self.options, &mut self.latest);

        let due = open.due(options, pass);
        self.fresh = due;

        // A lost GPU would otherwise have its known constants replaced by errors.
        let constants = due.intersects(Metrics::CONSTANTS).then(|| latest.clone());
        let (mut missing, mut is_lost) = (Metrics::empty(), false);
        latest.read(due, &open.device, &mut open.state, |metric, why| {
            missing |= metric;
            is_lost |= why == Missing::Lost;
            match why {
                Missing::Impossible if !Metrics::CONSTANTS.contains(metric) => {
                    open.doubted |= metric
                }
                Missing::Unsupported | Missing::Impossible => open.unsupported |= metric,
                _ => {}
            }
        });
        open.known_constants |= (due & Metrics::CONSTANTS) - missing;
        if !is_lost && open.state.are_rates_due {
            is_lost = open.rates.update(&open.device, latest);
        }
        if !is_lost
            && pass != Pass::Constants
            && let Some(extra) = &mut self.extra
        {
            // The reading must not see the status of the poll before.
            latest.status = Ok(());
            self.latest_extra = extra.read(&open.device, latest);
            is_lost = matches!(self.latest_extra, Err(Missing::Lost));
        }
        if is_lost {
            constants.inspect(|earlier| latest.keep_constants_of(earlier));
            return Err(Missing::Lost);
        }
        if let Some(Some(watch)) = &self.sleep {
            watch.after_poll(&open.device);
        }
        Ok(())
    }
}

impl Open {
    fn due(&mut self, options: &Options, pass: Pass) -> Metrics {
        let now = Instant::now();
        if self.retry.fires(now, UNSUPPORTED_INTERVAL) {
            self.unsupported = Metrics::empty();
            self.rates.forget_unsupported();
        }
        let mut due = options.metrics - self.known_constants - self.unsupported;
        self.state.are_rates_due =
            pass != Pass::Constants && self.pace.as_mut().is_none_or(|pace| pace.is_due(now));
        if pass == Pass::Constants {
            return due & Metrics::CONSTANTS;
        }
        for (timer, &(metrics, interval)) in self.timers.iter_mut().zip(&options.intervals) {
            if !timer.fires(now, interval) && pass == Pass::Due {
                due -= metrics - self.doubted;
            }
        }
        self.doubted = Metrics::empty();
        due.set(
            Metrics::PCIE_RATES,
            due.contains(Metrics::PCIE_RATES) && self.state.are_rates_due,
        );
        due
    }
}
