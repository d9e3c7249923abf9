//! What `nvkit trace` costs a launch-bound PyTorch loop, beside the floor and its peers.
//!
//! A tool cannot be switched within a process, and processes differ. So several of each are alive
//! at once, and take turns of a few steps on one CPU. The others are stopped meanwhile, tools too.
//!
//! With the path of another `nvkit` as its argument, that takes part too.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use nvkit_tests::bench::median;
use nvkit_tests::program;
use nvkit_tests::traced::{Run, nvkit};

const ROUNDS: usize = 50;
const TURN: usize = 6;
/// The steps that `steps.py` takes before the first turn.
const WARM_UP: usize = 21;
const CPU: &str = "2";
const OTHER_CPUS: &str = "4-1023";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Tool {
    Bare,
    Floor,
    Nvkit,
    OtherNvkit,
    TorchProfiler,
    NsightSystems,
}

use Tool::*;

/// With the processes of each. The close contest has the most.
fn tools() -> impl Iterator<Item = (Tool, usize)> {
    let all = [
        (Bare, 4),
        (Floor, 8),
        (Nvkit, 8),
        (OtherNvkit, 8),
        (TorchProfiler, 2),
        (NsightSystems, 2),
    ];
    all.into_iter()
        .filter(|it| it.0 != OtherNvkit || other_nvkit().is_some())
}

fn other_nvkit() -> Option<PathBuf> {
    let path = env::args_os().skip(1).find(|it| it != "--bench")?;
    Some(fs::canonicalize(path).expect("the argument is the path of an nvkit"))
}

struct Worker {
    tool: Tool,
    run: Run,
    /// The tool's process, or Python's.
    child: Child,
    listener: UnixListener,
    /// With Python's process id.
    link: Option<(BufReader<UnixStream>, u32)>,
    /// The seconds of each step that was timed.
    steps: Vec<f64>,
    taken: usize,
}

fn main() {
    let floor = program::build(
        "floor.c",
        include_str!("../workloads/floor.c"),
        "-shared -Xcompiler=-fPIC -O2 -lcupti",
    );
    let copies = |index| tools().filter(move |it| index < it.1);
    let all = (0..8).flat_map(copies).map(|(tool, _)| tool);
    let mut workers = Vec::from_iter(all.map(|tool| Worker::start(tool, &floor)));
    workers.iter_mut().for_each(Worker::await_connection);
    for round in 0..ROUNDS {
        // Each has other neighbours from round to round, since 7, 11 and 13 divide neither 24 nor
        // 32.
        let (count, stride) = (workers.len(), [1, 7, 11, 13][round % 4]);
        (0..count).for_each(|turn| workers[(round + turn * stride) % count].take_steps(TURN));
    }

    compare(&workers);

    let mut first = |tool| workers.remove(workers.iter().position(|it| it.tool == tool).unwrap());
    println!(
        "{:15} {:>6} {:>18} {:>16} {:>10}",
        "", "steps", "last step to exit", "exit to the file", "kB a step"
    );
    tools().for_each(|(tool, _)| first(tool).finish());
    let mut long = first(Nvkit);
    let before = long.memory();
    long.take_steps(9 * ROUNDS * TURN);
    let after = long.memory();
    long.finish();
    println!("over that run, the program's RSS went from {before:.1} to {after:.1} MiB");
    thread::scope(|scope| {
        workers
            .into_iter()
            .for_each(|it| _ = scope.spawn(|| drop(it)))
    });
}

/// Prints what each tool adds to the median step, with the standard error among its processes.
fn compare(workers: &[Worker]) {
    let own = |tool| workers.iter().filter(move |it| it.tool == tool);
    let steps = |tool| Vec::from_iter(own(tool).flat_map(|it| it.steps.clone()));
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let bare = median(steps(Bare));
    let added = |steps| 100.0 * (median(steps) / bare - 1.0);
    println!(
        "{:15} {:>7} {:>7} {:>6} {:>8} {:>9}",
        "", "ms", "added", "error", "by means", "RSS, MiB"
    );
    for (tool, count) in tools() {
        let each = Vec::from_iter(own(tool).map(|it| added(it.steps.clone())));
        let squares = Vec::from_iter(each.iter().map(|it| (it - mean(&each)).powi(2)));
        println!(
            "{:15} {:7.3} {:6.1}% {:6.1} {:7.1}% {:9.1}",
            format!("{tool:?}"),
            1e3 * median(steps(tool)),
            added(steps(tool)),
            (mean(&squares) / (count - 1) as f64).sqrt(),
            100.0 * (mean(&steps(tool)) / mean(&steps(Bare)) - 1.0),
            median(own(tool).map(Worker::memory).collect()),
        );
    }
}

impl Worker {
    fn start(tool: Tool, floor: &Path) -> Self {
        let run = Run::default();
        run.put("frameworks.py", include_str!("../workloads/frameworks.py"));
        run.put("steps.py", include_str!("../workloads/steps.py"));
        fs::create_dir(run.path("out")).unwrap();
        let listener = UnixListener::bind(run.path("socket")).unwrap();

        // One layout of memory and one order of hashes make the processes more alike.
        let mut command = Command::new("setarch");
        command
            .args(["-R", "taskset", "-c", OTHER_CPUS])
            .env("PYTHONHASHSEED", "0")
            .env("OMP_NUM_THREADS", "1");
        match tool {
            Bare | TorchProfiler => &mut command,
            Floor => command.env("CUDA_INJECTION64_PATH", floor),
            Nvkit => command
                .arg(nvkit().get_program())
                .args(["trace", "-o", "out/run.pftrace"]),
            OtherNvkit => command
                .args(other_nvkit())
                .args(["trace", "-o", "out/run.pftrace"]),
            NsightSystems => command
                .arg(nsys())
                .args("profile -t cuda --sample=none --cpuctxsw=none -o out/run".split(' ')),
        };
        command
            .args(["python3", "steps.py", "socket", CPU])
            .args((tool == TorchProfiler).then_some("profile"));
        let log = fs::File::create(run.path("log")).unwrap();
        command
            .current_dir(run.path(""))
            .process_group(0)
            .stdin(Stdio::null());
        let child = command
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        Self {
            tool,
            run,
            child,
            listener,
            link: None,
            steps: Vec::new(),
            taken: 0,
        }
    }

    fn await_connection(&mut self) {
        self.listener.set_nonblocking(true).unwrap();
        let mut link = loop {
            if let Ok((link, _)) = self.listener.accept() {
                break BufReader::new(link);
            }
            let log = || fs::read_to_string(self.run.path("log")).unwrap();
            assert!(
                self.child.try_wait().unwrap().is_none(),
                "{:?}: {}",
                self.tool,
                log()
            );
            thread::sleep(Duration::from_millis(20));
        };
        let pid = line(&mut link).trim().parse().unwrap();
        self.link = Some((link, pid));
        self.signal(libc::SIGSTOP);
    }

    fn signal(&self, signal: i32) {
        // Nsight Systems has processes outside the group, which must not find it stopped.
        if self.tool != NsightSystems {
            // SAFETY: it takes integers, and the group is our child's.
            unsafe { libc::killpg(self.child.id().cast_signed(), signal) };
        }
    }

    fn take_steps(&mut self, count: usize) {
        self.signal(libc::SIGCONT);
        self.taken += count;
        let (link, _) = self.link.as_mut().unwrap();
        writeln!(link.get_mut(), "{count}").unwrap();
        // The first one finds the caches cold.
        let times = line(link);
        self.steps.extend(
            times
                .split_whitespace()
                .skip(1)
                .map(|it| it.parse::<f64>().unwrap()),
        );
        self.signal(libc::SIGSTOP);
    }

    fn memory(&self) -> f64 {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.link.as_ref().unwrap().1)).unwrap();
        let (_, rest) = status.split_once("VmRSS:").unwrap();
        rest.split_whitespace()
            .next()
            .unwrap()
            .parse::<f64>()
            .unwrap()
            / 1024.0
    }

    fn finish(mut self) {
        let steps = self.taken;
        self.signal(libc::SIGCONT);
        let ((link, pid), start) = (self.link.take().unwrap(), Instant::now());
        // SAFETY: the first call takes integers, and the second is given one entry.
        unsafe {
            let fd = libc::syscall(libc::SYS_pidfd_open, pid, 0) as i32;
            assert!(fd >= 0, "this needs Linux 5.3");
            drop(link);
            assert_eq!(
                libc::poll(
                    &mut libc::pollfd {
                        fd,
                        events: libc::POLLIN,
                        revents: 0
                    },
                    1,
                    -1
                ),
                1
            );
        }
        let exit = start.elapsed();
        self.child.wait().unwrap();
        let end = start.elapsed();
        let bytes: u64 = fs::read_dir(self.run.path("out"))
            .unwrap()
            .map(|it| it.unwrap().metadata().unwrap().len())
            .sum();
        let traced = if self.tool == TorchProfiler {
            steps + 1
        } else {
            steps + WARM_UP
        };
        println!(
            "{:15} {steps:6} {:16.2} s {:14.3} s {:10.1}",
            format!("{:?}", self.tool),
            exit.as_secs_f64(),
            (end - exit).as_secs_f64(),
            bytes as f64 / 1e3 / traced as f64
        );
        let log = fs::read_to_string(self.run.path("log")).unwrap();
        assert!(
            self.tool != Nvkit || log.ends_with("Records lost: none\n"),
            "{log}"
        );
        assert!(self.tool != Floor || log.ends_with("records\n"), "{log}");
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            // It ends by itself, and so its tool tidies up.
            self.link = None;
            self.signal(if self.tool == TorchProfiler {
                libc::SIGKILL
            } else {
                libc::SIGCONT
            });
            let _ = self.child.wait();
        }
    }
}

fn line(link: &mut BufReader<UnixStream>) -> String {
    link.lines().next().expect("the worker has ended").unwrap()
}

/// The one on `PATH`, or else the one inside Nsight Compute.
fn nsys() -> PathBuf {
    let on_path = Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap()));
    let releases = fs::read_dir("/opt/nvidia/nsight-compute")
        .into_iter()
        .flatten()
        .flatten();
    let folders = on_path
        .into_iter()
        .chain(releases.map(|it| it.path().join("host/target-linux-x64")));
    folders
        .map(|folder| folder.join("nsys"))
        .find(|path| path.exists())
        .expect("this needs nsys")
}
