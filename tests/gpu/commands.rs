//! `nvkit query`, `serve`, `doctor` and the link on a real GPU. It needs nvidia-smi.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use nvkit_tests::read_only;
use nvkit_tests::served::Exporter;
use nvkit_tests::traced::{nvidia_smi_link, nvkit, text};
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

fn linked(arguments: &str) -> (i32, String) {
    let folder = nvidia_smi_link();
    run(Command::new(folder.path().join("nvidia-smi")), arguments)
}

/// The real tool, which can change a GPU, and so is given no option but those of a query.
fn nvidia_smi(arguments: &str) -> Command {
    let queries = "--query-gpu --query-compute-apps --help-query-gpu --help-query-compute-apps \
                   -L --list-gpus";
    let modifiers = "--format -i --id -l --loop -lms --loop-ms -f";
    let is_among = |options: &str, word: &str| {
        (options.split(' ')).any(|option| word.split('=').next() == Some(option))
    };
    let mut words = arguments.split_whitespace();
    assert!(is_among(queries, words.next().unwrap()), "{arguments}");
    for word in words.filter(|word| word.starts_with('-') && *word != "-1") {
        assert!(
            is_among(queries, word) || is_among(modifiers, word),
            "{word}"
        );
    }
    Command::new("nvidia-smi")
}

fn theirs(arguments: &str) -> (i32, String) {
    run(nvidia_smi(arguments), arguments)
}

/// Every name and alias in a help of nvidia-smi's layout.
fn names_in((_, help): (i32, String)) -> Vec<String> {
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
        "bbx.time_run" | "gpu_uptime" => Some(0.0),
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
    if field == "pcie.link.gen.hostmax" {
        // NVML does not report it.
        return own == "[N/A]";
    }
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

fn compare(ours: fn(&str) -> (i32, String), subject: &str) {
    let names = names_in(theirs(&format!("--help-{subject}")));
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
    compare(ours, "query-gpu");
    under_load(|| {
        for command in [ours, linked] {
            compare(command, "query-gpu");
            compare(command, "query-compute-apps");
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn the_links_help_has_every_name_and_a_field_that_is_not_the_drivers_has_no_error() {
    for subject in ["query-gpu", "query-compute-apps"] {
        let help = format!("--help-{subject}");
        let (real, own) = (names_in(theirs(&help)), names_in(linked(&help)));
        assert_eq!(real.iter().find(|name| !own.contains(name)), None);
        for name in own.iter().filter(|name| !real.contains(name)) {
            let (code, value) = linked(&format!("--{subject}={name} --format=csv,noheader -i 0"));
            println!("{name}: {}", value.trim());
            let is_error = value.starts_with('[') && value != "[N/A]\n";
            assert!(code == 0 && !is_error, "{name}: {code}, {value}");
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_link_answers_and_fails_as_nvidia_smi_does() {
    for case in [
        "-L",
        "--list-gpus",
        "--query-gpu index,,name, --format noheader",
        "--query-gpu=index --query-gpu=uuid --format=csv --format=noheader",
        "--query-gpu= --format=csv",
        "--query-gpu=uuid -i=0",
        "--query-gpu=uuid --id 0,99",
        "--query-gpu=uuid -i 99",
        "--query-gpu=uuid -i -1",
        "--query-gpu=uuid --id=",
        "--query-gpu=index,nope",
        "--query-compute-apps=PID",
    ] {
        assert_eq!(linked(case), theirs(case), "{case}");
    }
    // These messages are in our own words.
    for case in [
        "-L -i 0",
        "-L --format=csv",
        "--query-gpu=index --format=json",
        "--query-gpu=index -l 0",
        "--query-gpu=index -lms=0",
        "--query-gpu=index --query-compute-apps=pid",
        "--query-gpu=index -f /nowhere/file",
    ] {
        let [own, real] = [linked(case), theirs(case)].map(|(code, text)| (code, text.is_empty()));
        assert_eq!(own, real, "{case}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_link_loops_as_nvidia_smi_does() {
    let folder = nvidia_smi_link();
    for period in ["-lms=50", "-lms 50", "-lms", "--loop-ms=50", "-l=1"] {
        let arguments = format!("--query-gpu=index,uuid --format=csv -i 0 {period}");
        let link = Command::new(folder.path().join("nvidia-smi"));
        let [own, real] = [link, nvidia_smi(&arguments)].map(|mut command| {
            command.args(arguments.split(' ')).stdout(Stdio::piped());
            let mut child = command.spawn().unwrap();
            let lines = BufReader::new(child.stdout.take().unwrap()).lines();
            let first = Vec::from_iter(lines.take(3).map(Result::unwrap));
            child.kill().unwrap();
            child.wait().unwrap();
            first
        });
        assert_eq!((own.len(), &own), (3, &real), "{period}");
    }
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
    let joules = || gpu.total_energy_consumption().unwrap().joules();
    under_load(|| {
        // A whole span of the rates must lie within the load.
        sleep(Duration::from_secs(8));
        let (watts, memory) = (
            gpu.power_usage().unwrap().watts(),
            gpu.memory_info().unwrap(),
        );
        near("nvkit_gpu_up", 1.0, 0.0);
        assert!(!exporter.scrape().unwrap().contains("health_reason"));
        // The first action is "none".
        near("nvkit_gpu_health_action", 1.0, 0.0);
        near("nvkit_gpu_power_watts", watts, 10.0);
        near("nvkit_gpu_memory_used_bytes", memory.used as f64, 0.0);
        near("nvkit_gpu_utilization_ratio", 1.0, 0.05);
        near("DCGM_FI_PROF_GR_ENGINE_ACTIVE", 1.0, 0.05);
        assert!(value(&exporter, "nvkit_gpu_sm_activity_ratio") > 0.0);
        near("DCGM_FI_DEV_FB_TOTAL", (memory.total >> 20) as f64, 0.0);
        near("DCGM_FI_DEV_XID_ERRORS", 0.0, 0.0);
        assert!(value(&exporter, "nvkit_gpu_pcie_receive_bytes_per_second") > 1e9);
        assert!(value(&exporter, "nvkit_process_memory_used_bytes") > 1e8);

        // Each new value was the driver's a moment ago.
        let energy = || value(&exporter, "nvkit_gpu_energy_joules_total");
        let first = energy();
        until("a reading", || energy() != first);
        for _ in 0..3 {
            let (earlier, mut counts) = (energy(), vec![joules()]);
            until("the next reading", || {
                counts.push(joules());
                energy() != earlier
            });
            let (own, most) = (energy(), joules());
            let least = counts[counts.len().saturating_sub(20)];
            println!("{own} J, where the driver had {least} to {most}");
            assert!((least..=most).contains(&own));
        }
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
fn the_toolkits_stub_is_skipped_and_the_doctor_warns_of_it() {
    let toolkit = std::env::var("CUDA_HOME").unwrap_or("/usr/local/cuda".into());
    let folder = tempfile::tempdir().unwrap();
    let stub = format!("{toolkit}/lib64/stubs/libnvidia-ml.so");
    std::os::unix::fs::symlink(stub, folder.path().join("libnvidia-ml.so.1")).unwrap();
    let misled = || {
        let mut command = nvkit();
        command.env("LD_LIBRARY_PATH", folder.path());
        command
    };
    let query = "query --query-gpu=uuid";
    assert_eq!(run(misled(), query), run(nvkit(), query));
    let (code, report) = run(misled(), "doctor");
    println!("{report}");
    let words = Vec::from_iter(report.split_whitespace()).join(" ");
    assert!(code == 0 && words.contains("is the CUDA toolkit's stub"));
}
