//! The real machine or a simulated one, and waiting for a driver that may never answer.

use std::fmt;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use nvkit_sim::NvmlSim;
use nvml::snapshot::Missing;
use nvml::{HostFiles, Nvml, Status};

use crate::render::terminal::escape;

/// Without persistence mode, starting NVML takes seconds for each GPU.
pub(crate) const START_TIMEOUT: Duration = Duration::from_secs(60);

/// A healthy GPU answers in milliseconds.
pub(crate) const GPU_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub(crate) struct Machine {
    pub(crate) sim: Option<NvmlSim>,
}

/// Why there is no session.
#[derive(Debug)]
pub(crate) enum StartError {
    Nvml(nvml::Error),
    NoResult(NoResult),
}

impl Machine {
    pub(crate) fn init(&self) -> nvml::Result<Nvml> {
        self.sim.as_ref().map_or_else(Nvml::init, NvmlSim::init)
    }

    pub(crate) fn host_files(&self) -> HostFiles {
        (self.sim.as_ref()).map_or_else(HostFiles::real, NvmlSim::host_files)
    }

    /// Starts a session and gives it to `first`, and waits for both no longer than `timeout`.
    pub(crate) fn start<T: Send + 'static>(
        &self,
        timeout: Duration,
        first: impl FnOnce(Nvml) -> nvml::Result<T> + Send + 'static,
    ) -> Result<T, StartError> {
        let machine = self.clone();
        let started = within(timeout, move || first(machine.init()?));
        started
            .map_err(StartError::NoResult)?
            .map_err(StartError::Nvml)
    }

    /// Lines that say what is simulated. The real machine has none.
    pub(crate) fn label(&self) -> Vec<String> {
        self.sim.as_ref().map(NvmlSim::label).unwrap_or_default()
    }

    /// The label, to go above a result.
    pub(crate) fn heading(&self) -> String {
        self.label()
            .iter()
            .map(|line| escape(line) + "\n")
            .collect()
    }
}

impl fmt::Display for StartError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nvml(error) => writeln!(f, "{error}")?,
            Self::NoResult(cause) => writeln!(f, "NVML did not start: {cause}")?,
        }
        f.write_str("Run `nvkit doctor` for the cause, or `nvkit --sim` to try it without a GPU.")
    }
}

impl std::error::Error for StartError {}

/// Why work on another thread gave no result.
#[derive(Debug)]
pub(crate) enum NoResult {
    Late(Duration),
    NoThread,
}

impl fmt::Display for NoResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Late(timeout) => {
                let timeout = humantime::format_duration(*timeout);
                write!(f, "the driver gave no answer in {timeout}")
            }
            Self::NoThread => f.write_str("a thread could not be started, or has died"),
        }
    }
}

/// Runs `work` on a thread, which is left behind if it takes longer than `timeout`.
pub(crate) fn within<T: Send + 'static>(
    timeout: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, NoResult> {
    let (sender, result) = mpsc::channel();
    let thread = thread::Builder::new().spawn(move || _ = sender.send(work()));
    thread.or(Err(NoResult::NoThread))?;
    result.recv_timeout(timeout).map_err(|error| match error {
        mpsc::RecvTimeoutError::Timeout => NoResult::Late(timeout),
        mpsc::RecvTimeoutError::Disconnected => NoResult::NoThread,
    })
}

/// What is wrong with a GPU, and where to look.
pub(crate) fn explain(index: u32, why: Missing) -> String {
    match why {
        Missing::Lost => format!("GPU {index}: {}", Status::GpuLost),
        Missing::Hung => format!("GPU {index}: {why}; see the kernel log"),
        _ => format!("GPU {index}: {why}"),
    }
}

/// Why a reading is missing, in one word.
pub(crate) fn word(why: Missing) -> &'static str {
    match why {
        Missing::Unsupported => "unsupported",
        Missing::Denied => "denied",
        Missing::Lost => "lost",
        Missing::Hung => "hung",
        Missing::Asleep => "asleep",
        Missing::Impossible => "impossible",
        _ => "error",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_that_hangs_is_given_up() {
        let sim = NvmlSim::new().unwrap();
        let _hang = sim.hang_in("nvmlInit_v2").unwrap();
        let error = Machine { sim: Some(sim) }.start(Duration::from_millis(20), Ok);
        let error = error.unwrap_err().to_string();
        assert!(error.contains("no answer in 20ms"), "{error}");
    }
}
