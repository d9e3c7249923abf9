//! How busy the guests keep a GPU.

use crate::EngineUtilization;
use crate::device::samples::unseen;
use crate::prelude::*;

/// Decodes what the old and the new struct have in common.
macro_rules! sample {
    ($function:ident, $kind:ident, $raw:ident, $newer:expr) => {{
        let always = [$raw.smUtil, $raw.memUtil, $raw.encUtil, $raw.decUtil];
        let engines = EngineUtilization::new(shares($function, $kind, always)?, $newer);
        Ok(FromRaw::from_raw((
            $raw.vgpuInstance,
            $raw.timeStamp,
            engines,
        )))
    }};
}

impl Device {
    /// How busy each vGPU has kept this GPU since `since`, or lately for `None`.
    ///
    /// Calls `nvmlDeviceGetVgpuInstancesUtilizationInfo` or `nvmlDeviceGetVgpuUtilization`.
    #[doc(alias = "nvmlDeviceGetVgpuUtilization")]
    #[doc(alias = "nvmlDeviceGetVgpuInstancesUtilizationInfo")]
    pub fn vgpu_utilization(
        &self,
        since: impl Into<Option<SystemTime>>,
    ) -> Result<Vec<VgpuUtilization>> {
        let (api, handle, since) = (self.api(), self.handle(), unseen(since.into()));
        let mut query = nvmlVgpuInstancesUtilizationInfo_t {
            lastSeenTimeStamp: since,
            ..Default::default()
        };
        // SAFETY: the function fills in the struct, and up to its count of entries.
        let newer = unsafe {
            embedded_list!(
                api,
                nvmlDeviceGetVgpuInstancesUtilizationInfo(handle),
                query {
                    vgpuInstanceCount,
                    vgpuUtilArray
                }
            )
        };
        let newer = newer.and_then(|list| {
            let function = "nvmlDeviceGetVgpuInstancesUtilizationInfo";
            let kind = query.sampleValType;
            let decode = |raw: nvmlVgpuInstanceUtilizationInfo_v1_t| {
                let newer = shares(function, kind, [raw.jpgUtil, raw.ofaUtil])?;
                sample!(function, kind, raw, Some(newer))
            };
            list.into_iter().map(decode).collect()
        });
        empty_if_not_found(newer.or_try(|| {
            let (function, mut kind) = ("nvmlDeviceGetVgpuUtilization", nvmlValueType_t::default());
            // SAFETY: the function writes one type, and up to `count` entries.
            let list = shape::list(function, 64, |count, to| unsafe {
                call!(
                    api,
                    nvmlDeviceGetVgpuUtilization(handle, since, &mut kind, count, to)
                )
            })?;
            let decode =
                |raw: nvmlVgpuInstanceUtilizationSample_t| sample!(function, kind, raw, None);
            list.into_iter().map(decode).collect()
        }))
    }

    /// The same for each process inside the guests. Idle ones are left out.
    ///
    /// Calls `nvmlDeviceGetVgpuProcessesUtilizationInfo` or `nvmlDeviceGetVgpuProcessUtilization`.
    #[doc(alias = "nvmlDeviceGetVgpuProcessUtilization")]
    #[doc(alias = "nvmlDeviceGetVgpuProcessesUtilizationInfo")]
    pub fn vgpu_process_utilization(
        &self,
        since: impl Into<Option<SystemTime>>,
    ) -> Result<Vec<VgpuProcessUtilization>> {
        let (api, handle, since) = (self.api(), self.handle(), unseen(since.into()));
        let mut query = nvmlVgpuProcessesUtilizationInfo_t {
            lastSeenTimeStamp: since,
            ..Default::default()
        };
        // SAFETY: each function writes up to the count of entries that it is given.
        let list = unsafe {
            embedded_list!(
                api,
                nvmlDeviceGetVgpuProcessesUtilizationInfo(handle),
                query {
                    vgpuProcessCount,
                    vgpuProcUtilArray
                }
            )
            .map(shape::each)
            .or_try(|| {
                shape::list("nvmlDeviceGetVgpuProcessUtilization", 64, |count, to| {
                    call!(
                        api,
                        nvmlDeviceGetVgpuProcessUtilization(handle, since, count, to)
                    )
                })
                .map(shape::each)
            })
        };
        empty_if_not_found(list)
    }
}

fn shares<const N: usize>(
    function: &'static str,
    kind: nvmlValueType_t,
    values: [nvmlValue_t; N],
) -> Result<[u32; N]> {
    let mut shares = [0; N];
    for (share, raw) in shares.iter_mut().zip(values) {
        let number = Value::from_raw((kind, raw)).to_u64();
        *share = (number.and_then(|number| number.try_into().ok())).ok_or(Error::BadAnswer {
            function,
            problem: "gave a utilisation that is no percentage",
        })?;
    }
    Ok(shares)
}

records! {
    /// How busy one vGPU kept its GPU.
    pub struct VgpuUtilization from (id, time, engines): (u32, u64, EngineUtilization) {
        /// The vGPU's [id](super::VgpuInstance::id).
        vgpu_instance: u32 = id,
        /// When this was measured.
        timestamp: SystemTime = time,
        /// The share of each engine.
        engines: EngineUtilization = engines,
    }

    /// How busy one process of a guest kept the GPU.
    pub struct VgpuProcessUtilization
    from raw: nvmlVgpuProcessUtilizationInfo_v1_t | nvmlVgpuProcessUtilizationSample_t {
        /// The vGPU's [id](super::VgpuInstance::id).
        vgpu_instance: u32 = raw.vgpuInstance,
        /// The process's id in the guest.
        pid: u32 = raw.pid,
        /// Its name, which the guest chooses.
        process_name: String = raw.processName,
        /// When this was measured.
        timestamp: SystemTime = raw.timeStamp,
        /// The share of each engine.
        engines: EngineUtilization = raw,
    }
}

from_raw! {
    |raw: nvmlVgpuProcessUtilizationInfo_v1_t| -> EngineUtilization {
        let always = [raw.smUtil, raw.memUtil, raw.encUtil, raw.decUtil];
        Self::new(always, Some([raw.jpgUtil, raw.ofaUtil]))
    }
    |raw: nvmlVgpuProcessUtilizationSample_t| -> EngineUtilization {
        Self::new([raw.smUtil, raw.memUtil, raw.encUtil, raw.decUtil], None)
    }
}
