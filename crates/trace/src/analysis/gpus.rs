//! Each GPU's work and readings. CUDA numbers GPUs anew in each process, so they go by UUID.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::ops::Range;

use nvkit_core::text::cut;
use rustc_hash::FxHashMap;

use super::busy::Busy;
use super::readings::Readings;
use crate::event::{Device, GpuInfo};
use crate::summary::{Gap, Gpu, Trace};

/// A process, and its CUDA's number for a GPU.
type DeviceKey = (u32, u32);

#[derive(Default)]
pub(super) struct Gpus {
    /// NVML's index of each board.
    indices: HashMap<Option<String>, u32>,
    /// Where each device's work goes. One has a place of its own until its UUID is known, which
    /// can be long after its first work.
    places: FxHashMap<DeviceKey, usize>,
    places_by_uuid: HashMap<String, usize>,
    used: Vec<(Device, Busy)>,
    readings: BTreeMap<u32, Readings>,
}

impl Gpus {
    pub(super) fn add_gpu(&mut self, gpu: &GpuInfo) {
        self.indices.insert(short(&gpu.uuid), gpu.index);
    }

    pub(super) fn add_device(&mut self, gpu: &Device) {
        let gpu = Device {
            name: short(&gpu.name),
            uuid: short(&gpu.uuid),
            mig_uuid: short(&gpu.mig_uuid),
            ..*gpu
        };
        let device = (gpu.process, gpu.ordinal);
        let own = self.place(device);
        if own_uuid(&self.used[own].0).is_some() {
            return;
        }
        let known = |uuid: &String| *self.places_by_uuid.entry(uuid.clone()).or_insert(own);
        match own_uuid(&gpu).map(known).filter(|&shared| shared != own) {
            Some(shared) => {
                self.merge(own, shared);
                self.places.insert(device, shared);
            }
            None => self.used[own].0 = gpu,
        }
    }

    fn place(&mut self, device: DeviceKey) -> usize {
        *self.places.entry(device).or_insert_with(|| {
            let gpu = Device {
                process: device.0,
                ordinal: device.1,
                name: None,
                uuid: None,
                mig_uuid: None,
            };
            self.used.push((gpu, Busy::default()));
            self.used.len() - 1
        })
    }

    fn merge(&mut self, from: usize, into: usize) {
        let work = mem::take(&mut self.used[from].1);
        self.used[into].1.merge(work);
    }

    pub(super) fn work(&mut self, device: DeviceKey, times: Range<u64>) {
        let place = self.place(device);
        self.used[place].1.add(times);
    }

    pub(super) fn readings(&mut self, index: u32) -> &mut Readings {
        self.readings.entry(index).or_default()
    }

    /// `stop` is the end of a window that the program outlasted. Work that was launched after that
    /// has no records, so no later time is judged. Nor is the time up to it, if work `is_missing`.
    pub(super) fn finish(mut self, trace: &Trace, stop: Option<u64>, is_missing: bool) -> Vec<Gpu> {
        // Those whose UUIDs never came have only their numbers to go by.
        let mut by_number = HashMap::new();
        for place in 0..self.used.len() {
            let (gpu, busy) = &self.used[place];
            if own_uuid(gpu).is_none() && busy.times().is_some() {
                let first = *by_number.entry(gpu.ordinal).or_insert(place);
                if first != place {
                    self.merge(place, first);
                }
            }
        }
        let mut gpus = Vec::new();
        for (gpu, mut busy) in mem::take(&mut self.used) {
            let stop = stop.filter(|&stop| !is_missing || busy.end() > Some(stop));
            let ends_with_window = stop.is_some_and(|stop| busy.end_at(stop));
            gpus.extend(self.summarise(&gpu, &busy, trace).map(|it| Gpu {
                ends_with_window,
                ..it
            }));
        }
        gpus.sort_by(|a, b| (a.index, &a.uuid).cmp(&(b.index, &b.uuid)));
        gpus
    }

    fn summarise(&self, gpu: &Device, busy: &Busy, trace: &Trace) -> Option<Gpu> {
        let (span_ns, busy_ns) = busy.times()?;
        // With no UUID to go by, the numbers agree only if there is one GPU.
        let index = match gpu.uuid {
            Some(_) => self.indices.get(&gpu.uuid).copied(),
            None => (self.indices.len() == 1).then_some(0),
        };
        let readings = index.and_then(|index| self.readings.get(&index));
        let gap = |gap: Range<u64>| Gap {
            offset_ns: gap.start.saturating_sub(trace.start_ns),
            duration_ns: gap.end - gap.start,
        };
        Some(Gpu {
            index: index.unwrap_or(gpu.ordinal),
            name: gpu.name.clone(),
            uuid: own_uuid(gpu).cloned(),
            board_uuid: gpu.mig_uuid.as_ref().and(gpu.uuid.clone()),
            span_ns,
            ends_with_window: false,
            busy_ns,
            idle_gaps: busy.longest_gaps().into_iter().map(gap).collect(),
            energy_joules: readings.and_then(|it| it.energy_of(trace)),
            throttled_ns: readings.and_then(|it| it.throttled),
            partial_readings: readings.and_then(|it| it.coverage(trace)),
        })
    }
}

fn own_uuid(gpu: &Device) -> Option<&String> {
    gpu.mig_uuid.as_ref().or(gpu.uuid.as_ref())
}

/// A file can hold a text of any length.
fn short(text: &Option<String>) -> Option<String> {
    text.as_deref().map(|text| cut(text, 256).into())
}
