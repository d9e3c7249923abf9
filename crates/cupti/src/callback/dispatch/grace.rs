//! Waiting until no other thread can be part-way through a short stretch of CUPTI's code.
//!
//! Releases before 13.3 walk their list of subscribers with no lock, and unsubscribing frees the
//! entry that a thread may be on. Disabling every callback keeps new threads out of that walk. It
//! has no system call, so a thread has left it once it is asleep or has run for a while.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

/// Returns once every other thread has been seen asleep, or has used some CPU time.
pub(crate) fn period() {
    let Some(mut runnable) = runnable_threads() else {
        // With no /proc, all that we can do is to outwait a usual time slice.
        return thread::sleep(Duration::from_millis(20));
    };
    // A starved thread must not hang us.
    let deadline = Instant::now() + Duration::from_secs(1);
    while !runnable.is_empty() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(1));
        runnable.retain(|(thread, before)| ticks_if_runnable(thread) == Some(*before));
    }
}

fn runnable_threads() -> Option<Vec<(PathBuf, u64)>> {
    let own = fs::read_link("/proc/thread-self").ok()?;
    let threads = fs::read_dir("/proc/self/task").ok()?.flatten();
    let others = threads
        .map(|entry| entry.path())
        .filter(|path| path.file_name() != own.file_name());
    Some(
        others
            .filter_map(|path| ticks_if_runnable(&path).map(|ticks| (path, ticks)))
            .collect(),
    )
}

fn ticks_if_runnable(thread: &Path) -> Option<u64> {
    parse_stat(&String::from_utf8_lossy(
        &fs::read(thread.join("stat")).ok()?,
    ))
}

/// After the thread's name come its state, ten other fields, and its user and system times.
fn parse_stat(stat: &str) -> Option<u64> {
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    // A page fault or a debugger can halt a thread at any instruction.
    let may_be_part_way = |state: &&str| matches!(*state, "R" | "D" | "T" | "t");
    fields.next().filter(may_be_part_way)?;
    fields
        .skip(10)
        .take(2)
        .map(|ticks| ticks.parse::<u64>().ok())
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sleeping_thread_has_no_ticks_whatever_its_name() {
        let stat = |state| format!("7 (a) S (b) {state} 1 2 3 4 -1 6 7 8 9 10 300 40 5 6 20");
        assert_eq!(
            ["R", "D", "S"].map(|state| parse_stat(&stat(state))),
            [Some(340), Some(340), None]
        );
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_spinning_thread_is_seen_and_this_one_is_not() {
        use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
        let id = || {
            fs::read_link("/proc/thread-self")
                .unwrap()
                .file_name()
                .unwrap()
                .to_owned()
        };
        let (done, (sender, spinner)) = (AtomicBool::new(false), std::sync::mpsc::channel());
        let sees = |id| {
            runnable_threads()
                .unwrap()
                .iter()
                .any(|(path, _)| path.ends_with(&id))
        };
        let seen = thread::scope(|scope| {
            scope.spawn(|| {
                sender.send(id()).unwrap();
                while !done.load(Relaxed) {
                    std::hint::spin_loop();
                }
            });
            let spinner = spinner.recv().unwrap();
            let seen = [(0..1000).any(|_| sees(spinner.clone())), sees(id())];
            done.store(true, Relaxed);
            seen
        });
        assert_eq!(seen, [true, false]);
    }
}
