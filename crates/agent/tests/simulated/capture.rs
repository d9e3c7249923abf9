//! Starting and stopping.

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::thread::JoinHandle;
use std::time::Duration;

use nvkit_agent::protocol::{Calls, Command, Frame, Greeting, Message, Request, Trigger};
use nvkit_sim::CuptiSim;
use nvkit_tests::frame::receive;

struct Recorder {
    socket: UnixStream,
    agent: JoinHandle<()>,
    names: Vec<String>,
    /// The name of each piece of work so far, and whether it had its times.
    work: Vec<(String, bool)>,
}

impl Recorder {
    /// Starts an agent, which finds `greeting` and its first command waiting.
    fn start(sim: &CuptiSim, greeting: Greeting, trigger: Option<Trigger>) -> Self {
        let (mut socket, theirs) = UnixStream::pair().unwrap();
        socket.write_all(Frame::of(&[greeting]).bytes()).unwrap();
        let calls = Calls::None;
        let first = Command::Start(Request {
            calls,
            stacks: true,
            trigger,
        });
        socket.write_all(Frame::of(&[first]).bytes()).unwrap();
        let agent = nvkit_agent::serve(sim.load(), theirs).unwrap();
        assert_eq!(Greeting::decode(&receive(&socket)), Some(Greeting::own()));
        Self {
            socket,
            agent,
            names: Vec::new(),
            work: Vec::new(),
        }
    }

    fn ready(sim: &CuptiSim, trigger: Option<Trigger>) -> Self {
        let mut recorder = Self::start(sim, Greeting::own(), trigger);
        recorder.read_until(|message| *message == Message::Ready);
        recorder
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
                    Message::Work(work) => {
                        let name = self.names[work.name as usize].clone();
                        self.work.push((name, work.times.is_some()));
                    }
                    _ => {}
                }
            }
        }
    }

    fn await_flush(&mut self) {
        self.read_until(|message| matches!(message, Message::Flushed { .. }));
    }

    fn finish(mut self, sim: &CuptiSim) -> Vec<(String, bool)> {
        self.read_until(|message| *message == Message::End { is_exiting: false });
        self.agent.join().unwrap();
        assert_eq!((sim.subscribers(), sim.breaches()), (0, vec![]));
        // The process may be using it.
        assert_eq!(sim.calls("cuptiFinalize").unwrap(), 0);
        self.work
    }
}

#[test]
fn each_capture_has_only_its_own_work_whether_it_is_stopped_or_hung_up_on() {
    let sim = CuptiSim::new().unwrap();
    let launch = |name| sim.launch(name, Some(Duration::from_micros(1)));
    for hangs_up in [false, true] {
        launch(c"before");
        let mut recorder = Recorder::ready(&sim, None);
        launch(c"inside");
        match hangs_up {
            true => recorder.socket.shutdown(Shutdown::Write).unwrap(),
            false => recorder.send(Command::Stop(Duration::ZERO)),
        }
        assert_eq!(recorder.finish(&sim), [("inside".into(), true)]);
    }
}

#[test]
fn work_that_outlasts_the_capture_is_waited_for() {
    let sim = CuptiSim::new().unwrap();
    let mut recorder = Recorder::ready(&sim, None);
    let end = sim.stream().start_kernel(c"long");
    recorder.send(Command::Stop(Duration::ZERO));
    (0..3).for_each(|_| recorder.await_flush());
    end();
    assert_eq!(recorder.finish(&sim), [("long".into(), true)]);
}

#[test]
fn before_its_trigger_a_capture_records_nothing() {
    let sim = CuptiSim::new().unwrap();
    let mut recorder = Recorder::ready(&sim, Some(Trigger::Profiler));
    sim.launch(c"early", Some(Duration::ZERO));
    recorder.await_flush();
    recorder.send(Command::Stop(Duration::ZERO));
    assert_eq!(recorder.finish(&sim), []);
}

#[test]
fn with_no_version_in_common_cupti_is_left_alone() {
    let (sim, mut greeting) = (CuptiSim::new().unwrap(), Greeting::own());
    greeting.versions = 8..=9;
    Recorder::start(&sim, greeting, None).agent.join().unwrap();
    assert_eq!(
        sim.calls("cuptiSubscribe").unwrap() + sim.calls("cuptiSubscribe_v2").unwrap(),
        0
    );
}
