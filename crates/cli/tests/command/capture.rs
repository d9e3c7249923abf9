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
    let old = nvkit_sim::NvmlSim::new().unwrap().to_json().unwrap();
    fs::write(&file, &old).unwrap();
    let output = nvkit()
        .args(["capture", "-o"])
        .arg(file.path())
        .output()
        .unwrap();
    assert_eq!(
        (output.status.code(), &*fs::read(&file).unwrap()),
        (Some(1), old.as_bytes())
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

#[test]
fn a_capture_replaces_no_other_file_and_keeps_an_earlier_one() {
    let folder = tempfile::tempdir().unwrap();
    let capture = |file| {
        let mut command = nvkit();
        command
            .current_dir(&folder)
            .args(["--sim", "capture", "-o", file]);
        command.output().unwrap()
    };
    let read = |file| fs::read_to_string(folder.path().join(file)).unwrap();
    fs::write(folder.path().join("notes.json"), "{}").unwrap();
    let refused = capture("notes.json");
    assert_eq!(
        (refused.status.code(), &*read("notes.json")),
        (Some(1), "{}")
    );
    assert!(text(&refused)[1].contains("is no capture of nvkit's"));

    let earlier = nvkit_sim::NvmlSim::with_gpus(2).unwrap().to_json().unwrap();
    fs::write(folder.path().join("a.json"), &earlier).unwrap();
    let output = capture("a.json");
    assert!(output.status.success() && text(&output)[1].ends_with("a.json.~1~\n"));
    assert!(read("a.json.~1~") == earlier && !read("a.json").contains("gpu1"));

    assert!(text(&capture("-"))[0].contains("nvkit-nvml-capture"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
}
