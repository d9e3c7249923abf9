//! One process of the PyTorch loop, under one tool.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use nvkit_tests::job::Job;
use nvkit_tests::traced::Run;

use crate::tool::CPU;
use crate::tool::Tool::{self, *};

/// The steps that `steps.py` takes before the first turn.
const WARM_UP: usize = 21;

pub(crate) struct Worker {
    pub(crate) tool: Tool,
    pub(crate) run: Run,
    /// The tool's process, or Python's.
    child: Child,
    capture: Option<Job>,
    listener: UnixListener,
    /// With Python's process id.
    link: Option<(BufReader<UnixStream>, u32)>,
    /// The microseconds of each step that was timed, without NVTX ranges and with them.
    pub(crate) steps: [Vec<f64>; 2],
    taken: usize,
}

impl Worker {
    pub(crate) fn start(tool: Tool) -> Self {
        let run = Run::default();
        run.put(
            "frameworks.py",
            include_str!("../../workloads/frameworks.py"),
        );
        run.put("steps.py", include_str!("../../workloads/steps.py"));
        let listener = UnixListener::bind(run.path("socket")).unwrap();
        let log = fs::File::create(run.path("log")).unwrap();
        let child = (tool.command(&run))
            .args(["python3", "steps.py", "socket", CPU])
            .args((tool == TorchProfiler).then_some("profile"))
            .args((tool == TorchWithStack).then_some("with_stack"))
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        Self {
            tool,
            run,
            child,
            capture: None,
            listener,
            link: None,
            steps: Default::default(),
            taken: 0,
        }
    }

    pub(crate) fn await_connection(&mut self) {
        self.listener.set_nonblocking(true).unwrap();
        let mut link = loop {
            if let Ok((link, _)) = self.listener.accept() {
                break BufReader::new(link);
            }
            let log = || fs::read_to_string(self.run.path("log")).unwrap();
            assert!(
                self.child.try_wait().unwrap().is_none(),
                "{:?}: {}",
                self.tool,
                log()
            );
            thread::sleep(Duration::from_millis(20));
        };
        let pid = line(&mut link).trim().parse().unwrap();
        self.capture = self.tool.prepare(&self.run, pid, || {
            writeln!(link.get_mut(), "6 true").unwrap();
            line(&mut link);
        });
        self.link = Some((link, pid));
        self.signal(libc::SIGSTOP);
    }

    fn signal(&self, signal: i32) {
        // Nsight Systems has processes outside the group, which must not find it stopped.
        if self.tool != NsightSystems {
            // SAFETY: it takes integers, and the group is our child's.
            unsafe { libc::killpg(self.child.id().cast_signed(), signal) };
        }
        self.capture.iter().for_each(|it| it.signal_group(signal));
    }

    pub(crate) fn take_turn(&mut self, count: usize, has_ranges: bool) {
        let times = self.take_steps(count, has_ranges, |_| {});
        self.steps[usize::from(has_ranges)].extend(times.iter().map(|seconds| 1e6 * seconds));
    }

    /// Returns their seconds, less those of the first, which finds the caches cold.
    pub(crate) fn take_steps(
        &mut self,
        count: usize,
        has_ranges: bool,
        meanwhile: impl FnOnce(&Self),
    ) -> Vec<f64> {
        self.signal(libc::SIGCONT);
        self.taken += count;
        writeln!(
            self.link.as_mut().unwrap().0.get_mut(),
            "{count} {has_ranges}"
        )
        .unwrap();
        meanwhile(self);
        let times = line(&mut self.link.as_mut().unwrap().0);
        self.signal(libc::SIGSTOP);
        Vec::from_iter(
            times
                .split_whitespace()
                .skip(1)
                .map(|it| it.parse().unwrap()),
        )
    }

    pub(crate) fn pid(&self) -> u32 {
        self.link.as_ref().unwrap().1
    }

    pub(crate) fn memory(&self) -> f64 {
        nvkit_tests::usage::memory(self.pid())
    }

    /// Prints how long the end takes, and how large the file is.
    pub(crate) fn finish(mut self) {
        let steps = self.taken;
        self.signal(libc::SIGCONT);
        let ((link, pid), start) = (self.link.take().unwrap(), Instant::now());
        // SAFETY: the first call takes integers, and the second is given one entry.
        unsafe {
            let fd = libc::syscall(libc::SYS_pidfd_open, pid, 0) as i32;
            assert!(fd >= 0, "this needs Linux 5.3");
            drop(link);
            assert_eq!(
                libc::poll(
                    &mut libc::pollfd {
                        fd,
                        events: libc::POLLIN,
                        revents: 0
                    },
                    1,
                    -1
                ),
                1
            );
        }
        let exit = start.elapsed();
        self.child.wait().unwrap();
        let end = start.elapsed();
        let bytes: u64 = fs::read_dir(self.run.path("out"))
            .unwrap()
            .map(|it| it.unwrap().metadata().unwrap().len())
            .sum();
        let traced = if self.tool == TorchProfiler {
            steps + 1
        } else {
            steps + WARM_UP
        };
        println!(
            "{:15} {steps:6} {:16.2} s {:14.3} s {:10.1}",
            format!("{:?}", self.tool),
            exit.as_secs_f64(),
            (end - exit).as_secs_f64(),
            bytes as f64 / 1e3 / traced as f64
        );
        let log = fs::read_to_string(self.run.path("log")).unwrap();
        assert!(
            self.tool != WholeTrace || log.ends_with("Records lost: none\n"),
            "{log}"
        );
        assert!(self.tool != Floor || log.ends_with("records\n"), "{log}");
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            // It ends by itself, and so its tool tidies up.
            self.link = None;
            self.signal(if matches!(self.tool, TorchProfiler | TorchWithStack) {
                libc::SIGKILL
            } else {
                libc::SIGCONT
            });
            let _ = self.child.wait();
            let said = self.capture.take().map(Job::succeed);
            assert!(
                said.as_ref().is_none_or(|it| it.ends_with("lost: none\n")),
                "{said:?}"
            );
        }
    }
}

fn line(link: &mut BufReader<UnixStream>) -> String {
    link.lines().next().expect("the worker has ended").unwrap()
}
