//! A job that was running before we were, and whose processes stand by.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;

use nix::unistd::{Pid, geteuid};
use nvkit_agent::protocol::Refusal;

use super::{Found, Job, Kind, connect};
use crate::capture::agent_file::{AGENT_NAME, CUDA_INJECTION, is_another_profiler};
use crate::capture::connection::not_traced;
use crate::capture::procfs::{self, Stat, stands_by};
use crate::capture::profilers;

const HOW_TO_START: &str = "start the job with `nvkit run -- PROGRAM`, or with the settings that \
                            `nvkit env` prints";

/// What [`Recorder::attach`](crate::Recorder::attach) traces.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// The process that has this id here, and its descendants. They may be in a container.
    Process(u32),
    /// Every process of this user's that stands by.
    All,
}

pub(in crate::capture) struct Running {
    target: Target,
    /// With their start times. One stays a member when its parent ends.
    members: BTreeMap<Pid, u64>,
    asked: BTreeSet<Pid>,
}

impl Running {
    /// Fails if `target` is a process that does not exist.
    pub(in crate::capture) fn find(target: Target) -> Result<Self, String> {
        let (members, asked) = Default::default();
        let mut job = Self {
            target,
            members,
            asked,
        };
        if let Target::Process(id) = target {
            // A thread's id stands for its process.
            let pid = procfs::status(id, "Tgid:").and_then(|it| it.first()?.parse().ok());
            let pid = pid
                .map(Pid::from_raw)
                .filter(|&pid| procfs::is_running(pid));
            let root = pid.and_then(|pid| Some((pid, procfs::start_time(pid)?)));
            job.members
                .extend([root.ok_or(format!("there is no process {id}"))?]);
        }
        job.look_for_members();
        Ok(job)
    }

    /// What to tell the user, unless some process stands by.
    pub(in crate::capture) fn obstacle(&self) -> Option<String> {
        Some(match self.target {
            _ if self.members.keys().any(|&pid| stands_by(pid)) => return None,
            Target::Process(id) => {
                format!("cannot trace process {id}: {}", self.why_none_stands_by())
            }
            Target::All => {
                format!("no process of yours stands by; {HOW_TO_START}, and let it start CUDA")
            }
        })
    }

    fn look_for_members(&mut self) {
        let all = Vec::from_iter(procfs::processes().filter_map(|it| Some((it, Stat::of(it)?))));
        (self.members).retain(|&pid, start| procfs::is_still_running(pid, Some(*start)));
        if self.target == Target::All {
            let own = all
                .iter()
                // Counters start CUDA here, and the settings for standing by may be ours too.
                .filter(|(pid, _)| *pid != Pid::this() && is_own(*pid) && stands_by(*pid))
                .filter(|(pid, _)| profilers::own_name(*pid).is_none());
            return self
                .members
                .extend(own.map(|(pid, stat)| (*pid, stat.start)));
        }
        let mut parents = Vec::from_iter(self.members.keys().copied());
        while let Some(parent) = parents.pop() {
            for (pid, stat) in all.iter().filter(|(_, stat)| stat.parent == parent) {
                if self.members.insert(*pid, stat.start).is_none() {
                    parents.push(*pid);
                }
            }
        }
    }

    /// It goes by the most telling of them.
    fn why_none_stands_by(&self) -> String {
        let members = || self.members.keys().copied();
        let values =
            Vec::from_iter(members().filter_map(|pid| procfs::variable(pid, CUDA_INJECTION)));
        let is_denied = |pid| {
            procfs::standby_socket(pid).is_err_and(|it| it.kind() == ErrorKind::PermissionDenied)
        };
        let injected = members().find_map(profilers::injected);
        if let Some(name) = injected.or_else(|| members().find_map(profilers::own_name)) {
            format!("{name} is attached to it")
        } else if let Some(other) = values.iter().find(|value| is_another_profiler(value)) {
            format!("another profiler is attached to it: {}", other.display())
        } else if members().any(|pid| is_denied(pid) && !is_own(pid)) && values.is_empty() {
            Refusal::OtherUser.to_string()
        } else if members().any(is_denied) && values.is_empty() {
            "the system does not let us see its descriptors; try as root, with CAP_SYS_PTRACE"
                .into()
        } else if values.iter().any(|value| value.ends_with(AGENT_NAME)) {
            "it was started to stand by, but has not started CUDA yet; try again when it has. If \
             it has, the agent's file was missing there, or it had no temporary folder to write \
             in, or it has closed the agent's socket"
                .into()
        } else {
            format!("neither it nor a descendant stands by; {HOW_TO_START}")
        }
    }
}

impl Job for Running {
    fn kind(&self) -> Kind {
        Kind::Running
    }

    fn begin_window(&mut self) {
        self.asked.clear();
    }

    fn find_agents(&mut self) -> Vec<Found> {
        self.look_for_members();
        let new = Vec::from_iter(self.members.keys().filter(|it| !self.asked.contains(it)));
        let found = |&pid| {
            let refuse = |name| Err(not_traced(pid, format!("it is {name}; end that first")));
            let found = profilers::own_name(pid)
                .map(refuse)
                .or_else(|| connect(pid));
            found.inspect(|_| _ = self.asked.insert(pid))
        };
        new.into_iter().filter_map(found).collect()
    }

    fn has_ended(&mut self, _: bool) -> bool {
        // This is asked often, and one that is running is enough.
        if !self
            .members
            .keys()
            .next()
            .is_some_and(|&pid| procfs::is_running(pid))
        {
            self.look_for_members();
        }
        self.members.is_empty()
    }
}

fn is_own(pid: Pid) -> bool {
    // The second is the effective one.
    procfs::status(pid, "Uid:").is_some_and(|ids| ids.get(1) == Some(&geteuid().to_string()))
}
