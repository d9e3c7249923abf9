//! The `nvkit` binary, run as a user runs it.

mod capture;
#[cfg(target_os = "linux")]
mod nvidia_smi;
mod query;

use std::fs;
use std::process::{Command, Output};

// Through a link, so that the package has a copy.
const MANUAL: &str = include_str!("../manual/command.md");

fn nvkit() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nvkit"));
    // So that the tests mean the same on a machine that has a driver.
    command.env("NVKIT_NVML_LIBRARY", "/nowhere/libnvidia-ml.so.1");
    for setting in ["NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE"] {
        command.env_remove(setting);
    }
    command.env("TERM", "xterm");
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
        include_str!("../manual/readme.md").contains(&stdout),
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
    let full = fs::File::create("/dev/full").unwrap();
    let output = nvkit().arg("--sim").stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(text(&output)[1].contains("cannot write the output"));
}

#[test]
#[cfg(target_os = "linux")]
fn colour_is_only_for_a_terminal_and_yields_to_no_color() {
    use std::io::Read;

    use nix::fcntl::{OFlag, open};
    use nix::pty::{posix_openpt, ptsname_r, unlockpt};
    use nix::sys::stat::Mode;

    let on_terminal = |mut command: Command| {
        let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        let mut screen = posix_openpt(flags).unwrap();
        unlockpt(&screen).unwrap();
        let terminal = open(&*ptsname_r(&screen).unwrap(), flags, Mode::empty());
        assert!(
            command
                .stdout(terminal.unwrap())
                .status()
                .unwrap()
                .success()
        );
        drop(command);
        // A terminal ends with an error.
        let mut shown = Vec::new();
        screen.read_to_end(&mut shown).unwrap_err();
        String::from_utf8(shown).unwrap().replace('\r', "")
    };
    for arguments in [&["--sim"][..], &["--sim", "doctor"]] {
        let [mut piped, mut plain, mut coloured] = [(); 3].map(|()| nvkit());
        let [piped, _] = text(&piped.args(arguments).output().unwrap());
        plain.args(arguments).env("NO_COLOR", "1");
        coloured.args(arguments);
        assert!(!piped.contains('\x1b'), "{piped:?}");
        assert_eq!(on_terminal(plain), piped);
        assert!(on_terminal(coloured).contains("\x1b["));
    }
}

#[test]
fn in_mpss_view_the_doctor_warns_and_checks_each_device() {
    let (sim, lacking) = (
        nvkit_sim::NvmlSim::with_gpus(2).unwrap(),
        serde_json::json!({ "error": 3 }),
    );
    for function in ["DriverVersion", "CudaDriverVersion", "CudaDriverVersion_v2"] {
        sim.set(&format!("nvmlSystemGet{function}"), &lacking)
            .unwrap();
    }
    let capture = tempfile::NamedTempFile::new().unwrap();
    fs::write(&capture, sim.to_json().unwrap()).unwrap();
    let mut doctor = nvkit();
    doctor.env("NVML_MPS_DEVICE_ENUMERATION", "1");
    doctor.arg(format!("--sim={}", capture.path().display()));
    let output = doctor.arg("doctor").output().unwrap();
    let [stdout, _] = text(&output);
    for words in [
        "warning  NVML",
        "Unset NVML_MPS_DEVICE",
        "ok       GPU 0",
        "ok       GPU 1",
    ] {
        assert!(
            output.status.success() && stdout.contains(words),
            "{stdout}"
        );
    }
}

#[test]
fn the_doctor_passes_the_simulator_as_the_manual_shows_and_fails_a_missing_library() {
    let output = nvkit().args(["--sim", "doctor"]).output().unwrap();
    let [stdout, _] = text(&output);
    assert!(output.status.success() && stdout.starts_with("Simulated"));
    assert!(MANUAL.contains(&stdout), "{stdout}");

    let mut doctor = nvkit();
    doctor.env("NVKIT_CUPTI_LIBRARY", "/nowhere/libcupti.so.13");
    let output = doctor.arg("doctor").output().unwrap();
    let [stdout, _] = text(&output);
    assert_eq!(output.status.code(), Some(1));
    for words in [
        "error    NVML ",
        "/nowhere/libnvidia-ml.so.1",
        "warning  CUPTI ",
        "/nowhere/libcupti.so.13",
    ] {
        assert!(stdout.contains(words), "{stdout}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn bash_completes_commands_options_and_values() {
    let [script, _] = text(&nvkit().args(["completions", "bash"]).output().unwrap());
    for (line, expected) in [
        ("nvkit doc", "doctor\n"),
        ("nvkit query --query-g", "--query-gpu\n"),
        ("nvkit serve --names d", "dcgm\n"),
    ] {
        let press_tab = r#"COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _nvkit nvkit "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
            echo "${COMPREPLY[@]}""#;
        let program = format!("{script}\nCOMP_WORDS=({line})\n{press_tab}");
        let output = Command::new("bash").args(["-c", &program]).output();
        assert_eq!(text(&output.unwrap()), [expected, ""]);
    }
}
