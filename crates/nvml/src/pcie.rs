//! The PCI Express link.

use nvkit_core::text;
use nvml_sys::*;

use crate::convert::{FromRaw, enums};
use crate::methods::methods;
use crate::{Device, KilobytesPerSecond};

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    unsafe impl Device {
        /// The GPU's address and ids on the PCI bus.
        fn pci_info() -> PciInfo = get nvmlDeviceGetPciInfo_v3;
        /// The traffic in one direction. **This blocks for 20 ms**, while the driver measures.
        fn pcie_throughput(counter: PcieUtilCounter) -> KilobytesPerSecond
            = get nvmlDeviceGetPcieThroughput;
        /// The link's generation now. An idle GPU may lower it.
        fn current_pcie_link_gen() -> u32 = get nvmlDeviceGetCurrPcieLinkGeneration;
        /// The number of lanes in use now.
        fn current_pcie_link_width() -> u32 = get nvmlDeviceGetCurrPcieLinkWidth;
        /// The highest generation that both the GPU and its slot support.
        fn max_pcie_link_gen() -> u32 = get nvmlDeviceGetMaxPcieLinkGeneration;
        /// The most lanes that both the GPU and its slot support.
        fn max_pcie_link_width() -> u32 = get nvmlDeviceGetMaxPcieLinkWidth;
    }
}

enums! {
    /// A direction on the link, as the GPU sees it.
    pub enum PcieUtilCounter: nvmlPcieUtilCounter_t {
        Send = NVML_PCIE_UTIL_TX_BYTES "send",
        Receive = NVML_PCIE_UTIL_RX_BYTES "receive",
    }
}

/// A GPU's address and ids on the PCI bus.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct PciInfo {
    /// The whole address, such as "00000000:3B:00.0".
    pub bus_id: String,
    /// The first part of the address.
    pub domain: u32,
    /// The second part of the address.
    pub bus: u32,
    /// The third part of the address.
    pub device: u32,
    /// The device id in the upper half, and the vendor id in the lower.
    pub pci_device_id: u32,
    /// The board maker's ids, laid out in the same way.
    pub pci_sub_system_id: u32,
}

impl FromRaw<nvmlPciInfo_t> for PciInfo {
    fn from_raw(raw: nvmlPciInfo_t) -> Self {
        Self {
            bus_id: text::from_buffer(&raw.busId).into_owned(),
            domain: raw.domain,
            bus: raw.bus,
            device: raw.device,
            pci_device_id: raw.pciDeviceId,
            pci_sub_system_id: raw.pciSubSystemId,
        }
    }
}
