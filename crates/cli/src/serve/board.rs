//! The latest that is known. Its lock is never held across a call into the driver.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use hyper::body::Bytes;
use nvml::snapshot::{Missing, Reading, Snapshot};
use parking_lot::{Mutex, MutexGuard};

use super::page::{self, Names};
use super::probe::Extras;
use super::text::Page;
use super::xid::Xids;

pub(super) struct Board {
    names: Names,
    /// A GPU whose thread has posted nothing for this long is hung.
    shelf_life: Duration,
    posted: Mutex<Posted>,
}

struct Posted {
    state: State,
    writer: Page,
    /// The state as text, so that a flood of scrapes costs no more than one.
    page: Option<Bytes>,
}

pub(super) struct State {
    pub(super) is_simulated: bool,
    /// `None` while NVML is not running.
    pub(super) driver: Option<Driver>,
    /// Those of this session, by index.
    current: Vec<Gpu>,
    /// Every GPU that has had a name, by UUID. One that the driver forgets must stay, as down.
    known: BTreeMap<String, Identity>,
    /// By UUID. They outlast the loss of their GPU, which they often explain.
    pub(super) xids: BTreeMap<String, Xids>,
}

pub(super) struct Driver {
    pub(super) version: String,
    pub(super) cuda: String,
}

type Readings = (Snapshot, Extras);

struct Gpu {
    identity: Identity,
    readings: Reading<Readings>,
    time: Instant,
}

/// What is unknown is empty, which to Prometheus is the same as no label.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Identity {
    pub(super) index: u32,
    pub(super) uuid: String,
    pub(super) name: String,
    pub(super) bus_id: String,
    pub(super) minor_number: Option<u32>,
}

impl Board {
    pub(super) fn new(names: Names, is_simulated: bool, shelf_life: Duration) -> Self {
        let state = State {
            is_simulated,
            driver: None,
            current: Vec::new(),
            known: BTreeMap::new(),
            xids: BTreeMap::new(),
        };
        let (writer, page) = Default::default();
        Self {
            names,
            shelf_life,
            posted: Mutex::new(Posted {
                state,
                writer,
                page,
            }),
        }
    }

    fn edit<T>(&self, edit: impl FnOnce(&mut State) -> T) -> T {
        let posted = &mut *self.posted.lock();
        posted.page = None;
        edit(&mut posted.state)
    }

    /// Starts a session whose GPUs have yet to answer, or with `None` ends one.
    pub(super) fn reset(&self, driver: Option<Driver>, gpu_count: u32) {
        let awaited = |index| Gpu {
            identity: Identity {
                index,
                ..Default::default()
            },
            readings: Err(Missing::Pending),
            time: Instant::now(),
        };
        let gpus = (0..gpu_count).map(awaited).collect();
        self.edit(|state| (state.driver, state.current) = (driver, gpus));
    }

    pub(super) fn post(&self, (gpu, extras): (Snapshot, Reading<Extras>)) {
        let identity = Identity {
            index: gpu.index,
            uuid: gpu.uuid.clone().unwrap_or_default(),
            name: gpu.name.clone().unwrap_or_default(),
            bus_id: gpu.pci_info.clone().map(|it| it.bus_id).unwrap_or_default(),
            minor_number: gpu.minor_number.ok(),
        };
        self.edit(|state| {
            if let Some(place) = state.current.get_mut(identity.index as usize) {
                if !identity.uuid.is_empty() && identity != place.identity {
                    state.known.insert(identity.uuid.clone(), identity.clone());
                }
                let (readings, time) = (extras.map(|extras| (gpu, extras)), Instant::now());
                *place = Gpu {
                    identity,
                    readings,
                    time,
                };
            }
        });
    }

    pub(super) fn edit_xids<T>(&self, uuid: &str, edit: impl FnOnce(&mut Xids) -> T) -> T {
        self.edit(|state| edit(state.xids.entry(uuid.into()).or_default()))
    }

    /// Why each GPU of this session is down, if it is.
    pub(super) fn faults(&self) -> Vec<Option<Missing>> {
        let gpus = &self.without_stale().state.current;
        gpus.iter()
            .map(|gpu| gpu.readings.as_ref().err().copied())
            .collect()
    }

    pub(super) fn page(&self) -> Bytes {
        let Posted {
            state,
            writer,
            page,
        } = &mut *self.without_stale();
        let write = || {
            page::write(writer, state, self.names);
            writer.finish().into()
        };
        page.get_or_insert_with(write).clone()
    }

    fn without_stale(&self) -> MutexGuard<'_, Posted> {
        let mut posted = self.posted.lock();
        let Posted { state, page, .. } = &mut *posted;
        for gpu in &mut state.current {
            if gpu.time.elapsed() > self.shelf_life && !matches!(gpu.readings, Err(Missing::Hung)) {
                (gpu.readings, *page) = (Err(Missing::Hung), None);
            }
        }
        posted
    }
}

impl State {
    /// Every GPU that has answered, or has had its time to.
    pub(super) fn gpus(&self) -> Vec<(&Identity, Reading<&Readings>)> {
        let is_gone = |old: &&Identity| self.current.iter().all(|it| it.identity.uuid != old.uuid);
        let mut gone = Vec::from_iter(self.known.values().filter(is_gone));
        let mut gpus = Vec::new();
        for gpu in &self.current {
            let (mut identity, readings) =
                (&gpu.identity, gpu.readings.as_ref().map_err(|&why| why));
            if matches!(readings, Err(Missing::Pending)) {
                continue;
            }
            // A new session cannot ask a lost GPU for its name.
            let same = gone.iter().position(|old| old.index == identity.index);
            if let (true, Some(position)) = (identity.uuid.is_empty(), same) {
                identity = gone.remove(position);
            }
            gpus.push((identity, readings));
        }
        gpus.extend(gone.into_iter().map(|old| (old, Err(Missing::Lost))));
        gpus
    }
}
