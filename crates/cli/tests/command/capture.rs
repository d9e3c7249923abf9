//! `nvkit capture`, and replaying its files.

use std::fs;
use std::path::Path;

use crate::{nvkit, text};

#[test]
fn a_capture_replays_as_the_machine_that_it_was_made_from() {
    let folder = tempfile::tempdir().unwrap();
    let [scripted, captured] = ["scripted.json", "captured.json"].map(|n| folder.path().join(n));
    let sim = nvkit_sim::NvmlSim::with_gpus(3).unwrap();
    sim.gpu(1).unwrap().lose();
    fs::write(&scripted, sim.to_json().unwrap()).unwrap();
    let replay = |file: &Path| {
        let mut command = nvkit();
        command.arg(format!("--sim={}", file.display()));
        command
    };

    let output = replay(&scripted)
        .args(["capture", "-o"])
        .arg(&captured)
        .output()
        .unwrap();
    assert!(
        output.status.success() && output.stdout.is_empty(),
        "{output:?}"
    );
    let [first, second] = [scripted, captured].map(|file| replay(&file).output().unwrap());
    assert_eq!(first, second);
    let [stdout, stderr] = text(&second);
    assert!(stdout.contains("\nScripted: gpu1 is lost\n"), "{stdout}");
    assert!(
        stdout.contains("2  NVIDIA H100") && stderr.contains("GPU 1: "),
        "{stdout}"
    );
}

#[test]
fn identifiers_are_kept_only_on_request() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let sim = nvkit_sim::NvmlSim::new().unwrap();
    sim.gpu(0)
        .unwrap()
        .set("nvmlDeviceGetSerial", "secret")
        .unwrap();
    fs::write(&file, sim.to_json().unwrap()).unwrap();
    for (flags, is_kept) in [(&[][..], false), (&["--keep-identifiers"], true)] {
        let sim = format!("--sim={}", file.path().display());
        let output = nvkit()
            .args([&*sim, "capture"])
            .args(flags)
            .output()
            .unwrap();
        assert!(output.status.success());
        assert_eq!(text(&output)[0].contains("secret"), is_kept);
    }
}

#[test]
fn a_failed_capture_leaves_the_old_file_alone() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "old").unwrap();
    let output = nvkit()
        .args(["capture", "-o"])
        .arg(file.path())
        .output()
        .unwrap();
    assert_eq!(
        (output.status.code(), &*fs::read(&file).unwrap()),
        (Some(1), &b"old"[..])
    );

    let output = nvkit()
        .args(["--sim", "capture", "-o", "/nowhere/x.json"])
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(text(&output)[1].contains("cannot write /nowhere/x.json"));
}

#[test]
fn a_bad_capture_is_named_with_its_fault() {
    let output = nvkit().arg("--sim=Cargo.toml").output().unwrap();
    let [stdout, stderr] = text(&output);
    assert_eq!((output.status.code(), &*stdout), (Some(1), ""));
    assert!(
        stderr.starts_with("nvkit: Cargo.toml is damaged: "),
        "{stderr}"
    );
}
