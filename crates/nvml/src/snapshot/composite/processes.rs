//! The processes of a GPU, each once and by name.

use std::collections::BTreeMap;

use nvkit_core::process;

use crate::prelude::*;
use crate::snapshot::reading::Reading;
use crate::{ProcessInfo, ProcessOwner};

records! {
    /// A process that uses a GPU. It is listed once for each MIG device that it uses.
    pub struct NamedProcess {
        /// Its id and its memory.
        info: ProcessInfo,
        /// Its program, with no folder and no argument. It is `None` if the process has ended
        /// since, or is in another PID namespace. Escape it before it reaches a terminal.
        name: Option<String>,
        /// Whether it has a compute context.
        is_compute: bool,
        /// Whether it has a graphics context.
        is_graphics: bool,
        /// Its Slurm job, its pod and its container.
        owner: ProcessOwner,
    }
}

impl NamedProcess {
    pub(in crate::snapshot) fn all(
        gpu: &Device,
        [compute, mps]: [&Reading<Vec<ProcessInfo>>; 2],
        graphics: &Reading<Vec<ProcessInfo>>,
    ) -> Reading<Vec<Self>> {
        let mut found = BTreeMap::new();
        for (list, is_compute) in [(compute, true), (mps, true), (graphics, false)] {
            for &info in list.iter().flatten() {
                let key = (info.pid, info.gpu_instance_id, info.compute_instance_id);
                let process = found.entry(key).or_insert_with(|| {
                    let title = gpu.nvml().process_name(info.pid).ok();
                    Self {
                        info,
                        name: title.map(|title| process::name(&[&title])),
                        is_compute,
                        is_graphics: false,
                        owner: gpu.nvml().host_files().process_owner(info.pid),
                    }
                });
                process.is_graphics |= !is_compute;
            }
        }
        Ok(found.into_values().collect())
    }
}
