//! The monitor, through faults and to its end.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use nvkit_sim::NvmlSim;
use nvkit_tests::wait::{TIMEOUT, until};
use nvml::events::Xid;
use nvml::snapshot::{Metrics, Missing, Monitor, MonitorBuilder, Problem, Reading, Sampler};
use nvml::{Milliwatts, Status};

const PERIOD: Duration = Duration::from_millis(10);
const POWER: Reading<Milliwatts> = Ok(Milliwatts(144_884));

fn builder(deadline: Duration, period: Duration) -> MonitorBuilder {
    Sampler::builder(Metrics::NAME | Metrics::POWER)
        .deadline(deadline)
        .monitor(period)
}

fn start(sim: &NvmlSim, builder: MonitorBuilder) -> Monitor {
    let sim = sim.clone();
    builder.start(move || sim.init()).unwrap()
}

pub(crate) fn xid_counts(monitor: &Monitor, gpu: usize) -> Vec<(Xid, u64)> {
    let latest = monitor.latest();
    let counts = &latest.gpus[gpu].xids.counts;
    counts.iter().map(|it| (it.xid, it.count)).collect()
}

#[track_caller]
fn await_power(monitor: &Monitor, expected: &[Reading<Milliwatts>]) {
    until("the readings", || {
        monitor
            .latest()
            .gpus
            .iter()
            .map(|gpu| &gpu.snapshot.power)
            .eq(expected)
    });
}

#[test]
fn a_lost_and_a_hung_gpu_keep_their_names_and_come_back() {
    let sim = NvmlSim::with_gpus(3).unwrap();
    let monitor = start(&sim, builder(10 * PERIOD, PERIOD));
    await_power(&monitor, &[POWER; 3]);

    sim.gpu(0).unwrap().lose();
    let hang = sim.gpu(1).unwrap().hang();
    await_power(&monitor, &[Err(Missing::Lost), Err(Missing::Hung), POWER]);
    assert!(
        monitor
            .latest()
            .gpus
            .iter()
            .all(|gpu| gpu.snapshot.name.is_ok())
    );

    sim.gpu(0).unwrap().recover();
    drop(hang);
    await_power(&monitor, &[POWER; 3]);
}

#[test]
fn a_start_that_fails_is_told_and_tried_again() {
    let [working, failing] = [(); 2].map(|()| NvmlSim::new().unwrap());
    failing
        .fail("nvmlInitWithFlags", Status::DriverNotLoaded)
        .unwrap();
    failing
        .fail("nvmlInit_v2", Status::DriverNotLoaded)
        .unwrap();
    let ((sender, problems), has_tried) = (mpsc::channel(), AtomicBool::new(false));
    let monitor = builder(TIMEOUT, PERIOD)
        .on_problems(move |problems| _ = sender.send(problems.to_vec()))
        .start(move || {
            if has_tried.swap(true, Relaxed) {
                &working
            } else {
                &failing
            }
            .init()
        })
        .unwrap();
    let told = problems.recv().unwrap();
    let [Problem::Start(error)] = &told[..] else {
        panic!("{told:?}")
    };
    assert_eq!(error.status(), Some(Status::DriverNotLoaded));
    await_power(&monitor, &[POWER]);
    assert_eq!(
        monitor.latest().driver.as_ref().unwrap().version.as_deref(),
        Ok("580.178.04")
    );
}

#[test]
fn xid_errors_are_counted_and_outlast_their_gpu() {
    let sim = NvmlSim::with_gpus(2).unwrap();
    let monitor = start(&sim, builder(TIMEOUT, PERIOD).count_xids(true));
    await_power(&monitor, &[POWER; 2]);
    assert!(monitor.latest().gpus.iter().all(|gpu| gpu.xids.is_watched));
    for xid in [48, 13, 13] {
        sim.gpu(1).unwrap().raise_xid(xid);
    }
    let counts = |gpu| xid_counts(&monitor, gpu);
    until("the errors", || counts(1) == [(Xid(13), 2), (Xid(48), 1)]);
    sim.gpu(1).unwrap().lose();
    await_power(&monitor, &[POWER, Err(Missing::Lost)]);
    until("the error of the loss", || counts(1).len() == 3);
    assert_eq!((counts(0), counts(1)[2]), (vec![], (Xid(79), 1)));
}

#[test]
fn finishing_reads_once_more_and_a_look_calls_nothing() {
    let (sim, (sender, snapshots)) = (NvmlSim::new().unwrap(), mpsc::channel());
    let each = builder(TIMEOUT, TIMEOUT).on_snapshot(move |gpu, fresh| {
        sender
            .send((gpu.status, fresh.contains(Metrics::POWER)))
            .unwrap();
    });
    let monitor = start(&sim, each);
    await_power(&monitor, &[POWER]);
    assert!(Arc::ptr_eq(&monitor.latest(), &monitor.latest()));

    sim.gpu(0)
        .unwrap()
        .set("nvmlDeviceGetPowerUsage", 5)
        .unwrap();
    assert_eq!(
        monitor.finish(TIMEOUT).gpus[0].snapshot.power,
        Ok(Milliwatts(5))
    );
    assert_eq!(
        Vec::from_iter(snapshots),
        [
            (Err(Missing::Pending), false),
            (Ok(()), true),
            (Ok(()), true)
        ]
    );
    assert_eq!(
        (
            sim.calls("nvmlDeviceGetPowerUsage").unwrap(),
            sim.sessions()
        ),
        (2, 0)
    );
}

#[test]
fn finishing_gives_up_on_a_hung_gpu() {
    let sim = NvmlSim::new().unwrap();
    let monitor = start(&sim, builder(TIMEOUT, TIMEOUT));
    await_power(&monitor, &[POWER]);
    let hang = sim.gpu(0).unwrap().hang();
    assert_eq!(
        monitor.finish(PERIOD).gpus[0].snapshot.status,
        Err(Missing::Hung)
    );
    drop(hang);
    until("the shutdown", || sim.sessions() == 0);
}

#[test]
fn dropping_it_shuts_nvml_down() {
    let sim = NvmlSim::with_gpus(2).unwrap();
    let monitor = start(&sim, builder(TIMEOUT, TIMEOUT).count_xids(true));
    await_power(&monitor, &[POWER; 2]);
    drop(monitor);
    until("the shutdown", || sim.sessions() == 0);
    assert_eq!((sim.allocations(), sim.breaches()), (0, vec![]));
}
