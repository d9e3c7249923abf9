//! The worst case: empty kernels back to back, and empty NVTX ranges.

use nvkit_tests::bench::median;
use nvkit_tests::job::Job;
use nvkit_tests::program::service;
use nvkit_tests::traced::Run;

use crate::tool::CPU;
use crate::tool::Tool::{self, *};

const TOOLS: [Tool; 7] = [
    Bare,
    Standby,
    AfterCapture,
    StayAttached,
    InWindow,
    WholeTrace,
    NsightSystems,
];
const COPIES: usize = 2;
const ROUNDS: usize = 5;

struct Program {
    tool: Tool,
    job: Job,
    capture: Option<Job>,
    /// The nanoseconds of a launch and of a range, in each turn.
    times: Vec<[f64; 2]>,
    run: Run,
}

pub(crate) fn run() {
    let mut programs = Vec::from_iter(TOOLS.repeat(COPIES).into_iter().map(|tool| {
        let run = Run::default();
        Program {
            tool,
            job: Job::spawn(tool.command(&run).arg(service())),
            capture: None,
            times: Vec::new(),
            run,
        }
    }));
    for Program {
        tool,
        job,
        capture,
        run,
        ..
    } in &mut programs
    {
        job.take(&format!("pin {CPU}, time_launches 5000"));
        *capture = tool.prepare(run, job.pid(), || _ = job.take("time_launches 5000"));
    }
    for _ in 0..ROUNDS {
        for Program { job, times, .. } in &mut programs {
            // The pause is for a tool to finish with the last records.
            let steps = ["time_launches 50000", "time_ranges 10000, sleep 50"];
            times.push(steps.map(|steps| job.take(steps).parse().unwrap()));
        }
        programs.rotate_left(5);
    }

    let time = |tool, of: usize| {
        let own = programs.iter().filter(|it| it.tool == tool);
        median(own.flat_map(|it| &it.times).map(|it| it[of]).collect())
    };
    println!(
        "{:15} {:>12} {:>7} {:>12}",
        "", "launch, ns", "added", "range, ns"
    );
    for tool in TOOLS {
        let added = 100.0 * (time(tool, 0) / time(Bare, 0) - 1.0);
        let name = format!("{tool:?}");
        println!(
            "{name:15} {:12.0} {added:6.1}% {:12.0}",
            time(tool, 0),
            time(tool, 1)
        );
    }
    for Program {
        tool,
        job,
        capture,
        run: _folder,
        ..
    } in programs
    {
        let output = job.finish();
        let said = capture.map_or_else(|| String::from_utf8(output.stderr).unwrap(), Job::succeed);
        assert!(
            !matches!(tool, InWindow | WholeTrace) || said.ends_with("lost: none\n"),
            "{said}"
        );
    }
}
