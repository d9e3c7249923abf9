//! nvidia-ml-py in a child process, as the judge of our readings.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use crate::catalog::{Context, Expectation, Failure, Row};

/// What came of one row.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// Both gave the same value.
    SameValue,
    /// Both failed with this status.
    SameError(String),
    /// Ours gave a value, or failed with this status, and there is nothing to compare it with.
    NotCompared(Option<String>),
    /// There is no MIG instance or enclosure to ask.
    NoObject,
    /// They differ so.
    Different(String),
}

/// The interpreter that has nvidia-ml-py.
pub fn python() -> Command {
    let mut command = Command::new(env::var_os("PYTHON").unwrap_or("python3".into()));
    command.args(["-W", "ignore"]);
    command
}

/// A running judge.
#[derive(Debug)]
pub struct Reference {
    child: Child,
    replies: BufReader<ChildStdout>,
}

impl Reference {
    /// Starts the judge in `python`.
    pub fn start(mut python: Command) -> Self {
        let mut child = python
            .args(["-c", include_str!("reference.py")])
            .arg(std::process::id().to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("this test needs python3, with nvidia-ml-py");
        let replies = BufReader::new(child.stdout.take().unwrap());
        Self { child, replies }
    }

    /// Runs a query on both sides. A live value can change between the two, so this has `attempts`.
    pub fn compare(&mut self, row: &Row, context: &Context, attempts: u32) -> Verdict {
        let Expectation::Python(recipe) = row.expectation else {
            panic!("{} is no query", row.function);
        };
        let (ours, status) = match (row.run)(context) {
            Ok(json) => (json, None),
            Err(Failure::NoObject) => return Verdict::NoObject,
            Err(Failure::Nvml(error)) => match error.status() {
                Some(status) => {
                    let json = format!("{{\"error\": {}}}", u32::from(status));
                    (json, Some(format!("{status:?}")))
                }
                None => return Verdict::Different(error.to_string()),
            },
        };
        if recipe == "-" {
            return Verdict::NotCompared(status);
        }
        let input = self.child.stdin.as_mut().unwrap();
        writeln!(input, "[{:?}, {recipe:?}, {ours}]", row.function).unwrap();
        let mut line = String::new();
        self.replies.read_line(&mut line).unwrap();
        let (verdict, theirs): (String, Option<String>) =
            serde_json::from_str(&line).expect("the judge failed; is nvidia-ml-py installed?");
        match &*verdict {
            "equal" => status.map_or(Verdict::SameValue, Verdict::SameError),
            "unknown" => Verdict::NotCompared(status),
            _ if attempts > 1 => {
                thread::sleep(Duration::from_millis(13));
                self.compare(row, context, attempts - 1)
            }
            _ => Verdict::Different(format!("ours {ours:.400}, theirs {:.400}", theirs.unwrap())),
        }
    }
}

impl Drop for Reference {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let status = self.child.wait().unwrap();
        assert!(
            status.success() || thread::panicking(),
            "the judge: {status}"
        );
    }
}
