//! The contenders.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use nvkit_tests::job::Job;
use nvkit_tests::program;
use nvkit_tests::traced::{Run, nvkit};

/// The program's own, and those of its tool.
pub(crate) const CPU: &str = "2";
const OTHER_CPUS: &str = "4-1023";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Tool {
    Bare,
    Standby,
    AfterCapture,
    StayAttached,
    InWindow,
    WholeTrace,
    WithoutStacks,
    OtherNvkit,
    Floor,
    TorchProfiler,
    TorchWithStack,
    NsightSystems,
}

use Tool::*;

impl Tool {
    /// It is ready for the program, and writes to `out` in the run's folder.
    pub(crate) fn command(self, run: &Run) -> Command {
        fs::create_dir(run.path("out")).unwrap();
        let (mut command, ours) = (pinned(run), nvkit());
        let (ours, whole) = (ours.get_program(), ["trace", "-o", "out/run.pftrace"]);
        match self {
            Bare | TorchProfiler | TorchWithStack => &mut command,
            Standby | AfterCapture | InWindow => command.arg(ours).args(["run", "--dir=."]),
            StayAttached => (command.arg(ours)).args(["run", "--dir=.", "--stay-attached"]),
            WholeTrace => command.arg(ours).args(whole),
            WithoutStacks => command.arg(ours).args(whole).arg("--stacks=none"),
            OtherNvkit => command.args(other_nvkit()).args(whole),
            Floor => {
                let source = include_str!("../../workloads/floor.c");
                let floor =
                    program::build("floor.c", source, "-shared -Xcompiler=-fPIC -O2 -lcupti");
                command.env("CUDA_INJECTION64_PATH", floor)
            }
            NsightSystems => command
                .arg(program::nsys())
                .args("profile -t cuda --sample=none --cpuctxsw=none -o out/run".split(' ')),
        };
        command
    }

    /// Makes the capture that its name says, if any. It returns one that is still under way.
    pub(crate) fn prepare(self, run: &Run, pid: u32, work: impl FnOnce()) -> Option<Job> {
        let mut capture = matches!(self, AfterCapture | InWindow).then(|| capture(run, pid, ""))?;
        capture.await_notice("recording");
        work();
        if self == InWindow {
            return Some(capture);
        }
        let said = capture.interrupt();
        assert!(!said.contains("stays attached"), "{said}");
        None
    }
}

/// Starts `nvkit trace --pid`.
pub(crate) fn capture(run: &Run, pid: u32, flags: &str) -> Job {
    let trace = run.command(&format!("--pid {pid} {flags}"));
    let words = [trace.get_program()].into_iter().chain(trace.get_args());
    Job::spawn(pinned(run).args(words))
}

fn pinned(run: &Run) -> Command {
    // One layout of memory and one order of hashes make the processes more alike.
    let mut command = Command::new("setarch");
    command
        .args(["-R", "taskset", "-c", OTHER_CPUS])
        .current_dir(run.path(""))
        .env("PYTHONHASHSEED", "0")
        .env("OMP_NUM_THREADS", "1");
    command
}

pub(crate) fn other_nvkit() -> Option<PathBuf> {
    let is_word = |argument: &str| ["--bench", "storm", "pytorch"].contains(&argument);
    let path = env::args().skip(1).find(|it| !is_word(it))?;
    Some(fs::canonicalize(path).expect("the argument is the path of an nvkit"))
}
