//! Telling which line of the old version a line of the new one is.
//!
//! An edit moves the lines below it. So where a function has as many lines with work in both
//! versions, they are paired in order.

use std::collections::{BTreeMap, BTreeSet};

use crate::Summary;
use crate::summary::Line;

/// The lines of each function that have work, by its file and name.
type Functions<'a> = BTreeMap<(&'a str, &'a str), BTreeSet<u32>>;

/// The old and the new number of each line, by its file and function.
pub(super) struct Moves<'a>(BTreeMap<(&'a str, &'a str), Vec<(u32, u32)>>);

impl<'a> Moves<'a> {
    pub(super) fn between(old: &'a [Summary], new: &'a [Summary]) -> Self {
        let (old, mut new) = (functions(old), functions(new));
        let pair = |(function, old): (_, BTreeSet<u32>)| {
            let new = new.remove(&function).filter(|it| it.len() == old.len())?;
            Some((function, old.into_iter().zip(new).collect()))
        };
        Self(old.into_iter().filter_map(pair).collect())
    }

    /// The name of an old line in the new version. One with no work moves as the next with any does.
    pub(super) fn name(&self, old: &Line) -> String {
        let mut line = old.clone();
        if let Some(pairs) = self.0.get(&(&*old.file, &*old.function))
            && let Some((from, to)) = pairs.iter().find(|it| it.0 >= old.line).or(pairs.last())
        {
            line.line = old.line.saturating_add(*to).saturating_sub(*from);
        }
        line.to_string()
    }
}

fn functions(runs: &[Summary]) -> Functions<'_> {
    let mut functions = Functions::new();
    let gpus = runs.iter().flat_map(Summary::judged);
    for (_, line) in gpus
        .flat_map(|it| &it.1.steady.lines)
        .filter(|it| it.1.gpu_ns > 0)
    {
        let own = functions.entry((&line.file, &line.function));
        own.or_default().insert(line.line);
    }
    functions
}
