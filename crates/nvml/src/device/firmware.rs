//! The VBIOS, the GSP, and the infoROM, which is the board's own non-volatile store.

use std::ffi::{c_char, c_ulong};

use crate::Enablement;
use crate::prelude::*;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    /// # Firmware
    ///
    /// Versions are text, and times are a [`Duration`]. Most consumer cards have no infoROM, so
    /// what is in it is [unsupported](Error::is_unsupported) there. One that is damaged gives
    /// [`Status::CorruptedInforom`].
    ///
    /// ```
    /// use nvml::OptionalExt;
    ///
    /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
    /// println!("VBIOS {}", gpu.vbios_version()?);
    /// println!("infoROM {:?}", gpu.info_rom_image_version().optional()?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    unsafe impl Device {
        /// The version of the board's firmware.
        fn vbios_version(&self) -> String = text nvmlDeviceGetVbiosVersion(self);
        /// Whether part of the driver runs on the GPU's own processor, the GSP.
        fn gsp_firmware_mode(&self) -> Enablement = pair nvmlDeviceGetGspFirmwareMode(self);
        /// The version of the whole infoROM.
        fn info_rom_image_version(&self) -> String = text nvmlDeviceGetInforomImageVersion(self);
        /// The version of one object in the infoROM.
        fn info_rom_version(&self, object: InfoRomObject) -> String
            = text nvmlDeviceGetInforomVersion(self, object);
        /// A checksum of the settings in the infoROM, which is equal for GPUs set up alike.
        fn config_checksum(&self) -> u32 = get nvmlDeviceGetInforomConfigurationChecksum(self);
        /// Reads the infoROM from flash, and fails if its checksums are wrong.
        fn validate_info_rom(&self) = run nvmlDeviceValidateInforom(self);
        /// When the black box in the infoROM was last written. It fails with
        /// [`Status::NotReady`] if that has not happened since the driver started.
        fn last_black_box_flush(&self) -> BlackBoxFlush = pair nvmlDeviceGetLastBBXFlushTime(self);
        /// For how long a driver has run this GPU, over its whole life.
        fn lifetime_run_time(&self) -> Duration = get nvmlDeviceGetBBXTimeData_v1(self);
        /// The time since the driver started or reset the GPU.
        fn uptime(&self) -> Duration = get nvmlDeviceGetGpuUptime_v1(self);
    }
}

impl Device {
    /// The version of the firmware on the GSP.
    ///
    /// Calls `nvmlDeviceGetGspFirmwareVersion`.
    #[doc(alias = "nvmlDeviceGetGspFirmwareVersion")]
    pub fn gsp_firmware_version(&self) -> Result<String> {
        let mut version: [c_char; _] = [0; NVML_GSP_FIRMWARE_VERSION_BUF_SIZE as usize];
        let (handle, to) = (self.handle(), version.as_mut_ptr());
        // SAFETY: the function takes no size, and the buffer has the one that the header names.
        unsafe { call!(self.api(), nvmlDeviceGetGspFirmwareVersion(handle, to)) }?;
        Ok(String::from_raw(version))
    }
}

records! {
    /// A write of the black box, which keeps a GPU's history of faults.
    pub struct BlackBoxFlush from (start, duration): (u64, c_ulong) {
        /// When it began.
        started: SystemTime = flush_micros(start),
        /// How long it took.
        duration: Duration = micros(duration),
    }
}

/// The start of a flush, in microseconds since 1970.
///
/// NVIDIA gives it no unit, and `nvidia-smi` shows only that it is finer than seconds. The size of
/// the number settles it: a date from 1974 to 5138 has a different range in each unit.
fn flush_micros(start: u64) -> u64 {
    const SECONDS_END: u64 = 100_000_000_000;
    match start / SECONDS_END {
        0 => start * 1_000_000,
        1..1_000 => start * 1_000,
        1_000..1_000_000 => start,
        1_000_000.. => start / 1_000,
    }
}

from_raw! {
    |raw: nvmlBBXTimeData_v1_t| -> Duration { Self::from_secs(raw.timeRun.into()) }
    |raw: nvmlGpuUptime_v1_t| -> Duration { Self::from_secs(raw.uptime.into()) }
}

enums! {
    /// A part of the infoROM.
    pub enum InfoRomObject: nvmlInforomObject_t {
        Oem = NVML_INFOROM_OEM "board maker's",
        Ecc = NVML_INFOROM_ECC "ECC",
        Power = NVML_INFOROM_POWER "power management",
        DramEncryption = NVML_INFOROM_DEN "memory encryption",
    }
}
