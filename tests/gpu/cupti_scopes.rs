//! Scopes on a real GPU: the example server, and the work that it does not have.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::pin::pin;
use std::process::Command;
use std::sync::{Barrier, mpsc};
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

use cupti::Error;
use cupti::activity::{Record, Scope, ScopedSession, Usage};
use nvkit_tests::job::Job;
use nvkit_tests::program::{new_stream, prepare, run, step, take_turn};
use nvkit_tests::traced::{beside_us, text};

fn number_before(text: &str, words: &str) -> u64 {
    let before = text.split_once(words).expect(text).0;
    before.split_whitespace().last().unwrap().parse().unwrap()
}

fn counts(usage: &Usage) -> (Vec<(&str, u64)>, u64, u64) {
    let kernels = usage.kernels.iter().map(|(name, it)| (&**name, it.count));
    (kernels.collect(), usage.copies.count, usage.sets.count)
}

#[test]
#[ignore = "needs a GPU"]
fn the_example_server_bills_sixteen_requests_in_flight() {
    let _turn = take_turn();
    let built = ["example/server", "examples/server"].map(beside_us);
    let program = built.iter().find(|it| it.exists()).expect("the example");
    let mut server = Job::spawn(Command::new(program).arg("127.0.0.1:0"));
    let mut lines = BufReader::with_capacity(1, server.0.stdout.as_mut().unwrap()).lines();
    let greeting = lines.next().unwrap().unwrap();
    let address = greeting.strip_prefix("listening on ").unwrap();

    // No two clients have the same number of layers, or the same time for one.
    let client = |number: u64| {
        let (layers, microseconds) = (10 + 3 * number, 1000 + 100 * number);
        let request = |_| {
            let (mut connection, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
            writeln!(connection, "{layers} {microseconds}").unwrap();
            connection.read_to_string(&mut reply).unwrap();
            let counts =
                format!("{layers} of layer(unsigned int*, unsigned long long), 2 copies\n");
            assert!(reply.starts_with(&format!("answer {layers}\n")), "{reply}");
            assert!(reply.ends_with(&format!(" ns, {counts}")), "{reply}");
            let time = number_before(&reply, " ns");
            let ratio = time as f64 / (layers * microseconds * 1000) as f64;
            assert!((0.99..1.03).contains(&ratio), "{ratio}: {reply}");
            time
        };
        (0..20).map(request).sum::<u64>()
    };
    let billed: u64 = thread::scope(|threads| {
        let clients = Vec::from_iter((0..16).map(|it| threads.spawn(move || client(it))));
        clients.into_iter().map(|it| it.join().unwrap()).sum()
    });

    server.signal_group(libc::SIGINT);
    let [stdout, stderr] = text(&server.finish());
    let total = number_before(&stdout, " ns of GPU time");
    println!("320 requests have {billed} ns of the trace's {total}");
    assert!(
        billed.abs_diff(total) <= total / 100 && stderr.is_empty(),
        "{stderr}"
    );
}

#[test]
#[ignore = "needs a GPU"]
fn the_runtimes_work_goes_to_the_scope_of_its_thread() {
    let (cupti, _turn) = take_turn();
    prepare(&cupti);
    let (sender, strays) = mpsc::channel();
    let session = cupti.trace_scopes(move |record, own: Option<&u32>| {
        let stream = match record {
            Record::Kernel(it) => it.stream_id(),
            Record::Memcpy(it) => it.stream_id(),
            Record::Memset(it) => it.stream_id(),
            _ => 0,
        };
        if own != Some(&stream) {
            sender.send(format!("{own:?}: {record:?}")).unwrap();
        }
    });
    let session = session.unwrap();
    let request = |lane| {
        let (stream, id) = new_stream(&cupti);
        let scope = session.scope(id);
        scope.run(|| run("lane", stream, lane));
        let usage = scope.wait_for_usage().unwrap();
        assert_eq!(counts(&usage), (vec![("nothing", 5000 + lane)], 2, 1));
    };
    thread::scope(|threads| (0..16).for_each(|it| _ = threads.spawn(move || request(it))));
    assert_eq!(session.stop().unwrap().lost(), 0);
    assert_eq!(strays.iter().next(), None);
}

#[test]
#[ignore = "needs a GPU"]
fn a_graphs_work_goes_to_the_scope_that_launches_it() {
    let (cupti, _turn) = take_turn();
    prepare(&cupti);
    let session = cupti.trace_scopes(|_, _| {}).unwrap();
    let ([maker, user], (stream, _)) = ([(); 2].map(|()| session.scope(())), new_stream(&cupti));
    let graph = maker.run(|| step("counting_graph", stream, 0));
    for launches in 1..=20 {
        user.run(|| run("replay", graph, stream));
        let usage = user.wait_for_usage().unwrap();
        assert_eq!(counts(&usage), (vec![("increment", 10 * launches)], 0, 0));
    }
    assert_eq!(maker.wait_for_usage().unwrap(), Usage::default());
}

#[test]
#[ignore = "needs a GPU"]
fn usage_waits_for_work_that_nobody_has_synchronised() {
    let (cupti, _turn) = take_turn();
    prepare(&cupti);
    let session = cupti.trace_scopes(|_, _| {}).unwrap();
    let scope = session.scope(());
    scope.run(|| (0..3).for_each(|_| run("start_spin", 100_000_000, 0)));
    let usage = scope.wait_for_usage().unwrap();
    assert_eq!(counts(&usage), (vec![("spin", 3)], 0, 0));
    assert!(usage.time().abs_diff(Duration::from_millis(300)) < Duration::from_millis(3));
}

/// Runs `test` beside a session, with a stream for [`start_waiter`] and one for other work.
fn with_thread_buffers(test: impl FnOnce(&ScopedSession<()>, u64, u64)) {
    let (cupti, _turn) = take_turn();
    prepare(&cupti);
    if cupti.api_version().unwrap() < 21 {
        return println!("threads share their buffers before CUPTI 12.3");
    }
    let [(slow, _), (own, _)] = [(); 2].map(|()| new_stream(&cupti));
    let session = cupti.trace_scopes(|_, _| {}).unwrap();
    test(&session, slow, own);
    assert_eq!(session.stop().unwrap().lost(), 0);
}

fn start_waiter(stream: u64) {
    run("start_waiter", stream, 15_000_000_000);
}

fn release_waiter(stream: u64) {
    assert_eq!(step("release_waiter", stream, 0), 1, "the waiter gave up");
}

fn assert_launches(scope: &Scope<()>, launches: u64) {
    let usage = scope.wait_for_usage().unwrap();
    assert_eq!(counts(&usage), (vec![("nothing", launches)], 0, 0));
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_from_before_a_scope_holds_its_usage_up_only_if_its_thread_launches_more() {
    with_thread_buffers(|session, slow, own| {
        start_waiter(slow);
        // The session has to flush a few times.
        thread::sleep(Duration::from_secs(1));
        let [apart, behind] = [(); 2].map(|()| session.scope(()));
        thread::scope(|threads| _ = threads.spawn(|| apart.run(|| run("storm", 10, own))));
        assert_launches(&apart, 10);

        behind.run(|| run("storm", 20, own));
        let usage = pin!(behind.usage());
        thread::sleep(Duration::from_secs(1));
        assert!(
            usage
                .poll(&mut Context::from_waker(Waker::noop()))
                .is_pending()
        );
        release_waiter(own);
        assert_launches(&behind, 20);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn waiting_behind_a_long_kernel_does_not_use_the_buffers_up() {
    with_thread_buffers(|session, slow, own| {
        let (scope, together) = (session.scope(()), Barrier::new(32));
        start_waiter(slow);
        let request = || {
            run("start_nothing", slow, 0);
            // This has the session flush as often as it will.
            let _waiting = together.wait().is_leader().then(|| scope.usage());
            for _ in 0..1500 {
                scope.run(|| run("start_nothing", own, 0));
                thread::sleep(Duration::from_millis(1));
            }
        };
        thread::scope(|threads| (0..32).for_each(|_| _ = threads.spawn(request)));
        release_waiter(own);
        assert_launches(&scope, 32 * 1500);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_that_holds_most_buffers_for_long_is_given_up() {
    with_thread_buffers(|session, slow, own| {
        let [stuck, behind] = [(); 2].map(|()| session.scope(()));
        stuck.run(|| start_waiter(slow));
        behind.run(|| run("storm", 20, own));
        // Each thread has a buffer of its own.
        for _ in 0..850 {
            let launch = move || run("start_nothing", slow, 0);
            thread::spawn(launch).join().unwrap();
        }
        assert_launches(&behind, 20);
        let error = stuck.wait_for_usage().unwrap_err();
        assert!(matches!(error, Error::RecordsLost { records: 1, .. }));

        let later = session.scope(());
        later.run(|| run("storm", 10, own));
        assert_launches(&later, 10);
        release_waiter(own);
    });
}
