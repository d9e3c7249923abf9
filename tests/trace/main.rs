//! The launcher and the injected agent, end to end, on a simulated CUDA program.

mod access;
mod attach;
mod counters;
mod descendants;
mod diff;
mod failures;
mod files;
mod findings;
mod gpus;
mod output;
mod perfetto;
mod privacy;
mod program;
mod spans;
mod stacks;
mod standby;
mod timeline;
mod windows;

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use nvkit_tests::job::Job;
use nvkit_tests::traced::{Run, built, count, nvkit, text};
use nvkit_tests::wait::until;
use nvkit_trace::Summary;
use nvkit_trace::summary::Total;

const PROGRAM: &str = env!("CARGO_BIN_EXE_simulated_program");

/// `command` on a machine that has the simulator for its driver and its CUPTI.
fn simulated(run: &Run, mut command: Command) -> Command {
    let libraries = run.path("lib");
    if fs::create_dir(&libraries).is_ok() {
        for name in ["libcuda.so.1", "libcupti.so.13", "libtorch_cpu.so"] {
            symlink(built("examples/libsimulated_cuda.so"), libraries.join(name)).unwrap();
        }
    }
    command
        .current_dir(run.path(""))
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        // A launcher that is killed leaves its agent there.
        .env("XDG_RUNTIME_DIR", run.path(""))
        .env("XDG_DATA_HOME", run.path(""))
        .env("LD_LIBRARY_PATH", libraries);
    command
}

/// `nvkit trace` there, with the simulator for NVML too.
fn launcher(run: &Run, flags: &str) -> Command {
    simulated(run, run.command(&format!("--sim {flags}")))
}

/// `nvkit run` there, ready for the program.
fn runner(run: &Run) -> Command {
    let mut command = simulated(run, nvkit());
    command.arg("run");
    command
}

/// A program that stands by, and [takes its steps](Job::take) from the test. It has taken `script`.
fn standing_by(run: &Run, script: &str) -> Job {
    let mut job = Job::spawn(runner(run).args([PROGRAM, "obey"]));
    job.take(script);
    job
}

/// Returns once the capture is recording.
fn capture(run: &Run, pid: u32, flags: &str) -> Job {
    let mut capture = Job::spawn(&mut launcher(run, &format!("--pid {pid} {flags}")));
    capture.await_notice("recording");
    capture
}

/// The message of a capture that fails, and leaves no file.
#[track_caller]
fn refusal(flags: &str) -> String {
    let run = Run::default();
    let output = launcher(&run, flags).output().unwrap();
    assert!(
        output.status.code() == Some(1) && !run.file().exists(),
        "{output:?}"
    );
    text(&output)[1].clone()
}

/// Each total's name and count.
fn counts(totals: &[Total]) -> Vec<(&str, u64)> {
    let mut counts = Vec::from_iter(totals.iter().map(|it| (&*it.name, it.count)));
    counts.sort();
    counts
}

/// [`launcher`] with the program and its steps, which commas part.
fn scripted(run: &Run, flags: &str, script: &str) -> Command {
    let mut command = launcher(run, flags);
    command.arg(PROGRAM).args(script.split(',').map(str::trim));
    command
}

/// Runs a script that ends well.
fn trace(flags: &str, script: &str) -> (Run, Summary, String) {
    let run = Run::default();
    let output = scripted(&run, flags, script).output().unwrap();
    let ([_, stderr], summary) = (text(&output), run.summary());
    assert!(output.status.success(), "{output:?}");
    assert!(!summary.traces[0].is_truncated);
    (run, summary, stderr)
}

/// Waits until the unfinished file has what `is_there` looks for.
fn await_file(run: &Run, is_there: impl Fn(&Summary) -> bool) {
    until("the file", || {
        Summary::read(run.file()).is_ok_and(|summary| is_there(&summary))
    });
}

fn await_kernels(run: &Run, kernels: u64) {
    await_file(run, |summary| count(&summary.kernels) == kernels);
}

/// `nvkit report` with these arguments, in the run's folder.
fn report(run: &Run, arguments: &str) -> Command {
    let mut command = nvkit();
    command
        .current_dir(run.path(""))
        .arg("report")
        .args(arguments.split(' '));
    command
}
