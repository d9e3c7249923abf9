//! Reading one device, and deciding what need not be read again.

use std::mem;
use std::time::Instant;

use super::rates::Rates;
use super::{Extra, Metrics, Missing, Options, Reading, Snapshot};
use crate::prelude::*;

/// How often the driver samples utilisation.
const AVERAGES_INTERVAL: Duration = Duration::from_millis(200);

/// For how long "unsupported" is believed. Turning MIG or ECC on or off changes it.
const UNSUPPORTED_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Debug, Clone)]
pub(super) enum Source {
    Index(Nvml, u32),
    Device(Device),
}

#[derive(Debug)]
pub(super) struct Reader<T> {
    pub(super) source: Source,
    pub(super) options: Options,
    pub(super) latest: Snapshot,
    extra: Option<Extra<T>>,
    latest_extra: Reading<T>,
    open: Option<Open>,
}

/// What is known of a device that answers. It is forgotten when the device is lost, since
/// another may then take its index.
#[derive(Debug)]
struct Open {
    device: Device,
    rates: Rates,
    known_constants: Metrics,
    unsupported: Metrics,
    timers: [Timer; 3],
}

#[derive(Debug, Default)]
struct Timer(Option<Instant>);

impl Timer {
    /// True on the first call, and then once in each `interval`.
    fn fires(&mut self, now: Instant, interval: Duration) -> bool {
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
            source,
            options,
            extra,
            latest_extra: Err(Missing::NotRequested),
            open: None,
        }
    }

    pub(super) fn read(&mut self) {
        self.latest.time = SystemTime::now();
        self.latest.status = self.update();
        if let Err(why) = self.latest.status {
            self.open = None;
            self.extra.iter_mut().for_each(Extra::forget);
            self.latest.fail(self.options.metrics, why);
            self.latest_extra = Err(why);
        }
    }

    /// What the last `read` found.
    pub(super) fn take(&mut self) -> (Snapshot, Reading<T>) {
        let extra = mem::replace(&mut self.latest_extra, Err(Missing::NotRequested));
        (self.latest.clone(), extra)
    }

    fn update(&mut self) -> Result<(), Missing> {
        let Self {
            options, latest, ..
        } = self;
        let open = match &mut self.open {
            Some(open) => open,
            closed => closed.insert(Open {
                device: match &self.source {
                    Source::Index(nvml, index) => nvml.device_by_index(*index)?,
                    Source::Device(device) => device.clone(),
                },
                rates: Rates::default(),
                known_constants: Metrics::empty(),
                unsupported: Metrics::empty(),
                timers: Default::default(),
            }),
        };

        let (now, [settings, averages, retry]) = (Instant::now(), &mut open.timers);
        if retry.fires(now, UNSUPPORTED_INTERVAL) {
            open.unsupported = Metrics::empty();
            open.rates.forget_unsupported();
        }
        let mut due = options.metrics - open.known_constants - open.unsupported;
        if !settings.fires(now, options.settings_interval) {
            due -= Metrics::SETTINGS;
        }
        if !averages.fires(now, AVERAGES_INTERVAL) {
            due -= Metrics::AVERAGES;
        }

        // A lost GPU would otherwise have its known constants replaced by errors.
        let constants = due.intersects(Metrics::CONSTANTS).then(|| latest.clone());
        let (mut missing, mut is_lost) = (Metrics::empty(), false);
        let context = (&open.device, options.average_window);
        latest.read(due, context, |metric, why| {
            missing |= metric;
            is_lost |= why == Missing::Lost;
            if why == Missing::Unsupported {
                open.unsupported |= metric;
            }
        });
        open.known_constants |= (due & Metrics::CONSTANTS) - missing;
        if !is_lost {
            is_lost = open.rates.update(&open.device, latest);
        }
        if !is_lost && let Some(extra) = &mut self.extra {
            // The reading must not see the status of the poll before.
            latest.status = Ok(());
            self.latest_extra = extra.read(&open.device, latest);
            is_lost = matches!(self.latest_extra, Err(Missing::Lost));
        }
        if is_lost {
            constants.inspect(|earlier| latest.keep_constants_of(earlier));
            return Err(Missing::Lost);
        }
        Ok(())
    }
}
