//! What `nvkit report` costs. It needs no GPU.
//!
//! Its arguments are other builds of nvkit, which then read the same simulated traces. If
//! `NVKIT_BENCH_PROFILE` names a file of torch.profiler's that is alone in its folder, that is also
//! read by HolisticTraceAnalysis, which `PYTHON` must have.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use nvkit_sim::{CuptiSim, NvmlSim};
use nvkit_tests::bench::{median, pin};
use nvkit_tests::traced::{Run, count, nvkit};
use nvkit_trace::{Options, Recorder};

const ROUNDS: usize = 5;

/// The analyses that come nearest to a report.
const HTA: &str = "
import sys
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_dir=sys.argv[1])
analysis.get_temporal_breakdown(visualize=False)
analysis.get_idle_time_breakdown(visualize=False)
analysis.get_gpu_kernel_breakdown(visualize=False)
";

fn main() {
    let arguments = Vec::from_iter(env::args().skip(1).filter(|it| it != "--bench"));
    if let [word, file, launches] = &arguments[..]
        && word == "--record"
    {
        return record(file, launches.parse().unwrap());
    }

    let run = Run::default();
    let files = [1, 5, 20].map(|millions| {
        // In a process of its own, since a child's peak of memory starts at its parent's.
        let (file, mut recorder) = (
            run.path(&millions.to_string()),
            Command::new(env::current_exe().unwrap()),
        );
        recorder
            .arg("--record")
            .arg(&file)
            .arg(format!("{millions}000000"));
        assert!(recorder.status().unwrap().success());
        (millions, file)
    });
    pin(0);
    for (millions, file) in files {
        let builds = [nvkit()]
            .into_iter()
            .chain(arguments.iter().map(Command::new));
        compare(
            &format!("{millions} million launches"),
            builds.map(|it| report(it, &file)).collect(),
        );
    }
    if let Some(file) = env::var_os("NVKIT_BENCH_PROFILE").map(PathBuf::from) {
        let mut hta = Command::new(env::var_os("PYTHON").unwrap_or("python3".into()));
        hta.args(["-c", HTA]).arg(file.parent().unwrap());
        let megabytes = file.metadata().unwrap().len() / 1_000_000;
        compare(
            &format!("{megabytes} MB from torch.profiler"),
            vec![report(nvkit(), &file), hta],
        );
    }
}

fn report(mut nvkit: Command, file: &Path) -> Command {
    nvkit.arg("report").arg(file);
    nvkit
}

/// Steps of 500 launches, at about the pace of a real storm of them.
fn record(file: &str, launches: u32) {
    let (cupti, nvml) = (CuptiSim::new().unwrap(), NvmlSim::new().unwrap());
    let recorder = Recorder::create(file, &Options::new().nvml(nvml.init().unwrap())).unwrap();
    let (end, summary) = recorder.watch(&cupti.load(), || {
        let start = Instant::now();
        for number in 0..launches {
            let is_first = number % 500 == 0;
            if is_first {
                thread::sleep((number * Duration::from_micros(4)).saturating_sub(start.elapsed()));
            }
            cupti.launch(
                if is_first { c"first" } else { c"other" },
                Some(Duration::from_nanos(200)),
            );
        }
        Instant::now()
    });
    println!(
        "{launches} launches: the summary came {:.3} s after the last",
        end.elapsed().as_secs_f64()
    );
    assert_eq!(count(&summary.kernels), u64::from(launches));
}

/// The commands take turns.
fn compare(title: &str, mut commands: Vec<Command>) {
    let mut samples = vec![(Vec::new(), Vec::new()); commands.len()];
    for _ in 0..ROUNDS {
        for (command, (times, peaks)) in commands.iter_mut().zip(&mut samples) {
            let (seconds, mebibytes) = measure(command);
            times.push(seconds);
            peaks.push(mebibytes);
        }
    }
    println!("{title}");
    for (command, (times, peaks)) in commands.iter().zip(samples) {
        let name = command.get_program().display();
        println!(
            "  {:8.3} s {:6.0} MiB  {name}",
            median(times),
            median(peaks)
        );
    }
}

/// Its seconds, and the peak of its memory in MiB.
#[expect(clippy::zombie_processes, reason = "`wait4` waits for it")]
fn measure(command: &mut Command) -> (f64, f64) {
    let start = Instant::now();
    let mut child = command
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut errors, mut status) = (String::new(), 0);
    child
        .stderr
        .take()
        .unwrap()
        .read_to_string(&mut errors)
        .unwrap();
    // SAFETY: zeros are a valid `rusage`, and the call writes only to its two pointers.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::wait4(child.id().cast_signed(), &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0, "{errors}");
    (
        start.elapsed().as_secs_f64(),
        usage.ru_maxrss as f64 / 1024.0,
    )
}
