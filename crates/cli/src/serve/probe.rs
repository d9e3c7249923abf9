//! What the exporter reads beyond a snapshot, on the GPU's own thread.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use nvml::gpm::GpmSampler;
use nvml::nvlink::{ErrorCounter, NvLink};
use nvml::snapshot::{Missing, Reading, Snapshot};
use nvml::{
    Device, FieldId, MemoryInfo, Millijoules, OptionalExt, RemappedRows, Status, ThrottleReasons,
};

use super::Args;
use super::board::Board;
use super::energy::Energy;
use super::rates::{GPM, Gpm, Meter, Rates};
use super::watch::Lease;
use super::xid::Watcher;
use crate::mig::Part;
use crate::processes::{self, Process};

pub(super) const LINK_ERRORS: [ErrorCounter; 4] = [
    ErrorCounter::Replay,
    ErrorCounter::Recovery,
    ErrorCounter::CrcFlit,
    ErrorCounter::CrcData,
];

/// For what changes seldom, and together costs more than a poll.
const HEALTH_INTERVAL: Duration = Duration::from_secs(30);

pub(super) struct Extras {
    pub(super) health: Arc<Health>,
    pub(super) energy: Option<Millijoules>,
    pub(super) rates: Rates,
    /// The bytes sent and received over all links.
    pub(super) nvlink_bytes: [Option<u64>; 2],
    /// The same, a second since the previous poll.
    pub(super) nvlink_rates: [Option<u64>; 2],
    pub(super) instances: Vec<Instance>,
    pub(super) processes: Vec<Process>,
    pub(super) is_watching_xids: bool,
}

pub(super) struct Health {
    pub(super) throttle_reasons: Option<ThrottleReasons>,
    pub(super) remapped_rows: Option<RemappedRows>,
    pub(super) pcie_lanes: Option<u32>,
    pub(super) pcie_replays: Option<u32>,
    /// Whether each is up.
    pub(super) links: Vec<Option<bool>>,
    /// The sums over the links, of each of [`LINK_ERRORS`].
    pub(super) link_errors: [Option<u64>; 4],
}

/// A GPU instance, whose memory and counters its MIG devices share.
pub(super) struct Instance {
    pub(super) id: u32,
    pub(super) profile: String,
    /// The id and UUID of each compute instance. A `Device` would keep the session alive.
    pub(super) devices: Vec<(u32, String)>,
    pub(super) memory: Option<MemoryInfo>,
    pub(super) gpm: Gpm,
}

pub(super) struct Probe {
    gpu: Device,
    board: Weak<Board>,
    health: Option<(Instant, Arc<Health>)>,
    energy: Energy,
    meter: Meter,
    nvlink_bytes: (Instant, [Option<u64>; 2]),
    instances: Vec<InstanceProbe>,
    xids: Option<Watcher>,
    lease: Lease,
}

impl Probe {
    pub(super) fn new(gpu: Device, args: &Args, board: Weak<Board>, lease: Lease) -> Self {
        Self {
            meter: Meter::new(gpu.clone(), args),
            gpu,
            board,
            health: None,
            energy: Energy::default(),
            nvlink_bytes: (Instant::now(), [None; 2]),
            instances: Vec::new(),
            xids: None,
            lease,
        }
    }

    pub(super) fn read(&mut self, snapshot: &Snapshot) -> Reading<Extras> {
        let now = Instant::now();
        let health = match &self.health {
            Some((time, health)) if now - *time < HEALTH_INTERVAL => health.clone(),
            _ => {
                self.watch_xids(snapshot);
                self.list_instances();
                self.health
                    .insert((now, Arc::new(Health::of(&self.gpu))))
                    .1
                    .clone()
            }
        };
        check(snapshot)?;
        if !self.instances.iter().all(InstanceProbe::exists) {
            self.list_instances();
        }
        if self.meter.advance(now) {
            self.instances.iter_mut().for_each(InstanceProbe::sample);
        }
        let gpu = &self.gpu;
        let link_bytes = |id: FieldId| {
            let kibibytes = (!health.links.is_empty()).then(|| gpu.field_value(id.all_links()));
            kibibytes?.ok()?.value.to_u64()?.checked_mul(1024)
        };
        let directions = [
            FieldId::NVLINK_THROUGHPUT_DATA_TX,
            FieldId::NVLINK_THROUGHPUT_DATA_RX,
        ];
        let nvlink_bytes = directions.map(link_bytes);
        let (then, earlier) = std::mem::replace(&mut self.nvlink_bytes, (now, nvlink_bytes));
        let rate = |direction: usize| {
            let bytes = nvlink_bytes[direction]?.checked_sub(earlier[direction]?)?;
            Some((bytes as f64 / (now - then).as_secs_f64()) as u64)
        };
        let read_energy = || Ok(gpu.total_energy_consumption()?);
        Ok(Extras {
            energy: self.energy.advance(now, snapshot.power, read_energy).ok(),
            rates: self.meter.latest.clone(),
            nvlink_bytes,
            nvlink_rates: [0, 1].map(rate),
            instances: self.instances.iter().map(InstanceProbe::read).collect(),
            processes: processes::of(gpu.nvml(), snapshot),
            is_watching_xids: self.xids.as_ref().is_some_and(Watcher::is_running),
            health,
        })
    }

    fn watch_xids(&mut self, snapshot: &Snapshot) {
        if let (false, Ok(uuid)) = (
            self.xids.as_ref().is_some_and(Watcher::is_running),
            &snapshot.uuid,
        ) {
            self.xids = Watcher::start(&self.gpu, uuid, &self.board, self.lease.clone());
        }
    }

    fn list_instances(&mut self) {
        let (parts, mut old) = (
            Part::all(&self.gpu).unwrap_or_default(),
            std::mem::take(&mut self.instances),
        );
        for parts in parts.chunk_by(|a, b| a.gpu_instance == b.gpu_instance) {
            let same = old
                .iter()
                .position(|it| it.parts == parts && it.gpm.is_some());
            self.instances.push(match same {
                Some(position) => old.swap_remove(position),
                None => InstanceProbe {
                    gpm: self
                        .gpu
                        .gpm_sampler_for_instance(parts[0].gpu_instance, &GPM)
                        .ok(),
                    parts: parts.into(),
                    latest: Vec::new(),
                },
            });
        }
    }
}

/// Fails for a GPU that the driver lists, but cannot read. Not every driver calls that lost.
fn check(gpu: &Snapshot) -> Reading<()> {
    let signs = [
        gpu.temperature.err(),
        gpu.power.err(),
        gpu.utilization.err(),
        gpu.memory.err(),
    ];
    let failures = signs
        .into_iter()
        .flatten()
        .filter(|why| matches!(why, Missing::Failed { .. }));
    let is_fatal = |why: &Missing| {
        matches!(
            why,
            Missing::Failed {
                status: Status::ResetRequired,
                ..
            }
        ) || signs.iter().all(Option::is_some)
    };
    failures.into_iter().find(is_fatal).map_or(Ok(()), Err)
}

impl Health {
    fn of(gpu: &Device) -> Self {
        let links = gpu.nvlinks().unwrap_or_default();
        // A sum that lacked a link now and then would go backwards.
        let sum = |counter| {
            let counts = links
                .iter()
                .map(|link: &NvLink| link.error_counter(counter).optional());
            let counts = counts.collect::<nvml::Result<Vec<_>>>().ok()?;
            counts.into_iter().flatten().reduce(u64::saturating_add)
        };
        Self {
            throttle_reasons: gpu.supported_throttle_reasons().ok(),
            remapped_rows: gpu.remapped_rows().ok(),
            pcie_lanes: gpu.current_pcie_link_width().ok(),
            pcie_replays: gpu.pcie_replay_counter().ok(),
            links: links.iter().map(|link| link.is_active().ok()).collect(),
            link_errors: LINK_ERRORS.map(sum),
        }
    }
}

struct InstanceProbe {
    /// There is at least one.
    parts: Vec<Part>,
    gpm: Option<GpmSampler>,
    latest: Gpm,
}

impl InstanceProbe {
    /// A destroyed device's handle fails, or is given to another.
    fn exists(&self) -> bool {
        self.parts
            .iter()
            .all(|part| part.device.uuid().is_ok_and(|uuid| uuid == part.uuid))
    }

    fn sample(&mut self) {
        match self.gpm.as_mut().map(GpmSampler::try_sample) {
            Some(Ok(Some(report))) => {
                let readings = report.readings.into_iter();
                self.latest = readings
                    .map(|it| (it.metric, it.value.map_err(Missing::from)))
                    .collect();
            }
            Some(Err(_)) => self.latest.clear(),
            _ => {}
        }
    }

    fn read(&self) -> Instance {
        let first = &self.parts[0];
        Instance {
            id: first.gpu_instance,
            profile: first.instance_profile().into(),
            devices: self
                .parts
                .iter()
                .map(|it| (it.compute_instance, it.uuid.clone()))
                .collect(),
            memory: first.device.memory_info().ok(),
            gpm: self.latest.clone(),
        }
    }
}
