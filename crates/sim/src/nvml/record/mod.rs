//! Capturing a machine's answers. It calls the C functions itself, so that a mistake in the safe
//! crate cannot get into the capture that tests it, and it calls none that changes anything.

mod identifiers;
mod inputs;
mod invoke;
mod special;
mod watchdog;

use std::collections::HashSet;

use nvml::Nvml;
use nvml::raw::InstanceGuard;
use nvml::raw::sys::*;
use serde_json::Value;

pub(super) use self::identifiers::replace_identifiers;
use self::watchdog::Progress;
use super::answers::{Answers, Outcome, failure, query};
use super::capture::Capture;
use super::history;
use super::machine::{Machine, SYSTEM, kind_of};
use super::protocol::{PROTOCOLS, Protocol};
use crate::Result;
use crate::format::Format;

const HANDLE_BY_INDEX: &str = "nvmlDeviceGetHandleByIndex_v2";

/// Whether a capture keeps what identifies a machine.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Identifiers {
    /// UUIDs, serial numbers, host names and the like are replaced, and a process keeps only the
    /// name of its file.
    #[default]
    Replace,
    /// They stay as they are.
    Keep,
}

/// Asks a machine every read-only question that NVML has, and returns the answers as the JSON that
/// [`NvmlSim::from_file`](crate::NvmlSim::from_file) replays. It takes a second or two for each
/// GPU.
///
/// A GPU that is lost or forbidden is recorded as such. One that leaves a call unanswered for 5 s
/// is recorded as timing out, and the capture's [labels](crate::NvmlSim::scripted) say so.
pub fn capture(nvml: &Nvml, identifiers: Identifiers) -> Result<String> {
    capture_with_notices(nvml, identifiers, |_| {})
}

/// As [`capture`], and tells `notify` of each GPU or function that it gives up on.
pub fn capture_with_notices(
    nvml: &Nvml,
    identifiers: Identifiers,
    notify: impl FnMut(&str),
) -> Result<String> {
    let mut machine = record(nvml, identifiers, notify)?;
    // Or what is made up there would pass for recorded here.
    if nvml.is_simulated() {
        machine
            .scripted
            .insert("it is a capture of a simulator".into());
    }
    Capture::of(&machine).to_json()
}

pub(super) fn record(
    nvml: &Nvml,
    identifiers: Identifiers,
    notify: impl FnMut(&str),
) -> Result<Machine> {
    let nvml = nvml.clone();
    let record = move |progress: &Progress| record_once(&nvml, identifiers, progress);
    watchdog::run(record, notify)
}

fn record_once(nvml: &Nvml, identifiers: Identifiers, progress: &Progress) -> Result<Machine> {
    progress.begin(None, "nvmlDeviceGetCount_v2");
    let indices = 0..nvml.device_count()?.min(inputs::MOST as u32);
    let indices = indices.filter(|&index| progress.begin(Some(index), HANDLE_BY_INDEX));
    let gpus = indices.flat_map(|index| nvml.device_by_index(index));
    let _guards = Vec::from_iter(gpus.map(|gpu| InstanceGuard::new(&gpu)));
    let mut recorder = Recorder {
        api: nvml::raw::api(nvml),
        progress,
        machine: Machine::new(),
        handles: vec![std::ptr::null_mut()],
        asked: HashSet::new(),
        left_out: Vec::new(),
    };
    // Answers lead to further questions and objects, such as the links that a GPU has.
    let mut asked = usize::MAX;
    while std::mem::replace(&mut asked, recorder.asked.len()) != asked {
        for index in 0..recorder.handles.len() {
            recorder.ask(index);
        }
    }
    let mut machine = recorder.machine;
    let notes = progress.unanswered.iter().map(ToString::to_string);
    machine.scripted.extend(notes);
    if identifiers == Identifiers::Replace {
        for (index, object) in machine.objects.iter_mut().enumerate() {
            replace_identifiers(&mut object.answers, index.saturating_sub(1));
        }
    }
    Ok(machine)
}

struct Recorder<'a> {
    api: &'a Api,
    progress: &'a Progress,
    machine: Machine,
    /// The real handle of each object. The session and the guards keep them live.
    handles: Vec<*mut u8>,
    asked: HashSet<(usize, String)>,
    left_out: Vec<usize>,
}

impl Recorder<'_> {
    /// Asks an object whatever it has not been asked yet.
    fn ask(&mut self, index: usize) {
        let name = self.machine.objects[index].name.clone();
        if self.left_out.contains(&index) {
            return;
        }
        if kind_of(&name) == Some("gpu") && self.asked.insert((index, String::new())) {
            self.ask_special(index);
        }
        let own =
            |(_, each): &(usize, &Protocol)| each.is_recorded() && each.subject == kind_of(&name);
        for (number, protocol) in PROTOCOLS.iter().enumerate().filter(own) {
            for form in &protocol.forms {
                for mut inputs in inputs::combinations(&self.machine, index, protocol, form) {
                    inputs.extend(form.label.map(Value::from));
                    let query = query(protocol.name, &inputs);
                    if self.asked.insert((index, query.clone())) {
                        let known = self.handles.len();
                        let mut answer = match self.begin(index, protocol.name, &inputs) {
                            true => self.invoke(index, number, form, &inputs),
                            false => Err(NVML_ERROR_TIMEOUT),
                        };
                        self.leave_out_hung_gpus(protocol.name, known);
                        if let (Ok(answer), Some(_)) = (&mut answer, form.since) {
                            history::record(answer);
                        }
                        self.put(index, protocol.otherwise(), query, answer);
                    }
                }
            }
        }
    }

    /// Tells the watchdog of a call, and returns whether that is worth making.
    fn begin(&self, object: usize, function: &'static str, inputs: &[Value]) -> bool {
        let root = self.machine.objects[object].name.split('/').next();
        let gpu = match inputs {
            [index] if function == HANDLE_BY_INDEX => index.as_u64().map(|it| it as u32),
            // With a second GPU, either may be the one that hangs.
            [Value::String(_), ..] => None,
            _ => root.and_then(|name| name.strip_prefix("gpu")?.parse().ok()),
        };
        self.progress.begin(gpu, function)
    }

    /// Every GPU that answers is first met by its index. So one that `function` has just added to
    /// the `known` objects in another way, as a neighbour, is one that hangs.
    fn leave_out_hung_gpus(&mut self, function: &str, known: usize) {
        if !self.progress.unanswered.is_empty() && !function.contains("HandleByIndex") {
            let is_gpu = |&index: &usize| kind_of(&self.machine.objects[index].name) == Some("gpu");
            self.left_out
                .extend((known..self.handles.len()).filter(is_gpu));
        }
    }

    /// Keeps an answer, unless it is the status that no answer gives anyway.
    fn put(
        &mut self,
        index: usize,
        otherwise: nvmlReturn_t,
        query: String,
        answer: Outcome<Value>,
    ) {
        if answer != Err(otherwise) {
            (self.machine.objects[index].answers).put(query, answer.unwrap_or_else(failure));
        }
    }

    /// The name of the object behind a handle that `owner` has given for `inputs`.
    fn name(&mut self, owner: usize, inputs: &[Value], kind: &str, handle: usize) -> Value {
        let is_it = |index: &usize| {
            self.handles[*index].addr() == handle
                && kind_of(&self.machine.objects[*index].name) == Some(kind)
        };
        if let Some(known) = (1..self.handles.len()).find(is_it) {
            return self.machine.objects[known].name.clone().into();
        }
        let stem = match (owner, kind) {
            (SYSTEM, _) => kind.into(),
            (_, "gpu") => format!("{}/mig", self.machine.objects[owner].name),
            _ => format!("{}/{kind}", self.machine.objects[owner].name),
        };
        // A GPU is named after its index, which stays right if one before it is lost.
        let first = inputs
            .first()
            .filter(|_| owner == SYSTEM)
            .and_then(Value::as_u64);
        let name = self.machine.unused_name(&stem, first.unwrap_or(0));
        self.machine.add(&*name, Answers::default());
        self.handles
            .push(std::ptr::with_exposed_provenance_mut(handle));
        name.into()
    }
}

fn outcome(status: nvmlReturn_t) -> Outcome {
    (status == NVML_SUCCESS).then_some(()).ok_or(status)
}
