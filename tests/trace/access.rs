//! Who can reach an agent that stands by: its own user and root, also from a container's host.
//!
//! `cargo xtask ci` runs those that need root, if it is run by root.

use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, chown};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::thread;

use nvkit_agent::protocol::{Calls, Frame, Greeting, Message, Refusal, Request, STANDBY_SOCKET};
use nvkit_tests::child::alone;
use nvkit_tests::frame::receive;
use nvkit_tests::traced::{Run, built, count, text, total};
use nvkit_trace::{Event, Events};

use crate::{Job, PROGRAM, capture, refusal, simulated, standing_by};

/// Opens the file at `path` without following it to a socket.
fn open_path(path: impl AsRef<Path>) -> File {
    let mut options = File::options();
    options.read(true).custom_flags(libc::O_PATH);
    options.open(path).unwrap()
}

fn socket_of(job: &Job) -> File {
    let entries = fs::read_dir(format!("/proc/{}/fd", job.pid())).unwrap();
    let is_socket = |path: &_| {
        fs::read_link(path).is_ok_and(|it| it.to_string_lossy().contains(STANDBY_SOCKET))
    };
    open_path(
        entries
            .map(|it| it.unwrap().path())
            .find(is_socket)
            .unwrap(),
    )
}

fn path_of(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

fn other_version() -> Frame {
    let mut greeting = Greeting::own();
    (greeting.versions, greeting.release) = (7..=9, "9.9.9".into());
    Frame::of(&[greeting])
}

#[test]
fn an_agent_of_another_version_is_named() {
    alone(|| {
        let run = Run::default();
        let listener = UnixListener::bind(run.path(STANDBY_SOCKET)).unwrap();
        let _file = open_path(run.path(STANDBY_SOCKET));
        fs::remove_file(run.path(STANDBY_SOCKET)).unwrap();
        thread::spawn(move || {
            for socket in listener.incoming() {
                let _ = socket.unwrap().write_all(other_version().bytes());
            }
        });
        let message = refusal(&format!("--pid {}", std::process::id()));
        assert!(message.contains("its agent (9.9.9)"), "{message}");
        assert!(message.contains("upgrade nvkit"), "{message}");
    });
}

#[test]
fn a_recorder_of_another_version_or_one_that_is_silent_leaves_the_agent_standing_by() {
    let run = Run::default();
    let mut job = standing_by(&run, "init");
    let file = socket_of(&job);
    let [mut later, _silent] = [(); 2].map(|()| UnixStream::connect(path_of(&file)).unwrap());
    assert_eq!(Greeting::decode(&receive(&later)), Some(Greeting::own()));
    later.write_all(other_version().bytes()).unwrap();
    assert_eq!(later.read(&mut [0]).unwrap(), 0);
    assert_eq!(job.take("is_attached"), "false");
    capture(&run, job.pid(), "").interrupt();
    job.succeed();
}

/// A user whom no other test's processes have, with a folder that holds all that it runs.
struct User {
    id: u32,
    home: Run,
}

impl User {
    fn new(number: u32) -> Self {
        let (id, home) = (1_000_000 + 10 * std::process::id() + number, Run::default());
        fs::create_dir(home.path("lib")).unwrap();
        for (from, to) in [
            (built("nvkit"), "command"),
            (PROGRAM.into(), "program"),
            (built("examples/libsimulated_cuda.so"), "lib/libcuda.so.1"),
        ] {
            // By another process, since a child of ours could inherit it open for writing.
            let copied = Command::new("cp").arg(from).arg(home.path(to)).status();
            assert!(copied.unwrap().success());
        }
        std::os::unix::fs::symlink("libcuda.so.1", home.path("lib/libcupti.so.13")).unwrap();
        chown(home.path(""), Some(id), Some(id)).unwrap();
        Self { id, home }
    }

    fn command(&self, line: &str) -> Command {
        let mut command = simulated(&self.home, Command::new("sh"));
        command.args(["-c", &format!("exec {line}")]);
        command.uid(self.id).gid(self.id);
        command
    }

    fn standing_by(&self) -> Job {
        let mut job = Job::spawn(&mut self.command("./command run ./program obey"));
        job.take("init");
        job
    }
}

#[test]
#[ignore = "needs root"]
fn root_can_trace_a_users_job_and_another_user_cannot() {
    let (owner, other, run) = (User::new(0), User::new(1), Run::default());
    let mut job = owner.standing_by();
    let output = other
        .command(&format!("./command trace --pid {}", job.pid()))
        .output();
    let output = output.unwrap();
    assert!(
        text(&output)[1].contains("belongs to another user"),
        "{output:?}"
    );
    assert_eq!(
        (output.status.code(), &*job.take("is_attached")),
        (Some(1), "false")
    );

    let capture = capture(&run, job.pid(), "");
    job.take("launch k 2");
    capture.interrupt();
    assert_eq!(count(&run.summary().kernels), 2);
    job.succeed();
}

#[test]
#[ignore = "needs root"]
fn the_agent_refuses_another_user_who_gets_as_far_as_its_socket() {
    alone(|| {
        let run = Run::default();
        let mut job = standing_by(&run, "init");
        let file = socket_of(&job);
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        fs::set_permissions(path_of(&file), Permissions::from_mode(0o666)).unwrap();
        // SAFETY: both calls take an integer, and this process runs no other test.
        let mut socket = unsafe {
            assert_eq!(libc::seteuid(65_534), 0);
            let socket = UnixStream::connect(path_of(&file));
            assert_eq!(libc::seteuid(0), 0);
            socket.unwrap()
        };
        let (calls, trigger) = (Calls::Key, None);
        let start = nvkit_agent::protocol::Command::Start(Request {
            calls,
            stacks: true,
            trigger,
        });
        // It may have hung up already.
        let _ = socket.write_all(Frame::of(&[Greeting::own()]).bytes());
        let _ = socket.write_all(Frame::of(&[start]).bytes());
        receive(&socket);
        let answer = receive(&socket);
        assert_eq!(
            Frame::take(&mut &*answer),
            Ok(Message::Refused(Refusal::OtherUser))
        );
        assert!(socket.read(&mut [0]).unwrap_or(0) == 0);
        assert_eq!(job.take("is_attached"), "false");
        job.succeed();
    });
}

#[test]
#[ignore = "needs root"]
fn all_takes_each_job_of_the_user_and_no_other() {
    let (user, other) = (User::new(2), User::new(3));
    let all = || user.command("./command --sim trace --all -o run.pftrace");
    let others = other.standing_by();
    assert!(text(&all().output().unwrap())[1].contains("no process of yours stands by"));

    let mut jobs = [(); 2].map(|()| user.standing_by());
    let mut capture = Job::spawn(&mut all());
    capture.await_notice("recording 2 processes");
    jobs.iter_mut().for_each(|job| _ = job.take("launch k 2"));
    capture.interrupt();
    assert_eq!(count(&user.home.summary().kernels), 4);
    jobs.into_iter()
        .chain([others])
        .for_each(|job| _ = job.succeed());
}

#[test]
#[ignore = "needs root"]
fn a_job_in_a_container_is_traced_from_the_host_under_the_hosts_ids() {
    // The first is root's own, and the second has users of its own.
    for (is_rootless, flags) in [(false, ""), (true, "--map-root-user")] {
        let (user, run) = (User::new(4), Run::default());
        let inside = "mount -t tmpfs none /dev/shm && \
                      exec ./command run --dir /dev/shm/agent ./program obey";
        let mut command = user.command(&format!(
            "unshare {flags} --pid --fork --mount-proc sh -c '{inside}'"
        ));
        if !is_rootless {
            command.uid(0).gid(0);
        }
        let mut job = Job::spawn(&mut command);
        assert_eq!(job.take("nvtx, init, pid"), "1");
        let capture = capture(&run, job.pid(), "");
        job.take("push step, work 3, pop");
        capture.interrupt();
        job.succeed();

        let summary = run.summary();
        assert_eq!(total(&summary.ranges, "step").time_ns, 3000);
        let threads = Events::open(run.file())
            .unwrap()
            .filter_map(|event| match event.unwrap() {
                Event::Call(call) => Some(call.thread),
                _ => None,
            });
        let pid = summary.traces[0].processes[0].pid;
        assert!(pid > 1 && Vec::from_iter(threads) == [pid]);
    }
}
