//! What one window of a second costs a loop that is running, from the command to its end.

use std::fs;

use nvkit_core::time::now;
use nvkit_tests::bench::median;
use nvkit_trace::{Event, Events};

use crate::tool::capture;
use crate::worker::Worker;

/// In seconds.
struct Cost {
    to_first_record: f64,
    /// Beyond the usual step, as the next two are.
    longest_step: f64,
    longest_without_window: f64,
    all_steps: f64,
}

/// The workers must stand by, and never have been captured.
pub(crate) fn run<'a>(workers: impl Iterator<Item = &'a mut Worker>) {
    let costs = Vec::from_iter(workers.map(|worker| [(); 2].map(|()| measure(worker))));
    println!(
        "\n{:40} {:>20} {:>20}",
        "ms, median and most", "first window", "second"
    );
    let row = |title: &str, of: fn(&Cost) -> f64| {
        print!("{title:40}");
        for window in 0..2 {
            let values = Vec::from_iter(costs.iter().map(|it| 1e3 * of(&it[window])));
            let most = values.iter().copied().fold(f64::MIN, f64::max);
            print!(" {:13.0} {most:6.0}", median(values));
        }
        println!();
    };
    row("from the command to the first record", |it| {
        it.to_first_record
    });
    row("added to the longest step", |it| it.longest_step);
    row("the same with no window", |it| it.longest_without_window);
    row("added to all steps", |it| it.all_steps);
}

fn measure(worker: &mut Worker) -> Cost {
    let mut plain = worker.take_steps(30, false, |_| {});
    // Enough for the command's whole life.
    let (count, mut asked, mut ended) = ((2.2 / median(plain.clone())) as usize, 0, 0);
    let _ = fs::remove_file(worker.run.file());
    let steps = worker.take_steps(count, false, |worker| {
        asked = now();
        let said = capture(&worker.run, worker.pid(), "--duration 1").succeed();
        assert!(!said.contains("stays attached"), "{said}");
        ended = now();
    });
    assert!((ended - asked) as f64 / 1e9 < steps.iter().sum());
    plain.extend(worker.take_steps(30, false, |_| {}));

    let starts = Events::open(worker.run.file())
        .unwrap()
        .filter_map(|it| match it.unwrap() {
            Event::Work(work) => Some(work.span.start),
            _ => None,
        });
    let usual = median(plain.clone());
    let longest = |steps: &[f64]| steps.iter().copied().fold(0.0, f64::max) - usual;
    Cost {
        to_first_record: (starts.min().unwrap() - asked) as f64 / 1e9,
        longest_step: longest(&steps),
        longest_without_window: longest(&plain),
        all_steps: steps.iter().map(|step| step - usual).sum(),
    }
}
