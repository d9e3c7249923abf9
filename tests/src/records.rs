//! Tracing in the same way on the simulator and on a GPU.

use std::collections::BTreeMap;
use std::sync::mpsc;

use cupti::Cupti;
use cupti::activity::{Batch, Kind, Options, Record, Session};

/// Options that enable `kinds`.
pub fn options(kinds: &[Kind]) -> Options {
    kinds
        .iter()
        .fold(Options::new(), |options, &kind| options.enable(kind))
}

/// A consumer, and what `describe` makes of its records.
pub fn collector<T: Send + 'static>(
    describe: impl Fn(Record<'_>) -> Option<T> + Send + 'static,
) -> (impl FnMut(Batch<'_>) + Send + 'static, mpsc::Receiver<T>) {
    let (sender, receiver) = mpsc::channel();
    let consumer = move |batch: Batch<'_>| {
        for record in batch {
            // Reads every field that the decoder offers.
            assert!(!format!("{record:?}").is_empty());
            if let Some(description) = describe(record) {
                sender.send(description).unwrap();
            }
        }
    };
    (consumer, receiver)
}

/// What `describe` makes of the records of `run`, none of which may be lost.
pub fn trace<T: Send + 'static>(
    cupti: &Cupti,
    options: &Options,
    describe: impl Fn(Record<'_>) -> Option<T> + Send + 'static,
    run: impl FnOnce(&Session),
) -> Vec<T> {
    let (consumer, described) = collector(describe);
    let session = cupti.trace(options, consumer).unwrap();
    run(&session);
    let totals = session.stop().unwrap();
    assert_eq!((totals.lost(), totals.unreadable_bytes), (0, 0));
    described.iter().collect()
}

/// How often each item occurs.
pub fn tally<T: Ord>(items: impl IntoIterator<Item = T>) -> BTreeMap<T, u64> {
    let mut counts = BTreeMap::new();
    for item in items {
        *counts.entry(item).or_default() += 1;
    }
    counts
}

/// A kernel's, a copy's or a set's known numbers, as text.
pub fn work(record: Record<'_>) -> Option<String> {
    Some(match record {
        Record::Kernel(it) => {
            let (name, grid, block) = (it.name(), it.grid(), it.block());
            format!(
                "{name} {grid} {block} {} on {}",
                it.dynamic_shared_memory(),
                it.stream_id()
            )
        }
        Record::Memcpy(it) => format!("{} {} on {}", it.direction(), it.bytes(), it.stream_id()),
        Record::Memset(it) => format!(
            "set {} to {:?} on {}",
            it.bytes(),
            it.value(),
            it.stream_id()
        ),
        _ => return None,
    })
}

/// The kinds of those three.
pub const WORK: [Kind; 3] = [Kind::Kernel, Kind::Memcpy, Kind::Memset];
