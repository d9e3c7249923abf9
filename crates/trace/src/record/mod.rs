//! The launcher: it runs the program, and draws what the agents send.

mod clock;
mod collect;
mod collection;
mod demangle;
mod descendants;
mod gauges;
mod home;
mod lanes;
mod options;
mod output;
mod process;
mod program;
mod streams;
mod thread;

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::time::Duration;

use cupti::Cupti;
use nvkit_core::output_file::OutputFile;

use self::collection::{Collection, Plan};
use self::descendants::Descendants;
use self::home::Home;
pub use self::options::Options;
pub use self::program::exit_like;
use self::program::{Signals, Witness};
use crate::agent::Agent;
use crate::file::read::is_trace;
use crate::sync::Flag;
use crate::wire::{SETTINGS, Settings, now};
use crate::{Error, Result, Summary};

type Notify = Arc<dyn Fn(&str) + Send + Sync>;

/// The variables by which CUDA and NVTX load a profiler.
const CUDA_INJECTION: &str = "CUDA_INJECTION64_PATH";
const NVTX_INJECTION: &str = "NVTX_INJECTION64_PATH";

/// Records one trace.
#[derive(Debug)]
pub struct Recorder {
    path: PathBuf,
    output: OutputFile,
    options: Options,
    /// Closing it tells the collector that the program has ended.
    stop: (PipeReader, PipeWriter),
}

impl Recorder {
    /// Opens the trace's file, which may be a pipe or a device.
    ///
    /// A file that is neither empty nor a trace is refused. An earlier trace is kept as `PATH.~N~`,
    /// once recording starts.
    pub fn create(path: impl Into<PathBuf>, options: &Options) -> Result<Self> {
        let path = path.into();
        let is_earlier = |path: &Path| File::open(path).is_ok_and(is_trace);
        let open = || Ok((OutputFile::open(&path, "trace", is_earlier)?, io::pipe()?));
        match open() {
            Ok((output, stop)) => Ok(Self {
                path,
                output,
                options: options.clone(),
                stop,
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
        let (mut plan, home) = self.plan()?;
        if is_set(&command, CUDA_INJECTION) {
            plan.listener = Err(format!(
                "{CUDA_INJECTION} is set, so another profiler is attached; run without it"
            ));
        }
        let give_up = Arc::<Flag>::default();
        if let (Some(home), Ok(_)) = (&home, &plan.listener) {
            command.envs([CUDA_INJECTION, NVTX_INJECTION].map(|name| (name, home.agent())));
            command.env(SETTINGS, plan.settings.encode());
            let notify = self.options.notify.clone();
            plan.descendants = Some(Descendants::new(&plan.settings, give_up.clone(), notify));
        }
        if !self.options.waits {
            give_up.set();
        }
        let witness = Witness::start();
        let mut child = signals.spawn(&mut command).map_err(refuse)?;
        let collection = self.collect(plan);
        let status = signals.wait(&mut child, witness);
        let summary =
            collection.finish(|| signals.is_interrupted().then(|| give_up.set()).is_some());
        Ok((status.map_err(|cause| Error::Wait { cause })?, summary))
    }

    /// Traces this process while `work` runs, which must wait for its own GPU work.
    ///
    /// If tracing cannot start or go on, `work` still runs, and the summary says why.
    pub fn watch<T>(mut self, cupti: &Cupti, work: impl FnOnce() -> T) -> (T, Summary) {
        let (mut plan, _home) = match self.plan() {
            Ok(planned) => planned,
            Err(error) => {
                (self.options.notify)(&error.to_string());
                return (work(), Summary::of_failure(&self.path, error.to_string()));
            }
        };
        let mut agent = None;
        plan.listener = plan.listener.and_then(|listener| {
            // It stops when the collector hangs up.
            let started = Agent::start(plan.settings.clone(), Ok(cupti.clone()));
            agent = started.map_err(|error| format!("cannot connect the agent: {error}"))?;
            Ok(listener)
        });
        let collection = self.collect(plan);
        agent.iter().for_each(|agent| agent.join_cuda());
        let (result, summary) = (work(), collection.finish(|| false));
        agent.inspect(|agent| agent.join());
        (result, summary)
    }

    /// Takes the file, and makes a place for the agent if it can.
    fn plan(&mut self) -> Result<(Plan, Option<Home>)> {
        let path = self.path.clone();
        let file = match self.output.start() {
            Ok(file) => file,
            Err(cause) => return Err(Error::Write { path, cause }),
        };
        let (home, listener) = match Home::create() {
            Ok((home, listener)) => (Some(home), Ok(listener)),
            Err(why) => (None, Err(why)),
        };
        let after = |time: u64, span: Duration| {
            time.saturating_add(span.as_nanos().try_into().unwrap_or(u64::MAX))
        };
        let began = now();
        let start = after(began, self.options.delay);
        let settings = Settings {
            api: self.options.api,
            window: start..after(start, self.options.duration),
            socket: home.as_ref().map(Home::socket).unwrap_or_default(),
        };
        let plan = Plan {
            path,
            file,
            options: self.options.clone(),
            settings,
            began,
            listener,
            descendants: None,
        };
        Ok((plan, home))
    }

    /// Before this, a failure leaves the file as it was.
    fn collect(self, plan: Plan) -> Collection {
        if let Some(backup) = self.output.keep() {
            let backup = backup.display();
            (self.options.notify)(&format!("the earlier trace is kept as {backup}"));
        }
        Collection::start(plan, self.stop)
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
