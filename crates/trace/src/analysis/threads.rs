//! Tracing a process's work back to the thread and the moment of its launch.

use std::mem;

use rustc_hash::FxHashMap;

use super::ranges::Ranges;
use super::tally::Tally;
use crate::summary::add;

/// The launches that may wait for their other half, in each of two generations.
const MOST_WAITING: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Threads {
    ranges: FxHashMap<u32, Ranges>,
    /// For some threads, another whose ranges their launches count for too.
    works_for: FxHashMap<u32, Option<u32>>,
    /// Nearly all work comes right after its call, and needs only this.
    latest: Launch,
    /// The newer and the older of those that have had only a call, or only work, or are of graphs.
    waiting: [FxHashMap<u32, Launch>; 2],
}

#[derive(Default)]
struct Launch {
    correlation: u32,
    /// When it was made, and by whom.
    call: Option<(u64, u32)>,
    /// The time of the work that has not been passed on to a thread's ranges.
    uncredited: u64,
    /// Whether no more of it can come.
    is_whole: bool,
}

impl Threads {
    pub(super) fn ranges(&mut self, thread: u32) -> &mut Ranges {
        self.ranges.entry(thread).or_default()
    }

    pub(super) fn delegate(&mut self, thread: u32, works_for: Option<u32>) {
        self.works_for.insert(thread, works_for);
    }

    pub(super) fn call(&mut self, correlation: u32, time: u64, thread: u32, tally: &mut Tally) {
        self.launch(correlation, tally).call = Some((time, thread));
    }

    pub(super) fn work(
        &mut self,
        correlation: u32,
        gpu_time: u64,
        is_of_graph: bool,
        tally: &mut Tally,
    ) {
        let launch = self.launch(correlation, tally);
        add(&mut launch.uncredited, gpu_time);
        launch.is_whole = launch.call.is_some() && !is_of_graph;
    }

    pub(super) fn finish(mut self, tally: &mut Tally) {
        self.credit(tally);
        self.ranges
            .into_values()
            .for_each(|ranges| ranges.finish(tally));
    }

    fn launch(&mut self, correlation: u32, tally: &mut Tally) -> &mut Launch {
        if self.latest.correlation != correlation {
            self.credit(tally);
            let found = self
                .waiting
                .iter_mut()
                .find_map(|it| it.remove(&correlation));
            let next = found.unwrap_or(Launch {
                correlation,
                ..Launch::default()
            });
            let last = mem::replace(&mut self.latest, next);
            if !last.is_whole {
                if self.waiting[0].len() == MOST_WAITING {
                    self.waiting[1] = mem::take(&mut self.waiting[0]);
                }
                self.waiting[0].insert(last.correlation, last);
            }
        }
        &mut self.latest
    }

    fn credit(&mut self, tally: &mut Tally) {
        if let (Some((time, thread)), 1..) = (self.latest.call, self.latest.uncredited) {
            let gpu_time = mem::take(&mut self.latest.uncredited);
            for thread in [Some(thread), self.works_for.get(&thread).copied().flatten()]
                .into_iter()
                .flatten()
            {
                self.ranges(thread).launch(time, gpu_time, tally);
            }
        }
    }
}
