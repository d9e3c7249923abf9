//! The simulated CUPTI, as a test sees it.

mod activity;
mod events;
mod functions;
mod graph;
mod library;
mod playback;
mod queue;
mod record;
mod reply;
mod selection;
mod stream;
mod tracer;
mod work;
mod writer;

use std::sync::{Arc, OnceLock};

use cupti::{Cupti, Status};
use parking_lot::Mutex;

pub use self::events::Call;
pub use self::graph::{SimExecutable, SimGraph};
use self::library::{LIBRARIES, Library};
pub use self::playback::record_cupti_stream;
use self::record::Recording;
pub use self::record::record_cupti;
pub use self::stream::SimStream;
use crate::faults::fault_methods;
use crate::format::Format;
use crate::installed::{Installations, Installed};
use crate::{Error, Result};

/// A simulated CUPTI, and the CUDA program that it watches.
///
/// Its version, domains and callback names are those of a real library. The program does what the
/// test scripts, on the thread that scripts it, or [plays](Self::play) what a real one did.
///
/// ```
/// use cupti::{DriverCallback, Event};
/// use nvkit_sim::{Call, CuptiSim};
///
/// let sim = CuptiSim::new()?;
/// let (sender, kernels) = std::sync::mpsc::channel();
/// let subscriber = sim.load().subscribe(move |event| {
///     if let Event::Api(call) = event {
///         sender.send(call.kernel_symbol().map(String::from)).unwrap();
///     }
/// })?;
/// subscriber.enable_callback(DriverCallback::cuLaunchKernel)?;
///
/// sim.call(&Call::new(DriverCallback::cuLaunchKernel).symbol(c"saxpy"));
/// assert_eq!(kernels.recv()?.as_deref(), Some("saxpy"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct CuptiSim {
    slot: usize,
    state: Arc<Mutex<Library>>,
}

impl CuptiSim {
    /// The library of the embedded recording, with no subscriber.
    pub fn new() -> Result<Self> {
        let recording = Recording::from_json(include_str!("../../recordings/cupti.json"))?;
        let claimed = LIBRARIES.claim(Library::new(recording, functions::NAMES));
        let (slot, state) = claimed.ok_or(Error::TooManySimulators)?;
        Ok(Self { slot, state })
    }

    /// As [`new`](Self::new), but it has the functions, domains, records and ways of subscribing
    /// of the release with this [`Cupti::api_version`].
    pub fn with_version(version: u32) -> Result<Self> {
        // It must never change afterwards: a session decodes by the version that it began with.
        Self::new().inspect(|sim| sim.state.lock().version = version)
    }

    /// Loads the library, as [`Cupti::load`] does on a real machine.
    pub fn load(&self) -> Cupti {
        let api = functions::api(self.slot, &self.state.lock());
        // SAFETY: the functions keep CUPTI's contracts, and the state keeps their slot ours.
        unsafe { cupti::raw::load_simulated(api, self.state.clone()) }
    }

    /// Has [`Cupti::load`] load this library, on every thread, until the result is dropped.
    ///
    /// Tests that do this take turns. Afterwards `Cupti::load` fails, and never loads the real
    /// library.
    pub fn install(&self) -> Installed {
        // Each library has one state, however often it is loaded.
        static INSTALLED: Installations<(CuptiSim, OnceLock<Cupti>)> = Installations::new();
        cupti::raw::redirect(|| {
            let (sim, loaded) = &*INSTALLED.current()?;
            Some(loaded.get_or_init(|| sim.load()).clone())
        });
        INSTALLED.add((self.clone(), OnceLock::new()))
    }

    /// Lets a tool outside CUPTI, such as a debugger, hold the subscription.
    pub fn attach_other_tool(&self, name: &str) {
        self.state.lock().other_tool = Some(name.into());
    }

    /// The number of subscribers.
    pub fn subscribers(&self) -> usize {
        self.state.lock().subscribers.len()
    }

    /// What a client has done that may crash a real library, such as using a subscriber's handle
    /// after its end or on two threads at once. Each is listed once.
    pub fn breaches(&self) -> Vec<String> {
        Vec::from_iter(self.state.lock().breaches.iter().map(|&it| it.into()))
    }

    /// The C name of each simulated function.
    pub fn functions() -> impl Iterator<Item = &'static str> {
        functions::NAMES.iter().copied()
    }

    fault_methods!(Status, |_, function, _| [format!("{function}_v2")]);
}
