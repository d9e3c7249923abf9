//! What the readings of one device remember.

use std::time::Instant;

use super::mig::MigReader;
use super::nvlink::{LinkHistory, NvLinkHealth, NvLinkTraffic};
use crate::ProcessInfo;
use crate::gpm::GpmMetric;
use crate::nvlink::FabricInfo;
use crate::prelude::*;
use crate::snapshot::possible::{self, EnergyCheck};
use crate::snapshot::reading::{Missing, Reading};

#[derive(Debug)]
pub(in crate::snapshot) struct State {
    pub(in crate::snapshot) average_window: Duration,
    /// Whether this poll ends a span of the rates.
    pub(in crate::snapshot) are_rates_due: bool,
    pub(in crate::snapshot) mig: MigReader,
    most_power: Option<Milliwatts>,
    energy: EnergyCheck,
    links: LinkHistory,
    nvlink_traffic: Option<(Instant, NvLinkTraffic)>,
}

impl State {
    pub(in crate::snapshot) fn new(average_window: Duration, instance_gpm: &[GpmMetric]) -> Self {
        Self {
            average_window,
            are_rates_due: false,
            mig: MigReader::new(instance_gpm),
            most_power: None,
            energy: EnergyCheck::default(),
            links: LinkHistory::default(),
            nvlink_traffic: None,
        }
    }

    pub(in crate::snapshot) fn can_draw(&mut self, gpu: &Device, power: Milliwatts) -> bool {
        power <= *(self.most_power).get_or_insert_with(|| possible::most_power(gpu))
    }

    pub(in crate::snapshot) fn can_have_used(&mut self, energy: Millijoules) -> bool {
        self.energy.accepts(Instant::now(), energy)
    }

    /// Under MIG, only an administrator sees the processes in the GPU's own list.
    pub(in crate::snapshot) fn processes(
        &mut self,
        gpu: &Device,
        list: fn(&Device) -> Result<Vec<ProcessInfo>>,
    ) -> Reading<Vec<ProcessInfo>> {
        let mut processes = match list(gpu).map_err(Missing::from) {
            Ok(own) if !own.is_empty() => own,
            Err(Missing::Lost) => return Err(Missing::Lost),
            own => self.mig.processes(gpu, list).map_or(own, Ok)?,
        };
        processes.retain_mut(|process| {
            (process.used_memory).take_if(|bytes| !possible::bytes(bytes));
            process.pid != 0
        });
        Ok(processes)
    }

    pub(in crate::snapshot) fn nvlinks(
        &mut self,
        gpu: &Device,
        fabric: &Reading<FabricInfo>,
    ) -> Result<NvLinkHealth> {
        NvLinkHealth::read(gpu, fabric.as_ref().ok(), &mut self.links)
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
}
