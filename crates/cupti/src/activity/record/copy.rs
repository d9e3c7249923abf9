//! Copies and sets.

use cupti_sys::*;

use super::view::{field, named, nonzero, records};
use crate::cuda::memory::{Direction, MemoryKind};

records! {
    /// One copy, or one batch of copies.
    pub struct Memcpy: CUpti_ActivityMemcpy7 = CUPTI_ACTIVITY_KIND_MEMCPY {
        with span device_id context_id stream_id correlation_id graph_id graph_node_id
            channel_id channel_kind;
        /// The bytes copied.
        fn bytes() -> u64 = bytes;
        /// From where to where.
        fn direction() -> Direction = copyKind => named;
        /// The memory that was read.
        fn source_kind() -> MemoryKind = srcKind => named;
        /// The memory that was written.
        fn destination_kind() -> MemoryKind = dstKind => named;
        /// Whether an asynchronous function asked for it.
        fn is_async() -> bool = flags => is_async;
        /// The correlation id of the runtime's call, where it differs from the driver's.
        fn runtime_correlation_id() -> Option<u32> = runtimeCorrelationId => nonzero;
        /// The copies in the batch.
        fn copy_count() -> Option<u64> = copyCount since "12.8" => Some;
        /// Whether it is part of a graph that the GPU launched.
        fn is_device_launched() -> Option<bool> = isDeviceLaunched since "13.0" => Some;
        /// The graph that its executable graph was made or last updated from.
        fn source_graph_id() -> Option<u32> = sourceGraphId since "13.4" => nonzero;
        /// Its node in that graph.
        fn source_graph_node_id() -> Option<u64> = sourceGraphNodeId since "13.4" => nonzero;
    }

    /// One copy from a GPU straight to another.
    pub struct PeerMemcpy: CUpti_ActivityMemcpyPtoP5 = CUPTI_ACTIVITY_KIND_MEMCPY2 {
        with span device_id context_id stream_id correlation_id graph_id graph_node_id
            channel_id channel_kind;
        /// The bytes copied.
        fn bytes() -> u64 = bytes;
        /// From where to where.
        fn direction() -> Direction = copyKind => named;
        /// The memory that was read.
        fn source_kind() -> MemoryKind = srcKind => named;
        /// The device that was read.
        fn source_device_id() -> u32 = srcDeviceId;
        /// The context that owns what was read.
        fn source_context_id() -> u32 = srcContextId;
        /// The memory that was written.
        fn destination_kind() -> MemoryKind = dstKind => named;
        /// The device that was written.
        fn destination_device_id() -> u32 = dstDeviceId;
        /// The context that owns what was written.
        fn destination_context_id() -> u32 = dstContextId;
        /// Whether an asynchronous function asked for it.
        fn is_async() -> bool = flags => is_async;
        /// The graph that its executable graph was made or last updated from.
        fn source_graph_id() -> Option<u32> = sourceGraphId since "13.5.1" => nonzero;
        /// Its node in that graph.
        fn source_graph_node_id() -> Option<u64> = sourceGraphNodeId since "13.5.1" => nonzero;
    }

    /// One filling of memory with a value.
    pub struct Memset: CUpti_ActivityMemset5 = CUPTI_ACTIVITY_KIND_MEMSET {
        with span device_id context_id stream_id correlation_id graph_id graph_node_id
            channel_id channel_kind;
        also value;
        /// The bytes written.
        fn bytes() -> u64 = bytes;
        /// The memory that was written.
        fn memory_kind() -> MemoryKind = memoryKind => named;
        /// Whether an asynchronous function asked for it.
        fn is_async() -> bool = flags => is_async;
        /// Whether it is part of a graph that the GPU launched.
        fn is_device_launched() -> Option<bool> = isDeviceLaunched since "13.0" => Some;
        /// The graph that its executable graph was made or last updated from.
        fn source_graph_id() -> Option<u32> = sourceGraphId since "13.4" => nonzero;
        /// Its node in that graph.
        fn source_graph_node_id() -> Option<u64> = sourceGraphNodeId since "13.4" => nonzero;
    }

    /// One batch of work for the decompression engine.
    pub struct Decompression: CUpti_ActivityMemDecompress = CUPTI_ACTIVITY_KIND_MEM_DECOMPRESS {
        with span device_id context_id stream_id correlation_id channel_id channel_kind;
        /// The operations in the batch.
        fn operations() -> u32 = numberOfOperations;
        /// The compressed bytes that were read.
        fn source_bytes() -> u64 = sourceBytes;
    }
}

impl Memset<'_> {
    /// What each element was set to. CUPTI does not record that for a node of a graph.
    #[inline]
    pub fn value(&self) -> Option<u32> {
        let value = field!(self.0, CUpti_ActivityMemset5.value);
        (value != 0 || self.graph_id().is_none()).then_some(value)
    }
}

/// Copies and sets use the same bit.
fn is_async(flags: u32) -> bool {
    flags & CUPTI_ACTIVITY_FLAG_MEMCPY_ASYNC.0 != 0
}
