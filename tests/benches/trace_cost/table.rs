//! What each tool adds to a time.
//!
//! On a shared host a CPU swings between two speeds, and a median can land on either. So the time
//! that the fastest fifth stay under is compared too.

use nvkit_tests::bench::{median, quantile};

use crate::tool::Tool;

/// The times of one process.
pub(crate) struct Times<'a> {
    pub(crate) tool: Tool,
    pub(crate) values: &'a [f64],
}

/// Prints a row for each of `tools` that has times. An error is the standard one among processes.
pub(crate) fn print(title: &str, tools: impl Iterator<Item = Tool>, processes: &[Times<'_>]) {
    let own = |tool| (processes.iter()).filter(move |it| it.tool == tool && !it.values.is_empty());
    let all = |tool| Vec::from_iter(own(tool).flat_map(|it| it.values).copied());
    println!("\n{title:15}    median   added  error  fastest fifth  error  by means");
    for tool in tools.filter(|&it| own(it).count() > 0) {
        let added = |figure: fn(Vec<f64>) -> f64| {
            let bare = figure(all(Tool::Bare));
            let added = |values| 100.0 * (figure(values) / bare - 1.0);
            let each = own(tool).map(|it| added(it.values.into()));
            (added(all(tool)), standard_error(each.collect()))
        };
        let (middle, fast) = (added(median), added(|values| quantile(values, 0.2)));
        println!(
            "{:15} {:9.0} {:6.1}% {:6.1} {:13.1}% {:6.1} {:8.1}%",
            format!("{tool:?}"),
            median(all(tool)),
            middle.0,
            middle.1,
            fast.0,
            fast.1,
            added(|values| mean(&values)).0,
        );
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn standard_error(values: Vec<f64>) -> f64 {
    let squares = Vec::from_iter(values.iter().map(|it| (it - mean(&values)).powi(2)));
    (mean(&squares) / (values.len() - 1) as f64).sqrt()
}
