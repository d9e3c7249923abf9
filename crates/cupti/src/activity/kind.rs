//! What can be traced.

use cupti_sys::*;
use nvkit_core::call;

use crate::ffi::shape::get;
use crate::{Cupti, Error, Result, Status};

nvkit_core::open_enum! {
    /// A kind of activity record (`CUpti_ActivityKind`).
    ///
    /// The kinds of the event, metric and source-level APIs that CUPTI 13 removed have no variant.
    pub enum Kind {
        /// Kernels, running as they would untraced.
        Kernel = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL "kernel",
        /// Kernels, which CUPTI then runs one at a time. Most tools want [`Kernel`](Self::Kernel).
        SerializedKernel = CUPTI_ACTIVITY_KIND_KERNEL "serialized kernel",
        /// Kernels that a kernel launched. These come with [`Kernel`](Self::Kernel).
        NestedKernel = CUPTI_ACTIVITY_KIND_CDP_KERNEL "nested kernel",
        Preemption = CUPTI_ACTIVITY_KIND_PREEMPTION "preemption",
        Function = CUPTI_ACTIVITY_KIND_FUNCTION "function",
        Memcpy = CUPTI_ACTIVITY_KIND_MEMCPY "copy",
        PeerMemcpy = CUPTI_ACTIVITY_KIND_MEMCPY2 "peer copy",
        Memset = CUPTI_ACTIVITY_KIND_MEMSET "set",
        Decompression = CUPTI_ACTIVITY_KIND_MEM_DECOMPRESS "decompression",
        DriverCall = CUPTI_ACTIVITY_KIND_DRIVER "driver call",
        RuntimeCall = CUPTI_ACTIVITY_KIND_RUNTIME "runtime call",
        /// Launches that the driver makes outside any public function.
        InternalLaunch = CUPTI_ACTIVITY_KIND_INTERNAL_LAUNCH_API "internal launch",
        /// These come only beside the record of a driver or runtime call.
        ExternalCorrelation = CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION "external correlation",
        /// NVTX's records need the same set-up as [its callbacks](crate::Domain::Nvtx).
        Marker = CUPTI_ACTIVITY_KIND_MARKER "NVTX marker",
        /// These come only beside markers.
        MarkerData = CUPTI_ACTIVITY_KIND_MARKER_DATA "NVTX marker data",
        Name = CUPTI_ACTIVITY_KIND_NAME "NVTX name",
        /// One record for each allocation, and one for each release.
        Memory = CUPTI_ACTIVITY_KIND_MEMORY2 "memory operation",
        /// One record for the whole life of an allocation.
        Allocation = CUPTI_ACTIVITY_KIND_MEMORY "allocation",
        MemoryPool = CUPTI_ACTIVITY_KIND_MEMORY_POOL "memory pool",
        /// Enable this after `cuInit`.
        UnifiedMemory = CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER "unified memory",
        Synchronization = CUPTI_ACTIVITY_KIND_SYNCHRONIZATION "synchronization",
        /// In CUPTI 12 these come with [`Synchronization`](Self::Synchronization), and not alone.
        CudaEvent = CUPTI_ACTIVITY_KIND_CUDA_EVENT "CUDA event",
        HostFunction = CUPTI_ACTIVITY_KIND_HOST_LAUNCH "host function",
        /// One record for a whole graph launch. Once this has been enabled, the process gets no
        /// more records of a graph's kernels, copies and sets, in any later session either.
        Graph = CUPTI_ACTIVITY_KIND_GRAPH_TRACE "graph",
        /// These come with [`Graph`](Self::Graph) and [`Attribute::DEVICE_GRAPHS`].
        ///
        /// [`Attribute::DEVICE_GRAPHS`]: super::Attribute::DEVICE_GRAPHS
        DeviceGraph = CUPTI_ACTIVITY_KIND_DEVICE_GRAPH_TRACE "device graph",
        GraphHostNode = CUPTI_ACTIVITY_KIND_GRAPH_HOST_NODE "graph host node",
        Device = CUPTI_ACTIVITY_KIND_DEVICE "device",
        Context = CUPTI_ACTIVITY_KIND_CONTEXT "context",
        GreenContext = CUPTI_ACTIVITY_KIND_GREEN_CONTEXT "green context",
        ContextSwitch = CUPTI_ACTIVITY_KIND_COMPUTE_ENGINE_CTX_SWITCH "context switch",
        Stream = CUPTI_ACTIVITY_KIND_STREAM "stream",
        /// Enable this once there is a context.
        Environment = CUPTI_ACTIVITY_KIND_ENVIRONMENT "environment",
        /// These come from [`enable_with_existing`](super::Session::enable_with_existing).
        NvLink = CUPTI_ACTIVITY_KIND_NVLINK "NVLink",
        /// As for [`NvLink`](Self::NvLink).
        Pcie = CUPTI_ACTIVITY_KIND_PCIE "PCIe",
        KeyRotation = CUPTI_ACTIVITY_KIND_CONFIDENTIAL_COMPUTE_ROTATION "key rotation",
        Overhead = CUPTI_ACTIVITY_KIND_OVERHEAD "overhead",
        Jit = CUPTI_ACTIVITY_KIND_JIT "JIT",
        OpenAccData = CUPTI_ACTIVITY_KIND_OPENACC_DATA "OpenACC data",
        OpenAccLaunch = CUPTI_ACTIVITY_KIND_OPENACC_LAUNCH "OpenACC launch",
        OpenAccOther = CUPTI_ACTIVITY_KIND_OPENACC_OTHER "other OpenACC",
        OpenMp = CUPTI_ACTIVITY_KIND_OPENMP "OpenMP",
    }
}

impl Kind {
    /// Whether CUPTI may change a graph in order to record this.
    pub(super) fn may_change_graphs(self) -> bool {
        use Kind::*;
        let work = [Kernel, SerializedKernel, Memcpy, PeerMemcpy, Memset, Graph];
        work.map(u32::from).contains(&self.into())
    }

    #[inline]
    pub(crate) fn to_sys(self) -> CUpti_ActivityKind {
        CUpti_ActivityKind(self.into())
    }

    /// How errors name it.
    pub(super) fn subject(self) -> &'static str {
        self.c_name().unwrap_or("an unrecognized kind of activity")
    }

    /// Fails for a kind that must not reach a library of this `version`.
    pub(super) fn check(self, version: u32) -> Result<()> {
        match RecordHistory::of(self.to_sys()) {
            // CUPTI 12.1 crashes on some of the removed kinds.
            Some(_) if self.c_name().is_none() => {
                nvkit_core::error::check("cuptiActivityEnable", Status::InvalidKind.into())
                    .map_err(|error: Error| error.about("a kind of activity that CUPTI removed"))
            }
            // CUPTI would say that it conflicts with what is enabled.
            Some(history) => Error::require(self.subject(), history.first_release(), version),
            None => Error::check_enum(self.into()),
        }
    }
}

impl Cupti {
    /// The bytes in a record of `kind` that this library writes.
    #[doc(alias = "cuptiActivityGetStructSize")]
    pub fn record_size(&self, kind: Kind) -> Result<usize> {
        Error::check_enum(kind.into())?;
        let (api, version) = (self.api(), self.api_version()?);
        let known =
            RecordHistory::of(kind.to_sys()).filter(|_| api.cuptiActivityGetStructSize.is_none());
        if let Some(history) = known {
            Error::require(kind.subject(), history.first_release(), version)?;
            return Ok(history.size_in(version).unwrap_or_default());
        }
        // SAFETY: the function checks the kind, and writes one integer.
        get(|to| unsafe { call!(api, cuptiActivityGetStructSize(kind.to_sys(), 0, to)) })
    }
}
