//! The launcher and the injected agent, end to end, on a simulated CUDA program.

mod descendants;
mod failures;
mod files;
mod gpus;
mod output;
mod perfetto;
mod privacy;
mod program;
mod timeline;

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Output, Stdio};

use nvkit_tests::traced::{Run, built, count, nvkit, text};
use nvkit_tests::wait::until;
use nvkit_trace::Summary;

const PROGRAM: &str = env!("CARGO_BIN_EXE_simulated_program");

/// `nvkit trace`, on a machine that has the simulator for its driver, its CUPTI and its NVML.
fn launcher(run: &Run, flags: &str) -> Command {
    let libraries = run.path("lib");
    if fs::create_dir(&libraries).is_ok() {
        for name in ["libcuda.so.1", "libcupti.so.13"] {
            symlink(built("examples/libsimulated_cuda.so"), libraries.join(name)).unwrap();
        }
    }
    let mut command = run.command(&format!("--sim {flags}"));
    command
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        // A launcher that is killed leaves its agent there.
        .env("XDG_RUNTIME_DIR", run.path(""))
        .env("LD_LIBRARY_PATH", libraries);
    command
}

/// The same, with the program and its steps, which commas part.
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

/// A trace that is under way, in a process group of its own.
struct Job(Child);

impl Job {
    /// Returns once the program has said its first line.
    fn start(command: &mut Command) -> Self {
        command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        // A shell's `&` and `nohup` leave these ignored, in the tests and all that they start.
        let heed_signals = || {
            for signal in [libc::SIGINT, libc::SIGHUP] {
                // SAFETY: it installs no handler.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            Ok(())
        };
        // SAFETY: `signal` may be called between fork and exec.
        unsafe { command.pre_exec(heed_signals) };
        let mut job = Self(command.spawn().unwrap());
        let stdout = BufReader::with_capacity(1, job.0.stdout.as_mut().unwrap());
        assert!(stdout.lines().next().is_some(), "{:?}", job.finish());
        job
    }

    /// Reads standard error up to the line that has `words`, and returns that.
    fn await_notice(&mut self, words: &str) -> String {
        let stderr = BufReader::with_capacity(1, self.0.stderr.as_mut().unwrap());
        let mut lines = stderr.lines().map(Result::unwrap);
        lines.find(|line| line.contains(words)).expect(words)
    }

    fn signal_launcher(&self, signal: i32) {
        // SAFETY: it takes integers, and the process is our child.
        assert_eq!(unsafe { libc::kill(self.0.id().cast_signed(), signal) }, 0);
    }

    fn signal_group(&self, signal: i32) {
        // SAFETY: it takes integers, and the group is our child's.
        let status = unsafe { libc::killpg(self.0.id().cast_signed(), signal) };
        assert_eq!(status, 0);
    }

    /// Ends the program's input, and waits for its output to end.
    fn finish(self) -> Output {
        self.0.wait_with_output().unwrap()
    }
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
