//! Which inputs a capture tries. Most follow from answers that it already has.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::nvml::answers::{Answers, function_of};
use crate::nvml::layout::Type;
use crate::nvml::machine::{Machine, SYSTEM};
use crate::nvml::protocol::{Form, Place, Protocol};

/// A bound on any one input, against a count that makes no sense.
pub(super) const MOST: u64 = 4096;

/// Every combination of a function's inputs that is worth asking `object` about.
pub(super) fn combinations(
    machine: &Machine,
    object: usize,
    protocol: &Protocol,
    form: &Form,
) -> Vec<Vec<Value>> {
    form.inputs.iter().fold(vec![Vec::new()], |earlier, place| {
        let values = values(machine, object, protocol.name, place);
        let extend = |start: &Vec<Value>| {
            Vec::from_iter(
                values
                    .iter()
                    .map(|value| [&start[..], std::slice::from_ref(value)].concat()),
            )
        };
        earlier.iter().flat_map(extend).collect()
    })
}

pub(super) fn link_count(answers: &Answers) -> u64 {
    let field = answers.value("nvmlDeviceGetFieldValues(91, 0)");
    // The upper half of the union is garbage.
    field
        .and_then(|field| field["value"].as_u64())
        .map_or(0, |bits| (bits & 0xffff_ffff).min(MOST))
}

fn values(machine: &Machine, object: usize, function: &str, place: &Place) -> Vec<Value> {
    let own = &machine.objects[object].answers;
    let below = |query: &str| Vec::from_iter(0..own.number(query).unwrap_or(0).min(MOST));
    let everywhere = |functions: &str, field: &str| {
        Vec::from_iter(
            machine
                .objects
                .iter()
                .flat_map(|each| numbers(&each.answers, functions, field)),
        )
    };
    let numbers = match (place.ty, place.name) {
        (Type::Enum(values), _) => values.iter().map(|&value| value.into()).collect(),
        (Type::Pointer { .. }, _) => {
            let gpus = machine.objects.iter().enumerate().filter(|&(index, each)| {
                index != object && each.name.starts_with("gpu") && !each.name.contains('/')
            });
            return gpus.map(|(_, gpu)| gpu.name.clone().into()).collect();
        }
        (_, "index") => match function {
            "nvmlDeviceGetHandleByIndex_v2" => below("nvmlDeviceGetCount_v2"),
            "nvmlUnitGetHandleByIndex" => below("nvmlUnitGetCount"),
            "nvmlGetExcludedDeviceInfoByIndex" => below("nvmlGetExcludedDeviceCount"),
            "nvmlDeviceGetMigDeviceHandleByIndex" => below("nvmlDeviceGetMaxMigDeviceCount"),
            _ => [vec![0], below("nvmlDeviceGetNumFans")].concat(),
        },
        (_, "fan") => [vec![0], below("nvmlDeviceGetNumFans")].concat(),
        (_, "link") => (0..link_count(own).max(1)).collect(),
        (_, "memoryClockMHz") => numbers(own, "SupportedMemoryClocks", ""),
        (_, "profileId") => numbers(own, "InstanceProfileInfo", "id"),
        (_, "pid") if function == "nvmlSystemGetProcessName" => everywhere("Process", "pid"),
        (_, "pid") => numbers(own, "AccountingPids", ""),
        (_, "vgpuTypeId") => everywhere("SupportedVgpus", ""),
        (_, "vgpuInstance") => everywhere("ActiveVgpus", ""),
        (_, "cpuNumber") if object == SYSTEM => {
            let masks = machine
                .objects
                .iter()
                .filter_map(|each| each.answers.value("nvmlDeviceGetCpuAffinity"));
            let last = masks.filter_map(Value::as_array).map(|words| {
                let top = words.last().and_then(Value::as_u64).unwrap_or(0);
                (64 * words.len() as u64).saturating_sub(top.leading_zeros().into())
            });
            (0..last.max().unwrap_or(0).min(MOST)).collect()
        }
        (_, "profile" | "id") => (0..32).collect(),
        (_, "sensorIndex") => vec![0, 1, 2, 15],
        (_, "engineId") => vec![1, 2, 3],
        (_, "scope") => vec![0, 1],
        (_, "type" | "mode" | "displayIndex") => vec![0, 1, 2, 3],
        (_, "engProfile") => vec![0],
        _ => Vec::new(),
    };
    BTreeSet::from_iter(numbers)
        .into_iter()
        .map(Value::from)
        .collect()
}

/// The numbers in the answers of the functions whose names contain `functions`: those of one
/// `field`, or all of a plain list.
fn numbers(answers: &Answers, functions: &str, field: &str) -> Vec<u64> {
    fn collect(value: &Value, field: &str, found: &mut Vec<u64>) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| collect(item, field, found)),
            Value::Object(fields) => found.extend(fields.get(field).and_then(Value::as_u64)),
            _ => found.extend(value.as_u64().filter(|_| field.is_empty())),
        }
    }
    let mut found = Vec::new();
    for (query, answer) in &answers.scripted {
        if function_of(query).contains(functions) {
            collect(answer, field, &mut found);
        }
    }
    found
}
