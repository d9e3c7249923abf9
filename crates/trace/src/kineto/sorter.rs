//! Sorting more values than should be held in memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::vec;

use bytemuck::Pod;

/// How many are read back from a run at a time.
const PAGE: usize = 512;

/// It holds up to `MOST` values, and writes each such run to a temporary file.
pub(super) struct Sorter<T, const MOST: usize = { 1 << 19 }> {
    values: Vec<T>,
    file: Option<File>,
    runs: usize,
}

impl<T: Pod + Ord, const MOST: usize> Sorter<T, MOST> {
    pub(super) fn new() -> Self {
        Self {
            values: Vec::new(),
            file: None,
            runs: 0,
        }
    }

    pub(super) fn push(&mut self, value: T) -> io::Result<()> {
        if self.values.len() == MOST {
            self.write_run().map_err(|error| {
                let folder = std::env::temp_dir();
                let variable = if cfg!(windows) { "TMP" } else { "TMPDIR" };
                let why = format!(
                    "cannot sort its events in {}: {error}; set {variable}",
                    folder.display()
                );
                io::Error::new(error.kind(), why)
            })?;
        }
        self.values.push(value);
        Ok(())
    }

    fn write_run(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        self.values.sort_unstable();
        file.write_all(bytemuck::cast_slice(&self.values))?;
        self.values.clear();
        self.runs += 1;
        Ok(())
    }

    pub(super) fn finish(mut self) -> io::Result<Sorted<T>> {
        self.values.sort_unstable();
        let stored = |run| (Vec::new().into_iter(), run * MOST..(run + 1) * MOST);
        let runs = (0..self.runs)
            .map(stored)
            .chain([(self.values.into_iter(), 0..0)]);
        let mut sorted = Sorted {
            file: self.file,
            runs: runs.collect(),
            firsts: BinaryHeap::new(),
        };
        (0..=self.runs).try_for_each(|run| sorted.advance(run))?;
        Ok(sorted)
    }
}

pub(super) struct Sorted<T> {
    file: Option<File>,
    /// The values of each that are in memory, and the places in the file of the rest.
    runs: Vec<(vec::IntoIter<T>, Range<usize>)>,
    firsts: BinaryHeap<Reverse<(T, usize)>>,
}

impl<T: Pod + Ord> Sorted<T> {
    pub(super) fn next(&mut self) -> io::Result<Option<T>> {
        let Some(Reverse((value, run))) = self.firsts.pop() else {
            return Ok(None);
        };
        self.advance(run).map(|()| Some(value))
    }

    fn advance(&mut self, run: usize) -> io::Result<()> {
        let (values, rest) = &mut self.runs[run];
        if let (0, Some(file)) = (values.len(), &mut self.file) {
            let mut page = vec![T::zeroed(); PAGE.min(rest.len())];
            let offset = rest.start as u64 * size_of::<T>() as u64;
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(bytemuck::cast_slice_mut(&mut page))?;
            rest.start += page.len();
            *values = page.into_iter();
        }
        self.firsts
            .extend(values.next().map(|value| Reverse((value, run))));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_beyond_the_limit_come_back_in_order() {
        for count in [0, 700, 701, 5000] {
            let mut values = Vec::from_iter((0..count).map(|it: u64| it * 7919 % 1009));
            let mut sorter = Sorter::<u64, 700>::new();
            values.iter().for_each(|it| sorter.push(*it).unwrap());
            assert!(sorter.values.len() <= 700);
            let mut sorted = sorter.finish().unwrap();
            values.sort_unstable();
            assert_eq!(
                Vec::from_iter(std::iter::from_fn(|| sorted.next().unwrap())),
                values
            );
        }
    }
}
