//! The state behind the simulated NVML.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use nvml::raw::sys::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ListQuirk;
use super::wire::Wire;
use crate::faults::Faults;
use crate::format::Format;
use crate::slots::{self, Slots};

pub(super) static MACHINES: Slots<Machine> = Slots::new();

/// What a function gives, or the status that it fails with.
pub(super) type Outcome<T = ()> = Result<T, nvmlReturn_t>;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Recording {
    pub(super) system: Answers,
    pub(super) gpus: Vec<Answers>,
}

impl Format for Recording {
    const NAME: &'static str = "nvkit-nvml-recording";
    const VERSION: u32 = 1;
}

/// Answers by query: a function's name, followed by its inputs in brackets if it has any.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Answers(pub(super) BTreeMap<String, Value>);

pub(super) fn query(function: &str, inputs: &[Value]) -> String {
    let inputs: Vec<_> = inputs.iter().map(Value::to_string).collect();
    if inputs.is_empty() {
        function.into()
    } else {
        format!("{function}({})", inputs.join(", "))
    }
}

/// Reads a stored answer, unless it has the wrong form.
pub(super) fn parse<T: Wire>(answer: &Value) -> Option<Outcome<T>> {
    match answer.get("error") {
        Some(status) => Some(Err(
            nvmlReturn_t::decode(status).filter(|&s| s != NVML_SUCCESS)?
        )),
        None => T::decode(answer).map(Ok),
    }
}

impl Answers {
    pub(super) fn get<T: Wire>(&self, query: &str) -> Outcome<T> {
        let answer = self.0.get(query).ok_or(NVML_ERROR_NOT_SUPPORTED)?;
        parse(answer).unwrap_or(Err(NVML_ERROR_UNKNOWN))
    }

    pub(super) fn put<T: Wire>(&mut self, query: String, outcome: Outcome<T>) {
        let answer = outcome.map_or_else(|status| json!({ "error": status.0 }), |v| v.encode());
        self.0.insert(query, answer);
    }

    /// Replaces what identifies a physical board.
    pub(super) fn anonymize(&mut self, index: usize) {
        self.replace(
            "nvmlDeviceGetUUID",
            format!("GPU-00000000-0000-4000-8000-{index:012x}"),
        );
        self.replace("nvmlDeviceGetSerial", format!("{index:013}"));
    }

    /// Makes a copy of a GPU's answers those of another GPU.
    pub(super) fn renumber(&mut self, index: usize) {
        self.anonymize(index);
        for number in [
            "nvmlDeviceGetIndex",
            "nvmlDeviceGetMinorNumber",
            "nvmlDeviceGetBoardId",
        ] {
            self.replace(number, index);
        }
        let query = "nvmlDeviceGetPciInfo_v3";
        if let Ok(info) = self.get::<nvmlPciInfo_t>(query) {
            let (mut fields, domain) = (info.encode(), index);
            let place = format!("{:02X}:{:02X}.0", info.bus, info.device);
            fields["domain"] = domain.into();
            fields["busId"] = format!("{domain:08X}:{place}").into();
            fields["busIdLegacy"] = format!("{domain:04X}:{place}").into();
            self.replace(query, fields);
        }
    }

    /// An error stays: a board that has no serial number does not get one.
    fn replace(&mut self, query: &str, new: impl Into<Value>) {
        if let Some(answer) = self
            .0
            .get_mut(query)
            .filter(|old| old.get("error").is_none())
        {
            *answer = new.into();
        }
    }
}

#[derive(Debug)]
pub(super) struct Machine {
    pub(super) system: Answers,
    pub(super) gpus: Vec<Gpu>,
    pub(super) sessions: u32,
    pub(super) faults: Faults,
}

#[derive(Debug)]
pub(super) struct Gpu {
    pub(super) answers: Answers,
    pub(super) is_lost: bool,
    pub(super) quirk: Option<ListQuirk>,
    /// The moment that the ages of its samples count back from.
    pub(super) born: u64,
}

impl Gpu {
    pub(super) fn new(answers: Answers) -> Self {
        Self {
            answers,
            is_lost: false,
            quirk: None,
            born: now(),
        }
    }
}

impl Machine {
    pub(super) fn new(recording: Recording) -> Self {
        Self {
            system: recording.system,
            gpus: recording.gpus.into_iter().map(Gpu::new).collect(),
            sessions: 0,
            faults: Faults::new(super::table::names()),
        }
    }

    pub(super) fn gpu(&mut self, index: usize) -> Outcome<&mut Gpu> {
        let gpu = self
            .gpus
            .get_mut(index)
            .ok_or(NVML_ERROR_INVALID_ARGUMENT)?;
        if gpu.is_lost {
            Err(NVML_ERROR_GPU_IS_LOST)
        } else {
            Ok(gpu)
        }
    }
}

/// Microseconds since 1970, as NVML counts time.
pub(super) fn now() -> u64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH);
    elapsed.unwrap_or_default().as_micros() as u64
}

/// Runs the body of `function`, unless it is scripted to fail.
pub(super) fn enter(
    slot: usize,
    function: &str,
    body: impl FnOnce(&mut Machine) -> Outcome,
) -> nvmlReturn_t {
    let Some(machine) = MACHINES.get(slot) else {
        return NVML_ERROR_INVALID_ARGUMENT;
    };
    let mut machine = machine.lock();
    match machine.faults.enter(function) {
        Some(status) => nvmlReturn_enum(status),
        None => body(&mut machine).err().unwrap_or(NVML_SUCCESS),
    }
}

/// As [`enter`], for a function that needs a running session.
pub(super) fn with_machine(
    slot: usize,
    function: &str,
    body: impl FnOnce(&mut Machine) -> Outcome,
) -> nvmlReturn_t {
    enter(slot, function, |machine| match machine.sessions {
        0 => Err(NVML_ERROR_UNINITIALIZED),
        _ => body(machine),
    })
}

/// As [`with_machine`], for a function of one GPU.
pub(super) fn with_gpu(
    device: nvmlDevice_t,
    function: &str,
    body: impl FnOnce(&mut Gpu) -> Outcome,
) -> nvmlReturn_t {
    let (slot, index) = slots::unpack(device);
    with_machine(slot, function, |machine| body(machine.gpu(index)?))
}

/// An out-pointer as a reference. NVML refuses a null one.
///
/// # Safety
///
/// `pointer` must be null, or valid and unaliased for `'a`.
pub(super) unsafe fn out<'a, T>(pointer: *mut T) -> Outcome<&'a mut T> {
    // SAFETY: the caller's promise.
    unsafe { pointer.as_mut() }.ok_or(NVML_ERROR_INVALID_ARGUMENT)
}
