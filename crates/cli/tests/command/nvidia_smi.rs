//! The binary under the name `nvidia-smi`. Its arguments are tested beside their code.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

use nvkit_sim::NvmlSim;
use tempfile::TempDir;

use crate::{nvkit, text};

/// A folder that has the link, and in which it runs.
struct Link(TempDir);

impl Link {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        symlink(nvkit().get_program(), folder.path().join("nvidia-smi")).unwrap();
        Self(folder)
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new("nvidia-smi");
        command.args(arguments.split_whitespace());
        command.env("PATH", self.0.path()).current_dir(&self.0);
        command.env("NVKIT_NVML_LIBRARY", "/nowhere/libnvidia-ml.so.1");
        command
    }

    /// The exit code, standard output and standard error.
    fn run(&self, arguments: &str) -> (i32, String, String) {
        let output = self.command(arguments).output().unwrap();
        let [stdout, stderr] = text(&output);
        (output.status.code().unwrap(), stdout, stderr)
    }
}

#[test]
fn it_prints_what_the_manual_shows() {
    let (link, manual) = (Link::new(), include_str!("../manual/nvidia-smi.md"));
    let examples = Vec::from_iter(manual.split("$ nvidia-smi ").skip(1));
    assert_eq!(examples.len(), 2);
    for example in examples {
        let (arguments, rest) = example.split_once('\n').unwrap();
        let (code, stdout, stderr) = link.run(arguments);
        assert_eq!(
            (code, &*stdout),
            (0, rest.split(['`', '$']).next().unwrap())
        );
        assert!(stderr.starts_with("nvkit: Simulated"), "{stderr}");
    }
}

#[test]
fn a_lost_gpu_is_told_of_on_standard_error_alone_and_only_query_fails_for_it() {
    let (link, sim) = (Link::new(), NvmlSim::with_gpus(3).unwrap());
    sim.gpu(1).unwrap().lose();
    fs::write(link.0.path().join("lost.json"), sim.to_json().unwrap()).unwrap();
    let (code, stdout, stderr) = link.run("--sim=lost.json --query-gpu=index --format=csv");
    assert_eq!((code, &*stdout), (0, "index\n0\n2\n"));
    assert!(stderr.contains("nvkit: GPU 1: "), "{stderr}");

    let mut query = nvkit();
    query.args(["--sim=lost.json", "query", "--query-gpu=index"]);
    let output = query.current_dir(&link.0).output().unwrap();
    assert_eq!(output.status.code(), Some(15));
}

#[test]
fn a_failure_has_a_line_for_scripts_and_the_cause_for_people() {
    let link = Link::new();
    for (arguments, code, line, cause) in [
        (
            "-L",
            12,
            "Failed to initialize NVML",
            "/nowhere/libnvidia-ml",
        ),
        (
            "--sim=none.json -L",
            255,
            "Failed to initialize NVML",
            "none.json",
        ),
        (
            "--query-gpu=nmae",
            2,
            "Field \"nmae\"",
            "The nearest are name",
        ),
        ("-i 0 -pl 100", 2, "ERROR: Option -pl", "is nvkit"),
        ("", 2, "ERROR: ", "--query-gpu"),
        ("--sim --query-gpu=name -f no/log", 255, "ERROR: ", "no/log"),
    ] {
        let (own, stdout, stderr) = link.run(arguments);
        let is_right = own == code && stdout.starts_with(line) && stderr.contains(cause);
        assert!(is_right, "{arguments}: {own}\n{stdout}{stderr}");
    }
}

#[test]
fn a_loop_has_one_header_and_ends_quietly_with_its_reader() {
    let link = Link::new();
    let mut command = link.command("--sim --query-gpu=index --format=csv -lms=1");
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let first = Vec::from_iter(lines.take(4).map(Result::unwrap));
    assert_eq!(first, ["index", "0", "0", "0"]);
    assert_eq!(child.wait().unwrap().code(), Some(0));
}

#[test]
fn a_file_of_any_name_gets_the_output() {
    let link = Link::new();
    let mut command = link.command("--sim --query-gpu=count");
    let output = command.arg(OsStr::from_bytes(b"-f=\xff")).output().unwrap();
    assert!(output.status.success() && output.stdout.is_empty());
    let log = fs::read(link.0.path().join(OsStr::from_bytes(b"\xff")));
    assert_eq!(log.unwrap(), b"count\n1\n");
}
