//! nvidia-ml-py in a child process, as the judge of our readings.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

pub(crate) struct Reference {
    child: Child,
    answers: BufReader<ChildStdout>,
    /// The GPU that `nvmlDevice` functions are asked about.
    pub(crate) gpu: u32,
    pub(crate) compared: usize,
    pub(crate) disagreements: Vec<String>,
}

impl Reference {
    pub(crate) fn start() -> Self {
        let mut child = Command::new("python3")
            .args(["-W", "ignore", "-c", include_str!("reference.py")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("this test needs python3, with nvidia-ml-py");
        Self {
            answers: BufReader::new(child.stdout.take().unwrap()),
            child,
            gpu: 0,
            compared: 0,
            disagreements: Vec::new(),
        }
    }

    pub(crate) fn ask(&mut self, function: &str, arguments: &Value) -> Value {
        let is_global = function.starts_with("nvmlSystem") || function == "nvmlDeviceGetCount";
        let request = json!([function, (!is_global).then_some(self.gpu), arguments]);
        writeln!(self.child.stdin.as_mut().unwrap(), "{request}").unwrap();
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        serde_json::from_str(&line).expect("the reference failed; is nvidia-ml-py installed?")
    }

    /// Requires `ours` to equal the reference's answer exactly, once `pick` has reduced that.
    /// Errors must match too. A live value can change between the two reads, so this retries.
    pub(crate) fn compare(
        &mut self,
        (function, arguments): (&str, Value),
        pick: impl Fn(Value) -> Value,
        ours: impl Fn() -> nvml::Result<Value>,
    ) {
        self.compared += 1;
        let mut last = String::new();
        for _ in 0..40 {
            let theirs = self.ask(function, &arguments);
            let ours =
                ours().unwrap_or_else(|error| json!({ "error": error.status().map(u32::from) }));
            let theirs = if theirs.get("error").is_some() {
                theirs
            } else {
                pick(theirs)
            };
            if ours == theirs {
                return println!("{function}{arguments} = {:.100}", ours.to_string());
            }
            last = format!("{function}{arguments}: ours {ours}, theirs {theirs}");
            std::thread::sleep(Duration::from_millis(13));
        }
        self.disagreements.push(last);
    }
}

impl Drop for Reference {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.child.wait();
    }
}
