//! A program that we have started. Each of its processes comes to us as it starts CUDA or NVTX.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::net::UnixListener;

use nix::unistd::Pid;
use nvkit_agent::protocol::Command;

use super::listener::{Arrival, Listener};
use super::{Descendants, Found, Job, Kind, connect};
use crate::capture::agent_file::AGENT_NAME;
use crate::capture::connection::not_traced;
use crate::capture::procfs::{Libraries, is_still_running, stands_by, start_time};

pub(in crate::capture) struct Launched {
    listener: Listener,
    descendants: Option<Descendants>,
    /// Those that have come, each with its start time.
    known: BTreeMap<Pid, Option<u64>>,
    asked: BTreeSet<Pid>,
    started: Vec<Found>,
}

impl Launched {
    /// In place of the socket there may be the reason that no agent can come.
    pub(in crate::capture) fn new(
        socket: Result<UnixListener, String>,
        answer: Command,
        descendants: Option<Descendants>,
    ) -> Self {
        Self {
            listener: Listener::start(socket, answer),
            descendants,
            known: BTreeMap::new(),
            asked: BTreeSet::new(),
            started: Vec::new(),
        }
    }

    fn take_arrivals(&mut self) {
        for arrival in self.listener.arrivals() {
            let pid = match arrival {
                Arrival::Started(connection) => {
                    let pid = connection.pid;
                    self.asked.insert(pid);
                    self.started.push(Ok(connection));
                    pid
                }
                Arrival::StandsBy(pid) => pid,
                Arrival::NotTraced(why) => {
                    self.started.push(Err(why));
                    continue;
                }
            };
            self.known.insert(pid, start_time(pid));
        }
    }

    fn running(&mut self) -> Vec<Pid> {
        self.take_arrivals();
        (self.known).retain(|&pid, start| is_still_running(pid, *start));
        self.known.keys().copied().collect()
    }

    /// Less those that have gone on to `exec` another program.
    fn with_agents(&mut self) -> Vec<Pid> {
        let mut running = self.running();
        running.retain(|&pid| stands_by(pid) || !Libraries::of(pid).lacks(AGENT_NAME));
        running
    }
}

impl Job for Launched {
    fn kind(&self) -> Kind {
        Kind::Launched
    }

    fn begin_window(&mut self) {
        self.asked = self.started.iter().flatten().map(|it| it.pid).collect();
    }

    fn find_agents(&mut self) -> Vec<Found> {
        let new = self
            .running()
            .into_iter()
            .filter(|&pid| self.asked.insert(pid));
        // After an `exec` a process has no agent, and comes again if it gets one.
        let unreachable = |pid| {
            let why = "its agent does not stand by: its socket was closed, or could not be made";
            Libraries::of(pid)
                .has(AGENT_NAME)
                .then(|| Err(not_traced(pid, why)))
        };
        new.filter_map(|pid| connect(pid).or_else(|| unreachable(pid)))
            .collect()
    }

    fn has_ended(&mut self, is_stopped: bool) -> bool {
        if !is_stopped {
            return false;
        }
        let traced = self.with_agents();
        !(self.descendants.as_mut()).is_some_and(|it| it.is_worth_waiting(&traced))
    }

    fn set_answer(&mut self, answer: Command) {
        self.listener.set_answer(answer);
    }

    fn take_started(&mut self) -> Vec<Found> {
        self.take_arrivals();
        std::mem::take(&mut self.started)
    }

    fn close(&mut self) -> [Vec<Pid>; 2] {
        self.listener.close();
        let (traced, all) = (
            self.with_agents(),
            self.descendants.iter().flat_map(Descendants::find),
        );
        let others = all
            .map(|(pid, _)| pid)
            .filter(|pid| !traced.contains(pid))
            .collect();
        [traced, others]
    }
}
