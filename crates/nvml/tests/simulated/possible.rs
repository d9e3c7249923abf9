//! Values that a driver gives with success, and that no GPU could have.

use std::time::Duration;

use nvkit_sim::{NvmlSim, Preset};
use nvml::gpm::GpmMetric;
use nvml::snapshot::{Metrics, Missing, Sampler, Snapshot};
use nvml::{HealthAction, Millijoules, Percent};
use serde_json::{Value, json};

use crate::{machine, set};

fn poll(sim: &NvmlSim, metrics: Metrics) -> Snapshot {
    let builder = Sampler::builder(metrics).deadline(None);
    builder.gpus(&sim.init().unwrap(), [0]).poll().remove(0)
}

#[test]
fn an_impossible_value_of_each_kind_is_absent_and_hides_no_other() {
    let (most, field) = (u32::MAX, |it: u32| json!({ "value": it, "valueType": 1 }));
    #[rustfmt::skip]
    let cases = [
        ("UtilizationRates", json!({ "gpu": most }), "utilization"),
        ("UtilizationRates", json!({ "gpu": 150_000 }), "utilization"),
        ("UtilizationRates", json!({ "memory": 101 }), "utilization"),
        ("EncoderUtilization", json!([most, 1]), "encoder_utilization"),
        ("DecoderUtilization", json!([101, 1]), "decoder_utilization"),
        ("MemoryInfo_v2", json!({ "total": 8, "used": u64::MAX - 9 }), "memory"),
        ("MemoryInfo_v2", json!({}), "memory"),
        ("BAR1MemoryInfo", json!({ "bar1Total": 1, "bar1Used": 2 }), "bar1_memory"),
        ("PowerUsage", json!(3_700_000), "power"),
        ("FieldValues(186, 0)", field(most), "instant_power"),
        ("FieldValues(185, 1)", field(most), "module_power"),
        ("EnforcedPowerLimit", json!(most), "enforced_power_limit"),
        ("PowerManagementLimit", json!(0), "power_management_limit"),
        ("TotalEnergyConsumption", json!(1_u64 << 63), "energy"),
        ("TemperatureV(0)", json!(511), "temperature"),
        ("TemperatureV(0)", json!(-273), "temperature"),
        ("Temperature(0)", json!(most), "temperature"),
        ("TemperatureThreshold(1)", json!(most - 1), "slowdown_temperature"),
        ("FieldValues(82, 0)", field(0), "memory_temperature"),
        ("TemperatureThreshold(0)", json!(65_535), "shutdown_temperature"),
        ("FanSpeed_v2(0)", json!(255), "fan_speeds"),
        ("ClockInfo(1)", json!(65_535), "sm_clock"),
        ("PerformanceState", json!(99), "performance_state"),
        ("CurrentClocksEventReasons", json!(u64::MAX), "throttle_reasons"),
        ("TotalEccErrors(0, 0)", json!(most), "corrected_ecc_errors"),
        ("RemappedRows_v2", json!({ "uncActiveRemaps": most }), "remapped_rows"),
        ("BankRemapperStatus_v1", json!({ "activeRemappings": most }), "remapped_banks"),
        ("SramEccErrorStatus", json!({ "aggregateCor": u64::MAX }), "sram_errors"),
        ("FieldValues(230, 0)", field(most), "recovery_action"),
        ("GpuFabricInfoV(3)", json!({ "state": 255 }), "fabric"),
        ("ComputeMode", json!(most), "compute_mode"),
        ("SupportedClocksEventReasons", json!(u64::MAX), "supported_throttle_reasons"),
        ("PcieReplayCounter", json!(most), "pcie_replays"),
        ("CurrPcieLinkWidth", json!(63), "pcie_link_width"),
        ("CurrPcieLinkGeneration", json!(0), "pcie_link_gen"),
        ("Name", json!("\u{fffd}\u{fffd}\u{fffd}x"), "name"),
        ("Serial", json!("\u{fffd}"), "serial"),
    ];
    for (query, answer, expected) in cases {
        let sim = NvmlSim::new().unwrap();
        set(&sim, &format!("nvmlDeviceGet{query}"), answer);
        let metrics = Metrics::all() - Metrics::MEMORY_UNIFIED - Metrics::LATEST_POWER;
        assert_eq!(impossible(&poll(&sim, metrics)), [expected]);
    }
    for &preset in Preset::ALL {
        let snapshot = poll(&NvmlSim::preset(preset).unwrap(), Metrics::LIVE);
        assert_eq!(impossible(&snapshot), [""; 0], "{preset:?}");
    }
}

fn impossible(snapshot: &Snapshot) -> Vec<String> {
    let Value::Object(fields) = serde_json::to_value(snapshot).unwrap() else {
        panic!()
    };
    let found = (fields.into_iter()).filter(|(_, it)| *it == json!({ "Err": "Impossible" }));
    found.map(|(name, _)| name).collect()
}

#[test]
fn junk_neither_condemns_a_gpu_nor_hides_its_fault() {
    let sim = NvmlSim::new().unwrap();
    let action = || poll(&sim, Metrics::VERDICT).health().unwrap().action();
    let ask_for = |code: u32| {
        let answer = json!({ "value": code, "valueType": 1 });
        set(&sim, "nvmlDeviceGetFieldValues(230, 0)", answer);
    };
    // A newer driver's action, which we do not know.
    ask_for(20);
    assert_eq!(action(), HealthAction::Service);
    ask_for(u32::MAX);
    assert_eq!(action(), HealthAction::None);
    let rows = json!({ "bPending": 1, "corrInactiveRemaps": u32::MAX });
    set(&sim, "nvmlDeviceGetRemappedRows_v2", rows);
    assert_eq!(action(), HealthAction::Reset);
}

#[test]
fn power_is_held_against_the_boards_own_limit_with_room_to_spare() {
    let sim = NvmlSim::preset(Preset::Laptop).unwrap();
    let power = |milliwatts: u32| {
        set(&sim, "nvmlDeviceGetPowerUsage", json!(milliwatts));
        poll(&sim, Metrics::POWER).power.map(|it| it.0)
    };
    assert_eq!(
        [power(140_000), power(590_010)],
        [Ok(140_000), Err(Missing::Impossible)]
    );
    for limit in ["EnforcedPowerLimit", "PowerManagementLimitConstraints"] {
        set(
            &sim,
            &format!("nvmlDeviceGet{limit}"),
            json!({ "error": 3 }),
        );
    }
    assert_eq!(
        [power(590_010), power(3_700_000)],
        [Ok(590_010), Err(Missing::Impossible)]
    );
}

#[test]
fn a_stray_energy_is_absent() {
    let (sim, gpu) = machine();
    sim.gpu(0).unwrap().set_energy_rate(nvml::Milliwatts(0));
    let mut sampler = Sampler::builder(Metrics::ENERGY)
        .deadline(None)
        .devices([gpu]);
    let readings = [9000, 0, 9001].map(|millijoules| {
        set(
            &sim,
            "nvmlDeviceGetTotalEnergyConsumption",
            json!(millijoules),
        );
        sampler.poll()[0].energy
    });
    let expected = [
        Ok(Millijoules(9000)),
        Err(Missing::Impossible),
        Ok(Millijoules(9001)),
    ];
    assert_eq!(readings, expected);
}

#[test]
fn a_list_loses_only_its_impossible_part() {
    let sim = NvmlSim::new().unwrap();
    for speed in [40, 150, u32::MAX] {
        sim.gpu(0).unwrap().add_fan(Percent(speed));
    }
    let processes = json!([{ "pid": 5, "usedGpuMemory": u64::MAX - 1 }, { "pid": 0 }]);
    set(&sim, "nvmlDeviceGetComputeRunningProcesses", processes);
    let snapshot = poll(&sim, Metrics::LIVE);
    assert_eq!(snapshot.fan_speeds, Ok(vec![Percent(40), Percent(150)]));
    let processes = snapshot.compute_processes.unwrap().into_iter();
    assert_eq!(
        Vec::from_iter(processes.map(|it| (it.pid, it.used_memory))),
        [(5, None)]
    );
}

#[test]
fn a_gpm_share_is_at_most_whole() {
    let (sim, gpu) = machine();
    let metrics = [GpmMetric::SM_UTIL, GpmMetric::SM_OCCUPANCY];
    for (metric, value) in metrics.into_iter().zip([100.4, 150_000.0]) {
        let answer = json!({ "value": value, "unit": "%" });
        set(&sim, &format!("nvmlGpmMetricsGet({})", metric.0), answer);
    }
    let builder = Sampler::builder(Metrics::empty()).gpm_metrics(metrics);
    let (mut sampler, mut values) = (builder.deadline(None).devices([gpu]), Vec::new());
    nvkit_tests::wait::until("a span", || {
        values = Vec::from_iter(sampler.poll()[0].gpm.iter().map(|it| it.1));
        values[0] != Err(Missing::Pending)
    });
    assert_eq!(values, [Ok(100.0), Err(Missing::Impossible)]);
}

#[test]
fn a_sum_of_link_errors_never_goes_back_for_want_of_a_count() {
    let (sim, gpu) = machine();
    let links = json!({ "value": 2, "valueType": 1 });
    set(&sim, "nvmlDeviceGetFieldValues(91, 0)", links);
    set(&sim, "nvmlDeviceGetNvLinkErrorCounter(0, 0)", json!(5));
    let builder = Sampler::builder(Metrics::NVLINKS).interval(Metrics::NVLINKS, Duration::ZERO);
    let mut sampler = builder.deadline(None).devices([gpu]);
    let (junk, unsupported) = (json!(u64::MAX), json!({ "error": 3 }));
    let sums = [junk.clone(), json!(70), junk, unsupported, json!(71)].map(|count| {
        set(&sim, "nvmlDeviceGetNvLinkErrorCounter(1, 0)", count);
        sampler.poll().remove(0).nvlinks.unwrap().replay_errors
    });
    assert_eq!(sums, [5, 75, 75, 75, 76].map(Some));
}
