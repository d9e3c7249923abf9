//! The thread that starts NVML, and starts it again when that would help.

use std::sync::{Arc, mpsc};

use super::latest::{DriverInfo, Problem};
use super::session::Session;
use super::shared::{Order, SessionUser, Shared};
use crate::HostFiles;
use crate::prelude::*;
use crate::snapshot::reading::Missing;
use crate::snapshot::sleep::SleepWatch;

/// Between attempts to start NVML, and between looks at the GPUs' state.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// Between looks at GPUs that are asleep.
const SLEEP_INTERVAL: Duration = Duration::from_secs(1);

struct Supervisor<'a> {
    shared: &'a Arc<Shared>,
    /// The number of the present session.
    session: u64,
    told: Vec<Problem>,
}

/// Returns once the monitor is stopped or dropped.
pub(super) fn supervise(shared: &Arc<Shared>, init: impl Fn() -> Result<Nvml>) {
    let mut supervisor = Supervisor {
        shared,
        session: shared.next_session(),
        told: Vec::new(),
    };
    while supervisor.run_session(&init).is_some() {}
}

/// Each method gives `None` once the monitor is to end.
impl Supervisor<'_> {
    fn run_session(&mut self, init: impl Fn() -> Result<Nvml>) -> Option<()> {
        let (user, users) = mpsc::channel();
        let mut sleepers = Vec::new();
        match init().and_then(|nvml| self.start(nvml, user)) {
            Ok((session, bus)) => {
                self.watch(bus)?;
                sleepers = session.sleepers();
            }
            Err(Error::Asleep { gpu_count }) => {
                self.shared.store.lock().sleep(gpu_count);
                self.tell(Vec::new());
                self.pause(SLEEP_INTERVAL)?;
            }
            Err(error) => {
                self.shared.store.lock().fail();
                self.tell(vec![Problem::Start(error)]);
                self.pause(CHECK_INTERVAL)?;
            }
        }
        self.session = self.shared.next_session();
        self.shared.store.lock().restart();
        // NVML counts its sessions, and starts afresh only once every thread has let go.
        let _ = users.recv();
        while !sleepers.is_empty() && sleepers.iter().all(SleepWatch::must_leave_alone) {
            self.shared.store.lock().sleep(sleepers.len() as u32);
            self.pause(SLEEP_INTERVAL)?;
        }
        self.pause(Duration::ZERO)
    }

    fn start(&self, nvml: Nvml, user: SessionUser) -> Result<(Arc<Session>, BusChanges)> {
        let session = Session::new(nvml.clone(), self.session, user);
        let count = session.count()?;
        let bus = BusChanges::new(nvml.host_files(), count as usize);
        let driver = DriverInfo {
            version: nvml.driver_version().map_err(Missing::from),
            cuda_version: nvml.cuda_driver_version().map_err(Missing::from),
            is_simulated: nvml.is_simulated(),
        };
        self.shared.store.lock().begin(driver, count);
        session.follow(self.shared, count).map(|()| (session, bus))
    }

    /// Returns when NVML is to be shut down.
    fn watch(&mut self, mut bus: BusChanges) -> Option<()> {
        loop {
            self.pause(CHECK_INTERVAL)?;
            let statuses = self.shared.store.lock().statuses();
            let down = statuses.iter().filter_map(|&(index, status, _)| {
                let is_fault = |why: &_| !matches!(why, Missing::Pending | Missing::Asleep);
                let why = status.err().filter(is_fault)?;
                Some(Problem::Down { index, why })
            });
            let listed = Vec::from_iter(statuses.iter().filter(|it| it.2).map(|it| it.1));
            self.tell(
                down.chain(listed.is_empty().then_some(Problem::NoGpus))
                    .collect(),
            );

            let has = |status| listed.contains(&status);
            // A stuck call would keep the old session alive.
            if has(Err(Missing::Hung)) || has(Err(Missing::Pending)) {
                continue;
            }
            let is_asleep = listed.iter().all(|it| *it == Err(Missing::Asleep));
            // A restart could hang or fail, so only a new GPU is worth one while another works.
            let has_new_gpu = bus.has_unseen_gpu(listed.len());
            if is_asleep || has_new_gpu || !(has(Ok(())) || has(Err(Missing::Asleep))) {
                return Some(());
            }
        }
    }

    fn pause(&self, time: Duration) -> Option<()> {
        (self.shared.pause(self.session, time) == Order::Continue).then_some(())
    }

    fn tell(&mut self, problems: Vec<Problem>) {
        if problems != self.told {
            (self.shared.settings.on_problems)(&problems);
            self.told = problems;
        }
    }
}

/// Finds the GPUs that the kernel driver takes on, which NVML may list only once it starts again.
struct BusChanges {
    host: HostFiles,
    addresses: Vec<String>,
    listed: usize,
}

impl BusChanges {
    fn new(host: &HostFiles, listed: usize) -> Self {
        Self {
            addresses: host.driver_addresses(),
            host: host.clone(),
            listed,
        }
    }

    /// Only a change counts, since a container is given fewer GPUs than the kernel has.
    fn has_unseen_gpu(&mut self, listed: usize) -> bool {
        let earlier = std::mem::replace(&mut self.addresses, self.host.driver_addresses());
        let has_grown = std::mem::replace(&mut self.listed, listed) < listed;
        !has_grown && self.addresses.iter().any(|it| !earlier.contains(it))
    }
}
