//! Waiting for events.

use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use nvkit_sim::NvmlSim;
use nvml::Status;
use nvml::events::{EventAttributes, EventTypes, LogLevel, Severity, SystemEventTypes, Xid};
use serde_json::json;

use crate::machine;

const XID: EventTypes = EventTypes::CRITICAL_XID_ERROR;
const BRIEF: Duration = Duration::from_millis(20);

#[test]
fn the_iterator_yields_what_is_registered_and_ends_when_all_is_quiet() {
    let sim = NvmlSim::with_gpus(3).unwrap();
    let nvml = sim.init().unwrap();
    let gpus = [0, 1].map(|index| nvml.device_by_index(index).unwrap());
    let mut set = nvml.create_event_set().unwrap();
    set.register(&gpus[0], XID | EventTypes::PSTATE_CHANGE)
        .unwrap();
    set.register(&gpus[1], XID).unwrap();

    let [first, second, third] = [0, 1, 2].map(|index| sim.gpu(index).unwrap());
    second.lose();
    third.raise_xid(13);
    first.raise(EventTypes::CLOCK_CHANGE, 0);
    first.raise(EventTypes::PSTATE_CHANGE, 8);
    let events: Vec<_> = set.iter(BRIEF).map(Result::unwrap).collect();
    let summary = Vec::from_iter(
        events
            .into_iter()
            .map(|e| (e.device.unwrap(), e.xid, e.data)),
    );
    assert_eq!(
        summary,
        [
            (gpus[1].clone(), Some(Xid(79)), 79),
            (gpus[0].clone(), None, 8)
        ]
    );
    assert_eq!(Xid(79).to_string(), "Xid 79: the GPU has left the bus");

    drop(set);
    assert_eq!(sim.allocations(), 0);
}

#[test]
fn an_event_names_a_gpu_that_no_longer_answers() {
    for is_extended in [false, true] {
        let sim = NvmlSim::with_gpus(2).unwrap();
        let nvml = sim.init().unwrap();
        let gpus = [0, 1].map(|index| nvml.device_by_index(index).unwrap());
        let mut set = nvml.create_event_set().unwrap();
        for gpu in &gpus {
            set.register(gpu, XID).unwrap();
        }
        if is_extended {
            set.register_operational(&gpus[0], LogLevel::All, Severity::All)
                .unwrap();
        }
        let (uuid, pci) = (gpus[1].uuid().unwrap(), gpus[1].pci_info().unwrap());

        sim.gpu(1).unwrap().lose();
        let event = set.wait(BRIEF).unwrap().unwrap();
        assert_eq!(gpus[1].uuid().unwrap_err().status(), Some(Status::GpuLost));
        assert_eq!(event.device.as_ref(), Some(&gpus[1]));
        assert_eq!(
            (event.uuid, event.index, event.pci_address),
            (Some(uuid), Some(1), Some(pci.address()))
        );
    }
}

#[test]
fn an_event_that_the_driver_ties_to_no_gpu_is_the_only_ones_or_nobodys() {
    for (count, expected) in [(1, Some(0)), (2, None)] {
        let sim = NvmlSim::with_gpus(count).unwrap();
        let nvml = sim.init().unwrap();
        let mut set = nvml.create_event_set().unwrap();
        for gpu in nvml.devices().unwrap().into_iter().flatten() {
            set.register(&gpu, XID).unwrap();
            set.register_operational(&gpu, LogLevel::All, Severity::All)
                .unwrap();
        }
        crate::set(&sim, "nvmlDeviceGetUUID", json!(""));
        sim.gpu(0).unwrap().lose();
        assert_eq!(set.wait(BRIEF).unwrap().unwrap().index, expected);
    }
}

#[test]
fn a_wait_with_no_end_returns_when_an_event_comes() {
    let (sim, gpu) = machine();
    let mut set = gpu.nvml().create_event_set().unwrap();
    set.register(&gpu, XID).unwrap();
    let waiter = thread::spawn(move || set.wait(Duration::MAX));
    while sim.calls("nvmlEventSetWait_v2").unwrap() == 0 {
        thread::sleep(Duration::from_millis(1));
    }
    sim.gpu(0).unwrap().raise_xid(31);
    assert_eq!(waiter.join().unwrap().unwrap().unwrap().xid, Some(Xid(31)));
}

#[test]
fn an_interrupted_wait_goes_on_to_its_timeout() {
    let (sim, gpu) = machine();
    let mut set = gpu.nvml().create_event_set().unwrap();
    sim.fail("nvmlEventSetWait_v2", Status::Timeout).unwrap();
    let start = Instant::now();
    assert_eq!(set.wait(BRIEF), Ok(None));
    assert!(start.elapsed() >= BRIEF);
}

#[test]
fn an_error_is_yielded_once() {
    let (sim, gpu) = machine();
    let mut set = gpu.nvml().create_event_set().unwrap();
    sim.fail("nvmlEventSetWait_v2", Status::GpuLost).unwrap();
    let statuses = set.iter(BRIEF).map(|event| event.unwrap_err().status());
    assert_eq!(Vec::from_iter(statuses.take(3)), [Some(Status::GpuLost)]);
}

#[test]
fn only_an_unknown_failure_of_registering_ends_a_set() {
    let (sim, gpu) = machine();
    let mut set = gpu.nvml().create_event_set().unwrap();
    let unknown_bit = EventTypes::from_bits_retain(1 << 40);
    assert!(
        set.register(&gpu, XID | unknown_bit)
            .unwrap_err()
            .is_unsupported()
    );
    assert_eq!(set.wait(Duration::ZERO), Ok(None));

    sim.fail("nvmlDeviceRegisterEvents", Status::Unknown)
        .unwrap();
    let error = set.register(&gpu, XID).unwrap_err();
    sim.fail("nvmlDeviceRegisterEvents", Status::Success)
        .unwrap();
    assert_eq!(set.register(&gpu, XID), Err(error.clone()));
    assert_eq!(set.wait(BRIEF), Err(error));
    assert_eq!(sim.calls("nvmlEventSetWait_v2").unwrap(), 1);
}

#[test]
fn operational_and_plain_events_share_a_set() {
    let (sim, gpu) = machine();
    let mut set = gpu.nvml().create_event_set().unwrap();
    set.register(&gpu, XID).unwrap();
    set.register_operational(&gpu, LogLevel::All, Severity::All)
        .unwrap();
    let details = json!({
        "sourceModule": "sixteen letters.", "moduleInstance": 1, "moduleEventCode": 2,
        "categoryId": 3, "scope": 4, "originator": 5, "chipletId": 6, "instanceId": 7,
        "traceId": 8, "groupCursor": 9, "groupSize": 10, "groupIndex": 11, "groupCperSize": 12,
        "severity": 40, "logLevel": 50, "attributes": 1, "timestampUsec": 13,
    });
    let script = sim.gpu(0).unwrap();
    script.raise_operational(&details, Some(48)).unwrap();
    script.raise_xid(63);

    let event = set.wait(BRIEF).unwrap().unwrap();
    assert_eq!(
        (event.device.as_ref(), event.xid),
        (Some(&gpu), Some(Xid(48)))
    );
    let e = event.operational.unwrap();
    assert_eq!(e.source_module, "sixteen letters.");
    assert_eq!(
        [
            e.module_instance,
            e.code,
            e.category,
            e.scope,
            e.originator,
            e.chiplet
        ],
        [1, 2, 3, 4, 5, 6]
    );
    assert_eq!([e.sequence, e.trace_id, e.group.id], [7, 8, 9]);
    assert_eq!(
        (e.group.size, e.group.index, e.group.error_record_size),
        (10, 11, 12)
    );
    assert_eq!(
        (e.severity, e.log_level),
        (Severity::Fatal, LogLevel::Error)
    );
    assert_eq!(e.attributes, EventAttributes::UNCONTAINED);
    assert_eq!(e.timestamp, Some(UNIX_EPOCH + Duration::from_micros(13)));
    assert_eq!(e.contexts.unwrap()[0].data, [48, 0, 0, 0]);

    let plain = set.wait(BRIEF).unwrap().unwrap();
    assert_eq!((plain.xid, plain.operational), (Some(Xid(63)), None));

    // The event has left the queue, so it is delivered without its context.
    sim.fail("nvmlEventSetGetContextInfo_v1", Status::Unknown)
        .unwrap();
    script.raise_operational(&details, Some(48)).unwrap();
    assert!(
        set.wait(BRIEF)
            .unwrap()
            .unwrap()
            .operational
            .unwrap()
            .contexts
            .is_err()
    );
}

#[test]
fn system_events_and_error_records_are_read_in_order() {
    let (sim, gpu) = machine();
    let mut set = gpu.nvml().create_system_event_set().unwrap();
    set.register(SystemEventTypes::DRIVER_UNBIND).unwrap();
    sim.raise(SystemEventTypes::DRIVER_BIND, 1);
    sim.raise(SystemEventTypes::DRIVER_UNBIND, 2);
    sim.raise(SystemEventTypes::DRIVER_UNBIND, 3);
    assert_eq!(
        Vec::from_iter(set.iter(BRIEF).map(|event| event.unwrap().gpu_id)),
        [2, 3]
    );

    // The second is larger than the first buffer that is tried.
    let records = ["one".to_owned(), "x".repeat(40_000), String::new()];
    for (cursor, record) in records.iter().enumerate() {
        sim.set(&format!("nvmlSystemGetCPER_v1({cursor})"), record)
            .unwrap();
    }
    let mut log = gpu.nvml().error_records(Some(&gpu)).unwrap();
    let lengths = [0; 4].map(|_| log.read().unwrap().map(|bytes| bytes.len()));
    assert_eq!(lengths, [Some(3), Some(40_000), None, None]);
}
