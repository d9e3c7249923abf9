//! The threads that poll, one for each GPU, and the one that starts NVML and looks after them.
//!
//! A sampler's own threads would need a further one to wake them, for a sixth more CPU time.

use std::convert::Infallible;
use std::sync::Weak;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use nvml::snapshot::{Metrics, Missing, Sampler};

use super::Args;
use super::board::{Board, Driver};
use super::probe::{Extras, Probe};
use crate::machine::{Machine, explain};
use crate::time::Ticker;
use crate::{Result, output, processes};

/// Between attempts to start NVML, and between looks at the GPUs' state.
const ROUND: Duration = Duration::from_secs(5);

/// Far more than a machine holds, should the driver claim them.
const MOST_GPUS: u32 = 1024;

/// The last two are costly, and the probe reads them less often.
const UNUSED: Metrics = Metrics::SERIAL
    .union(Metrics::BRAND)
    .union(Metrics::BOARD_ID)
    .union(Metrics::PCIE_LINK_WIDTH)
    .union(Metrics::PCIE_RATES);

/// Held by each thread that has a handle to the NVML session.
pub(super) type Lease = mpsc::Sender<Infallible>;

/// Returns once the board is gone.
pub(super) fn run(args: &Args, machine: &Machine, board: &Weak<Board>) {
    let mut log = Log::default();
    while board.strong_count() > 0 {
        let (lease, leases) = mpsc::channel();
        if let Err(error) = session(args, machine, board, lease, &mut log) {
            log.show(vec![format!(
                "{error}\nTrying again. `nvkit doctor` can tell the cause."
            )]);
            thread::sleep(ROUND);
        }
        // NVML counts its sessions, and starts afresh only once every thread has let go.
        let _ = leases.recv();
    }
}

/// Returns when no GPU is left.
fn session(
    args: &Args,
    machine: &Machine,
    board: &Weak<Board>,
    lease: Lease,
    log: &mut Log,
) -> Result<()> {
    let started = machine
        .init()
        .and_then(|nvml| Ok((nvml.device_count()?.min(MOST_GPUS), nvml)));
    let driver = started.as_ref().ok().map(|(_, nvml)| Driver {
        version: nvml.driver_version().unwrap_or_default(),
        cuda: nvml
            .cuda_driver_version()
            .map(|it| it.to_string())
            .unwrap_or_default(),
    });
    let count = started.as_ref().map_or(0, |&(count, _)| count);
    board.upgrade().inspect(|board| board.reset(driver, count));
    let (_, nvml) = started?;

    let mut metrics = Metrics::default() - UNUSED;
    metrics.set(processes::METRICS, args.processes);
    // Each thread ends when its sender is dropped.
    let mut lives = Vec::new();
    for index in 0..count {
        let (theirs, lease, options) = (board.clone(), lease.clone(), args.clone());
        let builder = Sampler::builder(metrics).deadline(None);
        let builder = builder.extra(move |gpu| {
            let mut probe = Probe::new(gpu, &options, theirs.clone(), lease.clone());
            move |snapshot| probe.read(snapshot)
        });
        let (sampler, board, interval) =
            (builder.gpus(&nvml, [index]), board.clone(), args.interval);
        let (life, end) = mpsc::channel();
        let thread = thread::Builder::new().name(format!("gpu {index}"));
        let spawned = thread.spawn(move || poll(sampler, interval, &board, &end));
        spawned.map_err(|error| format!("cannot start a thread: {error}"))?;
        lives.push(life);
    }

    loop {
        thread::sleep(ROUND);
        let Some(faults) = board.upgrade().map(|board| board.faults()) else {
            return Ok(());
        };
        let down = (0..)
            .zip(&faults)
            .filter(|(_, why)| **why != Some(Missing::Pending));
        log.show(match count {
            0 => vec!["the driver has no GPU".into()],
            _ => down
                .filter_map(|(index, &why)| Some(explain(index, why?)))
                .collect(),
        });
        // A restart could hang or fail, so it must not cost a GPU that works. And a stuck call
        // would keep the old session alive.
        let has_hope = |why: &_| matches!(why, None | Some(Missing::Hung | Missing::Pending));
        if !faults.iter().any(has_hope) {
            return Ok(());
        }
    }
}

fn poll(
    mut sampler: Sampler<Extras>,
    interval: Duration,
    board: &Weak<Board>,
    end: &mpsc::Receiver<Infallible>,
) {
    let mut ticker = Ticker::new(interval);
    loop {
        let polled = sampler.poll_with_extra();
        board
            .upgrade()
            .inspect(|board| polled.into_iter().for_each(|gpu| board.post(gpu)));
        if end.recv_timeout(ticker.next()) != Err(RecvTimeoutError::Timeout) {
            return;
        }
    }
}

/// Tells of each problem once, and of the end of the last.
#[derive(Default)]
struct Log(Vec<String>);

impl Log {
    fn show(&mut self, problems: Vec<String>) {
        let news = problems.iter().filter(|problem| !self.0.contains(problem));
        news.for_each(|problem| output::notice(problem));
        if problems.is_empty() && !self.0.is_empty() {
            output::notice("every GPU answers");
        }
        self.0 = problems;
    }
}
