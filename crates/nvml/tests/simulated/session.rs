//! Starting, finding devices, and shutting down.

use std::thread;

use nvkit_sim::NvmlSim;
use nvml::{Device, Error, Status};

use crate::machine;

#[test]
fn a_device_works_on_another_thread() {
    let (_sim, gpu) = machine();
    let name = gpu.name();
    assert_eq!(thread::spawn(move || gpu.name()).join().unwrap(), name);
}

#[test]
fn a_device_keeps_its_session_alive_and_the_last_handle_shuts_it_down_once() {
    let sim = NvmlSim::new().unwrap();
    let nvml = sim.init().unwrap();
    let gpu = nvml.device_by_index(0).unwrap();
    let copy = gpu.clone();
    nvml.shutdown().unwrap();
    drop(gpu);
    assert_eq!((copy.index(), sim.sessions()), (Ok(0), 1));

    drop(copy);
    assert_eq!((sim.sessions(), sim.calls("nvmlShutdown").unwrap()), (0, 1));
}

#[test]
fn one_session_ending_leaves_another_running() {
    let (sim, gpu) = machine();
    sim.init().unwrap().shutdown().unwrap();
    assert_eq!((gpu.index(), sim.sessions()), (Ok(0), 1));
}

#[test]
fn a_failed_shutdown_is_reported_and_not_repeated() {
    let sim = NvmlSim::new().unwrap();
    sim.fail("nvmlShutdown", Status::Unknown).unwrap();
    let error = sim.init().unwrap().shutdown().unwrap_err();
    assert_eq!(error.status(), Some(Status::Unknown));
    assert_eq!(sim.calls("nvmlShutdown").unwrap(), 1);
}

#[test]
fn a_failed_init_gives_its_own_cause_and_shuts_nothing_down() {
    for status in [
        Status::LibRmVersionMismatch,
        Status::NoPermission,
        Status::DriverNotLoaded,
    ] {
        let sim = NvmlSim::new().unwrap();
        sim.fail("nvmlInit_v2", status).unwrap();
        let error = sim.init().unwrap_err();
        assert_eq!(error.status(), Some(status));
        assert!(
            error.to_string().contains(status.c_name().unwrap()),
            "{error}"
        );
        assert_eq!(sim.calls("nvmlShutdown").unwrap(), 0);
    }
}

#[test]
fn no_single_missing_symbol_fails_the_init() {
    for function in NvmlSim::functions() {
        let sim = NvmlSim::new().unwrap();
        sim.remove_symbol(function).unwrap();
        assert!(sim.init().is_ok(), "without {function}");
    }
}

#[test]
fn a_device_is_found_by_index_uuid_and_bus_id() {
    let nvml = NvmlSim::with_gpus(3).unwrap().init().unwrap();
    assert_eq!(nvml.device_count(), Ok(3));
    for index in 0..3 {
        let gpu = nvml.device_by_index(index).unwrap();
        let by_uuid = nvml.device_by_uuid(gpu.uuid().unwrap());
        let by_bus_id = nvml.device_by_pci_bus_id(gpu.pci_info().unwrap().bus_id);
        for found in [Ok(gpu), by_uuid, by_bus_id] {
            assert_eq!(found.unwrap().index(), Ok(index));
        }
    }
}

#[test]
fn a_bad_lookup_names_its_cause() {
    let (_sim, gpu) = machine();
    let nvml = gpu.nvml();
    let status = |result: nvml::Result<Device>| result.unwrap_err().status();
    assert_eq!(
        status(nvml.device_by_index(1)),
        Some(Status::InvalidArgument)
    );
    assert_eq!(status(nvml.device_by_uuid("GPU-x")), Some(Status::NotFound));
    assert_eq!(
        status(nvml.device_by_pci_bus_id("x")),
        Some(Status::InvalidArgument)
    );

    // C would see only the valid part before the NUL.
    let error = nvml
        .device_by_uuid(gpu.uuid().unwrap() + "\0x")
        .unwrap_err();
    assert!(matches!(error, Error::Nul(nul) if nul.position == 40));
    assert!(matches!(
        nvml.device_by_pci_bus_id("\0"),
        Err(Error::Nul(_))
    ));
}

#[test]
fn a_device_of_another_library_is_refused_before_it_reaches_this_one() {
    let [(sim, gpu), (_other_sim, foreign)] = [machine(), machine()];
    let mut events = gpu.nvml().create_event_set().unwrap();
    for result in [
        gpu.is_on_same_board_as(&foreign).map(drop),
        gpu.topology_common_ancestor(&foreign).map(drop),
        gpu.p2p_status(&foreign, nvml::P2pCapability::Read)
            .map(drop),
        events.register(&foreign, nvml::events::EventTypes::CRITICAL_XID_ERROR),
    ] {
        assert!(
            matches!(result, Err(Error::BadArgument { .. })),
            "{result:?}"
        );
    }
    assert_ne!(gpu, foreign);

    // Another session of the same library is no stranger.
    let copy = sim.add_gpu().map(|_| sim.init().unwrap()).unwrap();
    assert_eq!(copy.device_by_index(0).unwrap(), gpu);
    assert_eq!(
        gpu.is_on_same_board_as(&copy.device_by_index(1).unwrap()),
        Ok(false)
    );
}

#[test]
fn an_argument_that_does_not_fit_is_refused_and_not_cut() {
    let (sim, gpu) = machine();
    for result in [
        gpu.control().set_hostname(&"x".repeat(64)),
        gpu.control().access_prm_register(&[0; 497]).map(drop),
        "0:0:0:0".parse::<nvml::PciAddress>().map(drop),
        // A virtual function, which `remove_gpu` must not take for its GPU.
        "0000:3B:00.4".parse::<nvml::PciAddress>().map(drop),
    ] {
        assert!(
            matches!(result, Err(Error::BadArgument { .. })),
            "{result:?}"
        );
    }
    assert_eq!(sim.changes(), [""; 0]);
}
