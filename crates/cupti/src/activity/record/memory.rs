//! Allocations and pools.

use cupti_sys::*;
use nvkit_core::open_enum;

use super::view::{field, id, index, named, nonzero, records};
use crate::Timestamp;
use crate::cuda::memory::MemoryKind;

records! {
    /// Memory was allocated, or released.
    pub struct Memory: CUpti_ActivityMemory4 = CUPTI_ACTIVITY_KIND_MEMORY2 {
        with timestamp correlation_id process_id;
        also pool;
        /// Which of the two.
        fn operation() -> MemoryOperation = memoryOperationType => named;
        /// What sort of memory.
        fn memory_kind() -> MemoryKind = memoryKind => named;
        /// Where it starts.
        fn address() -> u64 = address;
        /// Its size.
        fn bytes() -> u64 = bytes;
        /// The device, if the memory belongs to one.
        fn device_id() -> Option<u32> = deviceId => index;
        /// CUPTI's number for the context, if there was one.
        fn context_id() -> Option<u32> = contextId => id;
        /// CUPTI's number for the stream, if the operation was ordered in one.
        fn stream_id() -> Option<u32> = streamId => id;
        /// Whether it was.
        fn is_async() -> bool = isAsync;
        /// The address of the code that asked for it.
        fn program_counter() -> Option<u64> = PC => nonzero;
        /// The name of the variable, for static memory.
        fn name() -> Option<&'a str> = name;
        /// The library or program that asked for it, with
        /// [`ALLOCATION_SOURCE`](crate::activity::Attribute::ALLOCATION_SOURCE).
        fn source() -> Option<&'a str> = source since "12.6";
    }

    /// The whole life of an allocation.
    pub struct Allocation: CUpti_ActivityMemory = CUPTI_ACTIVITY_KIND_MEMORY {
        with process_id;
        /// What sort of memory.
        fn memory_kind() -> MemoryKind = memoryKind => named;
        /// Where it starts.
        fn address() -> u64 = address;
        /// Its size.
        fn bytes() -> u64 = bytes;
        /// When it was allocated.
        fn allocated() -> Option<Timestamp> = start;
        /// When it was released, if it has been.
        fn released() -> Option<Timestamp> = end;
        /// The address of the code that allocated it.
        fn allocated_by() -> Option<u64> = allocPC => nonzero;
        /// The address of the code that released it.
        fn released_by() -> Option<u64> = freePC => nonzero;
        /// The device, if the memory belongs to one.
        fn device_id() -> Option<u32> = deviceId => index;
        /// CUPTI's number for the context, if there was one.
        fn context_id() -> Option<u32> = contextId => id;
        /// The name of the variable, for static memory.
        fn name() -> Option<&'a str> = name;
    }

    /// A pool was made, trimmed or destroyed.
    pub struct MemoryPool: CUpti_ActivityMemoryPool3 = CUPTI_ACTIVITY_KIND_MEMORY_POOL {
        with timestamp correlation_id process_id;
        also usage bytes_to_keep;
        /// Which of the three.
        fn operation() -> PoolOperation = memoryPoolOperationType => named;
        /// Whose pool it is.
        fn pool_kind() -> PoolKind = memoryPoolType => named;
        /// The device, if the pool belongs to one.
        fn device_id() -> Option<u32> = deviceId => index;
        /// Where it starts.
        fn address() -> u64 = address;
        /// Whether it holds managed memory.
        fn is_managed() -> Option<bool> = isManagedPool since "13.0" => Some;
    }
}

impl Memory<'_> {
    /// The pool that the memory is from, as it was then.
    pub fn pool(&self) -> Option<Pool> {
        type Raw = CUpti_ActivityMemory4;
        let kind = named(field!(self.0, Raw.memoryPoolConfig.memoryPoolType));
        let size_or_process: u64 = field!(self.0, Raw.memoryPoolConfig.pool);
        (kind != PoolKind::Unknown).then(|| Pool {
            kind,
            address: field!(self.0, Raw.memoryPoolConfig.address),
            usage: (kind == PoolKind::Local).then(|| PoolUsage {
                size: size_or_process,
                used: field!(self.0, Raw.memoryPoolConfig.utilizedSize),
                release_threshold: field!(self.0, Raw.memoryPoolConfig.releaseThreshold),
            }),
            owner: size_or_process
                .try_into()
                .ok()
                .filter(|_| kind == PoolKind::Imported),
        })
    }
}

impl MemoryPool<'_> {
    /// How full it is, if it is this process's own.
    pub fn usage(&self) -> Option<PoolUsage> {
        (self.pool_kind() == PoolKind::Local).then(|| PoolUsage {
            size: field!(self.0, CUpti_ActivityMemoryPool3.size),
            used: field!(self.0, CUpti_ActivityMemoryPool3.utilizedSize),
            release_threshold: field!(self.0, CUpti_ActivityMemoryPool3.releaseThreshold),
        })
    }

    /// What a trim was to leave.
    pub fn bytes_to_keep(&self) -> Option<u64> {
        (self.operation() == PoolOperation::Trimmed)
            .then(|| field!(self.0, CUpti_ActivityMemoryPool3.minBytesToKeep))
    }
}

/// The pool that an allocation is from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Pool {
    /// Whose pool it is.
    pub kind: PoolKind,
    /// Where it starts.
    pub address: u64,
    /// How full it is, if it is this process's own.
    pub usage: Option<PoolUsage>,
    /// The process that it was imported from.
    pub owner: Option<u32>,
}

/// How full a pool is, in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct PoolUsage {
    /// What it holds.
    pub size: u64,
    /// What is allocated from it.
    pub used: u64,
    /// What it may hold before it gives memory back.
    pub release_threshold: u64,
}

open_enum! {
    /// What was done with memory.
    pub enum MemoryOperation {
        Unknown = CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_INVALID "unknown",
        Allocation = CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION "allocation",
        Release = CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE "release",
    }
}

open_enum! {
    /// Whose a pool is.
    pub enum PoolKind {
        Unknown = CUPTI_ACTIVITY_MEMORY_POOL_TYPE_INVALID "unknown",
        Local = CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL "local",
        Imported = CUPTI_ACTIVITY_MEMORY_POOL_TYPE_IMPORTED "imported",
    }
}

open_enum! {
    /// What was done with a pool.
    pub enum PoolOperation {
        Unknown = CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_INVALID "unknown",
        Created = CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_CREATED "created",
        Destroyed = CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_DESTROYED "destroyed",
        Trimmed = CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_TRIMMED "trimmed",
    }
}
