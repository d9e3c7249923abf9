//! Starting and stopping.

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use nvkit_agent::protocol::{Calls, Command, Frame, Greeting, Message};
use nvkit_agent::{Agent, Link};
use nvkit_sim::CuptiSim;
use nvkit_tests::frame::receive;

struct Recorder {
    socket: UnixStream,
    names: Vec<String>,
    /// The name of each piece of work so far.
    work: Vec<String>,
}

impl Recorder {
    /// Starts an agent, which finds `greeting` and its first command waiting.
    fn start(sim: &CuptiSim, greeting: Greeting) -> (Self, Option<Arc<Agent>>) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("socket");
        let (listener, link) = (
            UnixListener::bind(&path).unwrap(),
            Link::connect(&path).unwrap(),
        );
        let socket = listener.accept().unwrap().0;
        let mut recorder = Self {
            socket,
            names: Vec::new(),
            work: Vec::new(),
        };
        recorder
            .socket
            .write_all(Frame::of(&[greeting]).bytes())
            .unwrap();
        recorder.send(Command::Prepare(Calls::None));
        let agent = Agent::start(link, Ok(sim.load()));
        assert_eq!(
            Greeting::decode(&receive(&recorder.socket)),
            Some(Greeting::own())
        );
        (recorder, agent)
    }

    fn send(&mut self, command: Command) {
        self.socket
            .write_all(Frame::of(&[command]).bytes())
            .unwrap();
    }

    fn read_until(&mut self, is_last: impl Fn(&Message<'_>) -> bool) {
        let mut is_done = false;
        while !is_done {
            let frame = receive(&self.socket);
            let mut rest = &*frame;
            while let Ok(message) = Frame::take(&mut rest) {
                is_done |= is_last(&message);
                match message {
                    Message::Name(name) => self.names.push(name.into()),
                    Message::Work(work) => self.work.push(self.names[work.name as usize].clone()),
                    _ => {}
                }
            }
        }
    }

    /// Sends `command`, and waits for the flush that follows it.
    fn command(&mut self, sim: &CuptiSim, command: Command) {
        self.send(command);
        // One may have been under way already.
        let goal = sim.calls("cuptiActivityFlushAll").unwrap() + 2;
        while sim.calls("cuptiActivityFlushAll").unwrap() < goal {
            self.read_until(|message| matches!(message, Message::Flushed { .. }));
        }
    }
}

#[test]
fn work_is_recorded_only_between_a_start_and_a_stop_and_hanging_up_ends_the_agent() {
    let sim = CuptiSim::new().unwrap();
    let launch = |name| sim.launch(name, Some(Duration::from_micros(1)));
    let (mut recorder, agent) = Recorder::start(&sim, Greeting::own());
    let agent = agent.unwrap();
    agent.join_cuda();
    launch(c"before");
    for name in [c"first", c"second"] {
        recorder.command(&sim, Command::Start);
        launch(name);
        recorder.command(&sim, Command::Stop);
        launch(c"after");
    }
    recorder.socket.shutdown(Shutdown::Write).unwrap();
    recorder.read_until(|message| *message == Message::End { is_exiting: false });
    agent.join();
    assert_eq!(recorder.work, ["first", "second"]);
    assert_eq!((sim.subscribers(), sim.breaches()), (0, vec![]));
}

#[test]
fn with_no_version_in_common_cupti_is_left_alone() {
    let (sim, mut greeting) = (CuptiSim::new().unwrap(), Greeting::own());
    greeting.versions = 8..=9;
    assert!(Recorder::start(&sim, greeting).1.is_none());
    assert_eq!(
        sim.calls("cuptiSubscribe").unwrap() + sim.calls("cuptiSubscribe_v2").unwrap(),
        0
    );
}
