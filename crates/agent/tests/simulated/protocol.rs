//! The protocol's bytes. Jobs run for weeks on an earlier release's agent, so if one of these tests
//! fails, raise the version.

use std::time::Duration;

use nvkit_agent::protocol::{
    self, Calls, Command, Detail, Frame, Greeting, Message, Refusal, Request, StackId, Step,
    Stream, Trigger,
};

#[test]
fn a_greeting_has_the_form_that_every_release_reads() {
    let mut greeting = Greeting::own();
    (greeting.versions, greeting.release) = (1..=2, "1.0".into());
    let bytes = b"\x0b\0\0\0nvkit\x01\x02\x031.0";
    assert_eq!(Frame::of(&[greeting.clone()]).bytes(), bytes);
    assert_eq!(Greeting::decode(&bytes[4..]), Some(greeting));
    assert_eq!(Greeting::decode(b"other\x01\x02\x031.0"), None);
}

#[test]
fn the_newest_version_in_common_is_chosen() {
    let speaking = |versions| {
        let mut greeting = Greeting::own();
        greeting.versions = versions;
        greeting
    };
    for (agent, recorder, agreed) in [
        (1..=1, 1..=3, Some(1)),
        (2..=5, 1..=3, Some(3)),
        (1..=1, 2..=3, None),
        (4..=5, 1..=3, None),
    ] {
        assert_eq!(
            Greeting::agree(&speaking(agent), &speaking(recorder)).ok(),
            agreed
        );
    }
}

#[test]
fn version_2_has_these_commands() {
    let start = |calls, trigger| {
        Command::Start(Request {
            calls,
            stacks: calls != Calls::None,
            trigger,
        })
    };
    let expected: [(_, &[u8]); 6] = [
        (Command::StandBy, &[0]),
        (start(Calls::None, None), &[1, 0, 0, 0]),
        (start(Calls::Key, Some(Trigger::Profiler)), &[1, 1, 1, 1, 0]),
        (
            start(Calls::All, Some(Trigger::Range("a".into()))),
            &[1, 2, 1, 1, 1, 1, b'a'],
        ),
        (Command::Record, &[2]),
        (Command::Stop(Duration::new(4, 5)), &[3, 4, 5]),
    ];
    for (command, bytes) in expected {
        assert_eq!(&Frame::of(&[&command]).bytes()[4..], bytes, "{command:?}");
    }
}

#[test]
fn the_socket_has_the_name_that_every_release_looks_for() {
    assert_eq!(protocol::STANDBY_SOCKET, "nvkit-agent.socket");
}

#[test]
fn version_2_has_these_messages() {
    use Message::*;
    let (stream, times) = (
        Stream {
            device: 1,
            context: 2,
            id: 3,
        },
        Some((4, 5)),
    );
    let work = |detail| {
        Work(protocol::Work {
            times,
            name: 6,
            stream,
            correlation: 7,
            graph: Some(8),
            detail,
            stack: StackId::new(17),
            node_stack: None,
        })
    };
    let kernel = Detail::Kernel {
        grid: [9, 10, 11],
        block: [12, 13, 14],
        registers: 15,
        shared_memory: 16,
    };
    let call = protocol::Call {
        times,
        name: 6,
        thread: 7,
        correlation: 8,
        status: 9,
        bytes: Some(300),
        starts_work: true,
        stack: StackId::new(17),
    };
    let marker = |step| {
        Marker(protocol::Marker {
            step,
            time: 4,
            id: 5,
            thread: 6,
            name: "a",
            domain: Some("b"),
        })
    };
    let device = Device {
        ordinal: 1,
        uuid: [2; 16],
        mig_uuid: None,
        name: "a",
    };
    #[rustfmt::skip]
    let expected: [(_, &[u8]); 30] = [
        (Hello { name: "a", rank: Some(2) }, &[0, 1, b'a', 1, 2]),
        (Refused(Refusal::OtherUser), &[1, 0]),
        (Refused(Refusal::Busy), &[1, 1]),
        (Refused(Refusal::Exiting), &[1, 2]),
        (Ready, &[2]),
        (Triggered(1), &[3, 1]),
        (TriggerEnded(1), &[4, 1]),
        (CudaStarted, &[5]),
        (SubscriptionHeld(Some("a")), &[6, 1, 1, b'a']),
        (StaysAttached("a"), &[7, 1, b'a']),
        (Problem("a"), &[8, 1, b'a']),
        (Clock { cupti: 1, system: 2 }, &[9, 1, 2]),
        (device, &[&[10, 1][..], &[2; 16], &[0, 1, b'a']].concat()),
        (ThreadName { thread: 2, name: "a", is_given: true }, &[11, 2, 1, b'a', 1]),
        (StreamName { id: 3, name: "a" }, &[12, 3, 1, b'a']),
        (Name("a"), &[13, 1, b'a']),
        (
            work(kernel),
            &[14, 1, 4, 5, 6, 1, 2, 3, 7, 1, 8, 0, 9, 10, 11, 12, 13, 14, 15, 16, 1, 17, 0],
        ),
        (work(Detail::Copy { bytes: 9 }), &[14, 1, 4, 5, 6, 1, 2, 3, 7, 1, 8, 1, 9, 1, 17, 0]),
        (work(Detail::Set { bytes: 9 }), &[14, 1, 4, 5, 6, 1, 2, 3, 7, 1, 8, 2, 9, 1, 17, 0]),
        (Call(call), &[15, 1, 4, 5, 6, 7, 8, 9, 1, 0xac, 2, 1, 1, 17]),
        (marker(Step::Start), &[16, 0, 4, 5, 6, 1, b'a', 1, 1, b'b']),
        (marker(Step::End), &[16, 1, 4, 5, 6, 1, b'a', 1, 1, b'b']),
        (marker(Step::Instant), &[16, 2, 4, 5, 6, 1, b'a', 1, 1, b'b']),
        (marker(Step::Open), &[16, 3, 4, 5, 6, 1, b'a', 1, 1, b'b']),
        (Flushed { lost: 1, unreadable_bytes: 2 }, &[17, 1, 2]),
        (End { is_exiting: true }, &[18, 1]),
        (Function { name: "a", file: "b" }, &[19, 1, b'a', 1, b'b']),
        (Stack { caller: StackId::new(2), function: 3, line: 4 }, &[20, 1, 2, 3, 4]),
        (Sample { thread: 2, time: 3, stack: StackId::MIN }, &[21, 2, 3, 1]),
        (NoStacks("a"), &[22, 1, b'a']),
    ];
    for (message, mut bytes) in expected {
        assert_eq!(
            &Frame::of(std::slice::from_ref(&message)).bytes()[4..],
            bytes,
            "{message:?}"
        );
        assert_eq!(Frame::take(&mut bytes), Ok(message));
    }
}
