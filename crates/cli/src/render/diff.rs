//! The text of a comparison.

use nvkit_trace::Diff;
use nvkit_trace::diff::Change;
use nvkit_trace::text::{short_kernel_names, time};

use super::terminal::Column::{Number, Text};
use super::terminal::{NAME_WIDTH, hanging, more, table};

pub(crate) fn text(diff: &Diff, top: usize) -> String {
    let unit = if diff.has_steps { "a step" } else { "the run" };
    let mut heading = sentence(&format!("The GPU time of {unit}"), &diff.gpu_time);
    heading += &sentence(&format!("The whole of {unit}"), &diff.step_time);
    if !diff.has_steps {
        heading += "The work does not repeat, so whole runs are compared.\n";
    }
    if diff.old_runs + diff.new_runs > 2 {
        heading += &format!(
            "These are means of {} old and {} new runs.\n",
            diff.old_runs, diff.new_runs
        );
    }

    let causes = changes(&diff.causes, usize::MAX, "Cause");
    let names = short_kernel_names(diff.kernels.iter().take(top).map(|it| &*it.name));
    let kernel = |(it, name): (&Change, String)| {
        let [change, old, new, _] = row(it);
        let counts = it.counts.unwrap_or_default().map(|count| match count {
            ..0.95 => format!("{}", (count * 100.0).round() / 100.0),
            _ => format!("{count:.0}"),
        });
        let counts = if counts[0] == counts[1] {
            counts[0].clone()
        } else {
            counts.join(" to ")
        };
        [change, old, new, counts, name]
    };
    let columns = [
        ("Change", Number),
        ("Old", Number),
        ("New", Number),
        ("Count", Number),
        ("Kernel", Text(NAME_WIDTH)),
    ];
    let kernels = table(
        columns,
        &Vec::from_iter(diff.kernels.iter().zip(names).map(kernel)),
    );
    let lines = [
        (&diff.lines, "GPU time of the line"),
        (&diff.idle_lines, "Idle time at the line"),
    ];
    let lines = (lines.into_iter().filter(|it| !it.0.is_empty()))
        .map(|(all, title)| changes(all, top, title));
    let parts = [heading, causes, kernels + &more(diff.kernels.len(), top)];
    Vec::from_iter(parts.into_iter().chain(lines)).join("\n")
}

fn changes(all: &[Change], top: usize, title: &str) -> String {
    let columns = [
        ("Change", Number),
        ("Old", Number),
        ("New", Number),
        (title, Text(NAME_WIDTH)),
    ];
    table(columns, &Vec::from_iter(all.iter().take(top).map(row))) + &more(all.len(), top)
}

fn row(it: &Change) -> [String; 4] {
    [
        signed(it.change_ns),
        plain(it.old_ns),
        plain(it.new_ns),
        it.name.clone(),
    ]
}

fn sentence(subject: &str, change: &Change) -> String {
    let ratio = 100.0 * change.ratio().unwrap_or(0.0);
    let noise = change
        .noise_ns
        .map(|noise| format!(", with {:.1}% of noise", 100.0 * noise / change.old_ns));
    let (old, new) = (plain(change.old_ns), plain(change.new_ns));
    hanging(
        "",
        &format!(
            "{subject} goes from {old} to {new} ({ratio:+.1}%{}).",
            noise.unwrap_or_default()
        ),
    )
}

fn plain(nanoseconds: f64) -> String {
    time(nanoseconds.round() as u64)
}

fn signed(nanoseconds: f64) -> String {
    let sign = if nanoseconds.round() < 0.0 { '-' } else { '+' };
    format!("{sign}{}", plain(nanoseconds.abs()))
}
