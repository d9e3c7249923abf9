//! What the readings of one device remember.

use std::time::Instant;

use super::energy::EnergyEstimate;
use super::mig::{MigInstance, MigReader};
use super::nvlink::{NvLinkHealth, NvLinkTraffic};
use crate::gpm::GpmMetric;
use crate::prelude::*;
use crate::snapshot::reading::{Missing, Reading};

#[derive(Debug)]
pub(in crate::snapshot) struct State {
    pub(in crate::snapshot) average_window: Duration,
    /// Whether this poll ends a span of the rates.
    pub(in crate::snapshot) are_rates_due: bool,
    energy: EnergyEstimate,
    nvlink_traffic: Option<(Instant, NvLinkTraffic)>,
    mig: MigReader,
}

impl State {
    pub(in crate::snapshot) fn new(average_window: Duration, instance_gpm: &[GpmMetric]) -> Self {
        Self {
            average_window,
            are_rates_due: false,
            energy: EnergyEstimate::default(),
            nvlink_traffic: None,
            mig: MigReader::new(instance_gpm),
        }
    }

    pub(in crate::snapshot) fn estimate_energy(
        &mut self,
        gpu: &Device,
        power: Reading<Milliwatts>,
    ) -> Reading<Millijoules> {
        let read = || Ok(gpu.total_energy_consumption()?);
        self.energy.advance(Instant::now(), power, read)
    }

    pub(in crate::snapshot) fn nvlink_traffic(
        &mut self,
        gpu: &Device,
        links: &Reading<NvLinkHealth>,
    ) -> Reading<NvLinkTraffic> {
        let (now, earlier) = (Instant::now(), self.nvlink_traffic.take());
        if links.as_ref().map_err(|&why| why)?.is_up.is_empty() {
            return Err(Missing::Unsupported);
        }
        let traffic = NvLinkTraffic::read(gpu, earlier.map(|(then, it)| (now - then, it)))?;
        self.nvlink_traffic = Some((now, traffic));
        Ok(traffic)
    }

    pub(in crate::snapshot) fn mig_instances(&mut self, gpu: &Device) -> Reading<Vec<MigInstance>> {
        self.mig.read(gpu, self.are_rates_due)
    }
}
