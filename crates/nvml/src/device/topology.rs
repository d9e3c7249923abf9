//! What is near a GPU: CPUs, memory and other GPUs. Most of it is Linux only.

use std::ffi::c_ulong;

use crate::prelude::*;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    /// # Topology
    ///
    /// These say which CPUs, NUMA nodes and GPUs are near, by the numbers that Linux gives them.
    /// Most are [unsupported](Error::is_unsupported) on Windows.
    ///
    /// ```
    /// use nvml::TopologyLevel;
    ///
    /// # let sim = nvkit_sim::NvmlSim::with_gpus(2)?;
    /// # let gpu = sim.init()?.device_by_index(0)?;
    /// println!("its CPUs are {:?}", gpu.cpu_affinity()?);
    /// for other in gpu.topology_nearest_gpus(TopologyLevel::System)? {
    ///     let shared = gpu.topology_common_ancestor(&other)?;
    ///     println!("it shares {shared} with GPU {}", other.index()?);
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    unsafe impl Device {
        /// The NUMA node that is this GPU's own memory, on machines where it is one.
        fn numa_node_id(&self) -> u32 = get nvmlDeviceGetNumaNodeId(self);
        /// The nearest part of the machine that this GPU shares with `other`.
        fn topology_common_ancestor(&self, other: &Device) -> TopologyLevel
            = get nvmlDeviceGetTopologyCommonAncestor(self, other.handle_for(self.nvml())?);
        /// The other GPUs that are no further away than `level`.
        fn topology_nearest_gpus(&self, level: TopologyLevel) -> Vec<Device>
            = probed_handles nvmlDeviceGetTopologyNearestGpus(self, level);
        /// Whether this GPU can do `capability` directly with `other`.
        fn p2p_status(&self, other: &Device, capability: P2pCapability) -> P2pStatus
            = get nvmlDeviceGetP2PStatus(self, other.handle_for(self.nvml())?, capability);
        /// Whether this GPU and `other` are on one board.
        fn is_on_same_board_as(&self, other: &Device) -> bool
            = get nvmlDeviceOnSameBoard(self, other.handle_for(self.nvml())?);
        /// Whether the GPU has a chip-to-chip link with its CPU.
        fn is_c2c_enabled(&self) -> bool = get nvmlDeviceGetC2cModeInfoV(self).isC2cEnabled;
    }

    unsafe impl Nvml {
        /// The GPUs that are near the CPU of this number.
        fn topology_gpu_set(&self, cpu: u32) -> Vec<Device>
            = probed_handles nvmlSystemGetTopologyGpuSet(cpu);
    }

    unsafe impl Control<'_, Device> {
        /// Keeps the calling thread on the CPUs that are near this GPU. Any user may.
        fn set_cpu_affinity(&self) = run nvmlDeviceSetCpuAffinity(self.0);
        /// Lets the calling thread run on any CPU again.
        fn clear_cpu_affinity(&self) = run nvmlDeviceClearCpuAffinity(self.0);
    }
}

impl Device {
    /// The numbers of the CPUs in this GPU's NUMA node.
    ///
    /// Calls `nvmlDeviceGetCpuAffinity`.
    #[doc(alias = "nvmlDeviceGetCpuAffinity")]
    pub fn cpu_affinity(&self) -> Result<Vec<u32>> {
        let (api, handle) = (self.api(), self.handle());
        // SAFETY: the function writes up to that many words.
        members(|words, to| unsafe { call!(api, nvmlDeviceGetCpuAffinity(handle, words, to)) })
    }

    /// The numbers of the CPUs in this GPU's node or socket.
    ///
    /// Calls `nvmlDeviceGetCpuAffinityWithinScope`.
    #[doc(alias = "nvmlDeviceGetCpuAffinityWithinScope")]
    pub fn cpu_affinity_within_scope(&self, scope: AffinityScope) -> Result<Vec<u32>> {
        let (api, handle, scope) = (self.api(), self.handle(), scope.into());
        // SAFETY: the function writes up to that many words.
        members(|words, to| unsafe {
            call!(
                api,
                nvmlDeviceGetCpuAffinityWithinScope(handle, words, to, scope)
            )
        })
    }

    /// The numbers of the NUMA nodes that are nearest within `scope`.
    ///
    /// Calls `nvmlDeviceGetMemoryAffinity`.
    #[doc(alias = "nvmlDeviceGetMemoryAffinity")]
    pub fn memory_affinity(&self, scope: AffinityScope) -> Result<Vec<u32>> {
        let (api, handle, scope) = (self.api(), self.handle(), scope.into());
        // SAFETY: the function writes up to that many words.
        members(|words, to| unsafe {
            call!(api, nvmlDeviceGetMemoryAffinity(handle, words, to, scope))
        })
    }
}

/// Calls a function that writes a mask into a given number of words.
fn members(call: impl FnOnce(u32, *mut c_ulong) -> Result<()>) -> Result<Vec<u32>> {
    // The most CPUs that Linux can be built for.
    const WORDS: u32 = 8192 / c_ulong::BITS;
    let mut mask = [0; WORDS as usize];
    call(WORDS, mask.as_mut_ptr())?;
    Ok(set_bits(&mask).collect())
}

enums! {
    /// The part of the machine that a set of CPUs or nodes is drawn from.
    pub enum AffinityScope: u32 {
        Node = NVML_AFFINITY_SCOPE_NODE "NUMA node",
        Socket = NVML_AFFINITY_SCOPE_SOCKET "socket",
    }

    /// What two GPUs share, from the nearest to the furthest.
    pub enum TopologyLevel: nvmlGpuTopologyLevel_t {
        Internal = NVML_TOPOLOGY_INTERNAL "a board",
        Single = NVML_TOPOLOGY_SINGLE "a PCIe switch",
        Multiple = NVML_TOPOLOGY_MULTIPLE "a tree of PCIe switches",
        HostBridge = NVML_TOPOLOGY_HOSTBRIDGE "a host bridge",
        Node = NVML_TOPOLOGY_NODE "a NUMA node",
        System = NVML_TOPOLOGY_SYSTEM "the machine",
    }

    /// Something that one GPU may do directly with another.
    pub enum P2pCapability: nvmlGpuP2PCapsIndex_t {
        Read = NVML_P2P_CAPS_INDEX_READ "reads",
        Write = NVML_P2P_CAPS_INDEX_WRITE "writes",
        NvLink = NVML_P2P_CAPS_INDEX_NVLINK "access over NVLink",
        Atomics = NVML_P2P_CAPS_INDEX_ATOMICS "atomics",
        Pci = NVML_P2P_CAPS_INDEX_PCI "access over PCIe",
        Unknown = NVML_P2P_CAPS_INDEX_UNKNOWN "unknown",
    }

    /// Whether two GPUs can work directly with each other, and if not, why.
    pub enum P2pStatus: nvmlGpuP2PStatus_t {
        Ok = NVML_P2P_STATUS_OK "possible",
        ChipsetNotSupported = NVML_P2P_STATUS_CHIPSET_NOT_SUPPORTED "the chipset cannot",
        GpuNotSupported = NVML_P2P_STATUS_GPU_NOT_SUPPORTED "the GPU cannot",
        TopologyNotSupported = NVML_P2P_STATUS_IOH_TOPOLOGY_NOT_SUPPORTED "the path cannot",
        DisabledByRegistryKey = NVML_P2P_STATUS_DISABLED_BY_REGKEY "turned off in the driver",
        NotSupported = NVML_P2P_STATUS_NOT_SUPPORTED "not supported",
        Unknown = NVML_P2P_STATUS_UNKNOWN "unknown",
    }
}
