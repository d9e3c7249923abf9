//! The driver, and the machine as a whole.

use nvkit_core::error::missing;
use nvkit_core::text;

use crate::prelude::*;
use crate::{CudaVersion, PciInfo};

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    /// These describe the driver, whose versions do not change while a session lasts. What an old
    /// one has no function for is [unsupported](Error::is_unsupported).
    ///
    /// ```
    /// # let nvml = nvkit_sim::NvmlSim::new()?.init()?;
    /// println!("driver {}, for CUDA {}", nvml.driver_version()?, nvml.cuda_driver_version()?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    unsafe impl Nvml {
        /// The version of the kernel driver. It has two or three parts, so compare them as numbers.
        ///
        /// ```
        /// # let nvml = nvkit_sim::NvmlSim::new()?.init()?;
        /// println!("{}", nvml.driver_version()?); // 580.178.04
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// [Unsupported](Error::is_unsupported) in MPS's view of the GPUs. A library that does not
        /// match the kernel driver fails earlier, in [`Nvml::init`].
        #[doc(alias = "sys_driver_version")]
        fn driver_version(&self) -> String = text nvmlSystemGetDriverVersion();
        /// The version of the NVML library, such as "13.580.178.04".
        #[doc(alias = "sys_nvml_version")]
        fn nvml_version(&self) -> String = text nvmlSystemGetNVMLVersion();
        /// The command that a process was started as. The process chooses this text, so escape it
        /// before it reaches a terminal.
        #[doc(alias = "sys_process_name")]
        fn process_name(&self, pid: u32) -> String = text nvmlSystemGetProcessName(pid);
        /// The number of GPUs that the kernel driver has been told to leave alone.
        fn excluded_device_count(&self) -> u32 = get nvmlGetExcludedDeviceCount();
        /// One of the excluded GPUs, counting from zero.
        fn excluded_device_info(&self, index: u32) -> ExcludedDeviceInfo
            = get nvmlGetExcludedDeviceInfoByIndex(index);
    }
}

impl Nvml {
    /// The CUDA release that the driver belongs to, which need not be that of any installed
    /// toolkit.
    ///
    /// ```
    /// # let nvml = nvkit_sim::NvmlSim::new()?.init()?;
    /// let cuda = nvml.cuda_driver_version()?;
    /// println!("CUDA {}.{}", cuda.major, cuda.minor); // CUDA 13.0
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [Unsupported](Error::is_unsupported) if the driver cannot tell without libcuda, which a
    /// container that only monitors lacks.
    ///
    /// Calls `nvmlSystemGetCudaDriverVersion_v2` or `nvmlSystemGetCudaDriverVersion`.
    #[doc(alias = "sys_cuda_driver_version")]
    #[doc(alias = "nvmlSystemGetCudaDriverVersion")]
    #[doc(alias = "nvmlSystemGetCudaDriverVersion_v2")]
    pub fn cuda_driver_version(&self) -> Result<CudaVersion> {
        // A container that only monitors is given no libcuda, which the newer function asks.
        let without_libcuda = |version: Result<_>| match version {
            Err(Error::Call(call)) if call.status == Status::LibraryNotFound => {
                let function = call.function;
                Err(Error::NotAvailable { function })
            }
            version => version,
        };
        let api = self.api();
        // SAFETY: each function writes one integer.
        unsafe {
            let newer = shape::get(|to| call!(api, nvmlSystemGetCudaDriverVersion_v2(to)));
            let older = || shape::get(|to| call!(api, nvmlSystemGetCudaDriverVersion(to)));
            without_libcuda(newer).or_ask(|| without_libcuda(older()))
        }
    }

    /// The branch that the driver was built from, such as "r582_73". It need not match the version.
    ///
    /// Calls `nvmlSystemGetDriverBranch`.
    #[doc(alias = "nvmlSystemGetDriverBranch")]
    pub fn driver_branch(&self) -> Result<String> {
        let mut info = nvmlSystemDriverBranchInfo_t::default();
        let size = info.branch.len() as u32;
        // SAFETY: the function fills in one struct, whose string has room for `size` bytes.
        unsafe { call!(self.api(), nvmlSystemGetDriverBranch(&mut info, size)) }?;
        Ok(String::from_raw(info.branch))
    }

    /// NVML's own words for a status, which it may have for one that is newer than this crate.
    ///
    /// Calls `nvmlErrorString`.
    #[doc(alias = "nvmlErrorString")]
    pub fn error_string(&self, status: Status) -> Result<String> {
        let function = "nvmlErrorString";
        let describe = self.api().nvmlErrorString;
        let describe = describe.ok_or_else(|| missing::<Error>(function))?;
        // SAFETY: the function takes any number, and returns a constant string.
        let text = unsafe { text::from_ptr(describe(nvmlReturn_enum(status.into()))) };
        Ok(text.ok_or(Error::NotAvailable { function })?.into_owned())
    }
}

records! {
    /// A GPU that the kernel driver leaves alone.
    pub struct ExcludedDeviceInfo from raw: nvmlExcludedDeviceInfo_t {
        /// Where it is.
        pci_info: PciInfo = raw.pciInfo,
        /// Its UUID.
        uuid: String = raw.uuid,
    }
}

from_raw! {
    |raw: i32| -> CudaVersion {
        Self::new(raw.cast_unsigned() / 1000, raw.cast_unsigned() % 1000 / 10)
    }
}
