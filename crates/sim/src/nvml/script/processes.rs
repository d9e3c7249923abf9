//! The processes that use a GPU.

use nvml::{Percent, ProcessMode};
use serde_json::{Value, json};

use super::memory::reallocate;
use crate::Result;
use crate::nvml::SimGpu;
use crate::nvml::answers::Answers;
use crate::nvml::machine::{Machine, SYSTEM};

/// In the order of `nvmlProcessMode_t`.
const LISTS: [&str; 3] = [
    "nvmlDeviceGetComputeRunningProcesses_v2",
    "nvmlDeviceGetGraphicsRunningProcesses_v2",
    "nvmlDeviceGetMPSComputeRunningProcesses_v2",
];

const SAMPLES: [&str; 2] = [
    "nvmlDeviceGetProcessUtilization",
    "nvmlDeviceGetProcessesUtilizationInfo",
];

/// How often the recorded driver samples a process, in microseconds.
pub(super) const SAMPLE_PERIOD: u32 = 160_000;

/// A process, for [`SimGpu::add_process`].
///
/// ```
/// use nvkit_sim::{NvmlSim, Process};
///
/// let sim = NvmlSim::new()?;
/// sim.gpu(0)?.set_processes(&[Process::new(4242, "/usr/bin/python3").memory(2 << 30)]);
///
/// let running = sim.init()?.device_by_index(0)?.running_compute_processes()?;
/// assert_eq!((running[0].pid, running[0].used_memory), (4242, Some(2 << 30)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Process {
    pid: u32,
    name: String,
    mode: ProcessMode,
    memory: Option<u64>,
    utilization: Percent,
}

impl Process {
    /// An idle process with a compute context, whose memory the driver does not know.
    pub fn new(pid: u32, name: &str) -> Self {
        Self {
            pid,
            name: name.into(),
            mode: ProcessMode::Compute,
            memory: None,
            utilization: Percent(0),
        }
    }

    /// It has a graphics context instead.
    pub fn graphics(mut self) -> Self {
        self.mode = ProcessMode::Graphics;
        self
    }

    /// It computes through the Multi-Process Service instead.
    pub fn mps(mut self) -> Self {
        self.mode = ProcessMode::Mps;
        self
    }

    /// It holds this many bytes, which count towards the GPU's used memory.
    pub fn memory(mut self, bytes: u64) -> Self {
        self.memory = Some(bytes);
        self
    }

    /// It keeps the multiprocessors this busy. The GPU's own utilisation is scripted apart.
    pub fn utilization(mut self, share: Percent) -> Self {
        self.utilization = share;
        self
    }
}

impl SimGpu<'_> {
    /// Starts a process, in place of any that has its pid. One on a
    /// [MIG device](Self::mig_device) is in its GPU's lists too.
    pub fn add_process(&self, process: Process) {
        self.with("has scripted processes", |machine| {
            remove(machine, self.object, |pid| pid == process.pid);
            add(machine, self.object, &process);
        });
    }

    /// Ends a process, and frees its memory.
    pub fn remove_process(&self, pid: u32) -> Result<()> {
        let is_running = pids(&self.sim.state.lock().objects[self.object].answers).contains(&pid);
        if !is_running {
            return Err(self.refuse(format_args!("process {pid}"), "has no such process"));
        }
        self.with("has scripted processes", |machine| {
            remove(machine, self.object, |each| each == pid);
        });
        Ok(())
    }

    /// Ends every process, the recorded one too, and starts these.
    pub fn set_processes(&self, processes: &[Process]) {
        self.with("has scripted processes", |machine| {
            remove(machine, self.object, |_| true);
        });
        (processes.iter().cloned()).for_each(|process| self.add_process(process));
    }
}

fn details(mode: u32) -> String {
    format!("nvmlDeviceGetRunningProcessDetailList({mode})")
}

fn pid_of(entry: &Value) -> u32 {
    entry["pid"].as_u64().unwrap_or(0) as u32
}

fn entries(answers: &Answers) -> impl Iterator<Item = Value> {
    LISTS.iter().flat_map(|list| answers.list(list))
}

fn pids(answers: &Answers) -> Vec<u32> {
    entries(answers).map(|entry| pid_of(&entry)).collect()
}

fn add(machine: &mut Machine, device: usize, process: &Process) {
    let (pid, mode) = (process.pid, u32::from(process.mode));
    let name = format!("nvmlSystemGetProcessName({pid})");
    machine.objects[SYSTEM].answers.put(name, &*process.name);

    let answers = &mut machine.objects[device].answers;
    let id = |query| answers.number(query).unwrap_or(u32::MAX.into());
    let entry = json!({
        "pid": pid,
        "usedGpuMemory": process.memory.unwrap_or(u64::MAX),
        "gpuInstanceId": id("nvmlDeviceGetGpuInstanceId"),
        "computeInstanceId": id("nvmlDeviceGetComputeInstanceId"),
    });
    let list = LISTS[mode as usize];
    if answers.value(list).is_none() {
        answers.put(list, json!([]));
    }
    if process.utilization.0 > 0 {
        let sample =
            json!({ "pid": pid, "smUtil": process.utilization.0, "timeStamp": SAMPLE_PERIOD });
        let lists = SAMPLES.map(|it| {
            let samples = answers.list(it).into_iter().chain([sample.clone()]);
            (it.into(), samples.collect())
        });
        answers.assign(lists);
    }

    let lists = [list.into(), details(mode), details(ProcessMode::All.into())];
    let root = machine.find(&machine.root(device).name);
    for object in [device].into_iter().chain(root.filter(|&it| it != device)) {
        let answers = &mut machine.objects[object].answers;
        for list in &lists {
            if answers.value(list).is_some() {
                answers.append(list, entry.clone());
            }
        }
        reallocate(answers, 0, process.memory.unwrap_or(0));
    }
}

/// Ends the `chosen` processes of a device, also in the GPU that it is part of, or in its parts.
fn remove(machine: &mut Machine, device: usize, chosen: impl Fn(u32) -> bool) {
    let mut ended = pids(&machine.objects[device].answers);
    ended.retain(|&pid| chosen(pid));
    let (name, root) = (&machine.objects[device].name, &machine.root(device).name);
    let below = format!("{name}/");
    let related = machine
        .live()
        .filter(|(_, it)| it.name == *name || it.name == *root || it.name.starts_with(&below));
    for object in Vec::from_iter(related.map(|(index, _)| index)) {
        let answers = &mut machine.objects[object].answers;
        for &pid in &ended {
            // A process with two kinds of context is listed twice, with the same memory.
            let own = entries(answers).find(|entry| pid_of(entry) == pid);
            let bytes = own.and_then(|entry| entry["usedGpuMemory"].as_u64());
            reallocate(answers, bytes.filter(|&it| it != u64::MAX).unwrap_or(0), 0);
        }
        let details = (0..=u32::from(ProcessMode::All)).map(details);
        for query in details.chain(LISTS.into_iter().chain(SAMPLES).map(String::from)) {
            answers.edit(&query, |list| {
                if let Some(list) = list.as_array_mut() {
                    list.retain(|entry| !ended.contains(&pid_of(entry)));
                }
            });
        }
    }
}
