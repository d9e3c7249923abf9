//! The processes of a GPU, each once and by name.

use std::collections::BTreeMap;

use nvkit_core::process;
use nvml::snapshot::{Metrics, Reading, Snapshot};
use nvml::{Nvml, ProcessInfo};

pub(crate) const METRICS: Metrics = Metrics::COMPUTE_PROCESSES.union(Metrics::GRAPHICS_PROCESSES);

#[derive(Debug)]
pub(crate) struct Process {
    pub(crate) info: ProcessInfo,
    pub(crate) kinds: Vec<&'static str>,
    /// `None` if it has ended since, or is in another PID namespace.
    pub(crate) name: Option<String>,
}

pub(crate) fn lists(gpu: &Snapshot) -> [(&'static str, &Reading<Vec<ProcessInfo>>); 2] {
    [
        ("compute", &gpu.compute_processes),
        ("graphics", &gpu.graphics_processes),
    ]
}

/// A process can be in both lists. It stays once for each MIG device that it uses.
pub(crate) fn of(nvml: &Nvml, gpu: &Snapshot) -> Vec<Process> {
    let mut found = BTreeMap::new();
    for (kind, list) in lists(gpu) {
        for info in list.iter().flatten() {
            let key = (info.pid, info.gpu_instance_id, info.compute_instance_id);
            let process = found.entry(key).or_insert_with(|| Process {
                info: *info,
                kinds: Vec::new(),
                name: nvml
                    .process_name(info.pid)
                    .ok()
                    .map(|title| process::name(&[&title])),
            });
            process.kinds.push(kind);
        }
    }
    found.into_values().collect()
}
