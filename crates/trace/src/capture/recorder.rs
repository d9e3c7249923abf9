//! The three ways to record: running a program, attaching to a job, and watching this process.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, Sender};

use cupti::Cupti;
use nvkit_agent::protocol::{self, SOCKET_VARIABLE};
use nvkit_core::output_file::OutputFile;

use super::agent_file::{CUDA_INJECTION, NVTX_INJECTION, RuntimeDir};
use super::collect::Control;
use super::collection::{Collection, Wish};
use super::job::{Descendants, Job, Kind, Launched, Own, Running, Target};
use super::options::Options;
use super::prepared::Prepared;
use super::program::{GroupSignalProbe, Signals};
use super::recording::Output;
use super::series::Series;
use super::sinks::summary_of_failure;
use super::standby::has_another_profiler;
use crate::perfetto::{Destination, is_trace};
use crate::{Error, Result, Summary};

/// Records one file.
#[derive(Debug)]
pub struct Recorder {
    path: PathBuf,
    output: OutputFile,
    options: Options,
    /// It is made early, while a lack of descriptors can still be an error.
    stop: (PipeReader, PipeWriter),
    give_up: Arc<AtomicBool>,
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
                give_up: Arc::new((!options.waits).into()),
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
        let (file, prepared) = (self.take_file()?, Prepared::start(&self.options, None));
        let (dir, socket) = match RuntimeDir::create() {
            _ if has_another_profiler(&command, CUDA_INJECTION) => {
                let why = "is set, so another profiler is attached; run without it";
                (None, Err(format!("{CUDA_INJECTION} {why}")))
            }
            Ok((dir, socket)) => (Some(dir), Ok(socket)),
            Err(why) => (None, Err(why)),
        };
        let descendants = dir.as_ref().map(|dir| {
            command.envs([CUDA_INJECTION, NVTX_INJECTION].map(|name| (name, dir.agent())));
            command.env(SOCKET_VARIABLE, dir.socket());
            Descendants::new(
                &dir.socket(),
                self.give_up.clone(),
                self.options.notify.clone(),
            )
        });
        let probe = GroupSignalProbe::start();
        let mut child = signals.spawn(&mut command).map_err(refuse)?;
        let answer = match self.options.delay.is_zero() {
            true => self.options.start_command(false),
            false => protocol::Command::StandBy,
        };
        let path = self.path.clone();
        let collection = self.collect(
            Launched::new(socket, answer, descendants),
            file,
            prepared,
            None,
        );
        let status = signals.wait(&mut child, probe);
        let summary = collection.finish(|| match signals.interruptions() {
            0 => Wish::Stop,
            _ => Wish::GiveUp,
        });
        let summary = summary.unwrap_or_else(|why| summary_of_failure(&path, why));
        Ok((status.map_err(|cause| Error::Wait { cause })?, summary))
    }

    /// Traces a job that is running, and that was started on [`Standby`](crate::Standby).
    ///
    /// It returns after the [duration](Options::duration), at the end of the job, or at SIGINT,
    /// SIGTERM, SIGHUP or SIGQUIT, unless the caller has other threads that take those. A second
    /// signal ends the wait for the last work. Whatever becomes of this process, the job goes on.
    ///
    /// If no process can be traced, it fails with [`Error::Attach`]. If only some cannot, the
    /// summary says why. With [counters](Options::counters), a process that does not stand by gets
    /// the GPUs' tracks alone.
    pub fn attach(mut self, target: Target) -> Result<Summary> {
        let refuse = |reason| Error::Attach { reason };
        let job = Running::find(target).map_err(refuse)?;
        let signals =
            Signals::hold().map_err(|it| refuse(format!("cannot watch signals: {it}")))?;
        let obstacle = job.obstacle();
        let allows_none = self.options.has_counters && target != Target::All;
        if let (Some(why), false) = (&obstacle, allows_none) {
            return Err(refuse(why.clone()));
        }
        let mut prepared = Prepared::start(&self.options, None);
        if let (Some(why), Some(other)) = (&obstacle, prepared.counters_failure()) {
            return Err(refuse(format!("{why}\n{other}")));
        }
        prepared.note = obstacle.map(|why| format!("only the GPUs' tracks are recorded: {why}"));
        let file = self.take_file()?;
        self.give_up = Arc::default();
        let wish = || [Wish::GoOn, Wish::Stop, Wish::GiveUp][signals.interruptions().min(2)];
        self.collect(job, file, prepared, None)
            .finish(wish)
            .map_err(refuse)
    }

    /// Traces this process while `work` runs, which must wait for its own GPU work.
    ///
    /// If tracing cannot start or go on, `work` still runs, and the summary says why.
    pub fn watch<T>(mut self, cupti: &Cupti, work: impl FnOnce() -> T) -> (T, Summary) {
        let (path, (started, ready)) = (self.path.clone(), mpsc::channel());
        let file = self
            .take_file()
            .inspect_err(|error| (self.options.notify)(&error.to_string()));
        let prepared = Prepared::start(&self.options, Some(cupti.clone()));
        let collect = |file| self.collect(Own::new(cupti.clone()), file, prepared, Some(started));
        let collection = file.map(collect).map_err(|error| error.to_string());
        let _ = ready.recv();
        let (result, summary) = (work(), collection.and_then(|it| it.finish(|| Wish::Stop)));
        (
            result,
            summary.unwrap_or_else(|why| summary_of_failure(&path, why)),
        )
    }

    fn take_file(&mut self) -> Result<File> {
        let path = self.path.clone();
        self.output
            .start()
            .map_err(|cause| Error::Write { path, cause })
    }

    fn collect(
        self,
        job: impl Job + 'static,
        file: File,
        prepared: Prepared,
        started: Option<Sender<()>>,
    ) -> Collection {
        let Self {
            path,
            output,
            options,
            stop: (stopped, stop),
            give_up,
        } = self;
        let mut output = Output {
            path,
            destination: Destination::new(file),
            unkept: Some(output),
        };
        // A running job may yet refuse.
        if job.kind() != Kind::Running {
            output.keep(&options);
        }
        let control = Control {
            stop: stopped,
            is_stopped: false,
            give_up,
            started,
        };
        Collection::start(
            Series {
                job: Box::new(job),
                options,
                output,
                control,
                prepared,
            },
            stop,
        )
    }
}
