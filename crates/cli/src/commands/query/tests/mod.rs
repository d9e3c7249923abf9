//! Expected texts are those of nvidia-smi 580.178.04 for the same answers of NVML.

mod impossible;

use clap::Parser;
use nvkit_sim::NvmlSim;
use nvml::Status;
use serde_json::{Value, json};

use super::*;

const FIRST_UUID: &str = "GPU-00000000-0000-4000-8000-000000000000";

/// The exit code, and the output or the reason for failure.
fn query(sim: &NvmlSim, arguments: &str) -> (u8, String) {
    let words = ["nvkit", "query"].into_iter().chain(arguments.split(' '));
    let Some(crate::Command::Query(args)) = crate::Args::parse_from(words).command else {
        unreachable!()
    };
    let (sim, mut out) = (Some(sim.clone()), Vec::new());
    match print(&args, &Machine { sim }, &mut out) {
        Ok(code) => (code, String::from_utf8(out).unwrap()),
        Err(failure) => (failure.code(), failure.to_string()),
    }
}

fn values(sim: &NvmlSim, fields: &str) -> String {
    let (code, text) = query(sim, &format!("--query-gpu={fields} --format=noheader"));
    assert_eq!(code, 0, "{text}");
    text.trim_end_matches('\n').into()
}

fn names(start: &str) -> String {
    let fields = Subject::Gpus.fields().0;
    let names = fields.iter().map(|field| field.name());
    Vec::from_iter(names.filter(|name| name.starts_with(start))).join(",")
}

#[test]
fn headers_units_and_aliases_are_nvidia_smis() {
    let sim = NvmlSim::new().unwrap();
    let fields = "--query-gpu=index,gpu_name,fan.speed,pstate,memory.total,power.draw,clocks.sm,\
                  temperature.gpu,compute_mode,utilization.gpu,pci.device_id";
    let header = "index, name, fan.speed [%], pstate, memory.total [MiB], power.draw [W], \
                  clocks.current.sm [MHz], temperature.gpu, compute_mode, utilization.gpu [%], \
                  pci.device_id\n";
    let with_units = "0, NVIDIA H100 80GB HBM3, [N/A], P0, 81559 MiB, 144.88 W, 1980 MHz, 39, \
                      Default, 100 %, 0x233010DE\n";
    let without = "0, NVIDIA H100 80GB HBM3, [N/A], P0, 81559, 144.88, 1980, 39, Default, 100, \
                   0x233010DE\n";
    for (format, expected) in [
        ("", [header, with_units]),
        (" --format=csv", [header, with_units]),
        (" --format=nounits,csv", [header, without]),
        (" --format=csv --format csv,noheader,nounits", ["", without]),
    ] {
        assert_eq!(
            query(&sim, &format!("{fields}{format}")),
            (0, expected.concat())
        );
    }
}

#[test]
fn json_is_typed_and_says_why_a_value_is_missing() {
    let sim = NvmlSim::with_gpus(2).unwrap();
    let gpu = sim.gpu(0).unwrap();
    gpu.set("nvmlDeviceGetName", "a\u{9b}\"b").unwrap();
    gpu.set("nvmlDeviceGetMemoryInfo_v2", json!({ "error": 4 }))
        .unwrap();
    sim.gpu(1).unwrap().lose();
    let fields = "name,index,power.limit,ecc.mode.current,fan.speed,memory.used,name";
    let (code, text) = query(&sim, &format!("--query-gpu={fields} --format=json"));
    let first = r#"{"simulated":true,"gpus":[{"name":"a\u009b\"b","index":0,"power.limit":700.0,"#;
    let rest = r#""ecc.mode.current":true,"fan.speed":null,"memory.used":null,"missing":"#;
    assert!(text.starts_with(&[first, rest].concat()), "{text}");
    let gpus = &serde_json::from_str::<Value>(&text).unwrap()["gpus"];
    assert_eq!(
        gpus[0]["missing"],
        json!({ "fan.speed": "unsupported", "memory.used": "denied" })
    );
    assert_eq!(
        (&gpus[1]["index"], &gpus[1]["missing"]["name"]),
        (&json!(1), &json!("lost"))
    );
    assert_eq!((code, text.lines().count()), (GPU_LOST, 1));
}

#[test]
fn the_driver_is_asked_for_nothing_else() {
    let sim = NvmlSim::with_gpus(3).unwrap();
    query(&sim, "--query-gpu=index,pstate -i 1");
    let calls = NvmlSim::functions().map(|function| (function, sim.calls(function).unwrap()));
    let mut calls =
        Vec::from_iter(calls.filter(|&(name, count)| count > 0 && !name.contains("Count")));
    calls.sort_unstable();
    let expected = [
        "nvmlDeviceGetHandleByIndex_v2",
        "nvmlDeviceGetPerformanceState",
        "nvmlInit_v2",
    ];
    assert_eq!(calls, expected.map(|function| (function, 1)));
}

#[test]
fn every_field_reads_any_answer_and_changes_nothing() {
    let (sim, all) = (NvmlSim::new().unwrap(), names(""));
    for seed in 0..20 {
        sim.set("nvmlDeviceGetCount_v2", 1).unwrap();
        sim.set("nvmlDeviceGetHandleByIndex_v2(0)", "gpu0").unwrap();
        let (code, text) = query(&sim, &format!("--query-gpu={all} --format=json"));
        let gpu = &serde_json::from_str::<Value>(&text).unwrap()["gpus"][0];
        assert_eq!(
            (code, gpu.as_object().unwrap().len()),
            (0, all.split(',').count() + 1)
        );
        assert!(seed > 0 || !text.contains("error: "), "{text}");
        sim.invent_answers(seed);
    }
    assert_eq!((sim.changes(), sim.breaches()), (vec![], vec![]));
}

#[test]
fn a_failure_has_nvidia_smis_marker_in_its_own_cell() {
    let sim = NvmlSim::new().unwrap();
    for (status, marker) in [
        (Status::NotSupported, "[N/A]"),
        (Status::NoPermission, "[Insufficient Permissions]"),
        (Status::ResetRequired, "[GPU requires reset]"),
        (
            Status::Deprecated,
            "[Requested functionality has been deprecated]",
        ),
        (Status::Unknown, "[Unknown Error]"),
    ] {
        sim.fail("nvmlDeviceGetClockInfo", status).unwrap();
        assert_eq!(values(&sim, "clocks.sm,pstate"), format!("{marker}, P0"));
    }
    let junk = serde_json::json!({ "value": 3_700_000, "valueType": 1 });
    for field in [185, 186] {
        let query = format!("nvmlDeviceGetFieldValues({field}, 0)");
        sim.gpu(0).unwrap().set(&query, &junk).unwrap();
    }
    let powers = values(&sim, "power.draw.average,power.draw.instant");
    assert_eq!(powers, "[N/A], [N/A]");
    // To an older driver, a newer field is an invalid argument.
    sim.fail("nvmlDeviceGetFieldValues", Status::InvalidArgument)
        .unwrap();
    assert_eq!(
        values(&sim, "power.draw.instant,gpu_recovery_action"),
        "[N/A], [N/A]"
    );
}

#[test]
fn states_that_the_recorded_gpu_is_not_in_are_spelt_as_nvidia_smi_spells_them() {
    let sim = NvmlSim::new().unwrap();
    let set = |query, answer| sim.gpu(0).unwrap().set(query, answer).unwrap();
    assert_eq!(values(&sim, &names("fabric")), ["N/A"; 14].join(", "));
    let bytes = Vec::from_iter(0xa0..0xb0);
    set(
        "nvmlDeviceGetGpuFabricInfoV(3)",
        json!({
            "clusterUuid": bytes, "cliqueId": 77, "state": 3,
            "healthMask": 0x5455, "healthSummary": 3,
        }),
    );
    assert_eq!(
        values(&sim, &names("fabric").replace("fabric.status,", "")),
        "Completed, 77, a0a1a2a3-a4a5-a6a7-a8a9-aaabacadaeaf, Limited Capacity, Degraded, True, \
         True, True, No Partition, True, Connected, 1, Unicast Pointer:77"
    );
    set(
        "nvmlDeviceGetPlatformInfo(2)",
        json!({
            "ibGuid": bytes, "chassisSerialNumber": b"1821", "slotNumber": 255, "trayIndex": 12,
            "hostId": 13, "peerType": 2,
        }),
    );
    set("nvmlDeviceGetModuleId", json!(2));
    assert_eq!(
        values(&sim, &names("platform")),
        "1821, [N/A], 12, 13, Switch Connected, 2, 0xa7a6a5a4a3a2a1a0"
    );
    set("nvmlDeviceGetComputeMode", json!(3));
    set(
        "nvmlDeviceGetFieldValues(230, 0)",
        json!({ "value": 4, "valueType": 1 }),
    );
    set(
        "nvmlDeviceGetFieldValues(74, 0)",
        json!({ "value": 2_000_999, "valueType": 3 }),
    );
    sim.gpu(0)
        .unwrap()
        .throttle(nvml::ThrottleReasons::SW_POWER_CAP);
    let fields = "compute_mode,gpu_recovery_action,clocks_event_reasons_counters.sw_power_cap,\
                  clocks_throttle_reasons.active,clocks_event_reasons.sw_power_cap,\
                  clocks_event_reasons.gpu_idle";
    assert_eq!(
        values(&sim, fields),
        "Exclusive_Process, Drain and Reset, 2000 us, 0x0000000000000004, Active, Not Active"
    );
}

fn set_field(sim: &NvmlSim, id: u32, scope: u32, value: u64) {
    let query = format!("nvmlDeviceGetFieldValues({id}, {scope})");
    let answer = json!({ "value": value, "valueType": 3 });
    sim.gpu(0).unwrap().set(&query, answer).unwrap();
}

#[test]
fn every_recovery_action_has_a_name_and_answers_the_fields_that_it_replaced() {
    let sim = NvmlSim::new().unwrap();
    let fields = format!("gpu_recovery_action,{}", names("reset_status."));
    for (action, row) in (0..).zip([
        "None, No, No",
        "Reset, Yes, No",
        "Reboot, Yes, No",
        "Drain P2P, No, No",
        "Drain and Reset, No, Yes",
        "Recover IMEX Domain, No, No",
        "Bus Reset, Yes, No",
        "System Reboot, Yes, No",
        "Unknown, No, No",
    ]) {
        set_field(&sim, 230, 0, action);
        assert_eq!(values(&sim, &fields), row);
    }

    let unknown = json!({ "error": u32::from(Status::InvalidArgument) });
    let gpu = sim.gpu(0).unwrap();
    (gpu.set("nvmlDeviceGetFieldValues(230, 0)", unknown)).unwrap();
    set_field(&sim, 226, 0, 1);
    assert_eq!(values(&sim, &fields), "Reset, Yes, No");
}

#[test]
fn a_field_of_another_driver_is_absent_and_fails_nothing() {
    let sim = NvmlSim::new().unwrap();
    let invalid = json!({ "error": u32::from(Status::InvalidArgument) });
    let gpu = sim.gpu(0).unwrap();
    gpu.set("nvmlDeviceGetTemperatureV(1)", invalid).unwrap();
    for (start, count) in [
        ("pcie.link.gen.hostmax", 1),
        ("clocks_throttle_reasons.unknown", 1),
        ("clocks_event_reasons.board_limit", 1),
        ("clocks_event_reasons.reliability", 1),
        ("temperature.gpu_max", 1),
        ("gpu.base.", 5),
        ("power_smoothing.", 34),
        ("edpp_multiplier", 1),
        ("adaptive_tgp_adjusted_power", 1),
        ("bbx.time_run", 1),
        ("gpu_uptime", 1),
        ("remapped_banks.", 5),
    ] {
        let absent = vec!["[N/A]"; count].join(", ");
        assert_eq!(values(&sim, &names(start)), absent, "{start}");
    }
}

/// The headers, and how each kind of value is written, are those of nvidia-smi 620.
#[test]
fn a_newer_drivers_fields_have_its_values_in_nvidia_smis_units() {
    let sim = NvmlSim::new().unwrap();
    let set = |query, answer| sim.gpu(0).unwrap().set(query, answer).unwrap();
    set("nvmlDeviceGetBBXTimeData_v1", json!(3600));
    set("nvmlDeviceGetGpuUptime_v1", json!(53));
    set("nvmlDeviceGetTemperatureV(1)", json!(61));
    set(
        "nvmlDeviceGetBankRemapperStatus_v1",
        json!({ "activeRemappings": 2, "bPending": 1 }),
    );
    set(
        "nvmlDeviceGetAdaptiveTgpModeInfo_v1",
        json!({ "enablementStatus": 1, "adjustedLimitMw": 900_500 }),
    );
    for (id, scope, value) in [
        (274, 0, 100),
        (190, 3, 1_200_000),
        (251, 0, 1),
        (255, 0, 450),
        (261, 5, 20_500),
        (266, 0, u32::MAX.into()),
        (300, 0, 0),
        (309, 0, 7_000_000),
    ] {
        set_field(&sim, id, scope, value);
    }
    for (field, unit, value) in [
        ("kmd_version", "", "580.178.04"),
        ("bbx.time_run", " [seconds]", "3600 seconds"),
        ("gpu_uptime", " [seconds]", "53 seconds"),
        ("temperature.gpu_max", "", "61"),
        ("remapped_banks.active_remappings", "", "2"),
        ("remapped_banks.pending", "", "Yes"),
        ("adaptive_tgp_adjusted_power", " [W]", "900.50 W"),
        ("edpp_multiplier", " [%]", "100.00 %"),
        ("gpu.base.current", " [W]", "1200.00 W"),
        ("power_smoothing.enabled", "", "Yes"),
        ("power_smoothing.tmp_floor", " [W]", "450.00 W"),
        (
            "power_smoothing.curr_profile.ramp_up_rate",
            " [W/s]",
            "20.50 W/s",
        ),
        (
            "power_smoothing.admin_override.ramp_up_rate",
            " [W/s]",
            "[N/A]",
        ),
        (
            "power_smoothing.soc_power_smoothing_enabled",
            "",
            "Disabled",
        ),
        ("power_smoothing.limited_time", " [us]", "7000 us"),
    ] {
        let printed = query(&sim, &format!("--query-gpu={field}"));
        assert_eq!(printed, (0, format!("{field}{unit}\n{value}\n")));
    }
}

#[test]
fn the_list_marks_a_lost_gpu_and_tells_of_mig_devices_that_cannot_be_listed() {
    let sim = NvmlSim::with_gpus(2).unwrap();
    let first = format!("GPU 0: NVIDIA H100 80GB HBM3 (UUID: {FIRST_UUID})\n");
    sim.gpu(1).unwrap().lose();
    let lost = "GPU 1: [GPU is lost] (UUID: [GPU is lost])\n";
    assert_eq!(query(&sim, "-L"), (GPU_LOST, format!("{first}{lost}")));

    let sim = NvmlSim::new().unwrap();
    sim.gpu(0).unwrap().split(&["7g.80gb"]).unwrap();
    for (status, code) in [(Status::NoPermission, 0), (Status::Unknown, OTHER)] {
        sim.fail("nvmlDeviceGetMaxMigDeviceCount", status).unwrap();
        assert_eq!(query(&sim, "--list-gpus"), (code, first.clone()));
    }
}

#[test]
fn a_wrong_field_is_refused_by_name_with_the_nearest() {
    let sim = NvmlSim::new().unwrap();
    for (field, words) in [
        (
            "memory.usde",
            "\"memory.usde\" is not a field. The nearest are memory.used, ",
        ),
        ("Temperature", "The nearest are temperature.gpu, "),
        ("tlimit", "The nearest are temperature.gpu.tlimit, "),
        ("gpu.base.curent", "The nearest are gpu.base.current, "),
    ] {
        let (code, reason) = query(&sim, &format!("--query-gpu=index,{field}"));
        assert!(code == 2 && reason.contains(words), "{reason}");
    }
    assert_eq!(sim.calls("nvmlInit_v2").unwrap(), 0);
}

#[test]
fn an_id_is_an_index_a_uuid_a_bus_id_or_a_serial() {
    let sim = NvmlSim::with_gpus(3).unwrap();
    let (_, last) = query(
        &sim,
        "--query-gpu=uuid,pci.bus_id,serial --format=noheader -i 2",
    );
    let [uuid, bus_id, serial] = Vec::from_iter(last.trim().split(", "))[..] else {
        panic!("{last}")
    };
    let chosen = |ids: &str| {
        query(
            &sim,
            &format!("--query-gpu=index --format=noheader -i {ids}"),
        )
    };
    for id in ["2", "02", uuid, bus_id, &bus_id[4..], serial, "2,2", "2,9"] {
        assert_eq!(chosen(id), (0, "2\n".into()), "{id}");
    }
    assert_eq!(chosen(&format!("2,{FIRST_UUID}")), (0, "0\n2\n".into()));
    for id in ["3", "-1", "x", "GPU-0", "0:0.0", "99999999999999999999"] {
        assert_eq!(chosen(id).0, NOT_FOUND, "{id}");
    }
}

#[test]
fn a_lost_or_hung_gpu_is_marked_in_its_row_and_one_of_another_job_is_left_out() {
    let sim = NvmlSim::with_gpus(5).unwrap();
    sim.gpu(1).unwrap().lose();
    let _hang = sim.gpu(2).unwrap().hang();
    sim.set("nvmlDeviceGetHandleByIndex_v2(3)", json!({ "error": 4 }))
        .unwrap();
    let common = "--format=csv,noheader --timeout 2s";
    let rows = "0, 580.178.04, P0\n1, 580.178.04, [GPU is lost]\n2, 580.178.04, [GPU is hung]\n\
                4, 580.178.04, P0\n";
    let gpus = format!("--query-gpu=index,driver_version,pstate {common}");
    assert_eq!(query(&sim, &gpus), (GPU_LOST, rows.into()));
    assert_eq!(
        query(&sim, &format!("{gpus} -i {FIRST_UUID}")),
        (0, "0, 580.178.04, P0\n".into())
    );
    assert_eq!(query(&sim, &format!("{gpus} -i 3")).0, NO_PERMISSION);
    let apps = query(&sim, &format!("--query-compute-apps=pid {common}"));
    assert_eq!(
        apps,
        (GPU_LOST, "625\n[GPU is lost]\n[GPU is hung]\n625\n".into())
    );
}

#[test]
fn processes_are_rows_and_their_names_cannot_add_a_line() {
    let sim = NvmlSim::new().unwrap();
    let set = |list| {
        sim.gpu(0)
            .unwrap()
            .set("nvmlDeviceGetComputeRunningProcesses", list)
            .unwrap()
    };
    let apps = || query(&sim, "--query-compute-apps=gpu_uuid,pid,name,used_memory");
    let header = "gpu_uuid, pid, process_name, used_gpu_memory [MiB]\n";
    set(json!([]));
    assert_eq!(apps(), (0, header.into()));
    set(json!([{ "pid": 1, "usedGpuMemory": 1 }, { "pid": 2, "usedGpuMemory": u64::MAX }]));
    sim.set("nvmlSystemGetProcessName(1)", "/bin/a\n\x1b[2J")
        .unwrap();
    sim.set("nvmlSystemGetProcessName(2)", json!({ "error": 6 }))
        .unwrap();
    let rows = format!(
        "{FIRST_UUID}, 1, /bin/a\\n\\u{{1b}}[2J, 1 MiB\n{FIRST_UUID}, 2, [Not Found], [N/A]\n"
    );
    assert_eq!(apps(), (0, format!("{header}{rows}")));
}

#[test]
fn a_process_name_is_one_cell_of_text_with_no_arguments() {
    let sim = NvmlSim::new().unwrap();
    for (name, row) in [
        ("/usr/bin/python3", "625, /usr/bin/python3, 625"),
        ("prog https://u:secret@host", "625, prog, 625"),
        ("a,b", r#"625,"a,b", 625"#),
        (r#"a"b"#, r#"625,"a""b", 625"#),
        ("=1+1", "625, '=1+1, 625"),
        ("-bash", "625, '-bash, 625"),
        ("@SUM(1,2)", r#"625,"'@SUM(1,2)", 625"#),
    ] {
        sim.set("nvmlSystemGetProcessName(625)", name).unwrap();
        let printed = query(&sim, "--query-compute-apps=pid,name,pid --format=noheader");
        assert_eq!(printed, (0, format!("{row}\n")));
    }
}

#[test]
fn a_process_list_that_fails_or_is_unsupported_is_not_an_empty_one() {
    let sim = NvmlSim::new().unwrap();
    for (status, code, cell, reason) in [
        (Status::Unknown, OTHER, "[Unknown Error]\n", "error: "),
        (Status::NotSupported, 0, "[N/A]\n", "unsupported"),
    ] {
        let answer = json!({ "error": u32::from(status) });
        let gpu = sim.gpu(0).unwrap();
        gpu.set("nvmlDeviceGetComputeRunningProcesses", answer)
            .unwrap();
        let apps = |format| query(&sim, &format!("--query-compute-apps=pid --format={format}"));
        assert_eq!(apps("noheader"), (code, cell.into()));
        let row = &serde_json::from_str::<Value>(&apps("json").1).unwrap()["processes"][0];
        assert!(row["missing"]["pid"].as_str().unwrap().starts_with(reason));
    }
}

#[test]
fn a_driver_that_does_not_start_gives_nvidia_smis_exit_code() {
    let sim = NvmlSim::new().unwrap();
    for (status, code) in [
        (Status::DriverNotLoaded, 9),
        (Status::LibRmVersionMismatch, 18),
        (Status::GpuNotFound, 6),
        (Status::Timeout, 255),
    ] {
        sim.fail("nvmlInit_v2", status).unwrap();
        assert_eq!(query(&sim, "--query-gpu=index").0, code);
    }
    sim.fail("nvmlInit_v2", Status::Success).unwrap();
    for (count, code) in [(0, NOT_FOUND), (u32::MAX, OTHER)] {
        sim.set("nvmlDeviceGetCount_v2", count).unwrap();
        assert_eq!(query(&sim, "--query-gpu=index").0, code);
    }
}
