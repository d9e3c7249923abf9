//! The threads that poll, one for each GPU, and the one that starts NVML and looks after them.

use std::sync::{Arc, mpsc};
use std::time::Instant;

use nvkit_core::time::Ticker;

use super::latest::{DriverInfo, Problem};
use super::shared::{Order, SessionUser, Shared};
use super::xid::XidWatcher;
use crate::prelude::*;
use crate::snapshot::metrics::Snapshot;
use crate::snapshot::options::MOST_GPUS;
use crate::snapshot::reader::{Pass, Reader, Source, Timer};
use crate::snapshot::reading::Missing;

/// Between attempts to start NVML, and between looks at the GPUs' state.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// Between attempts to watch a GPU's Xid errors.
const WATCH_INTERVAL: Duration = Duration::from_secs(30);

/// Returns once the monitor is stopped or dropped.
pub(super) fn supervise(shared: &Arc<Shared>, init: impl Fn() -> Result<Nvml>) {
    let mut told = Vec::new();
    let mut tell = |problems: Vec<Problem>| {
        if problems != told {
            (shared.settings.on_problems)(&problems);
            told = problems;
        }
    };
    let mut session = shared.next_session();
    loop {
        let (user, users) = mpsc::channel();
        let order = match start(shared, init(), session, user) {
            Ok(()) => watch(shared, session, &mut tell),
            Err(error) => {
                tell(vec![Problem::Start(error)]);
                shared.pause(session, CHECK_INTERVAL)
            }
        };
        if order != Order::Continue {
            return;
        }
        session = shared.next_session();
        // NVML counts its sessions, and starts afresh only once every thread has let go.
        let _ = users.recv();
        if shared.pause(session, Duration::ZERO) != Order::Continue {
            return;
        }
    }
}

fn start(shared: &Arc<Shared>, nvml: Result<Nvml>, session: u64, user: SessionUser) -> Result<()> {
    let started = nvml.and_then(|nvml| Ok((nvml.device_count()?.min(MOST_GPUS), nvml)));
    let (count, nvml) = started.inspect_err(|_| shared.store.lock().reset(None, 0))?;
    let driver = DriverInfo {
        version: nvml.driver_version().map_err(Missing::from),
        cuda_version: nvml.cuda_driver_version().map_err(Missing::from),
    };
    shared.store.lock().reset(Some(driver), count);
    let settings = &shared.settings;
    (0..count).try_for_each(|index| {
        let (source, user) = (Source::Index(nvml.clone(), index), user.clone());
        let reader = Reader::new(
            index,
            source,
            settings.options.clone(),
            settings.extra.clone(),
        );
        let name = format!("nvml gpu {index}");
        shared.spawn(name, move |shared| poll(shared, reader, session, &user))
    })
}

/// Returns [`Order::Continue`] when no GPU is left.
fn watch(shared: &Shared, session: u64, tell: &mut impl FnMut(Vec<Problem>)) -> Order {
    loop {
        let order = shared.pause(session, CHECK_INTERVAL);
        if order != Order::Continue {
            return order;
        }
        let statuses = shared.store.lock().statuses();
        let down = (0..).zip(&statuses).filter_map(|(index, status)| {
            let why = status.err().filter(|&why| why != Missing::Pending)?;
            Some(Problem::Down { index, why })
        });
        tell(
            down.chain(statuses.is_empty().then_some(Problem::NoGpus))
                .collect(),
        );
        // A restart could hang or fail, so it must not cost a GPU that works. And a stuck call
        // would keep the old session alive.
        let may_work =
            |status: &_| matches!(status, Ok(()) | Err(Missing::Hung | Missing::Pending));
        if !statuses.iter().any(may_work) {
            return Order::Continue;
        }
    }
}

fn poll(shared: &Arc<Shared>, mut reader: Reader<()>, session: u64, user: &SessionUser) {
    let settings = &shared.settings;
    let (mut ticker, mut pass) = (Ticker::new(settings.period), Pass::Constants);
    let (mut watcher, mut attempts) = (None::<XidWatcher>, Timer::default());
    loop {
        reader.read(pass);
        let (mut snapshot, _) = reader.take();
        match (reader.device(), &snapshot.uuid) {
            (None, _) => (watcher, attempts) = (None, Timer::default()),
            (Some(gpu), Ok(uuid))
                if settings.counts_xids
                    && !watcher.as_ref().is_some_and(XidWatcher::is_running)
                    && attempts.fires(Instant::now(), WATCH_INTERVAL) =>
            {
                watcher = XidWatcher::start(gpu, uuid, shared, user.clone());
            }
            _ => {}
        }
        if let Some(why) = fatal_failure(&snapshot) {
            snapshot.mark_down(settings.options.metrics, why);
        }
        // So a GPU that hangs in its first poll still has its name.
        if pass == Pass::Constants {
            snapshot.status = snapshot.status.and(Err(Missing::Pending));
        }
        (settings.on_snapshot)(&snapshot, reader.fresh);
        shared.store.lock().post(snapshot, pass == Pass::Everything);
        pass = match pass {
            Pass::Constants => Pass::Due,
            Pass::Due => match shared.pause(session, ticker.until_next()) {
                Order::Continue => Pass::Due,
                Order::ReadOnceMore => Pass::Everything,
                Order::End => return,
            },
            Pass::Everything => return,
        };
    }
}

/// Why a GPU that the driver lists cannot be read. Not every driver calls that lost.
fn fatal_failure(gpu: &Snapshot) -> Option<Missing> {
    let basics = [
        gpu.temperature.err(),
        gpu.power.err(),
        gpu.utilization.err(),
        gpu.memory.err(),
    ];
    let has_none = basics
        .iter()
        .all(|why| why.is_some_and(|why| why != Missing::NotRequested));
    basics.into_iter().flatten().find(|why| match why {
        Missing::Failed { status, .. } => has_none || *status == Status::ResetRequired,
        _ => false,
    })
}
