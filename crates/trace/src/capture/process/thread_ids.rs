//! From the ids that a process in a container has for its threads to those that they have here.

use nix::unistd::Pid;
use rustc_hash::FxHashMap;

use crate::capture::procfs;

pub(super) struct ThreadIds {
    pid: Pid,
    /// `None` if they are the same.
    known: Option<FxHashMap<u32, u32>>,
}

impl ThreadIds {
    pub(super) fn of(pid: Pid) -> Self {
        let is_inside = procfs::status(pid, "NSpid:").is_some_and(|ids| ids.len() > 1);
        let known = is_inside.then(FxHashMap::default);
        Self { pid, known }
    }

    /// A thread that has ended keeps its own.
    pub(super) fn here(&mut self, id: u32) -> u32 {
        let (pid, Some(known)) = (self.pid, &mut self.known) else {
            return id;
        };
        if !known.contains_key(&id) {
            for thread in procfs::threads(pid) {
                let ids = procfs::status(format!("{pid}/task/{thread}"), "NSpid:");
                if let Some(own) = ids.and_then(|ids| ids.last()?.parse().ok()) {
                    known.entry(own).or_insert(thread);
                }
            }
        }
        *known.entry(id).or_insert(id)
    }
}
