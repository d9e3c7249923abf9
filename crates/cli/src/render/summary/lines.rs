//! The lines of Python behind a finding, and the tables of them all.

use std::cmp::Reverse;

use nvkit_trace::summary::Line;
use nvkit_trace::text::{percent, time};

use crate::render::terminal::Column::{Number, Text};
use crate::render::terminal::{NAME_WIDTH, escape, more, table};

/// A finding's text shows this many.
const SHOWN: usize = 3;

/// The first few, each after `indent`.
pub(super) fn of_finding(lines: &[Line], indent: usize) -> String {
    let row = |it: &Line| {
        let cost = time(it.gpu_ns.saturating_add(it.idle_ns));
        format!("{:indent$}at {} ({cost})\n", "", escape(&it.to_string()))
    };
    lines.iter().take(SHOWN).map(row).collect()
}

pub(super) fn tables(lines: &[Line], top: usize) -> Vec<String> {
    let is_replay = |it: &Line| it.replay_only_ns > 0;
    let busy = by_time(lines, top, "GPU time", |it| it.gpu_ns, is_replay);
    let idle = by_time(lines, top, "Idle time", |it| it.idle_ns, |_| false);
    busy.into_iter().chain(idle).collect()
}

fn by_time(
    lines: &[Line],
    top: usize,
    title: &str,
    time_of: fn(&Line) -> u64,
    is_marked: fn(&Line) -> bool,
) -> Option<String> {
    let mut lines = Vec::from_iter(lines.iter().filter(|it| time_of(it) > 0));
    lines.sort_by_key(|it| Reverse(time_of(it)));
    let all = lines.iter().map(|it| time_of(it) as f64).sum();
    let shown = || lines.iter().copied().take(top);
    let row = |it: &Line| {
        let mark = if is_marked(it) { " *" } else { "" };
        let share = percent(time_of(it) as f64, all);
        [time(time_of(it)), share, format!("{it}{mark}")]
    };
    let columns = [
        (title, Number),
        ("Share", Number),
        ("Line", Text(NAME_WIDTH)),
    ];
    let mut text = table(columns, &Vec::from_iter(shown().map(row))) + &more(lines.len(), top);
    if shown().any(is_marked) {
        text += "* It replays a graph whose capture the trace did not see.\n";
    }
    (!lines.is_empty()).then_some(text)
}
