//! The simulated machine's `/sys` and `/proc`.

use std::collections::BTreeSet;
use std::sync::Arc;

use nvml::raw::Files;
use nvml::{HostFiles, Nvml};
use parking_lot::Mutex;

use super::machine::Machine;
use super::special::address;
use super::{NvmlSim, SimGpu};

struct ScriptedFiles(Arc<Mutex<Machine>>);

impl Files for ScriptedFiles {
    fn read(&self, path: &str) -> Option<String> {
        self.0.lock().files.get(path).cloned()
    }

    fn list(&self, path: &str) -> Vec<String> {
        let machine = self.0.lock();
        let names = machine.files.keys().filter_map(|file| {
            let below = file.strip_prefix(path)?.strip_prefix('/')?;
            below.split('/').next().map(String::from)
        });
        BTreeSet::from_iter(names).into_iter().collect()
    }

    fn link_name(&self, path: &str) -> Option<String> {
        self.read(path)
    }
}

impl NvmlSim {
    /// The machine's files, which its sessions read in place of the real ones. There are none but
    /// those that are scripted.
    pub fn host_files(&self) -> HostFiles {
        HostFiles::new(ScriptedFiles(self.state.clone()))
    }

    /// Starts a session, as [`Nvml::init_if_awake`] does on a real machine.
    pub fn init_if_awake(&self) -> nvml::Result<Nvml> {
        self.host_files().ensure_awake()?;
        self.init()
    }

    /// Gives the machine a file, such as `/proc/625/cgroup`. A link's text is its target's name.
    pub fn set_file(&self, path: &str, text: &str) {
        let machine = &mut *self.state.lock();
        machine.files.insert(path.into(), text.into());
        machine
            .scripted
            .insert("the host has scripted files".into());
    }
}

impl SimGpu<'_> {
    /// Puts the GPU to sleep, as a laptop does. Starting NVML wakes it, as do calls about it.
    pub fn suspend(&self) {
        self.with("can sleep", |machine| {
            let gpus = (0..machine.objects.len()).filter_map(|object| folder(machine, object));
            for folder in Vec::from_iter(gpus) {
                let mut put = |file, text: &str| {
                    let entry = machine.files.entry(format!("{folder}/{file}"));
                    entry.or_insert_with(|| format!("{text}\n"));
                };
                put("vendor", "0x10de");
                put("class", "0x030000");
                put(STATUS, "active");
            }
            set(machine, self.object, "power/control", "auto");
            set(machine, self.object, "power/runtime_suspended_time", "1000");
            set(machine, self.object, STATUS, "suspended");
            let status = folder(machine, self.object).map(|folder| format!("{folder}/{STATUS}"));
            machine.objects[self.object].suspended_at = status;
        });
    }

    /// Wakes the GPU, as a program that starts to use it does.
    pub fn resume(&self) {
        self.sim.state.lock().wake(self.object);
    }

    /// Whether it is still asleep.
    pub fn is_suspended(&self) -> bool {
        (self.sim.state.lock().objects[self.object].suspended_at).is_some()
    }
}

const STATUS: &str = "power/runtime_status";

fn set(machine: &mut Machine, object: usize, file: &str, text: &str) {
    if let Some(folder) = folder(machine, object) {
        (machine.files).insert(format!("{folder}/{file}"), format!("{text}\n"));
    }
}

/// `None` unless the object is a GPU.
fn folder(machine: &Machine, object: usize) -> Option<String> {
    let it = address(&machine.objects[object].answers)?;
    let name = format!("{:04x}:{:02x}:{:02x}.0", it.domain, it.bus, it.device);
    Some(format!("/sys/bus/pci/devices/{name}"))
}
