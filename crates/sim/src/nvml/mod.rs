//! The simulated NVML, as a test sees it.

mod abi;
mod answers;
mod call;
mod capture;
mod changes;
#[cfg(all(feature = "drop-in", target_os = "linux"))]
mod child;
mod dispatch;
#[cfg(feature = "drop-in")]
mod drop_in;
mod generated;
mod gpu;
mod history;
mod host;
mod invent;
mod layout;
mod machine;
mod old_driver;
mod places;
mod preset;
mod protocol;
mod record;
mod reply;
mod resource;
mod rules;
mod script;
mod signature;
mod special;
mod versions;
mod wire;

use std::path::Path;
use std::sync::{Arc, OnceLock};

use nvml::events::SystemEventTypes;
use nvml::raw::Simulator;
use nvml::raw::sys::NVML_ERROR_INVALID_ARGUMENT;
use nvml::{InitFlags, Nvml, Status};
use parking_lot::Mutex;
use serde::Serialize;

use self::answers::{checked, failure, function_of};
use self::capture::Capture;
pub use self::gpu::{Hang, SimGpu};
pub use self::machine::ListQuirk;
use self::machine::{MACHINES, Machine, SYSTEM, kind_of};
pub use self::preset::Preset;
use self::protocol::{PROTOCOLS, Protocol};
pub use self::record::{Identifiers, capture, capture_with_notices};
use self::resource::Event;
pub use self::script::{Process, Reading, RowRemapping, SimLink, SimVgpu};
use self::special::events::raise;
use crate::faults::fault_methods;
use crate::format::{Format, read_text};
use crate::installed::{Installations, Installed};
use crate::{Error, Result};

/// A simulated machine, and the NVML that describes it.
///
/// It answers what a real machine answered, and "not supported" to whatever was not recorded.
/// Scripts take effect at once, in running sessions too.
#[derive(Debug, Clone)]
pub struct NvmlSim {
    slot: usize,
    state: Arc<Mutex<Machine>>,
}

impl NvmlSim {
    /// A machine with the one GPU of the embedded capture.
    pub fn new() -> Result<Self> {
        static EMBEDDED: OnceLock<Capture> = OnceLock::new();
        match EMBEDDED.get() {
            Some(capture) => Self::start(capture),
            None => {
                let capture = Capture::parse(include_str!("../../recordings/nvml.json"))?;
                Self::start(EMBEDDED.get_or_init(|| capture))
            }
        }
    }

    /// A machine with `count` copies of that GPU, or the one if `count` is zero.
    pub fn with_gpus(count: u32) -> Result<Self> {
        let sim = Self::new()?;
        (1..count).try_for_each(|_| sim.add_gpu().map(drop))?;
        Ok(sim)
    }

    /// The machine in a file from `nvkit capture`, [`capture`] or [`to_json`](Self::to_json).
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let loaded = read_text(path).and_then(|text| Self::from_json(&text));
        loaded.map_err(|error| match error {
            Error::Capture { problem, .. } => Error::Capture {
                path: Some(path.into()),
                problem,
            },
            error => error,
        })
    }

    /// As [`from_file`](Self::from_file), from the file's text.
    pub fn from_json(text: &str) -> Result<Self> {
        Self::start(&Capture::parse(text)?)
    }

    fn start(capture: &Capture) -> Result<Self> {
        let claimed = MACHINES.claim(capture.to_machine());
        let (slot, state) = claimed.ok_or(Error::TooManySimulators)?;
        state.lock().slot = slot;
        Ok(Self { slot, state })
    }

    /// This machine as a capture, with its scripted answers and lost GPUs, and the labels that say
    /// so. Hangs, events, sleep, files and the faults of single functions are left out.
    pub fn to_json(&self) -> Result<String> {
        Capture::of(&self.state.lock()).to_json()
    }

    /// As [`capture`] of one of its sessions, but keeping the labels of what is scripted.
    pub fn capture(&self, identifiers: Identifiers) -> Result<String> {
        let mut machine = record::record(&self.init()?, identifiers, |_| {})?;
        machine.scripted.extend(self.scripted());
        Capture::of(&machine).to_json()
    }

    /// Starts a session, as [`Nvml::init`] does on a real machine.
    pub fn init(&self) -> nvml::Result<Nvml> {
        self.simulator().init(InitFlags::empty())
    }

    /// Has [`Nvml::init`] start this machine, on every thread, until the result is dropped. So do
    /// [`Nvml::init_if_awake`] and the builder, even if it is given a path.
    ///
    /// Tests that do this take turns. Afterwards `Nvml::init` fails, and never loads the real
    /// library.
    ///
    /// ```
    /// let sim = nvkit_sim::NvmlSim::with_gpus(2)?;
    /// let _installed = sim.install();
    ///
    /// let nvml = std::thread::spawn(nvml::Nvml::init).join().unwrap()?;
    /// assert_eq!((nvml.is_simulated(), nvml.device_count()?), (true, 2));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn install(&self) -> Installed {
        static INSTALLED: Installations<NvmlSim> = Installations::new();
        Simulator::redirect(|| Some(INSTALLED.current()?.simulator()));
        INSTALLED.add(self.clone())
    }

    fn simulator(&self) -> Simulator {
        let api = {
            let machine = self.state.lock();
            abi::api(self.slot, |name| machine.faults.exports(name))
        };
        // SAFETY: the functions keep NVML's contracts, and the state keeps their slot ours.
        unsafe { Simulator::new(api, self.host_files(), self.state.clone()) }
    }

    /// Each way in which this machine is not as it was recorded, such as "gpu3 is lost".
    pub fn scripted(&self) -> Vec<String> {
        self.state.lock().scripted.iter().cloned().collect()
    }

    /// Lines for a user, which say that this is no real machine, and what is scripted.
    pub fn label(&self) -> Vec<String> {
        let notes = self
            .scripted()
            .into_iter()
            .map(|note| format!("Scripted: {note}"));
        let first = "Simulated: this is a recording, not this machine.".into();
        std::iter::once(first).chain(notes).collect()
    }

    /// The GPU at `index`, to script it.
    pub fn gpu(&self, index: u32) -> Result<SimGpu<'_>> {
        let object = self.state.lock().find(&format!("gpu{index}"));
        Ok(SimGpu::new(self, object.ok_or(Error::NoSuchGpu { index })?))
    }

    /// Adds a copy of the first GPU, with an index, UUID, serial and bus id of its own. It has
    /// none of the first's MIG devices or running vGPUs, and its links to other GPUs are down.
    pub fn add_gpu(&self) -> Result<SimGpu<'_>> {
        self.gpu(0)?.copy().inspect(script::detach_copy)
    }

    /// Has the driver list these GPUs, in this order, as when one is added or removed. The numbers
    /// are those of [`gpu`](Self::gpu), which stay as they are.
    pub fn list_gpus(&self, order: &[u32]) -> Result<()> {
        let gpus = order.iter().map(|&number| Ok(self.gpu(number)?.object));
        let gpus = gpus.collect::<Result<Vec<_>>>()?;
        let machine = &mut *self.state.lock();
        let by_index = |index| format!("nvmlDeviceGetHandleByIndex_v2({index})");
        let system = &mut machine.objects[SYSTEM].answers;
        for index in 0..system
            .number("nvmlDeviceGetCount_v2")
            .unwrap_or(0)
            .min(1024)
        {
            system.put(by_index(index), failure(NVML_ERROR_INVALID_ARGUMENT));
        }
        system.put("nvmlDeviceGetCount_v2", gpus.len());
        for (index, gpu) in (0..).zip(gpus) {
            machine.objects[gpu]
                .answers
                .put("nvmlDeviceGetIndex", index);
            let name = machine.objects[gpu].name.clone();
            machine.objects[SYSTEM].answers.put(by_index(index), name);
        }
        machine.scripted.insert("the GPUs are renumbered".into());
        Ok(())
    }

    /// Replaces the answer to a query about the whole machine or a vGPU, as [`SimGpu::set`] does.
    pub fn set(&self, query: &str, answer: impl Serialize) -> Result<()> {
        self.set_on(SYSTEM, query, answer)
    }

    fn set_on(&self, object: usize, query: &str, answer: impl Serialize) -> Result<()> {
        let protocol = protocol_of(function_of(query))?;
        let refuse = |problem| Error::Script {
            query: query.into(),
            problem,
        };
        let answer = serde_json::to_value(answer).map_err(|error| refuse(error.to_string()))?;
        let machine = &mut *self.state.lock();
        let kind = kind_of(&machine.objects[object].name);
        let query = checked(protocol, kind, (query, &answer), &|name| machine.find(name));
        versions::set(machine, object, protocol, query.map_err(refuse)?, answer).map_err(refuse)?;
        machine.note(object, "has scripted answers");
        Ok(())
    }

    /// From now on, makes up an answer to nearly every query that is not scripted, in place of the
    /// recorded one. The answers have the right form and no meaning, and follow from `seed`.
    ///
    /// This runs the code for hardware that was not recorded, such as enclosures or vGPUs.
    pub fn invent_answers(&self, seed: u64) {
        let machine = &mut *self.state.lock();
        machine.invents = Some(seed);
        machine.scripted.insert("answers are invented".into());
    }

    /// Blocks every call of one C function, such as `nvmlInit_v2`, until the result is dropped. If
    /// the safe crate calls a newer version in its place, that is blocked too.
    pub fn hang_in(&self, function: &str) -> Result<Hang> {
        Hang::start_in(self, SYSTEM, function)
    }

    /// Reports that the driver has taken on or let go of a GPU.
    pub fn raise(&self, event_type: SystemEventTypes, gpu_id: u32) {
        let event = Event {
            object: SYSTEM,
            event_type: Some(event_type.bits()),
            data: gpu_id.into(),
            details: serde_json::json!({}),
        };
        raise(&mut self.state.lock(), &event);
    }

    /// Each setter that has succeeded, in order, such as
    /// `gpu0: nvmlDeviceSetPowerManagementLimit(300000)`.
    pub fn changes(&self) -> Vec<String> {
        self.state.lock().changes.clone()
    }

    /// Each way in which a caller has broken a function's contract, such as a wrong struct version,
    /// which a fallback might otherwise hide.
    pub fn breaches(&self) -> Vec<String> {
        self.state.lock().breaches.iter().cloned().collect()
    }

    /// The number of sessions that have started and not shut down.
    pub fn sessions(&self) -> u32 {
        self.state.lock().sessions
    }

    /// The number of event sets and GPM samples that have been allocated and not freed.
    pub fn allocations(&self) -> usize {
        self.state.lock().resources.len()
    }

    /// The C name of each simulated function, which is every one in the header.
    pub fn functions() -> impl Iterator<Item = &'static str> {
        PROTOCOLS.iter().map(|protocol| protocol.name)
    }

    fault_methods!(Status, versions::failing_with);
}

/// The function that a script names.
fn protocol_of(function: &str) -> Result<&'static Protocol> {
    Protocol::named(function).ok_or_else(|| Error::UnknownFunction {
        name: function.into(),
    })
}
