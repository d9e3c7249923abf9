//! The protocol's bytes. Jobs run for weeks on an earlier release's agent, so if one of these tests
//! fails, raise the version.

use nvkit_agent::protocol::{self, Calls, Command, Detail, Frame, Greeting, Message, Step, Stream};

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
fn version_1_has_these_commands() {
    let [none, key, all] = [Calls::None, Calls::Key, Calls::All].map(Command::Prepare);
    let mut frame = Frame::of(&[none, key, all, Command::Start, Command::Stop]);
    assert_eq!(frame.bytes(), [8, 0, 0, 0, 0, 0, 0, 1, 0, 2, 1, 2]);
}

#[test]
fn version_1_has_these_messages() {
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
    let expected: [(_, &[u8]); 17] = [
        (
            Hello {
                name: "a",
                rank: Some(2),
            },
            &[0, 1, b'a', 1, 2],
        ),
        (CudaStarted, &[1]),
        (Problem("a"), &[2, 1, b'a']),
        (
            Clock {
                cupti: 1,
                system: 2,
            },
            &[3, 1, 2],
        ),
        (device, &[&[4, 1][..], &[2; 16], &[0, 1, b'a']].concat()),
        (
            ThreadName {
                thread: 2,
                name: "a",
            },
            &[5, 2, 1, b'a'],
        ),
        (StreamName { stream, name: "a" }, &[6, 1, 2, 3, 1, b'a']),
        (Name("a"), &[7, 1, b'a']),
        (
            work(kernel),
            &[
                8, 1, 4, 5, 6, 1, 2, 3, 7, 1, 8, 0, 9, 10, 11, 12, 13, 14, 15, 16,
            ],
        ),
        (
            work(Detail::Copy { bytes: 9 }),
            &[8, 1, 4, 5, 6, 1, 2, 3, 7, 1, 8, 1, 9],
        ),
        (
            work(Detail::Set { bytes: 9 }),
            &[8, 1, 4, 5, 6, 1, 2, 3, 7, 1, 8, 2, 9],
        ),
        (Call(call), &[9, 1, 4, 5, 6, 7, 8, 9, 1, 0xac, 2, 1]),
        (marker(Step::Start), &[10, 0, 4, 5, 6, 1, b'a', 1, 1, b'b']),
        (marker(Step::End), &[10, 1, 4, 5, 6, 1, b'a', 1, 1, b'b']),
        (
            marker(Step::Instant),
            &[10, 2, 4, 5, 6, 1, b'a', 1, 1, b'b'],
        ),
        (Flushed { lost: 1 }, &[11, 1]),
        (End { is_exiting: true }, &[12, 1]),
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
