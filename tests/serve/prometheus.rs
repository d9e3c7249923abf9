//! The exporter and the manual's configuration, under a real Prometheus.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::process::{Command, Stdio};

use nvkit_sim::NvmlSim;
use nvkit_tests::served::{Daemon, free_address};
use nvkit_tests::traced::text;
use nvkit_tests::wait::until;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::exporter;

const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/serve");

#[track_caller]
fn promtool(arguments: &[&str], input: impl Into<Stdio>) {
    let output = Command::new("promtool")
        .args(arguments)
        .stdin(input)
        .output()
        .unwrap();
    assert!(output.status.success(), "{:#?}", text(&output));
}

/// The server, with the manual's configuration and rules, but for their long times.
struct Prometheus {
    _server: Daemon,
    _folder: TempDir,
    address: SocketAddr,
}

impl Prometheus {
    fn start(target: SocketAddr, second_target: SocketAddr) -> Self {
        let (folder, address) = (tempfile::tempdir().unwrap(), free_address());
        let manuals = |file| {
            let text = fs::read_to_string(format!("{MANUAL}/{file}")).unwrap();
            let text = text.replace("15s", "1s").replace("for: 1m", "for: 2s");
            text.replace("127.0.0.1:9400", &target.to_string())
        };
        let second =
            format!("  - {{job_name: second, static_configs: [targets: ['{second_target}']]}}\n");
        for (file, end) in [("prometheus.yml", &*second), ("alerts.yml", "")] {
            fs::write(folder.path().join(file), manuals(file) + end).unwrap();
        }
        let server = Daemon::spawn(Command::new("prometheus").current_dir(&folder).args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            "--log.level=warn",
            &format!("--web.listen-address={address}"),
        ]));
        Self {
            _server: server,
            _folder: folder,
            address,
        }
    }

    fn series(&self, expression: &str) -> Vec<Value> {
        let (mut promtool, url) = (Command::new("promtool"), format!("http://{}", self.address));
        promtool.args(["query", "instant", "-o", "json", &url, expression]);
        serde_json::from_slice(&promtool.output().unwrap().stdout).unwrap_or_default()
    }

    fn query(&self, expression: &str) -> Vec<f64> {
        let value = |series: Value| series["value"][1].as_str().unwrap().parse().unwrap();
        self.series(expression).into_iter().map(value).collect()
    }
}

/// Four GPUs: a plain one with a fan and a link, a lost one, a split one, and a hot one.
fn fleet() -> NvmlSim {
    let sim = NvmlSim::with_gpus(4).unwrap();
    let count = json!({ "value": 1, "valueType": 3 });
    for (query, answer) in [
        ("nvmlDeviceGetPowerUsage", 250_500.into()),
        ("nvmlDeviceGetName", "A \"quoted\" \\ card".into()),
        ("nvmlDeviceGetFanSpeed_v2(0)", 40.into()),
        ("nvmlDeviceGetFieldValues(91, 0)", count.clone()),
        ("nvmlDeviceGetFieldValues(138, 4294967295)", count.clone()),
        ("nvmlDeviceGetFieldValues(139, 4294967295)", count),
        ("nvmlDeviceGetNvLinkState(0)", 1.into()),
        ("nvmlDeviceGetNvLinkErrorCounter(0, 0)", 1.into()),
    ] {
        sim.gpu(0).unwrap().set(query, answer).unwrap();
    }
    sim.gpu(1).unwrap().lose();
    sim.gpu(2).unwrap().split(&["3g.40gb", "1g.10gb"]).unwrap();
    sim.gpu(3)
        .unwrap()
        .throttle(nvml::ThrottleReasons::HW_THERMAL_SLOWDOWN);
    sim
}

#[test]
#[ignore = "needs promtool"]
fn promtool_passes_the_metrics_the_configuration_and_the_rules() {
    let (exporter, page) = (
        exporter(&fleet(), "--processes"),
        tempfile::NamedTempFile::new().unwrap(),
    );
    until("rates", || {
        exporter
            .scrape()
            .unwrap()
            .contains("nvkit_mig_sm_activity_ratio")
    });
    fs::write(&page, exporter.scrape().unwrap()).unwrap();
    promtool(&["check", "metrics"], File::open(&page).unwrap());
    promtool(
        &["check", "config", &format!("{MANUAL}/prometheus.yml")],
        Stdio::null(),
    );
    promtool(
        &["check", "rules", &format!("{MANUAL}/alerts.yml")],
        Stdio::null(),
    );
    promtool(
        &[
            "test",
            "rules",
            concat!(env!("CARGO_MANIFEST_DIR"), "/serve/alerts.yml"),
        ],
        Stdio::null(),
    );
}

#[test]
#[ignore = "needs Prometheus"]
fn prometheus_has_the_simulated_values_and_a_lost_gpu_fires_the_alert() {
    let sim = fleet();
    let [ours, dcgm] = ["", "--names dcgm"].map(|flags| exporter(&sim, flags));
    let prometheus = Prometheus::start(ours.address, dcgm.address);
    let query = |expression: &str| prometheus.query(expression);

    let lost = r#"ALERTS{alertname="GpuDown",alertstate="firing",job="nvkit",gpu="1"}"#;
    until("the alert", || query(lost) == [1.0]);
    until("both targets", || query("sum(up)") == [2.0]);
    for (expression, expected) in [
        (
            r#"count(ALERTS{alertname="GpuDown",job="nvkit"})"#,
            &[1.0][..],
        ),
        (
            r#"ALERTS{alertname="GpuSlowedDown",gpu="3",reason="hw_thermal_slowdown"}"#,
            &[1.0],
        ),
        (r#"sum(nvkit_gpu_up{job="nvkit"})"#, &[3.0]),
        (
            r#"nvkit_gpu_power_watts{name="A \"quoted\" \\ card"}"#,
            &[250.5],
        ),
        (r#"nvkit_gpu_power_watts{gpu="1"}"#, &[]),
        ("avg(nvkit_gpu_temperature_celsius)", &[39.0]),
        (r#"nvkit_gpu_clock_hertz{gpu="3",clock="sm"}"#, &[990e6]),
        (
            r#"nvkit_gpu_memory_total_bytes{gpu="0"} / 2^20"#,
            &[81559.0],
        ),
        ("nvkit_gpu_fan_speed_ratio", &[0.4]),
        (
            r#"nvkit_mig_memory_total_bytes{gpu="2",profile="1g.10gb"} / 2^20"#,
            &[9984.0],
        ),
        (
            r#"DCGM_FI_DEV_POWER_USAGE{gpu="0",modelName=~".*card"}"#,
            &[250.5],
        ),
        (
            r#"sum(DCGM_FI_DEV_FB_TOTAL{GPU_I_ID!=""})"#,
            &[40448.0 + 9984.0],
        ),
    ] {
        assert_eq!(query(expression), expected, "{expression}");
    }
}

#[test]
#[ignore = "needs Prometheus"]
fn each_action_of_the_verdict_fires_its_alert_and_a_healthy_gpu_fires_none() {
    let (sim, empty) = (NvmlSim::with_gpus(5).unwrap(), NvmlSim::new().unwrap());
    let asking = |action: u32| json!({ "value": action, "valueType": 1 });
    for (gpu, query, answer) in [
        (1, "nvmlDeviceGetFieldValues(230, 0)", asking(3)),
        (2, "nvmlDeviceGetRetiredPagesPendingStatus", json!(1)),
        (3, "nvmlDeviceGetFieldValues(230, 0)", asking(2)),
        (4, "nvmlDeviceGetUnrepairableMemoryFlag_v1", json!(1)),
    ] {
        sim.gpu(gpu).unwrap().set(query, answer).unwrap();
    }
    empty.list_gpus(&[]).unwrap();
    let [ours, second] = [sim, empty].map(|sim| exporter(&sim, ""));
    let prometheus = Prometheus::start(ours.address, second.address);
    let firing = r#"count(ALERTS{alertstate="firing"})"#;
    until(
        "the alerts",
        || matches!(prometheus.query(firing)[..], [count] if count >= 5.0),
    );

    let alerts = prometheus.series("ALERTS").into_iter().map(|alert| {
        let labels = ["gpu", "alertname", "severity"].map(|it| alert["metric"][it].as_str());
        labels.map(|it| it.unwrap_or("-")).join(" ")
    });
    let mut alerts = Vec::from_iter(alerts);
    alerts.sort();
    let expected = [
        "- GpuNoneOnNode critical",
        "1 GpuProgramNeedsRestart info",
        "2 GpuNeedsReset critical",
        "3 GpuNeedsReboot critical",
        "4 GpuNeedsService critical",
    ];
    assert_eq!(alerts, expected);
}
