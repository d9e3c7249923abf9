//! The verdict on a GPU.

use std::time::Duration;

use nvkit_sim::{NvmlSim, Preset};
use nvkit_tests::wait::{TIMEOUT, until};
use nvml::HealthAction::{self, *};
use nvml::Status;
use nvml::events::Xid;
use nvml::snapshot::{Health, HealthReason, Metrics, Missing, Monitor, Reading, Sampler};
use serde_json::{Value, json};

type Verdict = (HealthAction, Vec<&'static str>);

fn verdict(health: Reading<Health>) -> Verdict {
    let health = health.unwrap();
    let names = health.reasons.iter().map(|reason| reason.name());
    (health.action(), names.collect())
}

fn verdicts(sim: &NvmlSim) -> Vec<Verdict> {
    let builder = Sampler::builder(Metrics::VERDICT).deadline(Option::None);
    let gpus = builder.all_gpus(&sim.init().unwrap()).unwrap().poll();
    gpus.iter().map(|gpu| verdict(gpu.health())).collect()
}

/// Of the second of two GPUs, given `{QUERY: ANSWER}`, less `nvmlDevice`. The first stays healthy.
#[track_caller]
fn verdict_on(answers: Value) -> Verdict {
    let sim = NvmlSim::with_gpus(2).unwrap();
    for (query, answer) in answers.as_object().unwrap() {
        let query = format!("nvmlDevice{query}");
        sim.gpu(1).unwrap().set(&query, answer).unwrap();
    }
    let mut both = verdicts(&sim);
    assert_eq!(both[0], (None, vec![]));
    both.remove(1)
}

fn field(value: u32) -> Value {
    json!({ "value": value, "valueType": 1 })
}

fn monitor(sim: &NvmlSim) -> Monitor {
    let (builder, sim) = (Sampler::builder(Metrics::VERDICT), sim.clone());
    let builder = builder.deadline(TIMEOUT).monitor(Duration::from_millis(50));
    let monitor = builder.count_xids(true).start(move || sim.init()).unwrap();
    until("the first polls", || monitor.latest().gpus.len() == 2);
    monitor
}

#[track_caller]
fn await_verdict(monitor: &Monitor, action: HealthAction, reasons: &[&str]) {
    until("the verdict", || {
        let found = verdict(monitor.latest().gpus[1].health.clone());
        (found.0, &found.1[..]) == (action, reasons)
    });
    assert_eq!(verdict(monitor.latest().gpus[0].health.clone()).0, None);
}

#[test]
fn each_recovery_action_has_its_action_and_so_have_the_flags_of_older_drivers() {
    let actions = [
        Reset,
        Reboot,
        RestartProgram,
        Reset,
        Service,
        Reset,
        Reboot,
        Service,
    ];
    for (code, action) in (1..).zip(actions) {
        let found = verdict_on(json!({ "GetFieldValues(230, 0)": field(code) }));
        assert_eq!(found, (action, vec!["recovery_action"]), "{code}");
    }
    for flag in ["GetFieldValues(226, 0)", "GetFieldValues(227, 0)"] {
        let old = json!({ "GetFieldValues(230, 0)": { "error": 2 }, flag: field(1) });
        assert_eq!(verdict_on(old), (Reset, vec!["recovery_action"]));
    }
}

#[test]
fn readings_that_fail_are_a_fault_if_their_status_or_their_number_says_so() {
    let failing = |status: Status, functions: &str| {
        let error = json!({ "error": u32::from(status) });
        let queries = functions
            .split(' ')
            .map(|it| (format!("Get{it}"), error.clone()));
        let mut answers = Value::from_iter(queries);
        answers["GetFieldValues(230, 0)"] = json!({ "error": 2 });
        verdict_on(answers)
    };
    let sensors = "TemperatureV(0) Temperature(0) PowerUsage";
    let three = format!("{sensors} UtilizationRates");
    let all = format!("{three} MemoryInfo MemoryInfo_v2");
    for (status, functions, action, reason) in [
        (Status::ResetRequired, &*three, Reset, "reset_required"),
        (
            Status::ResetRequired,
            "TotalEccErrors(1,0)",
            Reset,
            "reset_required",
        ),
        (Status::Unknown, sensors, Reset, "sensors_failed"),
        (Status::Unknown, &all, Reboot, "unreadable"),
        (
            Status::CorruptedInforom,
            "RemappedRows_v2",
            Service,
            "inforom_corrupt",
        ),
        (Status::GpuLost, "PowerUsage", Reboot, "lost"),
    ] {
        assert_eq!(failing(status, functions), (action, vec![reason]));
    }
    assert_eq!(failing(Status::Unknown, "UtilizationRates"), (None, vec![]));
    assert_eq!(failing(Status::NotSupported, &all), (None, vec![]));
}

#[test]
fn a_gpu_that_does_not_open_has_a_verdict_unless_it_is_another_users() {
    for (status, expected) in [
        (Status::Unknown, Ok((Reboot, vec!["unreadable"]))),
        (
            Status::InsufficientPower,
            Ok((Service, vec!["insufficient_power"])),
        ),
        (Status::NoPermission, Err(Missing::Denied)),
    ] {
        let sim = NvmlSim::new().unwrap();
        sim.fail("nvmlDeviceGetHandleByIndex_v2", status).unwrap();
        let mut sampler = Sampler::new(&sim.init().unwrap(), Metrics::VERDICT).unwrap();
        assert_eq!(sampler.poll()[0].health().map(Ok).map(verdict), expected);
    }
}

#[test]
fn there_is_no_verdict_without_its_readings() {
    let nvml = NvmlSim::new().unwrap().init().unwrap();
    let mut sampler = Sampler::new(&nvml, Metrics::default()).unwrap();
    assert_eq!(sampler.poll()[0].health(), Err(Missing::NotRequested));
}

#[test]
fn each_state_of_the_fabric_has_its_verdict() {
    for (fabric, reason) in [
        (json!({ "state": 2 }), "fabric_not_joined"),
        (json!({ "state": 3, "status": 999 }), "fabric_failed"),
        (
            json!({ "state": 3, "healthSummary": 2 }),
            "fabric_unhealthy",
        ),
        (
            json!({ "state": 3, "healthMask": 0x10 }),
            "fabric_unhealthy",
        ),
        (
            json!({ "state": 3, "healthMask": 0x500 }),
            "fabric_unhealthy",
        ),
        (json!({ "state": 3, "healthMask": 0x1 }), "fabric_degraded"),
        (json!({ "state": 3, "healthSummary": 3 }), "fabric_degraded"),
    ] {
        let found = verdict_on(json!({ "GetGpuFabricInfoV(3)": fabric }));
        assert_eq!(found, (Reset, vec![reason]));
    }
    for healthy in [
        json!({ "state": 1, "status": 999 }),
        json!({ "state": 3, "healthMask": 0x1aa }),
        json!({ "state": 3, "healthSummary": 3, "healthMask": 3 << 18 }),
    ] {
        let found = verdict_on(json!({ "GetGpuFabricInfoV(3)": healthy }));
        assert_eq!(found, (None, vec![]));
    }
}

#[test]
fn a_link_that_is_down_is_a_fault_only_where_it_should_be_up() {
    let links = |fabric: u32, states: [u32; 2], is_split: u32| {
        verdict_on(json!({
            "GetGpuFabricInfoV(3)": { "state": fabric }, "GetFieldValues(91, 0)": field(2),
            "GetNvLinkState(0)": states[0], "GetNvLinkState(1)": states[1],
            "GetMigMode": [is_split, is_split],
        }))
    };
    assert_eq!(links(3, [1, 0], 0), (Reset, vec!["nvlink_down"]));
    for healthy in [
        links(3, [1, 2], 0),
        links(3, [0, 0], 0),
        links(3, [1, 0], 1),
        links(0, [1, 0], 0),
    ] {
        assert_eq!(healthy, (None, vec![]));
    }

    let (sim, gpu) = crate::machine();
    crate::set(&sim, "nvmlDeviceGetFieldValues(91, 0)", field(1));
    let builder = Sampler::builder(Metrics::NVLINKS).interval(Metrics::NVLINKS, Duration::ZERO);
    let mut sampler = builder.deadline(Option::None).devices([gpu]);
    let failed = [0, 1, 0].map(|state| {
        crate::set(&sim, "nvmlDeviceGetNvLinkState(0)", json!(state));
        sampler.poll().remove(0).nvlinks.unwrap().failed
    });
    assert_eq!(failed, [vec![], vec![], vec![0]]);
}

#[test]
fn each_fault_of_the_memory_and_each_slowdown_has_its_verdict() {
    let pages = json!([vec![7; 30], vec![7; 30]]);
    #[rustfmt::skip]
    let cases = [
        (json!({ "GetRetiredPagesPendingStatus": 1, "GetRemappedRows_v2": { "error": 3 } }),
            Reset, "page_retirement_pending"),
        (json!({ "GetRetiredPages_v2(0)": pages, "GetRetiredPages_v2(1)": pages }),
            Service, "too_many_retired_pages"),
        (json!({ "GetRemappedRows_v2": { "bPending": 1 } }), Reset, "row_remap_pending"),
        (json!({ "GetRemappedRows_v2": { "bFailureOccurred": 1 } }), Service, "row_remap_failed"),
        (json!({ "GetRepairStatus": { "bTpcRepairPending": 1 } }), Reset, "repair_pending"),
        (json!({ "GetBankRemapperStatus_v1": { "bPending": 1 } }), Reset, "repair_pending"),
        (json!({ "GetUnrepairableMemoryFlag_v1": 1 }), Service, "unrepairable_memory"),
        (json!({ "GetSramEccErrorStatus": { "bThresholdExceeded": 1 } }), Service, "sram_errors"),
        (json!({ "GetTotalEccErrors(1, 0)": 1 }), Reset, "uncorrected_errors"),
        (json!({ "ValidateInforom": { "error": 14 } }), Service, "inforom_corrupt"),
        (json!({ "GetCurrentClocksEventReasons": 0x48 }), None, "overheating"),
        (json!({ "GetCurrentClocksEventReasons": 0x88 }), None, "power_brake"),
        (json!({ "GetCurrentClocksEventReasons": 0x08 }), None, "hardware_slowdown"),
    ];
    for (answers, action, reason) in cases {
        assert_eq!(verdict_on(answers), (action, vec![reason]));
    }
    let harmless = json!({
        "GetTotalEccErrors(0, 0)": 500, "GetTotalEccErrors(1, 0)": u64::MAX,
        "GetRemappedRows_v2": { "uncActiveRemaps": 1 }, "GetCurrentClocksEventReasons": 4,
    });
    assert_eq!(verdict_on(harmless), (None, vec![]));
}

#[test]
fn of_the_presets_only_the_failing_board_is_sick() {
    for &preset in Preset::ALL {
        let mut found = verdicts(&NvmlSim::preset(preset).unwrap());
        if preset == Preset::FailingBoard {
            let reasons = vec!["row_remap_failed", "recovery_action", "uncorrected_errors"];
            assert_eq!(found.pop(), Some((Service, reasons)));
        }
        assert!(
            !found.is_empty() && found.iter().all(|it| *it == (None, vec![])),
            "{preset:?}"
        );
    }
}

#[test]
fn xid_errors_have_the_catalogues_actions() {
    for (action, codes) in [
        (None, &[43, 45, 63, 92, 154][..]),
        (RestartProgram, &[8, 13, 31, 68, 94]),
        (Reset, &[48, 62, 64, 74, 95, 109, 119, 120, 140]),
        (Reboot, &[79, 151]),
        (Service, &[1, 54, 142, 999, u64::MAX]),
    ] {
        for &code in codes {
            assert_eq!(Xid(code).action(), action, "{code}");
        }
    }
}

#[test]
fn a_monitor_adds_xid_errors_to_the_verdict_until_the_gpu_is_back_from_a_reset() {
    let sim = NvmlSim::with_gpus(2).unwrap();
    let (monitor, gpu) = (monitor(&sim), sim.gpu(1).unwrap());
    gpu.raise_xid(94);
    await_verdict(&monitor, RestartProgram, &["xid"]);
    gpu.raise_xid(119);
    await_verdict(&monitor, Reset, &["xid", "xid"]);
    gpu.lose();
    await_verdict(&monitor, Reboot, &["lost", "xid", "xid", "xid"]);
    gpu.recover();
    await_verdict(&monitor, None, &[]);
    assert_eq!(monitor.latest().gpus[1].xids.counts.len(), 3);
}

#[test]
fn a_monitor_has_the_samplers_verdict_on_a_gpu_whose_readings_it_drops() {
    let sim = NvmlSim::preset(Preset::FailingBoard).unwrap();
    let gpu = sim.gpu(1).unwrap();
    gpu.set("nvmlDeviceGetPowerUsage", json!({ "error": 16 }))
        .unwrap();
    let latest = monitor(&sim).latest();
    assert!(latest.gpus[1].snapshot.status.is_err());
    assert_eq!(verdict(latest.gpus[1].health.clone()), verdicts(&sim)[1]);
}

#[test]
fn an_xid_is_counted_after_waits_have_failed_and_after_the_gpu_is_lost() {
    let sim = NvmlSim::with_gpus(2).unwrap();
    let wait = "nvmlEventSetWait_v2";
    sim.fail(wait, Status::Unknown).unwrap();
    let (monitor, gpu) = (monitor(&sim), sim.gpu(1).unwrap());
    until("the failures to show", || {
        !monitor.latest().gpus[1].xids.is_watched
    });
    sim.fail(wait, Status::Success).unwrap();
    gpu.set("nvmlDeviceGetPowerUsage", json!({ "error": 15 }))
        .unwrap();
    await_verdict(&monitor, Reboot, &["lost"]);
    gpu.raise_xid(79);
    await_verdict(&monitor, Reboot, &["lost", "xid"]);
    let reasons = monitor.latest().gpus[1].health.clone().unwrap().reasons;
    assert_eq!(reasons[1], HealthReason::Xid(Xid(79)));
}
