//! The state behind the simulated NVML.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{SystemTime, UNIX_EPOCH};

use nvml::raw::sys::*;

use super::answers::{Answers, Outcome};
use super::protocol::Protocol;
use super::resource::Resource;
use super::signature::SIGNATURES;
use crate::faults::Faults;
use crate::slots::{self, Slots};

pub(super) static MACHINES: Slots<Machine> = Slots::new();

/// The index and the name of the object that answers the functions that take no handle.
pub(super) const SYSTEM: usize = 0;
pub(super) const SYSTEM_NAME: &str = "system";

#[derive(Debug)]
pub(super) struct Machine {
    pub(super) slot: usize,
    /// A handle is an index here, so none is ever removed.
    pub(super) objects: Vec<Object>,
    pub(super) resources: BTreeMap<usize, Resource>,
    next_resource: usize,
    pub(super) sessions: u32,
    pub(super) faults: Faults,
    /// What is not as it was recorded.
    pub(super) scripted: BTreeSet<String>,
    pub(super) changes: Vec<String>,
    pub(super) breaches: BTreeSet<String>,
    /// The seed, if answers are being invented.
    pub(super) invents: Option<u64>,
    /// Whether a list is followed by zeros to the end of the caller's buffer, so that valgrind
    /// sees a size that is overstated.
    pub(super) pads: bool,
    /// What a function returns for any version of its struct but the oldest, if it refuses them.
    pub(super) newer_struct_refusal: Option<nvmlReturn_t>,
    /// The host's, by path.
    pub(super) files: BTreeMap<String, String>,
}

/// Something that has a handle and answers. Its name is a path, such as `gpu0/gi1/ci0`.
#[derive(Debug, Default)]
pub(super) struct Object {
    pub(super) name: String,
    pub(super) answers: Answers,
    pub(super) is_lost: bool,
    pub(super) is_destroyed: bool,
    /// While it is asleep, the file that says so.
    pub(super) suspended_at: Option<String>,
    /// For each hang in force, the function that it holds up, or `None` for all.
    pub(super) hangs: Vec<Option<&'static str>>,
    pub(super) quirk: Option<ListQuirk>,
    /// When it came to be, which its counters and samples are reckoned from.
    pub(super) born: u64,
    /// The refreshes that its energy counter includes.
    pub(super) energy_refreshes: u64,
    /// The milliwatts that it advances by, if not by the power.
    pub(super) energy_rate: Option<u64>,
}

/// A way in which drivers have made process lists hard to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ListQuirk {
    /// For this many calls, the list is one entry longer than the caller has room for.
    Outgrows(u32),
    /// Entries are 32 bytes wide where the header says 24, as on early R535 drivers.
    WideEntries,
    /// The count is this number, whatever was written.
    Claims(u32),
}

/// The kind of handle that the object of this name has, or `None` for the system.
pub(super) fn kind_of(name: &str) -> Option<&str> {
    let last = name.rsplit('/').next().unwrap_or(name);
    match last.trim_end_matches(|c: char| c.is_ascii_digit()) {
        SYSTEM_NAME => None,
        "mig" => Some("gpu"),
        kind => Some(kind),
    }
}

impl Machine {
    pub(super) fn new() -> Self {
        let mut machine = Self {
            slot: 0,
            objects: Vec::new(),
            resources: BTreeMap::new(),
            // Clear of the objects, so that a handle of the wrong kind finds nothing.
            next_resource: 1 << 30,
            sessions: 0,
            faults: Faults::new(SIGNATURES.iter().map(|signature| signature.name)),
            scripted: BTreeSet::new(),
            changes: Vec::new(),
            breaches: BTreeSet::new(),
            invents: None,
            pads: true,
            newer_struct_refusal: None,
            files: BTreeMap::new(),
        };
        machine.add(SYSTEM_NAME, Answers::default());
        machine
    }

    pub(super) fn add(&mut self, name: impl Into<String>, answers: Answers) -> usize {
        self.objects.push(Object {
            name: name.into(),
            answers,
            born: now(),
            ..Object::default()
        });
        self.objects.len() - 1
    }

    pub(super) fn live(&self) -> impl Iterator<Item = (usize, &Object)> {
        let all = self.objects.iter().enumerate();
        all.filter(|(_, object)| !object.is_destroyed)
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        Some(self.live().find(|(_, object)| object.name == name)?.0)
    }

    /// `stem` with the first number from `number` on that no object has.
    pub(super) fn unused_name(&self, stem: &str, number: u64) -> String {
        let mut names = (number..).map(|number| format!("{stem}{number}"));
        names
            .find(|name| self.find(name).is_none())
            .unwrap_or_default()
    }

    /// The GPU that an object is a part of, or else the object itself.
    pub(super) fn root(&self, index: usize) -> &Object {
        let object = &self.objects[index];
        let root = (object.name.split_once('/')).and_then(|(root, _)| self.find(root));
        root.map_or(object, |root| &self.objects[root])
    }

    /// Wakes a GPU that is asleep.
    pub(super) fn wake(&mut self, index: usize) {
        if let Some(status) = self.objects[index].suspended_at.take() {
            self.files.insert(status, "active\n".into());
        }
    }

    pub(super) fn handle(&self, index: usize) -> usize {
        slots::handle::<u8>(self.slot, index).addr()
    }

    /// The live object that a handle of this machine stands for.
    pub(super) fn object_of(&self, handle: *mut u8, kind: &str) -> Outcome<usize> {
        let (slot, index) = slots::unpack(handle);
        match self.objects.get(index) {
            Some(object)
                if slot == self.slot
                    && !object.is_destroyed
                    && kind_of(&object.name) == Some(kind) =>
            {
                Ok(index)
            }
            _ => Err(NVML_ERROR_INVALID_ARGUMENT),
        }
    }

    pub(super) fn allocate<H>(&mut self, resource: Resource) -> *mut H {
        self.next_resource += 1;
        self.resources.insert(self.next_resource, resource);
        slots::handle(self.slot, self.next_resource)
    }

    pub(super) fn resource<H>(&mut self, handle: *mut H) -> Outcome<&mut Resource> {
        let (slot, index) = slots::unpack(handle);
        let own = self.resources.get_mut(&index).filter(|_| slot == self.slot);
        own.ok_or(NVML_ERROR_INVALID_ARGUMENT)
    }

    pub(super) fn breach(&mut self, protocol: &Protocol, what: &str) {
        self.breaches
            .insert(format!("{} was given {what}", protocol.name));
    }

    /// Labels an object as not being what was recorded.
    pub(super) fn note(&mut self, index: usize, what: &str) {
        let note = format!("{} {what}", self.objects[index].name);
        self.scripted.insert(note);
    }
}

/// Microseconds since 1970, as NVML counts time.
pub(super) fn now() -> u64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH);
    elapsed.unwrap_or_default().as_micros() as u64
}
