//! The tables of kernels, transfers, calls and ranges.

use nvkit_trace::Summary;
use nvkit_trace::summary::Total;
use nvkit_trace::text::{bytes, merge_counted, percent, short_kernel_names, time};

use super::counters;
use crate::render::terminal::Column::{Number, Text};
use crate::render::terminal::{NAME_WIDTH, more, table};

pub(super) fn tables(summary: &Summary, top: usize) -> Vec<String> {
    let mean = |total: &Total| time(total.time_ns / total.count.max(1));
    let all = summary
        .kernels
        .iter()
        .map(|it| it.time_ns as f64)
        .sum::<f64>();
    let rate = |total: &Total| {
        let rate = total
            .bandwidth()
            .map(|rate| format!(" at {}/s", bytes(rate)));
        bytes(total.bytes.unwrap_or(0) as f64) + &rate.unwrap_or_default()
    };
    let mut kernels = summary.kernels.clone();
    let names = short_kernel_names(kernels.iter().take(top).map(|it| &*it.name));
    kernels
        .iter_mut()
        .zip(names)
        .for_each(|(kernel, name)| kernel.name = name);
    let [ranges, cut_ranges] = [&summary.ranges, &summary.cut_ranges].map(|it| merge_counted(it));
    let cut = "NVTX range that a window's edge cuts";
    let has_counters = summary.traces.iter().any(|it| !it.counters.is_empty());
    let tables = [
        totals(&kernels, top, ["GPU time", "Share", "Kernel"], &|it| {
            percent(it.time_ns as f64, all)
        }),
        (has_counters && !kernels.is_empty()).then(|| counters::of_kernels(&kernels, top)),
        totals(
            &summary.copies,
            top,
            ["GPU time", "Bytes and rate", "Transfer"],
            &rate,
        ),
        totals(&summary.calls, top, ["Host time", "Mean", "Call"], &mean),
        totals(&ranges, top, ["GPU time", "Mean", "NVTX range"], &mean),
        totals(&cut_ranges, top, ["GPU time", "", cut], &|_| String::new()),
    ];
    tables.into_iter().flatten().collect()
}

/// A table of time, count, a `figure` and the name.
fn totals(
    totals: &[Total],
    top: usize,
    [first, third, fourth]: [&str; 3],
    figure: &dyn Fn(&Total) -> String,
) -> Option<String> {
    let row = |it: &Total| {
        [
            time(it.time_ns),
            it.count.to_string(),
            figure(it),
            it.name.clone(),
        ]
    };
    let columns = [
        (first, Number),
        ("Count", Number),
        (third, Number),
        (fourth, Text(NAME_WIDTH)),
    ];
    let rows = Vec::from_iter(totals.iter().take(top).map(row));
    (!totals.is_empty()).then(|| table(columns, &rows) + &more(totals.len(), top))
}
