//! Comparing timings on a machine whose speed drifts.

use std::sync::Barrier;
use std::thread;
use std::time::Instant;

/// Runs each contender once a round, in an order that rotates, and returns the median of each.
pub fn interleave<const N: usize>(
    rounds: usize,
    contenders: [&mut dyn FnMut() -> f64; N],
) -> [f64; N] {
    let mut times = [const { Vec::new() }; N];
    for round in 0..rounds {
        for turn in (0..N).map(|offset| (round + offset) % N) {
            times[turn].push(contenders[turn]());
        }
    }
    times.map(median)
}

/// The nanoseconds that one `call` takes, over `calls` of them.
#[inline(never)]
pub fn time(calls: u32, mut call: impl FnMut()) -> f64 {
    let start = Instant::now();
    for _ in 0..calls {
        call();
    }
    start.elapsed().as_nanos() as f64 / f64::from(calls)
}

/// Runs `measure` on `threads` pinned threads at once, and returns the median of their results.
pub fn on_threads(threads: usize, measure: impl Fn(&Barrier) -> f64 + Sync) -> f64 {
    let (start, measure) = (&Barrier::new(threads), &measure);
    thread::scope(|scope| {
        let spawn = |index| {
            scope.spawn(move || {
                pin(index);
                measure(start)
            })
        };
        let workers: Vec<_> = (0..threads).map(spawn).collect();
        median(
            workers
                .into_iter()
                .map(|worker| worker.join().unwrap())
                .collect(),
        )
    })
}

/// Keeps this thread on one CPU. Indices take every second CPU while those last, because
/// neighbours are often two threads of one core.
pub fn pin(index: usize) {
    let cpus = core_affinity::get_core_ids().expect("the CPUs can be listed");
    let order = cpus.iter().step_by(2).chain(cpus.iter().skip(1).step_by(2));
    let cpu = *order.cycle().nth(index).expect("there is a CPU");
    assert!(core_affinity::set_for_current(cpu), "cannot pin to {cpu:?}");
}

/// The middle one of some values.
pub fn median(values: Vec<f64>) -> f64 {
    quantile(values, 0.5)
}

/// The one that `share` of some values are below.
pub fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() as f64 * share) as usize]
}

/// The places of `count` contenders, which must be a prime number, for each of `rounds`. Each has
/// other neighbours from round to round.
pub fn turns(count: usize, rounds: usize) -> impl Iterator<Item = usize> {
    let strides = (1..count).cycle().take(rounds).enumerate();
    strides.flat_map(move |(round, stride)| (0..count).map(move |it| (round + it * stride) % count))
}
