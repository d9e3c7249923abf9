//! Each GPU's work and readings. CUDA numbers GPUs anew in each process, so they go by UUID.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem;
use std::ops::Range;

use nvkit_core::text::cut;
use rustc_hash::FxHashMap;

use super::host::Log;
use super::readings::Readings;
use super::throttling::throttling;
use super::timeline::{Logs, Outcome, Piece, Slices, Timeline};
use super::totals::Totals;
use crate::event::{Device, GpuInfo};
use crate::overlay::Overlay;
use crate::summary::{Cause, Cost, Gap, Gpu, Line, Steady, Trace};

/// A process, and its CUDA's number for a GPU.
pub(super) type DeviceKey = (u32, u32);

#[derive(Default)]
pub(super) struct Gpus {
    /// NVML's index of each board.
    indices: HashMap<Option<String>, u32>,
    /// Where each device's work goes. One has a place of its own until its UUID is known, which
    /// can be long after its first work.
    places: FxHashMap<DeviceKey, usize>,
    places_by_uuid: HashMap<String, usize>,
    used: Vec<(Device, Timeline)>,
    /// What those came to, once they are closed.
    outcomes: Option<Vec<(Device, Outcome)>>,
    /// It is there if someone draws them.
    pub(super) overlays: Option<Vec<Overlay>>,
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
            self.used
                .push((gpu, Timeline::new(self.overlays.is_some())));
            self.used.len() - 1
        })
    }

    fn merge(&mut self, from: usize, into: usize) {
        let work = mem::take(&mut self.used[from].1);
        self.used[into].1.merge(work);
    }

    pub(super) fn work(&mut self, device: DeviceKey, piece: Piece, logs: &mut Logs) {
        let place = self.place(device);
        let timeline = &mut self.used[place].1;
        let is_due = timeline.add(piece);
        // With many calls or ranges for each launch, a log would be full before a block is.
        let is_crowded = logs.get_mut(&device.0).is_some_and(Log::has_become_crowded);
        if !is_due && !is_crowded {
            return;
        }
        timeline.settle(logs);
        if is_crowded {
            timeline.search_block(logs);
        }
        let slices = timeline.take_slices();
        self.draw(place, slices);
        for &process in self.used[place].1.processes() {
            let needed = self.used.iter().filter_map(|it| it.1.needs(process)).min();
            logs.entry(process).or_default().forget(needed.unwrap_or(0));
        }
    }

    fn draw(&mut self, place: usize, slices: Slices) {
        let device = (self.used[place].0.process, self.used[place].0.ordinal);
        if let Some(overlays) = &mut self.overlays {
            overlays.extend(
                slices
                    .into_iter()
                    .map(|(span, kind)| Overlay { device, span, kind }),
            );
        }
    }

    pub(super) fn readings(&mut self, index: u32) -> &mut Readings {
        self.readings.entry(index).or_default()
    }

    /// Accounts for all the work, as [`Timeline::finish`] does. It does nothing a second time.
    pub(super) fn close(
        &mut self,
        stop: Option<u64>,
        is_missing: bool,
        has_calls: bool,
        logs: &mut Logs,
    ) {
        if self.outcomes.is_some() {
            return;
        }
        // Those whose UUIDs never came have only their numbers to go by.
        let mut by_number = HashMap::new();
        for place in 0..self.used.len() {
            let (gpu, timeline) = &self.used[place];
            if own_uuid(gpu).is_none() && !timeline.is_empty() {
                let first = *by_number.entry(gpu.ordinal).or_insert(place);
                if first != place {
                    self.merge(place, first);
                }
            }
        }
        let mut outcomes = Vec::new();
        for place in 0..self.used.len() {
            let (gpu, timeline) = &mut self.used[place];
            if let Some((outcome, slices)) =
                mem::take(timeline).finish(stop, is_missing, has_calls, logs)
            {
                outcomes.push((gpu.clone(), outcome));
                self.draw(place, slices);
            }
        }
        self.outcomes = Some(outcomes);
    }

    /// They must have been closed. `rank_of` gives a process's rank.
    pub(super) fn finish(
        self,
        trace: &Trace,
        totals: &Totals,
        rank_of: impl Fn(&u32) -> Option<u32>,
    ) -> Vec<Gpu> {
        let summarise = |(gpu, outcome): &(Device, Outcome)| Gpu {
            ranks: Vec::from_iter(BTreeSet::from_iter(
                outcome.processes.iter().filter_map(&rank_of),
            )),
            ..self.summarise(gpu, outcome, trace, totals)
        };
        let mut gpus = Vec::from_iter(self.outcomes.iter().flatten().map(summarise));
        gpus.sort_by(|a, b| (a.index, &a.uuid).cmp(&(b.index, &b.uuid)));
        gpus
    }

    /// NVML's index of a device.
    pub(super) fn index_of(&self, device: DeviceKey) -> Option<u32> {
        self.index(&self.used[*self.places.get(&device)?].0)
    }

    fn index(&self, gpu: &Device) -> Option<u32> {
        // With no UUID to go by, the numbers agree only if there is one GPU.
        match gpu.uuid {
            Some(_) => self.indices.get(&gpu.uuid).copied(),
            None => (self.indices.len() == 1).then_some(0),
        }
    }

    /// The most that NVML saw on a GPU beyond those with work there. They must have been closed.
    pub(super) fn other_processes(&self, index: u32) -> u32 {
        let outcomes = self.outcomes.iter().flatten();
        let own = outcomes.filter(|it| self.index(&it.0) == Some(index));
        let all = self.readings.get(&index).map_or(0, |it| it.processes);
        all.saturating_sub(own.map(|it| it.1.processes.len() as u32).sum())
    }

    /// The idle time of all of them. They must have been closed.
    pub(super) fn idle_lines(&self, totals: &Totals) -> impl Iterator<Item = Line> {
        let lines = (self.outcomes.iter().flatten()).flat_map(|it| totals.lines.name(&it.1.lines));
        lines.filter_map(|(cost, line)| matches!(cost, Cost::Idle(_)).then_some(line))
    }

    fn summarise(&self, gpu: &Device, outcome: &Outcome, trace: &Trace, totals: &Totals) -> Gpu {
        let index = self.index(gpu);
        let readings = index.and_then(|index| self.readings.get(&index));
        let gap = |(gap, cause): &(Range<u64>, Cause)| Gap {
            cause: *cause,
            offset_ns: gap.start.saturating_sub(trace.start_ns),
            duration_ns: gap.end - gap.start,
        };
        Gpu {
            index: index.unwrap_or(gpu.ordinal),
            name: gpu.name.clone(),
            uuid: own_uuid(gpu).cloned(),
            board_uuid: gpu.mig_uuid.as_ref().and(gpu.uuid.clone()),
            ranks: Vec::new(),
            span_ns: outcome.span.end - outcome.span.start,
            ends_with_window: outcome.ends_with_window,
            busy_ns: outcome.ledger.busy(),
            parts: outcome.ledger.parts(),
            idle_gaps: outcome.gaps.iter().map(gap).collect(),
            steady: steady(outcome, trace.start_ns, totals, readings),
            energy_joules: readings.and_then(|it| it.energy_of(trace)),
            throttled_ns: readings.and_then(|it| it.throttled),
            partial_readings: readings.and_then(|it| it.coverage(trace)),
        }
    }
}

/// `origin` is what offsets count from.
fn steady(outcome: &Outcome, origin: u64, totals: &Totals, readings: Option<&Readings>) -> Steady {
    let (start, ledger) = match &outcome.steady {
        Some((phase, ledger)) => (phase.first.time, *ledger),
        None => (outcome.span.start, outcome.ledger),
    };
    let mut steady = Steady {
        offset_ns: start.saturating_sub(origin),
        duration_ns: ledger.duration(),
        busy_ns: ledger.busy(),
        parts: ledger.parts(),
        ledger,
        ..Steady::default()
    };
    let (mut work, mut lines) = (&outcome.work, &outcome.lines);
    if let Some((phase, _)) = &outcome.steady {
        phase.describe(&mut steady, origin);
        steady.step_range = phase.step_range().map(|it| totals.step_name(it).into());
        steady.throttling = readings
            .map(|it| throttling(&phase.history, &it.clocks))
            .unwrap_or_default();
        (work, lines) = (phase.work(), &phase.lines);
    }
    steady.lines = totals.lines.name(lines);
    [steady.kernels, steady.copies] = totals.name_work(work);
    steady
}

fn own_uuid(gpu: &Device) -> Option<&String> {
    gpu.mig_uuid.as_ref().or(gpu.uuid.as_ref())
}

/// A file can hold a text of any length.
fn short(text: &Option<String>) -> Option<String> {
    text.as_deref().map(|text| cut(text, 256).into())
}
