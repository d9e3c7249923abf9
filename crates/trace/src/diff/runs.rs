//! Telling the ranks of one run from several runs.

use std::collections::BTreeSet;

use crate::Summary;

/// Merges the summaries of single traces, as [`Summary::read_each`] gives them, into one for each
/// run.
///
/// Traces of different ranks are of one run. Each further trace of a rank, and each that has no
/// rank, is of another. A copy of a trace is left out.
pub fn group_into_runs(traces: impl IntoIterator<Item = Summary>) -> Vec<Summary> {
    let ranks = |it: &Summary| {
        let processes = it.traces.iter().flat_map(|trace| &trace.processes);
        BTreeSet::from_iter(processes.filter_map(|process| process.rank))
    };
    let mut traces = Summary::without_copies(traces, |_, _| {});
    traces.sort_by_key(|it| it.traces.first().map(|trace| trace.start_ns));
    let mut runs = Vec::<(BTreeSet<u32>, Vec<Summary>)>::new();
    for trace in traces {
        let own = ranks(&trace);
        let lacks_them = |theirs: &BTreeSet<u32>| {
            !own.is_empty() && !theirs.is_empty() && own.is_disjoint(theirs)
        };
        match runs.iter_mut().find(|run| lacks_them(&run.0)) {
            Some((ranks, parts)) => {
                ranks.extend(own);
                parts.push(trace);
            }
            None => runs.push((own, vec![trace])),
        }
    }
    runs.into_iter()
        .map(|(_, parts)| Summary::merge_all(parts, |_, _| {}))
        .collect()
}
