//! The PCI Express link.

use std::fmt;
use std::str::FromStr;

use crate::prelude::*;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    /// # PCI Express
    ///
    /// Traffic is in [`KilobytesPerSecond`], and a link's width in lanes. The link is
    /// [unsupported](Error::is_unsupported) where the driver cannot see it, as in some virtual
    /// machines.
    ///
    /// ```
    /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
    /// let (generation, lanes) = (gpu.current_pcie_link_gen()?, gpu.current_pcie_link_width()?);
    /// println!("{}: PCIe {generation} x{lanes}", gpu.pci_info()?.bus_id);
    /// println!("{} packets sent again", gpu.pcie_replay_counter()?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    unsafe impl Device {
        /// The GPU's address and ids on the PCI bus.
        ///
        /// ```
        /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
        /// let pci = gpu.pci_info()?;
        /// let (vendor, model) = (pci.pci_device_id & 0xffff, pci.pci_device_id >> 16);
        /// println!("{vendor:04x}:{model:04x} at {}", pci.bus_id);
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// [`Status::GpuLost`] if the GPU has left the bus.
        fn pci_info(&self) -> PciInfo
            = get nvmlDeviceGetPciInfoExt(self) or get nvmlDeviceGetPciInfo_v3(self);
        /// The kind of bus that the GPU is on.
        fn bus_type(&self) -> BusType = get nvmlDeviceGetBusType(self);
        /// The traffic in one direction, in kilobytes a second. **This blocks for 20 ms**, while
        /// the driver measures; a [`Sampler`](crate::snapshot::Sampler) does not.
        ///
        /// ```
        /// use nvml::PcieUtilCounter;
        ///
        /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
        /// let received = gpu.pcie_throughput(PcieUtilCounter::Receive)?;
        /// println!("{:.1} MB/s to the GPU", f64::from(received) / 1000.0);
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// - [Unsupported](Error::is_unsupported) before Maxwell, and in a vGPU guest.
        /// - [`Status::GpuLost`] if the GPU has left the bus.
        fn pcie_throughput(&self, counter: PcieUtilCounter) -> KilobytesPerSecond
            = get nvmlDeviceGetPcieThroughput(self, counter);
        /// How often a packet has had to be sent again.
        fn pcie_replay_counter(&self) -> u32 = get nvmlDeviceGetPcieReplayCounter(self);
        /// The link's generation now, such as 5 for PCIe 5.0. An idle GPU may lower it.
        ///
        /// ```
        /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
        /// println!("PCIe {} of {}", gpu.current_pcie_link_gen()?, gpu.max_pcie_link_gen()?);
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// - [Unsupported](Error::is_unsupported) if the GPU has no PCIe link that the driver can
        ///   see.
        /// - [`Status::GpuLost`] if the GPU has left the bus.
        fn current_pcie_link_gen(&self) -> u32 = get nvmlDeviceGetCurrPcieLinkGeneration(self);
        /// The number of lanes in use now.
        ///
        /// ```
        /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
        /// let (now, most) = (gpu.current_pcie_link_width()?, gpu.max_pcie_link_width()?);
        /// if now < most {
        ///     println!("only {now} of {most} lanes are in use");
        /// }
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// - [Unsupported](Error::is_unsupported) if the GPU has no PCIe link that the driver can
        ///   see.
        /// - [`Status::GpuLost`] if the GPU has left the bus.
        fn current_pcie_link_width(&self) -> u32 = get nvmlDeviceGetCurrPcieLinkWidth(self);
        /// The speed of each lane now, in megatransfers a second.
        fn pcie_link_speed(&self) -> u32 = get nvmlDeviceGetPcieSpeed(self);
        /// The highest generation that both the GPU and its slot support.
        fn max_pcie_link_gen(&self) -> u32 = get nvmlDeviceGetMaxPcieLinkGeneration(self);
        /// The highest generation that the GPU supports, whatever its slot.
        fn gpu_max_pcie_link_gen(&self) -> u32 = get nvmlDeviceGetGpuMaxPcieLinkGeneration(self);
        /// The most lanes that both the GPU and its slot support.
        fn max_pcie_link_width(&self) -> u32 = get nvmlDeviceGetMaxPcieLinkWidth(self);
        /// The highest speed of each lane.
        fn max_pcie_link_speed(&self) -> PcieLinkSpeed = get nvmlDeviceGetPcieLinkMaxSpeed(self);
        /// The bridges on a board of several GPUs, nearest first.
        fn bridge_chip_info(&self) -> Vec<BridgeChip> = get nvmlDeviceGetBridgeChipInfo(self);
    }
}

enums! {
    /// A direction on the link, as the GPU sees it.
    pub enum PcieUtilCounter: nvmlPcieUtilCounter_t {
        Send = NVML_PCIE_UTIL_TX_BYTES "send",
        Receive = NVML_PCIE_UTIL_RX_BYTES "receive",
    }

    /// A kind of bus.
    pub enum BusType: u32 {
        Unknown = NVML_BUS_TYPE_UNKNOWN "unknown",
        Pci = NVML_BUS_TYPE_PCI "PCI",
        Pcie = NVML_BUS_TYPE_PCIE "PCIe",
        Fpci = NVML_BUS_TYPE_FPCI "FPCI",
        Agp = NVML_BUS_TYPE_AGP "AGP",
    }

    /// The speed of a PCIe lane.
    pub enum PcieLinkSpeed: u32 {
        Invalid = NVML_PCIE_LINK_MAX_SPEED_INVALID "invalid",
        Gen1 = NVML_PCIE_LINK_MAX_SPEED_2500MBPS "2.5 GT/s",
        Gen2 = NVML_PCIE_LINK_MAX_SPEED_5000MBPS "5 GT/s",
        Gen3 = NVML_PCIE_LINK_MAX_SPEED_8000MBPS "8 GT/s",
        Gen4 = NVML_PCIE_LINK_MAX_SPEED_16000MBPS "16 GT/s",
        Gen5 = NVML_PCIE_LINK_MAX_SPEED_32000MBPS "32 GT/s",
        Gen6 = NVML_PCIE_LINK_MAX_SPEED_64000MBPS "64 GT/s",
    }

    /// A make of PCIe bridge.
    pub enum BridgeChipType: nvmlBridgeChipType_t {
        Plx = NVML_BRIDGE_CHIP_PLX "PLX",
        Bro4 = NVML_BRIDGE_CHIP_BRO4 "BRO4",
    }
}

records! {
    /// A device's address and ids on the PCI bus.
    #[derive(Eq, Hash)]
    pub struct PciInfo from raw: nvmlPciInfoExt_t {
        /// The whole address, such as "00000000:3B:00.0".
        bus_id: String = raw.busId,
        /// The first part of the address.
        domain: u32 = raw.domain,
        /// The second part of the address.
        bus: u32 = raw.bus,
        /// The third part of the address.
        device: u32 = raw.device,
        /// The device id in the upper half, and the vendor id in the lower.
        pci_device_id: u32 = raw.pciDeviceId,
        /// The board maker's ids, laid out in the same way. The far end of an NVLink has none.
        pci_sub_system_id: Option<u32> = Some(raw.pciSubSystemId),
        /// The PCI class. Older drivers give none.
        base_class: Option<u32> = Some(raw.baseClass),
        /// The subclass within that.
        sub_class: Option<u32> = Some(raw.subClass),
    }

    /// A PCIe bridge on the board.
    pub struct BridgeChip from raw: nvmlBridgeChipInfo_t {
        /// Its make.
        chip_type: BridgeChipType = raw.type_,
        /// The version of its firmware, if that is known.
        firmware_version: Option<u32> = (raw.fwVersion != 0).then_some(raw.fwVersion),
    }
}

from_raw! {
    |raw: nvmlPciInfo_t| -> PciInfo {
        Self {
            bus_id: String::from_raw(raw.busId),
            domain: raw.domain,
            bus: raw.bus,
            device: raw.device,
            pci_device_id: raw.pciDeviceId,
            pci_sub_system_id: Some(raw.pciSubSystemId),
            base_class: None,
            sub_class: None,
        }
    }
    |raw: nvmlBridgeChipHierarchy_t| -> Vec<BridgeChip> {
        first(&raw.bridgeChipInfo, raw.bridgeCount)
    }
}

impl PciInfo {
    /// The address alone.
    pub fn address(&self) -> PciAddress {
        PciAddress {
            domain: self.domain,
            bus: self.bus,
            device: self.device,
        }
    }
}

/// A place on the PCI bus, which can name a GPU that the driver no longer shows.
///
/// It is parsed from `[DOMAIN:]BUS:DEVICE[.0]`, in hexadecimal. Another function than 0 is
/// refused, since it is no GPU, and must not be taken for the one beside it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct PciAddress {
    /// The domain.
    pub domain: u32,
    /// The bus within the domain.
    pub bus: u32,
    /// The device on the bus.
    pub device: u32,
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (domain, bus, device) = (self.domain, self.bus, self.device);
        f.pad(&format!("{domain:08X}:{bus:02X}:{device:02X}.0"))
    }
}

impl FromStr for PciAddress {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = |part| u32::from_str_radix(part, 16).ok();
        let (place, function) = text.split_once('.').unwrap_or((text, "0"));
        let numbers: Option<Vec<_>> = place.split(':').map(number).collect();
        let numbers = numbers.filter(|_| number(function) == Some(0));
        let (domain, bus, device) = match numbers.as_deref() {
            Some(&[bus, device]) => (0, bus, device),
            Some(&[domain, bus, device]) => (domain, bus, device),
            _ => {
                return Err(Error::BadArgument {
                    argument: "PCI address",
                    problem: "is not of the form 0000:3B:00.0",
                });
            }
        };
        Ok(Self {
            domain,
            bus,
            device,
        })
    }
}
