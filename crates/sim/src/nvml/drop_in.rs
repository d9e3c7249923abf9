//! The simulator as `libnvidia-ml.so.1`, for programs in any language.

use std::collections::BTreeMap;
use std::env;
use std::io::{self, Write};
use std::sync::LazyLock;

use nvml::raw::sys::*;
use serde::{Deserialize, Serialize};

use super::NvmlSim;
use super::dispatch::dispatch;
use super::layout::Word;
use super::machine::Machine;
use super::protocol::PROTOCOLS;
use crate::{Error, Result};

pub(super) const CAPTURE_VARIABLE: &str = "NVKIT_SIM_CAPTURE";
pub(super) const SCRIPTS_VARIABLE: &str = "NVKIT_SIM_SCRIPTS";

/// The scripts that a capture leaves out, as a test passes them to its child.
#[derive(Serialize, Deserialize)]
pub(super) struct Scripts {
    failures: BTreeMap<String, u32>,
    newer_struct_refusal: Option<u32>,
    invents: Option<u64>,
    energy_rates: BTreeMap<String, u64>,
}

impl Scripts {
    #[cfg(target_os = "linux")]
    pub(super) fn of(machine: &Machine) -> Result<Self, &'static str> {
        let objects = || machine.live().map(|(_, object)| object);
        if objects().any(|it| !it.hangs.is_empty() || it.quirk.is_some()) {
            return Err("it cannot be given a hang, or a list's quirk");
        }
        if !machine.files.is_empty() {
            return Err("it reads the real /sys and /proc, so it cannot be given files or sleep");
        }
        let failures = machine.faults.functions().filter_map(|(name, function)| {
            // A shared library cannot leave a symbol out.
            let status = match function.is_missing {
                true => NVML_ERROR_FUNCTION_NOT_FOUND.0,
                false => function.status,
            };
            (status != 0).then(|| (name.into(), status))
        });
        let rates = objects().filter_map(|it| Some((it.name.clone(), it.energy_rate?)));
        Ok(Self {
            failures: failures.collect(),
            newer_struct_refusal: machine.newer_struct_refusal.map(|status| status.0),
            invents: machine.invents,
            energy_rates: rates.collect(),
        })
    }

    fn apply(self, machine: &mut Machine) -> Result<()> {
        for (function, status) in self.failures {
            machine.faults.function(&function)?.status = status;
        }
        machine.newer_struct_refusal = self.newer_struct_refusal.map(nvmlReturn_enum);
        machine.invents = self.invents;
        for object in &mut machine.objects {
            object.energy_rate = self.energy_rates.get(&object.name).copied();
        }
        Ok(())
    }
}

fn load() -> Result<NvmlSim> {
    let path = env::var_os(CAPTURE_VARIABLE).filter(|path| !path.is_empty());
    let sim = path.map_or_else(NvmlSim::new, NvmlSim::from_file)?;
    if let Ok(text) = env::var(SCRIPTS_VARIABLE) {
        let scripts: Scripts = serde_json::from_str(&text).map_err(|error| Error::Script {
            query: SCRIPTS_VARIABLE.into(),
            problem: error.to_string(),
        })?;
        scripts.apply(&mut sim.state.lock())?;
    }
    Ok(sim)
}

/// The safe crate knows a simulated library by this symbol.
#[unsafe(export_name = "nvkitSimulated")]
extern "C" fn mark() {}

static SIM: LazyLock<Option<NvmlSim>> = LazyLock::new(|| {
    let sim = load();
    let label = sim
        .as_ref()
        .map_or_else(|error| vec![error.to_string()], NvmlSim::label);
    // A C caller can be told nothing else, and must not take this for a real driver.
    for line in label {
        let _ = writeln!(
            io::stderr(),
            "nvkit-sim: {}",
            line.replace(char::is_control, " ")
        );
    }
    // nvidia-ml-py overstates a buffer's size, which a driver lets pass.
    sim.inspect(|sim| sim.state.lock().pads = false).ok()
});

/// # Safety
///
/// As for [`dispatch`].
pub(super) unsafe fn call(number: usize, words: &[*mut u8]) -> *mut u8 {
    let slot = SIM.as_ref().map(|sim| sim.slot);
    if slot.is_none() && PROTOCOLS[number].name != "nvmlErrorString" {
        return NVML_ERROR_DRIVER_NOT_LOADED.to_word();
    }
    // SAFETY: the caller's promise.
    unsafe { dispatch(slot, number, words) }
}
