//! GPU time by Python stack, as an SVG flame graph.

use std::io::{self, Read};
use std::path::Path;

use inferno::flamegraph::{self, Options, TextTruncateDirection};
use nvkit_trace::Summary;
use nvkit_trace::event::{Stack, Work};
use nvkit_trace::summary::StackTotal;
use nvkit_trace::text::short_kernel_names;

use super::terminal::escape;

/// It is in a comment near the start of the file.
const MARK: &str = "drawn by nvkit report";

/// Whether the file is one that [`draw`] has made.
pub(crate) fn is_ours(path: &Path) -> bool {
    let mut start = Vec::new();
    let read = std::fs::File::open(path).and_then(|it| it.take(4096).read_to_end(&mut start));
    read.is_ok() && String::from_utf8_lossy(&start).contains(MARK)
}

/// There must be some work.
pub(crate) fn draw(summary: &Summary) -> io::Result<Vec<u8>> {
    let names = Vec::from_iter(summary.kernels.iter().map(|it| &*it.name));
    let short = names
        .iter()
        .copied()
        .zip(short_kernel_names(names.iter().copied()));
    let short = std::collections::HashMap::<_, _>::from_iter(short);
    // A file can hold any times, and their sum must fit.
    let most = u64::MAX / summary.stacks.len().max(1) as u64;
    let line = |it: &StackTotal| {
        let name = short.get(&*it.name).map_or(&*it.name, String::as_str);
        // A name that ended in a space and a number would be read as a second count.
        let name = plain(name).replace(' ', "\u{a0}");
        let frames = callers(it).into_iter().chain([name]);
        format!(
            "{} {}",
            Vec::from_iter(frames).join(";"),
            it.time_ns.min(most)
        )
    };
    let lines = Vec::from_iter(summary.stacks.iter().map(line));

    let mut options = Options::default();
    (options.title, options.notes) = ("GPU time".into(), MARK.into());
    options.subtitle =
        (summary.traces.iter()).find_map(|it| Some(plain(it.label.as_ref()?.lines().next()?)));
    (options.count_name, options.factor) = ("µs".into(), 1e-3);
    (options.name_type, options.deterministic) = ("Frame:".into(), true);
    options.text_truncate_direction = TextTruncateDirection::Left;
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
    Ok(svg)
}

/// The outermost comes first.
fn callers(total: &StackTotal) -> Vec<String> {
    let frames = |stack: &Option<Stack>| {
        let all = stack.iter().flat_map(Stack::frames);
        Vec::from_iter(all.map(|it| plain(&it.to_string())))
    };
    let mut all = frames(&total.stack);
    all.extend(match (&total.stack, &total.node_stack) {
        (None, None) => Some("(no Python stack)".into()),
        (_, Some(_)) => Some(Work::GRAPH.into()),
        (_, None) => total.is_of_graph.then(|| Work::UNSEEN_GRAPH.into()),
    });
    all.extend(frames(&total.node_stack));
    all
}

/// Without what parts frames or begins a comment in inferno's input, and what XML forbids.
fn plain(text: &str) -> String {
    let text = escape(text).replace(';', ",").replace("# ", "#\u{a0}");
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
