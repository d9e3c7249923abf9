//! The windows of `--every`, with a row for each, so that the time when a job slowed stands out.

use std::collections::BTreeMap;

use chrono::{DateTime, Local};
use nvkit_trace::summary::{Gpu, Process, Trace};
use nvkit_trace::text::{percent, time};

use crate::render::terminal::Column::{Number, Text};
use crate::render::terminal::{self, escape, escape_lines};

pub(super) fn are_of_one_run(earlier: &Trace, later: &Trace) -> bool {
    let is_later = earlier.window.zip(later.window).is_some_and(|(a, b)| a < b);
    is_later && (&earlier.file, &earlier.host) == (&later.file, &later.host)
}

/// Each problem and note stands once, with the first window that has it.
pub(super) fn heading(windows: &[Trace]) -> String {
    let Trace { file, host, .. } = &windows[0];
    let mut lines = vec![escape(&format!(
        "{file}: {} windows on {host}",
        windows.len()
    ))];
    let mut remarks = BTreeMap::<_, Vec<u32>>::new();
    for window in windows {
        let truncated = window
            .is_truncated
            .then_some(("Problem", "the file is truncated"));
        let problems = window.problems.iter().map(|text| ("Problem", &**text));
        let notes = window.notes.iter().map(|text| ("Note", &**text));
        for remark in problems.chain(truncated).chain(notes) {
            remarks.entry(remark).or_default().extend(window.window);
        }
    }
    let mut remarks = Vec::from_iter(remarks);
    remarks.sort_by_key(|(_, numbers)| numbers.first().copied());
    for ((kind, text), numbers) in remarks {
        let place = match &numbers[..] {
            [] => String::new(),
            [only] => format!(" in window {only}"),
            [first, rest @ ..] => format!(" in window {first} and {} more", rest.len()),
        };
        lines.push(format!("{kind}{place}: {}", escape_lines(text)));
    }
    lines.join("\n") + "\n"
}

/// Each once, with its kernels of all the windows.
pub(super) fn processes(windows: &[Trace]) -> Vec<Process> {
    let mut all = BTreeMap::<_, Process>::new();
    for process in windows.iter().flat_map(|window| &window.processes) {
        let add = |sum: &mut Process| {
            sum.kernels = sum.kernels.saturating_add(process.kernels);
            sum.is_cut_off |= process.is_cut_off;
        };
        all.entry((process.pid, &process.name))
            .and_modify(add)
            .or_insert_with(|| process.clone());
    }
    all.into_values().collect()
}

pub(super) fn table(windows: &[Trace]) -> String {
    let columns = [
        ("Window", Number),
        ("Start", Text(19)),
        ("Length", Number),
        ("Kernels/s", Number),
        ("Busy", Number),
        ("Step", Number),
        ("Power", Number),
        ("Throttled", Number),
    ];
    terminal::table(columns, &Vec::from_iter(windows.iter().map(row)))
}

/// With several GPUs it has the mean share, the total power, and the longest step and throttling.
fn row(window: &Trace) -> [String; 8] {
    let seconds = |nanoseconds: u64| nanoseconds as f64 / 1e9;
    let sum = |of: fn(&Gpu) -> u64| window.gpus.iter().map(|gpu| of(gpu) as f64).sum::<f64>();
    let kernels = window
        .processes
        .iter()
        .map(|it| it.kernels as f64)
        .sum::<f64>();
    let watts = |gpu: &Gpu| {
        let measured = gpu
            .partial_readings
            .as_ref()
            .map_or(window.duration_ns, |it| it.energy_ns);
        Some(gpu.energy_joules? / seconds(measured))
    };
    // The instances of one board each have the whole board's.
    let boards = BTreeMap::from_iter(window.gpus.iter().map(|gpu| (gpu.index, watts(gpu))));
    let power = boards
        .into_values()
        .sum::<Option<f64>>()
        .filter(|it| *it > 0.0);
    let shown = |value: Option<f64>, unit| {
        (value.filter(|it| it.is_finite())).map_or("-".into(), |it| format!("{it:.0}{unit}"))
    };
    let step = window
        .gpus
        .iter()
        .filter_map(|gpu| gpu.steady.step_ns)
        .max();
    let start = DateTime::from_timestamp_nanos(window.start_ns.cast_signed()).with_timezone(&Local);
    [
        window.window.unwrap_or(0).to_string(),
        start.format("%F %T").to_string(),
        time(window.duration_ns),
        shown(Some(kernels / seconds(window.duration_ns)), ""),
        percent(sum(|gpu| gpu.busy_ns), sum(|gpu| gpu.span_ns)),
        step.map_or("-".into(), time),
        shown(power, " W"),
        match window.gpus.iter().filter_map(|gpu| gpu.throttled_ns).max() {
            None => "-".into(),
            Some(0) => "never".into(),
            Some(throttled) => time(throttled),
        },
    ]
}
