//! The two ways to record: running a program, and watching this process.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cupti::Cupti;
use nvkit_agent::protocol::SOCKET_VARIABLE;
use nvkit_agent::{Agent, Link};
use nvkit_core::output_file::OutputFile;

use super::collection::{Collection, Pipes, Plan};
use super::descendants::Descendants;
use super::options::Options;
use super::program::{GroupSignalProbe, Signals};
use super::runtime_dir::RuntimeDir;
use super::sinks::summary_of_failure;
use super::window::Window;
use crate::perfetto::is_trace;
use crate::{Error, Result, Summary};

/// The variables by which CUDA and NVTX load a profiler.
const CUDA_INJECTION: &str = "CUDA_INJECTION64_PATH";
const NVTX_INJECTION: &str = "NVTX_INJECTION64_PATH";

/// Records one trace.
#[derive(Debug)]
pub struct Recorder {
    path: PathBuf,
    output: OutputFile,
    options: Options,
    pipes: Pipes,
}

impl Recorder {
    /// Opens the trace's file, which may be a pipe or a device.
    ///
    /// A file that is neither empty nor a trace is refused. An earlier trace is kept as `PATH.~N~`,
    /// once recording starts.
    pub fn create(path: impl Into<PathBuf>, options: &Options) -> Result<Self> {
        let path = path.into();
        let is_earlier = |path: &Path| File::open(path).is_ok_and(is_trace);
        let open = || {
            Ok((
                OutputFile::open(&path, "trace", is_earlier)?,
                [io::pipe()?, io::pipe()?],
            ))
        };
        match open() {
            Ok((output, pipes)) => Ok(Self {
                path,
                output,
                options: options.clone(),
                pipes,
            }),
            Err(cause) => Err(Error::Write { path, cause }),
        }
    }

    /// Runs `command` to its end, and traces it and its descendants, for which it then
    /// [waits](Options::wait_for_descendants).
    ///
    /// If tracing cannot start or go on, the program still runs, and the summary says why. Signals
    /// that would end this process go to the program instead, unless the caller has other threads
    /// that take them. They also end the wait.
    pub fn run(mut self, mut command: Command) -> Result<(ExitStatus, Summary)> {
        let program = command.get_program().to_owned();
        let refuse = |cause| Error::Spawn {
            program: program.clone(),
            cause,
        };
        let signals = Signals::hold().map_err(refuse)?;
        let (mut plan, dir) = self.plan()?;
        if is_set(&command, CUDA_INJECTION) {
            plan.listener = Err(format!(
                "{CUDA_INJECTION} is set, so another profiler is attached; run without it"
            ));
        }
        let give_up = Arc::new(AtomicBool::new(!self.options.waits));
        if let (Some(dir), Ok(_)) = (&dir, &plan.listener) {
            command.envs([CUDA_INJECTION, NVTX_INJECTION].map(|name| (name, dir.agent())));
            command.env(SOCKET_VARIABLE, dir.socket());
            let notify = self.options.notify.clone();
            plan.descendants = Some(Descendants::new(&dir.socket(), give_up.clone(), notify));
        }
        let probe = GroupSignalProbe::start();
        let mut child = signals.spawn(&mut command).map_err(refuse)?;
        let collection = self.collect(plan);
        let status = signals.wait(&mut child, probe);
        let summary = collection.finish(|| {
            let is_interrupted = signals.is_interrupted();
            give_up.fetch_or(is_interrupted, Relaxed);
            is_interrupted
        });
        Ok((status.map_err(|cause| Error::Wait { cause })?, summary))
    }

    /// Traces this process while `work` runs, which must wait for its own GPU work.
    ///
    /// If tracing cannot start or go on, `work` still runs, and the summary says why.
    pub fn watch<T>(mut self, cupti: &Cupti, work: impl FnOnce() -> T) -> (T, Summary) {
        let (mut plan, dir) = match self.plan() {
            Ok(planned) => planned,
            Err(error) => {
                (self.options.notify)(&error.to_string());
                return (work(), summary_of_failure(&self.path, error.to_string()));
            }
        };
        let link = dir.as_ref().and_then(|dir| {
            let refuse = |error| plan.listener = Err(format!("cannot connect the agent: {error}"));
            Link::connect(&dir.socket()).map_err(refuse).ok()
        });
        let collection = self.collect(plan);
        // It stops when the collector hangs up.
        let agent = link.and_then(|link| Agent::start(link, Ok(cupti.clone())));
        agent.iter().for_each(|agent| agent.join_cuda());
        let (result, summary) = (work(), collection.finish(|| false));
        agent.inspect(|agent| agent.join());
        (result, summary)
    }

    /// Takes the file, and makes a place for the agent if it can.
    fn plan(&mut self) -> Result<(Plan, Option<RuntimeDir>)> {
        let path = self.path.clone();
        let file = match self.output.start() {
            Ok(file) => file,
            Err(cause) => return Err(Error::Write { path, cause }),
        };
        let (dir, listener) = match RuntimeDir::create() {
            Ok((dir, listener)) => (Some(dir), Ok(listener)),
            Err(why) => (None, Err(why)),
        };
        let plan = Plan {
            path,
            file,
            options: self.options.clone(),
            window: Window::from_now(self.options.delay, self.options.duration),
            listener,
            descendants: None,
        };
        Ok((plan, dir))
    }

    /// Before this, a failure leaves the file as it was.
    fn collect(self, plan: Plan) -> Collection {
        if let Some(backup) = self.output.keep() {
            let backup = backup.display();
            (self.options.notify)(&format!("the earlier trace is kept as {backup}"));
        }
        Collection::start(plan, self.pipes)
    }
}

fn is_set(command: &Command, name: &str) -> bool {
    let own = command.get_envs().find(|(other, _)| *other == name);
    let value = own.map_or_else(
        || std::env::var_os(name),
        |(_, value)| value.map(Into::into),
    );
    value.is_some_and(|value| !value.is_empty())
}
