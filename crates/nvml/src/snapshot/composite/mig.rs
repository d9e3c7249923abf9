//! A GPU's MIG instances, found through their devices, which any user may ask for.

use std::mem;
use std::time::Instant;

use crate::gpm::{GpmMetric, GpmSampler};
use crate::prelude::*;
use crate::snapshot::possible;
use crate::snapshot::reading::{Missing, Reading};
use crate::{MemoryInfo, ProcessInfo};

const LISTING_INTERVAL: Duration = Duration::from_secs(5);

records! {
    /// A GPU instance, whose memory and counters its MIG devices share.
    pub struct MigInstance {
        /// Its id.
        id: u32,
        /// Such as `3g.40gb`. It is empty if the driver does not tell.
        profile: String,
        /// At least one, in the order of their ids.
        devices: Vec<MigDevice>,
        /// The use of its memory.
        memory: Reading<MemoryInfo>,
        /// Each of the [GPM metrics](crate::snapshot::SamplerBuilder::instance_gpm_metrics), once
        /// they have been measured.
        gpm: Vec<(GpmMetric, Reading<f64>)>,
    }

    /// A compute instance, which programs see as a device.
    pub struct MigDevice {
        /// Its id within its GPU instance.
        id: u32,
        /// Such as `3g.40gb`, or `1c.3g.40gb` for a share of a GPU instance.
        profile: String,
        /// Its UUID.
        uuid: String,
    }
}

#[derive(Debug)]
pub(in crate::snapshot) struct MigReader {
    gpm: Vec<GpmMetric>,
    listed: Option<Instant>,
    instances: Reading<Vec<InstanceReader>>,
    failures: Vec<Missing>,
}

#[derive(Debug)]
struct InstanceReader {
    latest: MigInstance,
    /// One for each of its devices.
    handles: Vec<Device>,
    gpm: Option<GpmSampler>,
}

impl MigReader {
    pub(super) fn new(gpm: &[GpmMetric]) -> Self {
        Self {
            gpm: gpm.into(),
            listed: None,
            instances: Err(Missing::Pending),
            failures: Vec::new(),
        }
    }

    pub(in crate::snapshot) fn read(
        &mut self,
        gpu: &Device,
        is_gpm_due: bool,
    ) -> Reading<Vec<MigInstance>> {
        let instances = self.current(gpu)?.iter_mut();
        Ok(instances.map(|it| it.read(is_gpm_due)).collect())
    }

    pub(in crate::snapshot) fn failures(&mut self, gpu: &Device) -> Reading<Vec<Missing>> {
        match self.current(gpu).err() {
            None => Ok(self.failures.clone()),
            Some(why @ (Missing::Failed { .. } | Missing::BadAnswer { .. })) => Ok(vec![why]),
            Some(why) => Err(why),
        }
    }

    /// The processes of each MIG device that lists them, or `None` if none does.
    pub(super) fn processes(
        &mut self,
        gpu: &Device,
        list: fn(&Device) -> Result<Vec<ProcessInfo>>,
    ) -> Option<Vec<ProcessInfo>> {
        let mut all: Option<Vec<_>> = None;
        for instance in self.current(gpu).ok()? {
            for (handle, device) in instance.handles.iter().zip(&instance.latest.devices) {
                let Ok(own) = list(handle) else { continue };
                // The first version of the list has no ids.
                let placed = own.into_iter().map(|process| ProcessInfo {
                    gpu_instance_id: Some(instance.latest.id),
                    compute_instance_id: Some(device.id),
                    ..process
                });
                all.get_or_insert_default().extend(placed);
            }
        }
        all
    }

    fn current(&mut self, gpu: &Device) -> Reading<&mut Vec<InstanceReader>> {
        let is_recent = (self.listed).is_some_and(|time| time.elapsed() < LISTING_INTERVAL);
        if !is_recent || !self.instances.iter().flatten().all(InstanceReader::exists) {
            let old = mem::replace(&mut self.instances, Err(Missing::Pending));
            self.instances = self.list(gpu, old.unwrap_or_default());
            self.listed = Some(Instant::now());
        }
        self.instances.as_mut().map_err(|why| *why)
    }

    /// Those that are among the `old` go on with their GPM samples.
    fn list(&mut self, gpu: &Device, mut old: Vec<InstanceReader>) -> Reading<Vec<InstanceReader>> {
        let mut found = Vec::new();
        self.failures.clear();
        for handle in gpu.mig_device_results()? {
            match handle.and_then(identify).map_err(Missing::from) {
                Ok(device) => found.push(device),
                Err(Missing::Lost) => return Err(Missing::Lost),
                Err(Missing::Denied) => {}
                Err(why) => self.failures.push(why),
            }
        }
        found.sort_by_key(|(instance, device, _)| (*instance, device.id));
        let instances = found.chunk_by(|a, b| a.0 == b.0).map(|own| {
            let (id, first, _) = &own[0];
            let (devices, handles) = own.iter().map(|it| (it.1.clone(), it.2.clone())).unzip();
            let is_same = |it: &InstanceReader| {
                it.latest.devices == devices && it.handles == handles && it.gpm.is_some()
            };
            if let Some(position) = old.iter().position(is_same) {
                return old.swap_remove(position);
            }
            let whole = first.profile.split_once("c.").map(|(_, whole)| whole);
            let latest = MigInstance {
                id: *id,
                profile: whole.unwrap_or(&first.profile).into(),
                devices,
                memory: Err(Missing::Pending),
                gpm: Vec::new(),
            };
            let gpm = (!self.gpm.is_empty()).then(|| gpu.gpm_sampler_for_instance(*id, &self.gpm));
            InstanceReader {
                latest,
                handles,
                gpm: gpm.and_then(Result::ok),
            }
        });
        Ok(instances.collect())
    }
}

/// With the id of its GPU instance.
fn identify(handle: Device) -> Result<(u32, MigDevice, Device)> {
    let name = handle.name().unwrap_or_default();
    let device = MigDevice {
        id: handle.compute_instance_id()?,
        profile: name.rsplit("MIG ").next().unwrap_or(&name).into(),
        uuid: handle.uuid()?,
    };
    Ok((handle.gpu_instance_id()?, device, handle))
}

impl InstanceReader {
    /// A destroyed device's handle fails, or is given to another.
    fn exists(&self) -> bool {
        let mut devices = self.handles.iter().zip(&self.latest.devices);
        devices.all(|(handle, device)| handle.uuid().is_ok_and(|uuid| uuid == device.uuid))
    }

    fn read(&mut self, is_gpm_due: bool) -> MigInstance {
        let sampler = self.gpm.as_mut().filter(|_| is_gpm_due);
        match sampler.map(GpmSampler::try_sample) {
            Some(Ok(Some(report))) => {
                let readings = report.readings.into_iter();
                let readings = readings.map(|it| (it.metric, possible::gpm(it.value, &it.unit)));
                self.latest.gpm = readings.collect();
            }
            Some(Err(_)) => self.latest.gpm.clear(),
            _ => {}
        }
        let memory = self.handles[0].memory_info().map_err(Missing::from);
        self.latest.memory = memory.and_then(|it| possible::only(it, possible::memory));
        self.latest.clone()
    }
}
