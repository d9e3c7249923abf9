//! Scripting one GPU.

use nvml::PciAddress;
use nvml::events::EventTypes;
use nvml::raw::sys::*;
use serde::Serialize;
use serde_json::{Value, json};

use super::answers::{Answers, failure, function_of};
use super::layout::Reflect;
use super::machine::{Machine, SYSTEM};
use super::record::replace_identifiers;
use super::resource::Event;
use super::special::events::raise;
use super::special::{address, mig};
use super::wire::Writer;
use super::{ListQuirk, NvmlSim, protocol_of, versions};
use crate::{Error, Result};

/// One GPU of an [`NvmlSim`].
///
/// A method such as [`set_temperature`](Self::set_temperature) changes every function and field
/// that tells of its reading. Those that the GPU's driver lacks stay so, unless it lacks them all:
/// then it gains the reading.
#[derive(Debug, Clone, Copy)]
pub struct SimGpu<'a> {
    pub(super) sim: &'a NvmlSim,
    pub(super) object: usize,
}

/// A driver that does not return from some calls. Dropping this lets them go on.
#[derive(Debug)]
#[must_use = "the hang ends when this is dropped"]
pub struct Hang {
    sim: NvmlSim,
    object: usize,
    functions: Vec<Option<&'static str>>,
}

impl<'a> SimGpu<'a> {
    pub(super) fn new(sim: &'a NvmlSim, object: usize) -> Self {
        Self { sim, object }
    }

    /// Replaces the answer to one query, for what has no method of its own.
    ///
    /// Both are written as in a capture. The query is a C function with its inputs, such as
    /// `nvmlDeviceGetClockInfo(1)`. The answer is its output, or `{"error": STATUS}`. If either has
    /// the wrong form, the error says what is expected.
    ///
    /// If the safe crate calls a newer version in its place, that follows, unless you have set it
    /// too. A function or a struct that this machine's library lacks is refused.
    pub fn set(&self, query: &str, answer: impl Serialize) -> Result<()> {
        self.sim.set_on(self.object, query, answer)
    }

    /// Makes the GPU fall off the bus: it raises Xid 79, and every query about it fails.
    pub fn lose(&self) {
        self.raise_xid(79);
        self.with("is lost", |machine| {
            machine.objects[self.object].is_lost = true
        });
    }

    /// Brings a lost GPU back.
    pub fn recover(&self) {
        let machine = &mut *self.sim.state.lock();
        let gpu = &mut machine.objects[self.object];
        gpu.is_lost = false;
        machine.scripted.remove(&format!("{} is lost", gpu.name));
    }

    /// Blocks every call about this GPU, until the result is dropped.
    pub fn hang(&self) -> Hang {
        Hang::start(self.sim, self.object, vec![None])
    }

    /// Blocks the calls of one C function about this GPU, until the result is dropped. If the safe
    /// crate calls a newer version in its place, that is blocked too.
    pub fn hang_in(&self, function: &str) -> Result<Hang> {
        if protocol_of(function)?.subject.is_none() {
            let problem = "it names no GPU; use `NvmlSim::hang_in`".into();
            let query = function.into();
            return Err(Error::Script { query, problem });
        }
        Hang::start_in(self.sim, self.object, function)
    }

    /// Reports an event to the sets that are registered for it.
    pub fn raise(&self, event_type: EventTypes, data: u64) {
        self.send(Some(event_type.bits()), data, json!({}));
    }

    /// Reports a critical error.
    pub fn raise_xid(&self, xid: u64) {
        self.raise(EventTypes::CRITICAL_XID_ERROR, xid);
    }

    /// Reports an operational event, whatever the thresholds of the sets that watch for them.
    /// `details` has fields of `nvmlEventSetWait_v3_t`.
    pub fn raise_operational(&self, details: impl Serialize, xid: Option<u32>) -> Result<()> {
        let refuse = |problem| Error::Script {
            query: "nvmlEventSetWait_v3".into(),
            problem,
        };
        let details = serde_json::to_value(details).map_err(|error| refuse(error.to_string()))?;
        let writer = Writer {
            find: &|_| None,
            is_strict: true,
        };
        writer
            .to_bytes(nvmlEventSetWait_v3_t::TYPE, &details)
            .map_err(refuse)?;
        self.send(None, xid.unwrap_or(0).into(), details);
        Ok(())
    }

    fn send(&self, event_type: Option<u64>, data: u64, details: Value) {
        let object = self.object;
        raise(
            &mut self.sim.state.lock(),
            &Event {
                object,
                event_type,
                data,
                details,
            },
        );
    }

    /// Turns MIG on, and adds a MIG device of each profile, such as `"3g.40gb"`. They are placed in
    /// order, so the largest should come first.
    pub fn split(&self, profiles: &[&str]) -> Result<()> {
        self.with("is split by MIG", |machine| {
            let refuse = |problem| Error::Script {
                query: "MIG".into(),
                problem,
            };
            mig::switch(machine, self.object, true)
                .map_err(|_| refuse("this GPU has none".into()))?;
            let offered = mig::profiles(machine, self.object);
            let names = offered
                .iter()
                .map(|each| each["name"].as_str().unwrap_or(""));
            let names: Vec<_> = names.map(|name| name.trim_start_matches("MIG ")).collect();
            for wanted in profiles {
                let position = names
                    .iter()
                    .position(|name| name == wanted)
                    .ok_or_else(|| {
                        refuse(format!(
                            "this GPU has no profile {wanted:?}, only {}",
                            names.join(", ")
                        ))
                    })?;
                let id = |profile: &Value| profile["id"].as_u64().unwrap_or(0);
                let added = mig::add(machine, self.object, id(&offered[position]), None).and_then(
                    |instance| {
                        let whole = mig::profiles(machine, instance).last().map_or(0, id);
                        mig::add(machine, instance, whole, None)
                    },
                );
                added.map_err(|_| refuse(format!("there is no room left for {wanted}")))?;
            }
            Ok(())
        })
    }

    /// The MIG device at `index`, to script it.
    pub fn mig_device(&self, index: u32) -> Result<Self> {
        let machine = &*self.sim.state.lock();
        let query = format!("nvmlDeviceGetMigDeviceHandleByIndex({index})");
        let name = machine.objects[self.object].answers.value(&query);
        let object = name.and_then(|name| machine.find(name.as_str()?));
        let problem = "this GPU has no such MIG device".into();
        Ok(Self::new(
            self.sim,
            object.ok_or(Error::Script { query, problem })?,
        ))
    }

    /// Makes the process lists misbehave.
    pub fn set_list_quirk(&self, quirk: ListQuirk) {
        self.sim.state.lock().objects[self.object].quirk = Some(quirk);
    }

    /// Gives `status` for each query that has an answer and is `chosen`.
    pub(super) fn fail_where(&self, status: nvmlReturn_t, chosen: impl Fn(&str) -> bool) {
        self.with_answers("has scripted answers", |answers| {
            let queries = Vec::from_iter(answers.queries().filter(|it| chosen(it)).cloned());
            answers.extend(queries.into_iter().map(|it| (it, failure(status))));
        });
    }

    /// Adds a copy of this GPU to the machine, beside the others and with no MIG instances.
    pub(super) fn copy(&self) -> Result<Self> {
        let machine = &mut *self.sim.state.lock();
        let index = (machine.objects[SYSTEM]
            .answers
            .number("nvmlDeviceGetCount_v2"))
        .unwrap_or(0);
        let name = format!("gpu{index}");
        if machine.find(&name).is_some() || index >= 1024 {
            let (query, problem) = (name, "the machine has no room for it".into());
            return Err(Error::Script { query, problem });
        }
        let mut answers = machine.objects[self.object].answers.clone();
        renumber(&mut answers, index);
        let others: Vec<_> = (0..index)
            .filter_map(|n| machine.find(&format!("gpu{n}")))
            .collect();
        let object = machine.add(&*name, answers);
        for other in others {
            connect(machine, object, other);
            connect(machine, other, object);
        }
        let system = &mut machine.objects[SYSTEM].answers;
        system.put("nvmlDeviceGetCount_v2", index + 1);
        system.put(format!("nvmlDeviceGetHandleByIndex_v2({index})"), name);
        machine
            .scripted
            .insert("further GPUs are copies of the first".into());
        Ok(Self::new(self.sim, object))
    }

    pub(super) fn with<T>(&self, note: &str, change: impl FnOnce(&mut Machine) -> T) -> T {
        let machine = &mut *self.sim.state.lock();
        machine.note(self.object, note);
        change(machine)
    }

    pub(super) fn with_answers<T>(&self, note: &str, change: impl FnOnce(&mut Answers) -> T) -> T {
        self.with(note, |it| change(&mut it.objects[self.object].answers))
    }

    /// The error for a script that does not suit this GPU.
    pub(super) fn refuse(&self, what: impl ToString, problem: &str) -> Error {
        let name = &self.sim.state.lock().objects[self.object].name;
        let (query, problem) = (what.to_string(), format!("{name} {problem}"));
        Error::Script { query, problem }
    }
}

impl Hang {
    fn start(sim: &NvmlSim, object: usize, functions: Vec<Option<&'static str>>) -> Self {
        sim.state.lock().objects[object].hangs.extend(&functions);
        Self {
            sim: sim.clone(),
            object,
            functions,
        }
    }

    pub(super) fn start_in(sim: &NvmlSim, object: usize, function: &str) -> Result<Self> {
        let function = protocol_of(function)?.name;
        let others = versions::called_instead(&sim.state.lock().faults, function);
        let functions = others.into_iter().chain([function]).map(Some);
        Ok(Self::start(sim, object, functions.collect()))
    }
}

impl Drop for Hang {
    fn drop(&mut self) {
        let hangs = &mut self.sim.state.lock().objects[self.object].hangs;
        for function in &self.functions {
            if let Some(own) = hangs.iter().position(|each| each == function) {
                hangs.remove(own);
            }
        }
    }
}

const NEAREST: &str = "nvmlDeviceGetTopologyNearestGpus";

/// Makes a copy of a GPU's answers those of the GPU at `index`.
fn renumber(answers: &mut Answers, index: u64) {
    replace_identifiers(answers, index as usize);
    for number in ["Index", "MinorNumber", "BoardId", "ModuleId"] {
        answers.edit(&format!("nvmlDeviceGet{number}"), |answer| {
            *answer = index.into()
        });
    }
    let place = address(answers).unwrap_or_default();
    let place = PciAddress {
        domain: place.domain.wrapping_add(index as u32),
        ..place
    };
    for query in ["nvmlDeviceGetPciInfo_v3", "nvmlDeviceGetPciInfoExt"] {
        answers.edit(query, |info| {
            (info["domain"], info["busId"]) = (place.domain.into(), place.to_string().into());
            if let Some(legacy) = info.get_mut("busIdLegacy") {
                *legacy = place.to_string()[4..].into();
            }
        });
    }
    // What refers to other objects is the original's own.
    let emptied = answers.queries().filter_map(|query| {
        let answer = match function_of(query) {
            "nvmlDeviceGetMigDeviceHandleByIndex" | "nvmlDeviceGetGpuInstanceById" => {
                failure(NVML_ERROR_NOT_FOUND)
            }
            "nvmlDeviceGetGpuInstances" | NEAREST => json!([]),
            _ => return None,
        };
        answers.value(query).map(|_| (query.clone(), answer))
    });
    let emptied: Vec<_> = emptied.collect();
    answers.extend(emptied);
}

/// Puts `other` in the same NUMA node as `gpu`, and lets `gpu` reach it.
fn connect(machine: &mut Machine, gpu: usize, other: usize) {
    let other = machine.objects[other].name.clone();
    let answers = &mut machine.objects[gpu].answers;
    answers.put(
        format!("nvmlDeviceGetTopologyCommonAncestor({other:?})"),
        NVML_TOPOLOGY_NODE.0,
    );
    answers.put(format!("nvmlDeviceOnSameBoard({other:?})"), 0);
    for capability in 0..NVML_P2P_CAPS_INDEX_UNKNOWN.0 {
        answers.put(
            format!("nvmlDeviceGetP2PStatus({other:?}, {capability})"),
            NVML_P2P_STATUS_OK.0,
        );
    }
    for level in [NVML_TOPOLOGY_NODE.0, NVML_TOPOLOGY_SYSTEM.0] {
        answers.append(&format!("{NEAREST}({level})"), &*other);
    }
}
