//! Kernels.

use std::borrow::Cow;
use std::mem::offset_of;

use cupti_sys::*;
use nvkit_core::open_enum;

use super::view::{field, named, nonzero, records, some_named};
use crate::cuda::demangle::demangle;
use crate::cuda::memory::AccessPolicyWindow;
use crate::{Dim3, Percent, Timestamp};

type Raw = CUpti_ActivityKernel13;

records! {
    /// One run of a kernel.
    pub struct Kernel: Raw = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL {
        with span device_id context_id stream_id correlation_id graph_id graph_node_id
            channel_id channel_kind;
        also grid block cluster shared_memory_carveout requested_cache_preference cache_preference
            access_policy_window;
        /// Its mangled name.
        fn name() -> &'a str = name;
        /// The number of this launch.
        fn grid_id() -> i64 = gridId;
        /// The registers that each thread has.
        fn registers_per_thread() -> u16 = registersPerThread;
        /// The bytes of shared memory that its code declares.
        fn static_shared_memory() -> u64 = staticSharedMemory;
        /// The bytes of shared memory that the launch asked for.
        fn dynamic_shared_memory() -> u64 = dynamicSharedMemory;
        /// The bytes of shared memory that the driver set each multiprocessor to.
        fn configured_shared_memory() -> u64 = sharedMemoryExecuted;
        /// Whether it opted in to more dynamic shared memory than the default limit.
        fn has_raised_shared_memory_limit() -> bool = shmemLimitConfig;
        /// The width of shared memory's banks, as a `CUsharedconfig`.
        fn shared_memory_banks() -> u32 = sharedMemoryConfig;
        /// The bytes of local memory that each thread has.
        fn local_memory_per_thread() -> u64 = localMemoryPerThread;
        /// The bytes of local memory that were set aside for all its threads.
        fn local_memory() -> u64 = localMemoryTotal_v2;
        /// The partitioned global caching that was asked for.
        fn requested_global_cache() -> GlobalCache = partitionedGlobalCacheRequested => named;
        /// The partitioned global caching that it got.
        fn global_cache() -> GlobalCache = partitionedGlobalCacheExecuted => named;
        /// How it was launched.
        fn launch_kind() -> LaunchKind = launchType => named;
        /// When it entered a command buffer, with
        /// [`LATENCY_TIMESTAMPS`](crate::activity::Attribute::LATENCY_TIMESTAMPS).
        fn queued() -> Option<Timestamp> = queued;
        /// When that buffer went to the GPU, likewise.
        fn submitted() -> Option<Timestamp> = submitted;
        /// When the last of the kernels that it launched ended.
        fn completed() -> Option<Timestamp> = completed;
        /// How its clusters were placed.
        fn cluster_scheduling() -> ClusterScheduling = clusterSchedulingPolicy => named;
        /// The most blocks that one of its clusters could have.
        fn max_cluster_size() -> Option<u32> = maxPotentialClusterSize => nonzero;
        /// The most of its clusters that fit the GPU at once.
        fn max_active_clusters() -> Option<u32> = maxActiveClusters => nonzero;
        /// Whether it is part of a graph that the GPU launched.
        fn is_device_launched() -> Option<bool> = isDeviceLaunched since "13.0" => Some;
        /// Its priority. A lower number goes first.
        fn priority() -> Option<i32> = priority since "13.1" => Some;
        /// The model that it was written in.
        fn execution_model() -> Option<ExecutionModel> = executionModel since "13.3" => some_named;
        /// The graph that its executable graph was made or last updated from.
        fn source_graph_id() -> Option<u32> = sourceGraphId since "13.4" => nonzero;
        /// Its node in that graph.
        fn source_graph_node_id() -> Option<u64> = sourceGraphNodeId since "13.4" => nonzero;
    }

    /// One run of a kernel that another kernel launched.
    pub struct NestedKernel: CUpti_ActivityCdpKernel = CUPTI_ACTIVITY_KIND_CDP_KERNEL {
        with span device_id context_id stream_id correlation_id;
        also grid block parent_block requested_cache_preference cache_preference;
        /// Its mangled name.
        fn name() -> &'a str = name;
        /// The number of this launch.
        fn grid_id() -> i64 = gridId;
        /// The number of the launch that made it.
        fn parent_grid_id() -> i64 = parentGridId;
        /// The registers that each thread has.
        fn registers_per_thread() -> u16 = registersPerThread;
        /// The bytes of shared memory that its code declares.
        fn static_shared_memory() -> u64 = staticSharedMemory;
        /// The bytes of shared memory that the launch asked for.
        fn dynamic_shared_memory() -> u64 = dynamicSharedMemory;
        /// The width of shared memory's banks, as a `CUsharedconfig`.
        fn shared_memory_banks() -> u32 = sharedMemoryConfig;
        /// The bytes of local memory that each thread has.
        fn local_memory_per_thread() -> u64 = localMemoryPerThread;
        /// The bytes of local memory that were set aside for all its threads.
        fn local_memory() -> u64 = localMemoryTotal;
        /// When it was queued.
        fn queued() -> Option<Timestamp> = queued;
        /// When it was submitted.
        fn submitted() -> Option<Timestamp> = submitted;
        /// When the last of the kernels that it launched ended.
        fn completed() -> Option<Timestamp> = completed;
    }

    /// A block of a kernel that launches kernels was put aside, or brought back.
    pub struct Preemption: CUpti_ActivityPreemption = CUPTI_ACTIVITY_KIND_PREEMPTION {
        with timestamp;
        also block;
        /// Which of the two.
        fn step() -> PreemptionStep = preemptionKind => named;
        /// The number of the block's launch.
        fn grid_id() -> i64 = gridId;
    }

    /// A function of a module.
    pub struct Function: CUpti_ActivityFunction = CUPTI_ACTIVITY_KIND_FUNCTION {
        with context_id;
        /// Its mangled name.
        fn name() -> &'a str = name;
        /// CUPTI's number for it.
        fn id() -> u32 = id;
        /// CUPTI's number for its module.
        fn module_id() -> u32 = moduleId;
        /// Its index among the module's symbols.
        fn index() -> Option<u32> = functionIndex => nonzero;
    }
}

impl<'a> Kernel<'a> {
    /// Its name as its source has it. Each call [demangles](crate::demangle) it anew.
    pub fn demangled_name(&self) -> Cow<'a, str> {
        demangle(self.name())
    }

    /// The blocks in its grid.
    #[inline]
    pub fn grid(&self) -> Dim3 {
        self.view().dim(offset_of!(Raw, gridX))
    }

    /// The threads in a block.
    #[inline]
    pub fn block(&self) -> Dim3 {
        self.view().dim(offset_of!(Raw, blockX))
    }

    /// The blocks in a cluster, if it has clusters.
    #[inline]
    pub fn cluster(&self) -> Option<Dim3> {
        Some(self.view().dim(offset_of!(Raw, clusterX))).filter(|cluster| cluster.x != 0)
    }

    /// The share of the L1 cache that it asked to have as shared memory, if it asked.
    pub fn shared_memory_carveout(&self) -> Option<Percent> {
        let is_set: bool = field!(self.0, Raw.isSharedMemoryCarveoutRequested);
        is_set.then(|| Percent(field!(self.0, Raw.sharedMemoryCarveoutRequested)))
    }

    /// How it asked for its on-chip memory to be split.
    pub fn requested_cache_preference(&self) -> CachePreference {
        nibble(field!(self.0, Raw.cacheConfig), 0)
    }

    /// How that memory was split.
    pub fn cache_preference(&self) -> CachePreference {
        nibble(field!(self.0, Raw.cacheConfig), 1)
    }

    /// The memory that it asked the L2 cache to treat specially, with
    /// [`LAUNCH_ATTRIBUTES`](crate::activity::Attribute::LAUNCH_ATTRIBUTES).
    pub fn access_policy_window(&self) -> Option<AccessPolicyWindow> {
        let window = self.0.blob(offset_of!(Raw, pAccessPolicyWindow))?;
        let window = CUaccessPolicyWindow {
            base_ptr: std::ptr::without_provenance_mut(window.bits(0, 8) as usize),
            num_bytes: window.bits(offset_of!(CUaccessPolicyWindow, num_bytes), 8) as usize,
            hitRatio: f32::from_bits(field!(window, CUaccessPolicyWindow.hitRatio)),
            hitProp: CUaccessProperty_enum(field!(window, CUaccessPolicyWindow.hitProp)),
            missProp: CUaccessProperty_enum(field!(window, CUaccessPolicyWindow.missProp)),
        };
        (window.num_bytes != 0).then(|| AccessPolicyWindow::new(window))
    }
}

impl NestedKernel<'_> {
    /// The blocks in its grid.
    pub fn grid(&self) -> Dim3 {
        self.view().dim(offset_of!(CUpti_ActivityCdpKernel, gridX))
    }

    /// The threads in a block.
    pub fn block(&self) -> Dim3 {
        self.view().dim(offset_of!(CUpti_ActivityCdpKernel, blockX))
    }

    /// The place of the block that launched it.
    pub fn parent_block(&self) -> Dim3 {
        self.view()
            .dim(offset_of!(CUpti_ActivityCdpKernel, parentBlockX))
    }

    /// How it asked for its on-chip memory to be split.
    pub fn requested_cache_preference(&self) -> CachePreference {
        nibble(field!(self.0, CUpti_ActivityCdpKernel.cacheConfig), 0)
    }

    /// How that memory was split.
    pub fn cache_preference(&self) -> CachePreference {
        nibble(field!(self.0, CUpti_ActivityCdpKernel.cacheConfig), 1)
    }
}

impl Preemption<'_> {
    /// The block's place in its grid.
    pub fn block(&self) -> Dim3 {
        self.view()
            .dim(offset_of!(CUpti_ActivityPreemption, blockX))
    }
}

fn nibble(byte: u32, index: u32) -> CachePreference {
    (byte >> (4 * index) & 15).into()
}

open_enum! {
    /// How a multiprocessor's on-chip memory is split between shared memory and the L1 cache.
    pub enum CachePreference {
        None = CU_FUNC_CACHE_PREFER_NONE "no preference",
        Shared = CU_FUNC_CACHE_PREFER_SHARED "more shared memory",
        L1 = CU_FUNC_CACHE_PREFER_L1 "more L1 cache",
        Equal = CU_FUNC_CACHE_PREFER_EQUAL "equal parts",
    }
}

open_enum! {
    /// How a kernel was launched.
    pub enum LaunchKind {
        Regular = CUPTI_ACTIVITY_LAUNCH_TYPE_REGULAR "regular",
        Cooperative = CUPTI_ACTIVITY_LAUNCH_TYPE_COOPERATIVE_SINGLE_DEVICE "cooperative",
        CooperativeAcrossDevices = CUPTI_ACTIVITY_LAUNCH_TYPE_COOPERATIVE_MULTI_DEVICE
            "cooperative across devices",
        CommandList = CUPTI_ACTIVITY_LAUNCH_TYPE_CBL_COMMANDLIST "from a command list",
    }
}

open_enum! {
    /// The state of partitioned global caching.
    pub enum GlobalCache {
        Unknown = CUPTI_ACTIVITY_PARTITIONED_GLOBAL_CACHE_CONFIG_UNKNOWN "unknown",
        NotSupported = CUPTI_ACTIVITY_PARTITIONED_GLOBAL_CACHE_CONFIG_NOT_SUPPORTED "not supported",
        Off = CUPTI_ACTIVITY_PARTITIONED_GLOBAL_CACHE_CONFIG_OFF "off",
        On = CUPTI_ACTIVITY_PARTITIONED_GLOBAL_CACHE_CONFIG_ON "on",
    }
}

open_enum! {
    /// How a kernel's clusters are placed on the GPU.
    pub enum ClusterScheduling {
        Default = CU_CLUSTER_SCHEDULING_POLICY_DEFAULT "default",
        Spread = CU_CLUSTER_SCHEDULING_POLICY_SPREAD "spread",
        LoadBalancing = CU_CLUSTER_SCHEDULING_POLICY_LOAD_BALANCING "load balancing",
        SharedMemoryLocality = CU_CLUSTER_SCHEDULING_POLICY_RUBIN_DSMEM_LOCALITY
            "shared memory locality",
    }
}

open_enum! {
    /// The model that a kernel is written in.
    pub enum ExecutionModel {
        Unknown = CUPTI_FUNC_EXECUTION_MODEL_UNKNOWN "unknown",
        Simt = CUPTI_FUNC_EXECUTION_MODEL_SIMT "SIMT",
        Tile = CUPTI_FUNC_EXECUTION_MODEL_TILE "tile",
        Hybrid = CUPTI_FUNC_EXECUTION_MODEL_HYBRID "hybrid",
    }
}

open_enum! {
    /// Which half of a preemption a record is of.
    pub enum PreemptionStep {
        Unknown = CUPTI_ACTIVITY_PREEMPTION_KIND_UNKNOWN "unknown",
        Save = CUPTI_ACTIVITY_PREEMPTION_KIND_SAVE "save",
        Restore = CUPTI_ACTIVITY_PREEMPTION_KIND_RESTORE "restore",
    }
}
