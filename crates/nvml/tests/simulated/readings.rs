//! Single readings: their values, their fallbacks, and their failures.

use nvkit_sim::NvmlSim;
use nvml::TemperatureSensor::Gpu;
use nvml::{
    Brand, Celsius, Clock, Device, Error, Megahertz, OptionalExt, Percent, Status,
    TemperatureThreshold,
};
use serde_json::json;

use crate::{machine, set};

/// The first GPU of a driver that lacks `functions`.
fn without(sim: &NvmlSim, functions: &[&str]) -> Device {
    functions
        .iter()
        .for_each(|function| sim.remove_symbol(function).unwrap());
    sim.init().unwrap().device_by_index(0).unwrap()
}

#[test]
fn a_missing_symbol_or_an_unknown_status_is_named() {
    let sim = NvmlSim::new().unwrap();
    let gpu = without(&sim, &["nvmlDeviceGetSerial"]);
    assert!(gpu.name().is_ok());
    assert!(
        matches!(gpu.serial(), Err(Error::MissingSymbol(e)) if e.function == "nvmlDeviceGetSerial")
    );

    sim.fail("nvmlDeviceGetName", Status::from(4242)).unwrap();
    let message = gpu.name().optional().unwrap_err().to_string();
    assert_eq!(
        message,
        "nvmlDeviceGetName failed with unrecognized status 4242"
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
        json!({ "valueType": 5, "value": 0xab_ffff_fff7_u64 }),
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
