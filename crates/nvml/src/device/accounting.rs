//! The totals that the driver keeps for each process, even after it ends.

use crate::prelude::*;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    /// # Accounting
    ///
    /// While accounting is on, the driver keeps totals for each process, even after it ends. Shares
    /// are in percent, and memory is in bytes. While it is off, they are
    /// [unsupported](Error::is_unsupported), and a process that the driver has forgotten is
    /// [`Status::NotFound`].
    ///
    /// ```
    /// # let sim = nvkit_sim::NvmlSim::new()?;
    /// # sim.invent_answers(1);
    /// # sim.gpu(0)?.set("nvmlDeviceGetAccountingMode", 1)?;
    /// # let gpu = sim.init()?.device_by_index(0)?;
    /// if gpu.is_accounting_enabled()? {
    ///     for pid in gpu.accounting_pids()? {
    ///         let totals = gpu.accounting_stats_for(pid)?;
    ///         println!("{pid}: at most {:?} bytes", totals.max_memory_usage);
    ///     }
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    unsafe impl Device {
        /// Whether the driver is keeping totals.
        fn is_accounting_enabled(&self) -> bool = get nvmlDeviceGetAccountingMode(self);
        /// How many processes it remembers before it forgets the oldest.
        fn accounting_buffer_size(&self) -> u32 = get nvmlDeviceGetAccountingBufferSize(self);
        /// The processes that it has totals for.
        fn accounting_pids(&self) -> Vec<u32> = list nvmlDeviceGetAccountingPids(self);
        /// The totals of the latest process that had this id.
        fn accounting_stats_for(&self, pid: u32) -> AccountingStats
            = get nvmlDeviceGetAccountingStats_v2(self) with nvmlAccountingStats_v2_t { pid: pid }
            or get nvmlDeviceGetAccountingStats(self, pid);
    }

    unsafe impl Control<'_, Device> {
        /// Starts keeping totals, or stops and forgets them all.
        fn set_accounting(&self, enabled: bool) = run nvmlDeviceSetAccountingMode(self.0, enabled);
        /// Forgets the processes that have ended.
        fn clear_accounting_pids(&self) = run nvmlDeviceClearAccountingPids(self.0);
    }
}

records! {
    /// A process's use of a GPU over its whole life.
    pub struct AccountingStats from raw: nvmlAccountingStats_t | nvmlAccountingStats_v2_t {
        /// The share of time with one of its kernels running.
        gpu_utilization: Option<Percent> = raw.gpuUtilization,
        /// The share of time with its memory being read or written.
        memory_utilization: Option<Percent> = raw.memoryUtilization,
        /// The most memory that it has held, in bytes.
        max_memory_usage: Option<u64> = raw.maxMemoryUsage,
        /// When it started.
        start_time: SystemTime = raw.startTime,
        /// For how long it had a context, or `None` while it is still running.
        run_time: Option<Duration> = (raw.isRunning == 0).then(|| Duration::from_millis(raw.time)),
        /// The sums behind the two shares. Older drivers give none.
        sums: Option<AccountingSums> = raw,
    }

    /// Running sums of a process's utilisation. The change in one, over the change in `samples`,
    /// is the mean between two readings.
    pub struct AccountingSums {
        /// The number of samples.
        samples: u32,
        /// The sum of the GPU's utilisation, in hundredths of a percent.
        gpu_utilization: u64,
        /// The sum of the memory's, in the same unit.
        memory_utilization: u64,
    }
}

from_raw! {
    |_: nvmlAccountingStats_t| -> Option<AccountingSums> { None }
    |raw: nvmlAccountingStats_v2_t| -> Option<AccountingSums> {
        Some(AccountingSums {
            samples: raw.sampleCount,
            gpu_utilization: raw.sumGpuUtil,
            memory_utilization: raw.sumFbUtil,
        })
    }
}
