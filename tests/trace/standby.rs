//! `nvkit run` and `nvkit env`, and what a program has of them until it is traced.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nvkit_sim::NvmlSim;
use nvkit_tests::traced::{Run, count, nvkit, text};
use nvkit_tests::wait::until;
use serde_json::json;

use crate::{Job, PROGRAM, capture, launcher, runner, simulated, standing_by};

fn env(run: &Run, flags: &[&str]) -> String {
    let output = simulated(run, nvkit()).arg("env").args(flags).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{output:?}");
    text(&output)[0].clone()
}

#[test]
fn the_program_takes_nvkits_place_with_its_signals_and_descriptors() {
    let run = Run::default();
    let probe = "echo $$; grep ^Sig[BI] /proc/self/status; ls /proc/self/fd; exit 3";
    for ignored in [&[][..], &[libc::SIGHUP, libc::SIGPIPE]] {
        let [bare, standing] = [Command::new("env"), runner(&run)].map(|mut command| {
            // SAFETY: the call is safe between fork and exec.
            unsafe {
                command.pre_exec(move || {
                    (ignored.iter()).for_each(|&signal| _ = libc::signal(signal, libc::SIG_IGN));
                    Ok(())
                })
            };
            let job = Job::spawn(command.args(["sh", "-c", probe]));
            let (pid, output) = (format!("{}\n", job.pid()), job.finish());
            let [stdout, stderr] = text(&output);
            assert_eq!((output.status.code(), &*stderr), (Some(3), ""));
            stdout.strip_prefix(&pid).unwrap().to_owned()
        });
        assert_eq!(bare, standing);
    }
}

#[test]
fn a_program_that_cannot_start_has_the_shells_code() {
    let run = Run::default();
    run.put("plain", "");
    let code = |program| runner(&run).arg(program).output().unwrap().status.code();
    assert_eq!(["missing", "./plain"].map(code), [Some(127), Some(126)]);
}

#[test]
fn with_no_place_for_the_agent_or_beside_another_profiler_the_program_still_runs() {
    let run = Run::default();
    let (mut homeless, mut second) = (runner(&run), runner(&run));
    homeless.args(["--dir", "/proc/nowhere"]);
    second.env("CUDA_INJECTION64_PATH", "/theirs.so");
    for (mut command, value) in [(homeless, "\n"), (second, "/theirs.so\n")] {
        let output = command
            .args(["sh", "-c", "echo $CUDA_INJECTION64_PATH"])
            .output();
        let [stdout, stderr] = text(&output.unwrap());
        assert!(
            stdout == value && stderr.contains("does not stand by"),
            "{stderr}"
        );
    }
}

#[test]
fn standing_by_uses_no_cupti_and_never_wakes() {
    let run = Run::default();
    let mut job = standing_by(&run, "nvtx, init");
    let pid = job.pid();
    let agents = || {
        let tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
        let statuses = tasks.map(|task| fs::read_to_string(task.unwrap().path().join("status")));
        let lines = |status: String| {
            let is_wanted = |line: &&str| line.contains("ctxt_sw") || line.starts_with("State");
            Vec::from_iter(status.lines().filter(is_wanted)).join(" ")
        };
        let statuses = statuses.map(Result::unwrap);
        Vec::from_iter(statuses.filter(|it| it.contains("nvkit-")).map(lines))
    };
    let mut asleep = Vec::new();
    until("the agent to sleep", || {
        let last = std::mem::replace(&mut asleep, agents());
        last == asleep && last.len() == 1 && last[0].contains("sleeping")
    });
    assert!(nvkit_trace::is_standing_by(pid));
    let script =
        "push a, launch k 9, sleep 300, pop, calls cuptiGetVersion, is_attached, subscribe";
    assert_eq!(job.take(script), "0 false Ok(())");
    assert_eq!(agents(), asleep);
    job.succeed();
}

#[test]
fn a_shell_that_has_the_settings_stands_by_and_can_still_trace_a_whole_run() {
    let run = Run::default();
    let settings = env(&run, &["--dir", "it's a $folder"]);
    let under_settings = |command: &Command| {
        let mut shell = simulated(&run, Command::new("sh"));
        shell.args(["-c", &format!("{settings} exec \"$0\" \"$@\"")]);
        shell.arg(command.get_program()).args(command.get_args());
        shell
    };
    let mut job = Job::spawn(under_settings(&Command::new(PROGRAM)).arg("obey"));
    job.take("init");
    let capture = capture(&run, job.pid(), "");
    job.take("launch k 2");
    capture.interrupt();
    job.succeed();
    assert_eq!(count(&run.summary().kernels), 2);

    let mut whole = under_settings(&launcher(&run, ""));
    Job::spawn(whole.args([PROGRAM, "init", "play"])).succeed();
    assert_eq!(count(&run.summary().kernels), 20);
}

#[test]
fn each_format_names_a_file_that_is_there() {
    let run = Run::default();
    let plain = env(&run, &["--format", "plain"]);
    let path = plain.lines().next().unwrap().split_once('=').unwrap().1;
    assert!(fs::read(path).unwrap().starts_with(b"\x7fELF"));
    assert_eq!(
        plain,
        format!("CUDA_INJECTION64_PATH={path}\nNVTX_INJECTION64_PATH={path}\n")
    );
    assert_eq!(
        env(&run, &["--format", "dockerfile", "--stay-attached"]),
        format!(
            "ENV CUDA_INJECTION64_PATH=\"{path}\"\nENV NVTX_INJECTION64_PATH=\"{path}\"\n\
             ENV NVKIT_STAY_ATTACHED=\"1\"\n"
        )
    );
    let mut unquotable = simulated(&run, nvkit());
    let output = unquotable
        .args(["env", "--format=plain", "--dir=a\"b"])
        .output();
    let [stdout, stderr] = text(&output.unwrap());
    assert!(stdout.is_empty() && stderr.contains("choose another --dir"));
}

#[test]
fn the_table_marks_the_processes_that_can_be_traced() {
    let (run, sim) = (Run::default(), NvmlSim::new().unwrap());
    let job = standing_by(&run, "init");
    let pids = [job.pid(), std::process::id()];
    let processes = pids.map(|pid| json!({"pid": pid}));
    let gpu = sim.gpu(0).unwrap();
    (gpu.set("nvmlDeviceGetComputeRunningProcesses", processes)).unwrap();
    run.put("machine.json", sim.to_json().unwrap());
    let output = simulated(&run, nvkit()).arg("--sim=machine.json").output();
    let [table, _] = text(&output.unwrap());
    let marked = pids.map(|pid| [" ", "*"].map(|mark| table.contains(&format!("{mark}{pid} "))));
    assert_eq!(marked, [[false, true], [true, false]], "{table}");
    assert!(table.contains("`nvkit trace --pid PID`"), "{table}");
    job.succeed();
}
