//! Which counters a device has.

use cupti_sys::*;
use nvkit_core::{open_enum, text};

use super::Collector;
use super::claim::ClaimGuard;
use super::host::Target;
use crate::ffi::shape::request;
use crate::ffi::shape::string;
use crate::{Cupti, Error, Result};

/// Whether a device's counters can be read, and if not, what stands in the way.
///
/// What an older release does not check is [`Unknown`](SupportLevel::Unknown).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Support {
    /// The verdict of all the others.
    pub overall: SupportLevel,
    /// Its generation.
    pub architecture: SupportLevel,
    /// Whether SLI is off.
    pub sli: SupportLevel,
    /// Whether it is no virtual GPU, or one that may be profiled.
    pub virtual_gpu: SupportLevel,
    /// Whether confidential computing is off.
    pub confidential_computing: SupportLevel,
    /// Whether it is no mining GPU.
    pub mining: SupportLevel,
    /// Whether this is not WSL, or one that will do.
    pub wsl: SupportLevel,
    /// Its model.
    pub model: SupportLevel,
}

impl Cupti {
    /// The name of a device's chip, such as "GH100". This starts CUDA.
    #[doc(alias = "cuptiDeviceGetChipName")]
    pub fn chip_name(&self, device: u32) -> Result<String> {
        self.device(device)?;
        let _lease = ClaimGuard::on_gpu(self, "a query", None)?;
        // SAFETY: the device exists, and the answer is a constant string.
        unsafe {
            let answer = request!(
                self, cuptiDeviceGetChipName,
                CUpti_Device_GetChipName_Params[structSize..=pChipName] {
                    deviceIndex: device as usize,
                }
            )?;
            Ok(string(answer.pChipName))
        }
    }

    /// Whether a device has `feature`. This starts CUDA. It does not say whether this user may
    /// read counters, and early releases answer for the range profiler whatever is asked.
    #[doc(alias = "cuptiProfilerDeviceSupported")]
    pub fn counter_support(&self, device: u32, feature: Feature) -> Result<Support> {
        Error::check_enum(feature.into())?;
        let device = self.device(device)?;
        let _lease = ClaimGuard::on_gpu(self, "a query", None)?;
        macro_rules! ask {
            ($last:ident) => {
                request!(
                    self, cuptiProfilerDeviceSupported,
                    CUpti_Profiler_DeviceSupported_Params[structSize..=$last] {
                        cuDevice: device,
                        api: CUpti_Profiler_API(feature.into()),
                    }
                )
            };
        }
        // SAFETY: the device exists, and the struct holds only integers.
        let answer = unsafe {
            // The size that a release takes does not follow its version, or even its struct.
            ask!(sku)
                .or_else(|_| ask!(api))
                .or_else(|_| ask!(wsl))
                .or_else(|_| ask!(cmp))
                .or_else(|_| ask!(confidentialCompute))
        }?;
        Ok(Support {
            overall: answer.isSupported.0.into(),
            architecture: answer.architecture.0.into(),
            sli: answer.sli.0.into(),
            virtual_gpu: answer.vGpu.0.into(),
            confidential_computing: answer.confidentialCompute.0.into(),
            mining: answer.cmp.0.into(),
            wsl: answer.wsl.0.into(),
            model: answer.sku.0.into(),
        })
    }
}

impl Target {
    pub(super) fn of_device(
        cupti: &Cupti,
        device: u32,
        collector: Collector,
        availability: Vec<u8>,
    ) -> Result<Self> {
        let chip = text::to_c("chip name", &cupti.chip_name(device)?)?;
        Ok(Self {
            cupti: cupti.clone(),
            chip,
            collector,
            availability,
        })
    }
}

open_enum! {
    /// A way of reading counters.
    pub enum Feature {
        RangeProfiler = CUPTI_PROFILER_RANGE_PROFILING "range profiler",
        PcSampling = CUPTI_PROFILER_PC_SAMPLING "PC sampling",
        SassMetrics = CUPTI_PROFILER_SASS_METRICS "SASS metrics",
        PmSampling = CUPTI_PROFILER_PM_SAMPLING "PM sampling",
    }
}

open_enum! {
    /// Whether one thing about a device lets its counters be read.
    pub enum SupportLevel {
        Unknown = CUPTI_PROFILER_CONFIGURATION_UNKNOWN "unknown",
        Unsupported = CUPTI_PROFILER_CONFIGURATION_UNSUPPORTED "unsupported",
        Disabled = CUPTI_PROFILER_CONFIGURATION_DISABLED "disabled by the system",
        Supported = CUPTI_PROFILER_CONFIGURATION_SUPPORTED "supported",
        Limited = CUPTI_PROFILER_CONFIGURATION_LIMITED_SUPPORT "supported for some metrics",
    }
}
