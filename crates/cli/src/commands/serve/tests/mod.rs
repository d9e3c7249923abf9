mod machines;

use std::thread;
use std::time::Instant;

use nvkit_sim::NvmlSim;
use nvml::{Status, ThrottleReasons};
use serde_json::json;

use super::*;

const MANUAL: &str = include_str!("../../../../tests/manual/serve.md");

/// A page, as lines of a name, its labels and its value.
struct Scrape(String);

impl Scrape {
    /// The values of the series of this name that have all these labels.
    fn all(&self, name: &str, labels: &[&str]) -> Vec<f64> {
        let value = |line: &str| {
            let (series, value) = line.rsplit_once(' ')?;
            let is_it = series.split('{').next() == Some(name);
            (is_it && labels.iter().all(|it| series.contains(it))).then(|| value.parse().unwrap())
        };
        self.0.lines().filter_map(value).collect()
    }

    fn up(&self) -> Vec<f64> {
        self.all("nvkit_gpu_up", &[])
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.0
            .lines()
            .filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
    }

    fn is_in_the_manual(&self) {
        let prefixes = [
            "nvkit_gpu_",
            "nvkit_mig_",
            "DCGM_FI_DEV_",
            "DCGM_FI_PROF_",
            "",
        ];
        for name in self.names() {
            let short = prefixes.iter().find_map(|it| name.strip_prefix(it));
            let entry = format!("{}`", short.unwrap());
            assert!(MANUAL.contains(&entry), "the manual lacks {name}");
        }
    }

    #[track_caller]
    fn has(&self, name: &str, labels: &[&str], values: &[f64]) {
        assert_eq!(
            self.all(name, labels),
            values,
            "{name} {labels:?} in\n{}",
            self.0
        );
    }
}

struct Exporter(Pages);

impl Exporter {
    fn new(sim: &NvmlSim, names: Names) -> Self {
        let args = Args {
            listen: String::new(),
            interval: Duration::from_millis(20),
            names,
            processes: true,
        };
        let sim = Some(sim.clone());
        Self(start(&args, Machine { sim }, |error| panic!("{error}")).unwrap())
    }

    #[track_caller]
    fn until(&self, holds: impl Fn(&Scrape) -> bool) -> Scrape {
        let start = Instant::now();
        loop {
            let scrape = Scrape(String::from_utf8(self.0.page().into()).unwrap());
            if holds(&scrape) {
                return scrape;
            }
            assert!(start.elapsed() < Duration::from_secs(120), "{}", scrape.0);
            thread::sleep(Duration::from_millis(5));
        }
    }
}

#[test]
fn a_label_has_no_argument_of_a_process() {
    let sim = NvmlSim::new().unwrap();
    let title = "/usr/bin/prog --key secret https://u:secret@host";
    sim.set("nvmlSystemGetProcessName(625)", title).unwrap();
    let page = Exporter::new(&sim, Names::Prometheus).until(|it| it.0.contains("pid=\"625\""));
    assert!(
        page.0.contains("process=\"prog\"") && !page.0.contains("secret"),
        "{}",
        page.0
    );
}

/// The recorded GPU with fans and links, and a second one that is split by MIG.
fn well_equipped() -> NvmlSim {
    let sim = NvmlSim::with_gpus(2).unwrap();
    let count = |value: u64| json!({ "value": value, "valueType": 3 });
    for (query, answer) in [
        ("nvmlDeviceGetNumFans", json!(2)),
        ("nvmlDeviceGetFanSpeed_v2(0)", json!(40)),
        ("nvmlDeviceGetFanSpeed_v2(1)", json!(0)),
        ("nvmlDeviceGetPowerUsage", json!(250_500)),
        ("nvmlDeviceGetTotalEccErrors(1, 0)", json!(3)),
        ("nvmlDeviceGetFieldValues(91, 0)", count(2)),
        ("nvmlDeviceGetFieldValues(138, 4294967295)", count(10)),
        ("nvmlDeviceGetFieldValues(139, 4294967295)", count(20)),
        ("nvmlDeviceGetNvLinkState(0)", json!(1)),
        ("nvmlDeviceGetNvLinkState(1)", json!(0)),
        (
            "nvmlGpmMetricsGet(5)",
            json!({ "value": 25.0, "unit": "%" }),
        ),
    ] {
        sim.gpu(0).unwrap().set(query, answer).unwrap();
    }
    for (link, kind) in (0..2).flat_map(|link| (0..4).map(move |kind| (link, kind))) {
        let query = format!("nvmlDeviceGetNvLinkErrorCounter({link}, {kind})");
        sim.gpu(0).unwrap().set(&query, 10 * kind + link).unwrap();
    }
    sim.gpu(0).unwrap().throttle(ThrottleReasons::SW_POWER_CAP);
    sim.gpu(1).unwrap().split(&["3g.40gb", "1g.10gb"]).unwrap();
    sim
}

/// Raises an Xid, waits for it and for all `count` series of a rate, which each GPU's thread
/// posts in its own time, and checks what holds under either set of names.
fn full_page(sim: &NvmlSim, names: Names, rate: &str, count: usize) -> Scrape {
    let exporter = Exporter::new(sim, names);
    exporter.until(|it| it.up() == [1.0; 2]);
    sim.gpu(0).unwrap().raise_xid(31);
    let is_full = |it: &Scrape| {
        let rates =
            it.0.lines()
                .filter(|line| !line.starts_with('#') && line.contains(rate));
        rates.count() == count && it.0.contains("xid=")
    };
    let scrape = exporter.until(is_full);
    scrape.is_in_the_manual();
    let series = scrape
        .0
        .lines()
        .filter_map(|line| Some(line.rsplit_once(' ')?.0));
    let distinct = std::collections::HashSet::<_>::from_iter(series.clone());
    assert_eq!(distinct.len(), series.count());
    assert_eq!((sim.changes(), sim.breaches()), (vec![], vec![]));
    scrape
}

#[test]
fn the_default_names_have_base_units_and_leave_out_what_is_unsupported() {
    let page = full_page(&well_equipped(), Names::Prometheus, "tensor_activity", 4);
    let first = &[r#"{gpu="0",uuid="GPU-00000000-0000-4000-8000-000000000000",name="NVIDIA H100"#];
    page.has("nvkit_simulated", &[], &[1.0]);
    page.has("nvkit_gpu_utilization_ratio", first, &[1.0]);
    page.has(
        "nvkit_gpu_memory_total_bytes",
        first,
        &[81559.0 * 1_048_576.0],
    );
    page.has("nvkit_gpu_power_watts", first, &[250.5]);
    page.has("nvkit_gpu_temperature_celsius", first, &[39.0]);
    page.has(
        "nvkit_gpu_clock_hertz",
        &[first[0], r#"clock="sm""#],
        &[990e6],
    );
    page.has(
        "nvkit_gpu_throttled",
        &[r#"reason="sw_power_cap""#],
        &[1.0, 0.0],
    );
    page.has("nvkit_gpu_throttled", &[r#"reason="reliability""#], &[]);
    page.has("nvkit_gpu_ecc_errors_total", first, &[0.0, 3.0]);
    page.has("nvkit_gpu_tensor_activity_ratio", first, &[0.25]);
    page.has("nvkit_gpu_engine_activity_ratio", &[], &[]);
    assert_eq!(page.all("nvkit_mig_engine_activity_ratio", &[]).len(), 2);
    // The second GPU has no fan and no link.
    page.has("nvkit_gpu_fan_speed_ratio", &[], &[0.4, 0.0]);
    page.has("nvkit_gpu_nvlink_up", &[], &[1.0, 0.0]);
    page.has("nvkit_gpu_nvlink_transmit_bytes_total", &[], &[10240.0]);
    page.has("nvkit_gpu_nvlink_receive_bytes_total", &[], &[20480.0]);
    page.has(
        "nvkit_gpu_nvlink_errors_total",
        &[],
        &[1.0, 21.0, 41.0, 61.0],
    );
    let small = &[r#"gpu="1""#, r#"gpu_instance="2",profile="1g.10gb""#];
    page.has(
        "nvkit_mig_memory_total_bytes",
        small,
        &[9984.0 * 1_048_576.0],
    );
    page.has(
        "nvkit_mig_info",
        &[small[1], r#"compute_instance="0",mig_uuid="MIG-"#],
        &[1.0],
    );
    let process = &[first[0], r#"pid="625",process="record""#];
    page.has(
        "nvkit_process_memory_used_bytes",
        process,
        &[820.0 * 1_048_576.0],
    );
}

#[test]
fn dcgms_names_have_its_units_and_labels() {
    let page = full_page(&well_equipped(), Names::Dcgm, "TENSOR_ACTIVE", 3);
    let first = &[
        r#"{gpu="0",UUID="GPU-0000"#,
        r#"device="nvidia0",modelName="NVIDIA H100 80GB HBM3",Hostname=""#,
        r#"DCGM_FI_DRIVER_VERSION="580.178.04""#,
    ];
    page.has("DCGM_FI_DEV_GPU_UTIL", first, &[100.0]);
    page.has("DCGM_FI_DEV_SM_CLOCK", first, &[990.0]);
    page.has("DCGM_FI_DEV_POWER_USAGE", first, &[250.5]);
    page.has("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", first, &[0.25]);
    assert_eq!(page.all("DCGM_FI_PROF_GR_ENGINE_ACTIVE", &[]).len(), 3);
    page.has("DCGM_FI_PROF_NVLINK_TX_BYTES", &[], &[0.0]);
    page.has("DCGM_FI_DEV_XID_ERRORS", &[], &[31.0, 0.0]);
    // The split GPU is there only as its instances.
    page.has("DCGM_FI_DEV_FB_TOTAL", &[], &[81559.0, 40448.0, 9984.0]);
    page.has(
        "DCGM_FI_DEV_FB_TOTAL",
        &[r#"GPU_I_PROFILE="1g.10gb",GPU_I_ID="2""#],
        &[9984.0],
    );
    assert!(
        page.0
            .contains("# TYPE DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION counter\n")
    );
}

#[test]
fn dcgms_nvlink_rates_follow_their_own_counters() {
    let sim = well_equipped();
    let (exporter, start) = (Exporter::new(&sim, Names::Dcgm), Instant::now());
    let page = exporter.until(|it| {
        let sent = json!({ "value": start.elapsed().as_millis() as u64, "valueType": 3 });
        let query = "nvmlDeviceGetFieldValues(138, 4294967295)";
        sim.gpu(0).unwrap().set(query, sent).unwrap();
        matches!(it.all("DCGM_FI_PROF_NVLINK_TX_BYTES", &[])[..], [rate] if rate > 0.0)
    });
    page.has("DCGM_FI_PROF_NVLINK_RX_BYTES", &[], &[0.0]);
}

#[test]
fn a_name_cannot_break_the_page() {
    let sim = NvmlSim::new().unwrap();
    sim.gpu(0)
        .unwrap()
        .set("nvmlDeviceGetName", "a\"} 1\n\\\x1b")
        .unwrap();
    let page = Exporter::new(&sim, Names::Prometheus).until(|it| it.up() == [1.0]);
    page.has("nvkit_gpu_up", &[r#"name="a\"} 1\n\\�"}"#], &[1.0]);
}

#[test]
fn a_lost_and_a_hung_gpu_lose_their_readings_while_the_rest_goes_on_and_both_recover() {
    let sim = NvmlSim::with_gpus(3).unwrap();
    let exporter = Exporter::new(&sim, Names::Prometheus);
    exporter.until(|it| it.up() == [1.0; 3]);
    sim.gpu(1).unwrap().lose();
    let hang = sim.gpu(2).unwrap().hang();
    exporter.until(|it| it.up() == [1.0, 0.0, 0.0] && it.0.contains(r#"xid="79""#));
    sim.gpu(0)
        .unwrap()
        .set("nvmlDeviceGetPowerUsage", 1000)
        .unwrap();
    let page = exporter.until(|it| it.all("nvkit_gpu_power_watts", &[]) == [1.0]);
    for (gpu, fault, series) in [(1, "lost", 11), (2, "hung", 8)] {
        let (gpu, fault) = (
            format!(r#"gpu="{gpu}",uuid="GPU-"#),
            format!(r#"fault="{fault}""#),
        );
        page.has("nvkit_gpu_fault", &[&gpu, &fault], &[1.0]);
        assert_eq!(page.0.matches(&gpu).count(), series, "{}", page.0);
    }

    sim.gpu(1).unwrap().recover();
    drop(hang);
    exporter.until(|it| it.all("nvkit_gpu_power_watts", &[]).len() == 3);
    // Each is counted once, although the GPU has had two watchers.
    [79, 13]
        .into_iter()
        .for_each(|xid| sim.gpu(1).unwrap().raise_xid(xid));
    let page = exporter.until(|it| it.0.contains(r#"xid="13""#));
    page.has("nvkit_gpu_xid_errors_total", &[r#"gpu="1""#], &[1.0, 2.0]);
    page.has("nvkit_gpu_fault", &[], &[]);
    assert_eq!(sim.calls("nvmlInit_v2").unwrap(), 1);
}

#[test]
fn a_start_that_hangs_or_fails_shows_and_ends_without_a_restart() {
    let sim = NvmlSim::new().unwrap();
    sim.fail("nvmlInit_v2", Status::DriverNotLoaded).unwrap();
    let exporter = Exporter::new(&sim, Names::Prometheus);
    let attempt = |count| exporter.until(|_| sim.calls("nvmlInit_v2").unwrap() >= count);
    attempt(1).has("nvkit_driver_up", &[], &[0.0]);
    let hang = sim.hang_in("nvmlInit_v2").unwrap();
    sim.fail("nvmlInit_v2", Status::Success).unwrap();
    attempt(2).has("nvkit_driver_up", &[], &[0.0]);
    drop(hang);
    exporter
        .until(|it| it.up() == [1.0])
        .has("nvkit_driver_up", &[], &[1.0]);
}

#[test]
fn when_no_gpu_is_left_nvml_starts_afresh_and_a_vanished_gpu_stays_down() {
    let sim = NvmlSim::with_gpus(2).unwrap();
    let exporter = Exporter::new(&sim, Names::Prometheus);
    exporter.until(|it| it.up() == [1.0; 2]);
    (0..2).for_each(|index| sim.gpu(index).unwrap().lose());
    sim.set("nvmlDeviceGetCount_v2", 1).unwrap();
    let hang = sim.hang_in("nvmlInit_v2").unwrap();
    exporter.until(|_| sim.calls("nvmlInit_v2").unwrap() == 2);
    assert_eq!((sim.sessions(), sim.allocations()), (0, 0));
    sim.gpu(0).unwrap().recover();
    drop(hang);
    let page = exporter.until(|it| it.up() == [1.0, 0.0]);
    page.has(
        "nvkit_gpu_fault",
        &[r#"gpu="1",uuid="GPU-"#, "lost"],
        &[1.0],
    );
}

#[test]
fn a_gpu_that_needs_a_reset_is_down_and_one_failed_reading_is_only_absent() {
    let sim = NvmlSim::new().unwrap();
    let exporter = Exporter::new(&sim, Names::Prometheus);
    exporter.until(|it| it.up() == [1.0]);
    sim.fail("nvmlDeviceGetPowerUsage", Status::Unknown)
        .unwrap();
    let page = exporter.until(|it| !it.0.contains("nvkit_gpu_power_watts"));
    assert_eq!(page.up(), [1.0]);
    sim.fail("nvmlDeviceGetPowerUsage", Status::ResetRequired)
        .unwrap();
    exporter
        .until(|it| it.up() == [0.0])
        .has("nvkit_gpu_fault", &["error"], &[1.0]);
}

#[test]
fn a_destroyed_mig_device_goes_at_once() {
    let sim = NvmlSim::new().unwrap();
    sim.gpu(0).unwrap().split(&["3g.40gb", "1g.10gb"]).unwrap();
    let exporter = Exporter::new(&sim, Names::Prometheus);
    exporter.until(|it| it.all("nvkit_mig_info", &[]).len() == 2);
    let gpu = sim.init().unwrap().device_by_index(0).unwrap();
    let instance = gpu.gpu_instance_by_id(1).unwrap();
    instance.compute_instances().unwrap()[0]
        .control()
        .destroy()
        .unwrap();
    let page = exporter.until(|it| it.all("nvkit_mig_memory_total_bytes", &[]).len() == 1);
    page.has("nvkit_mig_info", &["1g.10gb"], &[1.0]);
}
