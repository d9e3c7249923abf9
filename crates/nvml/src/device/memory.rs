//! Device memory.

use nvkit_core::text;

use crate::ModeState;
use crate::prelude::*;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    /// # Memory
    ///
    /// Sizes are in bytes. A figure that the driver marks as not available is
    /// [unsupported](Error::is_unsupported), and never zero.
    ///
    /// ```
    /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
    /// let (memory, window) = (gpu.memory_info()?, gpu.bar1_memory_info()?);
    /// println!("{} MiB free, {} MiB mapped by the CPU", memory.free >> 20, window.used >> 20);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    unsafe impl Device {
        /// The width of the memory bus, in bits.
        fn memory_bus_width(&self) -> u32 = get nvmlDeviceGetMemoryBusWidth(self);
        /// How the GPU reaches ordinary host allocations.
        fn addressing_mode(&self) -> AddressingMode = get nvmlDeviceGetAddressingMode(self).value;
        /// Whether the GPU encrypts what it writes to its memory.
        fn is_dram_encrypted(&self) -> ModeState<bool> = pair nvmlDeviceGetDramEncryptionMode(self);
    }

    unsafe impl Control<'_, Device> {
        /// Turns memory encryption on or off from the next reboot on.
        fn set_dram_encryption(&self, enabled: bool) = send nvmlDeviceSetDramEncryptionMode(self.0)
            with nvmlDramEncryptionInfo_t { encryptionState: enabled };
    }
}

records! {
    /// The GPU's own memory, in bytes.
    #[derive(Copy, Eq, Hash)]
    pub struct MemoryInfo {
        /// All of it.
        total: u64,
        /// What can still be allocated.
        free: u64,
        /// What programs have allocated.
        used: u64,
        /// What the driver and firmware keep. Older drivers give none, and count it in `used`.
        reserved: Option<u64>,
    }

    /// The window through which the CPU and other devices map the GPU's memory, in bytes.
    #[derive(Copy, Eq, Hash)]
    pub struct Bar1MemoryInfo {
        /// The size of the window.
        total: u64,
        /// What is not mapped.
        free: u64,
        /// What is mapped.
        used: u64,
    }

    /// What one cgroup may allocate on a GPU, in bytes.
    pub struct MemoryLimits from raw: nvmlGetMemoryLimits_v1_t {
        /// What it is sure to get.
        soft: u64 = raw.softLimit,
        /// What it cannot exceed, if there is such a limit.
        hard: Option<u64> = raw.hardLimit,
        /// What it has now.
        used: u64 = raw.currentUsed,
    }
}

enums! {
    /// A way for a GPU to reach memory from `malloc` and `mmap`.
    pub enum AddressingMode: nvmlDeviceAddressingModeType_t {
        None = NVML_DEVICE_ADDRESSING_MODE_NONE "none",
        /// The kernel mirrors the CPU's page tables.
        Hmm = NVML_DEVICE_ADDRESSING_MODE_HMM "HMM",
        /// The GPU walks the CPU's own page tables.
        Ats = NVML_DEVICE_ADDRESSING_MODE_ATS "ATS",
    }
}

from_raw! { |raw: nvmlDramEncryptionInfo_t| -> bool { Self::from_raw(raw.encryptionState) } }

impl Device {
    /// How much memory the GPU has, and how much is in use, in bytes.
    ///
    /// ```
    /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
    /// let memory = gpu.memory_info()?;
    /// println!("{} of {} MiB", memory.used >> 20, memory.total >> 20); // 828 of 81559 MiB
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - [Unsupported](Error::is_unsupported) on a GPU that has no memory of its own, such as the
    ///   GB10.
    /// - [`Status::NoPermission`] for a GPU that is split by MIG, unless this user may see all of
    ///   it. Ask its [`mig_devices`](Self::mig_devices).
    /// - [`Status::GpuLost`] if the GPU has left the bus.
    ///
    /// Calls `nvmlDeviceGetMemoryInfo_v2` or `nvmlDeviceGetMemoryInfo`.
    #[inline]
    #[doc(alias = "nvmlDeviceGetMemoryInfo")]
    #[doc(alias = "nvmlDeviceGetMemoryInfo_v2")]
    pub fn memory_info(&self) -> Result<MemoryInfo> {
        let (api, handle) = (self.api(), self.handle());
        // SAFETY: each function writes one struct.
        let info: Option<_> = unsafe {
            let older = || shape::get(|out| call!(api, nvmlDeviceGetMemoryInfo(handle, out)));
            match shape::get(|out| call!(api, nvmlDeviceGetMemoryInfo_v2(handle, out))) {
                Err(error) if error.is(Status::InvalidArgument) => older(),
                newer => newer.or_ask(older),
            }?
        };
        info.ok_or(Error::NotAvailable {
            function: "nvmlDeviceGetMemoryInfo",
        })
    }

    /// How large the BAR1 window is, and how much is in use.
    ///
    /// Calls `nvmlDeviceGetBAR1MemoryInfo`.
    #[inline]
    #[doc(alias = "nvmlDeviceGetBAR1MemoryInfo")]
    pub fn bar1_memory_info(&self) -> Result<Bar1MemoryInfo> {
        // SAFETY: the function writes one struct.
        let info: Option<_> = shape::get(|out| unsafe {
            call!(self.api(), nvmlDeviceGetBAR1MemoryInfo(self.handle(), out))
        })?;
        info.ok_or(Error::NotAvailable {
            function: "nvmlDeviceGetBAR1MemoryInfo",
        })
    }

    /// The limits of a cgroup, which is named by its whole path under `/sys`. Linux only.
    ///
    /// Calls `nvmlDeviceGetMemoryLimits_v1`.
    #[doc(alias = "nvmlDeviceGetMemoryLimits_v1")]
    pub fn memory_limits(&self, cgroup: &str) -> Result<MemoryLimits> {
        let cgroup = text::to_c("cgroup", cgroup)?;
        let mut limits = nvmlGetMemoryLimits_v1_t {
            nameSpace: cgroup.as_ptr(),
            ..Default::default()
        };
        let handle = self.handle();
        // SAFETY: the function fills in one struct, whose string outlives the call.
        unsafe {
            call!(
                self.api(),
                nvmlDeviceGetMemoryLimits_v1(handle, &mut limits)
            )
        }?;
        Ok(MemoryLimits::from_raw(limits))
    }
}

impl Control<'_, Device> {
    /// Guarantees a cgroup `soft` bytes and holds it to `hard`. Zero and `None` lift the limits.
    ///
    /// Calls `nvmlDeviceSetMemoryLimits_v1`.
    #[doc(alias = "nvmlDeviceSetMemoryLimits_v1")]
    pub fn set_memory_limits(&self, cgroup: &str, soft: u64, hard: Option<u64>) -> Result<()> {
        let hard = hard.unwrap_or(NVML_DEVICE_MEMORY_LIMIT_MAX);
        ensure::within("soft limit", soft, 0..=hard)?;
        let cgroup = text::to_c("cgroup", cgroup)?;
        let mut limits = nvmlSetMemoryLimits_v1_t {
            nameSpace: cgroup.as_ptr(),
            softLimit: soft,
            hardLimit: hard,
        };
        let (api, handle) = (self.0.api(), self.0.handle());
        // SAFETY: the function reads one struct, whose string outlives the call.
        unsafe { call!(api, nvmlDeviceSetMemoryLimits_v1(handle, &mut limits)) }
    }
}

impl FromRaw<nvmlMemory_v2_t> for Option<MemoryInfo> {
    #[inline]
    fn from_raw(raw: nvmlMemory_v2_t) -> Self {
        Some(MemoryInfo {
            total: available(raw.total)?,
            free: available(raw.free)?,
            used: available(raw.used)?,
            reserved: available(raw.reserved),
        })
    }
}

impl FromRaw<nvmlMemory_t> for Option<MemoryInfo> {
    #[inline]
    fn from_raw(raw: nvmlMemory_t) -> Self {
        Some(MemoryInfo {
            total: available(raw.total)?,
            free: available(raw.free)?,
            used: available(raw.used)?,
            reserved: None,
        })
    }
}

impl FromRaw<nvmlBAR1Memory_t> for Option<Bar1MemoryInfo> {
    #[inline]
    fn from_raw(raw: nvmlBAR1Memory_t) -> Self {
        Some(Bar1MemoryInfo {
            total: available(raw.bar1Total)?,
            free: available(raw.bar1Free)?,
            used: available(raw.bar1Used)?,
        })
    }
}
