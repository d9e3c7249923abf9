//! Code that starts the library itself.

use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::Duration;

use cupti::Cupti;
use nvkit_sim::{CuptiSim, NvmlSim, Preset};
use nvkit_tests::{child, wait};
use nvml::snapshot::{Metrics, Sampler};
use nvml::{Celsius, Error, HostFiles, InitFlags, Nvml, Status};

fn gpu_count() -> u32 {
    Nvml::init().unwrap().device_count().unwrap()
}

#[test]
fn every_way_of_starting_gets_the_simulator_and_says_so() {
    let sim = NvmlSim::with_gpus(3).unwrap();
    let _installed = sim.install();
    let sessions = [
        Nvml::init(),
        Nvml::init_if_awake(),
        Nvml::builder().lib_path("libnvidia-ml.so.1").init(),
        Nvml::builder().flags(InitFlags::NO_GPUS).init(),
        thread::spawn(Nvml::init).join().unwrap(),
        sim.init(),
    ];
    for nvml in sessions.map(Result::unwrap) {
        assert_eq!((nvml.is_simulated(), nvml.device_count()), (true, Ok(3)));
    }
    assert_eq!(sim.calls("nvmlInitWithFlags").unwrap(), 1);
    assert_eq!(sim.sessions(), 0);
}

#[test]
fn a_monitor_starts_the_simulator_on_its_own_thread() {
    let sim = NvmlSim::new().unwrap();
    sim.gpu(0).unwrap().set_temperature(Celsius(77));
    let _installed = sim.install();
    let monitor = Sampler::builder(Metrics::TEMPERATURE).monitor(Duration::from_millis(50));
    let monitor = monitor.start(Nvml::init).unwrap();
    wait::until("a reading", || {
        let latest = monitor.latest();
        (latest.gpus.first()).is_some_and(|gpu| gpu.snapshot.temperature == Ok(Celsius(77)))
    });
    drop(monitor);
    wait::until("the monitor's end", || sim.sessions() == 0);
}

#[test]
fn a_start_fails_and_a_laptop_sleeps_as_the_real_ones_do() {
    let sim = NvmlSim::preset(Preset::Laptop).unwrap();
    let _installed = sim.install();
    assert!(HostFiles::real().gpus()[0].is_asleep());
    assert!(matches!(Nvml::init_if_awake(), Err(Error::Asleep { .. })));

    sim.fail("nvmlInit", Status::DriverNotLoaded).unwrap();
    let error = Nvml::init().unwrap_err();
    assert!(matches!(error, Error::Init { .. }), "{error:?}");
    assert_eq!(error.status(), Some(Status::DriverNotLoaded));
}

#[test]
fn tests_that_install_at_once_each_see_their_own_machine() {
    let start = Barrier::new(4);
    thread::scope(|scope| {
        for count in 1..=4 {
            let start = &start;
            scope.spawn(move || {
                let (nvml, cupti) = (NvmlSim::with_gpus(count), CuptiSim::new());
                let (nvml, cupti) = (nvml.unwrap(), cupti.unwrap());
                start.wait();
                // In both orders, which must not deadlock.
                let _installed = match count % 2 {
                    0 => [nvml.install(), cupti.install()],
                    _ => [cupti.install(), nvml.install()],
                };
                for _ in 0..5 {
                    assert_eq!(thread::spawn(gpu_count).join().unwrap(), count);
                }
            });
        }
    });
}

#[test]
fn the_latest_that_is_kept_counts_in_whatever_order_they_are_dropped() {
    let [one, two, three] = [1, 2, 3].map(|count| NvmlSim::with_gpus(count).unwrap().install());
    assert_eq!(gpu_count(), 3);
    drop(two);
    assert_eq!(gpu_count(), 3);
    drop(three);
    assert_eq!(gpu_count(), 1);
    drop(one);
}

#[test]
fn a_test_that_panics_gives_up_its_turn() {
    let (sender, sessions) = mpsc::channel();
    let failed = thread::spawn(move || {
        let _installed = NvmlSim::with_gpus(2).unwrap().install();
        sender.send(Nvml::init().unwrap()).unwrap();
        panic!("as a failing test does");
    });
    assert!(failed.join().is_err());
    let _installed = NvmlSim::new().unwrap().install();
    assert_eq!(gpu_count(), 1);
    assert_eq!(sessions.recv().unwrap().device_count(), Ok(2));
}

#[test]
fn cupti_is_one_library_however_often_it_is_loaded() {
    let sim = CuptiSim::with_version(26).unwrap();
    let _installed = sim.install();
    let cupti = thread::spawn(Cupti::load).join().unwrap().unwrap();
    assert_eq!((cupti.is_simulated(), cupti.api_version()), (true, Ok(26)));
    let again = Cupti::builder().lib_path("libcupti.so.13").load().unwrap();
    assert!(std::ptr::eq(
        cupti::raw::api(&cupti),
        cupti::raw::api(&again)
    ));
    let _subscriber = again.subscribe(|_| {}).unwrap();
    assert_eq!(sim.subscribers(), 1);
}

#[test]
fn nothing_is_simulated_before_it_is_asked_for_and_nothing_real_is_loaded_afterwards() {
    child::alone(|| {
        let nvml = || Nvml::builder().lib_path("/no/such/library").init();
        let cupti = || Cupti::builder().lib_path("/no/such/library").load();
        let sims = (NvmlSim::new().unwrap(), CuptiSim::new().unwrap());
        assert!(matches!(nvml(), Err(Error::Load(_))));
        assert!(matches!(cupti(), Err(cupti::Error::Load(_))));

        drop((sims.0.install(), sims.1.install()));
        assert_eq!(nvml().unwrap_err(), Error::NoSimulator);
        assert_eq!(cupti().unwrap_err(), cupti::Error::NoSimulator);
    });
}
