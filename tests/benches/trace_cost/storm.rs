//! The worst case: empty kernels back to back, and empty NVTX ranges.

use nvkit_tests::bench::{median, turns};
use nvkit_tests::job::Job;
use nvkit_tests::program::service;
use nvkit_tests::traced::Run;

use crate::table::{self, Times};
use crate::tool::CPU;
use crate::tool::Tool::{self, *};

/// With the processes of each. The close contests have the most, and the sum is a prime.
const TOOLS: [(Tool, usize); 7] = [
    (Bare, 3),
    (Standby, 3),
    (AfterCapture, 3),
    (StayAttached, 2),
    (InWindow, 4),
    (WholeTrace, 4),
    (NsightSystems, 4),
];
const ROUNDS: usize = 22;

struct Program {
    tool: Tool,
    job: Job,
    capture: Option<Job>,
    /// The nanoseconds of a launch and of a range, in each turn.
    times: [Vec<f64>; 2],
    run: Run,
}

pub(crate) fn run() {
    let copies = TOOLS
        .into_iter()
        .flat_map(|(tool, count)| vec![tool; count]);
    let mut programs = Vec::from_iter(copies.map(|tool| {
        let run = Run::default();
        Program {
            tool,
            job: Job::spawn(tool.command(&run).arg(service())),
            capture: None,
            times: Default::default(),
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
    for place in turns(programs.len(), ROUNDS) {
        let Program { job, times, .. } = &mut programs[place];
        // The pause is for a tool to finish with the last records.
        let steps = ["time_launches 20000", "time_ranges 5000, sleep 20"];
        for (times, steps) in times.iter_mut().zip(steps) {
            times.push(job.take(steps).parse().unwrap());
        }
    }

    let launches = programs.iter().map(|it| Times {
        tool: it.tool,
        values: &it.times[0],
    });
    let tools = || TOOLS.into_iter().map(|it| it.0);
    table::print("a launch, ns", tools(), &Vec::from_iter(launches));
    println!("\na range, ns");
    for tool in tools() {
        let own = programs.iter().filter(|it| it.tool == tool);
        let time = median(own.flat_map(|it| &it.times[1]).copied().collect());
        println!("{:15} {time:9.0}", format!("{tool:?}"));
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
