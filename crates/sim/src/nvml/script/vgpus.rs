//! vGPUs. No host of any has been recorded, so their answers are only plausible.

use nvml::Percent;
use nvml::raw::sys::*;
use serde_json::{Value, json};

use super::memory::{Memory, reallocate};
use super::processes::SAMPLE_PERIOD;
use crate::Result;
use crate::nvml::SimGpu;
use crate::nvml::answers::{Answers, failure, inputs_of};
use crate::nvml::machine::{Machine, SYSTEM};
use crate::nvml::places::{license, place};

const NOTE: &str = "hosts scripted vGPUs";
const ACTIVE: &str = "nvmlDeviceGetActiveVgpus";
const SUPPORTED: &str = "nvmlDeviceGetSupportedVgpus";
const SAMPLES: &str = "nvmlDeviceGetVgpuUtilization";

/// One running vGPU of a [`SimGpu`].
///
/// ```
/// let sim = nvkit_sim::NvmlSim::new()?;
/// let host = sim.gpu(0)?;
/// let ids = [(); 3].map(|()| host.add_vgpu("NVIDIA H100-20C", 20 << 30));
/// host.vgpu(ids[0])?.stop();
/// host.vgpu(ids[1])?.set_memory_used(1 << 30);
///
/// let running = sim.init()?.device_by_index(0)?.active_vgpus()?;
/// assert_eq!((running.len(), running[0].framebuffer_usage()?), (2, 1 << 30));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct SimVgpu<'a> {
    host: SimGpu<'a>,
    id: u32,
}

impl<'a> SimGpu<'a> {
    /// Makes this a vGPU host, and starts an idle, licensed vGPU of a type with this name and
    /// memory, which the host then has in use. Returns the vGPU's id.
    pub fn add_vgpu(&self, type_name: &str, bytes: u64) -> u32 {
        self.with(NOTE, |machine| {
            let system = &mut machine.objects[SYSTEM].answers;
            let kind = add_type(system, type_name, bytes);
            let id = add_instance(system, kind);

            let host = &mut machine.objects[self.object].answers;
            let total = Memory::of(host).map_or(bytes, |memory| memory.total);
            let most = (total / bytes.max(1)).min(32);
            host.put(format!("nvmlVgpuTypeGetMaxInstances({kind})"), most);
            host.extend([
                place(
                    "VirtualizationMode",
                    NVML_GPU_VIRTUALIZATION_MODE_HOST_VGPU.0,
                ),
                place("HostVgpuMode", NVML_HOST_VGPU_MODE_SRIOV.0),
            ]);
            host.append(SUPPORTED, kind);
            host.append(ACTIVE, id);
            reallocate(host, 0, bytes);
            set_sample(host, id, Some([0, 0]));
            relist(machine, self.object);
            id
        })
    }

    /// The running vGPU of this id, to script it.
    pub fn vgpu(&self, id: u32) -> Result<SimVgpu<'a>> {
        let running = self.sim.state.lock().objects[self.object]
            .answers
            .list(ACTIVE);
        if !running.contains(&id.into()) {
            let problem = "runs no such vGPU; use `add_vgpu`";
            return Err(self.refuse(format_args!("vGPU {id}"), problem));
        }
        Ok(SimVgpu { host: *self, id })
    }
}

impl SimVgpu<'_> {
    /// Sets the bytes of memory that the guest is using.
    pub fn set_memory_used(&self, bytes: u64) {
        self.put([("FbUsage", bytes.into())]);
    }

    /// Sets how busy it keeps the multiprocessors and the memory.
    pub fn set_utilization(&self, gpu: Percent, memory: Percent) {
        let shares = Some([gpu.0, memory.0]);
        (self.host).with_answers(NOTE, |host| set_sample(host, self.id, shares));
    }

    /// Gives it a licence, or takes that away.
    pub fn set_licensed(&self, is_licensed: bool) {
        self.put(licensing(is_licensed));
    }

    /// Stops it. The host gets its memory back, and its queries fail with "not found".
    pub fn stop(self) {
        self.host.with(NOTE, |machine| {
            release(machine, self.host.object, self.id);
            let system = &mut machine.objects[SYSTEM].answers;
            let is_own = |query: &&String| {
                let first = || inputs_of(query)?.first()?.as_u64();
                query.starts_with("nvmlVgpuInstance") && first() == Some(self.id.into())
            };
            for query in Vec::from_iter(system.queries().filter(is_own).cloned()) {
                system.put(query, failure(NVML_ERROR_NOT_FOUND));
            }
        });
    }

    fn put(&self, answers: impl IntoIterator<Item = (&'static str, Value)>) {
        self.host.with(NOTE, |machine| {
            put_of_instance(&mut machine.objects[SYSTEM].answers, self.id, answers);
        });
    }
}

fn licensing(is_licensed: bool) -> [(&'static str, Value); 2] {
    [
        ("LicenseInfo_v2", license(is_licensed)),
        ("LicenseStatus", u32::from(is_licensed).into()),
    ]
}

fn put_of_instance(
    system: &mut Answers,
    id: u32,
    answers: impl IntoIterator<Item = (&'static str, Value)>,
) {
    for (name, answer) in answers {
        system.put(format!("nvmlVgpuInstanceGet{name}({id})"), answer);
    }
}

/// The id of the type with this name and memory, which is made if there is none.
fn add_type(system: &mut Answers, name: &str, bytes: u64) -> u32 {
    let is_free_or_same = |&kind: &u32| {
        let own = system.get(&format!("nvmlVgpuTypeGetName({kind})"));
        own.is_none_or(|own| *own == name && size_of_type(system, kind.into()) == bytes)
    };
    let kind = (1..).find(is_free_or_same).unwrap_or(0);
    for (query, answer) in [
        ("Name", name.into()),
        ("Class", "Compute".into()),
        ("License", "NVIDIA-vComputeServer,9.0".into()),
        ("FramebufferSize", bytes.into()),
        ("FbReservation", 0.into()),
        ("NumDisplayHeads", 1.into()),
        ("FrameRateLimit", 60.into()),
        ("MaxInstancesPerVm", 1.into()),
        (
            "GpuInstanceProfileId",
            Value::from(INVALID_GPU_INSTANCE_PROFILE_ID),
        ),
    ] {
        system.put(format!("nvmlVgpuTypeGet{query}({kind})"), answer);
    }
    system.put(
        format!("nvmlVgpuTypeGetResolution({kind}, 0)"),
        [3840, 2400],
    );
    kind
}

/// Returns an id that no vGPU has had.
fn add_instance(system: &mut Answers, kind: u32) -> u32 {
    let is_free = |id: &u32| (system.get(&format!("nvmlVgpuInstanceGetType({id})"))).is_none();
    let id = (1..).find(is_free).unwrap_or(0);
    let driver = system.value("nvmlSystemGetDriverVersion").cloned();
    let uuid = |group: u32| format!("00000000-0000-4000-{group}-{id:012x}");
    let answers = [
        ("Type", kind.into()),
        ("UUID", uuid(8002).into()),
        ("VmID", json!([uuid(8003), NVML_VGPU_VM_ID_UUID.0])),
        ("MdevUUID", uuid(8004).into()),
        ("VmDriverVersion", driver.unwrap_or("Not Available".into())),
        ("GpuPciId", "00000000:00:06.0".into()),
        ("GpuInstanceId", INVALID_GPU_INSTANCE_ID.into()),
        ("PlacementId", NVML_INVALID_VGPU_PLACEMENT_ID.into()),
        ("FbUsage", 0.into()),
        ("FrameRateLimit", 60.into()),
        ("EccMode", 1.into()),
        ("EncoderCapacity", 100.into()),
        ("EncoderStats", json!([0, 0, 0])),
        ("EncoderSessions", json!([])),
        ("FBCStats", json!({})),
        ("FBCSessions", json!([])),
        ("AccountingMode", 0.into()),
        ("AccountingPids", json!([])),
    ];
    put_of_instance(system, id, answers.into_iter().chain(licensing(true)));
    id
}

fn size_of_type(system: &Answers, kind: u64) -> u64 {
    let query = format!("nvmlVgpuTypeGetFramebufferSize({kind})");
    system.number(&query).unwrap_or(0)
}

fn type_of(system: &Answers, id: &Value) -> Option<u64> {
    system.number(&format!("nvmlVgpuInstanceGetType({id})"))
}

/// Each vGPU's latest sample.
fn samples(host: &Answers) -> Vec<Value> {
    let list = host.list(SAMPLES).pop();
    (list.as_ref().and_then(Value::as_array).cloned()).unwrap_or_default()
}

/// Replaces a vGPU's utilisation of the multiprocessors and the memory, or takes it away.
fn set_sample(host: &mut Answers, id: u32, shares: Option<[u32; 2]>) {
    let mut samples = samples(host);
    samples.retain(|sample| sample["vgpuInstance"] != id);
    samples.extend(shares.map(|[sm, memory]| {
        json!({ "vgpuInstance": id, "smUtil": sm, "memUtil": memory, "timeStamp": SAMPLE_PERIOD })
    }));
    let kind = NVML_VALUE_TYPE_UNSIGNED_INT.0;
    let newer = json!({ "sampleValType": kind, "vgpuUtilArray": samples });
    host.put(SAMPLES, json!([kind, samples]));
    host.put("nvmlDeviceGetVgpuInstancesUtilizationInfo", newer);
}

/// Takes a vGPU from its host's lists, and frees its memory.
fn release(machine: &mut Machine, gpu: usize, id: u32) {
    let system = &machine.objects[SYSTEM].answers;
    let bytes = type_of(system, &id.into()).map_or(0, |kind| size_of_type(system, kind));
    let host = &mut machine.objects[gpu].answers;
    let mut running = host.list(ACTIVE);
    running.retain(|each| *each != id);
    host.put(ACTIVE, running);
    reallocate(host, bytes, 0);
    set_sample(host, id, None);
    relist(machine, gpu);
}

pub(super) fn release_all(machine: &mut Machine, gpu: usize) {
    for id in machine.objects[gpu].answers.list(ACTIVE) {
        release(machine, gpu, id.as_u64().unwrap_or(0) as u32);
    }
}

/// Lists the types that still fit beside the vGPUs that are running.
fn relist(machine: &mut Machine, gpu: usize) {
    let [system, host] = [SYSTEM, gpu].map(|object| &machine.objects[object].answers);
    let running = Vec::from_iter(host.list(ACTIVE).iter().flat_map(|id| type_of(system, id)));
    let sizes = running.iter().map(|&kind| size_of_type(system, kind));
    let taken = sizes.fold(0, u64::saturating_add);
    let room = Memory::of(host).map_or(u64::MAX, |it| it.total.saturating_sub(taken));
    let fits = |&kind: &u64| {
        let most = host.number(&format!("nvmlVgpuTypeGetMaxInstances({kind})"));
        let count = running.iter().filter(|&&each| each == kind).count() as u64;
        Some(count) < most && size_of_type(system, kind) <= room
    };
    let supported = host.list(SUPPORTED);
    let creatable = Value::from_iter(supported.iter().filter_map(Value::as_u64).filter(fits));
    (machine.objects[gpu].answers).put("nvmlDeviceGetCreatableVgpus", creatable);
}
