//! Device memory.

use nvkit_core::call;
use nvml_sys::*;

use crate::convert::{FromRaw, available};
use crate::error::Fallback;
use crate::{Device, Error, Result, shape};

/// The GPU's own memory, in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct MemoryInfo {
    /// All of it.
    pub total: u64,
    /// What can still be allocated.
    pub free: u64,
    /// What programs have allocated.
    pub used: u64,
    /// What the driver and firmware keep. Older drivers give none, and count it in `used`.
    pub reserved: Option<u64>,
}

/// The window through which the CPU and other devices map the GPU's memory, in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Bar1MemoryInfo {
    /// The size of the window.
    pub total: u64,
    /// What is not mapped.
    pub free: u64,
    /// What is mapped.
    pub used: u64,
}

impl Device {
    /// How much memory the GPU has, and how much is in use.
    ///
    /// Calls `nvmlDeviceGetMemoryInfo_v2` or `nvmlDeviceGetMemoryInfo`.
    #[inline]
    pub fn memory_info(&self) -> Result<MemoryInfo> {
        let (api, handle) = (self.api(), self.handle());
        // SAFETY: each function writes one struct.
        let info: Option<_> = unsafe {
            shape::get(|out| call!(api, nvmlDeviceGetMemoryInfo_v2(handle, out)))
                .or_try(|| shape::get(|out| call!(api, nvmlDeviceGetMemoryInfo(handle, out))))?
        };
        info.ok_or(Error::NotAvailable {
            function: "nvmlDeviceGetMemoryInfo",
        })
    }

    /// How large the BAR1 window is, and how much is in use.
    ///
    /// Calls `nvmlDeviceGetBAR1MemoryInfo`.
    #[inline]
    pub fn bar1_memory_info(&self) -> Result<Bar1MemoryInfo> {
        // SAFETY: the function writes one struct.
        let info: Option<_> = shape::get(|out| unsafe {
            call!(self.api(), nvmlDeviceGetBAR1MemoryInfo(self.handle(), out))
        })?;
        info.ok_or(Error::NotAvailable {
            function: "nvmlDeviceGetBAR1MemoryInfo",
        })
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
