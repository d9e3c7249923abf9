//! A machine as a file.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::answers::{Answers, Map, checked, function_of};
use super::machine::{Machine, SYSTEM, SYSTEM_NAME, kind_of};
use super::protocol::Protocol;
use crate::Result;
use crate::format::{Format, damaged};

/// Far more than a machine has, and few enough to search one by one.
const MOST_OBJECTS: usize = 4096;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Capture {
    /// What is not as it was recorded.
    #[serde(default)]
    scripted: BTreeSet<String>,
    /// The GPUs that are scripted to be lost.
    #[serde(default)]
    lost: BTreeSet<String>,
    #[serde(with = "shared")]
    pub(super) objects: BTreeMap<String, Arc<Map>>,
}

impl Format for Capture {
    const NAME: &'static str = "nvkit-nvml-capture";
    const VERSION: u32 = 1;
    const FLAT_FROM: usize = 3;
}

impl Capture {
    /// Reads a capture, and checks every answer, so that replaying it cannot go wrong.
    pub(super) fn parse(text: &str) -> Result<Self> {
        let mut capture = Self::from_json(text)?;
        let names = BTreeSet::from_iter(capture.objects.keys().cloned());
        if names.len() > MOST_OBJECTS {
            return Err(damaged(format_args!("it has over {MOST_OBJECTS} objects")));
        }
        let referred = capture.lost.iter().map(String::as_str).chain([SYSTEM_NAME]);
        if let Some(name) = referred.into_iter().find(|&name| !names.contains(name)) {
            return Err(damaged(format_args!("it has no object {name:?}")));
        }
        let find = |name: &str| names.contains(name).then_some(0);
        for (name, answers) in &mut capture.objects {
            let mut valid = Map::new();
            for (query, answer) in Arc::unwrap_or_clone(std::mem::take(answers)) {
                let protocol = Protocol::named(function_of(&query));
                let checked = (protocol.ok_or_else(|| "NVML has no such function".into()))
                    .and_then(|protocol| checked(protocol, kind_of(name), (&query, &answer), &find))
                    .map_err(|problem| {
                        damaged(format_args!("{query:.100} of {name:.100}: {problem}"))
                    })?;
                valid.insert(checked, answer);
            }
            *answers = Arc::new(valid);
        }
        Ok(capture)
    }

    pub(super) fn of(machine: &Machine) -> Self {
        let objects = || machine.live().map(|(_, object)| object);
        Self {
            scripted: machine.scripted.clone(),
            lost: objects()
                .filter(|each| each.is_lost)
                .map(|each| each.name.clone())
                .collect(),
            objects: objects()
                .map(|each| (each.name.clone(), each.answers.merged().into()))
                .collect(),
        }
    }

    pub(super) fn to_machine(&self) -> Machine {
        let mut machine = Machine::new();
        machine.scripted.clone_from(&self.scripted);
        for (name, recorded) in &self.objects {
            let index = match &**name {
                SYSTEM_NAME => SYSTEM,
                _ => machine.add(name, Answers::default()),
            };
            machine.objects[index].answers.recorded = recorded.clone();
            machine.objects[index].is_lost = self.lost.contains(name);
        }
        machine
    }
}

/// serde's own support for `Arc` is a feature, which every crate of a program would then get.
mod shared {
    use serde::{Deserializer, Serializer};

    use super::*;

    type Objects = BTreeMap<String, Arc<Map>>;

    pub(super) fn serialize<S: Serializer>(objects: &Objects, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(objects.iter().map(|(name, answers)| (name, &**answers)))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Objects, D::Error> {
        let objects = BTreeMap::<String, Map>::deserialize(from)?.into_iter();
        Ok(objects
            .map(|(name, answers)| (name, answers.into()))
            .collect())
    }
}
