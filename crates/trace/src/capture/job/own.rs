//! This process, with an agent on a thread.

use std::os::unix::net::UnixStream;
use std::thread::JoinHandle;

use cupti::Cupti;

use super::{Found, Job, Kind};
use crate::capture::connection::Connection;

pub(in crate::capture) struct Own {
    cupti: Cupti,
    agent: Option<JoinHandle<()>>,
    is_asked: bool,
}

impl Own {
    pub(in crate::capture) fn new(cupti: Cupti) -> Self {
        Self {
            cupti,
            agent: None,
            is_asked: false,
        }
    }
}

impl Job for Own {
    fn kind(&self) -> Kind {
        Kind::Own
    }

    fn begin_window(&mut self) {
        // A panic there has been printed.
        let _ = self.agent.take().map(JoinHandle::join);
        self.is_asked = false;
    }

    fn find_agents(&mut self) -> Vec<Found> {
        if std::mem::replace(&mut self.is_asked, true) {
            return Vec::new();
        }
        let connect = UnixStream::pair().and_then(|(ours, theirs)| {
            self.agent = Some(nvkit_agent::serve(self.cupti.clone(), theirs)?);
            Connection::new(ours)
        });
        vec![connect.map_err(|error| format!("nothing is traced: cannot start the agent: {error}"))]
    }

    fn has_ended(&mut self, is_stopped: bool) -> bool {
        is_stopped
    }
}

impl Drop for Own {
    fn drop(&mut self) {
        self.begin_window();
    }
}
