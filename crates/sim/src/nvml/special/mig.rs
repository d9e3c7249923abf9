//! Creating and destroying MIG instances. The GPU's profiles and placements are recorded, and all
//! that follows from creating one is scripted.

use nvml::raw::sys::*;
use serde_json::{Value, json};

use crate::nvml::answers::{Answers, Outcome, failure};
use crate::nvml::call::Call;
use crate::nvml::machine::{Machine, kind_of};

const MODE: &str = "nvmlDeviceGetMigMode";

/// The names of the queries about one level of instances.
struct Level {
    kind: &'static str,
    /// With a place for the kind of profile.
    profile: &'static str,
    placements: &'static str,
    list: &'static str,
    by_id: &'static str,
    capacity: &'static str,
    info: &'static str,
    first_id: u64,
}

const GPU_INSTANCES: Level = Level {
    kind: "gi",
    profile: "nvmlDeviceGetGpuInstanceProfileInfoV({}, 2)",
    placements: "nvmlDeviceGetGpuInstancePossiblePlacements_v2",
    list: "nvmlDeviceGetGpuInstances",
    by_id: "nvmlDeviceGetGpuInstanceById",
    capacity: "nvmlDeviceGetGpuInstanceRemainingCapacity",
    info: "nvmlGpuInstanceGetInfo",
    first_id: 1,
};

const COMPUTE_INSTANCES: Level = Level {
    kind: "ci",
    profile: "nvmlGpuInstanceGetComputeInstanceProfileInfoV({}, 0, 2)",
    placements: "nvmlGpuInstanceGetComputeInstancePossiblePlacements",
    list: "nvmlGpuInstanceGetComputeInstances",
    by_id: "nvmlGpuInstanceGetComputeInstanceById",
    capacity: "nvmlGpuInstanceGetComputeInstanceRemainingCapacity",
    info: "nvmlComputeInstanceGetInfo_v2",
    first_id: 0,
};

pub(in crate::nvml) unsafe fn set_mode(call: &mut Call<'_>) -> Outcome {
    let enabled = call.argument::<u32>(1) == NVML_DEVICE_MIG_ENABLE;
    switch(call.machine, call.subject, enabled)?;
    // SAFETY: the function's contract.
    unsafe { call.reply(&NVML_SUCCESS.0.into()) }
}

pub(in crate::nvml) unsafe fn create(call: &mut Call<'_>) -> Outcome {
    // SAFETY: the function's contract.
    unsafe {
        let inputs: Vec<_> = call.inputs().iter().map(number).collect();
        let placement = inputs.get(2).map(|&size| (inputs[1], size));
        let created = add(call.machine, call.subject, inputs[0], placement)?;
        call.reply(&call.machine.objects[created].name.clone().into())
    }
}

pub(in crate::nvml) fn destroy(call: &mut Call<'_>) -> Outcome {
    let (machine, name) = (&mut *call.machine, call.subject);
    let name = machine.objects[name].name.clone();
    if !children(machine, call.subject, &COMPUTE_INSTANCES).is_empty() {
        return Err(NVML_ERROR_IN_USE);
    }
    let parent = parent(machine, call.subject)?;
    let level = level_under(machine, parent);
    let id = number(&info(machine, call.subject, level)["id"]);
    machine.objects[call.subject].is_destroyed = true;
    let gone = failure(NVML_ERROR_NOT_FOUND);
    (machine.objects[parent].answers).put(format!("{}({id})", level.by_id), gone.clone());

    if kind_of(&name) == Some("ci") {
        let gpu = self::parent(machine, parent)?;
        let ids = [number(&info(machine, parent, &GPU_INSTANCES)["id"]), id].map(Some);
        for (index, device) in devices(machine, gpu) {
            let answers = &machine.objects[device].answers;
            let own = [
                "nvmlDeviceGetGpuInstanceId",
                "nvmlDeviceGetComputeInstanceId",
            ];
            if own.map(|query| answers.number(query)) == ids {
                machine.objects[device].is_destroyed = true;
                machine.objects[gpu]
                    .answers
                    .put(by_index(index), gone.clone());
            }
        }
    }
    relist(machine, parent);
    Ok(())
}

/// Turns MIG on or off.
pub(in crate::nvml) fn switch(machine: &mut Machine, gpu: usize, enabled: bool) -> Outcome {
    machine.answer(gpu, MODE)?;
    if !enabled && !children(machine, gpu, &GPU_INSTANCES).is_empty() {
        return Err(NVML_ERROR_IN_USE);
    }
    let answers = &mut machine.objects[gpu].answers;
    answers.put(MODE, json!([u8::from(enabled), u8::from(enabled)]));
    answers.put("nvmlDeviceGetMaxMigDeviceCount", 7);
    // A GPU that is split has no utilisation of its own.
    let utilization = "nvmlDeviceGetUtilizationRates";
    answers.scripted.remove(utilization);
    if enabled {
        answers.put(utilization, failure(NVML_ERROR_NOT_SUPPORTED));
    }
    relist(machine, gpu);
    Ok(())
}

/// The profiles of the instances that a GPU or a GPU instance can hold.
pub(in crate::nvml) fn profiles(machine: &Machine, parent: usize) -> Vec<Value> {
    let (answers, level) = (
        &machine.objects[parent].answers,
        level_under(machine, parent),
    );
    let of_kind = |kind: u32| answers.value(&level.profile.replace("{}", &kind.to_string()));
    (0..64).filter_map(of_kind).cloned().collect()
}

/// Creates an instance within a GPU or a GPU instance.
pub(in crate::nvml) fn add(
    machine: &mut Machine,
    parent: usize,
    profile_id: u64,
    placement: Option<(u64, u64)>,
) -> Outcome<usize> {
    let level = level_under(machine, parent);
    if level.kind == "gi" && machine.answer(parent, MODE)?[0] == 0 {
        return Err(NVML_ERROR_NOT_SUPPORTED);
    }
    let profile = profiles(machine, parent)
        .into_iter()
        .find(|each| each["id"] == profile_id);
    let profile = profile.ok_or(NVML_ERROR_INVALID_ARGUMENT)?;
    let mut free = free_places(machine, parent, &profile).into_iter();
    let place = free.find(|&place| placement.is_none_or(|wanted| wanted == place));
    let (start, size) = place.ok_or(NVML_ERROR_INSUFFICIENT_RESOURCES)?;

    let siblings = children(machine, parent, level);
    let taken: Vec<_> = siblings
        .iter()
        .map(|&each| number(&info(machine, each, level)["id"]))
        .collect();
    let id = (level.first_id..)
        .find(|id| !taken.contains(id))
        .unwrap_or(0);
    let (owner, root) = (&machine.objects[parent].name, &machine.root(parent).name);
    let mut own = json!({
        "device": root, "id": id, "profileId": profile_id,
        "placement": { "start": start, "size": size },
    });
    let mut answers = Answers::default();
    match level.kind {
        "gi" => offer_compute_profiles(&mut answers, &profile),
        _ => own["gpuInstance"] = owner.clone().into(),
    }
    answers.put(level.info, own);
    // A capture numbers objects as it meets them, so the id may be taken.
    let name = machine.unused_name(&format!("{owner}/{}", level.kind), id);
    (machine.objects[parent].answers).put(format!("{}({id})", level.by_id), &*name);
    let created = machine.add(name, answers);
    relist(machine, parent);
    relist(machine, created);
    if level.kind == "ci" {
        add_device(machine, parent, id, &profile)?;
    }
    Ok(created)
}

/// Gives a GPU instance the compute profiles of 1, 2, 3, 4 and 7 slices that fit into it.
fn offer_compute_profiles(answers: &mut Answers, of: &Value) {
    let whole = number(&of["sliceCount"]).clamp(1, 8);
    let name = of["name"].as_str().unwrap_or("MIG");
    for (kind, slices) in [1, 2, 3, 4, 7]
        .into_iter()
        .enumerate()
        .filter(|&(_, n)| n <= whole)
    {
        let mut profile = json!({
            "id": kind, "sliceCount": slices, "instanceCount": whole / slices,
            "multiprocessorCount": number(&of["multiprocessorCount"]) * slices / whole,
        });
        for engine in ["CopyEngine", "Decoder", "Encoder", "Jpeg", "Ofa"] {
            let own = format!("{}{}Count", engine[..1].to_lowercase(), &engine[1..]);
            profile[format!("shared{engine}Count")] = number(&of[own]).into();
        }
        answers.put(
            format!("nvmlGpuInstanceGetComputeInstanceProfileInfo({kind}, 0)"),
            profile.clone(),
        );
        profile["name"] = match slices == whole {
            true => name.into(),
            false => name.replace("MIG ", &format!("MIG {slices}c.")).into(),
        };
        for version in [2, 3] {
            let query =
                format!("nvmlGpuInstanceGetComputeInstanceProfileInfoV({kind}, 0, {version})");
            answers.put(query, profile.clone());
        }
        let places = (0..whole / slices).map(|n| json!({ "start": n * slices, "size": slices }));
        answers.put(
            format!("{}({kind})", COMPUTE_INSTANCES.placements),
            Value::from_iter(places),
        );
    }
}

/// Adds the MIG device that a new compute instance is.
fn add_device(machine: &mut Machine, instance: usize, id: u64, profile: &Value) -> Outcome {
    let (gpu, outer) = (
        parent(machine, instance)?,
        info(machine, instance, &GPU_INSTANCES),
    );
    let shape = profiles(machine, gpu)
        .into_iter()
        .find(|each| each["id"] == outer["profileId"]);
    let (shape, taken) = (shape.unwrap_or_default(), devices(machine, gpu));
    let index = (0..)
        .find(|index| taken.iter().all(|(own, _)| own != index))
        .unwrap_or(0);
    let (whole, bytes) = (
        &machine.objects[gpu],
        number(&shape["memorySizeMB"]).saturating_mul(1 << 20),
    );
    let product = whole
        .answers
        .value("nvmlDeviceGetName")
        .and_then(Value::as_str);

    let mut attributes = json!({
        "gpuInstanceSliceCount": number(&shape["sliceCount"]),
        "computeInstanceSliceCount": number(&profile["sliceCount"]),
        "memorySizeMB": number(&shape["memorySizeMB"]),
    });
    for (field, value) in profile.as_object().into_iter().flatten() {
        if field.starts_with("shared") || field == "multiprocessorCount" {
            attributes[field] = value.clone();
        }
    }
    let name = format!(
        "{} {}",
        product.unwrap_or(""),
        profile["name"].as_str().unwrap_or("")
    );
    let uuid = format!("MIG-00000000-0000-4000-8001-{:012x}", machine.objects.len());
    let memory = json!({ "total": bytes, "free": bytes });
    let mut answers = Answers::default();
    for (query, answer) in [
        ("GetIndex", index.into()),
        ("GetName", name.into()),
        ("GetUUID", uuid.into()),
        ("IsMigDeviceHandle", 1.into()),
        (
            "GetDeviceHandleFromMigDeviceHandle",
            whole.name.clone().into(),
        ),
        ("GetGpuInstanceId", number(&outer["id"]).into()),
        ("GetComputeInstanceId", id.into()),
        ("GetAttributes_v2", attributes),
        ("GetMemoryInfo", memory.clone()),
        ("GetMemoryInfo_v2", memory),
        ("GetComputeRunningProcesses_v2", json!([])),
        ("GetGraphicsRunningProcesses_v2", json!([])),
    ] {
        answers.put(format!("nvmlDevice{query}"), answer);
    }
    let name = machine.unused_name(&format!("{}/mig", whole.name), index);
    machine.objects[gpu].answers.put(by_index(index), &*name);
    machine.add(name, answers);
    Ok(())
}

/// Brings the lists and the capacities of `parent` up to date.
fn relist(machine: &mut Machine, parent: usize) {
    let level = level_under(machine, parent);
    for profile in profiles(machine, parent) {
        let (id, capacity) = (
            number(&profile["id"]),
            free_places(machine, parent, &profile).len(),
        );
        let own = of_profile(machine, parent, &profile).into_iter();
        let names = Value::from_iter(own.map(|each| machine.objects[each].name.clone()));
        let answers = &mut machine.objects[parent].answers;
        answers.put(format!("{}({id})", level.list), names);
        answers.put(format!("{}({id})", level.capacity), capacity);
    }
}

/// Where further instances of `profile` could go, no more than it allows.
fn free_places(machine: &Machine, parent: usize, profile: &Value) -> Vec<(u64, u64)> {
    let level = level_under(machine, parent);
    let span = |place: &Value| (number(&place["start"]), number(&place["size"]));
    let siblings = children(machine, parent, level).into_iter();
    let taken: Vec<_> = siblings
        .map(|each| span(&info(machine, each, level)["placement"]))
        .collect();
    let is_free = |&(start, size): &(u64, u64)| {
        taken
            .iter()
            .all(|&(other, length)| start + size <= other || other + length <= start)
    };
    let query = format!("{}({})", level.placements, number(&profile["id"]));
    let places = machine.objects[parent]
        .answers
        .value(&query)
        .and_then(Value::as_array);
    let has_room =
        of_profile(machine, parent, profile).len() < number(&profile["instanceCount"]) as usize;
    (places.into_iter().flatten().map(span))
        .filter(|place| has_room && is_free(place))
        .collect()
}

fn of_profile(machine: &Machine, parent: usize, profile: &Value) -> Vec<usize> {
    let level = level_under(machine, parent);
    let mut all = children(machine, parent, level);
    all.retain(|&each| number(&info(machine, each, level)["profileId"]) == number(&profile["id"]));
    all
}

fn children(machine: &Machine, parent: usize, level: &Level) -> Vec<usize> {
    let own = |name: &str| {
        let (owner, _) = name.rsplit_once('/')?;
        (owner == machine.objects[parent].name && kind_of(name) == Some(level.kind)).then_some(())
    };
    let live = machine.live();
    live.filter_map(|(index, object)| own(&object.name).map(|()| index))
        .collect()
}

/// The index and the object of each MIG device of a GPU.
fn devices(machine: &Machine, gpu: usize) -> Vec<(u64, usize)> {
    let at = |index| {
        machine.find(
            machine.objects[gpu]
                .answers
                .value(&by_index(index))?
                .as_str()?,
        )
    };
    (0..64)
        .filter_map(|index| Some((index, at(index)?)))
        .collect()
}

fn parent(machine: &Machine, index: usize) -> Outcome<usize> {
    let owner = machine.objects[index].name.rsplit_once('/');
    (owner.and_then(|(owner, _)| machine.find(owner))).ok_or(NVML_ERROR_INVALID_ARGUMENT)
}

fn level_under(machine: &Machine, parent: usize) -> &'static Level {
    match kind_of(&machine.objects[parent].name) {
        Some("gpu") => &GPU_INSTANCES,
        _ => &COMPUTE_INSTANCES,
    }
}

fn info(machine: &Machine, index: usize, level: &Level) -> Value {
    let answers = &machine.objects[index].answers;
    answers.value(level.info).cloned().unwrap_or_default()
}

fn by_index(index: u64) -> String {
    format!("nvmlDeviceGetMigDeviceHandleByIndex({index})")
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}
