//! The simulated NVML, as a test sees it.

mod functions;
mod lists;
mod machine;
mod record;
mod system;
mod table;
mod wire;

use std::sync::Arc;

use nvml::{Nvml, Status};
use parking_lot::Mutex;
use serde::Serialize;

pub use self::lists::ListQuirk;
use self::machine::{Gpu, MACHINES, Machine, Recording};
pub use self::record::record_nvml;
use crate::faults::fault_methods;
use crate::format::Format;
use crate::{Error, Result};

/// A simulated machine, and the NVML that describes it.
///
/// It answers what a real GPU answered, and "not supported" to whatever was not recorded.
/// Scripts take effect at once, in running sessions too.
#[derive(Debug, Clone)]
pub struct NvmlSim {
    slot: usize,
    state: Arc<Mutex<Machine>>,
}

impl NvmlSim {
    /// A machine with the one GPU of the embedded recording.
    pub fn new() -> Result<Self> {
        let recording = Recording::from_json(include_str!("../../recordings/nvml.json"))?;
        let (slot, state) = MACHINES.claim(Machine::new(recording))?;
        Ok(Self { slot, state })
    }

    /// Starts a session, as [`Nvml::init`] does on a real machine.
    pub fn init(&self) -> nvml::Result<Nvml> {
        let api = table::api(self.slot, &self.state.lock().faults);
        // SAFETY: the functions keep NVML's contracts, and the state keeps their slot ours.
        unsafe { nvml::raw::init(api, self.state.clone()) }
    }

    /// The GPU at `index`, to script it.
    pub fn gpu(&self, index: u32) -> Result<SimGpu<'_>> {
        let exists = (index as usize) < self.state.lock().gpus.len();
        exists
            .then_some(SimGpu {
                sim: self,
                index: index as usize,
            })
            .ok_or(Error::NoSuchGpu(index))
    }

    /// Adds a copy of the first GPU, with an index, UUID, serial and bus id of its own.
    pub fn add_gpu(&self) -> SimGpu<'_> {
        let gpus = &mut self.state.lock().gpus;
        let index = gpus.len();
        let mut answers = gpus
            .first()
            .map(|gpu| gpu.answers.clone())
            .unwrap_or_default();
        answers.renumber(index);
        gpus.push(Gpu::new(answers));
        SimGpu { sim: self, index }
    }

    /// Replaces the answer to a query about the whole machine, as [`SimGpu::set`] does.
    pub fn set(&self, query: &str, answer: impl Serialize) -> Result<()> {
        let answer = table::checked(query, answer)?;
        self.state.lock().system.0.insert(query.into(), answer);
        Ok(())
    }

    /// The number of sessions that have started and not shut down.
    pub fn sessions(&self) -> u32 {
        self.state.lock().sessions
    }

    /// The C name of each simulated function.
    pub fn functions() -> impl Iterator<Item = &'static str> {
        table::names()
    }

    fault_methods!(Status);
}

/// One GPU of an [`NvmlSim`].
#[derive(Debug, Clone, Copy)]
pub struct SimGpu<'a> {
    sim: &'a NvmlSim,
    index: usize,
}

impl SimGpu<'_> {
    /// Replaces the answer to a query.
    ///
    /// Both are written as in `recordings/nvml.json`. The query is a C function with its inputs,
    /// such as `nvmlDeviceGetClockInfo(1)`. The answer is its output, or `{"error": STATUS}`.
    /// Text that is not UTF-8 is an array of bytes.
    pub fn set(&self, query: &str, answer: impl Serialize) -> Result<()> {
        let answer = table::checked(query, answer)?;
        self.with(|gpu| gpu.answers.0.insert(query.into(), answer));
        Ok(())
    }

    /// Makes the GPU fall off the bus: every query about it fails from now on.
    pub fn lose(&self) {
        self.with(|gpu| gpu.is_lost = true);
    }

    /// Makes the process lists misbehave.
    pub fn set_list_quirk(&self, quirk: ListQuirk) {
        self.with(|gpu| gpu.quirk = Some(quirk));
    }

    fn with<T>(&self, change: impl FnOnce(&mut Gpu) -> T) -> T {
        change(&mut self.sim.state.lock().gpus[self.index])
    }
}
