//! A script that names one version of a function reaches what the safe crate reads.

use std::thread;

use nvkit_sim::{CuptiSim, NvmlSim, Preset};
use nvkit_tests::catalog::{self, Context, Failure, Row, everything};
use nvkit_tests::read_only::{hide, is_query};
use nvkit_tests::{child, wait};
use nvml::{Celsius, Device, FieldId, RetirementCause, Status, TemperatureSensor};
use serde_json::{Value, json};

use crate::{machine, set};

const OLDER: &str = "nvmlDeviceGetTemperature";
const NEWER: &str = "nvmlDeviceGetTemperatureV";

fn temperature(gpu: &Device) -> Result<i32, Option<Status>> {
    let read = gpu.temperature(TemperatureSensor::Gpu);
    read.map(|it| it.0).map_err(|error| error.status())
}

fn rows() -> impl Iterator<Item = &'static Row> {
    catalog::queries().chain(catalog::changes())
}

/// The rows of the functions that the safe crate calls only where a newer one fails it.
fn fallbacks() -> impl Iterator<Item = &'static Row> {
    let is_first_choice =
        |function| rows().any(|it| it.function == function && it.without.is_empty());
    // Its row hides a function only to get a true address.
    let others = rows().filter(|row| !row.function.contains("DrainState"));
    others.filter(move |row| !is_first_choice(row.function))
}

fn status_of(row: &Row, sim: &NvmlSim) -> Option<Status> {
    let (nvml, sim) = (sim.init().unwrap(), Some(sim.clone()));
    match (row.run)(&Context { nvml, sim }) {
        Err(Failure::Nvml(error)) => error.status(),
        _ => None,
    }
}

#[test]
fn an_answer_of_an_older_function_is_what_the_safe_crate_reads() {
    let (sim, gpu) = machine();
    let set = |query: &str, answer| set(&sim, &format!("nvmlDeviceGet{query}"), answer);
    for degrees in [61, 62] {
        set("Temperature(0)", json!(degrees));
        assert_eq!(temperature(&gpu), Ok(degrees));
    }
    sim.gpu(0).unwrap().set_temperature(Celsius(50));
    set("Temperature(0)", json!({ "error": 4 }));
    assert_eq!(temperature(&gpu), Err(Some(Status::NoPermission)));
    set("Temperature(0)", json!(63));
    assert_eq!(temperature(&gpu), Ok(63));

    set("MemoryInfo", json!({ "total": 9, "used": 4, "free": 5 }));
    let memory = gpu.memory_info().unwrap();
    assert_eq!((memory.total, memory.used, memory.free), (9, 4, 5));
    set("PciInfo", json!({ "bus": 59, "busIdLegacy": "x" }));
    assert_eq!(gpu.pci_info().unwrap().address().bus, 59);
    set("PowerState", json!(8));
    assert_eq!(u32::from(gpu.performance_state().unwrap()), 8);
    set("RemappedRows", json!([1, 2, 1, 0]));
    let rows = gpu.remapped_rows().unwrap();
    assert_eq!((rows.uncorrectable, rows.is_pending), (2, true));
    set("RetiredPages(0)", json!([4096]));
    assert_eq!(
        gpu.retired_pages(RetirementCause::from(0)).unwrap().len(),
        1
    );
    set("ProcessUtilization", json!([{ "pid": 7, "timeStamp": 9 }]));
    assert_eq!(gpu.process_utilization_stats(None).unwrap()[0].pid, 7);
    set("DetailedEccErrors(1, 0)", json!({ "deviceMemory": 3 }));
    assert_eq!(
        gpu.memory_error_counter(1.into(), 0.into(), 2.into()),
        Ok(3)
    );
    set("ViolationStatus(1)", json!({ "violationTime": 5 }));
    let thermal = gpu.field_value(FieldId::PERF_POLICY_THERMAL).unwrap();
    assert_eq!(thermal.value.to_u64(), Some(5));
    set("GpuFabricInfo", json!({ "cliqueId": 6 }));
    assert_eq!(gpu.fabric_info().unwrap().cliques[0].id, 6);
    set("PlatformInfo(1)", json!({ "moduleId": 3 }));
    assert_eq!(gpu.platform_info().unwrap().module_id, 3);

    sim.set("nvmlSystemGetCudaDriverVersion", 11040).unwrap();
    let version = gpu.nvml().cuda_driver_version();
    assert_eq!(version, Ok(nvml::CudaVersion::new(11, 4)));
    NvmlSim::from_json(&sim.to_json().unwrap()).unwrap();
}

#[test]
fn versions_that_are_each_scripted_keep_their_own_answers() {
    let (sim, gpu) = machine();
    set(&sim, &format!("{NEWER}(0)"), json!(62));
    set(&sim, &format!("{OLDER}(0)"), json!(61));
    assert_eq!(temperature(&gpu), Ok(62));
    sim.fail(NEWER, Status::NotSupported).unwrap();
    assert_eq!(temperature(&gpu), Ok(61));

    sim.fail(NEWER, Status::Timeout).unwrap();
    for status in [Status::GpuLost, Status::Success] {
        sim.fail(OLDER, status).unwrap();
        assert_eq!(temperature(&gpu), Err(Some(Status::Timeout)));
    }
}

#[test]
fn a_failure_of_any_fallback_reaches_its_method_and_can_be_ended() {
    assert!(fallbacks().count() > 30);
    for row in fallbacks() {
        let sim = everything(0);
        sim.fail(row.function, Status::GpuLost).unwrap();
        let failed = status_of(row, &sim);
        sim.fail(row.function, Status::Success).unwrap();
        let statuses = (failed, status_of(row, &sim));
        assert_eq!(statuses, (Some(Status::GpuLost), None), "{}", row.function);
    }
}

#[test]
fn an_answer_of_any_fallback_reaches_its_method() {
    let mut checked = 0;
    for row in fallbacks().filter(|row| is_query(row.function)) {
        // A machine that has answered through every version.
        let sim = everything(0);
        assert_eq!(status_of(row, &sim), None);
        let mut api = nvml::raw::api(&sim.init().unwrap()).clone();
        hide(&mut api, row.without);
        // SAFETY: these are the simulator's functions, and it is kept alive.
        let nvml = unsafe { nvml::raw::init(api, sim.clone()) }.unwrap();
        let own = Some(sim.clone());
        (row.run)(&Context { nvml, sim: own }).unwrap();

        let capture: Value = serde_json::from_str(&sim.to_json().unwrap()).unwrap();
        let of = |object: &str| {
            let queries = capture["objects"][object].as_object().unwrap().keys();
            Vec::from_iter(queries.filter(|it| it.split('(').next() == Some(row.function)))
        };
        let (of_gpu, of_system, denied) = (of("gpu0"), of("system"), json!({ "error": 4 }));
        if of_gpu.is_empty() && of_system.is_empty() {
            continue;
        }
        (of_gpu.iter()).for_each(|query| set(&sim, query, denied.clone()));
        (of_system.iter()).for_each(|query| sim.set(query, &denied).unwrap());
        let status = status_of(row, &sim);
        assert_eq!(status, Some(Status::NoPermission), "{}", row.function);
        checked += 1;
    }
    assert!(checked > 15, "{checked}");
}

/// Each function that the safe crate never calls must fail one that it does, or say otherwise.
#[test]
fn no_failure_is_without_effect_and_silent() {
    let is_called = |function: &&str| {
        let has_no_row = ["nvmlInitWithFlags", "nvmlShutdown"];
        has_no_row.contains(function) || rows().any(|row| row.function == *function)
    };
    let uncalled = || NvmlSim::functions().filter(|it| !is_called(it));
    if child::is_child() {
        let sim = NvmlSim::new().unwrap();
        uncalled().for_each(|function| sim.fail(function, Status::GpuLost).unwrap());
        sim.fail(NEWER, Status::NotSupported).unwrap();
        set(&sim, &format!("{NEWER}(0)"), json!(62));
        return set(&sim, &format!("{OLDER}(0)"), json!(61));
    }
    let output = child::command().output().unwrap();
    let notices = String::from_utf8(output.stderr).unwrap();
    let has_notice = |script: &str| notices.contains(&format!(" of {script} may change no"));
    assert!(has_notice(NEWER) && has_notice(&format!("{OLDER}(0)")));

    let stem = |function: &'static str| match function {
        "nvmlDeviceGetDetailedEccErrors" => "nvmlDeviceGetMemoryErrorCounter",
        "nvmlDeviceGetPowerState" => "nvmlDeviceGetPerformanceState",
        "nvmlVgpuInstanceGetLicenseStatus" => "nvmlVgpuInstanceGetLicenseInfo",
        _ => function.split("_v").next().unwrap(),
    };
    for function in uncalled().filter(|it| !has_notice(it)) {
        let sim = everything(0);
        sim.fail(function, Status::GpuLost).unwrap();
        let mut newer = rows().filter(|row| stem(row.function) == stem(function));
        let fails = |row| status_of(row, &sim) == Some(Status::GpuLost);
        assert!(sim.init().is_err() || newer.any(fails), "{function}");
    }
}

#[test]
fn on_an_old_driver_a_newer_function_fails_the_older_and_takes_no_answer() {
    let sim = NvmlSim::preset(Preset::OldDriver).unwrap();
    let gpu = sim.init().unwrap().device_by_index(0).unwrap();
    for (query, problem) in [
        ("nvmlDeviceGetTemperatureV(0)", "lacks that function"),
        ("nvmlDeviceGetNvLinkInfo(2)", "only version 1"),
    ] {
        let error = sim.gpu(0).unwrap().set(query, json!({ "error": 4 }));
        assert!(error.unwrap_err().to_string().contains(problem), "{query}");
    }
    sim.fail(NEWER, Status::Timeout).unwrap();
    assert_eq!(temperature(&gpu), Err(Some(Status::Timeout)));
}

#[test]
fn a_hang_in_an_older_function_holds_the_newer_on_one_gpu_or_on_all() {
    let (sim, gpu) = machine();
    let hangs = [&|| sim.gpu(0)?.hang_in(OLDER), &|| sim.hang_in(OLDER)] as [&dyn Fn() -> _; 2];
    for (earlier, hang) in (0..).zip(hangs) {
        let (hang, reader) = (hang().unwrap(), gpu.clone());
        let read = thread::spawn(move || temperature(&reader));
        wait::until("the call", || sim.calls(NEWER).unwrap() > earlier);
        // Only a call that is still held can see this.
        let degrees = 70 + earlier as i32;
        sim.gpu(0).unwrap().set_temperature(Celsius(degrees));
        drop(hang);
        assert_eq!(read.join().unwrap(), Ok(degrees));
    }
    let error = sim.gpu(0).unwrap().hang_in("nvmlInit_v2").unwrap_err();
    assert!(error.to_string().contains("NvmlSim::hang_in"), "{error}");
}

#[test]
fn a_failure_of_cuptis_first_subscription_reaches_the_second() {
    let (sim, status) = (CuptiSim::new().unwrap(), cupti::Status::from(4242));
    sim.fail("cuptiSubscribe", status).unwrap();
    let error = sim.load().subscribe(|_| {}).unwrap_err();
    assert_eq!(error.status(), Some(status));
}
