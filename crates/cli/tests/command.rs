//! The `nvkit` binary, run as a user runs it.

use std::process::{Command, Output};

fn nvkit() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nvkit"));
    // So that the tests mean the same on a machine that has a driver.
    command.env("NVKIT_NVML_LIBRARY", "/nowhere/libnvidia-ml.so.1");
    command
}

fn text(output: &Output) -> [String; 2] {
    [&output.stdout, &output.stderr].map(|bytes| String::from_utf8(bytes.clone()).unwrap())
}

#[test]
fn sim_prints_what_the_readme_shows_and_says_that_it_is_simulated() {
    let output = nvkit().arg("--sim").output().unwrap();
    let [stdout, stderr] = text(&output);
    assert!(output.status.success() && stderr.is_empty(), "{stderr}");
    assert!(stdout.starts_with("Simulated"), "{stdout}");
    assert!(
        include_str!("../../../README.md").contains(&stdout),
        "{stdout}"
    );
}

#[test]
fn with_no_driver_it_fails_says_where_it_looked_and_mentions_sim() {
    let output = nvkit().output().unwrap();
    let [stdout, stderr] = text(&output);
    assert_eq!((output.status.code(), &*stdout), (Some(1), ""));
    assert!(
        stderr.contains("/nowhere/libnvidia-ml.so.1 (NVKIT_NVML_LIBRARY): "),
        "{stderr}"
    );
    assert!(stderr.contains("nvkit --sim"), "{stderr}");
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = nvkit().arg("--sim").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &*text(&output)[1]), (Some(0), ""));
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_reported() {
    let full = std::fs::File::create("/dev/full").unwrap();
    let output = nvkit().arg("--sim").stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(text(&output)[1].contains("cannot write the output"));
}
