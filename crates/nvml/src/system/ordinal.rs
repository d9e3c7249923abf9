//! From CUDA's numbering of devices to NVML's.
//!
//! NVML ignores `CUDA_VISIBLE_DEVICES`, and orders GPUs by bus where CUDA puts the fastest first.

use std::env;

use crate::prelude::*;
use crate::{OptionalExt, OrdinalError};

/// The two variables that decide which devices a CUDA program sees, and in what order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct CudaEnvironment {
    visible_devices: Option<String>,
    device_order: Option<String>,
}

impl CudaEnvironment {
    /// Those of this process. The default has neither set.
    pub fn current() -> Self {
        let read = |name| env::var_os(name).map(|value| value.to_string_lossy().into_owned());
        Self {
            visible_devices: read("CUDA_VISIBLE_DEVICES"),
            device_order: read("CUDA_DEVICE_ORDER"),
        }
    }

    /// Sets `CUDA_VISIBLE_DEVICES`.
    pub fn visible_devices(mut self, value: impl Into<String>) -> Self {
        self.visible_devices = Some(value.into());
        self
    }

    /// Sets `CUDA_DEVICE_ORDER`.
    pub fn device_order(mut self, value: impl Into<String>) -> Self {
        self.device_order = Some(value.into());
        self
    }
}

/// CUDA's device 0 need not be NVML's. These fail with [`Error::Ordinal`] if CUDA's order cannot be
/// known, or it sees no such device.
///
/// ```
/// use nvml::CudaEnvironment;
///
/// # let sim = nvkit_sim::NvmlSim::with_gpus(4)?;
/// # let nvml = sim.init()?;
/// let environment = CudaEnvironment::default().visible_devices("3,1");
/// let gpus = nvml.cuda_devices(&environment)?;
/// println!("cuda:0 is GPU {}", gpus[0].index()?); // cuda:0 is GPU 3
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl Nvml {
    /// The device that CUDA calls `ordinal` in this process, such as PyTorch's `cuda:0`.
    ///
    /// This follows CUDA's rules, without loading CUDA. If a CUDA context is at hand, its UUID and
    /// [`device_by_uuid_bytes`](Self::device_by_uuid_bytes) work in every case.
    pub fn device_by_cuda_ordinal(&self, ordinal: u32) -> Result<Device> {
        let devices = self.cuda_devices(&CudaEnvironment::current())?;
        let count = devices.len();
        let device = devices.into_iter().nth(ordinal as usize);
        Ok(device.ok_or(OrdinalError::OutOfRange { ordinal, count })?)
    }

    /// The devices that CUDA sees in `environment`, by ordinal.
    ///
    /// As in CUDA, the list ends before an entry that names no device, and is empty if it names
    /// one twice. GPUs of one model are taken to be in bus order.
    pub fn cuda_devices(&self, environment: &CudaEnvironment) -> Result<Vec<Device>> {
        let by_bus = environment.device_order.as_deref() == Some("PCI_BUS_ID");
        let Some(list) = &environment.visible_devices else {
            return whole(self.in_cuda_order(by_bus)?);
        };
        let entries = list.split(',').map(str::trim);
        let mut devices = Vec::new();
        // The first entry decides whether they are all numbers or all UUIDs.
        if list.trim().starts_with("MIG-") {
            let found = entries.map_while(|entry| self.mig_device_named(entry).transpose());
            devices = found.collect::<Result<_>>()?;
            return match devices.len() {
                0 | 1 => Ok(devices),
                _ => Err(OrdinalError::Mig.into()),
            };
        } else if list.trim().starts_with("GPU-") {
            let found = entries.map_while(|entry| self.gpu_named(entry).transpose());
            devices = found.collect::<Result<_>>()?;
        } else {
            let numbers: Vec<_> = entries.map_while(leading_number).collect();
            if !numbers.is_empty() {
                let all = self.in_cuda_order(by_bus)?;
                devices.extend(numbers.into_iter().map_while(|n| all.get(n).cloned()));
            }
        }
        if (1..devices.len()).any(|end| devices[..end].contains(&devices[end])) {
            devices.clear();
        }
        whole(devices)
    }

    /// The GPUs that this user may open. CUDA skips the others.
    fn permitted(&self) -> Result<impl Iterator<Item = Result<Device>>> {
        let is_denied = |gpu: &Result<_>| matches!(gpu, Err(e) if e.is(Status::NoPermission));
        Ok(self
            .devices()?
            .into_iter()
            .filter(move |gpu| !is_denied(gpu)))
    }

    fn in_cuda_order(&self, by_bus: bool) -> Result<Vec<Device>> {
        let gpus: Vec<_> = self.permitted()?.collect::<Result<_>>()?;
        if gpus.len() < 2 {
            return Ok(gpus);
        }
        let placed = gpus.into_iter().map(|gpu| Ok((gpu.pci_info()?, gpu)));
        let mut placed = placed.collect::<Result<Vec<_>>>()?;
        let model = placed[0].0.pci_device_id;
        if !by_bus && placed.iter().any(|(pci, _)| pci.pci_device_id != model) {
            return Err(OrdinalError::MixedGpus.into());
        }
        placed.sort_by_key(|(pci, _)| pci.address());
        let gpus = placed.into_iter().map(|(_, gpu)| gpu).collect();
        whole(gpus)
    }

    /// The one GPU whose UUID starts so.
    fn gpu_named(&self, start: &str) -> Result<Option<Device>> {
        const WHOLE: usize = NVML_DEVICE_UUID_ASCII_LEN as usize - 1;
        let Some(digits) = start.strip_prefix("GPU-").filter(|rest| !rest.is_empty()) else {
            return Ok(None);
        };
        let start = format!("GPU-{}", digits.to_ascii_lowercase());
        // A whole UUID needs no other GPU to answer.
        if start.len() == WHOLE {
            return found(self.device_by_uuid(start));
        }
        let mut matches = Vec::new();
        for gpu in self.permitted()? {
            let gpu = gpu?;
            matches.extend(gpu.uuid()?.starts_with(&start).then_some(gpu));
        }
        Ok(matches.pop().filter(|_| matches.is_empty()))
    }

    /// From `MIG-UUID`, or from the older `MIG-GPU-UUID/GPU INSTANCE/COMPUTE INSTANCE`.
    fn mig_device_named(&self, name: &str) -> Result<Option<Device>> {
        let [parent, gpu_instance, compute_instance] = name.split('/').collect::<Vec<_>>()[..]
        else {
            return found(self.device_by_uuid(name));
        };
        let parent = self.gpu_named(parent.trim_start_matches("MIG-"))?;
        match (parent, gpu_instance.parse(), compute_instance.parse()) {
            (Some(parent), Ok(gpu), Ok(compute)) => parent.mig_device_with(gpu, compute),
            _ => Ok(None),
        }
    }
}

/// Refuses GPUs that MIG has split.
fn whole(gpus: Vec<Device>) -> Result<Vec<Device>> {
    for gpu in &gpus {
        if (gpu.is_mig_enabled().optional()?).is_some_and(|mode| mode.current) {
            return Err(OrdinalError::Mig.into());
        }
    }
    Ok(gpus)
}

fn found(device: Result<Device>) -> Result<Option<Device>> {
    match device {
        Err(error) if error.is_no_such_device() => Ok(None),
        device => device.map(Some),
    }
}

/// CUDA reads an entry as C's `strtoul` does, so "1a" is 1.
fn leading_number(entry: &str) -> Option<usize> {
    let digits = entry.strip_prefix('+').unwrap_or(entry);
    digits
        .split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}
