//! `nvkit query`, `serve` and `doctor` on a real GPU. It needs nvidia-smi.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use nvkit_tests::read_only;
use nvkit_tests::served::Exporter;
use nvkit_tests::traced::{nvkit, text};
use nvkit_tests::wait::until;
use nvkit_tests::workload::Workload;

/// The exit code and the output.
fn run(mut command: Command, arguments: &str) -> (i32, String) {
    let output = command.args(arguments.split_whitespace()).output().unwrap();
    let [stdout, _] = text(&output);
    (output.status.code().unwrap(), stdout)
}

fn ours(arguments: &str) -> (i32, String) {
    run(nvkit(), &format!("query {arguments}"))
}

fn theirs(arguments: &str) -> (i32, String) {
    // Nothing else of nvidia-smi is run, since it can change a GPU.
    assert!(arguments.starts_with("--query-") || arguments.starts_with("--help-query-"));
    run(Command::new("nvidia-smi"), arguments)
}

/// Every name and alias in nvidia-smi's own help.
fn their_names(help: &str) -> Vec<String> {
    let (_, help) = theirs(help);
    let lines = help
        .lines()
        .filter(|line| line.starts_with('"') && line.ends_with('"'));
    let names = lines
        .flat_map(|line| line.split(" or "))
        .map(|name| name.trim_matches('"'));
    names
        .filter(|name| !name.contains(' '))
        .map(String::from)
        .collect()
}

fn under_load(test: impl FnOnce()) {
    let settled = || {
        sleep(Duration::from_secs(3));
        test();
    };
    Workload::new().unwrap().busy(settled).unwrap();
}

/// How far a field may move between runs under a steady load. The rest must be equal.
fn tolerance(field: &str) -> Option<f64> {
    match field {
        _ if field.contains("power.draw") => Some(10.0),
        _ if field.starts_with("temperature") => Some(1.0),
        _ if field.starts_with("utilization") => Some(3.0),
        _ if field.starts_with("clocks_event_reasons_counters") => Some(0.0),
        _ => None,
    }
}

/// A value's number, and all else about how it is written.
fn parts(value: &str) -> Option<(f64, usize, &str)> {
    let (number, unit) = value.split_once(' ').unwrap_or((value, ""));
    let decimals = number
        .split_once('.')
        .map_or(0, |(_, decimals)| decimals.len());
    Some((number.parse().ok()?, decimals, unit))
}

/// Whether ours is what nvidia-smi printed before or after it, or is near to that.
fn agrees(field: &str, [before, own, after]: [&str; 3]) -> bool {
    if field == "timestamp" {
        return before <= own && own <= after && own.len() == before.len();
    }
    match (tolerance(field), [before, own, after].map(parts)) {
        (Some(slack), [Some(a), Some(own), Some(b)]) => {
            let span = a.0.min(b.0) - slack..=a.0.max(b.0) + slack;
            span.contains(&own.0) && (own.1, own.2) == (a.1, a.2)
        }
        _ => own == before || own == after,
    }
}

/// Waits until the GPU's clocks stand still. They rise when an idle one is woken, and then fall.
fn await_steady_clocks() {
    let clocks = || theirs("--query-gpu=clocks.gr,clocks.sm,clocks.mem,clocks.video --format=csv");
    until("steady clocks", || {
        let first = clocks();
        (0..10).all(|_| clocks() == first)
    });
}

fn compare(subject: &str, names: &[String]) {
    for format in ["csv", "csv,nounits"] {
        let arguments = format!("--{subject}={} --format={format}", names.join(","));
        await_steady_clocks();
        let outputs = [theirs, ours, theirs].map(|command| command(&arguments));
        let [before, own, after] = outputs.each_ref().map(|(code, text)| {
            assert_eq!(*code, 0);
            Vec::from_iter(text.lines().map(|line| Vec::from_iter(line.split(", "))))
        });
        assert!(
            own.len() > 1 && own.len() == before.len() && own[0] == before[0],
            "{outputs:#?}"
        );
        let (mut wrong, mut equal, mut absent) = (Vec::new(), 0, 0);
        for row in 1..own.len() {
            assert_eq!([own[row].len(), before[row].len()], [names.len(); 2]);
            for (column, name) in names.iter().enumerate() {
                let values = [&before, &own, &after].map(|rows| rows[row][column]);
                equal += usize::from(values[0] == values[1]);
                absent += usize::from(values[1].contains("N/A"));
                if !agrees(name, values) {
                    wrong.push((name, values));
                }
            }
        }
        println!(
            "{} names as {format}: {equal} identical, {absent} of them N/A",
            names.len()
        );
        assert_eq!(wrong, []);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn every_field_is_what_nvidia_smi_prints() {
    let (_, help) = ours("--help-query-gpu");
    let is_ours = |name: &String| help.split_whitespace().any(|own| own == name);
    let (shared, lacking): (Vec<_>, Vec<_>) = their_names("--help-query-gpu")
        .into_iter()
        .partition(is_ours);
    assert_eq!(lacking, ["pcie.link.gen.hostmax"]);
    println!("{} fields", help.lines().count());
    let mut own = help
        .split_whitespace()
        .filter(|it| *it != "or" && !it.starts_with('['));
    assert_eq!(own.find(|own| shared.iter().all(|name| name != own)), None);
    compare("query-gpu", &shared);
    under_load(|| {
        compare("query-gpu", &shared);
        compare(
            "query-compute-apps",
            &their_names("--help-query-compute-apps"),
        );
    });
}

#[test]
#[ignore = "needs a GPU"]
fn ids_and_exit_codes_are_nvidia_smis() {
    let (_, ids) = theirs("--query-gpu=index,uuid,pci.bus_id,serial --format=csv,noheader -i 0");
    let ids = Vec::from_iter(ids.trim().split(", "));
    let others = [&ids[2][4..], "0,0", "0,99", "99", "x", "-1", &ids[1][..12]];
    let mut cases = Vec::from_iter(
        ids.iter()
            .chain(&others)
            .map(|id| format!("--query-gpu=uuid -i {id}")),
    );
    cases.extend(
        [
            "--query-gpu index,,name, --format noheader",
            "--query-gpu=nope",
            "--query-gpu=INDEX",
            "--query-gpu=index --format=xml",
            "--query-gpu=index -l 0",
            "--query-gpu=index -lms 0",
            "--query-gpu=index --query-compute-apps=pid",
            "--query-gpu=index -f /nowhere/file",
        ]
        .map(String::from),
    );
    for case in cases {
        match (theirs(&case), ours(&case)) {
            // Our messages go to stderr.
            ((code @ 1.., _), own) => assert_eq!(own, (code, String::new()), "{case}"),
            (expected, own) => assert_eq!(own, expected, "{case}"),
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_exporter_agrees_with_the_driver() {
    let gpu = read_only::nvml().unwrap().device_by_index(0).unwrap();
    let (exporter, dcgm) = (
        Exporter::start(nvkit(), "--processes"),
        Exporter::start(nvkit(), "--names dcgm"),
    );
    let value = |exporter: &Exporter, name: &str| -> f64 {
        let (page, start) = (exporter.scrape().unwrap(), format!("{name}{{gpu=\"0\""));
        let line = page.lines().find(|line| line.starts_with(&start));
        let line = line.unwrap_or_else(|| panic!("no {name} in {page}"));
        line.rsplit_once(' ').unwrap().1.parse().unwrap()
    };
    let near = |name: &str, expected: f64, slack: f64| {
        let own = value(
            if name.starts_with("DCGM") {
                &dcgm
            } else {
                &exporter
            },
            name,
        );
        println!("{name}: {own}, against {expected}");
        assert!((own - expected).abs() <= slack);
    };
    // The load starts after the driver's counter was read, so the estimate has to follow it.
    let joules = || gpu.total_energy_consumption().unwrap().joules();
    let at_start = joules();
    under_load(|| {
        // A whole span of the rates must lie within the load.
        sleep(Duration::from_secs(8));
        let (watts, memory) = (
            gpu.power_usage().unwrap().watts(),
            gpu.memory_info().unwrap(),
        );
        near("nvkit_gpu_up", 1.0, 0.0);
        near("nvkit_gpu_power_watts", watts, 10.0);
        near("nvkit_gpu_memory_used_bytes", memory.used as f64, 0.0);
        near("nvkit_gpu_utilization_ratio", 1.0, 0.05);
        near("DCGM_FI_PROF_GR_ENGINE_ACTIVE", 1.0, 0.05);
        assert!(value(&exporter, "nvkit_gpu_sm_activity_ratio") > 0.0);
        near("DCGM_FI_DEV_FB_TOTAL", (memory.total >> 20) as f64, 0.0);
        near("DCGM_FI_DEV_XID_ERRORS", 0.0, 0.0);
        assert!(value(&exporter, "nvkit_gpu_pcie_receive_bytes_per_second") > 1e9);
        assert!(value(&exporter, "nvkit_process_memory_used_bytes") > 1e8);

        sleep(Duration::from_secs(7));
        let energy = || value(&exporter, "nvkit_gpu_energy_joules_total");
        let earlier = energy();
        until("the next poll", || energy() != earlier);
        let now = joules();
        println!("{:.0} J since the exporter started", now - at_start);
        near(
            "nvkit_gpu_energy_joules_total",
            now,
            (now - at_start) * 0.05,
        );
    });
}

#[test]
#[ignore = "needs a GPU"]
fn the_doctor_finds_nothing_wrong_and_knows_cuda_without_a_gpu() {
    let (code, report) = run(nvkit(), "doctor");
    println!("{report}");
    assert!(code == 0 && report.lines().all(|line| line.starts_with(['o', ' '])));
    for subject in ["Driver", "NVML", "GPU 0", "CUPTI", "Counters"] {
        assert!(report.contains(&format!("ok       {subject}")), "{subject}");
    }

    let mut blind = nvkit();
    blind.env("CUDA_VISIBLE_DEVICES", "");
    let (code, report) = run(blind, "doctor");
    assert!(
        code == 0 && report.contains("CUDA_VISIBLE_DEVICES"),
        "{report}"
    );
}

#[test]
#[ignore = "needs a GPU"]
fn the_doctor_knows_the_toolkits_stub() {
    let toolkit = std::env::var("CUDA_HOME").unwrap_or("/usr/local/cuda".into());
    let folder = tempfile::tempdir().unwrap();
    let stub = format!("{toolkit}/lib64/stubs/libnvidia-ml.so");
    std::os::unix::fs::symlink(stub, folder.path().join("libnvidia-ml.so.1")).unwrap();
    let mut misled = nvkit();
    misled.env("LD_LIBRARY_PATH", folder.path());
    let (code, report) = run(misled, "doctor");
    println!("{report}");
    let words = Vec::from_iter(report.split_whitespace()).join(" ");
    assert!(code == 1 && words.contains("is the CUDA toolkit's stub"));
}
