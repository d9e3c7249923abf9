use std::time::Duration;

use nvkit_sim::NvmlSim;
use serde_json::json;

use super::*;
use crate::commands::query::{Request, Subject};

fn task(arguments: &str) -> Result<Task, Refusal> {
    let words = Vec::from_iter(arguments.split_whitespace().map(OsString::from));
    Ok(arguments::parse(&words)?.task)
}

fn request(arguments: &str) -> Request {
    match task(arguments) {
        Ok(Task::Query(request)) => request,
        other => panic!("{arguments}: {other:?}"),
    }
}

/// The exit code, and what is on standard output.
fn smi(sim: &NvmlSim, arguments: &str) -> (u8, String) {
    let (machine, mut out) = (
        Machine {
            sim: Some(sim.clone()),
        },
        Vec::new(),
    );
    let code = match task(arguments) {
        Ok(task) => perform(&task, &machine, &mut out),
        Err(refusal) => refuse(&refusal, &mut out),
    };
    (code, String::from_utf8(out).unwrap().replace("\r\n", "\n"))
}

#[test]
fn only_the_files_own_name_counts() {
    for path in ["nvidia-smi", "/usr/bin/nvidia-smi", "./NVIDIA-SMI.EXE"] {
        assert!(is_named(path.as_ref()), "{path}");
    }
    for path in ["", "nvkit", "nvidia-smi/nvkit", "nvidia-smi.old"] {
        assert!(!is_named(path.as_ref()), "{path}");
    }
}

#[test]
fn a_value_follows_a_space_or_an_equals_sign_and_the_last_one_counts() {
    let expected = request("--query-gpu=index,name --format=csv,nounits --id=0,1 --filename=a=b");
    assert_eq!(expected.names, ["index", "name"]);
    assert_eq!(expected.ids, ["0", "1"]);
    assert_eq!(expected.file, Some("a=b".into()));
    for arguments in [
        "--query-gpu index,name --format csv,nounits --id 0,1 --filename a=b",
        "-f=a=b -i=0,1 --format=nounits --query-gpu=index,name",
        "--query-gpu=uuid --format=noheader -i 7 -f c \
         --query-gpu=index,name --format=nounits,csv -i 0,1 -f a=b",
    ] {
        assert_eq!(request(arguments), expected, "{arguments}");
    }
}

#[test]
fn a_loop_has_the_period_that_nvidia_smi_gives_it() {
    for (milliseconds, spellings) in [
        (
            250,
            "-lms 250|-lms=250|--loop-ms 250|--loop-ms=250|-l 9 -lms 250",
        ),
        (2000, "-l 2|-l=2|--loop 2|--loop=2|-lms 9 -l 2"),
        (100, "-lms|--loop-ms|-lms x|-lms -i 0"),
        (5000, "-l|--loop|-l x|-l -i 0"),
    ] {
        for spelling in spellings.split('|') {
            let period = request(&format!("--query-gpu=index {spelling}")).period;
            assert_eq!(
                period,
                Some(Duration::from_millis(milliseconds)),
                "{spelling}"
            );
        }
    }
}

#[test]
fn anything_else_is_refused_by_name_before_the_driver_is_started() {
    let sim = NvmlSim::new().unwrap();
    let assert_refused = |arguments: &str, name: &str| {
        let (code, text) = smi(&sim, arguments);
        let is_named = text.starts_with("ERROR: ") && text.contains(name);
        assert!(code == 2 && is_named, "{arguments}: {code}, {text}");
    };
    let others = "-q|-x|-B|-h|--version|dmon|topo -m|mig -dci|--query-retired-pages=gpu_uuid|\
                  -pm 1|-pl 300|--power-limit=300|-r|-e 0|-lgc 900|-lmc 900|-fdm 1|\
                  -lms500|-i0|--query-g=index|--timeout 1s";
    for other in others.split('|') {
        let name = format!("Option {} is not", other.split([' ', '=']).next().unwrap());
        for start in ["", "-i 0", "--query-gpu=index"] {
            assert_refused(&format!("{start} {other}"), &name);
        }
    }
    for (arguments, name) in [
        ("", "no arguments"),
        ("-i 0", "-i needs a query"),
        ("-l 1", "-l needs a query"),
        ("-L -i 0", "-L takes no -i"),
        ("-L=1", "-L takes no value"),
        ("--query-gpu --format=csv", "--query-gpu needs a value"),
        ("--query-gpu=index -L", "-L cannot follow"),
        (
            "--query-gpu=index --query-compute-apps=pid",
            "--query-compute-apps cannot",
        ),
        ("--query-gpu=index --format=json", "\"json\""),
        ("--query-gpu=index -l 0", "more than zero"),
        ("--query-gpu=index -lms -1", "more than zero"),
        ("--query-gpu=index -l inf", "more than zero"),
        ("\x1b[2J", "Option \\u{1b}[2J is"),
    ] {
        assert_refused(arguments, name);
    }
    assert_eq!(smi(&sim, "--format=csv").0, 255);
    let (code, text) = smi(&sim, "--query-gpu=index --id=");
    assert!(code == 255 && text.starts_with("Failed to parse"), "{text}");
    assert_eq!(sim.calls("nvmlInit_v2").unwrap(), 0);
}

#[test]
fn a_failure_is_on_standard_output_in_the_words_that_scripts_look_for() {
    let sim = NvmlSim::new().unwrap();
    let typo = "Field \"kmd_versoin\" is not a valid field to query.\n\n";
    assert_eq!(smi(&sim, "--query-gpu=index,kmd_versoin"), (2, typo.into()));
    let none = (6, "No devices were found\n".into());
    assert_eq!(smi(&sim, "--query-gpu=index -i 9"), none);
    assert_eq!(smi(&sim, "--query-gpu=index -i -1"), none);
    for (status, code, end) in [
        (
            Status::DriverNotLoaded,
            9,
            "NVIDIA-SMI has failed: the driver is not loaded",
        ),
        (Status::NoPermission, 4, "NVML: Insufficient Permissions"),
        (
            Status::LibRmVersionMismatch,
            18,
            "NVML: Driver/library version mismatch",
        ),
        (
            Status::Unknown,
            255,
            "Failed to initialize NVML: Unknown Error",
        ),
        (Status::GpuNotFound, 6, "No devices were found"),
    ] {
        sim.fail("nvmlInit_v2", status).unwrap();
        for arguments in ["--query-gpu=index", "-L"] {
            let (own, text) = smi(&sim, arguments);
            assert!(
                own == code && text.ends_with(&format!("{end}\n")),
                "{own}, {text}"
            );
        }
    }
}

#[test]
fn a_gpu_that_does_not_answer_is_left_out_and_fails_nothing_while_another_does() {
    let sim = NvmlSim::with_gpus(4).unwrap();
    sim.gpu(1).unwrap().lose();
    let unknown = json!({ "error": u32::from(Status::Unknown) });
    sim.set("nvmlDeviceGetHandleByIndex_v2(2)", unknown)
        .unwrap();
    let gpus = "--query-gpu=index,memory.total --format=csv,noheader,nounits";
    assert_eq!(smi(&sim, gpus), (0, "0, 81559\n3, 81559\n".into()));
    assert_eq!(
        smi(&sim, "--query-compute-apps=pid"),
        (0, "pid\n625\n625\n".into())
    );
    let (code, list) = smi(&sim, "-L");
    let starts = Vec::from_iter(list.lines().map(|line| &line[..6]));
    assert_eq!((code, starts), (0, vec!["GPU 0:", "GPU 3:"]));
    let none = (6, "No devices were found\n".into());
    assert_eq!(smi(&sim, &format!("{gpus} -i 1")), none);

    let _hang = sim.gpu(0).unwrap().hang();
    assert_eq!(smi(&sim, gpus), (0, "3, 81559\n".into()));
}

#[test]
fn a_process_list_that_fails_keeps_its_row_so_that_the_gpu_does_not_look_idle() {
    let sim = NvmlSim::with_gpus(2).unwrap();
    let unknown = json!({ "error": u32::from(Status::Unknown) });
    let gpu = sim.gpu(0).unwrap();
    gpu.set("nvmlDeviceGetComputeRunningProcesses", unknown)
        .unwrap();
    let rows = "pid\n[Unknown Error]\n625\n";
    assert_eq!(smi(&sim, "--query-compute-apps=pid"), (0, rows.into()));
}

/// Loses the GPU after the first poll, brings it back after the second, and then stops reading.
struct FlickeringReader(NvmlSim, Vec<String>);

impl Write for FlickeringReader {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let poll = self.1.last_mut().unwrap();
        *poll += String::from_utf8_lossy(bytes).trim();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        match self.1.len() {
            1 => self.0.gpu(0).unwrap().lose(),
            2 => self.0.gpu(0).unwrap().recover(),
            _ => return Err(io::ErrorKind::BrokenPipe.into()),
        }
        self.1.push(String::new());
        Ok(())
    }
}

#[test]
fn a_loop_outlasts_the_loss_of_its_only_gpu() {
    let sim = NvmlSim::new().unwrap();
    let mut reader = FlickeringReader(sim.clone(), vec![String::new()]);
    let task = task("--query-gpu=pstate --format=noheader -lms=1").unwrap();
    assert_eq!(perform(&task, &Machine { sim: Some(sim) }, &mut reader), 0);
    assert_eq!(reader.1, ["P0", "", "P0"]);
}

#[test]
fn the_list_has_mig_devices_under_their_gpu_and_no_name_adds_a_line() {
    let sim = NvmlSim::with_gpus(2).unwrap();
    sim.gpu(0).unwrap().split(&["3g.40gb", "1g.10gb"]).unwrap();
    sim.gpu(1)
        .unwrap()
        .set("nvmlDeviceGetName", "a\nGPU 2")
        .unwrap();
    let nvml = sim.init().unwrap();
    let gpus = [0, 1].map(|index| nvml.device_by_index(index).unwrap());
    let [large, small] = [0, 1].map(|it| gpus[0].mig_device_by_index(it).unwrap().uuid().unwrap());
    let [first, second] = gpus.map(|gpu| gpu.uuid().unwrap());
    let lines = [
        format!("GPU 0: NVIDIA H100 80GB HBM3 (UUID: {first})\n"),
        format!("  MIG 3g.40gb     Device  0: (UUID: {large})\n"),
        format!("  MIG 1g.10gb     Device  1: (UUID: {small})\n"),
        format!("GPU 1: a\\nGPU 2 (UUID: {second})\n"),
    ];
    assert_eq!(smi(&sim, "--list-gpus"), (0, lines.concat()));
}

#[test]
fn an_exporter_can_take_its_fields_from_the_help_and_ask_for_them_all() {
    let sim = NvmlSim::new().unwrap();
    for (subject, count, paragraph) in [
        (
            Subject::Gpus,
            258,
            "\n\n\"name\" or \"gpu_name\"\nThe GPU's model.\n\n",
        ),
        (Subject::Processes, 8, "\n\n\"pid\"\nThe process's id.\n\n"),
    ] {
        let option = subject.option();
        let (code, help) = smi(&sim, &format!("--help-{option}"));
        assert!(code == 0 && help.contains(paragraph), "{help}");
        // The first name of each paragraph, as nvidia_gpu_exporter finds it.
        let paragraphs = help.split("\n\n\"").skip(1);
        let mut names = Vec::from_iter(paragraphs.filter_map(|it| it.split('"').next()));
        let (code, csv) = smi(
            &sim,
            &format!("--{option}={} --format=csv", names.join(",")),
        );
        // It splits at every comma, and gives up on a row that is longer or shorter.
        let widths = Vec::from_iter(csv.lines().map(|line| line.split(',').count()));
        assert_eq!((code, widths), (0, vec![count; 2]));
        names.sort_unstable();
        names.dedup();
        assert_eq!(names.len(), count);
    }
    assert_eq!((sim.changes(), sim.breaches()), (vec![], vec![]));
}
