//! The processes that are using a GPU.

use std::mem::offset_of;

use crate::prelude::*;

records! {
    /// A process that has a context on a GPU.
    #[derive(Copy, Eq, Hash)]
    pub struct ProcessInfo from raw: nvmlProcessDetail_v1_t {
        /// Its process id. Inside a container, some drivers give the host's.
        pid: u32 = raw.pid,
        /// The GPU memory that it holds, in bytes. Under Windows' WDDM the driver does not know.
        #[doc(alias = "used_gpu_memory")]
        used_memory: Option<u64> = raw.usedGpuMemory,
        /// The GPU instance that it runs on, under MIG.
        gpu_instance_id: Option<u32> = raw.gpuInstanceId,
        /// The compute instance that it runs on, under MIG.
        compute_instance_id: Option<u32> = raw.computeInstanceId,
        /// The part of its memory that confidential computing protects, in bytes. Only
        /// [`Device::running_process_details`] gives it.
        protected_memory: Option<u64> = raw.usedGpuCcProtectedMemory,
    }
}

enums! {
    /// A kind of context.
    pub enum ProcessMode: nvmlProcessMode_t {
        Compute = NVML_PROCESS_MODE_COMPUTE "compute",
        Graphics = NVML_PROCESS_MODE_GRAPHICS "graphics",
        Mps = NVML_PROCESS_MODE_MPS "MPS",
        /// Only the newest drivers take it.
        All = NVML_PROCESS_MODE_ALL "any",
    }
}

/// Lists processes through the first of three versions of a function that the driver has.
///
/// `_v2` leads because it gives the same fields as `_v3`, and its entries have never changed.
macro_rules! processes {
    ($device:ident, $v1:ident, $v2:ident, $v3:ident) => {
        processes!($device, $v2, nvmlProcessInfo_v2_t)
            .or_ask(|| processes!($device, $v3, nvmlProcessInfo_v2_t))
            .or_ask(|| processes!($device, $v1, nvmlProcessInfo_v1_t))
    };
    ($device:ident, $function:ident, $entry:ty) => {{
        type Words = [u64; size_of::<$entry>() / 8];
        // SAFETY: the function writes a list of up to `count` entries, and `Words` has the size
        // and alignment of one.
        let call = |count: &mut u32, to: *mut Words| unsafe {
            call!(
                $device.api(),
                $function($device.handle(), count, to.cast::<$entry>())
            )
        };
        shape::padded_list(stringify!($function), 16, call, decode)
    }};
}

/// # Processes
///
/// A process's memory is in bytes, and `None` where the driver does not know. One may end at any
/// time, so asking for its name can fail with [`Status::NotFound`].
///
/// ```
/// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
/// for process in gpu.running_compute_processes()? {
///     let name = gpu.nvml().process_name(process.pid).unwrap_or_default();
///     println!("{} {name:?}: {:?} bytes", process.pid, process.used_memory);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl Device {
    /// The processes that have a compute context, such as CUDA programs, with their memory in
    /// bytes.
    ///
    /// ```
    /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
    /// for process in gpu.running_compute_processes()? {
    ///     match process.used_memory {
    ///         Some(bytes) => println!("{}: {} MiB", process.pid, bytes >> 20),
    ///         None => println!("{}: the driver does not know", process.pid),
    ///     }
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Status::NoPermission`] for a GPU that is split by MIG, unless this user may see all of
    ///   it. Ask its [`mig_devices`](Self::mig_devices).
    /// - [Unsupported](Error::is_unsupported) if the driver does not list this GPU's processes.
    /// - [`Status::GpuLost`] if the GPU has left the bus.
    ///
    /// Calls a version of `nvmlDeviceGetComputeRunningProcesses`.
    #[doc(alias = "nvmlDeviceGetComputeRunningProcesses_v3")]
    #[doc(alias = "nvmlDeviceGetComputeRunningProcesses")]
    #[doc(alias = "nvmlDeviceGetComputeRunningProcesses_v2")]
    pub fn running_compute_processes(&self) -> Result<Vec<ProcessInfo>> {
        processes!(
            self,
            nvmlDeviceGetComputeRunningProcesses,
            nvmlDeviceGetComputeRunningProcesses_v2,
            nvmlDeviceGetComputeRunningProcesses_v3
        )
    }

    /// The processes that have a graphics context, such as OpenGL and Vulkan programs, with their
    /// memory in bytes. One that also computes is in both lists, so do not add the two.
    ///
    /// ```
    /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
    /// let mut all = gpu.running_graphics_processes()?;
    /// all.extend(gpu.running_compute_processes()?);
    /// all.sort_by_key(|process| process.pid);
    /// all.dedup_by_key(|process| process.pid);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Status::NoPermission`] for a GPU that is split by MIG, unless this user may see all of
    ///   it. Ask its [`mig_devices`](Self::mig_devices).
    /// - [Unsupported](Error::is_unsupported) if the driver does not list this GPU's processes.
    /// - [`Status::GpuLost`] if the GPU has left the bus.
    ///
    /// Calls a version of `nvmlDeviceGetGraphicsRunningProcesses`.
    #[doc(alias = "nvmlDeviceGetGraphicsRunningProcesses_v3")]
    #[doc(alias = "nvmlDeviceGetGraphicsRunningProcesses")]
    #[doc(alias = "nvmlDeviceGetGraphicsRunningProcesses_v2")]
    pub fn running_graphics_processes(&self) -> Result<Vec<ProcessInfo>> {
        processes!(
            self,
            nvmlDeviceGetGraphicsRunningProcesses,
            nvmlDeviceGetGraphicsRunningProcesses_v2,
            nvmlDeviceGetGraphicsRunningProcesses_v3
        )
    }

    /// The processes that compute through the Multi-Process Service.
    ///
    /// Calls a version of `nvmlDeviceGetMPSComputeRunningProcesses`.
    #[doc(alias = "mps_running_compute_processes")]
    #[doc(alias = "nvmlDeviceGetMPSComputeRunningProcesses_v3")]
    #[doc(alias = "nvmlDeviceGetMPSComputeRunningProcesses")]
    #[doc(alias = "nvmlDeviceGetMPSComputeRunningProcesses_v2")]
    pub fn running_mps_processes(&self) -> Result<Vec<ProcessInfo>> {
        processes!(
            self,
            nvmlDeviceGetMPSComputeRunningProcesses,
            nvmlDeviceGetMPSComputeRunningProcesses_v2,
            nvmlDeviceGetMPSComputeRunningProcesses_v3
        )
    }

    /// The processes that have one kind of context, with their protected memory.
    ///
    /// Calls `nvmlDeviceGetRunningProcessDetailList`.
    #[doc(alias = "nvmlDeviceGetRunningProcessDetailList")]
    pub fn running_process_details(&self, mode: ProcessMode) -> Result<Vec<ProcessInfo>> {
        let mut query = nvmlProcessDetailList_t {
            mode: mode.into(),
            ..Default::default()
        };
        // SAFETY: the function fills in the struct, and up to its count of entries.
        let list = unsafe {
            embedded_list!(
                self.api(),
                nvmlDeviceGetRunningProcessDetailList(self.handle()),
                query {
                    numProcArrayEntries,
                    procArray
                }
            )
        };
        list.map(shape::each)
    }
}

/// Reads `count` entries that should be `N` words wide.
///
/// Early R535 drivers append a word to each entry without saying so. That shows twice: as a PID
/// of zero where the second entry should be, and as data past the end of the list.
fn decode<const N: usize>(buffer: &[[u64; N]], count: usize) -> Vec<ProcessInfo> {
    let words = buffer.as_flattened();
    let read = |width| {
        words
            .chunks_exact(width)
            .take(count)
            .map(|words| entry(&words[..N]))
    };
    let is_wider = read(N).any(|process| process.pid == 0)
        && words[N * count..][..count].iter().any(|&word| word != 0);
    read(N + usize::from(is_wider)).collect()
}

/// Every version of the entry begins alike: the PID, the memory, and from `_v2` on two ids.
fn entry(words: &[u64]) -> ProcessInfo {
    const _: () = if LAYOUTS_ARE_CHECKED {
        assert!(cfg!(target_endian = "little"));
        assert!(offset_of!(nvmlProcessInfo_v1_t, usedGpuMemory) == 8);
        assert!(offset_of!(nvmlProcessInfo_v2_t, gpuInstanceId) == 16);
    };
    let instance_id = |shift: u32| available((words.get(2)? >> shift) as u32);
    ProcessInfo {
        pid: words[0] as u32,
        used_memory: available(words[1]),
        gpu_instance_id: instance_id(0),
        compute_instance_id: instance_id(32),
        protected_memory: None,
    }
}
