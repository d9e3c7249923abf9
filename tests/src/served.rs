//! Running an exporter, and scraping it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::ops::{Deref, DerefMut};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use crate::wait::{TIMEOUT, until};

/// A process that is killed with its test.
#[derive(Debug)]
pub struct Daemon(Child);

impl Daemon {
    /// Starts it.
    pub fn spawn(command: &mut Command) -> Self {
        Self((command.spawn()).unwrap_or_else(|error| panic!("{command:?}: {error}")))
    }

    /// Its resident set, in bytes.
    pub fn memory(&self) -> u64 {
        crate::usage::resident_bytes(self.id())
    }

    /// The CPU time of all its threads, ended ones included.
    pub fn cpu_time(&self) -> Duration {
        let (mut clock, mut time) = (0, libc::timespec::default());
        // SAFETY: each writes one value.
        unsafe {
            assert_eq!(
                libc::clock_getcpuclockid(self.id().cast_signed(), &mut clock),
                0
            );
            assert_eq!(libc::clock_gettime(clock, &mut time), 0);
        }
        Duration::new(time.tv_sec.cast_unsigned(), time.tv_nsec as u32)
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: i32) {
        // SAFETY: it takes integers, and the process is our child.
        assert_eq!(unsafe { libc::kill(self.id().cast_signed(), signal) }, 0);
    }
}

impl Deref for Daemon {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.0
    }
}

impl DerefMut for Daemon {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.0
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// A server of metrics on loopback.
#[derive(Debug)]
pub struct Exporter {
    /// Its process.
    pub process: Daemon,
    /// Where it listens.
    pub address: SocketAddr,
    /// The connections that the server has left open.
    idle: Mutex<Vec<BufReader<TcpStream>>>,
}

impl Exporter {
    /// One that listens at `address`, or soon will.
    pub fn new(process: Daemon, address: SocketAddr) -> Self {
        let idle = Mutex::default();
        Self {
            process,
            address,
            idle,
        }
    }

    /// Runs `nvkit serve` with `flags` on a free port, and waits for its first poll.
    pub fn start(mut nvkit: Command, flags: &str) -> Self {
        nvkit
            .args(["serve", "--listen", "127.0.0.1:0"])
            .args(flags.split_whitespace());
        let mut process = Daemon::spawn(nvkit.stderr(Stdio::piped()));
        let mut lines = BufReader::new(process.stderr.take().unwrap())
            .lines()
            .map_while(Result::ok);
        let address = lines.find_map(|line| {
            line.split_once("http://")?
                .1
                .strip_suffix("/metrics")?
                .parse()
                .ok()
        });
        thread::spawn(|| lines.for_each(|line| eprintln!("{line}")));
        let address = address.expect("it says where it listens");
        let exporter = Self::new(process, address);
        until("a poll", || {
            let page = exporter.scrape().unwrap();
            page.contains("nvkit_gpu_up") || page.contains("\nnvkit_gpus 0\n")
        });
        exporter
    }

    /// Sends these bytes and no more, and returns all of the answer.
    pub fn ask(&self, request: &[u8]) -> io::Result<String> {
        let (mut stream, mut answer) = (self.connect()?, String::new());
        stream.write_all(request)?;
        stream.shutdown(Shutdown::Write)?;
        stream.read_to_string(&mut answer).map(|_| answer)
    }

    /// The page of metrics. As Prometheus does, it keeps a connection for as long as the server.
    pub fn scrape(&self) -> io::Result<String> {
        let old = self.idle.lock().unwrap().pop();
        let reused = old.and_then(|stream| self.scrape_over(stream).ok());
        reused.map_or_else(|| self.scrape_over(BufReader::new(self.connect()?)), Ok)
    }

    fn scrape_over(&self, mut stream: BufReader<TcpStream>) -> io::Result<String> {
        stream
            .get_mut()
            .write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
        let lines = (&mut stream).lines().map_while(Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let length = |line: &String| {
            line.to_lowercase()
                .strip_prefix("content-length: ")?
                .parse()
                .ok()
        };
        let mut body = vec![
            0;
            head.iter()
                .find_map(length)
                .ok_or(io::ErrorKind::UnexpectedEof)?
        ];
        assert!(head[0][8..].starts_with(" 200 "), "{head:?}");
        stream.read_exact(&mut body)?;
        self.idle.lock().unwrap().push(stream);
        Ok(String::from_utf8(body).unwrap())
    }

    /// A new connection.
    pub fn connect(&self) -> io::Result<TcpStream> {
        let stream = TcpStream::connect(self.address)?;
        stream.set_read_timeout(Some(TIMEOUT)).map(|()| stream)
    }
}

/// An address on loopback, for a server that cannot say which it has picked.
pub fn free_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
}
