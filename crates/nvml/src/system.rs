//! The driver, and the machine as a whole.

use std::ffi::c_int;
use std::fmt;

use crate::Nvml;
use crate::convert::FromRaw;
use crate::methods::methods;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    unsafe impl Nvml {
        /// The version of the kernel driver, such as "580.178.04".
        fn driver_version() -> String = text nvmlSystemGetDriverVersion;
        /// The version of the NVML library, such as "13.580.178.04".
        fn nvml_version() -> String = text nvmlSystemGetNVMLVersion;
        /// The CUDA release that the driver belongs to.
        fn cuda_driver_version() -> CudaVersion
            = get nvmlSystemGetCudaDriverVersion_v2 or nvmlSystemGetCudaDriverVersion;
        /// The command that a process was started as. The process chooses this text, so escape it
        /// before it reaches a terminal.
        fn process_name(pid: u32) -> String = text nvmlSystemGetProcessName;
    }
}

/// A CUDA release, such as 13.0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct CudaVersion {
    /// The number before the dot.
    pub major: u32,
    /// The number after the dot.
    pub minor: u32,
}

impl FromRaw<c_int> for CudaVersion {
    fn from_raw(raw: c_int) -> Self {
        let raw = raw.cast_unsigned();
        Self {
            major: raw / 1000,
            minor: raw % 1000 / 10,
        }
    }
}

impl fmt::Display for CudaVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{}", self.major, self.minor))
    }
}
