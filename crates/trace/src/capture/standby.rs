//! Starting a program so that it can be traced later.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::unistd::Pid;
use nvkit_agent::protocol::ATTACHED_VARIABLE;

use super::agent_file::{self, CUDA_INJECTION, NVTX_INJECTION, is_another_profiler};
use super::{procfs, program};
use crate::{Error, Result};

/// Nsight Compute sets this in the programs that it runs.
const NSIGHT_COMPUTE_VARIABLE: &str = "NV_NSIGHT_INJECTION_PORT_BASE";

/// The settings under which a program stands by for [`Recorder::attach`](crate::Recorder::attach).
///
/// ```no_run
/// use nvkit_trace::{Options, Recorder, Standby, Target};
/// use std::time::Duration;
///
/// let mut command = std::process::Command::new("./train");
/// Standby::install()?.apply(&mut command);
/// let job = command.spawn()?;
/// // At any later time, from this process or another:
/// let options = Options::new().duration(Duration::from_secs(2));
/// let summary = Recorder::create("now.pftrace", &options)?.attach(Target::Process(job.id()))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Until then the program has no CUPTI of ours, and one thread that sleeps.
#[derive(Debug, Clone)]
pub struct Standby {
    agent: PathBuf,
    stays_attached: bool,
}

impl Standby {
    /// Unpacks the agent to `nvkit` in `XDG_DATA_HOME`, or else in `~/.local/share`, or for root in
    /// `/var/lib`. Each build has a file of its own there, which is never removed or replaced.
    pub fn install() -> Result<Self> {
        Self::new(None)
    }

    /// The same, in `folder`. It is refused if other users can change that.
    pub fn install_in(folder: impl AsRef<Path>) -> Result<Self> {
        Self::new(Some(folder.as_ref()))
    }

    fn new(folder: Option<&Path>) -> Result<Self> {
        Ok(Self {
            agent: agent_file::install(folder).map_err(|reason| Error::Install { reason })?,
            stays_attached: false,
        })
    }

    /// Has CUPTI attached from the start of CUDA, and never detached. That slows launches a little.
    /// It is for a program whose kernels often wait for its own later launches, which attaching in
    /// mid-run can deadlock.
    pub fn stay_attached(mut self, stays: bool) -> Self {
        self.stays_attached = stays;
        self
    }

    /// The environment variables to set.
    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        let paths = [CUDA_INJECTION, NVTX_INJECTION].map(|name| (name, self.agent.clone().into()));
        let attached = self.stays_attached.then(|| (ATTACHED_VARIABLE, "1".into()));
        paths.into_iter().chain(attached).collect()
    }

    /// Sets those for `command`. Another profiler's are left as they are, and it then returns a
    /// sentence that says what is lost.
    pub fn apply(&self, command: &mut Command) -> Option<String> {
        let is_nsight_compute = Path::new(command.get_program()).ends_with("ncu")
            || variable(command, NSIGHT_COMPUTE_VARIABLE).is_some();
        let cause = if has_another_profiler(command, CUDA_INJECTION) {
            format!("{CUDA_INJECTION} names another profiler")
        } else if is_nsight_compute {
            command.env_remove(CUDA_INJECTION);
            "Nsight Compute refuses to run beside another profiler".into()
        } else {
            let is_taken = has_another_profiler(command, NVTX_INJECTION);
            let ours = self.variables().into_iter();
            command.envs(ours.filter(|(name, _)| !(is_taken && *name == NVTX_INJECTION)));
            return is_taken.then(|| {
                format!(
                    "{NVTX_INJECTION} names another profiler, so traces will have no NVTX ranges"
                )
            });
        };
        Some(format!("{cause}, so the program does not stand by"))
    }

    /// Replaces this process with `command`, which gets the signal settings that it began with. It
    /// returns only if that fails.
    pub fn exec(mut command: Command) -> Error {
        let cause = program::exec(&mut command);
        let program = command.get_program().into();
        Error::Spawn { program, cause }
    }
}

/// Whether this very process stands by, and the caller may trace it. Asking does not wake it.
pub fn is_standing_by(pid: u32) -> bool {
    procfs::stands_by(Pid::from_raw(pid.cast_signed()))
}

pub(super) fn has_another_profiler(command: &Command, name: &str) -> bool {
    variable(command, name).is_some_and(|value| is_another_profiler(value.as_ref()))
}

fn variable(command: &Command, name: &str) -> Option<OsString> {
    let own = command.get_envs().find(|(other, _)| *other == name);
    own.map_or_else(|| env::var_os(name), |(_, value)| value.map(Into::into))
}
