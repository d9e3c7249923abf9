//! Memory errors, and the pages, rows and banks that are set aside because of them.

use crate::ModeState;
use crate::prelude::*;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    /// # Memory errors
    ///
    /// These are counts of errors, and of the pages, rows and banks that were set aside because of
    /// them. They are [unsupported](Error::is_unsupported) on a GPU that has no ECC. Before Ampere
    /// a GPU retires pages, and from then on it remaps rows.
    ///
    /// ```
    /// use nvml::OptionalExt;
    ///
    /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
    /// if let Some(rows) = gpu.remapped_rows().optional()? {
    ///     println!("{} rows replaced; needs a reset: {}", rows.uncorrectable, rows.is_pending);
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    unsafe impl Device {
        /// Whether memory errors are detected and corrected.
        fn is_ecc_enabled(&self) -> ModeState<bool> = pair nvmlDeviceGetEccMode(self);
        /// Whether the board leaves the factory with ECC on.
        fn is_ecc_enabled_by_default(&self) -> bool = get nvmlDeviceGetDefaultEccMode(self);
        /// The number of errors anywhere on the GPU.
        ///
        /// ```
        /// use nvml::{EccCounter, MemoryError};
        ///
        /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
        /// let count = gpu.total_ecc_errors(MemoryError::Uncorrected, EccCounter::Volatile)?;
        /// println!("{count} uncorrected errors since the driver loaded");
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// - [Unsupported](Error::is_unsupported) if the GPU has no ECC, or has it turned off.
        /// - [`Status::GpuLost`] if the GPU has left the bus.
        fn total_ecc_errors(&self, error: MemoryError, counter: EccCounter) -> u64
            = get nvmlDeviceGetTotalEccErrors(self, error, counter);
        /// The number of errors in one kind of memory. ECC must be on.
        fn memory_error_counter(
            &self, error: MemoryError, counter: EccCounter, location: MemoryLocation,
        ) -> u64 = get nvmlDeviceGetMemoryErrorCounter(self, error, counter, location);
        /// The numbers of errors in the memory on the chip itself.
        fn sram_ecc_errors(&self) -> SramEccErrors = get nvmlDeviceGetSramEccErrorStatus(self);
        /// Whether a page waits for a reboot to be retired.
        fn are_pages_pending_retired(&self) -> bool
            = get nvmlDeviceGetRetiredPagesPendingStatus(self);
        /// How many memory banks still have spare rows.
        fn row_remapper_histogram(&self) -> RowRemapperHistogram
            = get nvmlDeviceGetRowRemapperHistogram(self);
        /// The memory banks that have been replaced by spares.
        fn remapped_banks(&self) -> RemappedBanks = get nvmlDeviceGetBankRemapperStatus_v1(self);
        /// Which repairs wait for a reset.
        fn repair_status(&self) -> RepairStatus = get nvmlDeviceGetRepairStatus(self);
        /// Whether the GPU has a memory fault that it has no spare for.
        fn has_unrepairable_memory(&self) -> bool
            = get nvmlDeviceGetUnrepairableMemoryFlag_v1(self).bUnrepairableMemory;
    }

    unsafe impl Control<'_, Device> {
        /// Turns ECC on or off from the next reboot on.
        fn set_ecc(&self, enabled: bool) = run nvmlDeviceSetEccMode(self.0, enabled);
        /// Sets one kind of error count back to zero.
        fn clear_ecc_error_counts(&self, counter: EccCounter)
            = run nvmlDeviceClearEccErrorCounts(self.0, counter),
            after ensure::known("ECC counter", counter);
    }
}

impl Device {
    /// The pages that are out of use for `cause`, or will be after a reboot. GPUs from Ampere on
    /// remap rows instead.
    ///
    /// Calls `nvmlDeviceGetRetiredPages_v2`.
    #[doc(alias = "nvmlDeviceGetRetiredPages_v2")]
    pub fn retired_pages(&self, cause: RetirementCause) -> Result<Vec<RetiredPage>> {
        let (api, handle, cause) = (self.api(), self.handle(), cause.into_raw());
        let mut times = Vec::new();
        let addresses = shape::list("nvmlDeviceGetRetiredPages_v2", 128, |count, to| {
            times = vec![0; *count as usize];
            let times = times.as_mut_ptr();
            // SAFETY: the function writes up to `count` entries into each list.
            unsafe {
                call!(
                    api,
                    nvmlDeviceGetRetiredPages_v2(handle, cause, count, to, times)
                )
            }
        })?;
        Ok(shape::each(addresses.into_iter().zip(times).collect()))
    }

    /// The memory rows that have been replaced by spares.
    ///
    /// Calls `nvmlDeviceGetRemappedRows_v2` or `nvmlDeviceGetRemappedRows`.
    #[doc(alias = "nvmlDeviceGetRemappedRows")]
    #[doc(alias = "nvmlDeviceGetRemappedRows_v2")]
    pub fn remapped_rows(&self) -> Result<RemappedRows> {
        let (api, handle) = (self.api(), self.handle());
        // SAFETY: the function writes one struct.
        shape::get(|to| unsafe { call!(api, nvmlDeviceGetRemappedRows_v2(handle, to)) }).or_ask(
            || {
                let mut numbers = [0; 4];
                let [a, b, c, d] = &mut numbers;
                // SAFETY: the function writes four integers.
                unsafe { call!(api, nvmlDeviceGetRemappedRows(handle, a, b, c, d)) }?;
                let [correctable, uncorrectable, is_pending, has_failed] = numbers;
                Ok(RemappedRows {
                    correctable,
                    uncorrectable,
                    inactive_correctable: None,
                    inactive_uncorrectable: None,
                    is_pending: is_pending != 0,
                    has_failed: has_failed != 0,
                })
            },
        )
    }

    /// Each place on the chip that has had an uncorrected error. ECC must be on.
    ///
    /// Calls `nvmlDeviceGetSramUniqueUncorrectedEccErrorCounts`.
    #[doc(alias = "nvmlDeviceGetSramUniqueUncorrectedEccErrorCounts")]
    pub fn sram_error_sites(&self) -> Result<Vec<SramErrorSite>> {
        let mut query = nvmlEccSramUniqueUncorrectedErrorCounts_t::default();
        // SAFETY: the function fills in the struct, and up to its count of entries.
        let sites = unsafe {
            embedded_list!(
                self.api(),
                nvmlDeviceGetSramUniqueUncorrectedEccErrorCounts(self.handle()),
                query {
                    entryCount,
                    entries
                }
            )
        };
        sites.map(shape::each)
    }
}

records! {
    /// Counts of errors in the memory on the chip. Those that are not volatile span its life.
    pub struct SramEccErrors from raw: nvmlEccSramErrorStatus_t {
        /// Uncorrected errors that parity found.
        uncorrected_parity: u64 = raw.aggregateUncParity,
        /// Uncorrected errors that SEC-DED found.
        uncorrected_sec_ded: u64 = raw.aggregateUncSecDed,
        /// Corrected errors.
        corrected: u64 = raw.aggregateCor,
        /// As `uncorrected_parity`, since the driver loaded.
        volatile_uncorrected_parity: u64 = raw.volatileUncParity,
        /// As `uncorrected_sec_ded`, since the driver loaded.
        volatile_uncorrected_sec_ded: u64 = raw.volatileUncSecDed,
        /// As `corrected`, since the driver loaded.
        volatile_corrected: u64 = raw.volatileCor,
        /// Uncorrected errors in the L2 cache.
        uncorrected_in_l2: u64 = raw.aggregateUncBucketL2,
        /// Uncorrected errors in the multiprocessors.
        uncorrected_in_sm: u64 = raw.aggregateUncBucketSm,
        /// Uncorrected errors in the PCIe unit.
        uncorrected_in_pcie: u64 = raw.aggregateUncBucketPcie,
        /// Uncorrected errors in the microcontrollers.
        uncorrected_in_microcontroller: u64 = raw.aggregateUncBucketMcu,
        /// Uncorrected errors anywhere else.
        uncorrected_elsewhere: u64 = raw.aggregateUncBucketOther,
        /// Whether there are enough to fail NVIDIA's field diagnostic.
        is_threshold_exceeded: bool = raw.bThresholdExceeded,
    }

    /// A place on the chip that has had uncorrected errors, from the coarsest part to the finest.
    pub struct SramErrorSite from raw: nvmlEccSramUniqueUncorrectedErrorEntry_v1_t {
        /// The unit.
        unit: u32 = raw.unit,
        /// The location in the unit.
        location: u32 = raw.location,
        /// The sub-location.
        sublocation: u32 = raw.sublocation,
        /// The extended location.
        extended_location: u32 = raw.extlocation,
        /// The address.
        address: u32 = raw.address,
        /// Whether parity found the errors.
        is_parity: bool = raw.isParity,
        /// How many there were.
        count: u32 = raw.count,
    }

    /// A page of memory that is out of use.
    pub struct RetiredPage from (address, time): (u64, u64) {
        /// Its physical address, as in an Xid 63 message.
        address: u64 = address,
        /// When it was retired, as the driver's own number. Pascal and later have it.
        timestamp: u64 = time,
    }

    /// Counts of memory rows that have been replaced.
    pub struct RemappedRows from raw: nvmlRemappedRowsInfo_v2_t {
        /// Those replaced for correctable errors.
        correctable: u32 = raw.corrActiveRemaps,
        /// Those replaced for uncorrectable errors.
        uncorrectable: u32 = raw.uncActiveRemaps,
        /// Remappings for correctable errors that are not in force. Older drivers give none.
        inactive_correctable: Option<u32> = Some(raw.corrInactiveRemaps),
        /// Remappings for uncorrectable errors that are not in force. Older drivers give none.
        inactive_uncorrectable: Option<u32> = Some(raw.uncInactiveRemaps),
        /// Whether one waits for a reset.
        is_pending: bool = raw.bPending,
        /// Whether one has ever failed.
        has_failed: bool = raw.bFailureOccurred,
    }

    /// Counts of memory banks, by the spare rows that they have left.
    pub struct RowRemapperHistogram from raw: nvmlRowRemapperHistogramValues_t {
        /// Banks with all of them.
        max: u32 = raw.max,
        /// Banks with most.
        high: u32 = raw.high,
        /// Banks with some.
        partial: u32 = raw.partial,
        /// Banks with few.
        low: u32 = raw.low,
        /// Banks with none.
        none: u32 = raw.none,
    }

    /// Counts of memory banks that have been replaced.
    pub struct RemappedBanks from raw: nvmlEccBankRemapperStatus_v1_t {
        /// Remappings in force.
        active: u32 = raw.activeRemappings,
        /// Remappings not in force.
        inactive: u32 = raw.inactiveRemappings,
        /// Whether one waits for a reset.
        is_pending: bool = raw.bPending,
        /// Groups of banks that have all their spares.
        groups_with_all_spares: u32 = raw.histogram.maxSpareGroupCount,
        /// Groups of banks that have no spare left.
        groups_with_no_spare: u32 = raw.histogram.noSpareGroupCount,
    }

    /// The repairs that wait for a reset.
    pub struct RepairStatus from raw: nvmlRepairStatus_t {
        /// A memory channel is to be replaced.
        is_channel_repair_pending: bool = raw.bChannelRepairPending,
        /// A cluster of multiprocessors (a TPC) is to be replaced.
        is_tpc_repair_pending: bool = raw.bTpcRepairPending,
    }
}

enums! {
    /// How a memory error ended.
    pub enum MemoryError: nvmlMemoryErrorType_t {
        Corrected = NVML_MEMORY_ERROR_TYPE_CORRECTED "corrected",
        Uncorrected = NVML_MEMORY_ERROR_TYPE_UNCORRECTED "uncorrected",
    }

    /// The span that an error count covers.
    pub enum EccCounter: nvmlEccCounterType_t {
        /// Since the driver loaded.
        Volatile = NVML_VOLATILE_ECC "volatile",
        /// The life of the board.
        Aggregate = NVML_AGGREGATE_ECC "aggregate",
    }

    /// A kind of memory.
    pub enum MemoryLocation: nvmlMemoryLocation_t {
        L1Cache = NVML_MEMORY_LOCATION_L1_CACHE "L1 cache",
        L2Cache = NVML_MEMORY_LOCATION_L2_CACHE "L2 cache",
        Device = NVML_MEMORY_LOCATION_DEVICE_MEMORY "device memory",
        RegisterFile = NVML_MEMORY_LOCATION_REGISTER_FILE "register file",
        Texture = NVML_MEMORY_LOCATION_TEXTURE_MEMORY "texture memory",
        Shared = NVML_MEMORY_LOCATION_TEXTURE_SHM "shared memory",
        Cbu = NVML_MEMORY_LOCATION_CBU "convergence barrier unit",
        /// All memory on the chip, from Turing on.
        Sram = NVML_MEMORY_LOCATION_SRAM "SRAM",
    }

    /// Why a page was retired.
    pub enum RetirementCause: nvmlPageRetirementCause_t {
        MultipleSingleBitEccErrors = NVML_PAGE_RETIREMENT_CAUSE_MULTIPLE_SINGLE_BIT_ECC_ERRORS
            "repeated single-bit errors",
        DoubleBitEccError = NVML_PAGE_RETIREMENT_CAUSE_DOUBLE_BIT_ECC_ERROR "a double-bit error",
    }
}
