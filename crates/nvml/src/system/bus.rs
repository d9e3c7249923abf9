//! The GPUs as Linux sees them on the PCI bus, without waking one.
//!
//! Only files that the kernel answers from memory are read. `config`, the link's speed and the
//! driver's `information` would each wake the GPU.

use crate::{Error, HostFiles, Nvml, PciAddress, Result};

const DEVICES: &str = "/sys/bus/pci/devices";
const DRIVER_GPUS: &str = "/proc/driver/nvidia/gpus";

/// An NVIDIA GPU on the PCI bus, from [`HostFiles::gpus`].
#[derive(Debug, Clone)]
pub struct PciGpu {
    host: HostFiles,
    address: PciAddress,
    /// The address as Linux spells it.
    name: String,
}

impl Nvml {
    /// As [`init`](Self::init), but gives [`Error::Asleep`] where that would wake a laptop's GPU.
    ///
    /// ```
    /// # struct Nvml;
    /// # impl Nvml {
    /// #     fn init_if_awake() -> nvml::Result<nvml::Nvml> {
    /// #         nvkit_sim::NvmlSim::preset(nvkit_sim::Preset::Laptop).unwrap().init_if_awake()
    /// #     }
    /// # }
    /// match Nvml::init_if_awake() {
    ///     Err(nvml::Error::Asleep { .. }) => println!("asleep"),
    ///     started => println!("{}", started?.device_by_index(0)?.power_usage()?),
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn init_if_awake() -> Result<Self> {
        HostFiles::real().ensure_awake()?;
        Self::init()
    }
}

/// # GPUs that sleep
///
/// These read only what Linux knows, and so wake no GPU. A machine with no such files has an empty
/// list.
///
/// ```
/// # let sim = nvkit_sim::NvmlSim::preset(nvkit_sim::Preset::Laptop)?;
/// # let nvml = sim.init()?;
/// for gpu in nvml.host_files().gpus() {
///     println!("{} is asleep: {}", gpu.address(), gpu.is_asleep());
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl HostFiles {
    /// The NVIDIA GPUs that no other driver holds, in the order of their addresses, as NVML has
    /// them. In a container, that includes those of the host that it was not given.
    pub fn gpus(&self) -> Vec<PciGpu> {
        let all = self.files().list(DEVICES).into_iter().filter_map(|name| {
            let (host, address) = (self.clone(), name.parse().ok()?);
            Some(PciGpu {
                host,
                address,
                name,
            })
        });
        let mut gpus = Vec::from_iter(all.filter(PciGpu::is_for_nvml));
        gpus.sort_by_key(PciGpu::address);
        gpus
    }

    /// Gives [`Error::Asleep`] if there are GPUs, and each of them is asleep.
    pub fn ensure_awake(&self) -> Result<()> {
        let gpus = self.gpus();
        match !gpus.is_empty() && gpus.iter().all(PciGpu::is_asleep) {
            true => Err(Error::Asleep {
                gpu_count: gpus.len() as u32,
            }),
            false => Ok(()),
        }
    }

    /// The addresses that the kernel driver has taken on. It costs far less than `gpus`.
    pub(crate) fn driver_addresses(&self) -> Vec<String> {
        self.files().list(DRIVER_GPUS)
    }
}

impl PciGpu {
    /// Where it is, which [`PciInfo::address`](crate::PciInfo::address) gives of a device.
    pub fn address(&self) -> PciAddress {
        self.address
    }

    /// Whether Linux has suspended it to save power. Any question to NVML about it wakes it.
    pub fn is_asleep(&self) -> bool {
        matches!(
            self.attribute("power/runtime_status").as_str(),
            "suspended" | "suspending"
        )
    }

    /// Whether it falls asleep when it is left alone, as a laptop's does and a server's does not.
    pub fn can_sleep(&self) -> bool {
        let has_slept = || {
            let milliseconds = self.attribute("power/runtime_suspended_time").parse();
            milliseconds.is_ok_and(|time: u64| time > 0)
        };
        let is_enabled = || {
            let text = (self.host.files()).read(&format!("{DRIVER_GPUS}/{}/power", self.name))?;
            let line = text.lines().find(|line| line.starts_with("Runtime D3"))?;
            // The driver does not know until it has opened the GPU.
            (!line.contains('?')).then(|| line.contains("Enabled"))
        };
        self.attribute("power/control") == "auto" && is_enabled().unwrap_or_else(has_slept)
    }

    fn is_for_nvml(&self) -> bool {
        let driver = || (self.host.files()).link_name(&format!("{DEVICES}/{}/driver", self.name));
        // The same card has functions for audio and USB, of other classes.
        self.attribute("vendor") == "0x10de"
            && self.attribute("class").starts_with("0x03")
            && driver().is_none_or(|name| name == "nvidia")
    }

    fn attribute(&self, file: &str) -> String {
        let path = format!("{DEVICES}/{}/{file}", self.name);
        let text = self.host.files().read(&path);
        text.unwrap_or_default().trim_end().into()
    }
}
