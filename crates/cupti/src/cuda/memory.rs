//! Kinds of memory, directions of copies, and caching.

use cupti_sys::*;
use nvkit_core::open_enum;

open_enum! {
    /// A sort of memory.
    pub enum MemoryKind {
        Unknown = CUPTI_ACTIVITY_MEMORY_KIND_UNKNOWN "unknown",
        Pageable = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE "pageable",
        Pinned = CUPTI_ACTIVITY_MEMORY_KIND_PINNED "pinned",
        Device = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE "device",
        Array = CUPTI_ACTIVITY_MEMORY_KIND_ARRAY "array",
        Managed = CUPTI_ACTIVITY_MEMORY_KIND_MANAGED "managed",
        DeviceStatic = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC "static device",
        ManagedStatic = CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC "static managed",
    }
}

open_enum! {
    /// From where to where a copy goes.
    pub enum Direction {
        Unknown = CUPTI_ACTIVITY_MEMCPY_KIND_UNKNOWN "unknown",
        HostToDevice = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD "host to device",
        DeviceToHost = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH "device to host",
        HostToArray = CUPTI_ACTIVITY_MEMCPY_KIND_HTOA "host to array",
        ArrayToHost = CUPTI_ACTIVITY_MEMCPY_KIND_ATOH "array to host",
        ArrayToArray = CUPTI_ACTIVITY_MEMCPY_KIND_ATOA "array to array",
        ArrayToDevice = CUPTI_ACTIVITY_MEMCPY_KIND_ATOD "array to device",
        DeviceToArray = CUPTI_ACTIVITY_MEMCPY_KIND_DTOA "device to array",
        DeviceToDevice = CUPTI_ACTIVITY_MEMCPY_KIND_DTOD "device to device",
        HostToHost = CUPTI_ACTIVITY_MEMCPY_KIND_HTOH "host to host",
        PeerToPeer = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP "peer to peer",
    }
}

/// A range of memory that the L2 cache is to treat specially.
#[derive(Debug, Clone, Copy, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct AccessPolicyWindow {
    /// Where it starts.
    pub address: u64,
    /// Its length.
    pub bytes: u64,
    /// The share of its accesses that get [`hit`](Self::hit), from 0 to 1.
    pub hit_ratio: f32,
    /// How those are cached.
    pub hit: AccessProperty,
    /// How the others are.
    pub miss: AccessProperty,
}

impl AccessPolicyWindow {
    pub(crate) fn new(raw: CUaccessPolicyWindow) -> Self {
        Self {
            address: raw.base_ptr.addr() as u64,
            bytes: raw.num_bytes as u64,
            hit_ratio: raw.hitRatio,
            hit: raw.hitProp.0.into(),
            miss: raw.missProp.0.into(),
        }
    }
}

open_enum! {
    /// How the L2 cache treats an access.
    pub enum AccessProperty {
        Normal = CU_ACCESS_PROPERTY_NORMAL "normal",
        Streaming = CU_ACCESS_PROPERTY_STREAMING "streaming",
        Persisting = CU_ACCESS_PROPERTY_PERSISTING "persisting",
    }
}
