//! How `nvkit query` starts and ends. Its fields are tested beside their code.

use std::fs;
use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Stdio};

use crate::{MANUAL, nvkit, text};

fn start(arguments: &str) -> (Child, Lines<BufReader<ChildStdout>>) {
    let mut command = nvkit();
    command.args(["--sim", "query"]).args(arguments.split(' '));
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    (child, lines)
}

#[test]
fn it_prints_what_the_manual_shows() {
    let examples = Vec::from_iter(MANUAL.split("$ nvkit --sim query ").skip(1));
    assert_eq!(examples.len(), 3);
    for example in examples {
        let (arguments, rest) = example.split_once('\n').unwrap();
        let (mut child, lines) = start(arguments);
        let shown = rest.lines().take_while(|line| !line.starts_with('`'));
        assert_eq!(
            Vec::from_iter(lines.map(Result::unwrap)),
            Vec::from_iter(shown)
        );
        assert!(child.wait().unwrap().success());
    }
}

#[test]
fn an_option_of_query_points_to_it_when_the_command_is_left_out() {
    let complaint = |arguments: &str| {
        let output = nvkit().args(arguments.split(' ')).output().unwrap();
        let [stdout, stderr] = text(&output);
        assert_eq!((output.status.code(), &*stdout), (Some(2), ""));
        stderr
    };
    for (arguments, option) in [
        ("--query-gpu=name --format=csv", "--query-gpu"),
        ("--sim --query-compute-apps pid", "--query-compute-apps"),
        ("--help-query-gpu", "--help-query-gpu"),
        ("-i 0 --query-gpu=name", "-i"),
        ("-lms=100 --query-gpu=name", "-lms"),
        ("-L", "-L"),
    ] {
        let (stderr, advice) = (complaint(arguments), "is an option of `nvkit query`");
        assert!(stderr.contains(&format!("{option} {advice}")), "{stderr}");
    }
    for arguments in ["--nonsense", "serve -L", "query -L -i 0"] {
        assert!(!complaint(arguments).contains("is an option of"));
    }
}

#[test]
fn a_loop_has_one_header_and_ends_quietly_with_its_reader() {
    for period in ["-lms 1", "-lms=1", "-lms", "--loop-ms=1", "-l=0.001 -i=0"] {
        let (mut child, lines) = start(&format!("--query-gpu=index {period}"));
        let first = Vec::from_iter(lines.take(4).map(Result::unwrap));
        assert_eq!(first, ["index", "0", "0", "0"]);
        assert_eq!(child.wait().unwrap().code(), Some(0));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_long_wait_ends_with_the_reader_or_with_a_signal() {
    use nix::sys::signal::{Signal, kill};
    use nix::unistd::Pid;

    for signal in [None, Some(Signal::SIGINT), Some(Signal::SIGTERM)] {
        let (mut child, mut lines) = start("--query-gpu=index --format=noheader -l 86400");
        assert_eq!(lines.next().unwrap().unwrap(), "0");
        match signal {
            Some(signal) => kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap(),
            None => drop(lines),
        }
        assert_eq!(child.wait().unwrap().code(), Some(0), "{signal:?}");
    }
}

#[test]
fn a_file_gets_the_output_and_is_left_alone_if_the_query_fails() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "an old log").unwrap();
    let query = |flags: &[&str]| {
        let mut command = nvkit();
        command
            .args(flags)
            .args(["query", "--query-gpu=count", "-f"]);
        let output = command.arg(file.path()).output().unwrap();
        let [stdout, stderr] = text(&output);
        assert_eq!(stdout, "");
        (
            output.status.code(),
            fs::read_to_string(&file).unwrap(),
            stderr,
        )
    };
    let (code, log, stderr) = query(&[]);
    assert_eq!((code, &*log), (Some(12), "an old log"));
    assert!(stderr.contains("/nowhere/libnvidia-ml.so.1"), "{stderr}");
    let mut no_such_gpu = nvkit();
    no_such_gpu.args(["--sim", "query", "--query-gpu=count", "-i", "7", "-f"]);
    let status = no_such_gpu.arg(file.path()).output().unwrap().status;
    assert_eq!(
        (status.code(), &*fs::read(&file).unwrap()),
        (Some(6), &b"an old log"[..])
    );
    let (code, log, stderr) = query(&["--sim"]);
    assert_eq!((code, &*log), (Some(0), "count\n1\n"));
    assert!(stderr.starts_with("nvkit: Simulated"), "{stderr}");
}
