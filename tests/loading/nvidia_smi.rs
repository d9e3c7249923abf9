//! Other people's programs, unmodified, on a link named `nvidia-smi` and simulated GPUs.
#![cfg(target_os = "linux")]

use std::ffi::OsString;
use std::process::Stdio;
use std::{env, fs};

use nvkit_sim::NvmlSim;
use nvkit_tests::reference::python;
use nvkit_tests::traced::{nvidia_smi_link, text};
use nvkit_tests::wait::until;
use serde_json::{Value, json};
use tempfile::TempDir;

/// Four GPUs, of which the first is busy, the second idle or lost, and the last two idle.
fn machine(loses_one: bool) -> NvmlSim {
    let sim = NvmlSim::with_gpus(4).unwrap();
    let (total, used) = (80u64 << 30, 1 << 20);
    let memory = json!({ "total": total, "used": used, "free": total - used });
    for index in 1..4 {
        let set = |query, answer| sim.gpu(index).unwrap().set(query, answer).unwrap();
        set("nvmlDeviceGetUtilizationRates", json!({ "gpu": index }));
        set("nvmlDeviceGetMemoryInfo_v2", memory.clone());
        set("nvmlDeviceGetComputeRunningProcesses", json!([]));
    }
    if loses_one {
        sim.gpu(1).unwrap().lose();
    }
    sim
}

/// Runs Python in `folder`, which has the link, and returns what it prints.
fn run_client(folder: &TempDir, sim: &NvmlSim, arguments: &[&str]) -> String {
    let library = env::var_os("NVKIT_TEST_DROP_IN").expect("run this through `cargo xtask ci`");
    let capture = folder.path().join("capture.json");
    fs::write(&capture, sim.to_json().unwrap()).unwrap();
    let others = env::var_os("PATH").unwrap();
    let path = OsString::from_iter([folder.path().as_os_str(), ":".as_ref(), &others]);

    let mut client = python();
    client.args(arguments).current_dir(folder).env("PATH", path);
    client.env("LD_LIBRARY_PATH", library);
    client.env("NVKIT_SIM_CAPTURE", capture);
    client.env_remove("NVKIT_NVML_LIBRARY");
    client.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = client.spawn().unwrap();
    // A scheduler that sees too few GPUs waits for ever.
    until("the client's end", || child.try_wait().unwrap().is_some());
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = text(&output);
    assert!(output.status.success(), "{stdout}{stderr}");
    stdout
}

#[test]
#[ignore = "needs the drop-in library and GPUtil"]
fn gputil_reads_each_gpu_that_answers_and_picks_the_idle_ones() {
    let script = "import json, GPUtil; gpus = [vars(gpu) for gpu in GPUtil.getGPUs()]; \
                  print(json.dumps([gpus, GPUtil.getAvailable(limit=8)]))";
    for (loses_one, idle) in [(false, &[1, 2, 3][..]), (true, &[2, 3])] {
        let sim = machine(loses_one);
        let printed = run_client(&nvidia_smi_link(), &sim, &["-c", script]);
        let (gpus, available): (Vec<Value>, Vec<u32>) = serde_json::from_str(&printed).unwrap();
        assert_eq!((&*available, gpus.len()), (idle, idle.len() + 1));

        let nvml = sim.init().unwrap();
        for (shown, &index) in gpus.iter().zip([0].iter().chain(idle)) {
            let gpu = nvml.device_by_index(index).unwrap();
            let expected = json!({
                "id": index,
                "uuid": gpu.uuid().unwrap(),
                "name": gpu.name().unwrap(),
                "serial": gpu.serial().unwrap(),
                "driver": nvml.driver_version().unwrap(),
                "load": f64::from(gpu.utilization_rates().unwrap().gpu.0) / 100.0,
                "memoryUsed": gpu.memory_info().unwrap().used.div_ceil(1 << 20) as f64,
                "temperature": 39.0,
            });
            for (key, value) in expected.as_object().unwrap() {
                assert_eq!(shown[key], *value, "{key} of {index}");
            }
        }
    }
}

/// It stops at a cell that is no number and at any exit code but 0, as many such programs do.
#[test]
#[ignore = "needs the drop-in library and gpusched"]
fn the_scheduler_gpusched_gives_a_job_the_gpus_that_are_idle_and_answer() {
    for (loses_one, expected) in [(false, &["1", "2", "3"][..]), (true, &["2", "3"])] {
        let folder = nvidia_smi_link();
        let count = expected.len();
        let job = format!("[gpus={count}] echo $CUDA_VISIBLE_DEVICES > given\n");
        fs::write(folder.path().join("jobs"), job).unwrap();
        let arguments = ["-m", "gpusched.cli", "--poll=0.05", "jobs"];
        run_client(&folder, &machine(loses_one), &arguments);

        let given = fs::read_to_string(folder.path().join("given")).unwrap();
        let mut given = Vec::from_iter(given.trim().split(','));
        given.sort_unstable();
        assert_eq!(given, expected);
    }
}
