//! What is measured between two polls: GPM metrics, and the traffic on the PCIe link.

use std::thread;
use std::time::Instant;

use super::composite::PcieRates;
use super::metrics::Snapshot;
use super::possible;
use super::reading::{Missing, Reading};
use crate::gpm::{GpmMetric, GpmSampler};
use crate::prelude::*;
use crate::{FieldId, PcieUtilCounter};

const GPM_PCIE: [GpmMetric; 2] = [GpmMetric::PCIE_TX_PER_SEC, GpmMetric::PCIE_RX_PER_SEC];

/// The shortest span for the counters, since reading them takes 0.3 ms.
const MIN_SPAN: Duration = Duration::from_millis(10);

/// For how long the driver's own measurement blocks, in each direction.
const MEASURING_TIME: Duration = Duration::from_millis(20);
const MEASURING_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Rates {
    gpm: Option<GpmSampler>,
    lacks_gpm: bool,
    lacks_gpm_pcie: bool,
    counters: Option<Counters>,
    lacks_counters: bool,
    measured: Option<Instant>,
}

impl Rates {
    pub(super) fn forget_unsupported(&mut self) {
        (self.lacks_gpm, self.lacks_counters) = (false, false);
    }

    /// Brings the rates in `snapshot` up to date, and returns whether the device is lost.
    pub(super) fn update(&mut self, device: &Device, snapshot: &mut Snapshot) -> bool {
        let wants_pcie = snapshot.pcie_rates != Err(Missing::NotRequested);
        let wants_gpm = !snapshot.gpm.is_empty() || (wants_pcie && !self.lacks_gpm_pcie);
        if wants_gpm
            && !self.lacks_gpm
            && let Err(why) = self.update_gpm(device, snapshot, wants_pcie)
        {
            // A fresh start, so that no span reaches across the failure.
            self.gpm = None;
            self.lacks_gpm = matches!(why, Missing::Unsupported | Missing::Denied);
            for (_, value) in &mut snapshot.gpm {
                *value = Err(why);
            }
            if why == Missing::Lost {
                return true;
            }
        }
        let has_gpm_pcie = self.gpm.is_some() && !self.lacks_gpm_pcie;
        if wants_pcie
            && !has_gpm_pcie
            && let Some(rates) = self.without_gpm(device).transpose()
        {
            snapshot.pcie_rates = rates;
        }
        let is_possible =
            |it: &PcieRates| it.sent.max(it.received) < possible::MOST_PCIE_BYTES_A_SECOND;
        snapshot.pcie_rates = (snapshot.pcie_rates).and_then(|it| possible::only(it, is_possible));
        snapshot.pcie_rates == Err(Missing::Lost)
    }

    /// New rates, or `None` if it is too soon for any.
    fn without_gpm(&mut self, device: &Device) -> Reading<Option<PcieRates>> {
        if !self.lacks_counters {
            match self.update_counters(device) {
                rates @ (Ok(_) | Err(Missing::Pending | Missing::Lost)) => return rates,
                Err(_) => self.lacks_counters = true,
            }
        }
        if (self.measured).is_some_and(|time| time.elapsed() < MEASURING_INTERVAL) {
            return Ok(None);
        }
        self.measured = Some(Instant::now());
        let rate = |way| device.pcie_throughput(way).map(|it| u64::from(it.0) * 1000);
        Ok(Some(PcieRates {
            sent: rate(PcieUtilCounter::Send)?,
            received: rate(PcieUtilCounter::Receive)?,
            interval: MEASURING_TIME,
        }))
    }

    fn update_gpm(&mut self, device: &Device, to: &mut Snapshot, wants_pcie: bool) -> Reading<()> {
        let Some(sampler) = &mut self.gpm else {
            if !device.gpm_support()? {
                return Err(Missing::Unsupported);
            }
            let asked = to.gpm.iter().map(|&(metric, _)| metric);
            let metrics: Vec<_> = asked.chain(GPM_PCIE).collect();
            self.gpm = Some(device.gpm_sampler(&metrics)?);
            for (_, value) in &mut to.gpm {
                *value = Err(Missing::Pending);
            }
            if wants_pcie && !self.lacks_gpm_pcie {
                to.pcie_rates = Err(Missing::Pending);
            }
            return Ok(());
        };
        let Some(report) = sampler.try_sample()? else {
            return Ok(());
        };
        let readings = report.readings.into_iter();
        let mut values = readings.map(|each| possible::gpm(each.value, &each.unit));
        for ((_, value), new) in to.gpm.iter_mut().zip(&mut values) {
            *value = new;
        }
        if let (true, Some(sent), Some(received)) = (wants_pcie, values.next(), values.next()) {
            let bytes = |mebibytes: f64| (mebibytes * f64::from(1 << 20)).round() as u64;
            let rates = sent.and_then(|sent| {
                Ok(PcieRates {
                    sent: bytes(sent),
                    received: bytes(received?),
                    interval: report.interval,
                })
            });
            self.lacks_gpm_pcie = matches!(rates, Err(Missing::Unsupported | Missing::Denied));
            if !self.lacks_gpm_pcie {
                to.pcie_rates = rates;
            }
        }
        Ok(())
    }

    /// New rates, or `None` if it is too soon for any.
    fn update_counters(&mut self, device: &Device) -> Reading<Option<PcieRates>> {
        let Some(mut earlier) = self.counters.take() else {
            self.counters = Some(Counters::read(device, wrap_time(device))?);
            return Err(Missing::Pending);
        };
        let wrap_time = earlier.wrap_time;
        let age = earlier.after.elapsed();
        if age < MIN_SPAN {
            self.counters = Some(earlier);
            return Ok(None);
        }
        if age + MIN_SPAN >= wrap_time {
            earlier = Counters::read(device, wrap_time)?;
            thread::sleep(MIN_SPAN);
        }
        let later = self.counters.insert(Counters::read(device, wrap_time)?);
        later.since(&earlier).ok_or(Missing::Pending).map(Some)
    }
}

/// The byte counters, as they stood at some moment between two instants.
#[derive(Debug)]
struct Counters {
    bytes: [u32; 2],
    before: Instant,
    after: Instant,
    wrap_time: Duration,
}

impl Counters {
    fn read(device: &Device, wrap_time: Duration) -> Reading<Self> {
        // Were a counter wider, its lower half would do as well.
        let read = |field| device.field_count(field).map(|count| count as u32);
        let before = Instant::now();
        let bytes = [
            read(FieldId::PCIE_COUNT_TX_BYTES)?,
            read(FieldId::PCIE_COUNT_RX_BYTES)?,
        ];
        let after = Instant::now();
        Ok(Self {
            bytes,
            before,
            after,
            wrap_time,
        })
    }

    /// `None` if a counter could have gone all the way round, or if this thread was held up so
    /// that the span is uncertain by over a tenth.
    fn since(&self, earlier: &Self) -> Option<PcieRates> {
        let (shortest, longest) = (self.before - earlier.after, self.after - earlier.before);
        let interval = (shortest + longest) / 2;
        let rate = |direction: usize| {
            let bytes = self.bytes[direction].wrapping_sub(earlier.bytes[direction]);
            (f64::from(bytes) / interval.as_secs_f64()).round() as u64
        };
        (longest < self.wrap_time && longest - interval <= interval / 10).then(|| PcieRates {
            sent: rate(0),
            received: rate(1),
            interval,
        })
    }
}

/// The least time in which 16 lanes can carry 2^32 bytes. A virtual machine may understate its
/// slot, so the GPU's own generation counts too.
fn wrap_time(device: &Device) -> Duration {
    const NEWEST: u32 = 6;
    let generations = [device.gpu_max_pcie_link_gen(), device.max_pcie_link_gen()];
    let known = generations
        .into_iter()
        .flatten()
        .filter(|&number| number > 0);
    // A lane of the first generation carries 250 MB a second, and each doubles that at most.
    let bytes_a_second = 16.0 * 250e6 * 2f64.powi(known.max().unwrap_or(NEWEST).min(16) as i32 - 1);
    Duration::from_secs_f64(2f64.powi(32) / bytes_a_second)
}
