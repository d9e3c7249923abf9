//! The text of a trace's summary.

mod counters;
mod gpus;
mod lines;
mod totals;
mod verdict;
mod windows;

use std::collections::BTreeSet;

use nvkit_trace::Summary;
use nvkit_trace::event::Source;
use nvkit_trace::summary::{Lost, Process, Trace};
use nvkit_trace::text::time;

use super::terminal::Column::{Number, Text};
use super::terminal::{escape, escape_lines, more, table};

/// The rows that a table of totals has by default.
pub(crate) const TOP: usize = 10;

pub(crate) fn text(summary: &Summary, top: usize) -> String {
    let runs = summary.traces.chunk_by(windows::are_of_one_run);
    // A label says that what follows is simulated, so it comes before the verdict.
    let labels = BTreeSet::from_iter(summary.traces.iter().filter_map(|it| it.label.as_deref()));
    let mut parts = Vec::from_iter(labels.into_iter().map(|it| escape_lines(it) + "\n"));
    parts.extend(verdict::parts(summary));
    parts.extend(runs.flat_map(|run| match run {
        [one] => trace(one, summary.lost.untimed > 0),
        several => windows_of_run(several),
    }));
    parts.extend(lines::tables(&summary.lines, top));
    parts.extend(totals::tables(summary, top));
    if summary.traces.iter().any(|trace| !trace.gpus.is_empty()) || summary.lost.total() > 0 {
        parts.push(lost(summary.lost, summary.traces.iter().all(is_complete)));
    }
    parts.join("\n")
}

fn windows_of_run(traces: &[Trace]) -> Vec<String> {
    let mut parts = vec![
        windows::heading(traces),
        processes(&windows::processes(traces)),
        windows::table(traces),
    ];
    parts.extend(counters::of_windows(traces));
    parts
}

fn trace(trace: &Trace, has_unfinished: bool) -> Vec<String> {
    let is_torchs = trace.source == Source::TorchProfiler;
    let mut lines = Vec::new();
    lines.push(escape(&match trace.duration_ns {
        0 if trace.host.is_empty() => trace.file.clone(),
        lasted if is_torchs => format!("{}: {} from torch.profiler", trace.file, time(lasted)),
        0 => format!("{}: on {}", trace.file, trace.host),
        lasted => format!("{}: {} on {}", trace.file, time(lasted), trace.host),
    }));
    if trace.is_truncated {
        lines.push(match trace.duration_ns {
            0 => "The file is truncated: it ends, or is damaged, before its first record.".into(),
            _ => "The file is truncated: it ends before the run did, or is damaged.".into(),
        });
    }
    lines.extend(
        trace
            .problems
            .iter()
            .map(|text| format!("Problem: {}", escape_lines(text))),
    );
    lines.extend(
        trace
            .notes
            .iter()
            .map(|text| format!("Note: {}", escape_lines(text))),
    );
    lines.extend(absence(trace, has_unfinished).map(String::from));
    let mut parts = vec![lines.join("\n") + "\n"];
    if trace.processes.iter().any(|process| process.used_cuda) {
        parts.push(processes(&trace.processes));
    }
    parts.extend(trace.gpus.iter().map(|it| gpus::gpu(it, &trace.gpus)));
    parts.extend(counters::of_gpus(trace));
    parts
}

/// What the trace lacks, if a reader would look for it.
fn absence(trace: &Trace, has_unfinished: bool) -> Option<&'static str> {
    // A window of counters alone has a note that says why.
    if trace.is_mid_run && trace.processes.is_empty() && !trace.counters.is_empty() {
        return None;
    }
    let is_torchs = trace.source == Source::TorchProfiler;
    let is_whole = !trace.has_failed && !trace.is_truncated;
    let is_of_run = !is_torchs && (!trace.is_mid_run || trace.problems.is_empty());
    if is_whole && is_of_run && !trace.processes.iter().any(|process| process.used_cuda) {
        return Some(
            "No process was seen to start CUDA. If one did, it could not load nvkit's agent: most\n\
             likely its environment was cleared, as by `env -i` or sudo, or it ran in a container.",
        );
    }
    if !trace.gpus.is_empty() {
        return (!trace.has_calls)
            .then_some("No calls were recorded, so the GPU time of NVTX ranges is unknown.");
    }
    Some(match (trace.is_truncated, trace.is_mid_run) {
        (true, _) => "What there is of it has no GPU work.",
        _ if is_torchs => {
            "It has no GPU work. If the job uses a GPU, add ProfilerActivity.CUDA to the\n\
             profiler's activities."
        }
        _ if has_unfinished => {
            "No GPU work ended in time to be recorded, so the GPU may have been busy."
        }
        (_, true) => {
            "No GPU work was seen to be launched in the window. Work from before it leaves\n\
             no record, so the GPU may have been busy."
        }
        _ => "No GPU work was recorded.",
    })
}

/// Whether every record that is missing has been counted.
fn is_complete(trace: &Trace) -> bool {
    !trace.is_truncated && !trace.has_failed && !trace.processes.iter().any(|it| it.is_cut_off)
}

fn processes(processes: &[Process]) -> String {
    const MOST: usize = 32;
    let mut sorted = Vec::from_iter(processes);
    sorted.sort_by_key(|process| (process.rank.is_none(), process.rank, process.kernels == 0));
    let row = |process: &&Process| {
        let rank = process.rank.map_or("-".into(), |rank| rank.to_string());
        let mark = if process.is_cut_off { "*" } else { "" };
        [
            format!("{mark}{}", process.pid),
            rank,
            process.kernels.to_string(),
            process.name.clone(),
        ]
    };
    let columns = [
        ("PID", Number),
        ("Rank", Number),
        ("Kernels", Number),
        ("Process", Text(50)),
    ];
    let mut text = table(columns, &Vec::from_iter(sorted.iter().take(MOST).map(row)));
    text += &more(processes.len(), MOST);
    if processes.iter().any(|process| process.is_cut_off) {
        text += "* It was killed, skipped its exit handlers or outlived the trace, so\n  \
                 its last moments may be missing.\n";
    }
    text
}

fn lost(lost: Lost, is_complete: bool) -> String {
    let counts = [
        (lost.dropped, "dropped for want of room"),
        (lost.untimed, "unfinished or with no times"),
        (lost.impossible, "with impossible times"),
    ];
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let counts = Vec::from_iter(counts.map(|(count, why)| format!("{count} {why}"))).join(", ");
    match (&*counts, is_complete) {
        ("", true) => "Records lost: none\n".into(),
        ("", false) => "Records lost: unknown, since the trace is incomplete\n".into(),
        (_, true) => format!("Records lost: {counts}\n"),
        (_, false) => format!("Records lost: {counts}, and perhaps more\n"),
    }
}
