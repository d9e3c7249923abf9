//! Other people's programs, unmodified, and our own, on the simulator's `libnvidia-ml.so.1`.

use std::process::{Command, Output};
use std::{env, fs};

use nvkit_sim::NvmlSim;
use nvkit_tests::catalog::{self, Context, Row};
use nvkit_tests::job::Job;
use nvkit_tests::reference::{Reference, Verdict, python};
use nvkit_tests::served::Exporter;
use nvkit_tests::traced::{Run, nvkit};
use nvml::TemperatureSensor::Gpu;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

fn on_drop_in(mut command: Command) -> Command {
    let library = env::var_os("NVKIT_TEST_DROP_IN").expect("run this through `cargo xtask ci`");
    command
        .env("LD_LIBRARY_PATH", library)
        .env_remove("NVKIT_NVML_LIBRARY")
        .env_remove("NVKIT_SIM_CAPTURE");
    command
}

/// Python, with the drop-in library replaying `capture`.
fn client(capture: Option<&NamedTempFile>) -> Command {
    let mut command = on_drop_in(python());
    command.envs(capture.map(|file| ("NVKIT_SIM_CAPTURE", file.path())));
    command
}

fn saved(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    file
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

/// Compares each row, in a session that lacks what the row says.
fn disagreements(sim: &NvmlSim, rows: &[&Row]) -> (usize, Vec<String>) {
    let context = |row: &Row| {
        let mut api = nvml::raw::api(&sim.init().unwrap()).clone();
        nvkit_tests::read_only::hide(&mut api, row.without);
        // SAFETY: these are the simulator's functions, and it is kept alive.
        let nvml = unsafe { nvml::raw::init(api, sim.clone()) }.unwrap();
        // No events are raised, since the other process would not see them.
        Context { nvml, sim: None }
    };
    // Invented answers exist once they have been asked for.
    rows.iter().for_each(|row| drop((row.run)(&context(row))));
    let capture = saved(&sim.to_json().unwrap());
    let mut reference = Reference::start(client(Some(&capture)));

    let (mut equal, mut different) = (0, Vec::new());
    for row in rows {
        match reference.compare(row, &context(row), 1) {
            Verdict::Different(how) => different.push(format!("{}: {how}", row.function)),
            verdict => equal += usize::from(verdict == Verdict::SameValue),
        }
    }
    (equal, different)
}

#[test]
#[ignore = "needs the drop-in library and nvidia-ml-py"]
fn nvidia_ml_py_reads_what_we_read_from_every_function() {
    let rows: Vec<_> = catalog::queries().collect();
    for seed in 0..4 {
        let sim = catalog::everything(seed);
        // nvidia-ml-py sizes its lists from these.
        sim.gpu(0)
            .unwrap()
            .set("nvmlDeviceGetAccountingBufferSize", 4000)
            .unwrap();
        sim.gpu(0)
            .unwrap()
            .set("nvmlVgpuTypeGetMaxInstances(7)", 32)
            .unwrap();
        sim.set("nvmlVgpuTypeGetMaxInstancesPerGpuInstance(7)", 8)
            .unwrap();
        let (equal, different) = disagreements(&sim, &rows);
        assert!(different.is_empty(), "with seed {seed}: {different:#?}");
        assert!(equal > 270, "only {equal} were compared");
    }
}

#[test]
#[ignore = "needs the drop-in library and gpustat"]
fn gpustat_shows_the_recorded_and_the_scripted_values() {
    let sim = NvmlSim::with_gpus(8).unwrap();
    sim.gpu(2)
        .unwrap()
        .set("nvmlDeviceGetPowerUsage", 654_000)
        .unwrap();
    sim.gpu(7).unwrap().lose();
    let capture = saved(&sim.to_json().unwrap());
    let output = client(Some(&capture))
        .args(["-m", "gpustat", "--json"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    assert!(stderr(&output).contains("Simulated") && stderr(&output).contains("gpu7 is lost"));

    let shown: Value = serde_json::from_slice(&output.stdout).unwrap();
    let nvml = sim.init().unwrap();
    assert_eq!(shown["driver_version"], nvml.driver_version().unwrap());
    for index in 0..7 {
        let gpu = nvml.device_by_index(index).unwrap();
        let expected = json!({
            "name": gpu.name().unwrap(),
            "uuid": gpu.uuid().unwrap(),
            "temperature.gpu": gpu.temperature(Gpu).unwrap(),
            "fan.speed": null,
            "utilization.gpu": gpu.utilization_rates().unwrap().gpu,
            "power.draw": gpu.power_usage().unwrap().0 / 1000,
            "enforced.power.limit": 700,
            "memory.total": gpu.memory_info().unwrap().total >> 20,
        });
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(
                shown["gpus"][index as usize][key], *value,
                "{key} of {index}"
            );
        }
    }
    assert_eq!(shown["gpus"][2]["power.draw"], 654);
    assert!(shown["gpus"][7]["name"].as_str().unwrap().contains("lost"));
}

#[test]
#[ignore = "needs the drop-in library and nvidia-ml-py"]
fn with_no_capture_it_is_the_embedded_one_and_a_bad_one_fails_the_init() {
    let script = "from pynvml import *; nvmlInit(); \
                  print(nvmlDeviceGetName(nvmlDeviceGetHandleByIndex(0)), end='')";
    let output = client(None).args(["-c", script]).output().unwrap();
    assert_eq!(
        output.stdout,
        b"NVIDIA H100 80GB HBM3",
        "{}",
        stderr(&output)
    );

    let output = client(Some(&saved("{")))
        .args(["-c", script])
        .output()
        .unwrap();
    let message = stderr(&output);
    assert!(
        message.contains("is damaged") && message.contains("DriverNotLoaded"),
        "{message}"
    );
}

/// The library says so on stderr, which is lost to whoever reads these later.
#[test]
#[ignore = "needs the drop-in library"]
fn what_our_command_exports_or_saves_says_that_it_is_simulated() {
    let printed = |arguments: &str| {
        let mut command = on_drop_in(nvkit());
        let output = command.args(arguments.split(' ')).output().unwrap();
        assert!(output.status.success(), "{}", stderr(&output));
        String::from_utf8(output.stdout).unwrap()
    };
    let json = printed("query --query-gpu=index --format=json");
    assert_eq!(json, "{\"simulated\":true,\"gpus\":[{\"index\":0}]}\n");
    let again = NvmlSim::from_json(&printed("capture")).unwrap();
    assert_eq!(again.scripted(), ["it is a capture of a simulator"]);

    let page = Exporter::start(on_drop_in(nvkit()), "").scrape().unwrap();
    assert!(page.contains("\nnvkit_simulated 1\n"), "{page}");

    let run = Run::default();
    let mut job = Job::spawn(on_drop_in(run.command("")).args(["timeout", "60", "cat"]));
    job.await_notice("readings are simulated");
    job.succeed();
    let notes = &run.summary().traces[0].notes;
    assert!(notes.iter().any(|it| it.contains("simulated")), "{notes:?}");
}
