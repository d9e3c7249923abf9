//! `nvkit serve`, a Prometheus exporter.

mod dcgm;
mod http;
mod native;
mod page;
mod series;

use std::net::TcpListener;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nvml::snapshot::{Metrics, Naming, Problem, Sampler, Series};
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::page::{Names, Pages};
use crate::machine::{Machine, explain};
use crate::render::output;
use crate::{Result, signals, time};

/// What labels are made of.
const IDENTITY: Metrics = Metrics::NAME
    .union(Metrics::PCI_INFO)
    .union(Metrics::VBIOS_VERSION)
    .union(Metrics::SUPPORTED_THROTTLE_REASONS)
    .union(Metrics::MIG_INSTANCES);

/// The counter costs as much as 20 polls. A little under 5 s, so that it is every fifth by default.
const ENERGY_INTERVAL: Duration = Duration::from_millis(4900);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to listen. `:9400` is every IPv4 address of this machine
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9400")]
    listen: String,
    /// How often to read the GPUs: seconds, or a time such as 500ms
    #[arg(long, value_name = "TIME", value_parser = time::positive, default_value = "1s")]
    interval: Duration,
    /// Whose names, units and labels to use
    #[arg(long, value_enum, default_value_t = Names::Prometheus)]
    names: Names,
    /// Add each process's memory, and its job or pod. Every process becomes a new series
    #[arg(long)]
    processes: bool,
}

/// Returns on SIGTERM or SIGINT, or with an error that only a new process can get past.
pub(crate) fn run(args: &Args, machine: Machine) -> Result<()> {
    let everywhere = if args.listen.starts_with(':') {
        "0.0.0.0"
    } else {
        ""
    };
    let listener = TcpListener::bind(format!("{everywhere}{}", args.listen))
        .map_err(|error| format!("cannot listen on {}: {error}", args.listen))?;
    let address = listener.local_addr()?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let stop = Arc::new(Notify::new());
    let theirs = stop.clone();
    signals::on_stop(move || theirs.notify_one())?;
    machine.label().iter().for_each(|line| output::notice(line));
    output::notice(&format!("serving http://{address}/metrics"));
    let fatal = Arc::new(OnceLock::new());
    let (their_fatal, their_stop) = (fatal.clone(), stop.clone());
    let pages = Arc::new(start(args, machine, move |error| {
        their_fatal.get_or_init(|| error.clone());
        their_stop.notify_one();
    })?);
    let server = http::serve(listener, move || pages.page(), stop.notified());
    runtime.block_on(server)?;
    fatal
        .get()
        .map_or(Ok(()), |error| Err(error.clone().into()))
}

/// Starts polling what has a name, which goes on for as long as the result is kept.
fn start(
    args: &Args,
    machine: Machine,
    give_up: impl Fn(&nvml::Error) + Send + Sync + 'static,
) -> nvml::Result<Pages> {
    let (of_gpus, of_instances) = match args.names {
        Names::Prometheus => (Naming::Prometheus, Naming::PrometheusMig),
        Names::Dcgm => (Naming::Dcgm, Naming::Dcgm),
    };
    let gpm = |naming| Series::named(naming).filter_map(Series::gpm_metric);
    let named: Metrics = Series::named(of_gpus).map(Series::metrics).collect();
    let mut metrics = named | IDENTITY | Metrics::VERDICT;
    metrics.set(Metrics::PROCESSES, args.processes);
    let (is_simulated, told) = (machine.sim.is_some(), Mutex::default());
    let monitor = Sampler::builder(metrics)
        .gpm_metrics(gpm(of_gpus))
        .instance_gpm_metrics(gpm(of_instances))
        // It costs as much as the rest of a poll.
        .interval(Metrics::PCIE_LINK_WIDTH, Duration::from_secs(30))
        .interval(Metrics::ENERGY, ENERGY_INTERVAL)
        .monitor(args.interval)
        .count_xids(true)
        .on_problems(move |problems| match problems {
            [Problem::Start(error @ nvml::Error::Overwritten { .. })] => give_up(error),
            _ => log(problems, &mut told.lock()),
        })
        .start(move || {
            machine.host_files().ensure_awake()?;
            machine.init()
        })?;
    Ok(Pages::new(monitor, args.names, is_simulated))
}

/// Tells of each problem once, and of the end of the last.
fn log(problems: &[Problem], told: &mut Vec<Problem>) {
    for problem in problems.iter().filter(|it| !told.contains(it)) {
        output::notice(&match *problem {
            Problem::Start(_) => {
                format!("{problem}\nTrying again. `nvkit doctor` can tell the cause.")
            }
            Problem::Down { index, why, .. } => explain(index, why),
            _ => problem.to_string(),
        });
    }
    if problems.is_empty() {
        output::notice("every GPU answers");
    }
    *told = problems.into();
}

#[cfg(test)]
mod tests;
