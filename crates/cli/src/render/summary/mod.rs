//! The text of a trace's summary.

mod quantities;
mod windows;

use nvkit_trace::Summary;
use nvkit_trace::summary::{Gpu, Lost, Process, Total, Trace};

use self::quantities::{bytes, percent, time};
use super::terminal::Column::{Number, Text};
use super::terminal::{escape, escape_lines, table};

/// The rows that a table of totals has by default.
pub(crate) const TOP: usize = 10;

pub(crate) fn text(summary: &Summary, top: usize) -> String {
    let runs = summary.traces.chunk_by(windows::are_of_one_run);
    let mut parts = Vec::from_iter(runs.flat_map(|run| match run {
        [one] => trace(one, summary.lost.untimed > 0),
        several => vec![
            windows::heading(several),
            processes(&windows::processes(several)),
            windows::table(several),
        ],
    }));
    let all = summary
        .kernels
        .iter()
        .map(|total| total.time_ns as f64)
        .sum::<f64>();
    parts.extend(totals(
        &summary.kernels,
        top,
        ["Share", "Kernel"],
        |total| {
            [
                percent(total.time_ns as f64, all),
                without_namespaces(&total.name),
            ]
        },
    ));
    parts.extend(totals(
        &summary.copies,
        top,
        ["Bytes and rate", "Transfer"],
        |total| {
            let rate = total
                .bandwidth()
                .map_or_else(String::new, |rate| format!(" at {}/s", bytes(rate)));
            [
                bytes(total.bytes.unwrap_or(0) as f64) + &rate,
                total.name.clone(),
            ]
        },
    ));
    parts.extend(totals(
        &summary.ranges,
        top,
        ["Mean", "NVTX range"],
        |total| [time(total.time_ns / total.count.max(1)), total.name.clone()],
    ));
    parts.extend(totals(
        &summary.cut_ranges,
        top,
        ["", "NVTX range that a window's edge cuts"],
        |total| [String::new(), total.name.clone()],
    ));
    if summary.traces.iter().any(|trace| !trace.gpus.is_empty()) || summary.lost.total() > 0 {
        parts.push(lost(summary.lost, summary.traces.iter().all(is_complete)));
    }
    parts.join("\n")
}

fn trace(trace: &Trace, has_unfinished: bool) -> Vec<String> {
    let mut lines = Vec::from_iter(trace.label.as_deref().map(escape_lines));
    lines.push(escape(&match trace.duration_ns {
        0 if trace.host.is_empty() => trace.file.clone(),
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
    let is_whole = !trace.has_failed && !trace.is_truncated;
    let is_of_run = !trace.is_mid_run || trace.problems.is_empty();
    if is_whole && is_of_run && !trace.processes.iter().any(|process| process.used_cuda) {
        lines.push(
            "No process was seen to start CUDA. If one did, it could not load nvkit's agent: most\n\
             likely its environment was cleared, as by `env -i` or sudo, or it ran in a container."
                .into(),
        );
    } else if trace.gpus.is_empty() {
        let absence = match (trace.is_truncated, trace.is_mid_run) {
            (true, _) => "What there is of it has no GPU work.",
            _ if has_unfinished => {
                "No GPU work ended in time to be recorded, so the GPU may have been busy."
            }
            (_, true) => {
                "No GPU work was seen to be launched in the window. Work from before it leaves\n\
                 no record, so the GPU may have been busy."
            }
            _ => "No GPU work was recorded.",
        };
        lines.push(absence.into());
    } else if !trace.has_calls {
        lines.push("No calls were recorded, so the GPU time of NVTX ranges is unknown.".into());
    }
    let mut parts = vec![lines.join("\n") + "\n"];
    if trace.processes.iter().any(|process| process.used_cuda) {
        parts.push(processes(&trace.processes));
    }
    parts.extend(trace.gpus.iter().map(|it| gpu(it, &trace.gpus)));
    parts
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

fn gpu(gpu: &Gpu, all: &[Gpu]) -> String {
    let is_ambiguous = all.iter().filter(|other| other.index == gpu.index).count() > 1;
    let uuid = (gpu.uuid.as_ref()).filter(|_| is_ambiguous || gpu.board_uuid.is_some());
    let name = String::from_iter(
        gpu.name
            .iter()
            .chain(uuid)
            .map(|it| format!(", {}", escape(it))),
    );
    let (busy, span) = (gpu.busy_ns, gpu.span_ns);
    let gaps = gpu.idle_gaps.iter().take(3).map(|gap| {
        format!(
            "{} at {:.4} s",
            time(gap.duration_ns),
            gap.offset_ns as f64 / 1e9
        )
    });
    let gaps = Some(Vec::from_iter(gaps).join(", ")).filter(|gaps| !gaps.is_empty());
    let partial = gpu.partial_readings.as_ref();
    let energy = gpu.energy_joules.map(|joules| match partial {
        Some(it) => format!(
            "{joules:.0} J in the {} that it was measured",
            time(it.energy_ns)
        ),
        None => format!("{joules:.0} J over the whole trace"),
    });
    let throttled = gpu.throttled_ns.map(|ns| {
        let throttled = if ns == 0 { "never".into() } else { time(ns) };
        match partial {
            Some(it) => format!(
                "{throttled} in the {} that it was measured",
                time(it.throttled_ns)
            ),
            None => throttled,
        }
    });
    let [energy, throttled] = [energy, throttled].map(|it| it.unwrap_or("not measured".into()));
    let mut text = format!(
        "GPU {}{name}\n  Busy       {} of the {} from its first work to {}\n  \
         Idle gaps  {}\n  Energy     {energy}\n  Throttled  {throttled}\n",
        gpu.index,
        percent(busy as f64, span as f64),
        time(span),
        if gpu.ends_with_window {
            "the window's end"
        } else {
            "its last"
        },
        gaps.as_deref().unwrap_or("none"),
    );
    text.extend(partial.map(|it| format!("  Readings   incomplete: {}\n", escape(&it.cause))));
    text
}

/// A table of time and count, and of two columns that are the caller's.
fn totals(
    totals: &[Total],
    top: usize,
    [third, fourth]: [&str; 2],
    cells: impl Fn(&Total) -> [String; 2],
) -> Option<String> {
    let row = |total: &Total| {
        let [third, fourth] = cells(total);
        [time(total.time_ns), total.count.to_string(), third, fourth]
    };
    let columns = [
        ("GPU time", Number),
        ("Count", Number),
        (third, Number),
        (fourth, Text(52)),
    ];
    let rows = Vec::from_iter(totals.iter().take(top).map(row));
    (!totals.is_empty()).then(|| table(columns, &rows) + &more(totals.len(), top))
}

fn more(count: usize, shown: usize) -> String {
    match count.saturating_sub(shown) {
        0 => String::new(),
        rest => format!("and {rest} more\n"),
    }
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

/// What tells a framework's kernels apart is far into their names.
fn without_namespaces(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    let mut short = String::new();
    for part in name.split_inclusive("::") {
        let start = part
            .strip_suffix("::")
            .map(|it| it.trim_end_matches(|c: char| c == '_' || c.is_alphanumeric()));
        short += start
            .filter(|start| start.len() + 2 < part.len())
            .unwrap_or(part);
    }
    short
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernels_name_loses_only_its_namespaces() {
        let name =
            "at::native::(anonymous namespace)::map<4, at::Add<float>::Op>(std::array<char*>)";
        assert_eq!(
            without_namespaces(name),
            "map<4, Add<float>::Op>(array<char*>)"
        );
    }
}
