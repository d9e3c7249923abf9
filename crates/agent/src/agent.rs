//! Giving a process to one recorder at a time.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::thread::JoinHandle;
use std::time::Duration;

use cupti::Cupti;
use parking_lot::{Condvar, Mutex};

use crate::capture::{Capture, Exit, Input};
use crate::cuda::Library;
use crate::link::Link;
use crate::os;
use crate::protocol::{Command, Message, Refusal};
use crate::standby::{self, Standby};

/// For how long a request waits for a capture that may be just ending.
const BUSY_TIMEOUT: Duration = Duration::from_millis(300);

pub(crate) struct Agent {
    library: Library,
    state: Mutex<State>,
    released: Condvar,
}

#[derive(Default)]
struct State {
    capture: Option<Arc<Capture>>,
    has_cuda: bool,
    is_exiting: bool,
}

/// Serves one capture of this process, on a thread, to the recorder at the other end of `socket`.
///
/// CUPTI stays attached afterwards, since the caller may be using it.
pub fn serve(cupti: Cupti, socket: UnixStream) -> io::Result<JoinHandle<()>> {
    let agent = Arc::new(Agent::new(Library::Given(cupti)));
    agent.state.lock().has_cuda = true;
    agent.serve(Link::new(socket)?)
}

impl Agent {
    pub(crate) fn new(library: Library) -> Self {
        Self {
            library,
            state: Mutex::default(),
            released: Condvar::new(),
        }
    }

    /// Serves the recorders that come, and sleeps in between.
    pub(crate) fn stand_by(self: &Arc<Self>, standby: &Standby) {
        while let Some(socket) = standby.accept() {
            match (standby::is_trusted(&socket), Link::new(socket)) {
                // After a failure the recorder finds the socket closed.
                (true, Ok(link)) => _ = self.serve(link),
                (false, Ok(link)) => {
                    link.greet();
                    link.send_all(&[Message::Refused(Refusal::OtherUser)]);
                }
                (_, Err(_)) => {}
            }
        }
    }

    fn serve(self: &Arc<Self>, link: Link) -> io::Result<JoinHandle<()>> {
        let agent = self.clone();
        os::spawn("nvkit-capture", move || {
            if let Some((capture, inputs)) = agent.begin(link) {
                capture.run(inputs, || agent.release());
            }
        })
    }

    /// Asks the recorder that started the program what to do, and returns once that is in force.
    pub(crate) fn ask(self: &Arc<Self>, link: Link) {
        if let Some((capture, inputs)) = self.begin(link) {
            let (agent, theirs) = (self.clone(), capture.clone());
            if os::spawn("nvkit-capture", move || {
                theirs.run(inputs, || agent.release())
            })
            .is_err()
            {
                capture.close(|| self.release());
            }
        }
    }

    /// For the thread that is inside `cuInit`.
    pub(crate) fn cuda_is_starting(&self) {
        os::without_signals(|| self.library.attach_if_asked());
        let mut state = self.state.lock();
        // A capture that begins after this waits for `cuInit`, which must not then wait for it.
        let is_first = !std::mem::replace(&mut state.has_cuda, true);
        let capture = state.capture.clone().filter(|_| is_first);
        drop(state);
        capture.inspect(|capture| capture.cuda_is_starting());
    }

    pub(crate) fn exit(&self, exit: Exit) {
        let mut state = self.state.lock();
        state.is_exiting = true;
        let capture = state.capture.clone();
        drop(state);
        capture.inspect(|capture| capture.flush_for_exit(exit));
    }

    fn begin(&self, link: Link) -> Option<(Arc<Capture>, Receiver<Input>)> {
        let Command::Start(request) = link.await_first_command()? else {
            return None;
        };
        let mut state = self.state.lock();
        (self.released).wait_while_for(&mut state, |it| it.capture.is_some(), BUSY_TIMEOUT);
        let busy = state.capture.as_ref().map(|_| Refusal::Busy);
        if let Some(refusal) = state.is_exiting.then_some(Refusal::Exiting).or(busy) {
            drop(state);
            link.send_all(&[Message::Refused(refusal)]);
            return None;
        }
        let (capture, inputs) =
            Capture::new(self.library.clone(), link.into(), request, state.has_cuda);
        let capture = state.capture.insert(capture.into()).clone();
        drop(state);
        capture.begin();
        Some((capture, inputs))
    }

    fn release(&self) {
        self.state.lock().capture = None;
        self.released.notify_all();
    }
}
