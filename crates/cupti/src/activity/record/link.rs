//! How GPUs are connected.

use std::mem::offset_of;

use cupti_sys::*;

use super::view::{field, index, records, words};
use crate::release;

/// The one record whose fields have moved: 13.2 replaced its two arrays with pointers.
type WithArrays = CUpti_ActivityNvLink4;
type New = CUpti_ActivityNvLink5;

records! {
    /// All the NVLinks between two devices.
    pub struct NvLink: New = CUPTI_ACTIVITY_KIND_NVLINK {
        also ends ports bandwidth has_switch;
        /// The generation of NVLink.
        fn version() -> u32 = nvlinkVersion;
        /// What they can carry.
        fn capabilities() -> LinkCapabilities = flag => LinkCapabilities::from_bits_retain;
        /// How many there are.
        fn link_count() -> u32 = physicalNvLinkCount;
    }

    /// A GPU or a bridge on the PCIe bus.
    pub struct Pcie: CUpti_ActivityPcie = CUPTI_ACTIVITY_KIND_PCIE {
        also node;
        /// Its PCI domain.
        fn domain() -> u32 = domain;
        /// The bus above it.
        fn upstream_bus() -> u16 = upstreamBus;
        /// Its link's generation.
        fn generation() -> u16 = pcieGeneration;
        /// Its link's megatransfers a second.
        fn link_rate() -> u16 = linkRate;
        /// Its link's lanes.
        fn link_width() -> u16 = linkWidth;
    }
}

impl NvLink<'_> {
    fn is_new(&self) -> bool {
        self.0.is_from(const { release::version("13.2") })
    }

    /// The two devices.
    pub fn ends(&self) -> [Option<LinkEnd>; 2] {
        let end = |kind, id| match CUpti_DevType(self.0.word(kind)) {
            CUPTI_DEV_TYPE_GPU => Some(LinkEnd::Gpu {
                uuid: self.0.uuid(id),
            }),
            CUPTI_DEV_TYPE_NPU => Some(LinkEnd::Npu {
                index: self.0.word(id),
                domain: self.0.word(id + 4),
            }),
            _ => None,
        };
        [
            end(offset_of!(New, typeDev0), offset_of!(New, idDev0)),
            end(offset_of!(New, typeDev1), offset_of!(New, idDev1)),
        ]
    }

    /// Each link's port, at each of the two ends.
    pub fn ports(&self) -> [Vec<Option<u32>>; 2] {
        if self.is_new() {
            [offset_of!(New, portDev0), offset_of!(New, portDev1)].map(|offset| {
                words(self.0.blob(offset).map_or(&[], |ports| ports.bytes))
                    .map(index)
                    .collect()
            })
        } else {
            [
                offset_of!(WithArrays, portDev0),
                offset_of!(WithArrays, portDev1),
            ]
            .map(|offset| {
                let port = |link| u32::try_from(self.0.bits(offset + link, 1) as i8).ok();
                (0..self.link_count().min(32) as usize).map(port).collect()
            })
        }
    }

    /// The bytes a second that they can move.
    pub fn bandwidth(&self) -> u64 {
        from_kilobytes(match self.is_new() {
            true => field!(self.0, New.bandwidth),
            false => field!(self.0, WithArrays.bandwidth),
        })
    }

    /// Whether they pass through an NVSwitch.
    pub fn has_switch(&self) -> bool {
        match self.is_new() {
            true => field!(self.0, New.nvswitchConnected),
            false => field!(self.0, WithArrays.nvswitchConnected),
        }
    }
}

impl Pcie<'_> {
    /// What it is.
    pub fn node(&self) -> PcieNode {
        type Raw = CUpti_ActivityPcie;
        match CUpti_PcieDeviceType(field!(self.0, Raw.type_)) {
            CUPTI_PCIE_DEVICE_TYPE_GPU => PcieNode::Gpu {
                device_id: field!(self.0, Raw.id),
                uuid: self.0.uuid(offset_of!(Raw, attr.gpuAttr.uuidDev)),
            },
            CUPTI_PCIE_DEVICE_TYPE_BRIDGE => PcieNode::Bridge {
                id: field!(self.0, Raw.id),
                secondary_bus: field!(self.0, Raw.attr.bridgeAttr.secondaryBus),
                vendor: field!(self.0, Raw.attr.bridgeAttr.vendorId),
                product: field!(self.0, Raw.attr.bridgeAttr.deviceId),
            },
            CUpti_PcieDeviceType(kind) => PcieNode::Unrecognized(kind),
        }
    }
}

pub(super) fn from_kilobytes(kilobytes: u64) -> u64 {
    kilobytes.saturating_mul(1000)
}

/// A device at one end of an [`NvLink`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum LinkEnd {
    #[non_exhaustive]
    Gpu { uuid: [u8; 16] },
    /// A CPU's NVLink processing unit.
    #[non_exhaustive]
    Npu { index: u32, domain: u32 },
}

/// What a [`Pcie`] record is of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum PcieNode {
    #[non_exhaustive]
    Gpu { device_id: u32, uuid: [u8; 16] },
    #[non_exhaustive]
    Bridge {
        id: u32,
        secondary_bus: u16,
        vendor: u16,
        product: u16,
    },
    /// A kind of node that is newer than this crate.
    #[non_exhaustive]
    Unrecognized(u32),
}

nvkit_core::open_flags! {
    /// What an [`NvLink`] can carry.
    pub struct LinkCapabilities: u32 {
        /// Accesses to a peer's memory.
        PEER_ACCESS = CUPTI_LINK_FLAG_PEER_ACCESS.0;
        /// Accesses to the system's memory.
        SYSTEM_ACCESS = CUPTI_LINK_FLAG_SYSMEM_ACCESS.0;
        /// Atomic operations on a peer's memory.
        PEER_ATOMICS = CUPTI_LINK_FLAG_PEER_ATOMICS.0;
        /// Atomic operations on the system's memory.
        SYSTEM_ATOMICS = CUPTI_LINK_FLAG_SYSMEM_ATOMICS.0;
    }
}
