//! The thread that starts NVML, polls it, and starts it again if no GPU is left.

use std::convert::Infallible;
use std::sync::{Weak, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use nvml::snapshot::{Metrics, Missing, Sampler};

use super::board::{Board, Driver, Gpu};
use super::probe::{GPM, Probe};
use super::{Args, xid};
use crate::machine::{Machine, explain};
use crate::time::Ticker;
use crate::{output, processes};

/// A GPU that takes longer is hung. The others' readings are late by that much, once.
pub(super) const DEADLINE: Duration = Duration::from_secs(2);

/// Between attempts to start NVML.
const RETRY: Duration = Duration::from_secs(2);

/// For how long no GPU must answer before NVML is started afresh.
const HOPE: Duration = Duration::from_secs(5);

const UNUSED: Metrics = Metrics::SERIAL
    .union(Metrics::BRAND)
    .union(Metrics::BOARD_ID);

/// Returns once the board is gone.
pub(super) fn run(args: &Args, machine: &Machine, board: &Weak<Board>) {
    let mut log = Log::default();
    while board.strong_count() > 0 {
        let (lease, leases) = mpsc::channel::<Infallible>();
        let outcome = session(args, machine, board, lease, &mut log);
        if let Err(error) = &outcome {
            log.show(vec![format!(
                "{error}\nTrying again. `nvkit doctor` can tell the cause."
            )]);
            board
                .upgrade()
                .inspect(|board| board.post(None, Vec::new()));
            thread::sleep(RETRY);
        }
        // NVML counts its sessions, and starts afresh only once the Xid threads have let go.
        let _ = leases.recv();
    }
}

fn session(
    args: &Args,
    machine: &Machine,
    board: &Weak<Board>,
    lease: xid::Lease,
    log: &mut Log,
) -> nvml::Result<()> {
    let nvml = machine.init()?;
    let driver = Driver {
        version: nvml.driver_version().unwrap_or_default(),
        cuda: nvml
            .cuda_driver_version()
            .map(|it| it.to_string())
            .unwrap_or_default(),
    };
    let mut metrics = Metrics::default() - UNUSED;
    metrics.set(processes::METRICS, args.processes);
    let theirs = board.clone();
    let mut sampler = Sampler::builder(metrics)
        .deadline(DEADLINE)
        .gpm_metrics(GPM)
        .extra(move |gpu| {
            let mut probe = Probe::new(gpu, theirs.clone(), lease.clone());
            move |snapshot| probe.read(snapshot)
        })
        .all_gpus(&nvml)?;

    let (mut ticker, mut last_hope) = (Ticker::new(args.interval), Instant::now());
    while let Some(board) = board.upgrade() {
        let gpus = Vec::from_iter(sampler.poll_with_extra().into_iter().map(Gpu::new));
        let faults = gpus
            .iter()
            .filter_map(|gpu| Some((gpu.identity.index, gpu.fault()?)));
        let faults = Vec::from_iter(faults);
        // A restart could hang or fail, so it must not cost a GPU that works. And a stuck call
        // would keep the old session alive.
        if faults.len() < gpus.len() || faults.iter().any(|&(_, why)| why == Missing::Hung) {
            last_hope = Instant::now();
        }
        let problems = match gpus.is_empty() {
            true => vec!["the driver has no GPU".into()],
            false => faults
                .into_iter()
                .map(|(index, why)| explain(index, why))
                .collect(),
        };
        board.post(Some(&driver), gpus);
        drop(board);
        log.show(problems);
        if last_hope.elapsed() >= HOPE {
            break;
        }
        thread::sleep(ticker.next());
    }
    Ok(())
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
