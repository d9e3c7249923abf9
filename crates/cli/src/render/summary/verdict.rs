//! The first lines of a summary: how busy the GPUs are, and why no more so.

use nvkit_trace::Summary;
use nvkit_trace::summary::{Cause, Gpu, Line, Rank};
use nvkit_trace::text::{percent, time};

use super::lines;
use crate::render::terminal::Column::{Number, Text};
use crate::render::terminal::{hanging, more, table};

/// Idle time that no finding is about is told from this share.
const LEAST_UNEXPLAINED: f64 = 0.05;

/// It is empty if no GPU worked for any time.
pub(super) fn parts(summary: &Summary) -> Vec<String> {
    let gpus = summary.judged();
    let sum = |of: &dyn Fn(&Gpu) -> u64| gpus.iter().map(|it| of(it.1) as f64).sum::<f64>();
    let (whole, longest) = (
        sum(&|it| it.steady.duration_ns),
        gpus.iter().max_by_key(|it| it.1.steady.duration_ns),
    );
    let Some((trace, Gpu { steady, .. })) = longest.filter(|_| whole > 0.0) else {
        return Vec::new();
    };

    let is_one = gpus.iter().all(|(it, gpu)| {
        (&it.host, gpu.index, &gpu.ranks) == (&trace.host, gpus[0].1.index, &gpus[0].1.ranks)
    });
    let subject = if is_one {
        "The GPU works"
    } else {
        "The GPUs work"
    };
    let steps = match (steady.step_ns, steady.steps) {
        (None, _) => "The work does not repeat, so all of it is judged.".into(),
        (Some(step), count) => {
            let sample = if count == 1 {
                "the only one".into()
            } else {
                format!("median of {count}")
            };
            let start_up = (!trace.is_mid_run)
                .then(|| format!(", after {} of start-up", time(steady.offset_ns)));
            format!(
                "A step takes {} ({sample}{}).",
                time(step),
                start_up.unwrap_or_default()
            )
        }
    };
    let busy = 100.0 * sum(&|it| it.steady.busy_ns) / whole;
    let headline = hanging("", &format!("{subject} {busy:.0}% of the time. {steps}"));

    let mut rows = Vec::from_iter(
        summary
            .findings
            .iter()
            .map(|it| (it.share, &*it.text, &*it.lines)),
    );
    let has_calls = gpus.iter().all(|it| it.0.has_calls);
    for (cause, text) in [
        (
            Cause::Dependency,
            "Work is queued and does not start. It may wait for another GPU or for a function of \
             the host's, or another program may be using the GPU.",
        ),
        match has_calls {
            true => (
                Cause::Unknown,
                "The GPU is idle before work whose launch is not in the trace.",
            ),
            false => (
                Cause::Unknown,
                "The GPU is idle, and no calls were recorded to say why.",
            ),
        },
    ] {
        let idle = |gpu: &Gpu| {
            gpu.steady
                .parts
                .idle
                .iter()
                .find(|it| it.cause == cause)
                .map_or(0, |it| it.time_ns)
        };
        rows.extend(
            Some((sum(&idle) / whole, text, &[][..])).filter(|it| it.0 >= LEAST_UNEXPLAINED),
        );
    }
    rows.sort_by(|a, b| b.0.total_cmp(&a.0));
    let row = |(share, text, lines): (f64, &str, &[Line])| {
        let head = format!("{:>4.0}%  ", 100.0 * share);
        hanging(&head, text) + &lines::of_finding(lines, head.len())
    };
    let parts = [
        headline,
        rows.into_iter().map(row).collect(),
        ranks(summary),
    ];
    parts.into_iter().filter(|it| !it.is_empty()).collect()
}

/// The straggler comes first, and then those that wait longest.
fn ranks(summary: &Summary) -> String {
    const MOST: usize = 16;
    let (mut ranks, straggler) = (
        Vec::from_iter(summary.ranks.iter().enumerate()),
        summary.straggler.as_ref(),
    );
    let is_straggler = |index| straggler.is_some_and(|it| it.index == index);
    ranks.sort_by_key(|&(index, it)| (!is_straggler(index), std::cmp::Reverse(it.wait_ns)));
    let row = |&(index, it): &(usize, &Rank)| {
        let share = |time: u64| percent(time as f64, it.duration_ns as f64);
        let idle = it
            .parts
            .idle
            .iter()
            .map(|it| it.time_ns)
            .fold(0, u64::saturating_add);
        [
            it.title(),
            share(it.parts.compute_ns),
            share(it.parts.exposed_communication_ns),
            share(it.parts.exposed_copy_ns),
            share(idle),
            match straggler {
                None => "-".into(),
                _ if is_straggler(index) => "straggler".into(),
                _ => time(it.wait_ns),
            },
        ]
    };
    let columns = [
        ("", Text(16)),
        ("Compute", Number),
        ("Communication", Number),
        ("Copies", Number),
        ("Idle", Number),
        ("Waits", Number),
    ];
    match ranks.len() {
        0 => String::new(),
        count => {
            table(columns, &Vec::from_iter(ranks.iter().take(MOST).map(row))) + &more(count, MOST)
        }
    }
}
