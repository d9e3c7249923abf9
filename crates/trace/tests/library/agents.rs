//! What a recorder says to agents of this release and of others.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::Command as Program;
use std::thread;
use std::time::Duration;

use nvkit_agent::protocol::{Calls, Command, Frame, Greeting, Message, Request, SOCKET_VARIABLE};
use nvkit_tests::frame::receive;
use nvkit_trace::summary::Trace;
use nvkit_trace::{Api, Options, Recorder};

use crate::options;

/// Traces a program that lasts while `agent` talks to the recorder.
fn trace(options: &Options, agent: impl FnOnce(UnixStream) + Send) -> Trace {
    let [(output, its_output), (its_input, input)] = [(); 2].map(|()| io::pipe().unwrap());
    let mut program = Program::new("sh");
    program.args(["-c", &format!("echo ${SOCKET_VARIABLE}; read line")]);
    program.stdin(its_input).stdout(its_output);
    thread::scope(|scope| {
        scope.spawn(move || {
            let path = BufReader::new(output).lines().next().unwrap().unwrap();
            agent(UnixStream::connect(path).unwrap());
            drop(input);
        });
        let recorder = Recorder::create("/dev/null", options).unwrap();
        recorder.run(program).unwrap().1.traces.remove(0)
    })
}

fn receive_commands(socket: &UnixStream) -> Vec<Command> {
    let frame = receive(socket);
    let mut rest = &*frame;
    std::iter::from_fn(|| Frame::take(&mut rest).ok()).collect()
}

/// Greets as a later release, whose greeting has one more field.
fn exchange_greetings(mut socket: &UnixStream, versions: std::ops::RangeInclusive<u32>) {
    let mut greeting = Greeting::own();
    (greeting.versions, greeting.release) = (versions, "9.9.9".into());
    socket
        .write_all(Frame::of(&[(greeting, 7_u8)]).bytes())
        .unwrap();
    assert_eq!(Greeting::decode(&receive(socket)), Some(Greeting::own()));
}

fn say_hello_and_end(mut socket: &UnixStream) {
    let hello = Message::Hello {
        name: "job",
        rank: Some(3),
    };
    socket
        .write_all(Frame::of(&[hello, Message::End { is_exiting: true }]).bytes())
        .unwrap();
}

#[test]
fn a_later_agent_that_still_speaks_our_version_is_traced() {
    let trace = trace(&options().api(Api::All), |socket| {
        exchange_greetings(&socket, 1..=5);
        assert_eq!(
            receive_commands(&socket),
            [Command::Start(Request {
                stacks: true,
                calls: Calls::All,
                trigger: None
            })]
        );
        say_hello_and_end(&socket);
    });
    assert_eq!(
        (&*trace.processes[0].name, trace.processes[0].rank),
        ("job", Some(3))
    );
    assert!(!trace.has_failed, "{trace:?}");
}

#[test]
fn with_no_version_in_common_the_trace_says_which_to_upgrade() {
    for (versions, advice) in [(4..=5, "upgrade nvkit"), (0..=0, "upgrade the agent")] {
        let trace = trace(&options(), |mut socket| {
            exchange_greetings(&socket, versions);
            assert_eq!(socket.read(&mut [0]).unwrap(), 0);
        });
        let problem = &trace.problems[0];
        assert!(
            problem.contains("its agent (9.9.9)") && problem.contains(advice),
            "{problem}"
        );
        assert!(trace.has_failed && trace.processes.is_empty());
    }
}

#[test]
fn what_is_no_agent_is_named_and_one_that_says_nothing_holds_up_no_other() {
    let trace = trace(&options(), |silent| {
        let connect = || UnixStream::connect_addr(&silent.peer_addr().unwrap()).unwrap();
        let mut stranger = connect();
        stranger.write_all(Frame::of(&["hello"]).bytes()).unwrap();
        receive(&stranger);
        let socket = connect();
        exchange_greetings(&socket, nvkit_agent::protocol::VERSIONS);
        receive(&socket);
        say_hello_and_end(&socket);
    });
    assert!(
        trace.problems[0].contains("is not that of an agent"),
        "{trace:?}"
    );
    assert_eq!(trace.processes.len(), 1);
}

#[test]
fn an_agent_stands_by_during_the_delay_and_is_told_of_the_windows_end_beforehand() {
    trace(&options().delay(Duration::MAX), |socket| {
        exchange_greetings(&socket, nvkit_agent::protocol::VERSIONS);
        assert_eq!(receive_commands(&socket), [Command::StandBy]);
    });
    let hour = Duration::from_secs(3600);
    trace(&options().duration(hour), |socket| {
        exchange_greetings(&socket, nvkit_agent::protocol::VERSIONS);
        let commands = [(); 3].map(|()| receive_commands(&socket).remove(0));
        let [Command::Start(_), Command::Record, Command::Stop(after)] = commands else {
            panic!("{commands:?}");
        };
        assert!((hour / 2..hour).contains(&after));
    });
}
