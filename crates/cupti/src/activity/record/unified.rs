//! What the driver does to keep unified memory where it is needed.

use std::mem::offset_of;

use cupti_sys::*;
use nvkit_core::open_enum;

use super::view::{field, named, records, set_bits};
use crate::{Span, Timestamp, release};

type Raw = CUpti_ActivityUnifiedMemoryCounter3;

records! {
    /// A migration, a fault, or a step against thrashing.
    pub struct UnifiedMemory: Raw = CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER {
        with process_id;
        also span bytes source_id destination_id migration_cause remote_map_cause access
            fault_groups program_counter is_on_cpu thrashing_devices;
        /// What happened, which decides the fields that it has.
        fn event() -> UnifiedMemoryKind = counterKind => named;
        /// When it began.
        fn start() -> Option<Timestamp> = start;
        /// The first page.
        fn address() -> u64 = address;
    }
}

use UnifiedMemoryKind::*;

impl UnifiedMemory<'_> {
    fn is_migration(&self) -> bool {
        matches!(self.event(), HostToDevice | DeviceToHost | DeviceToDevice)
    }

    /// When a migration, a GPU's fault or a throttling began and ended.
    pub fn span(&self) -> Option<Span> {
        let has_end = self.is_migration() || matches!(self.event(), GpuPageFault | Throttling);
        self.0
            .span(offset_of!(Raw, start), offset_of!(Raw, end))
            .filter(|_| has_end)
    }

    /// The size of what was moved, fought over or mapped.
    pub fn bytes(&self) -> Option<u64> {
        (self.is_migration() || matches!(self.event(), Thrashing | RemoteMap))
            .then(|| field!(self.0, Raw.value))
    }

    /// The groups of faults that a GPU had on the page.
    pub fn fault_groups(&self) -> Option<u64> {
        (self.event() == GpuPageFault).then(|| field!(self.0, Raw.value))
    }

    /// The address of the CPU's instruction that faulted.
    pub fn program_counter(&self) -> Option<u64> {
        (self.event() == CpuPageFault).then(|| field!(self.0, Raw.value))
    }

    /// The processor that the pages left, or that faulted or was throttled.
    pub fn source_id(&self) -> Option<u32> {
        (!matches!(self.event(), CpuPageFault | Thrashing)).then(|| field!(self.0, Raw.srcId))
    }

    /// The processor that the pages went to, or were mapped for.
    pub fn destination_id(&self) -> Option<u32> {
        (self.is_migration() || self.event() == RemoteMap).then(|| field!(self.0, Raw.dstId))
    }

    /// Why the pages moved.
    pub fn migration_cause(&self) -> Option<MigrationCause> {
        self.is_migration().then(|| named(self.flags()))
    }

    /// Why the pages were mapped, and not moved.
    pub fn remote_map_cause(&self) -> Option<RemoteMapCause> {
        (self.event() == RemoteMap).then(|| named(self.flags()))
    }

    /// The access that faulted on a GPU.
    pub fn access(&self) -> Option<Access> {
        (self.event() == GpuPageFault).then(|| named(self.flags()))
    }

    /// Whether the CPU was part of the thrashing, or was throttled.
    pub fn is_on_cpu(&self) -> Option<bool> {
        matches!(self.event(), Thrashing | Throttling)
            .then(|| self.flags() & CUPTI_ACTIVITY_FLAG_THRASHING_IN_CPU.0 != 0)
    }

    /// The devices that fought over the pages. Before CUPTI 12.8 it has only the first 32.
    pub fn thrashing_devices(&self) -> Vec<u32> {
        let mask = match self.event() {
            Thrashing if self.0.is_from(const { release::version("12.8") }) => {
                self.0.words(offset_of!(Raw, processors), 10)
            }
            Thrashing => self.0.words(offset_of!(Raw, srcId), 1),
            _ => return Vec::new(),
        };
        set_bits(mask).collect()
    }

    fn flags(&self) -> u32 {
        field!(self.0, Raw.flags)
    }
}

open_enum! {
    /// What happened to unified memory.
    pub enum UnifiedMemoryKind {
        Unknown = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_UNKNOWN "unknown",
        HostToDevice = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD
            "migration to a device",
        DeviceToHost = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH
            "migration to the host",
        CpuPageFault = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT
            "CPU page fault",
        GpuPageFault = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT "GPU page fault",
        Thrashing = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_THRASHING "thrashing",
        Throttling = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_THROTTLING "throttling",
        RemoteMap = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_REMOTE_MAP "remote mapping",
        DeviceToDevice = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD
            "migration between devices",
    }
}

open_enum! {
    /// Why pages moved.
    pub enum MigrationCause {
        Unknown = CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_UNKNOWN "unknown",
        User = CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_USER "the program asked",
        Coherence = CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_COHERENCE "coherence",
        Prefetch = CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_PREFETCH "the driver guessed",
        Eviction = CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_EVICTION "eviction",
        AccessCounters = CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_ACCESS_COUNTERS
            "access counters",
    }
}

open_enum! {
    /// Why pages were mapped where they are.
    pub enum RemoteMapCause {
        Unknown = CUPTI_ACTIVITY_UNIFIED_MEMORY_REMOTE_MAP_CAUSE_UNKNOWN "unknown",
        Coherence = CUPTI_ACTIVITY_UNIFIED_MEMORY_REMOTE_MAP_CAUSE_COHERENCE "coherence",
        Thrashing = CUPTI_ACTIVITY_UNIFIED_MEMORY_REMOTE_MAP_CAUSE_THRASHING "thrashing",
        Policy = CUPTI_ACTIVITY_UNIFIED_MEMORY_REMOTE_MAP_CAUSE_POLICY "the program's advice",
        OutOfMemory = CUPTI_ACTIVITY_UNIFIED_MEMORY_REMOTE_MAP_CAUSE_OUT_OF_MEMORY "out of memory",
        Eviction = CUPTI_ACTIVITY_UNIFIED_MEMORY_REMOTE_MAP_CAUSE_EVICTION "eviction",
    }
}

open_enum! {
    /// An access to memory.
    pub enum Access {
        Unknown = CUPTI_ACTIVITY_UNIFIED_MEMORY_ACCESS_TYPE_UNKNOWN "unknown",
        Read = CUPTI_ACTIVITY_UNIFIED_MEMORY_ACCESS_TYPE_READ "read",
        Write = CUPTI_ACTIVITY_UNIFIED_MEMORY_ACCESS_TYPE_WRITE "write",
        Atomic = CUPTI_ACTIVITY_UNIFIED_MEMORY_ACCESS_TYPE_ATOMIC "atomic",
        Prefetch = CUPTI_ACTIVITY_UNIFIED_MEMORY_ACCESS_TYPE_PREFETCH "prefetch",
    }
}
