//! Running a model under loom, and the stand-ins that let it see this crate's code.

pub(crate) mod alloc;
pub(crate) mod atomic;
pub(crate) mod locks;
mod pool;
pub(crate) mod thread;

/// Runs `model` in every order that preempts its threads at most `preemptions` times, and with
/// every value that each load may give. `LOOM_MAX_PREEMPTIONS` sets another bound.
///
/// It must join its threads, and leave the data in any static lock as it found it.
pub(crate) fn check(preemptions: usize, model: impl Fn() + Copy + Send + Sync + 'static) {
    // The statics under test belong to the process.
    static ONE_AT_A_TIME: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();

    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(move || {
        alloc::prepare();
        atomic::prepare();
        locks::prepare();
        thread::spawn(model).join().unwrap();
    });
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release, SeqCst};

    use super::atomic::AtomicBool;
    use super::*;

    /// Whether `model` gives `true` in any of its runs.
    fn can_happen(model: impl Fn() -> bool + Copy + Send + Sync + 'static) -> bool {
        thread_local!(static SEEN: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
        check(3, move || {
            if model() {
                SEEN.set(true);
            }
        });
        SEEN.take()
    }

    static FLAGS: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];

    #[test]
    fn two_threads_can_miss_each_others_flags_unless_all_four_accesses_are_seq_cst() {
        let can_miss = |store: Ordering, load: Ordering| {
            can_happen(move || {
                let other = thread::spawn(|| {
                    FLAGS[0].store(true, SeqCst);
                    FLAGS[1].load(SeqCst)
                });
                FLAGS[1].store(true, store);
                !(FLAGS[0].load(load) | other.join().unwrap())
            })
        };
        assert!(!can_miss(SeqCst, SeqCst));
        assert!(can_miss(Release, SeqCst) && can_miss(SeqCst, Acquire));
    }

    #[test]
    fn seq_cst_on_another_flag_publishes_nothing() {
        static OTHER: AtomicBool = AtomicBool::new(false);
        let can_be_stale = |store: Ordering| {
            can_happen(move || {
                let writer = thread::spawn(move || {
                    FLAGS[0].store(true, Relaxed);
                    FLAGS[1].store(true, store);
                    OTHER.load(SeqCst);
                });
                let is_stale = FLAGS[1].load(SeqCst) && !FLAGS[0].load(Relaxed);
                writer.join().unwrap();
                is_stale
            })
        };
        assert!(can_be_stale(Relaxed) && !can_be_stale(Release));
    }
}
