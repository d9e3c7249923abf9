//! What nvkit costs a launch-bound PyTorch loop and a storm of launches, beside its peers.
//!
//! Most tools cannot be switched within a process, and processes differ. So several of each are
//! alive at once, and take turns on one CPU. The others are stopped meanwhile, tools too.
//!
//! The argument `storm` or `pytorch` chooses one part. With the path of another `nvkit`, that takes
//! part too.

mod storm;
mod tool;
mod windows;
mod worker;

use std::{env, thread};

use nvkit_tests::bench::median;

use crate::tool::Tool::{self, *};
use crate::tool::other_nvkit;
use crate::worker::Worker;

const ROUNDS: usize = 15;
const TURN: usize = 6;

/// These also take turns with NVTX ranges.
const WITH_RANGES: [Tool; 3] = [Bare, Standby, AfterCapture];

/// With the processes of each. The close contests have the most, and either sum is a prime.
fn tools() -> impl Iterator<Item = (Tool, usize)> {
    let all = [
        (Bare, 5),
        (Standby, 5),
        (AfterCapture, 4),
        (StayAttached, 2),
        (InWindow, 5),
        (WholeTrace, 4),
        (OtherNvkit, 6),
        (Floor, 2),
        (TorchProfiler, 2),
        (NsightSystems, 2),
    ];
    (all.into_iter()).filter(|it| it.0 != OtherNvkit || other_nvkit().is_some())
}

fn main() {
    let has = |word| env::args().any(|it| it == word);
    if !has("pytorch") {
        storm::run();
    }
    if !has("storm") {
        run_pytorch();
    }
}

fn run_pytorch() {
    let copies = |index| tools().filter(move |it| index < it.1);
    let mut workers = Vec::from_iter((0..6).flat_map(copies).map(|it| Worker::start(it.0)));
    workers.iter_mut().for_each(Worker::await_connection);
    for round in 0..ROUNDS {
        // Each has other neighbours from round to round.
        for place in (0..workers.len()).map(|turn| turn * (round + 1)) {
            let count = workers.len();
            let worker = &mut workers[place % count];
            worker.take_turn(TURN, false);
            if WITH_RANGES.contains(&worker.tool) {
                worker.take_turn(TURN, true);
            }
        }
    }
    compare(&workers, false);
    compare(&workers, true);
    windows::run(workers.iter_mut().filter(|it| it.tool == Standby));

    let mut first = |tool| workers.remove(workers.iter().position(|it| it.tool == tool).unwrap());
    println!(
        "\n{:15} {:>6} {:>18} {:>16} {:>10}",
        "", "steps", "last step to exit", "exit to the file", "kB a step"
    );
    for tool in [Bare, WholeTrace, TorchProfiler, NsightSystems] {
        first(tool).finish();
    }
    let mut long = first(WholeTrace);
    let before = long.memory();
    long.take_turn(9 * ROUNDS * TURN, false);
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
fn compare(workers: &[Worker], has_ranges: bool) {
    let own = |tool| workers.iter().filter(move |it| it.tool == tool);
    let of = |worker: &Worker| worker.steps[usize::from(has_ranges)].clone();
    let steps = |tool| Vec::from_iter(own(tool).flat_map(of));
    let bare = median(steps(Bare));
    let added = |steps| 100.0 * (median(steps) / bare - 1.0);
    let title = if has_ranges { "with NVTX" } else { "" };
    println!(
        "\n{title:15} {:>7} {:>7} {:>6} {:>8} {:>9}",
        "ms", "added", "error", "by means", "RSS, MiB"
    );
    for (tool, count) in tools().filter(|it| !steps(it.0).is_empty()) {
        let each = Vec::from_iter(own(tool).map(|it| added(of(it))));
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

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}
