//! Single readings: their values, their fallbacks, and their failures.

use nvkit_sim::NvmlSim;
use nvml::TemperatureSensor::Gpu;
use nvml::{
    Brand, Celsius, Clock, Device, Error, Megahertz, OptionalExt, PcieUtilCounter, Percent, Status,
    TemperatureThreshold, UtilizationInfo,
};
use serde_json::{Value, json};

use crate::{machine, set};

type Reading = (&'static str, Value, fn(&Device) -> nvml::Result<Value>);

/// Each method, the query behind it, and an answer that no other row has.
fn readings() -> Vec<Reading> {
    macro_rules! rows {
        ($($query:literal $answer:tt $method:ident($($arg:expr)?) $(=> $show:expr)?;)*) => {
            vec![$(($query, json!($answer), |gpu| {
                Ok(json!(gpu.$method($($arg)?)$(.map($show))??))
            })),*]
        };
    }
    fn engine(info: UtilizationInfo) -> (u32, u128) {
        (info.utilization.0, info.sampling_period.as_micros())
    }
    rows! {
        "nvmlDeviceGetIndex" 31 index();
        "nvmlDeviceGetName" "a name" name();
        "nvmlDeviceGetBrand" 19 brand() => u32::from;
        "nvmlDeviceGetUUID" "a UUID" uuid();
        "nvmlDeviceGetSerial" "a serial" serial();
        "nvmlDeviceGetBoardId" 32 board_id();
        "nvmlDeviceGetMinorNumber" 33 minor_number();
        "nvmlDeviceGetVbiosVersion" "a version" vbios_version();
        "nvmlDeviceGetComputeMode" 3 compute_mode() => u32::from;
        "nvmlDeviceGetDisplayMode" 0 is_display_connected() => u32::from;
        "nvmlDeviceGetDisplayActive" 1 is_display_active() => u32::from;
        "nvmlDeviceGetMemoryInfo_v2" { "total": 9, "reserved": 1, "free": 5, "used": 3 }
            memory_info() => |m| {
                json!({ "total": m.total, "reserved": m.reserved, "free": m.free, "used": m.used })
            };
        "nvmlDeviceGetBAR1MemoryInfo" { "bar1Total": 7, "bar1Free": 5, "bar1Used": 2 }
            bar1_memory_info() => |m| {
                json!({ "bar1Total": m.total, "bar1Free": m.free, "bar1Used": m.used })
            };
        "nvmlDeviceGetUtilizationRates" { "gpu": 34, "memory": 35 }
            utilization_rates() => |u| json!({ "gpu": u.gpu.0, "memory": u.memory.0 });
        "nvmlDeviceGetEncoderUtilization" [36, 167_000] encoder_utilization() => engine;
        "nvmlDeviceGetDecoderUtilization" [37, 168_000] decoder_utilization() => engine;
        "nvmlDeviceGetPowerUsage" 38 power_usage() => |p| p.0;
        "nvmlDeviceGetPowerManagementLimit" 39 power_management_limit() => |p| p.0;
        "nvmlDeviceGetEnforcedPowerLimit" 40 enforced_power_limit() => |p| p.0;
        "nvmlDeviceGetPerformanceState" 8 performance_state() => u32::from;
        "nvmlDeviceGetTemperatureV(0)" (-5) temperature(Gpu) => |t| t.0;
        "nvmlDeviceGetTemperatureThreshold(0)" 41
            temperature_threshold(TemperatureThreshold::Shutdown) => |t| t.0;
        "nvmlDeviceGetTemperatureThreshold(1)" 42
            temperature_threshold(TemperatureThreshold::Slowdown) => |t| t.0;
        "nvmlDeviceGetMarginTemperature" { "marginTemperature": 43 }
            temperature_margin() => |t| json!({ "marginTemperature": t.0 });
        "nvmlDeviceGetNumFans" 2 num_fans();
        "nvmlDeviceGetFanSpeed_v2(1)" 104 fan_speed(1) => |s| s.0;
        "nvmlDeviceGetClockInfo(2)" 44 clock_info(Clock::Memory) => |f| f.0;
        "nvmlDeviceGetApplicationsClock(1)" 45 applications_clock(Clock::Sm) => |f| f.0;
        "nvmlDeviceGetPcieThroughput(0)" 46 pcie_throughput(PcieUtilCounter::Send) => |r| r.0;
        "nvmlDeviceGetPcieThroughput(1)" 47 pcie_throughput(PcieUtilCounter::Receive) => |r| r.0;
        "nvmlDeviceGetCurrPcieLinkGeneration" 48 current_pcie_link_gen();
        "nvmlDeviceGetCurrPcieLinkWidth" 49 current_pcie_link_width();
        "nvmlDeviceGetMaxPcieLinkGeneration" 50 max_pcie_link_gen();
        "nvmlDeviceGetMaxPcieLinkWidth" 51 max_pcie_link_width();
    }
}

fn function(query: &str) -> &str {
    query.split('(').next().unwrap()
}

/// The first GPU of a driver that lacks `functions`.
fn without(sim: &NvmlSim, functions: &[&str]) -> Device {
    functions
        .iter()
        .for_each(|function| sim.remove_symbol(function).unwrap());
    sim.init().unwrap().device_by_index(0).unwrap()
}

#[test]
fn each_method_returns_its_own_querys_answer() {
    let (sim, gpu) = machine();
    for (query, answer, read) in readings() {
        set(&sim, query, answer.clone());
        assert_eq!(read(&gpu), Ok(answer), "{query}");
    }
}

#[test]
fn each_failure_carries_its_function_and_status_known_or_not() {
    let (sim, gpu) = machine();
    for (query, _, read) in readings() {
        for status in [Status::GpuLost, Status::NoPermission, Status::from(4242)] {
            sim.fail(function(query), status).unwrap();
            let Err(Error::Call(error)) = read(&gpu).optional() else {
                panic!("{query}")
            };
            assert_eq!((error.function, error.status), (function(query), status));
        }
    }
    let message = gpu.name().unwrap_err().to_string();
    assert_eq!(
        message,
        "nvmlDeviceGetName failed with unrecognized status 4242"
    );
}

#[test]
fn a_missing_symbol_fails_only_the_method_that_needs_it() {
    let sim = NvmlSim::new().unwrap();
    let gpu = without(&sim, &["nvmlDeviceGetSerial"]);
    for (query, answer, read) in readings() {
        set(&sim, query, answer.clone());
        let expected = (query != "nvmlDeviceGetSerial").then_some(answer);
        assert_eq!(read(&gpu).optional(), Ok(expected));
    }
    assert!(
        matches!(gpu.serial(), Err(Error::MissingSymbol(e)) if e.function == "nvmlDeviceGetSerial")
    );
}

#[test]
fn the_two_versions_are_different_strings() {
    let (_sim, gpu) = machine();
    let (nvml, driver) = (gpu.nvml(), gpu.nvml().driver_version().unwrap());
    let cuda = nvml.cuda_driver_version().unwrap();
    assert_eq!(
        nvml.nvml_version().unwrap(),
        format!("{}.{driver}", cuda.major)
    );
}

#[test]
fn an_old_driver_is_read_through_the_older_functions() {
    let sim = NvmlSim::new().unwrap();
    set(&sim, "nvmlDeviceGetTemperature(0)", json!(61));
    set(&sim, "nvmlDeviceGetFanSpeed", json!(30));
    set(
        &sim,
        "nvmlDeviceGetMemoryInfo",
        json!({ "total": 9, "free": 5, "used": 4 }),
    );
    sim.set("nvmlSystemGetCudaDriverVersion", 11040).unwrap();
    let newer = [
        "nvmlDeviceGetTemperatureV",
        "nvmlDeviceGetFanSpeed_v2",
        "nvmlDeviceGetMemoryInfo_v2",
        "nvmlSystemGetCudaDriverVersion_v2",
    ];
    let check = |gpu: Device| {
        assert_eq!(gpu.temperature(Gpu), Ok(Celsius(61)));
        assert_eq!(gpu.fan_speed(0), Ok(Percent(30)));
        assert_eq!(
            gpu.fan_speed(1).optional(),
            Ok(None),
            "the older call knows only fan 0"
        );
        let memory = gpu.memory_info().unwrap();
        assert_eq!((memory.used, memory.reserved), (4, None));
        assert_eq!(
            gpu.nvml().cuda_driver_version().unwrap().to_string(),
            "11.4"
        );
    };
    for status in [Status::FunctionNotFound, Status::ArgumentVersionMismatch] {
        newer
            .iter()
            .for_each(|function| sim.fail(function, status).unwrap());
        check(without(&sim, &[]));
    }
    check(without(&sim, &newer));
}

#[test]
fn a_new_driver_is_read_without_the_deprecated_functions() {
    let sim = NvmlSim::new().unwrap();
    set(&sim, "nvmlDeviceGetClock(2, 1)", json!(1234));
    set(&sim, "nvmlDeviceGetTemperatureV(0)", json!(62));
    sim.fail("nvmlDeviceGetApplicationsClock", Status::Deprecated)
        .unwrap();
    let removed = ["nvmlDeviceGetApplicationsClock", "nvmlDeviceGetTemperature"];
    for gpu in [without(&sim, &[]), without(&sim, &removed)] {
        assert_eq!(gpu.applications_clock(Clock::Memory), Ok(Megahertz(1234)));
        assert_eq!(gpu.temperature(Gpu), Ok(Celsius(62)));
    }

    let gpu = without(&sim, &["nvmlDeviceGetTemperatureThreshold"]);
    // A signed int, below garbage.
    set(
        &sim,
        "nvmlDeviceGetFieldValues(193, 0)",
        json!({ "value_type": 5, "bits": 0xab_ffff_fff7_u64 }),
    );
    set(
        &sim,
        "nvmlDeviceGetFieldValues(194, 0)",
        json!({ "error": 3 }),
    );
    let margin = |threshold| gpu.temperature_threshold_margin(threshold).optional();
    assert_eq!(
        margin(TemperatureThreshold::Shutdown),
        Ok(Some(Celsius(-9)))
    );
    assert_eq!(margin(TemperatureThreshold::Slowdown), Ok(None));
    assert_eq!(margin(TemperatureThreshold::AcousticMax), Ok(None));
}

#[test]
fn a_board_with_no_fan_has_no_fan_speed() {
    let (_sim, gpu) = machine();
    assert_eq!(
        (gpu.num_fans(), gpu.fan_speed(0).optional()),
        (Ok(0), Ok(None))
    );
}

#[test]
fn a_memory_sentinel_is_not_a_size() {
    let (sim, gpu) = machine();
    let none = u64::MAX;
    set(
        &sim,
        "nvmlDeviceGetMemoryInfo_v2",
        json!({ "total": none, "reserved": 0, "free": none, "used": none }),
    );
    set(
        &sim,
        "nvmlDeviceGetBAR1MemoryInfo",
        json!({ "bar1Total": 1, "bar1Free": 1, "bar1Used": none }),
    );
    assert_eq!(gpu.memory_info().optional(), Ok(None));
    assert_eq!(gpu.bar1_memory_info().optional(), Ok(None));
}

#[test]
fn an_unknown_enum_value_is_kept_and_can_be_passed_back() {
    let (sim, gpu) = machine();
    set(&sim, "nvmlDeviceGetBrand", json!(77));
    assert!(matches!(gpu.brand(), Ok(Brand::Unrecognized { 0: 77, .. })));
    set(&sim, "nvmlDeviceGetClockInfo(9)", json!(500));
    assert_eq!(gpu.clock_info(Clock::from(9)), Ok(Megahertz(500)));
}

#[test]
fn text_of_any_encoding_and_length_is_read() {
    let (sim, gpu) = machine();
    set(&sim, "nvmlDeviceGetName", json!(b"H\xff\xc3\xa9"));
    assert_eq!(gpu.name().unwrap(), "H\u{fffd}é");

    for length in [0, 126, 127, 128, 5000] {
        let text = "x".repeat(length);
        set(&sim, "nvmlDeviceGetName", json!(text));
        sim.set("nvmlSystemGetProcessName(7)", &text).unwrap();
        assert_eq!(
            [gpu.name().unwrap(), gpu.nvml().process_name(7).unwrap()],
            [&*text; 2]
        );
    }
    set(&sim, "nvmlDeviceGetName", json!("x".repeat(100_000)));
    assert_eq!(
        gpu.name().unwrap_err().status(),
        Some(Status::InsufficientSize)
    );
}

#[test]
fn a_scalar_getter_allocates_nothing_whether_it_works_or_fails() {
    use nvml::raw::sys::*;
    // The simulator itself allocates, so this has a table of its own.
    extern "C" fn init() -> nvmlReturn_t {
        NVML_SUCCESS
    }
    extern "C" fn open(_: u32, _: *mut nvmlDevice_t) -> nvmlReturn_t {
        NVML_SUCCESS
    }
    extern "C" fn answer<const STATUS: u32>(_: nvmlDevice_t, _: *mut u32) -> nvmlReturn_t {
        nvmlReturn_enum(STATUS)
    }
    let mut api = Api::default();
    api.nvmlInit_v2 = Some(init);
    api.nvmlDeviceGetHandleByIndex_v2 = Some(open);
    api.nvmlDeviceGetPowerUsage = Some(answer::<0>);
    api.nvmlDeviceGetBoardId = Some(answer::<15>);
    // SAFETY: these functions touch none of their pointers.
    let gpu = unsafe { nvml::raw::init(api, ()) }
        .unwrap()
        .device_by_index(0)
        .unwrap();

    use nvkit_tests::allocations::during as count;
    assert_eq!(count(|| drop(std::hint::black_box(Box::new(1)))), 1);
    let read = || {
        assert!(
            gpu.power_usage().is_ok() && gpu.board_id().is_err() && gpu.temperature(Gpu).is_err()
        )
    };
    assert_eq!(count(read), 0);
}
