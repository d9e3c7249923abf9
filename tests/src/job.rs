//! A command that is under way, in a process group of its own.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Output, Stdio};

use crate::traced::text;

/// Its three streams are pipes.
#[derive(Debug)]
pub struct Job(pub Child);

impl Job {
    /// Starts it.
    pub fn spawn(command: &mut Command) -> Self {
        command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        // A shell's `&` and `nohup` leave these ignored, in the tests and all that they start.
        let heed_signals = || {
            for signal in [libc::SIGINT, libc::SIGHUP] {
                // SAFETY: it installs no handler.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            Ok(())
        };
        // SAFETY: `signal` may be called between fork and exec.
        Self(unsafe { command.pre_exec(heed_signals) }.spawn().unwrap())
    }

    /// Returns once the program has said its first line.
    pub fn start(command: &mut Command) -> Self {
        let mut job = Self::spawn(command);
        let stdout = BufReader::with_capacity(1, job.0.stdout.as_mut().unwrap());
        assert!(stdout.lines().next().is_some(), "{:?}", job.finish());
        job
    }

    /// Its process's id, and its group's.
    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    /// Gives steps to a program that obeys, and does not wait for them.
    pub fn send(&mut self, script: &str) {
        let lines = String::from_iter(script.split(',').flat_map(|step| [step.trim(), "\n"]));
        let input = self.0.stdin.as_mut().unwrap();
        input.write_all(lines.as_bytes()).unwrap();
    }

    /// The same, but it waits, and returns the words that they have printed.
    #[track_caller]
    pub fn take(&mut self, script: &str) -> String {
        self.send(&format!("{script}, say done"));
        let mut printed = Vec::new();
        for line in BufReader::with_capacity(1, self.0.stdout.as_mut().unwrap()).lines() {
            match line.unwrap() {
                line if line == "done" => return printed.join(" "),
                line => printed.push(line),
            }
        }
        panic!(
            "{:?}",
            std::io::read_to_string(self.0.stderr.as_mut().unwrap())
        );
    }

    /// Reads standard error up to the line that has `words`, and returns that.
    #[track_caller]
    pub fn await_notice(&mut self, words: &str) -> String {
        let mut others = Vec::new();
        for line in BufReader::with_capacity(1, self.0.stderr.as_mut().unwrap()).lines() {
            match line.unwrap() {
                line if line.contains(words) => return line,
                line => others.push(line),
            }
        }
        panic!("no `{words}` in {others:?}");
    }

    /// Signals its first process alone.
    pub fn signal_launcher(&self, signal: i32) {
        // SAFETY: it takes integers, and the process is our child.
        assert_eq!(unsafe { libc::kill(self.pid().cast_signed(), signal) }, 0);
    }

    /// Signals all of its processes, as a terminal does.
    pub fn signal_group(&self, signal: i32) {
        // SAFETY: it takes integers, and the group is our child's.
        assert_eq!(unsafe { libc::killpg(self.pid().cast_signed(), signal) }, 0);
    }

    /// Ends the program's input, and waits for its output to end.
    pub fn finish(self) -> Output {
        self.0.wait_with_output().unwrap()
    }

    /// The same for one that ends well. It returns the rest of its standard error.
    #[track_caller]
    pub fn succeed(self) -> String {
        let output = self.finish();
        assert!(output.status.success(), "{output:?}");
        text(&output)[1].clone()
    }

    /// The same after Ctrl-C.
    #[track_caller]
    pub fn interrupt(self) -> String {
        self.signal_group(libc::SIGINT);
        self.succeed()
    }
}
