//! The latest that is known. Its lock is never held across a call into the driver.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use hyper::body::Bytes;
use nvml::snapshot::{Missing, Reading, Snapshot};
use parking_lot::Mutex;

use super::page::{self, Names};
use super::probe::Extras;
use super::xid::Xids;

pub(super) struct Board {
    names: Names,
    /// Readings that are older are withdrawn, whatever has held the poll up.
    shelf_life: Duration,
    posted: Mutex<Posted>,
}

struct Posted {
    state: State,
    time: Instant,
    /// The state as text, so that a flood of scrapes costs no more than one.
    page: Option<Bytes>,
}

pub(super) struct State {
    pub(super) is_simulated: bool,
    /// `None` while NVML is not running.
    pub(super) driver: Option<Driver>,
    /// Every GPU that has been seen.
    pub(super) gpus: Vec<Gpu>,
    /// By UUID. They outlast the loss of their GPU, which they often explain.
    pub(super) xids: BTreeMap<String, Xids>,
}

#[derive(Clone)]
pub(super) struct Driver {
    pub(super) version: String,
    pub(super) cuda: String,
}

pub(super) struct Gpu {
    pub(super) identity: Identity,
    pub(super) readings: Reading<(Snapshot, Extras)>,
}

/// What is unknown is empty, which to Prometheus is the same as no label.
#[derive(Clone)]
pub(super) struct Identity {
    pub(super) index: u32,
    pub(super) uuid: String,
    pub(super) name: String,
    pub(super) bus_id: String,
    pub(super) minor_number: Option<u32>,
}

impl Gpu {
    pub(super) fn new((gpu, extras): (Snapshot, Reading<Extras>)) -> Self {
        Self {
            identity: Identity {
                index: gpu.index,
                uuid: gpu.uuid.clone().unwrap_or_default(),
                name: gpu.name.clone().unwrap_or_default(),
                bus_id: gpu.pci_info.clone().map(|it| it.bus_id).unwrap_or_default(),
                minor_number: gpu.minor_number.ok(),
            },
            readings: extras.map(|extras| (gpu, extras)),
        }
    }

    /// Why it is not up.
    pub(super) fn fault(&self) -> Option<Missing> {
        self.readings.as_ref().err().copied()
    }
}

impl Board {
    pub(super) fn new(names: Names, is_simulated: bool, shelf_life: Duration) -> Self {
        let state = State {
            is_simulated,
            driver: None,
            gpus: Vec::new(),
            xids: BTreeMap::new(),
        };
        let (time, page) = (Instant::now(), None);
        Self {
            names,
            shelf_life,
            posted: Mutex::new(Posted { state, time, page }),
        }
    }

    pub(super) fn post(&self, driver: Option<&Driver>, gpus: Vec<Gpu>) {
        let posted = &mut *self.posted.lock();
        posted.state.replace(driver.cloned(), gpus, Missing::Lost);
        (posted.time, posted.page) = (Instant::now(), None);
    }

    pub(super) fn edit_xids<T>(&self, uuid: &str, edit: impl FnOnce(&mut Xids) -> T) -> T {
        let posted = &mut *self.posted.lock();
        posted.page = None;
        edit(posted.state.xids.entry(uuid.into()).or_default())
    }

    pub(super) fn page(&self) -> Bytes {
        let Posted { state, time, page } = &mut *self.posted.lock();
        let has_readings = state.gpus.iter().any(|gpu| gpu.readings.is_ok());
        if has_readings && time.elapsed() > self.shelf_life {
            state.replace(None, Vec::new(), Missing::Hung);
            *page = None;
        }
        page.get_or_insert_with(|| page::of(state, self.names).into())
            .clone()
    }
}

impl State {
    /// A GPU that is no longer listed stays, as down for this reason.
    fn replace(&mut self, driver: Option<Driver>, mut gpus: Vec<Gpu>, why: Missing) {
        for Gpu { identity: old, .. } in self.gpus.drain(..) {
            if old.uuid.is_empty() || gpus.iter().any(|new| new.identity.uuid == old.uuid) {
                continue;
            }
            // A new session cannot ask a lost GPU for its name.
            let is_it =
                |new: &&mut Gpu| new.identity.index == old.index && new.identity.uuid.is_empty();
            match gpus.iter_mut().find(is_it) {
                Some(nameless) => nameless.identity = old,
                None => gpus.push(Gpu {
                    identity: old,
                    readings: Err(why),
                }),
            }
        }
        (self.driver, self.gpus) = (driver, gpus);
    }
}
