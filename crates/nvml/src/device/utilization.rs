//! How busy a GPU's engines are.

use crate::Sampling;
use crate::device::samples::unseen;
use crate::prelude::*;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    /// # Utilisation
    ///
    /// Each figure is the [`Percent`] of a recent period in which an engine was doing anything at
    /// all. They are [unsupported](Error::is_unsupported) while MIG is on, where
    /// [`gpm`](crate::gpm) still works.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
    /// println!("{} now", gpu.utilization_rates()?.gpu);
    /// if let Some(mean) = gpu.average_gpu_utilization(Duration::from_secs(10))? {
    ///     println!("{mean} over ten seconds");
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    unsafe impl Device {
        /// How busy the GPU and its memory were, in percent of the driver's latest period, which is
        /// up to a second long.
        ///
        /// One small kernel that never stops counts as 100%. [`gpm`](crate::gpm) says how full the
        /// GPU is.
        ///
        /// ```
        /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
        /// let busy = gpu.utilization_rates()?;
        /// println!("GPU {}, memory {}", busy.gpu, busy.memory);
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// - [Unsupported](Error::is_unsupported) while MIG is on.
        /// - [`Status::GpuLost`] if the GPU has left the bus.
        fn utilization_rates(&self) -> Utilization = get nvmlDeviceGetUtilizationRates(self);
        /// How busy the video encoder is, in percent of the period that comes with it.
        ///
        /// ```
        /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
        /// let encoder = gpu.encoder_utilization()?;
        /// println!("{} over {:?}", encoder.utilization, encoder.sampling_period);
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// - [Unsupported](Error::is_unsupported) while MIG is on.
        /// - [`Status::GpuLost`] if the GPU has left the bus.
        fn encoder_utilization(&self) -> UtilizationInfo
            = pair nvmlDeviceGetEncoderUtilization(self);
        /// How busy the video decoder is, in percent of the period that comes with it.
        ///
        /// ```
        /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
        /// let decoder = gpu.decoder_utilization()?;
        /// println!("{} over {:?}", decoder.utilization, decoder.sampling_period);
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// - [Unsupported](Error::is_unsupported) while MIG is on.
        /// - [`Status::GpuLost`] if the GPU has left the bus.
        fn decoder_utilization(&self) -> UtilizationInfo
            = pair nvmlDeviceGetDecoderUtilization(self);
        /// How busy the JPEG decoder is.
        fn jpeg_utilization(&self) -> UtilizationInfo = pair nvmlDeviceGetJpgUtilization(self);
        /// How busy the optical flow engine is.
        fn optical_flow_utilization(&self) -> UtilizationInfo
            = pair nvmlDeviceGetOfaUtilization(self);
        /// The loads that the driver watches in choosing a P-state.
        fn domain_utilization(&self) -> Vec<DomainUtilization>
            = get nvmlDeviceGetDynamicPstatesInfo(self);
    }
}

impl Device {
    /// The mean of the GPU utilisation samples of the last `window`, or `None` if there are none.
    ///
    /// The driver keeps about 14 seconds of them, so a longer window adds nothing.
    pub fn average_gpu_utilization(&self, window: Duration) -> Result<Option<Percent>> {
        Ok(self.average(Sampling::GpuUtilization, window)?.map(Percent))
    }

    /// How busy each process has kept the GPU's engines, in percent, since `since`, or lately for
    /// `None`. Idle ones are left out, so the list may be empty.
    ///
    /// ```
    /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
    /// let mut since = None;
    /// // At each poll:
    /// for process in gpu.process_utilization_stats(since)? {
    ///     println!("{}: {}", process.pid, process.engines.sm);
    ///     since = since.max(Some(process.timestamp));
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - [Unsupported](Error::is_unsupported) before Maxwell, and while MIG is on.
    /// - [`Status::GpuLost`] if the GPU has left the bus.
    ///
    /// Calls `nvmlDeviceGetProcessesUtilizationInfo` or `nvmlDeviceGetProcessUtilization`.
    #[doc(alias = "nvmlDeviceGetProcessUtilization")]
    #[doc(alias = "nvmlDeviceGetProcessesUtilizationInfo")]
    pub fn process_utilization_stats(
        &self,
        since: impl Into<Option<SystemTime>>,
    ) -> Result<Vec<ProcessUtilization>> {
        let (api, handle, since) = (self.api(), self.handle(), unseen(since.into()));
        let mut query = nvmlProcessesUtilizationInfo_t {
            lastSeenTimeStamp: since,
            ..Default::default()
        };
        // SAFETY: each function writes up to the count of entries that it is given.
        let list = unsafe {
            embedded_list!(
                api,
                nvmlDeviceGetProcessesUtilizationInfo(handle),
                query {
                    processSamplesCount,
                    procUtilArray
                }
            )
            .map(shape::each)
            .or_try(|| {
                shape::list("nvmlDeviceGetProcessUtilization", 128, |count, to| {
                    call!(
                        api,
                        nvmlDeviceGetProcessUtilization(handle, to, count, since)
                    )
                })
                .map(shape::each)
            })
        };
        empty_if_not_found(list)
    }
}

records! {
    /// The share of time in which the GPU was doing anything at all, which is not how full it was.
    #[derive(Copy, Eq, Hash)]
    pub struct Utilization from raw: nvmlUtilization_t {
        /// Time with a kernel running.
        gpu: Percent = raw.gpu,
        /// Time with a memory read or write under way.
        memory: Percent = raw.memory,
    }

    /// How busy one engine was.
    #[derive(Copy, Eq, Hash)]
    pub struct UtilizationInfo from (utilization, period): (u32, u32) {
        /// The share of the period in which it was busy.
        utilization: Percent = utilization,
        /// The period that the driver measured.
        sampling_period: Duration = micros(period),
    }

    /// How busy one process or vGPU kept each engine.
    pub struct EngineUtilization {
        /// The multiprocessors.
        sm: Percent,
        /// The memory.
        memory: Percent,
        /// The video encoder.
        encoder: Percent,
        /// The video decoder.
        decoder: Percent,
        /// The JPEG decoder. Older drivers give none.
        jpeg: Option<Percent>,
        /// The optical flow engine. Older drivers give none.
        optical_flow: Option<Percent>,
    }

    /// How busy one process kept the GPU.
    pub struct ProcessUtilization
    from raw: nvmlProcessUtilizationInfo_v1_t | nvmlProcessUtilizationSample_t {
        /// Its process id.
        pid: u32 = raw.pid,
        /// When this was measured.
        timestamp: SystemTime = raw.timeStamp,
        /// The share of each engine.
        engines: EngineUtilization = raw,
    }

    /// The load on one part of the GPU over the last second.
    pub struct DomainUtilization {
        /// The part.
        domain: UtilizationDomain,
        /// How busy it was.
        utilization: Percent,
        /// The load above which the driver may choose a faster P-state.
        raise_above: Percent,
        /// The load below which it may choose a slower one.
        lower_below: Percent,
    }
}

impl EngineUtilization {
    pub(crate) fn new(always: [u32; 4], newer: Option<[u32; 2]>) -> Self {
        let [sm, memory, encoder, decoder] = always.map(Percent);
        Self {
            sm,
            memory,
            encoder,
            decoder,
            jpeg: newer.map(|[jpeg, _]| Percent(jpeg)),
            optical_flow: newer.map(|[_, optical_flow]| Percent(optical_flow)),
        }
    }
}

from_raw! {
    |raw: nvmlProcessUtilizationInfo_v1_t| -> EngineUtilization {
        let always = [raw.smUtil, raw.memUtil, raw.encUtil, raw.decUtil];
        Self::new(always, Some([raw.jpgUtil, raw.ofaUtil]))
    }
    |raw: nvmlProcessUtilizationSample_t| -> EngineUtilization {
        Self::new([raw.smUtil, raw.memUtil, raw.encUtil, raw.decUtil], None)
    }
    |raw: nvmlGpuDynamicPstatesInfo_t| -> Vec<DomainUtilization> {
        let present = (0..).zip(raw.utilization).filter(|(_, raw)| raw.bIsPresent != 0);
        Self::from_iter(present.map(|(domain, raw): (u32, _)| DomainUtilization {
            domain: domain.into(),
            utilization: Percent(raw.percentage),
            raise_above: Percent(raw.incThreshold),
            lower_below: Percent(raw.decThreshold),
        }))
    }
}

enums! {
    /// A part of the GPU whose load decides the P-state.
    pub enum UtilizationDomain: nvmlGpuUtilizationDomainId_t {
        Graphics = NVML_GPU_UTILIZATION_DOMAIN_GPU "graphics engine",
        Memory = NVML_GPU_UTILIZATION_DOMAIN_FB "memory",
        Video = NVML_GPU_UTILIZATION_DOMAIN_VID "video engine",
        Bus = NVML_GPU_UTILIZATION_DOMAIN_BUS "bus",
    }
}
