//! Telling which line of the old version a line of the new one is.
//!
//! An edit moves the lines below it. So where a function has as many lines with work in both
//! versions, they are paired in order. Any other line is looked for as far off as the nearest of
//! those in its file has moved.

use std::collections::{BTreeMap, BTreeSet};

use crate::Summary;
use crate::summary::Line;

pub(super) struct Moves<'a> {
    /// By file and old number, the new number of each line that is paired.
    pairs: BTreeMap<(&'a str, u32), u32>,
    new: BTreeSet<(&'a str, &'a str, u32)>,
}

impl<'a> Moves<'a> {
    pub(super) fn between(old: &'a [Summary], new: &'a [Summary]) -> Self {
        let (mut pairs, new_functions) = (BTreeMap::new(), lines_with_work(new));
        for (function, old) in lines_with_work(old) {
            let new = new_functions
                .get(&function)
                .filter(|it| it.len() == old.len());
            let old = old.iter().map(|&line| (function.0, line));
            pairs.extend(old.zip(new.into_iter().flatten().copied()));
        }
        let new = lines(new).map(Line::place).collect();
        Self { pairs, new }
    }

    /// The name of an old line in the new version.
    pub(super) fn name(&self, old: &Line) -> String {
        let (file, function, number) = old.place();
        let above = self.pairs.range((file, 0)..=(file, number)).next_back();
        let below = self.pairs.range((file, number)..=(file, u32::MAX)).next();
        let mut moved = (above.into_iter().chain(below))
            .map(|(&(_, from), &to)| number.saturating_add(to).saturating_sub(from));
        let line = moved.find(|&it| self.new.contains(&(file, function, it)));
        let line = line.unwrap_or(number);
        Line {
            line,
            ..old.clone()
        }
        .to_string()
    }
}

fn lines(runs: &[Summary]) -> impl Iterator<Item = &Line> {
    let gpus = runs.iter().flat_map(Summary::judged);
    gpus.flat_map(|it| &it.1.steady.lines).map(|it| &it.1)
}

/// By file and function.
fn lines_with_work(runs: &[Summary]) -> BTreeMap<(&str, &str), BTreeSet<u32>> {
    let mut functions = BTreeMap::<_, BTreeSet<_>>::new();
    for (file, function, line) in lines(runs).filter(|it| it.gpu_ns > 0).map(Line::place) {
        functions.entry((file, function)).or_default().insert(line);
    }
    functions
}
