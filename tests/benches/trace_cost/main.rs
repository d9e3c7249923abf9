//! What nvkit costs a launch-bound PyTorch loop and a storm of launches, beside its peers.
//!
//! Most tools cannot be switched within a process, and processes differ. So several of each are
//! alive at once, and take turns on one CPU. The others are stopped meanwhile, tools too.
//!
//! The argument `storm` or `pytorch` chooses one part. With the path of another `nvkit`, that takes
//! part too.

mod storm;
mod table;
mod tool;
mod windows;
mod worker;

use std::{env, thread};

use nvkit_tests::bench::{median, turns};

use crate::table::Times;
use crate::tool::Tool::{self, *};
use crate::tool::other_nvkit;
use crate::worker::Worker;

const ROUNDS: usize = 60;
const TURN: usize = 4;

/// These also take turns with NVTX ranges.
const WITH_RANGES: [Tool; 3] = [Bare, Standby, AfterCapture];

/// With the processes of each. The close contests have the most, and either sum is a prime.
fn tools() -> impl Iterator<Item = (Tool, usize)> {
    let all = [
        (Bare, 5),
        (Standby, 4),
        (AfterCapture, 4),
        (StayAttached, 2),
        (InWindow, 4),
        (WholeTrace, 5),
        (WithoutStacks, 5),
        (OtherNvkit, 6),
        (Floor, 2),
        (TorchProfiler, 2),
        (TorchWithStack, 2),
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
    for place in turns(workers.len(), ROUNDS) {
        let worker = &mut workers[place];
        worker.take_turn(TURN, false);
        if WITH_RANGES.contains(&worker.tool) {
            worker.take_turn(TURN, true);
        }
    }
    compare(&workers);
    windows::run(workers.iter_mut().filter(|it| it.tool == Standby));

    let mut first = |tool| workers.remove(workers.iter().position(|it| it.tool == tool).unwrap());
    println!(
        "\n{:15} {:>6} {:>18} {:>16} {:>10}",
        "", "steps", "last step to exit", "exit to the file", "kB a step"
    );
    for tool in [
        Bare,
        WholeTrace,
        WithoutStacks,
        TorchProfiler,
        NsightSystems,
    ] {
        first(tool).finish();
    }
    let mut long = first(WholeTrace);
    let before = long.memory();
    long.take_turn(3 * ROUNDS * TURN, false);
    let after = long.memory();
    long.finish();
    println!("over that run, the program's RSS went from {before:.1} to {after:.1} MiB");
    thread::scope(|scope| {
        workers
            .into_iter()
            .for_each(|it| _ = scope.spawn(|| drop(it)))
    });
}

fn compare(workers: &[Worker]) {
    for (title, of) in [("a step, µs", 0), ("with NVTX", 1)] {
        let times = workers.iter().map(|it| Times {
            tool: it.tool,
            values: &it.steps[of],
        });
        table::print(title, tools().map(|it| it.0), &Vec::from_iter(times));
    }
    println!("\nRSS, MiB");
    for (tool, _) in tools() {
        let own = workers.iter().filter(|it| it.tool == tool);
        let memory = median(own.map(Worker::memory).collect());
        println!("{:15} {memory:9.1}", format!("{tool:?}"));
    }
}
