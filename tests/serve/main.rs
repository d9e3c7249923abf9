//! `nvkit serve` as a process, on the simulator.

mod prometheus;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::{fs, thread};

use nvkit_sim::NvmlSim;
use nvkit_tests::served::Exporter;
use nvkit_tests::traced::{nvkit, text};
use nvkit_tests::usage::descriptors_and_threads;
use nvkit_tests::wait::until;

fn exporter(sim: &NvmlSim, flags: &str) -> Exporter {
    let capture = tempfile::NamedTempFile::new().unwrap();
    fs::write(&capture, sim.to_json().unwrap()).unwrap();
    let mut command = nvkit();
    command.arg(format!("--sim={}", capture.path().display()));
    Exporter::start(command, flags)
}

fn plain() -> Exporter {
    exporter(&NvmlSim::new().unwrap(), "")
}

#[test]
fn each_request_gets_its_status_and_none_harms_the_next() {
    let exporter = plain();
    for (request, status) in [
        ("GET /metrics?a=b HTTP/1.0\r\n\r\n", " 200 "),
        ("GET / HTTP/1.1\r\n\r\n", " 200 "),
        ("GET /metrics/../x HTTP/1.1\r\n\r\n", " 404 "),
        (
            "POST /metrics HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n",
            " 405 ",
        ),
        ("\x16\x03\x01 no HTTP\r\n\r\n", " 400 "),
    ] {
        let answer = exporter.ask(request.as_bytes()).unwrap();
        assert!(answer[8..].starts_with(status), "{request:?}: {answer}");
    }
    let head = exporter.ask(b"HEAD /metrics HTTP/1.1\r\n\r\n").unwrap();
    assert!(
        head.contains("text/plain; version=0.0.4") && head.ends_with("\r\n\r\n"),
        "{head}"
    );

    // It hangs up on what it has not read, which may cost the client the answer.
    let huge = format!(
        "GET /metrics HTTP/1.1\r\nA: {}\r\n\r\n",
        "a".repeat(1 << 20)
    );
    if let Ok(answer) = exporter.ask(huge.as_bytes()) {
        assert!(answer[8..].starts_with(" 431 "), "{answer}");
    }
    assert!(exporter.scrape().unwrap().contains("\nnvkit_simulated 1\n"));
}

#[test]
fn slow_clients_are_closed_and_keep_nobody_out() {
    // The second has fewer file descriptors than it allows connections.
    let mut cramped = Command::new("sh");
    cramped
        .args(["-c", "ulimit -n 32 && exec \"$@\"", "sh"])
        .arg(nvkit().get_program())
        .arg("--sim");
    let check = |exporter: Exporter| {
        let connect = |_| {
            let mut stream = TcpStream::connect(exporter.address).unwrap();
            stream.write_all(b"GET /metr").unwrap();
            stream
        };
        let slow = Vec::from_iter((0..400).map(connect));
        assert!(exporter.scrape().unwrap().contains("nvkit_gpu_up"));
        let [open, _] = descriptors_and_threads(exporter.process.id());
        assert!(open < 280);
        for mut stream in slow {
            stream
                .set_read_timeout(Some(std::time::Duration::from_secs(120)))
                .unwrap();
            let end = stream.read(&mut [0]).map_err(|error| error.kind());
            assert!(
                matches!(end, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)),
                "{end:?}"
            );
        }
    };
    // Side by side, since each waits for the exporter's time limit.
    thread::scope(|scope| {
        scope.spawn(|| check(plain()));
        check(Exporter::start(cramped, ""));
    });
}

#[test]
fn a_signal_ends_it_cleanly_even_with_a_client_that_stays() {
    for signal in [libc::SIGTERM, libc::SIGINT] {
        let mut exporter = plain();
        let _client = TcpStream::connect(exporter.address).unwrap();
        exporter.scrape().unwrap();
        exporter.process.signal(signal);
        assert_eq!(exporter.process.wait().unwrap().code(), Some(0));
    }
}

#[test]
fn an_address_that_is_taken_or_wrong_is_named() {
    let exporter = plain();
    for address in [exporter.address.to_string(), "127.0.0.1".into()] {
        let output = nvkit()
            .args(["--sim", "serve", "--listen", &address])
            .output()
            .unwrap();
        let [_, stderr] = text(&output);
        assert_eq!(output.status.code(), Some(1));
        assert!(
            stderr.starts_with(&format!("nvkit: cannot listen on {address}: ")),
            "{stderr}"
        );
    }
}

#[test]
#[ignore = "takes a minute"]
fn memory_is_flat_over_100_000_scrapes_of_8_gpus() {
    // A short interval, so that thousands of polls and new pages are among them.
    let exporter = exporter(
        &NvmlSim::with_gpus(8).unwrap(),
        "--interval 10ms --processes",
    );
    // Each GPU joins the page after its own first poll.
    until("every GPU", || {
        let page = exporter.scrape().unwrap();
        page.matches("\nnvkit_gpu_up{").count() == 8
    });
    let scrape = |count| {
        let client =
            || (0..count / 2).for_each(|_| assert!(exporter.scrape().unwrap().len() > 30_000));
        thread::scope(|scope| [scope.spawn(client), scope.spawn(client)].map(drop));
        exporter.process.memory()
    };
    let warm = scrape(10_000);
    let later = Vec::from_iter((0..10).map(|_| scrape(10_000)));
    println!("{warm} bytes, and after each 10,000 scrapes {later:?}");
    // That would be five bytes a scrape.
    assert!(later.iter().all(|&bytes| bytes < warm + 500_000));
}
